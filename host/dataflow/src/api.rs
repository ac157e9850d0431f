//! What a TaskManager gives a task, and what it hears back.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidemill_budget::Budget;
use tidemill_budget::cpu::Share;
use tidemill_connectors::{Confirm, Split};
use tidemill_protocol::{Details, Metrics};
use tidemill_sandbox::{Console, Package, Recording};
use tidemill_snapshot::{TaskRestore, TaskSnapshot};
use tidemill_state::BackendKind;
use tidemill_storage::Storage;

use crate::exchange::Exchange;
use crate::mailbox::Mailbox;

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
    /// Names the job's unpublished output. It stays the same through restarts.
    pub job_id: String,
    /// This subtask's share of its source's splits, unless the source is restored.
    pub splits: Vec<Split>,
    /// How many of the vertex's subtasks were given a split. They share the source's rate.
    pub readers: u32,
    pub restore: Option<TaskRestore>,
    pub settings: Settings,
    pub state: StateSettings,
    pub storage: Storage,
    /// The slot's.
    pub budget: Budget,
    pub cpu: Share,
    pub control: TaskControl,
    /// Is called on the task's threads, and must not block.
    pub events: Arc<dyn Fn(TaskEvent) + Send + Sync>,
    pub confirm: Confirm,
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
pub struct StateSettings {
    pub backend: BackendKind,
    /// For working files.
    pub scratch: PathBuf,
    /// The location of the folder for the runs of the job's checkpoints, if it takes any.
    pub shared: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckpointOrder {
    /// Higher than any before it, and than that of the restored snapshot.
    pub number: u64,
    /// Where a job without [`StateSettings::shared`] writes its whole state. Other jobs ignore it.
    pub savepoint: Option<String>,
    /// Whether tasks then stand still, until they are told to finish or that the checkpoint was given up.
    pub stop: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TaskEvent {
    /// The guest has started, and has its restored state.
    Running,
    /// The watermark that this source has reached, or `None` if others should not wait for it.
    Pace(Option<i64>),
    /// The input has ended and all output is prepared. The task takes part in checkpoints until it is told to finish.
    Drained,
    Checkpointed {
        number: u64,
        snapshot: TaskSnapshot,
    },
    /// The task goes on, but will not answer this checkpoint.
    Declined {
        number: u64,
        reason: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TaskError {
    #[error("the task was cancelled")]
    Cancelled,
    /// Names the operator, the subtask and the cause.
    #[error("{0}")]
    Failed(String),
}

/// Steers a task from another thread, before it starts too. Nothing here blocks. Clones share it.
#[derive(Clone, Default)]
pub struct TaskControl(pub(crate) Arc<Mailbox>);

impl TaskControl {
    /// Ends the task promptly, whatever it is doing. Output that no snapshot holds is discarded.
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// Is for every task of the job. Sources send a barrier, and drained tasks answer at once.
    pub fn checkpoint(&self, order: CheckpointOrder) {
        self.0.post(|orders| {
            if orders.checkpoint.as_ref().is_none_or(|latest| latest.number < order.number) {
                orders.checkpoint = Some(Arc::new(order));
            }
        });
    }

    /// The checkpoint is durable, and recovery will never go behind it. Publishes the output up to it.
    pub fn complete(&self, number: u64) {
        self.0.post(|orders| orders.completed = orders.completed.max(number));
    }

    /// Gives up the checkpoints up to this one. What they hold is carried into the next.
    pub fn abort(&self, number: u64) {
        self.0.post(|orders| orders.aborted = orders.aborted.max(number));
    }

    /// Makes a source end as if its input had, so that all windows fire. It keeps its positions.
    pub fn drain(&self) {
        self.0.post(|orders| orders.drain = true);
    }

    /// Lets a task that has drained, or stands still after a checkpoint, publish its output and end.
    pub fn finish(&self) {
        self.0.post(|orders| orders.finish = true);
    }

    /// Tells a source the least [`TaskEvent::Pace`] of those that it is aligned with.
    pub fn set_slowest(&self, watermark: i64) {
        self.0.post(|orders| orders.slowest = watermark);
    }

    pub fn metrics(&self) -> Metrics {
        self.0.gauges.read()
    }

    pub fn details(&self) -> Details {
        self.0.gauges.details.lock().clone()
    }

    /// Starts to sample the guest's stack, unless too many others are doing so.
    pub fn record_profile(&self) -> Option<Recording> {
        self.0.gauges.profiler.record()
    }
}
