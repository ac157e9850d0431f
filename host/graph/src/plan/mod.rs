//! The plan document that a job's `main` returns. Durations are milliseconds.

mod connector;
mod formats;
mod kafka;
mod lookup;
mod operator;
mod postgres;
mod retry;
mod types;

use serde::{Deserialize, Serialize};

pub use connector::*;
pub use formats::*;
pub use kafka::*;
pub use lookup::*;
pub use operator::*;
pub use postgres::*;
pub use retry::Retry;
pub use types::*;

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Plan {
    pub version: u32,
    pub sdk: Sdk,
    pub jobs: Vec<Job>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Sdk {
    pub language: String,
    pub version: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Job {
    /// By default, the package's name.
    pub name: Option<String>,
    /// For operators that state none. By default, `parallelism.default`.
    pub parallelism: Option<u32>,
    /// By default, `pipeline.max-parallelism`.
    pub max_parallelism: Option<u32>,
    #[serde(default = "yes")]
    pub chaining: bool,
    pub operators: Vec<Operator>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Operator {
    /// For people. It need not be unique.
    pub name: String,
    /// What its state follows from one version of the job to the next. Unique in the job.
    pub id: Option<String>,
    pub parallelism: Option<u32>,
    /// A cap on its parallelism.
    pub max_parallelism: Option<u32>,
    pub slot_sharing_group: Option<String>,
    #[serde(default)]
    pub chaining: Chaining,
    #[serde(default)]
    pub inputs: Vec<Input>,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Chaining {
    #[default]
    Allowed,
    NewChain,
    Disabled,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Input {
    /// An earlier operator.
    pub from: usize,
    /// Which output of `from` is read. 0 is the main one.
    #[serde(default)]
    pub output: u8,
    /// 1 for the second input of an operator with two.
    #[serde(default)]
    pub port: u8,
    /// By default, forward between equal parallelisms and rebalance otherwise.
    pub partitioning: Option<Partitioning>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Partitioning {
    Forward,
    Hash,
    Rebalance,
    Rescale,
    Broadcast,
    Global,
}

impl Input {
    /// Whether this is the broadcast side of an operator with two inputs.
    pub fn is_broadcast_port(&self) -> bool {
        self.port == 1 && self.partitioning == Some(Partitioning::Broadcast)
    }
}

impl std::fmt::Display for Partitioning {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(match self {
            Self::Forward => "forward",
            Self::Hash => "hash",
            Self::Rebalance => "rebalance",
            Self::Rescale => "rescale",
            Self::Broadcast => "broadcast",
            Self::Global => "global",
        })
    }
}

fn yes() -> bool {
    true
}
