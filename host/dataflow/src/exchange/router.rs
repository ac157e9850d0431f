//! The sending end of an edge: deals records out into a batch for each receiver.

use std::sync::Arc;
use std::task::Waker;

use tidemill_budget::{Account, Reservation};
use tidemill_graph::plan::Partitioning;
use tidemill_graph::{Edge, Subtask};
use tidemill_network::{Outlet, Wanted};
use tidemill_state::{MAX_KEY_BYTES, key_group, subtask_of};

use super::{Batch, Gate, LAST_WATERMARK, MIN_BATCH_BYTES, Message, Records, batch_bytes, remote};
use crate::batch_size::BatchSize;
use crate::chain::Emitted;
use crate::error::{Error, Result};
use crate::mailbox::Mailbox;
use crate::{CheckpointOrder, Task};

pub(crate) struct Router {
    route: Route,
    lanes: Vec<Lane>,
    watermark: i64,
    largest: Wanted,
    mailbox: Arc<Mailbox>,
    waker: Waker,
    account: Account,
    filling: Reservation,
}

enum Route {
    /// The lane of each key group.
    ByKey(Vec<u32>),
    /// The next lane.
    InTurn(usize),
    First,
    All,
}

struct Lane {
    target: Target,
    records: Records,
    wanted: Wanted,
    /// The watermark and idleness that the receiver knows of.
    told: Option<(i64, bool)>,
    /// Whether batches may be waiting to cross the network together.
    is_gathering: bool,
}

enum Target {
    Here { gate: Arc<Gate>, channel: usize },
    Elsewhere(Outlet),
}

impl Router {
    pub(crate) fn new(task: &Task, edge: &Edge, account: Account) -> Self {
        let (exchange, graph) = (&task.exchange, task.exchange.graph());
        // At worst a slot holds a subtask of every vertex.
        let channels = graph.edges.iter().map(|edge| graph.receivers(edge, 0).len()).sum();
        let largest = Wanted { records: task.settings.batch_records, bytes: batch_bytes(&task.budget, channels) };
        let lane = |index| {
            let (receiver, channel) = (Subtask { vertex: edge.to, index }, exchange.channel(edge, task.subtask, index));
            let (target, bytes) = match exchange.far(receiver) {
                None => (Target::Here { gate: exchange.gate(edge.to, index), channel }, largest.bytes),
                Some(far) => (Target::Elsewhere(far.outlet(task, receiver, channel)), MIN_BATCH_BYTES),
            };
            let wanted = Wanted { records: BatchSize::FIRST.min(largest.records), bytes };
            Lane { target, records: Records::default(), wanted, told: None, is_gathering: false }
        };
        let lanes: Vec<Lane> = graph.receivers(edge, task.subtask).map(lane).collect();
        let groups = graph.max_parallelism;
        let route = match edge.partitioning {
            Partitioning::Hash => {
                Route::ByKey((0..groups).map(|it| subtask_of(it, groups, lanes.len() as u32)).collect())
            }
            Partitioning::Rebalance | Partitioning::Rescale => Route::InTurn(task.subtask as usize % lanes.len()),
            Partitioning::Forward | Partitioning::Global => Route::First,
            Partitioning::Broadcast => Route::All,
        };
        Self {
            route,
            lanes,
            watermark: i64::MIN,
            largest,
            mailbox: task.control.0.clone(),
            waker: task.control.0.clone().into(),
            filling: account.reservation(),
            account,
        }
    }

    /// Blocks while a receiver is behind.
    pub(crate) fn send(&mut self, emitted: &Emitted<'_>) -> Result<()> {
        if matches!(self.route, Route::ByKey(_)) && emitted.keys.len() != emitted.values.len() {
            return Err(Error::malformed("records on a keyed edge lack their keys"));
        }
        let mut keys = emitted.keys.iter();
        for (index, value) in emitted.values.iter().enumerate() {
            let timestamp = emitted.timestamps.get(index).unwrap_or(i64::MIN);
            self.raise(emitted.watermarks.get(index).unwrap_or(i64::MIN));
            match &mut self.route {
                Route::ByKey(lanes) => {
                    let key = keys.next().unwrap_or_default();
                    if key.len() > MAX_KEY_BYTES {
                        return Err(key_too_long(key));
                    }
                    let lane = lanes[key_group(key, lanes.len() as u32) as usize] as usize;
                    self.lanes[lane].records.keys.push(key);
                    self.push(lane, value, timestamp)?;
                }
                Route::InTurn(next) => {
                    let lane = *next;
                    *next = if lane + 1 == self.lanes.len() { 0 } else { lane + 1 };
                    self.push(lane, value, timestamp)?;
                }
                Route::First => self.push(0, value, timestamp)?,
                Route::All => (0..self.lanes.len()).try_for_each(|lane| self.push(lane, value, timestamp))?,
            }
        }
        Ok(self.filling.resize(self.lanes.iter().map(|lane| lane.records.footprint()).sum())?)
    }

    /// Sends what is buffered, and the news to receivers that have not heard it.
    pub(crate) fn flush(&mut self, watermark: i64, idle: bool) -> Result<()> {
        self.raise(watermark);
        for lane in 0..self.lanes.len() {
            if self.lanes[lane].records.len() > 0 || self.lanes[lane].told != Some((self.watermark, idle)) {
                self.send_batch(lane, idle)?;
            }
            let Lane { records, target, is_gathering, .. } = &mut self.lanes[lane];
            // Even an empty one keeps room for a batch.
            *records = Records::default();
            if let (Target::Elsewhere(outlet), true) = (target, std::mem::take(is_gathering)) {
                outlet.flush();
            }
        }
        Ok(self.filling.resize(0)?)
    }

    /// Follows a flush.
    pub(crate) fn barrier(&mut self, order: &Arc<CheckpointOrder>) -> Result<()> {
        (0..self.lanes.len()).try_for_each(|lane| self.deliver(lane, Message::Barrier(order.clone())))
    }

    pub(crate) fn end(&mut self) -> Result<()> {
        for lane in 0..self.lanes.len() {
            if self.lanes[lane].records.len() > 0 {
                self.send_batch(lane, false)?;
            }
            self.deliver(lane, Message::End)?;
        }
        Ok(self.filling.resize(0)?)
    }

    #[inline]
    fn raise(&mut self, watermark: i64) {
        self.watermark = self.watermark.max(watermark.min(LAST_WATERMARK));
    }

    #[inline]
    fn push(&mut self, lane: usize, value: &[u8], timestamp: i64) -> Result<()> {
        let Lane { records, wanted, .. } = &mut self.lanes[lane];
        records.values.push(value);
        records.timestamps.push(timestamp);
        records.watermarks.push(self.watermark);
        if records.len() >= wanted.records || records.bytes() >= wanted.bytes {
            // One full batch is mostly followed by another, unless it was a single record that filled it.
            let next = if records.bytes() < 2 * wanted.bytes { records.empty_like() } else { Records::default() };
            self.send_batch(lane, false)?;
            self.lanes[lane].records = next;
        }
        Ok(())
    }

    fn send_batch(&mut self, lane: usize, idle: bool) -> Result<()> {
        let records = Some(std::mem::take(&mut self.lanes[lane].records)).filter(|it| it.len() > 0).unwrap_or_default();
        let memory = self.account.reserve(size_of::<Batch>() + records.footprint())?;
        self.lanes[lane].told = Some((self.watermark, idle));
        let batch = Batch { records, watermark: self.watermark, idle, sent: 1, memory };
        self.deliver(lane, Message::Batch(Box::new(batch)))
    }

    fn deliver(&mut self, lane: usize, mut message: Message) -> Result<()> {
        let (lane, mut waited) = (&mut self.lanes[lane], false);
        let Wanted { records, bytes } = loop {
            match &lane.target {
                Target::Here { gate, channel } => match gate.offer(*channel, message, Some(&self.waker)) {
                    Ok(records) => break Wanted { records, ..self.largest },
                    Err(refused) => message = refused,
                },
                Target::Elsewhere(outlet) => {
                    if let Some(wanted) = outlet.ready(matches!(message, Message::Batch(_)), &self.waker) {
                        // A receiver that asks for small batches is slow, and cannot wait for several.
                        lane.is_gathering =
                            matches!(message, Message::Batch(_)) && wanted.records >= self.largest.records;
                        match lane.is_gathering {
                            true => outlet.send_with_next(remote::pack(message)?),
                            false => outlet.send(remote::pack(message)?),
                        }
                        break wanted;
                    }
                }
            }
            waited = true;
            self.mailbox.wait_for_room(None)?;
        };
        lane.wanted = Wanted { records: records.min(self.largest.records), bytes: bytes.min(self.largest.bytes) };
        if waited {
            // The wait may have used up a wake-up that was meant for the task's loop.
            self.mailbox.notify();
        }
        Ok(())
    }
}

#[cold]
pub(crate) fn key_too_long(key: &[u8]) -> Error {
    let length = key.len();
    Error::failed(format!("a key takes {length} bytes, and the limit is {MAX_KEY_BYTES}. Key by a hash of it instead"))
}
