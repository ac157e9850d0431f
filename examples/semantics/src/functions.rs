//! The scenarios with keyed state and timers.

use serde::{Deserialize, Serialize};
use tidemill::{
    KeyedCoProcess, KeyedContext, KeyedProcess, KeyedStates, MapState, Millis, Timer, Timestamp, ValueState,
};

use crate::{Row, Side};

type Context<'a> = KeyedContext<'a, String, String>;

/// The count and sum of each key's rows so far.
pub struct Running(ValueState<(u64, i64)>);

impl Running {
    pub fn new(states: &mut KeyedStates) -> Self {
        Self(states.value("totals"))
    }
}

impl KeyedProcess for Running {
    type Key = String;
    type In = Row;
    type Out = String;

    fn on_record(&mut self, row: Row, context: &Context) {
        let (count, sum) = self.0.update(|totals| {
            *totals = (totals.0 + 1, totals.1 + row.value);
            *totals
        });
        context.emit(format!("running,{},{},{count},{sum}", row.key, row.ts));
    }
}

/// An `a` row resets its key's deadline, and a `b` row asks for a tick at the next multiple of the timeout.
pub struct Timeout {
    timeout: Millis,
    repeat: u64,
    count: ValueState<u64>,
    deadline: ValueState<Deadline>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Deadline {
    at: Timestamp,
    repeats_left: u64,
}

impl Timeout {
    pub fn new(states: &mut KeyedStates, timeout: Millis, repeat: u64) -> Self {
        Self { timeout, repeat, count: states.value("count"), deadline: states.value("deadline") }
    }
}

impl KeyedProcess for Timeout {
    type Key = String;
    type In = Row;
    type Out = String;

    fn on_record(&mut self, row: Row, context: &Context) {
        self.count.update(|count| *count += 1);
        let at = match row.stream {
            Side::A => {
                if let Some(earlier) = self.deadline.get() {
                    context.delete_timer(Timer::Event(earlier.at));
                }
                let at = Timestamp::from_millis(row.ts) + self.timeout;
                self.deadline.set(Deadline { at, repeats_left: self.repeat });
                at
            }
            Side::B => Timestamp::from_millis(row.ts) + Millis(self.timeout.0 - row.ts.rem_euclid(self.timeout.0)),
        };
        context.set_timer(Timer::Event(at));
        if at <= context.watermark() {
            context.emit(format!("behind,{},{},{}", row.key, at.millis(), context.watermark().millis()));
        }
    }

    fn on_timer(&mut self, timer: Timer, context: &Context) {
        let deadline = self.deadline.get().filter(|deadline| deadline.at == timer.time());
        let kind = if deadline.is_some() { "timeout" } else { "tick" };
        context.emit(format!("{kind},{},{},{}", context.key(), timer.time().millis(), self.count.get().unwrap_or(0)));
        match deadline {
            Some(Deadline { repeats_left: 0, .. }) => self.deadline.clear(),
            Some(Deadline { at, repeats_left }) => {
                self.deadline.set(Deadline { at: at + self.timeout, repeats_left: repeats_left - 1 });
                context.set_timer(Timer::Event(at + self.timeout));
            }
            None => {}
        }
    }
}

/// Gives each `a` row its key's latest `b` row at or before it.
pub struct AsOf {
    /// The values of the `a` rows that wait for the watermark, by timestamp.
    waiting: MapState<i64, Vec<i64>>,
    versions: MapState<i64, i64>,
}

impl AsOf {
    pub fn new(states: &mut KeyedStates) -> Self {
        Self { waiting: states.map("waiting"), versions: states.map("versions") }
    }
}

impl KeyedCoProcess for AsOf {
    type Key = String;
    type Left = Row;
    type Right = Row;
    type Out = String;

    fn on_left(&mut self, row: Row, context: &Context) {
        let mut values = self.waiting.get(&row.ts).unwrap_or_default();
        values.push(row.value);
        self.waiting.insert(&row.ts, &values);
        context.set_timer(Timer::Event(Timestamp::from_millis(row.ts)));
    }

    fn on_right(&mut self, row: Row, _: &Context) {
        self.versions.insert(&row.ts, &row.value);
    }

    fn on_timer(&mut self, timer: Timer, context: &Context) {
        let ts = timer.time().millis();
        let version = self.versions.range(..=ts).next_back().map_or(",".into(), |(ts, value)| format!("{ts},{value}"));
        for value in self.waiting.get(&ts).unwrap_or_default() {
            context.emit(format!("asof,{},{ts},{value},{version}", context.key()));
        }
        self.waiting.remove(&ts);
    }
}
