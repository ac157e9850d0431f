use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidemill_grants::Grants;
use tidemill_graph::{JobGraph, Subtask};
use tidemill_snapshot::{TaskRestore, TaskSnapshot};
use tidemill_state::BackendKind;

use crate::{Allocation, Attempt, Details, JobId, Metrics, Profile, TaskId};

/// Who holds each of a TaskManager's slots.
pub type SlotReport = Vec<Option<Allocation>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ToJobManager {
    /// The first message on a link.
    Register(Arc<Member>, SlotReport),
    /// The TaskManager is shutting down, and waits for its jobs to leave.
    Draining,
    /// What the job's tasks have printed. No more follows until [`ToTaskManager::LogTaken`], unless a task ends.
    Log(JobId, Vec<(LogStream, String)>),
    /// Sent when a slot has become free.
    Slots(SlotReport),
    /// The answer to [`ToTaskManager::Heartbeat`].
    Heartbeat {
        slots: SlotReport,
        /// Those whose metrics are news.
        tasks: Vec<(TaskId, Metrics)>,
    },
    /// Asks whether the TaskManager is still registered, for a sink that is about to commit.
    Ping,
    /// Of those of a job's tasks whose details have changed.
    Details(JobId, Vec<(TaskId, Arc<Details>)>),
    /// The answer to [`ToTaskManager::Profile`], or why there is none.
    Profile {
        request: u64,
        answer: Result<Profile, String>,
    },
    /// The answer to [`ToTaskManager::RequestSlot`], for the job's JobMaster.
    OfferSlot(Allocation),
    Task {
        task: TaskId,
        state: TaskState,
        metrics: Metrics,
    },
    /// The watermark that a source has reached, or `None` if others should not wait for it.
    Pace {
        task: TaskId,
        watermark: Option<i64>,
    },
    /// The answer to [`CheckpointStep::Take`], or why the task declines.
    Checkpointed {
        task: TaskId,
        number: u64,
        answer: Result<TaskSnapshot, String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ToTaskManager {
    Heartbeat,
    /// It is: the answer to [`ToJobManager::Ping`].
    Pong,
    RequestSlot {
        slot: usize,
        allocation: Allocation,
    },
    /// Cancels whatever still runs in the slot, and frees it when that has ended.
    FreeSlot(Allocation),
    Deploy(Deployment),
    /// The least watermark among the subtasks of these source vertices.
    Slowest {
        attempt: Attempt,
        vertices: Arc<[usize]>,
        watermark: i64,
    },
    Checkpoint(Attempt, CheckpointStep),
    /// Sources end as if their input had.
    Drain(Attempt),
    /// All tasks of the job have drained or stand still, so each may publish its output and end.
    Finish(Attempt),
    Cancel(Attempt),
    LogTaken(JobId),
    /// Samples the stack of a task's guest for this long.
    Profile {
        request: u64,
        job: JobId,
        subtask: Subtask,
        duration: Duration,
    },
    /// The cluster has ended, and so should the TaskManager.
    Dismiss,
}

/// What a TaskManager says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub peer: Peer,
    /// For people.
    pub name: String,
    pub cores: u32,
    /// In bytes.
    pub slot_memory: usize,
    /// The only tenant whose jobs it runs.
    pub reserved_for: Option<String>,
}

/// A TaskManager, as the others see it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer {
    /// Is new each time that the process starts.
    pub id: String,
    /// `HOST:PORT` for records. Empty in an embedded run.
    pub address: String,
}

/// Where the tasks of one attempt run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    pub peers: Vec<Peer>,
    /// From [`tidemill_graph::ExecutionGraph::slot`] to an index into `peers`.
    pub slots: BTreeMap<usize, u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogStream {
    Stdout,
    Stderr,
    /// What Tidemill has to say about the job.
    Notice,
}

/// Each is for every task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CheckpointStep {
    Take {
        number: u64,
        /// Where a job without a checkpoint folder writes its state.
        savepoint: Option<String>,
        /// Whether tasks then stand still, until they are told to finish or the checkpoint is aborted.
        stop: bool,
    },
    /// It is durable, and recovery will never go behind it.
    Complete(u64),
    Abort(u64),
}

/// All that one TaskManager runs of one attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deployment {
    pub attempt: Attempt,
    pub job: Arc<JobSpec>,
    /// The folder for the runs of the job's checkpoints, if it takes any.
    pub shared: Option<String>,
    pub placement: Arc<Placement>,
    pub tasks: Vec<TaskSpec>,
}

/// What all the tasks of a job have in common.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobSpec {
    pub name: String,
    pub tenant: Option<String>,
    /// The hash of the package's bytes.
    pub package: [u8; 32],
    pub args: Vec<String>,
    /// The plan document as `main` gave it, and the place of this job in it.
    pub plan: Arc<str>,
    pub place: usize,
    pub graph: Arc<JobGraph>,
    pub batch_records: u32,
    pub buffer_timeout: Duration,
    pub backend: BackendKind,
    pub grants: Arc<Grants>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskSpec {
    pub subtask: Subtask,
    pub slot: Allocation,
    pub splits: Vec<Split>,
    /// How many of the vertex's subtasks were given a split.
    pub readers: u32,
    pub restore: Option<TaskRestore>,
}

/// A part of a source's input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split {
    /// JSON that only the source looks inside.
    pub position: String,
    pub size: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TaskState {
    Running,
    /// Its input has ended, and it waits for [`ToTaskManager::Finish`].
    Drained,
    Ended(Outcome),
}

/// How a task or a job ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Finished,
    Cancelled,
    /// A sentence that names the cause.
    Failed(String),
}
