//! Dispatcher, ResourceManager and JobMasters.
//!
//! [`machine`] is their logic, which has no clock and does no I/O. The rest is the shell around it.

mod handle;
mod keeper;
pub mod machine;
mod program;
mod replace;
pub mod rest;
mod restore;
mod shelf;
mod shell;
mod splits;
mod submit;

pub use handle::JobHandle;
pub use machine::{Backoff, CheckpointTiming, History, JobReport, JobStatus, RestartStrategy};
pub use program::{Error, JobOptions, Main, Program};
pub use restore::Restore;
pub use shell::{JobManager, Notify};
pub use submit::{Recovery, can_replay};
