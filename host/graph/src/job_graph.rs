//! What the planner makes of a job: chains, and the edges between them.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::disjoint::DisjointSets;
use crate::lineage;
use crate::plan::{Job, Kind, Operator, Partitioning, SourceConnector};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobGraph {
    pub job: Job,
    /// Upstream first.
    pub vertices: Vec<Vertex>,
    pub edges: Vec<Edge>,
    /// The number of key groups.
    pub max_parallelism: u32,
}

/// A chain of operators, whose subtasks each run on one thread.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vertex {
    /// Such as `src > (a > k1, b)`.
    pub name: String,
    /// Indices into the job's operators, in rising order, so the head is first.
    pub operators: Vec<usize>,
    pub parallelism: u32,
    pub slot_sharing_group: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    /// The sending vertex.
    pub from: usize,
    /// The receiving vertex.
    pub to: usize,
    /// Which of the inputs of the receiver's head this is.
    pub input: usize,
    pub partitioning: Partitioning,
    /// Whether the sender may pre-aggregate.
    pub combine: bool,
    /// Whether the records have event time: every path to them passes an event-time operator. A path that enters an
    /// operator by a broadcast second input does not count.
    pub timed: bool,
}

impl JobGraph {
    /// The subtasks that subtask `sender` has a channel to. On a global edge that is all of them, as all need watermarks.
    pub fn receivers(&self, edge: &Edge, sender: u32) -> Range<u32> {
        let (senders, receivers) = self.widths(edge);
        let sender = u64::from(sender);
        narrow(if !edge.is_pointwise() {
            0..receivers
        } else if senders < receivers {
            (sender * receivers).div_ceil(senders)..((sender + 1) * receivers).div_ceil(senders)
        } else {
            let receiver = ((sender + 1) * receivers - 1) / senders;
            receiver..receiver + 1
        })
    }

    /// The subtasks that have a channel to subtask `receiver`.
    pub fn senders(&self, edge: &Edge, receiver: u32) -> Range<u32> {
        let (senders, receivers) = self.widths(edge);
        let receiver = u64::from(receiver);
        let first = receiver * senders / receivers;
        narrow(if !edge.is_pointwise() {
            0..senders
        } else if senders < receivers {
            first..first + 1
        } else {
            first..(receiver + 1) * senders / receivers
        })
    }

    fn widths(&self, edge: &Edge) -> (u64, u64) {
        (self.vertices[edge.from].parallelism.into(), self.vertices[edge.to].parallelism.into())
    }

    /// The first operator of a vertex.
    pub fn head(&self, vertex: usize) -> &Operator {
        &self.job.operators[self.vertices[vertex].operators[0]]
    }

    pub fn subtasks(&self) -> u32 {
        self.vertices.iter().map(|vertex| vertex.parallelism).sum()
    }

    /// How many slots each slot-sharing group takes.
    pub fn slots_by_group(&self) -> BTreeMap<&str, u32> {
        let mut groups = BTreeMap::new();
        for vertex in &self.vertices {
            let slots = groups.entry(vertex.slot_sharing_group.as_str()).or_default();
            *slots = vertex.parallelism.max(*slots);
        }
        groups
    }

    pub fn slots(&self) -> u32 {
        self.slots_by_group().values().sum()
    }

    /// Into how many shares a source vertex may cut its files. Cutting a file would change which rows are late, so it
    /// is 1 if the records are given event time.
    pub fn readers(&self, vertex: usize) -> u32 {
        let vertex = &self.vertices[vertex];
        let head = vertex.operators[0];
        // Partitions are never cut up, and those that appear later are shared among the readers.
        let is_kafka = matches!(&self.job.operators[head].kind, Kind::Source(it) if matches!(it.connector, SourceConnector::Kafka(_)));
        if lineage::leads_to_event_time(&self.job)[head] && !is_kafka { 1 } else { vertex.parallelism }
    }

    /// The sets of source vertices whose watermarks meet downstream, and which therefore keep pace with each other.
    pub fn alignment_groups(&self) -> Vec<Vec<usize>> {
        let mut sets = DisjointSets::new(self.vertices.len());
        for edge in self.edges.iter().filter(|edge| edge.partitioning != Partitioning::Broadcast) {
            sets.join(edge.from, edge.to);
        }
        let mut groups: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (index, vertex) in self.vertices.iter().enumerate() {
            let has_clock =
                vertex.operators.iter().any(|&it| matches!(self.job.operators[it].kind, Kind::EventTime(_)));
            if has_clock && self.head(index).kind.is_source() {
                groups.entry(sets.least(index)).or_default().push(index);
            }
        }
        groups.into_values().collect()
    }
}

impl Edge {
    fn is_pointwise(&self) -> bool {
        matches!(self.partitioning, Partitioning::Forward | Partitioning::Rescale)
    }
}

/// Both ends are at most a parallelism.
fn narrow(range: Range<u64>) -> Range<u32> {
    range.start as u32..range.end as u32
}
