//! The connection between a JobManager and one TaskManager.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::{ToJobManager, ToTaskManager};

/// One end of a connection. Dropping it breaks the connection. A transport is whatever joins two ends.
///
/// The queues are unbounded since neither side may wait for the other. Records never travel here, and
/// printed lines only as they are taken.
pub struct Link<Out, In> {
    pub outgoing: UnboundedSender<Out>,
    pub incoming: UnboundedReceiver<In>,
}

pub type LinkToJobManager = Link<ToJobManager, ToTaskManager>;
pub type LinkToTaskManager = Link<ToTaskManager, ToJobManager>;

/// The transport within one process.
pub fn in_memory() -> (LinkToJobManager, LinkToTaskManager) {
    let (to_job_manager, from_task_manager) = unbounded_channel();
    let (to_task_manager, from_job_manager) = unbounded_channel();
    (
        Link { outgoing: to_job_manager, incoming: from_job_manager },
        Link { outgoing: to_task_manager, incoming: from_task_manager },
    )
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heartbeats {
    /// Above zero.
    pub interval: Duration,
    pub timeout: Duration,
}

impl Heartbeats {
    /// Whether a peer that has been silent for so many intervals is lost.
    ///
    /// Each side counts the intervals that it was awake for, so that one that was suspended does not blame the other.
    pub fn is_lost(&self, silent_intervals: u32) -> bool {
        self.interval.saturating_mul(silent_intervals) > self.timeout
    }
}
