use std::ops::Bound;

use tidemill::{
    BroadcastContext, BroadcastProcess, BroadcastState, Env, KeyedContext, KeyedProcess, ListState, MapState, Millis,
    Next, Source, Timer, Timestamp, Ttl, ValueState, Watermarks,
};

struct Collections {
    list: ListState<i64>,
    squares: MapState<i64, i64>,
    names: MapState<(String, u8), ()>,
}

impl KeyedProcess for Collections {
    type Key = char;
    type In = (char, i64);
    type Out = String;

    fn on_record(&mut self, (_, number): (char, i64), context: &KeyedContext<char, String>) {
        self.list.push(number);
        self.squares.insert(&number, &(number * number));
        context.set_timer(Timer::Event(Timestamp::MAX));
    }

    fn on_timer(&mut self, _: Timer, context: &KeyedContext<char, String>) {
        let say = |what: &str, value: &dyn std::fmt::Debug| context.emit(format!("{} {what} {value:?}", context.key()));
        let keys = |entries: &mut dyn Iterator<Item = (i64, i64)>| entries.map(|entry| entry.0).collect::<Vec<_>>();
        let pushed = || (-3000..3000).rev();
        say("list", &(self.list.iter().eq(pushed()), self.list.iter().rev().eq(pushed().rev())));
        say("map", &self.squares.iter().eq(pushed().rev().map(|number| (number, number * number))));
        say("range", &keys(&mut self.squares.range(-2..2)));
        say("reversed", &keys(&mut self.squares.range((Bound::Excluded(-2), Bound::Included(2))).rev()));
        say("empty", &keys(&mut self.squares.range((Bound::Included(2), Bound::Excluded(-2)))));
        {
            let mut entries = self.squares.iter();
            let pairs: Vec<_> = std::iter::from_fn(|| entries.next().zip(entries.next_back())).collect();
            say("both ends", &(pairs.len(), pairs.last()));
        }
        self.squares.remove(&7);
        self.squares.insert(&8, &0);
        say("changed", &(self.squares.get(&6), self.squares.contains_key(&7), self.squares.get(&8)));
        for name in [("a\0", 0), ("b", 0), ("a", 1), ("", 9)] {
            self.names.insert(&(name.0.into(), name.1), &());
        }
        say("names", &self.names.range(("a".into(), 0)..).map(|entry| entry.0).collect::<Vec<_>>());
        self.list.clear();
        self.list.push(1);
        self.squares.clear();
        say("cleared", &(self.list.iter().collect::<Vec<_>>(), self.squares.iter().count()));
    }
}

pub fn collections(env: &Env) {
    env.from_iter((-3000..3000).rev().flat_map(|number| [('x', number), ('y', number)]))
        .key_by(|row| row.0)
        .process(|states| Collections { list: states.list("l"), squares: states.map("s"), names: states.map("n") })
        .print();
}

struct Expiring {
    last: ValueState<i64>,
    list: ListState<i64>,
    map: MapState<i64, ()>,
}

impl KeyedProcess for Expiring {
    type Key = ();
    type In = i64;
    type Out = String;

    /// Even times are written, and odd ones only read.
    fn on_record(&mut self, time: i64, context: &KeyedContext<(), String>) {
        if time % 2 == 0 {
            self.last.set(time);
            self.list.push(time);
            self.map.insert(&time, &());
        } else {
            let (list, map) = (Vec::from_iter(self.list.iter()), Vec::from_iter(self.map.iter().map(|entry| entry.0)));
            context.emit(format!("at {}: {:?} {list:?} {map:?}", context.watermark().millis(), self.last.get()));
        }
    }
}

pub fn ttl(env: &Env) {
    let ttl = Ttl::event_time(Millis(11));
    env.from_iter([10, 14, 21, 23, 27, 29])
        .event_time(|&time| Timestamp::from_millis(time), Watermarks::lag(Millis(0)))
        .key_by(|_| ())
        .process(|states| Expiring {
            last: states.with_ttl(ttl).value("last"),
            list: states.with_ttl(ttl).list("list"),
            map: states.with_ttl(ttl).map("map"),
        })
        .print();
}

/// Three prices, each after a pause. It then ends, or stays open for ever.
struct Prices {
    stays_open: bool,
}

impl Source for Prices {
    type Out = (u32, u32);
    type Split = u32;

    fn splits(&self) -> Vec<u32> {
        vec![0]
    }

    fn next(&mut self, step: &mut u32) -> Next<(u32, u32)> {
        *step += 1;
        match *step {
            2 | 4 | 6 => Next::Record((*step / 2, *step * 50)),
            7.. if !self.stays_open => Next::End,
            _ => Next::Wait(Millis(50)),
        }
    }
}

struct Priced(BroadcastState<u32, u32>);

impl BroadcastProcess for Priced {
    type Key = u32;
    type In = u32;
    type Broadcast = (u32, u32);
    type Out = String;

    fn on_record(&mut self, item: u32, context: &KeyedContext<u32, String>) {
        context.emit(format!("{item} costs {:?}", self.0.get(&item).as_deref()));
    }

    fn on_broadcast(&mut self, (item, price): (u32, u32), context: &BroadcastContext<String>) {
        self.0.insert(item, price);
        if self.0.entries().len() == 3 {
            context.ready();
        }
    }
}

pub fn broadcast(env: &Env, until_ready: bool) {
    let prices = env.source(Prices { stays_open: until_ready });
    let both = env.from_iter(1..=4).key_by(|&item| item).connect_broadcast(&prices);
    let both = if until_ready { both.wait_until_ready() } else { both.wait_until_end() };
    both.process(|states| Priced(states.broadcast("prices"))).print();
}
