//! The words of the progress line and of the closing summary.

use std::collections::VecDeque;
use std::time::Duration;

use indicatif::HumanCount;
use jiff::Timestamp;
use tidemill_jobmanager::History;
use tidemill_protocol::Metrics;

/// The rate is taken over this long, so that it is recent but does not jump with each batch.
const RATE_SPAN: Duration = Duration::from_secs(3);

pub struct Progress {
    /// How many records had been read by each time, earliest first.
    samples: VecDeque<(Duration, u64)>,
}

impl Progress {
    pub fn new() -> Self {
        Self { samples: [(Duration::ZERO, 0)].into() }
    }

    pub fn line(&mut self, elapsed: Duration, metrics: &Metrics) -> String {
        let read = metrics.records_read;
        self.samples.push_back((elapsed, read));
        while self.samples.get(1).is_some_and(|&(time, _)| time + RATE_SPAN <= elapsed) {
            self.samples.pop_front();
        }
        let (since, before) = self.samples[0];
        let seconds = elapsed.saturating_sub(since).as_secs_f64().max(0.001);
        let rate = read.saturating_sub(before) as f64 / seconds;

        let mut parts = Vec::new();
        if let Some(total) = metrics.input_bytes.filter(|&total| total > 0) {
            parts.push(format!("{}%", u128::from(metrics.input_bytes_read.min(total)) * 100 / u128::from(total)));
        }
        parts.push(count(read, "record"));
        parts.push(format!("{}/s", HumanCount(rate.round() as u64)));
        if let Some(watermark) = metrics.watermark {
            let time = Timestamp::from_millisecond(watermark);
            parts.push(time.map_or_else(|_| format!("watermark {watermark}"), |time| format!("watermark {time:.0}")));
        }
        if metrics.late > 0 {
            parts.push(format!("{} late", HumanCount(metrics.late)));
        }
        parts.join(" | ")
    }
}

/// `verb` says how the job ended.
pub fn summary(name: &str, verb: &str, elapsed: Duration, metrics: &Metrics) -> String {
    let mut parts = vec![
        format!("{} read", count(metrics.records_read, "record")),
        format!("{} written", HumanCount(metrics.records_written)),
        format!("{} late", HumanCount(metrics.late)),
        format!("{} skipped", HumanCount(metrics.skipped)),
    ];
    let rare = [(metrics.dead_letters, "dead letter"), (metrics.far_future, "far-future timestamp")];
    parts.extend(rare.into_iter().filter(|&(number, _)| number > 0).map(|(number, noun)| count(number, noun)));
    format!("{name} {verb} {:.2} s: {}", elapsed.as_secs_f64(), parts.join(", "))
}

/// What the summary adds for a job that took checkpoints or restarted.
pub fn recovery(checkpoints: &History, restarts: u32) -> String {
    let mut words = String::new();
    if checkpoints.completed > 0 {
        let (duration, pause) =
            (checkpoints.longest_duration.as_millis(), checkpoints.longest_pause.as_secs_f64() * 1e3);
        let completed = count(checkpoints.completed, "checkpoint");
        words += &format!(", {completed} (longest {duration} ms, longest pause {pause:.1} ms)");
    }
    if restarts > 0 {
        words += &format!(", {}", count(restarts.into(), "restart"));
    }
    words
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_has_a_recent_rate_and_only_what_is_known() {
        let mut progress = Progress::new();
        let mut at = |seconds, metrics| progress.line(Duration::from_secs(seconds), &metrics);
        let read = |records_read| Metrics { records_read, ..Metrics::default() };
        assert_eq!(at(2, read(9000)), "9,000 records | 4,500/s");
        let known =
            Metrics { watermark: Some(86_399_999), input_bytes: Some(200), input_bytes_read: 199, ..read(9030) };
        assert_eq!(at(5, known), "99% | 9,030 records | 10/s | watermark 1970-01-01T23:59:59Z");
        assert!(at(6, Metrics { watermark: Some(i64::MAX - 1), ..known }).ends_with("watermark 9223372036854775806"));
    }

    #[test]
    fn the_summary_has_rare_counts_only_if_there_are_any() {
        let metrics = Metrics { records_read: 1, late: 1200, dead_letters: 2, ..Metrics::default() };
        assert_eq!(
            summary("delays", "finished in", Duration::from_millis(250), &metrics),
            "delays finished in 0.25 s: 1 record read, 0 written, 1,200 late, 0 skipped, 2 dead letters"
        );
    }
}
