//! What has become of a job's checkpoints.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tidemill_graph::Subtask;
use tidemill_snapshot::{Part, TaskSnapshot};

const RECENT: usize = 100;
const WITH_TASKS: usize = 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    pub completed: u64,
    pub failed: u64,
    /// Among the completed ones.
    pub longest_duration: Duration,
    pub longest_pause: Duration,
    /// Latest first.
    pub recent: VecDeque<CheckpointRecord>,
    pub restores: u64,
    pub restored: Option<RestoreRecord>,
    /// Whether the job's folder has a checkpoint to resume from, or may have.
    pub resumable: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CheckpointRecord {
    pub number: u64,
    pub is_savepoint: bool,
    /// In milliseconds since 1970.
    pub began: i64,
    pub duration: Duration,
    pub progress: Progress,
    pub answers: usize,
    /// Of all its files, and of those that were written for it.
    pub bytes: u64,
    pub uploaded_bytes: u64,
    /// The longest of any task.
    pub pause: Duration,
    pub alignment: Duration,
    /// By vertex, then by subtask. Empty until all have answered, and for all but the latest checkpoints.
    pub tasks: Arc<[AnswerRecord]>,
}

/// One task's part in a checkpoint.
#[derive(Clone, Debug, PartialEq)]
pub struct AnswerRecord {
    pub subtask: Subtask,
    /// From the start of the checkpoint to the task's answer.
    pub duration: Duration,
    pub bytes: u64,
    pub uploaded_bytes: u64,
    pub pause: Duration,
    pub alignment: Duration,
}

impl AnswerRecord {
    pub(super) fn new(subtask: Subtask, answer: &TaskSnapshot, duration: Duration) -> Self {
        Self {
            subtask,
            duration,
            bytes: answer.parts.values().flat_map(Part::files).map(|run| run.summary.bytes).sum(),
            uploaded_bytes: answer.uploaded_bytes,
            pause: Duration::from_micros(answer.pause_micros),
            alignment: Duration::from_micros(answer.alignment_micros),
        }
    }
}

impl CheckpointRecord {
    pub(super) fn sum_up(&mut self, tasks: Arc<[AnswerRecord]>) {
        self.bytes = tasks.iter().map(|task| task.bytes).sum();
        self.uploaded_bytes = tasks.iter().map(|task| task.uploaded_bytes).sum();
        self.pause = tasks.iter().map(|task| task.pause).max().unwrap_or_default();
        self.alignment = tasks.iter().map(|task| task.alignment).max().unwrap_or_default();
        self.tasks = tasks;
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Underway,
    /// With its location.
    Completed(String),
    /// With the cause.
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RestoreRecord {
    pub number: u64,
    pub is_savepoint: bool,
    pub location: String,
    /// In milliseconds since 1970.
    pub at: i64,
}

impl History {
    /// Adds a checkpoint, or replaces the record that was made when it began.
    pub(super) fn note(&mut self, record: CheckpointRecord) {
        match record.progress {
            Progress::Underway => {}
            Progress::Completed(_) => {
                self.completed += 1;
                self.longest_duration = self.longest_duration.max(record.duration);
                self.longest_pause = self.longest_pause.max(record.pause);
            }
            Progress::Failed(_) => self.failed += 1,
        }
        self.recent.pop_front_if(|latest| latest.number == record.number);
        self.recent.push_front(record);
        self.recent.truncate(RECENT);
        self.recent.get_mut(WITH_TASKS).into_iter().for_each(|record| record.tasks = Arc::default());
    }
}
