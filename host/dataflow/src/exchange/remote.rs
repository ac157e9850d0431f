//! Channels whose other end is on another TaskManager. A batch's columns cross as they are, and are checked on arrival.

use std::sync::Arc;

use tidemill_budget::Account;
use tidemill_frame::{BlobsBuf, ColumnBuf, Malformed};
use tidemill_graph::{ExecutionGraph, JobGraph, Subtask};
use tidemill_network::{
    self as network, ChannelId, Inlet, MAX_BARRIER_BYTES, Network, Outlet, Owner, Receiver, Wanted,
};
use tidemill_protocol::{Attempt, Peer, Placement};
use tidemill_state::MAX_KEY_BYTES;

use super::{BATCHES_A_CHANNEL, Batch, Gate, LAST_WATERMARK, Message, Records};
use crate::error::{Error, Result};
use crate::mailbox::Mailbox;
use crate::{CheckpointOrder, Task};

/// More than in memory, since batches and credit are both on their way for a time.
pub(super) const CREDIT: usize = 3 * BATCHES_A_CHANNEL;

/// Where the tasks of an attempt are.
pub(super) struct Spread {
    network: Network,
    attempt: Attempt,
    placement: Arc<Placement>,
    slots: ExecutionGraph,
}

/// The TaskManager of a subtask that is not on this one.
pub(super) struct Far<'a> {
    spread: &'a Spread,
    peer: &'a Peer,
}

impl Spread {
    pub(super) fn new(graph: &JobGraph, network: Network, attempt: Attempt, placement: Arc<Placement>) -> Self {
        Self { network, attempt, placement, slots: ExecutionGraph::new(graph) }
    }

    pub(super) fn far(&self, subtask: Subtask) -> Option<Far<'_>> {
        let peer = &self.placement.peers[self.placement.slots[&self.slots.slot(subtask)] as usize];
        (peer.id != self.network.id()).then_some(Far { spread: self, peer })
    }
}

impl Far<'_> {
    pub(super) fn outlet(&self, sender: &Task, receiver: Subtask, channel: usize) -> Outlet {
        let id = ChannelId::new(self.spread.attempt, receiver, channel);
        self.spread.network.outlet(self.peer, id, sender.control.0.clone())
    }

    pub(super) fn inlet(&self, receiver: Subtask, arrivals: Arrivals, wanted: Wanted) -> Inlet {
        let id = ChannelId::new(self.spread.attempt, receiver, arrivals.channel);
        self.spread.network.inlet(self.peer, id, Arc::new(arrivals), CREDIT, wanted)
    }
}

/// Puts what comes on one channel into the gate.
pub(super) struct Arrivals {
    pub(super) gate: Arc<Gate>,
    pub(super) channel: usize,
    pub(super) keyed: bool,
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) account: Account,
}

impl Owner for Mailbox {
    fn fail(&self, cause: String) {
        Mailbox::fail(self, cause);
    }
}

impl Owner for Arrivals {
    fn fail(&self, cause: String) {
        self.mailbox.fail(cause);
    }
}

impl Receiver for Arrivals {
    fn account(&self) -> &Account {
        &self.account
    }

    fn receive(&self, message: network::Message) -> std::result::Result<(), String> {
        let message = unpack(message, self.keyed).map_err(|Malformed(problem)| problem)?;
        _ = self.gate.offer(self.channel, message, None);
        Ok(())
    }
}

pub(super) fn pack(message: Message) -> Result<network::Message> {
    Ok(match message {
        Message::Batch(batch) => {
            let Batch { records, watermark, idle, memory, .. } = *batch;
            let ([value_ends, values], [key_ends, keys]) = (records.values.into_columns(), records.keys.into_columns());
            let (timestamps, watermarks) = (records.timestamps.into_bytes(), records.watermarks.into_bytes());
            let columns = [value_ends, values, key_ends, keys, timestamps, watermarks];
            network::Message::Batch(Box::new(network::Batch { columns, watermark, idle, memory }))
        }
        Message::Barrier(order) => {
            let bytes = serde_json::to_vec(&*order).map_err(Error::failed)?;
            if bytes.len() > MAX_BARRIER_BYTES {
                return Err(Error::failed("the location of the savepoint is too long. Choose a shorter one"));
            }
            network::Message::Barrier(bytes)
        }
        Message::End => network::Message::End,
    })
}

fn unpack(message: network::Message, keyed: bool) -> std::result::Result<Message, Malformed> {
    Ok(match message {
        network::Message::Batch(batch) => {
            let network::Batch { columns, watermark, idle, memory } = *batch;
            let [value_ends, values, key_ends, keys, timestamps, watermarks] = columns;
            let records = Records {
                values: BlobsBuf::parse(value_ends, values)?,
                keys: BlobsBuf::parse(key_ends, keys)?,
                timestamps: ColumnBuf::parse(timestamps)?,
                watermarks: ColumnBuf::parse(watermarks)?,
            };
            check(&records, watermark, keyed)?;
            Message::Batch(Box::new(Batch { records, watermark, idle, sent: 1, memory }))
        }
        network::Message::Barrier(bytes) => {
            let order = serde_json::from_slice::<CheckpointOrder>(&bytes).ok().filter(|order| order.number > 0);
            Message::Barrier(Arc::new(order.ok_or_else(|| Malformed::new("a barrier names no checkpoint"))?))
        }
        network::Message::End => Message::End,
    })
}

/// Holds a batch to what a router in this process guarantees.
fn check(records: &Records, watermark: i64, keyed: bool) -> std::result::Result<(), Malformed> {
    let count = records.len();
    let lengths = [records.timestamps.len(), records.watermarks.len(), records.keys.len()];
    if lengths != [count, count, if keyed { count } else { 0 }] {
        return Err(Malformed::new("a batch's columns differ in length"));
    }
    if records.keys.data().len() > MAX_KEY_BYTES && records.keys.view().iter().any(|key| key.len() > MAX_KEY_BYTES) {
        return Err(Malformed::new("a key is over the limit"));
    }
    if watermark > LAST_WATERMARK || records.watermarks.view().iter().any(|before| before > watermark) {
        return Err(Malformed::new("a batch's watermarks are out of order"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use tidemill_budget::Budget;

    use super::*;

    /// Of two keyed records.
    fn packed() -> Box<network::Batch> {
        let mut records = Records::default();
        for (key, value, time) in [(&b"k"[..], &b"first"[..], 5), (b"key", b"", 7)] {
            records.keys.push(key);
            records.values.push(value);
            records.timestamps.push(time);
            records.watermarks.push(time - 2);
        }
        let memory = Budget::new(0).account("nobody").reservation();
        match pack(Message::Batch(Box::new(Batch { records, watermark: 6, idle: true, sent: 1, memory }))) {
            Ok(network::Message::Batch(batch)) => batch,
            _ => panic!("no batch"),
        }
    }

    fn problem(keyed: bool, damage: impl FnOnce(&mut network::Batch)) -> Option<String> {
        let mut batch = packed();
        damage(&mut batch);
        unpack(network::Message::Batch(batch), keyed).err().map(|problem| problem.0)
    }

    #[test]
    fn a_batch_arrives_as_it_left() {
        let Ok(Message::Batch(batch)) = unpack(network::Message::Batch(packed()), true) else { panic!("refused") };
        let records = &batch.records;
        assert_eq!(Vec::from_iter(records.keys.view().iter()), [&b"k"[..], b"key"]);
        assert_eq!(Vec::from_iter(records.values.view().iter()), [&b"first"[..], b""]);
        assert_eq!(
            Vec::from_iter(records.timestamps.view().iter().chain(records.watermarks.view().iter())),
            [5, 7, 3, 5]
        );
        assert_eq!((batch.watermark, batch.idle), (6, true));
    }

    #[test]
    fn what_no_router_would_send_is_refused() {
        for (column, whole) in packed().columns.iter().enumerate() {
            for length in 0..whole.len() {
                assert!(problem(true, |batch| batch.columns[column].truncate(length)).is_some(), "{column} {length}");
            }
        }
        assert!(problem(false, |_| ()).unwrap().contains("differ in length"));
        assert!(problem(true, |batch| batch.watermark = 4).unwrap().contains("watermarks"));
        assert!(problem(true, |batch| batch.watermark = i64::MAX).unwrap().contains("watermarks"));
        let long_key = |batch: &mut network::Batch| {
            batch.columns[2] = [0, MAX_KEY_BYTES as u32 + 1].map(u32::to_le_bytes).concat();
            batch.columns[3] = vec![0; MAX_KEY_BYTES + 1];
        };
        assert!(problem(true, long_key).unwrap().contains("key"));
        for barrier in ["", "{}", r#"{"number":0,"savepoint":null,"stop":false}"#] {
            assert!(unpack(network::Message::Barrier(barrier.into()), true).is_err(), "{barrier}");
        }
    }
}
