//! A job's plan, and the chains and slots that it becomes. Nothing here does I/O.

mod disjoint;
mod error;
mod execution_graph;
mod job_graph;
mod lineage;
pub mod plan;
mod planner;
mod validate;

pub use error::PlanError;
pub use execution_graph::{ExecutionGraph, Subtask};
pub use job_graph::{Edge, JobGraph, Vertex};
pub use planner::{DEFAULT_MAX_PARALLELISM, PlanOptions};
pub use validate::MAX_PARALLELISM;
