//! What a JobMaster tells of its job. Times are milliseconds since 1970.

use std::collections::BTreeMap;
use std::sync::Arc;

use tidemill_graph::{ExecutionGraph, Subtask};
use tidemill_protocol::{Details, JobId, JobSpec, Member, Metrics, Outcome};

use super::{History, Shortage};

/// The most failures that are remembered: the first, and the latest.
const FAILURES: usize = 16;

/// Made when a job's status changes, when all its tasks run, and with each heartbeat if anything else has changed.
#[derive(Clone, Debug, PartialEq)]
pub struct JobReport {
    pub job: JobId,
    /// A rescale replaces it.
    pub spec: Arc<JobSpec>,
    pub status: JobStatus,
    /// Why it has no slots, while it waits for them.
    pub shortage: Option<Shortage>,
    /// What the provider of TaskManagers does about that.
    pub outlook: Option<String>,
    /// When it last entered each status, by [`JobStatus::name`].
    pub entered: BTreeMap<&'static str, i64>,
    /// By vertex, then by subtask.
    pub tasks: Arc<[TaskReport]>,
    /// Of those tasks together.
    pub metrics: Metrics,
    /// Of the tasks that those have replaced. Only its counters mean anything.
    pub earlier: Metrics,
    /// After failures.
    pub restarts: u32,
    /// Oldest first.
    pub failures: Arc<Vec<Failure>>,
    pub checkpoints: Arc<History>,
    /// The snapshot at which it was stopped on request.
    pub stopped_at: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobStatus {
    WaitingForSlots,
    Running,
    /// Some of its tasks have been stopped, and will be deployed again.
    Restarting,
    /// All tasks have drained or stand still, and are publishing their output.
    Finishing,
    /// It will end in this way once its tasks have.
    Stopping(Outcome),
    Ended(Outcome),
}

/// The latest attempt at a subtask.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaskReport {
    pub subtask: Subtask,
    /// How often it was deployed before.
    pub attempt: u32,
    pub phase: Phase,
    pub is_cancelling: bool,
    /// How it ended, unless it was lost.
    pub outcome: Option<Outcome>,
    pub manager: Option<Arc<Member>>,
    pub deployed: Option<i64>,
    pub running: Option<i64>,
    pub ended: Option<i64>,
    pub metrics: Metrics,
    pub details: Arc<Details>,
}

/// A task only moves forward, so news of a phase that it has passed is stale.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    #[default]
    Waiting,
    Deploying,
    Running,
    Drained,
    Ended,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Failure {
    pub at: i64,
    pub cause: String,
    pub subtask: Option<Subtask>,
    /// The name of the TaskManager on which it happened.
    pub manager: Option<String>,
}

impl JobReport {
    pub fn submitted(job: JobId, spec: Arc<JobSpec>, at: i64) -> Self {
        let (graph, status) = (ExecutionGraph::new(&spec.graph), JobStatus::WaitingForSlots);
        Self {
            job,
            spec,
            shortage: None,
            outlook: None,
            entered: [(status.name(), at)].into(),
            status,
            tasks: graph.subtasks().map(|subtask| TaskReport { subtask, ..TaskReport::default() }).collect(),
            metrics: Metrics::default(),
            earlier: Metrics::default(),
            restarts: 0,
            failures: Arc::default(),
            checkpoints: Arc::default(),
            stopped_at: None,
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.status, JobStatus::Ended(_))
    }

    /// Why it waits for slots, in words.
    pub fn waiting(&self) -> Option<String> {
        let shortage = self.shortage?;
        Some(self.outlook.as_ref().map_or_else(|| shortage.to_string(), |outlook| format!("{shortage}; {outlook}")))
    }

    /// Whether every task has started, and has its state.
    pub fn is_up(&self) -> bool {
        self.status == JobStatus::Running && self.tasks.iter().all(|task| task.phase >= Phase::Running)
    }

    /// When its status last changed.
    pub fn changed(&self) -> i64 {
        self.entered[self.status.name()]
    }

    pub(crate) fn enter(&mut self, status: JobStatus, at: i64) {
        self.entered.insert(status.name(), at);
        self.status = status;
    }

    pub(crate) fn note(&mut self, failure: Failure) {
        let failures = Arc::make_mut(&mut self.failures);
        if failures.len() == FAILURES {
            failures.remove(1);
        }
        failures.push(failure);
    }
}

impl JobStatus {
    /// Flink's.
    pub fn name(&self) -> &'static str {
        match self {
            Self::WaitingForSlots => "CREATED",
            Self::Running | Self::Finishing => "RUNNING",
            Self::Restarting => "RESTARTING",
            Self::Stopping(Outcome::Failed(_)) => "FAILING",
            Self::Stopping(_) => "CANCELLING",
            Self::Ended(Outcome::Finished) => "FINISHED",
            Self::Ended(Outcome::Failed(_)) => "FAILED",
            Self::Ended(Outcome::Cancelled) => "CANCELED",
        }
    }
}

impl TaskReport {
    pub(super) fn is_alive(&self) -> bool {
        !matches!(self.phase, Phase::Waiting | Phase::Ended)
    }
}
