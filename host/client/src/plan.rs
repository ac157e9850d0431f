//! What a package would run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What [`Client::plan`](crate::Client::plan) gives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Plan {
    /// All that the package's `main` defines.
    pub jobs: Vec<JobPlan>,
    /// The snapshot whose state the job can take over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<Restore>,
    /// The text that the arguments asked for, as with `--help`. Then there are no jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
}

/// A snapshot whose state a job can take over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Restore {
    /// Its location.
    pub from: String,
    /// What would be dropped, or start empty.
    pub notes: Vec<String>,
}

/// One job's chains, and the slots that they take.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct JobPlan {
    /// The job's.
    pub name: String,
    /// Upstream first.
    pub chains: Vec<Chain>,
    /// Between the chains.
    pub edges: Vec<Edge>,
    /// Of all chains.
    pub subtasks: u32,
    /// Of all groups.
    pub slots: u32,
    /// By slot-sharing group.
    pub slots_by_group: BTreeMap<String, u32>,
    /// The number of key groups.
    pub max_parallelism: u32,
}

/// Operators that run on one thread for each subtask.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Chain {
    /// Such as `read > map`.
    pub name: String,
    /// Upstream first.
    pub operators: Vec<Operator>,
    /// The number of its subtasks.
    pub parallelism: u32,
    /// Only subtasks of one group share a slot.
    pub slot_sharing_group: String,
}

/// One step of a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Operator {
    /// For people.
    pub name: String,
    /// What its state is saved under, if the job states that.
    pub id: Option<String>,
}

/// Records on their way from one chain to another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Edge {
    /// A place in [`JobPlan::chains`].
    pub from: usize,
    /// Another.
    pub to: usize,
    /// The name of the operator that sends.
    pub sender: String,
    /// `forward`, `hash`, `rebalance`, `rescale`, `broadcast` or `global`.
    pub partitioning: String,
    /// Whether they come from one of the sender's side outputs.
    pub side_output: bool,
    /// Whether they go to the second of the receiver's two inputs.
    pub second_input: bool,
    /// Whether they are aggregated before they are sent.
    pub combined: bool,
}
