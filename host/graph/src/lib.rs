//! A job's plan, and the chains and slots that it becomes. Nothing here does I/O.

mod job_graph;
pub mod plan;

pub use job_graph::{Edge, JobGraph, Vertex};
