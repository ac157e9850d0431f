//! Dispatcher, ResourceManager and JobMasters.
//!
//! [`machine`] is their logic, which has no clock and does no I/O. The rest is the shell around it.

pub mod machine;
mod program;
mod replace;
mod shell;
mod splits;

pub use machine::{JobReport, JobStatus};
pub use program::{Error, JobOptions, Main, Program};
pub use shell::{JobHandle, JobManager};
