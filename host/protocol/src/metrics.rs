use serde::{Deserialize, Serialize};

/// What a task, or several together, have done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metrics {
    /// From sources.
    pub records_read: u64,
    /// From other tasks.
    pub records_in: u64,
    /// To other tasks.
    pub records_out: u64,
    /// To sinks.
    pub records_written: u64,
    /// Rows that a window or a join left out for being late, whether or not the job reads them.
    pub late: u64,
    /// Bad records.
    pub skipped: u64,
    pub dead_letters: u64,
    /// Timestamps too far ahead of the wall clock to move the watermark.
    pub far_future: u64,
    /// The least of those that have one.
    pub watermark: Option<i64>,
    /// The size of the input, if all of it is known. It is 0 for a task that has no split.
    pub input_bytes: Option<u64>,
    pub input_bytes_read: u64,
}

impl std::iter::Sum for Metrics {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self { input_bytes: Some(0), ..Self::default() }, |a, b| Self {
            records_read: a.records_read.saturating_add(b.records_read),
            records_in: a.records_in.saturating_add(b.records_in),
            records_out: a.records_out.saturating_add(b.records_out),
            records_written: a.records_written.saturating_add(b.records_written),
            late: a.late.saturating_add(b.late),
            skipped: a.skipped.saturating_add(b.skipped),
            dead_letters: a.dead_letters.saturating_add(b.dead_letters),
            far_future: a.far_future.saturating_add(b.far_future),
            watermark: a.watermark.into_iter().chain(b.watermark).min(),
            input_bytes: a.input_bytes.zip(b.input_bytes).map(|(a, b)| a.saturating_add(b)),
            input_bytes_read: a.input_bytes_read.saturating_add(b.input_bytes_read),
        })
    }
}
