//! What a TaskManager gives a task, and what it hears back.

use std::sync::Arc;
use std::time::Duration;

use tidemill_budget::Budget;
use tidemill_connectors::Split;
use tidemill_sandbox::{Console, Package};

use crate::exchange::Exchange;
use crate::mailbox::Mailbox;
use crate::metrics::Metrics;

/// One subtask of a chain, ready for [`crate::run`].
pub struct Task {
    /// The same for all the tasks of one attempt of the job on this TaskManager. It holds the job's graph.
    pub exchange: Exchange,
    pub vertex: usize,
    pub subtask: u32,
    pub package: Package,
    pub args: Vec<String>,
    /// The plan document as `main` first gave it, and the place of this job in it.
    pub plan: Arc<str>,
    pub job: usize,
    /// This subtask's share of its source's splits.
    pub splits: Vec<Split>,
    /// How many of the vertex's subtasks were given a split. They share the source's rate.
    pub readers: u32,
    pub settings: Settings,
    /// The slot's.
    pub budget: Budget,
    pub control: TaskControl,
    /// Is called on the task's thread, and must not block.
    pub events: Box<dyn Fn(TaskEvent) + Send + Sync>,
    /// Takes what the job's own code prints.
    pub console: Console,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// At least 1.
    pub batch_records: usize,
    /// The longest that a busy task keeps a record or a watermark in a batch that is not full.
    pub buffer_timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TaskEvent {
    /// The guest has started.
    Running,
    /// The watermark that this source has reached, or `None` if others should not wait for it.
    Pace(Option<i64>),
    /// The input has ended and all output is prepared. The task now waits for [`TaskControl::finish`].
    Drained,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TaskError {
    #[error("the task was cancelled")]
    Cancelled,
    /// Whatever read the printed output has gone away.
    #[error("standard output was closed")]
    OutputClosed,
    /// Names the operator, the subtask and the cause.
    #[error("{0}")]
    Failed(String),
}

/// Steers a task from another thread, before it starts too. Nothing here blocks. Clones share it.
#[derive(Clone, Default)]
pub struct TaskControl(pub(crate) Arc<Mailbox>);

impl TaskControl {
    /// Ends the task promptly, whatever it is doing. Output that was not published is discarded.
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// Lets a drained task publish its output and end.
    pub fn finish(&self) {
        self.0.post(|orders| orders.finish = true);
    }

    /// Tells a source the least [`TaskEvent::Pace`] of those that it is aligned with.
    pub fn set_slowest(&self, watermark: i64) {
        self.0.post(|orders| orders.slowest = watermark);
    }

    pub fn metrics(&self) -> Metrics {
        *self.0.metrics.lock()
    }
}
