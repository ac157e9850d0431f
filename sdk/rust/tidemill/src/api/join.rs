//! Joins of two keyed streams.

use serde_json::json;

use super::window::sealed::Assignment;
use crate::codec::{stored, trace};
use crate::operators::Decoded;
use crate::operators::rows::Pairs;
use crate::{Assigner, Key, KeyedStream, Millis, Record, SideOutput, Stream};

impl<K: Key, L: Record> KeyedStream<K, L> {
    /// Pairs each row with each row of `right` that has its key and is in the same window. A pair's timestamp is the
    /// window's last millisecond.
    #[track_caller]
    pub fn window_join<R: Record>(&self, right: &KeyedStream<K, R>, assigner: impl Assigner) -> Joined<K, L, R> {
        self.join(right, Condition::Window { assigner: assigner.into(), lateness: Millis(0) })
    }

    /// Pairs each row with each row of `right` that has its key and is from `lower` to `upper` later, both
    /// inclusive. Either may be negative. A pair has the later of its rows' timestamps.
    #[track_caller]
    pub fn interval_join<R: Record>(
        &self,
        right: &KeyedStream<K, R>,
        lower: impl Into<Millis>,
        upper: impl Into<Millis>,
    ) -> Joined<K, L, R> {
        self.join(right, Condition::Interval { lower: lower.into(), upper: upper.into() })
    }

    #[track_caller]
    fn join<R: Record>(&self, right: &KeyedStream<K, R>, condition: Condition) -> Joined<K, L, R> {
        self.stream.job.assert_same(&right.stream.job);
        Joined { left: self.clone(), right: right.clone(), condition, late: (None, None) }
    }
}

/// A join, waiting to be told what to make of each pair.
#[must_use]
pub struct Joined<K, L, R> {
    left: KeyedStream<K, L>,
    right: KeyedStream<K, R>,
    condition: Condition,
    late: (Option<SideOutput<L>>, Option<SideOutput<R>>),
}

enum Condition {
    Window { assigner: Assignment, lateness: Millis },
    Interval { lower: Millis, upper: Millis },
}

impl<K: Key, L: Record, R: Record> Joined<K, L, R> {
    /// In a window join, keeps each window for this long after it fires, and fires it again for each row that comes
    /// meanwhile.
    #[track_caller]
    pub fn allowed_lateness(mut self, allowed: impl Into<Millis>) -> Self {
        match &mut self.condition {
            Condition::Window { lateness, .. } => *lateness = allowed.into(),
            Condition::Interval { .. } => panic!("an interval join has no allowed lateness: raise the watermarks' lag"),
        }
        self
    }

    /// Sends each input's late rows to a side output. By default they are only counted.
    pub fn late_to(self, left: SideOutput<L>, right: SideOutput<R>) -> Self {
        Self { late: (Some(left), Some(right)), ..self }
    }

    /// Turns each pair into a record.
    pub fn map<U: Record>(&self, function: impl FnMut(&L, &R) -> U + 'static) -> Stream<U> {
        let (key, rows) = (trace::type_of::<K>(), [stored::describe::<L>(), stored::describe::<R>()]);
        let (name, kind) = match self.condition {
            Condition::Window { assigner, lateness } => (
                "window-join",
                json!({"window": {"key": key, "assigner": assigner, "lateness": lateness, "contents": {"join": rows}}}),
            ),
            Condition::Interval { lower, upper } => {
                ("interval-join", json!({"interval-join": {"key": key, "lower": lower, "upper": upper, "rows": rows}}))
            }
        };
        let new = self.left.stream.job.new_operator();
        let late = (new.late_output(self.late.0), new.late_output(self.late.1));
        let operator = Pairs { function, outlet: new.outlet.clone(), late, rows: (Decoded::NONE, Decoded::NONE) };
        let inputs = self.left.stored_edges(0).into_iter().chain(self.right.stored_edges(1)).collect();
        new.add(name, kind, inputs, operator)
    }
}
