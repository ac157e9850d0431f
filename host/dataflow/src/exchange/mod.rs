//! Bounded channels of batches between tasks, in one TaskManager or in two.

mod gate;
mod intake;
mod remote;
mod router;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tidemill_budget::{Budget, Reservation};
use tidemill_frame::{BlobsBuf, ColumnBuf};
use tidemill_graph::{Edge, JobGraph, Subtask};
use tidemill_network::Network;
use tidemill_protocol::{Attempt, Placement};

pub(crate) use intake::Intake;
pub(crate) use router::{Router, key_too_long};

use crate::CheckpointOrder;
use gate::{BATCHES_A_CHANNEL, Gate};
use remote::{Far, Spread};

/// The channels that leave a slot may fill this part of its budget, and so may those that come from other TaskManagers.
const BUDGET_SHARE: usize = 8;
const MIN_BATCH_BYTES: usize = 512;
const MAX_BATCH_BYTES: usize = 128 << 10;
/// Only the end of a channel stands for the greatest watermark.
const LAST_WATERMARK: i64 = i64::MAX - 1;

/// Joins up the tasks of one attempt of a job. Clones share it.
#[derive(Clone)]
pub struct Exchange {
    graph: Arc<JobGraph>,
    gates: Arc<Mutex<Gates>>,
    spread: Option<Arc<Spread>>,
}

/// By vertex and subtask.
type Gates = HashMap<(usize, u32), Arc<Gate>>;

impl Exchange {
    /// For tasks that are all in this process.
    pub fn new(graph: Arc<JobGraph>) -> Self {
        Self { graph, gates: Arc::default(), spread: None }
    }

    /// For tasks of which some may be on other TaskManagers.
    pub fn across(graph: Arc<JobGraph>, network: Network, attempt: Attempt, placement: Arc<Placement>) -> Self {
        Self { spread: Some(Arc::new(Spread::new(&graph, network, attempt, placement))), ..Self::new(graph) }
    }

    pub fn graph(&self) -> &Arc<JobGraph> {
        &self.graph
    }

    /// The edge of each of a subtask's input channels, in the order of their numbers.
    pub(crate) fn channels(&self, vertex: usize, subtask: u32) -> impl Iterator<Item = &Edge> {
        self.inputs(vertex).flat_map(move |edge| self.graph.senders(edge, subtask).map(move |_| edge))
    }

    /// The other end of each of those channels.
    pub(crate) fn senders(&self, vertex: usize, subtask: u32) -> impl Iterator<Item = Subtask> {
        let of = move |edge: &Edge| std::iter::repeat(edge.from).zip(self.graph.senders(edge, subtask));
        self.inputs(vertex).flat_map(of).map(|(vertex, index)| Subtask { vertex, index })
    }

    /// `None` if the subtask is on this TaskManager.
    fn far(&self, subtask: Subtask) -> Option<Far<'_>> {
        self.spread.as_ref()?.far(subtask)
    }

    /// Made by whichever end asks first.
    fn gate(&self, vertex: usize, subtask: u32) -> Arc<Gate> {
        let mut gates = self.gates.lock();
        let new = || Arc::new(Gate::new(self.channels(vertex, subtask).count()));
        gates.entry((vertex, subtask)).or_insert_with(new).clone()
    }

    /// The number, at the receiver's gate, of the channel between these two subtasks.
    fn channel(&self, edge: &Edge, sender: u32, receiver: u32) -> usize {
        let earlier = self.inputs(edge.to).take_while(|other| other.input != edge.input);
        let first: usize = earlier.map(|other| self.graph.senders(other, receiver).len()).sum();
        first + (sender - self.graph.senders(edge, receiver).start) as usize
    }

    fn inputs(&self, vertex: usize) -> impl Iterator<Item = &Edge> {
        self.graph.edges.iter().filter(move |edge| edge.to == vertex)
    }
}

/// How large a batch may be on each of a slot's `channels`, if each is full and each buffer is half unused.
fn batch_bytes(budget: &Budget, channels: usize) -> usize {
    let share = budget.limit() / BUDGET_SHARE / (channels.max(1) * (BATCHES_A_CHANNEL + 2) * 2);
    share.clamp(MIN_BATCH_BYTES, MAX_BATCH_BYTES)
}

pub(crate) enum Message {
    Batch(Box<Batch>),
    /// What came before it belongs to this checkpoint, and what follows does not.
    Barrier(Arc<CheckpointOrder>),
    /// Nothing follows, and the channel no longer holds the watermark back.
    End,
}

/// It may have no records, and only move the watermark.
pub(crate) struct Batch {
    pub(crate) records: Records,
    /// The sender's watermark after the last record.
    pub(crate) watermark: i64,
    /// Whether, after this batch, the receiver's watermark should go on without the sender's.
    pub(crate) idle: bool,
    /// How many batches were sent for it: one, and those without records that were folded into it.
    sent: usize,
    /// Counts the batch until it has been processed: against the sender's slot, or the receiver's once it has crossed
    /// the network.
    memory: Reservation,
}

#[derive(Debug, Default)]
pub(crate) struct Records {
    pub(crate) values: BlobsBuf,
    /// Empty unless the edge is keyed.
    pub(crate) keys: BlobsBuf,
    pub(crate) timestamps: ColumnBuf<i64>,
    /// The sender's watermark from before each record.
    pub(crate) watermarks: ColumnBuf<i64>,
}

impl Records {
    /// What a record takes besides its key and value.
    const OVERHEAD: usize = 24;

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.values.len()
    }

    #[inline]
    fn bytes(&self) -> usize {
        self.values.data().len() + self.keys.data().len() + self.len() * Self::OVERHEAD
    }

    fn empty_like(&self) -> Self {
        Self {
            values: self.values.empty_like(),
            keys: self.keys.empty_like(),
            timestamps: self.timestamps.empty_like(),
            watermarks: self.watermarks.empty_like(),
        }
    }

    fn footprint(&self) -> usize {
        self.values.footprint() + self.keys.footprint() + self.timestamps.footprint() + self.watermarks.footprint()
    }
}
