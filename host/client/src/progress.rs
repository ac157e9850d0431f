//! How a job is doing. Times are milliseconds since 1970.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// Where a job is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum State {
    /// It waits for slots.
    Created,
    /// Its tasks are starting, or run.
    Running,
    /// After a failure, or for a rescale.
    Restarting,
    /// It will have failed once its tasks have ended.
    Failing,
    /// It will be cancelled once its tasks have ended.
    Cancelling,
    /// It has reached the end of its input, or was stopped with a snapshot.
    Finished,
    /// It will not restart again.
    Failed,
    /// It was ended without a snapshot.
    #[serde(rename = "CANCELED")]
    Cancelled,
    /// One that a newer cluster has.
    #[serde(other)]
    Unknown,
}

impl State {
    /// Whether it is the job's last.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Failed | Self::Cancelled)
    }
}

/// As the REST API spells it.
impl Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// A job in a list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Summary {
    /// 32 hex digits.
    #[serde(alias = "jid")]
    pub id: String,
    /// Several jobs may have the same.
    pub name: String,
    /// Where it is in its life.
    pub state: State,
    /// Why it has no slots, while it waits for them.
    pub waiting: Option<String>,
    /// When it was submitted, in milliseconds since 1970.
    pub start_time: i64,
    /// The milliseconds from then to its end, or to now.
    pub duration: u64,
}

/// How far a job has come. The counts of records are those of its latest tasks, which a restart or a rescale replaces.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Progress {
    /// 32 hex digits.
    #[serde(alias = "jid")]
    pub id: String,
    /// Several jobs may have the same.
    pub name: String,
    /// Where it is in its life.
    pub state: State,
    /// Why it has no slots, while it waits for them.
    pub waiting: Option<String>,
    /// When it was submitted, in milliseconds since 1970.
    pub start_time: i64,
    /// The milliseconds from then to its end, or to now.
    pub duration: u64,
    /// Whether it is publishing its last output, and can no longer be cancelled.
    pub finishing: bool,
    /// The cause, if it is failing or has failed.
    pub failure: Option<String>,
    /// The snapshot at which it was stopped on request.
    pub stopped_at: Option<String>,
    /// What to give [`Run::resume_from`](crate::Run::resume_from), if it has ended before the end of its input.
    pub resume_from: Option<String>,
    /// From sources.
    pub records_read: u64,
    /// To sinks.
    pub records_written: u64,
    /// Rows that a window or a join left out for being late.
    pub late: u64,
    /// Bad records that a source skipped.
    pub skipped: u64,
    /// Bad records that a source sent to its dead-letter output.
    pub dead_letters: u64,
    /// Timestamps too far ahead of the wall clock to move the watermark.
    pub far_future: u64,
    /// The least in the job, in milliseconds since 1970.
    pub watermark: Option<i64>,
    /// The size of the input, if all of it is known.
    pub input_bytes: Option<u64>,
    /// How much of that has been read.
    pub input_bytes_read: u64,
    /// After failures.
    pub restarts: u32,
    /// Completed checkpoints and savepoints.
    pub checkpoints: u64,
    /// The longest that one of them took.
    pub longest_checkpoint_millis: u64,
    /// The longest that one of them held up a task.
    pub longest_pause_micros: u64,
}
