//! The watermarks that a chain's event-time operators make.

use tidemill_graph::plan::{EventTime, Kind};
use tidemill_graph::{JobGraph, Vertex};

use crate::Task;

/// The guest moves it record by record during a call, and reports where it got to.
#[derive(Clone, Debug)]
pub(crate) struct Clock {
    pub(crate) operator: usize,
    pub(crate) rule: EventTime,
    pub(crate) watermark: i64,
    /// The highest timestamp of the split that is being read.
    pub(crate) highest: i64,
    /// The least watermark of the other splits.
    pub(crate) cap: i64,
    pub(crate) idle: bool,
}

impl Clock {
    pub(crate) fn new(operator: usize, rule: EventTime) -> Self {
        Self { operator, rule, watermark: i64::MIN, highest: i64::MIN, cap: i64::MAX, idle: false }
    }

    /// The watermark of a split whose highest timestamp is this.
    pub(crate) fn behind(&self, highest: i64) -> i64 {
        highest.saturating_sub(self.rule.lag).saturating_sub(1)
    }

    /// Takes up `highest` and `cap`.
    pub(crate) fn catch_up(&mut self) {
        self.watermark = self.watermark.max(self.behind(self.highest).min(self.cap));
    }

    pub(super) fn limit(&self, now: i64) -> i64 {
        self.rule.max_ahead.map_or(i64::MAX, |ahead| now.saturating_add(ahead))
    }
}

pub(super) fn of(task: &Task) -> Vec<Clock> {
    let clock = |&operator: &usize| {
        let Kind::EventTime(rule) = &task.exchange.graph().job.operators[operator].kind else { return None };
        let watermark = task.restored(operator).and_then(|restored| restored.watermark).unwrap_or(i64::MIN);
        Some(Clock { watermark, ..Clock::new(operator, rule.clone()) })
    };
    task.vertex().operators.iter().filter_map(clock).collect()
}

/// The clock of what `operator` emits: the nearest upstream in the chain. `None` is the head's.
pub(super) fn governing(graph: &JobGraph, vertex: &Vertex, clocks: &[Clock], mut operator: usize) -> Option<usize> {
    loop {
        let found = clocks.iter().position(|clock| clock.operator == operator);
        if found.is_some() || operator == vertex.operators[0] {
            return found;
        }
        operator = graph.job.operators[operator].inputs[0].from;
    }
}
