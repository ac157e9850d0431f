//! What a task reports beside the counts that can be added up.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tidemill_graph::Subtask;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Details {
    /// Its number on its TaskManager.
    pub slot: Option<usize>,
    pub watermark_holder: Option<Holder>,
    /// The job's own, by name. All their numbers are finite, since JSON has no others.
    pub metrics: BTreeMap<String, UserMetric>,
}

/// The input whose watermark is the lowest of those that a task waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Holder {
    Input(Subtask),
    /// A file's path, `TOPIC-PARTITION`, or the position at which a split of the job's own source was opened.
    Split(Arc<str>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum UserMetric {
    Counter(f64),
    Gauge(f64),
    Histogram(Histogram),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    /// The greatest value of each bucket but the last.
    pub bounds: Vec<f64>,
    pub counts: Vec<u64>,
    pub sum: f64,
}

impl Histogram {
    pub fn count(&self) -> u64 {
        self.counts.iter().fold(0, |total, &count| total.saturating_add(count))
    }

    /// Each bound, with how many values were at most that.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, u64)> {
        self.bounds.iter().zip(&self.counts).scan(0_u64, |total, (&bound, &count)| {
            *total = total.saturating_add(count);
            Some((bound, *total))
        })
    }
}

/// Samples of the functions that a task's guest was in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    pub functions: Vec<String>,
    /// Places in `functions`, outermost first, and how often that was the stack.
    pub stacks: Vec<(Vec<u32>, u32)>,
}
