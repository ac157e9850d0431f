//! What the planner makes of a job: chains, and the edges between them.

use serde::{Deserialize, Serialize};

use crate::plan::{Job, Partitioning};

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
    /// Whether the records have event time.
    pub timed: bool,
}
