//! Caps a reader at a number of records a second.

use std::time::{Duration, Instant};

/// A reader that was held up may catch up on this much time, and no more.
const BURST_SECONDS: f64 = 0.1;
/// Waking more often would only make the batches smaller.
const SHORTEST_WAIT_SECONDS: f64 = 0.005;

pub(super) struct Rate {
    per_second: Option<f64>,
    allowance: f64,
    updated: Instant,
}

impl Rate {
    pub(super) fn new(per_second: Option<f64>) -> Self {
        Self { per_second, allowance: 1.0, updated: Instant::now() }
    }

    /// How many records may be read now.
    pub(super) fn allowance(&mut self) -> usize {
        let Some(rate) = self.per_second else { return usize::MAX };
        let elapsed = std::mem::replace(&mut self.updated, Instant::now());
        let earned = (self.updated - elapsed).as_secs_f64() * rate;
        self.allowance = (self.allowance + earned).min(1.0 + rate * BURST_SECONDS);
        self.allowance as usize
    }

    pub(super) fn spend(&mut self, records: usize) {
        self.allowance -= records as f64;
    }

    pub(super) fn next_allowance(&self) -> Option<Instant> {
        let seconds = ((1.0 - self.allowance) / self.per_second?).max(SHORTEST_WAIT_SECONDS);
        self.updated.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
    }
}
