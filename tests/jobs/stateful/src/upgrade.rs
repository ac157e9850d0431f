//! A job in several versions, which keeps one record type in each kind of state.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use tidemill::{
    EndOfInput, KeyedContext, KeyedProcess, ListState, MapState, Millis, Record, Stream, Timer, Timestamp, Tumbling,
    ValueState,
};

use crate::{Args, END, joined};

trait Item: Record + Display {
    fn of(number: i64) -> Self;
    fn key(&self) -> i64;
}

/// Declares a version of the record: its fields after `key`, their values for a number, and how it is shown.
macro_rules! version {
    ($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty = $value:expr),* } shows $($shown:ident),*) => {
        #[derive(Clone, Serialize, Deserialize)]
        struct $name {
            key: i64,
            $($(#[$attribute])* $field: $type),*
        }

        impl Item for $name {
            fn of(number: i64) -> Self {
                Self { key: number % 3, $($field: ($value as fn(i64) -> $type)(number)),* }
            }

            fn key(&self) -> i64 {
                self.key
            }
        }

        impl Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str(&[$(self.$shown.to_string()),*].join(":"))
            }
        }
    };
}

version!(First { size: i32 = |n| n as i32, label: String = |n| format!("old{n}"), gone: bool = |_| true } shows size, label);
version!(Second {
    #[serde(default = "seven")] extra: i64 = |_| 1,
    #[serde(alias = "label")] name: String = |n| format!("new{n}"),
    size: i64 = |n| n << 32
} shows size, name, extra);
version!(Retyped { size: String = |n| n.to_string() } shows size);
version!(Unaliased { name: String = |n| n.to_string() } shows name);

fn seven() -> i64 {
    7
}

struct Keep<T> {
    first: ValueState<T>,
    all: ListState<T>,
    by_time: Option<MapState<i64, T>>,
}

impl<T: Item> KeyedProcess for Keep<T> {
    type Key = i64;
    type In = T;
    type Out = String;

    fn on_record(&mut self, item: T, context: &KeyedContext<i64, String>) {
        self.all.push(item.clone());
        if let Some(by_time) = &mut self.by_time {
            by_time.insert(&context.timestamp().expect("numbers have times").millis(), &item);
        }
        if self.first.get().is_none() {
            self.first.set(item);
        }
        context.set_timer(Timer::Event(Timestamp::from_millis(END)));
    }

    fn on_timer(&mut self, _: Timer, context: &KeyedContext<i64, String>) {
        let key = context.key();
        context.emit(format!("value {key} {}", joined(self.first.get().into_iter())));
        context.emit(format!("list {key} {}", joined(self.all.iter())));
        if let Some(by_time) = &self.by_time {
            context.emit(format!("map {key} {}", joined(by_time.iter().map(|(time, item)| format!("{time}={item}")))));
        }
    }
}

pub fn describe(numbers: &Stream<i64>, args: &Args) {
    let has = |change: &str| args.change.iter().any(|it| it == change);
    let count = |numbers: &Stream<i64>, id: &'static str| {
        let counts = numbers.key_by(|number| number % 3).window(EndOfInput).count();
        named(counts, id, &has).map(move |it| format!("{id} {} {}", it.key, it.value)).print();
    };
    let numbers = if has("added") { numbers.map(|number| number).rebalance() } else { numbers.clone() };
    if has("text-key") {
        numbers.key_by(|number| number.to_string()).window(EndOfInput).count().id("count");
    } else if !has("no-count") {
        count(&numbers, "count");
    }
    if has("new-count") {
        count(&numbers, "new-count");
    }
    match ["fields", "retyped", "unaliased"].map(has) {
        [true, ..] => keep::<Second>(&numbers, &has),
        [_, true, _] => keep::<Retyped>(&numbers, &has),
        [.., true] => keep::<Unaliased>(&numbers, &has),
        _ => keep::<First>(&numbers, &has),
    }
}

fn keep<T: Item>(numbers: &Stream<i64>, has: &dyn Fn(&str) -> bool) {
    let items = numbers.map(T::of).key_by(T::key);
    let kept = items.process(|states| {
        // Declared first, so that the others' numbers change without it.
        let by_time = (!has("no-map")).then(|| states.map("by-time"));
        Keep { first: states.value("first"), all: states.list("all"), by_time }
    });
    named(kept, "keep", has).print();

    let windows = items.window(Tumbling::of(Millis(if has("window") { 50 } else { 40 })));
    let earliest = named(windows.reduce(|_, _| {}), "earliest", has);
    earliest.map(|it| format!("aggregate {} {}", it.key, it.value)).print();
    named(windows.process(|key, _, rows, context| context.emit(format!("rows {key} {}", joined(rows)))), "rows", has)
        .print();
}

fn named<T: Record>(stream: Stream<T>, id: &str, has: &dyn Fn(&str) -> bool) -> Stream<T> {
    match [has("no-ids"), has("renamed") && id == "keep"] {
        [true, true] => stream.name("hoard"),
        [true, false] => stream.name(id),
        _ => stream.id(id),
    }
}
