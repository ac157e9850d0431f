//! What a task has done so far.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metrics {
    /// Records that the task's source gave the job. Zero for other tasks.
    pub records_read: u64,
    /// Records from other tasks. A combiner's partial aggregate counts as one.
    pub records_in: u64,
    /// Records to other tasks.
    pub records_out: u64,
    /// Records to the task's sinks.
    pub records_written: u64,
    /// Rows that a window or a join left out for being late, whether or not the job reads them.
    pub late: u64,
    /// Bad records that were skipped.
    pub skipped: u64,
    pub dead_letters: u64,
    /// Timestamps too far ahead of the wall clock to move the watermark.
    pub far_future: u64,
    /// `None` before the first one and after the end of the input.
    pub watermark: Option<i64>,
    /// The size of the source's splits and how much of it has been read, if all the sizes are known.
    pub input_bytes: Option<u64>,
    pub input_bytes_read: u64,
}
