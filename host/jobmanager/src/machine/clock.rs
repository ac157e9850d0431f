//! Turns the instants that the machines are told into dates for their reports.

use std::time::Instant;

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub started: Instant,
    /// The same moment, in milliseconds since 1970.
    pub started_millis: i64,
}

impl Clock {
    pub fn millis(&self, time: Instant) -> i64 {
        self.started_millis + time.saturating_duration_since(self.started).as_millis() as i64
    }
}
