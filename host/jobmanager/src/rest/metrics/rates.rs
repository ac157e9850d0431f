//! Makes rates of the counters that tasks report.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tidemill_protocol::{JobId, Metrics};
use tokio::time::{Instant, sleep_until};

use crate::JobHandle;
use crate::machine::TaskReport;

/// A rate is taken over this long at least, since a task that only waits reports once a second.
const SHORTEST_SPAN: Duration = Duration::from_millis(1500);
const LONGEST_SPAN: Duration = Duration::from_secs(15);

type Value = fn(&Reading) -> f64;

pub const OF_TASKS: &[(&str, Value)] = &[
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
    ("idleTimeMsPerSecond", |it| it.rate(|it| it.idle_micros) / 1e3),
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
}

impl Reading {
    pub fn new(task: &TaskReport, before: Option<&TaskReport>) -> Self {
        let before = before.filter(|before| before.deployed == task.deployed);
        Self { now: task.metrics, before: before.map(|it| it.metrics).unwrap_or_default() }
    }

    /// For each second of the task's own time.
    pub fn rate(&self, counter: fn(&Metrics) -> u64) -> f64 {
        let rise = |counter: fn(&Metrics) -> u64| counter(&self.now).saturating_sub(counter(&self.before)) as f64;
        let micros = rise(|it| it.busy_micros) + rise(|it| it.idle_micros) + rise(|it| it.backpressured_micros);
        if micros > 0.0 { rise(counter) * 1e6 / micros } else { 0.0 }
    }
}

type Sample = (Instant, Arc<[TaskReport]>);

/// What jobs' tasks had reported when rates were last asked for, oldest first. Nothing is sampled unasked.
#[derive(Default)]
pub struct Samples(Mutex<HashMap<JobId, VecDeque<Sample>>>);

impl Samples {
    /// The job's tasks as they were a few seconds ago. Waits if nobody has asked lately.
    pub async fn earlier(&self, job: &JobHandle) -> Arc<[TaskReport]> {
        let (now, report) = (Instant::now(), job.report());
        if report.has_ended() {
            return report.tasks;
        }
        let (taken, tasks) = {
            let mut all = self.0.lock();
            all.values_mut().for_each(|samples| samples.retain(|&(taken, _)| now < taken + LONGEST_SPAN));
            all.retain(|_, samples| !samples.is_empty());
            let samples = all.entry(job.id()).or_default();
            if samples.back().is_none_or(|&(taken, _)| taken + SHORTEST_SPAN <= now) {
                samples.push_back((now, report.tasks));
            }
            samples.drain(..samples.len().saturating_sub(2));
            samples[0].clone()
        };
        sleep_until(taken + SHORTEST_SPAN).await;
        tasks
    }
}
