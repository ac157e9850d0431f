//! Makes rates of the counters that tasks report.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tidemill_protocol::{Details, JobId, Metrics, UserMetric};
use tokio::time::{Instant, sleep_until};

use crate::machine::{Phase, TaskReport};
use crate::rest::Api;
use crate::{JobHandle, JobReport, now_millis};

/// Of the time over which a rate is taken.
const SHORTEST_SPAN: Duration = Duration::from_millis(1500);
const LONGEST_SPAN: Duration = Duration::from_secs(15);
/// How late a report may be, beyond the wait for a heartbeat, before its task is taken to have been idle.
const DELAY: Duration = Duration::from_millis(800);

type Value = fn(&Reading) -> f64;

const OF_TASKS: &[(&str, Value)] = &[
    ("numRecordsIn", |it| it.now.records_in as f64),
    ("numRecordsOut", |it| it.now.records_out as f64),
    ("numBytesIn", |it| it.now.bytes_in as f64),
    ("numBytesOut", |it| it.now.bytes_out as f64),
    ("numRecordsInPerSecond", |it| it.rate(|it| it.records_in)),
    ("numRecordsOutPerSecond", |it| it.rate(|it| it.records_out)),
    ("numBytesInPerSecond", |it| it.rate(|it| it.bytes_in)),
    ("numBytesOutPerSecond", |it| it.rate(|it| it.bytes_out)),
    ("numLateRecordsDropped", |it| it.now.late as f64),
    ("busyTimeMsPerSecond", |it| it.rate(|it| it.busy_micros) / 1e3),
    ("idleTimeMsPerSecond", |it| it.idle() * 1e3),
    ("backPressuredTimeMsPerSecond", |it| it.rate(|it| it.backpressured_micros) / 1e3),
    ("accumulateBusyTimeMs", |it| (it.now.busy_micros / 1000) as f64),
    ("accumulateIdleTimeMs", |it| (it.now.idle_micros / 1000) as f64),
    ("accumulateBackPressuredTimeMs", |it| (it.now.backpressured_micros / 1000) as f64),
    ("numRecordsRead", |it| it.now.records_read as f64),
    ("numRecordsWritten", |it| it.now.records_written as f64),
    ("numRecordsReadPerSecond", |it| it.rate(|it| it.records_read)),
    ("numRecordsWrittenPerSecond", |it| it.rate(|it| it.records_written)),
    ("numLookupCalls", |it| it.now.lookup_calls as f64),
    ("numLookupRetries", |it| it.now.lookup_retries as f64),
    ("numLookupCacheHits", |it| it.now.lookup_cache_hits as f64),
    ("numLookupFailures", |it| it.now.lookup_failures as f64),
    ("cpuTimeMs", |it| (it.now.cpu_micros / 1000) as f64),
    ("cpuTimeMsPerSecond", |it| it.rate(|it| it.cpu_micros) / 1e3),
    ("memoryBytes", |it| it.now.memory_bytes as f64),
];

/// A task's counters, now and a little earlier.
pub struct Reading {
    pub now: Metrics,
    before: Metrics,
    /// The time between the two.
    micros: u64,
    details: Arc<Details>,
}

/// The job's report, and a reading for each of its tasks. Waits if nobody has asked lately.
pub async fn readings(api: &Api, job: &JobHandle) -> (JobReport, Vec<Reading>) {
    let ((taken, before), report) = (api.samples.earlier(job).await, job.report());
    let (span, slack) = (taken.elapsed(), api.manager.config().heartbeats.interval + DELAY);
    let read = |(place, task): (usize, &TaskReport)| {
        let before = before.get(place).filter(|it| (it.subtask, it.deployed) == (task.subtask, task.deployed));
        let age = Duration::from_millis(task.deployed.map_or(0, |at| now_millis() - at).max(0) as u64);
        Reading::new(task, before.map(|it| it.metrics).unwrap_or_default(), span.min(age), slack)
    };
    let readings = report.tasks.iter().enumerate().map(read).collect();
    (report, readings)
}

impl Reading {
    /// Its rates are all 0.
    pub(super) fn of_totals(task: &TaskReport) -> Self {
        Self { now: task.metrics, before: task.metrics, micros: 0, details: task.details.clone() }
    }

    /// The task's own clock is the more exact, unless it has gone unreported for being idle.
    fn new(task: &TaskReport, before: Metrics, span: Duration, slack: Duration) -> Self {
        let reading = Self { before, ..Self::of_totals(task) };
        let active = reading.rise(|it| it.busy_micros) + reading.rise(|it| it.backpressured_micros);
        let (own, span) = (active + reading.rise(|it| it.idle_micros), span.as_micros() as u64);
        let was_quiet =
            matches!(task.phase, Phase::Running | Phase::Drained) && own.abs_diff(span) > slack.as_micros() as u64;
        Self { micros: if was_quiet { span.max(active) } else { own }, ..reading }
    }

    /// For each second.
    pub fn rate(&self, counter: fn(&Metrics) -> u64) -> f64 {
        if self.micros > 0 { self.rise(counter) as f64 * 1e6 / self.micros as f64 } else { 0.0 }
    }

    /// These three are shares of its time, and add up to 1 while it runs.
    pub fn busy(&self) -> f64 {
        self.rate(|it| it.busy_micros) / 1e6
    }

    pub fn backpressured(&self) -> f64 {
        self.rate(|it| it.backpressured_micros) / 1e6
    }

    pub fn idle(&self) -> f64 {
        if self.micros > 0 { (1.0 - self.busy() - self.backpressured()).max(0.0) } else { 0.0 }
    }

    pub fn cpu_cores(&self) -> f64 {
        self.rate(|it| it.cpu_micros) / 1e6
    }

    /// Under Flink's names, and then the job's own.
    pub(super) fn named(&self) -> impl Iterator<Item = (String, f64)> {
        let own = self.details.metrics.iter().flat_map(|(name, metric)| match metric {
            UserMetric::Counter(value) | UserMetric::Gauge(value) => vec![(format!("user.{name}"), *value)],
            UserMetric::Histogram(it) => {
                vec![(format!("user.{name}.count"), it.count() as f64), (format!("user.{name}.sum"), it.sum)]
            }
        });
        OF_TASKS.iter().map(|(name, value)| (name.to_string(), value(self))).chain(own)
    }

    fn rise(&self, counter: fn(&Metrics) -> u64) -> u64 {
        counter(&self.now).saturating_sub(counter(&self.before))
    }
}

type Sample = (Instant, Arc<[TaskReport]>);

/// What jobs' tasks had reported when rates were last asked for, oldest first. Nothing is sampled unasked.
#[derive(Default)]
pub struct Samples(Mutex<HashMap<JobId, VecDeque<Sample>>>);

impl Samples {
    /// The job's tasks as they were a few seconds ago.
    async fn earlier(&self, job: &JobHandle) -> Sample {
        let (now, report) = (Instant::now(), job.report());
        if report.has_ended() {
            return (now, report.tasks);
        }
        let is_recent = |&(taken, _): &Sample| now < taken + LONGEST_SPAN;
        let sample = {
            let mut all = self.0.lock();
            if !all.contains_key(&job.id()) {
                all.retain(|_, samples| samples.iter().any(is_recent));
            }
            let samples = all.entry(job.id()).or_default();
            samples.retain(is_recent);
            if samples.back().is_none_or(|&(taken, _)| taken + SHORTEST_SPAN <= now) {
                samples.push_back((now, report.tasks));
            }
            samples.drain(..samples.len().saturating_sub(2));
            samples[0].clone()
        };
        sleep_until(sample.0 + SHORTEST_SPAN).await;
        sample
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_that_went_unreported_was_idle_and_does_not_dilute_a_later_rate() {
        let read = |records_in, busy_micros, idle_micros| {
            let metrics = Metrics { records_in, busy_micros, idle_micros, ..Metrics::default() };
            let task = TaskReport { phase: Phase::Running, metrics, ..TaskReport::default() };
            let reading = Reading::new(&task, Metrics::default(), Duration::from_secs(2), Duration::from_secs(1));
            (reading.rate(|it| it.records_in), reading.busy(), reading.idle())
        };
        assert_eq!(read(180, 450_000, 1_350_000), (100.0, 0.25, 0.75));
        assert_eq!(read(0, 0, 0), (0.0, 0.0, 1.0));
        assert_eq!(read(200, 1_000_000, 9_000_000), (100.0, 0.5, 0.5));
        assert_eq!(read(200, 500_000, 0), (100.0, 0.25, 0.75));
    }
}
