//! The words of the progress line and of the closing summary.

use std::collections::VecDeque;

use indicatif::HumanCount;
use jiff::Timestamp;
use tidemill_client::Progress;

/// The rate is taken over so many milliseconds, so that it is recent but does not jump with each batch.
const RATE_SPAN: u64 = 3000;

pub struct Line {
    /// How many records had been read by each time, earliest first.
    samples: VecDeque<(u64, u64)>,
}

impl Line {
    pub fn new() -> Self {
        Self { samples: [(0, 0)].into() }
    }

    /// For all the jobs together.
    pub fn next(&mut self, jobs: &[Progress]) -> String {
        let sum = |counter: fn(&Progress) -> u64| jobs.iter().map(counter).fold(0, u64::saturating_add);
        let (elapsed, read) = (jobs.iter().map(|job| job.duration).max().unwrap_or(0), sum(|job| job.records_read));
        self.samples.push_back((elapsed, read));
        while self.samples.get(1).is_some_and(|&(time, _)| time + RATE_SPAN <= elapsed) {
            self.samples.pop_front();
        }
        let (since, before) = self.samples[0];
        let rate = read.saturating_sub(before) as f64 * 1e3 / elapsed.saturating_sub(since).max(1) as f64;

        let mut parts = Vec::new();
        let total = sum(|job| job.input_bytes.unwrap_or(0));
        if total > 0 && jobs.iter().all(|job| job.input_bytes.is_some()) {
            let done = sum(|job| job.input_bytes_read).min(total);
            parts.push(format!("{}%", u128::from(done) * 100 / u128::from(total)));
        }
        parts.push(count(read, "record"));
        parts.push(format!("{}/s", HumanCount(rate.round() as u64)));
        if let Some(watermark) = jobs.iter().filter_map(|job| job.watermark).min() {
            let time = Timestamp::from_millisecond(watermark);
            parts.push(time.map_or_else(|_| format!("watermark {watermark}"), |time| format!("watermark {time:.0}")));
        }
        if let late @ 1.. = sum(|job| job.late) {
            parts.push(format!("{} late", HumanCount(late)));
        }
        parts.join(" | ")
    }
}

/// `verb` says how the job ended.
pub fn summary(job: &Progress, verb: &str) -> String {
    let mut parts = vec![
        format!("{} read", count(job.records_read, "record")),
        format!("{} written", HumanCount(job.records_written)),
        format!("{} late", HumanCount(job.late)),
        format!("{} skipped", HumanCount(job.skipped)),
    ];
    let rare = [(job.dead_letters, "dead letter"), (job.far_future, "far-future timestamp")];
    parts.extend(rare.into_iter().filter(|&(number, _)| number > 0).map(|(number, noun)| count(number, noun)));
    if job.checkpoints > 0 {
        let (longest, pause) = (job.longest_checkpoint_millis, job.longest_pause_micros as f64 / 1e3);
        parts.push(format!(
            "{} (longest {longest} ms, longest pause {pause:.1} ms)",
            count(job.checkpoints, "checkpoint")
        ));
    }
    if job.restarts > 0 {
        parts.push(count(job.restarts.into(), "restart"));
    }
    format!("{} {verb} {:.2} s: {}", job.name, job.duration as f64 / 1e3, parts.join(", "))
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(duration: u64, records_read: u64) -> Progress {
        let job = serde_json::json!({
            "id": "", "name": "delays", "state": "RUNNING", "start-time": 0, "duration": duration, "finishing": false,
            "records-read": records_read, "records-written": 0, "late": 0, "skipped": 0, "dead-letters": 0,
            "far-future": 0, "input-bytes-read": 0, "restarts": 0, "checkpoints": 0, "longest-checkpoint-millis": 0,
            "longest-pause-micros": 0,
        });
        serde_json::from_value(job).unwrap()
    }

    #[test]
    fn the_line_has_a_recent_rate_and_only_what_is_known() {
        let (mut line, mut known) = (Line::new(), job(5000, 9030));
        assert_eq!(line.next(&[job(2000, 9000)]), "9,000 records | 4,500/s");
        (known.watermark, known.input_bytes, known.input_bytes_read) = (Some(86_399_999), Some(200), 199);
        assert_eq!(line.next(&[known.clone()]), "99% | 9,030 records | 10/s | watermark 1970-01-01T23:59:59Z");
        known.watermark = Some(i64::MAX - 1);
        assert!(line.next(&[known]).ends_with("watermark 9223372036854775806"));
    }

    #[test]
    fn the_summary_has_rare_counts_only_if_there_are_any() {
        let mut end = job(250, 1);
        (end.late, end.dead_letters) = (1200, 2);
        assert_eq!(
            summary(&end, "finished in"),
            "delays finished in 0.25 s: 1 record read, 0 written, 1,200 late, 0 skipped, 2 dead letters"
        );
    }
}
