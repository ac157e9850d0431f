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
    /// Calls that lookups have started, and their attempts after the first.
    pub lookup_calls: u64,
    pub lookup_retries: u64,
    /// Records that shared the call of an earlier one.
    pub lookup_cache_hits: u64,
    /// Records that the job was given with a failure.
    pub lookup_failures: u64,
    /// The least of those that have one.
    pub watermark: Option<i64>,
    /// The size of the input, if all of it is known. It is 0 for a task that has no split.
    pub input_bytes: Option<u64>,
    pub input_bytes_read: u64,
    /// Of the keys and values of `records_in` and `records_out`.
    pub bytes_in: u64,
    pub bytes_out: u64,
    /// Of `records_written`, as the job encodes them for its sinks.
    pub bytes_written: u64,
    /// Of the task's thread, and those that it starts.
    pub cpu_micros: u64,
    /// These three add up to the task's age. Waiting for a turn on the CPU is busy.
    pub busy_micros: u64,
    pub backpressured_micros: u64,
    pub idle_micros: u64,
    /// What it holds of its slot's budget now.
    pub memory_bytes: u64,
}

impl Metrics {
    /// How far the time of a task that only waits may run ahead of its last report.
    const UNREPORTED_MICROS: u64 = 1_000_000;

    /// Whether these are worth sending to one who has `reported`.
    pub fn are_news_after(&self, reported: &Self) -> bool {
        Self { idle_micros: reported.idle_micros, ..*self } != *reported
            || self.idle_micros.saturating_sub(reported.idle_micros) >= Self::UNREPORTED_MICROS
    }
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
            lookup_calls: a.lookup_calls.saturating_add(b.lookup_calls),
            lookup_retries: a.lookup_retries.saturating_add(b.lookup_retries),
            lookup_cache_hits: a.lookup_cache_hits.saturating_add(b.lookup_cache_hits),
            lookup_failures: a.lookup_failures.saturating_add(b.lookup_failures),
            watermark: a.watermark.into_iter().chain(b.watermark).min(),
            input_bytes: a.input_bytes.zip(b.input_bytes).map(|(a, b)| a.saturating_add(b)),
            input_bytes_read: a.input_bytes_read.saturating_add(b.input_bytes_read),
            bytes_in: a.bytes_in.saturating_add(b.bytes_in),
            bytes_out: a.bytes_out.saturating_add(b.bytes_out),
            bytes_written: a.bytes_written.saturating_add(b.bytes_written),
            cpu_micros: a.cpu_micros.saturating_add(b.cpu_micros),
            busy_micros: a.busy_micros.saturating_add(b.busy_micros),
            backpressured_micros: a.backpressured_micros.saturating_add(b.backpressured_micros),
            idle_micros: a.idle_micros.saturating_add(b.idle_micros),
            memory_bytes: a.memory_bytes.saturating_add(b.memory_bytes),
        })
    }
}
