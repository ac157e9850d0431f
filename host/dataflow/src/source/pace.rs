//! Pauses a reader that is too far ahead of the slowest, so that a backfill's state stays small.
//!
//! By default the lead is counted in records, not in time. That bounds the state whatever the data's density, and
//! leaves room for the round trip through the JobMaster however fast the data is read.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::chain::Clock;

const MAX_LEAD_RECORDS: u64 = 1 << 16;
const REPORT_RECORDS: u64 = MAX_LEAD_RECORDS / 4;
const REPORT_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Pace<F> {
    report: F,
    max_drift: Option<i64>,
    records: u64,
    /// How many records had been read when each watermark that the slowest has yet to reach was reached.
    marks: VecDeque<(i64, u64)>,
    reported: Option<i64>,
    /// The count of records and the time at the last report.
    reported_at: (u64, Instant),
}

impl<F: Fn(Option<i64>)> Pace<F> {
    pub(super) fn new(clock: Option<&Clock>, report: F) -> Self {
        let (max_drift, reported_at) = (clock.and_then(|clock| clock.rule.max_drift), (0, Instant::now()));
        Self { report, max_drift, records: 0, marks: VecDeque::new(), reported: Some(i64::MIN), reported_at }
    }

    pub(super) fn count(&mut self, records: usize) {
        self.records += records as u64;
    }

    /// The reader has nothing to read. Others wait for it only if the job asked for a bound on their drift.
    pub(super) fn starve(&mut self, clocks: &[Clock]) {
        if let Some(clock) = clocks.first() {
            self.tell((self.max_drift.is_some() && !clock.idle).then_some(clock.watermark));
        }
    }

    /// `highest` is that of the split to be read, and `least_highest` that of the reader's slowest.
    pub(super) fn must_pause(&mut self, clocks: &[Clock], highest: i64, least_highest: i64, slowest: i64) -> bool {
        let Some(clock) = clocks.first() else { return false };
        let (watermark, held_at) = (clock.behind(highest), clock.behind(least_highest.min(highest)));
        let (own, paused) = match self.max_drift {
            Some(drift) => (held_at, watermark > slowest.min(held_at).saturating_add(drift)),
            None => (watermark, self.lead(watermark, slowest) > MAX_LEAD_RECORDS),
        };
        let (records, time) = self.reported_at;
        if paused || self.records - records >= REPORT_RECORDS || time.elapsed() >= REPORT_INTERVAL {
            self.tell(Some(own));
        }
        paused
    }

    /// The records read since the reader passed the slowest.
    fn lead(&mut self, watermark: i64, slowest: i64) -> u64 {
        if self.marks.back().is_none_or(|&(last, _)| watermark > last) {
            self.marks.push_back((watermark, self.records));
        }
        while self.marks.pop_front_if(|&mut (mark, _)| mark <= slowest).is_some() {}
        self.marks.front().filter(|_| watermark > slowest).map_or(0, |&(_, records)| self.records - records)
    }

    fn tell(&mut self, watermark: Option<i64>) {
        self.reported_at = (self.records, Instant::now());
        if std::mem::replace(&mut self.reported, watermark) != watermark {
            (self.report)(watermark);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use tidemill_graph::plan::EventTime;

    use super::*;

    #[test]
    fn a_reader_pauses_a_fixed_number_of_records_past_the_slowest_and_says_where() {
        let (clocks, told) = ([Clock::new(0, EventTime::default())], Cell::new(None));
        let mut pace = Pace::new(clocks.first(), |watermark| told.set(watermark));
        let mut highest = 0;
        while !pace.must_pause(&clocks, highest, highest, 99) {
            pace.count(1024);
            highest += 1;
        }
        assert_eq!(highest as u64, 101 + MAX_LEAD_RECORDS / 1024 + 1);
        assert_eq!(told.get(), Some(highest - 1));
        assert!(!pace.must_pause(&clocks, highest, highest, 100));

        pace.starve(&clocks);
        assert_eq!(told.get(), None);
    }

    #[test]
    fn a_stated_drift_also_counts_the_readers_own_silent_splits() {
        let clocks = [Clock::new(0, EventTime { max_drift: Some(10), ..EventTime::default() })];
        let mut pace = Pace::new(clocks.first(), drop);
        assert!(!pace.must_pause(&clocks, 111, 111, 100));
        assert!(pace.must_pause(&clocks, 112, 112, 100));
        assert!(pace.must_pause(&clocks, 112, 50, i64::MAX));
    }
}
