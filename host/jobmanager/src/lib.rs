//! Dispatcher, ResourceManager and JobMasters.
//!
//! [`machine`] is the logic of the last two, which has no clock and does no I/O, and `shell` drives it. The Dispatcher
//! is [`JobManager`], which keeps packages and jobs, and gives each job a supervisor.

mod access;
mod checkpoints;
mod data;
mod dispatcher;
mod error;
mod job;
pub mod machine;
mod planning;
mod profiles;
pub mod rest;
mod shell;
mod supply;
mod tenancy;

pub use data::{Code, Packages, Upload, last_epoch};
pub use dispatcher::{JobManager, Mode, Options, Submit, Submitted};
pub use error::Error;
pub use job::{JobHandle, LogPage, Rescale, Upgrade, Upgraded};
pub use machine::{History, JobReport, JobStatus};
pub use planning::{Preview, Verdict, can_replay};
pub use supply::Supplier;

/// The time, in milliseconds since 1970.
pub fn now_millis() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
}

/// For work that blocks, as all storage does.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, Error> + Send + 'static) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Internal(error.to_string()))?
}
