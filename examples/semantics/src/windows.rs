//! The scenarios with windows.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use tidemill::{Aggregate, Key, Millis, Record, SideOutput, Stream, Tumbling, Window, Windowed, WindowedStream};

use crate::Row;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Form {
    /// As an aggregate
    Aggregate,
    /// As an aggregate that is declared any-order, where it is
    AnyOrder,
    /// As rows
    Rows,
}

/// A row, or a firing of the first stage.
pub trait Summable: Record {
    fn count_and_sum(&self) -> (u64, i64);
}

impl Summable for Row {
    fn count_and_sum(&self) -> (u64, i64) {
        (1, self.value)
    }
}

impl Summable for Firing {
    fn count_and_sum(&self) -> (u64, i64) {
        (self.value.count, self.value.sum)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Totals<const ANY_ORDER: bool = false> {
    inputs: u64,
    count: u64,
    sum: i64,
}

impl<T: Summable, const ANY_ORDER: bool> Aggregate<T> for Totals<ANY_ORDER> {
    const ANY_ORDER: bool = ANY_ORDER;

    fn add(&mut self, input: &T) {
        let (count, sum) = input.count_and_sum();
        Aggregate::<T>::merge(self, Self { inputs: 1, count, sum });
    }

    fn merge(&mut self, later: Self) {
        self.inputs += later.inputs;
        self.count += later.count;
        self.sum += later.sum;
    }
}

/// The totals of a count window, with its first and last timestamps. They depend on the order of its rows.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Run {
    first: Option<i64>,
    last: i64,
    count: u64,
    sum: i64,
}

impl Aggregate<Row> for Run {
    fn add(&mut self, row: &Row) {
        self.merge(Self { first: Some(row.ts), last: row.ts, count: 1, sum: row.value });
    }

    fn merge(&mut self, later: Self) {
        let first = self.first.or(later.first);
        *self = Self { first, last: later.last, count: self.count + later.count, sum: self.sum + later.sum };
    }
}

pub type Firing = Windowed<String, Totals>;

/// The firings, and the `window` and `late` lines.
pub fn in_time(windows: WindowedStream<String, Row>, lateness: Millis, form: Form) -> (Stream<Firing>, Stream<String>) {
    let (firings, late) = totals(windows.allowed_lateness(lateness), form, "window");
    let lines = firings.map(|Windowed { key, start, end, value }| {
        format!("window,{key},{},{},{},{}", start.millis(), end.millis(), value.count, value.sum)
    });
    (firings, lines.union(&late.map(|row| format!("late,{},{},{}", row.key, row.ts, row.value))))
}

pub fn second_stage(firings: &Stream<Firing>, size: Millis, form: Form) -> Stream<String> {
    let groups = firings.key_by(|firing| firing.value.count % 3).window(Tumbling::of(size));
    totals(groups, form, "second-window").0.map(|Windowed { key, start, end, value }| {
        format!("total,{key},{},{},{},{},{}", start.millis(), end.millis(), value.inputs, value.count, value.sum)
    })
}

pub fn by_count(windows: WindowedStream<String, Row>, form: Form) -> Stream<String> {
    summarise::<_, _, Run>(&windows, form).id("window").map(|Windowed { key, value, .. }| {
        format!("count,{key},{},{},{},{}", value.first.unwrap_or(value.last), value.last, value.count, value.sum)
    })
}

/// The firings and the late rows.
fn totals<K: Key, T: Summable>(
    windows: WindowedStream<K, T>,
    form: Form,
    id: &str,
) -> (Stream<Windowed<K, Totals>>, Stream<T>) {
    let late = SideOutput::new("late");
    let windows = windows.late_to(late);
    if form == Form::AnyOrder {
        let firings = windows.aggregate::<Totals<true>>().id(id);
        let plain = firings.map(|Windowed { key, start, end, value: Totals { inputs, count, sum } }| Windowed {
            key,
            start,
            end,
            value: Totals { inputs, count, sum },
        });
        return (plain, firings.side_output(late));
    }
    let firings = summarise(&windows, form).id(id);
    (firings.clone(), firings.side_output(late))
}

fn summarise<K: Key, T: Record, A: Aggregate<T>>(windows: &WindowedStream<K, T>, form: Form) -> Stream<Windowed<K, A>> {
    if form != Form::Rows {
        return windows.aggregate();
    }
    windows.process(|key, Window { start, end }, rows, context| {
        let mut value = A::default();
        rows.for_each(|row| value.add(&row));
        context.emit(Windowed { key, start, end, value });
    })
}
