//! What has become of a job's checkpoints.

use std::collections::VecDeque;
use std::time::Duration;

const RECENT: usize = 100;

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
    /// Since the job was submitted.
    pub began: Duration,
    pub duration: Duration,
    pub progress: Progress,
    pub answers: usize,
    /// Of all its files, and of those that were written for it.
    pub bytes: u64,
    pub uploaded_bytes: u64,
    /// The longest of any task.
    pub pause: Duration,
    pub alignment: Duration,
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
    /// Since the job was submitted.
    pub at: Duration,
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
    }
}
