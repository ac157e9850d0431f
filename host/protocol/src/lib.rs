//! Messages between JobManager and TaskManagers.
//!
//! A [`Link`] delivers messages in order until it breaks. A message may still be stale when it arrives, so each names
//! the [`Allocation`] or the [`Attempt`] that it is about, and one about an earlier one is ignored.

mod details;
mod ids;
mod link;
mod messages;
mod metrics;
pub mod rpc;
pub mod security;

pub use details::{Details, Histogram, Holder, Profile, UserMetric};
pub use ids::{Allocation, Attempt, JobId, TaskId};
pub use link::{Heartbeats, Link, LinkToJobManager, LinkToTaskManager, in_memory};
pub use messages::*;
pub use metrics::Metrics;

/// Rises with each change to what passes between processes. Two that differ refuse each other.
pub const VERSION: u32 = 1;
