//! Every kind of state. The savepoints in tests/fixtures are of this job, so its ids and states must stay.

use serde::{Deserialize, Serialize};
use tidemill::{
    BroadcastContext, BroadcastProcess, BroadcastState, Context, Count, Env, Function, KeyedContext, ListState,
    MapState, Millis, OperatorState, Session, Sliding, Stream, Timer, Timestamp, Ttl, Tumbling, ValueState,
};

use crate::{Args, joined};

#[derive(Clone, Default, Serialize, Deserialize)]
struct Total {
    sum: i64,
    last: Option<String>,
}

struct Ledger {
    factors: BroadcastState<String, i64>,
    total: ValueState<Total>,
    recent: ListState<i64>,
    tens: MapState<(String, i64), i64>,
    delay: Millis,
}

impl BroadcastProcess for Ledger {
    type Key = String;
    type In = i64;
    type Broadcast = (String, i64);
    type Out = String;

    fn on_broadcast(&mut self, (key, factor): (String, i64), _: &BroadcastContext<String>) {
        self.factors.insert(key, factor);
    }

    fn on_record(&mut self, number: i64, context: &KeyedContext<String, String>) {
        let Total { sum, last } = self.total.get().unwrap_or_default();
        let sum = sum + number * *self.factors.get(context.key()).expect("the factors have loaded");
        self.total.set(Total { sum, last: Some(format!("é{number}")) });
        self.recent.push(number);
        self.tens.insert(&("ten".into(), number / 10), &number);
        let (recent, tens) = (joined(self.recent.iter()), joined(self.tens.iter().map(|entry| entry.1)));
        context.emit(format!("ledger {number} {sum} {} {recent} {tens}", last.as_deref().unwrap_or("-")));
        context.set_timer(Timer::Event(Timestamp::from_millis(number + 7)));
        if number < 3 {
            context.set_timer(Timer::Processing(context.processing_time() + self.delay));
        }
    }

    fn on_timer(&mut self, timer: Timer, context: &KeyedContext<String, String>) {
        context.emit(match timer {
            Timer::Event(time) => format!("timer {} {}", context.key(), time.millis()),
            Timer::Processing(_) => format!("alarm {}", context.key()),
        });
    }
}

struct Hold(OperatorState<i64>);

impl Function for Hold {
    type In = i64;
    type Out = String;

    fn on_record(&mut self, number: i64, _: &Context<String>) {
        self.0.push(number);
    }

    fn on_end(&mut self, context: &Context<String>) {
        self.0.take().into_iter().for_each(|number| context.emit(format!("held {number}")));
    }
}

pub fn describe(env: &Env, numbers: &Stream<i64>, args: &Args) {
    let keyed = |keep: fn(&i64) -> bool| numbers.filter(keep).key_by(|number| format!("k{}", number % 3));
    let (all, evens, odds) = (keyed(|_| true), keyed(|it| it % 2 == 0), keyed(|it| it % 2 == 1));
    let factors = env.from_iter((0..3).map(|key| (format!("k{key}"), key + 2))).id("factors");

    let ledger = all.connect_broadcast(&factors).wait_until_end().process(|states| Ledger {
        factors: states.broadcast("factors"),
        total: states.value("total"),
        recent: states.with_ttl(Ttl::event_time(Millis(10))).list("recent"),
        tens: states.map("tens"),
        delay: Millis(args.millis),
    });
    ledger.id("ledger").print();

    let tumbling = all.window(Tumbling::of(Millis(16))).count().id("tumbling");
    tumbling.map(|it| format!("tumbling {} {} {}", it.key, it.start.millis(), it.value)).print();
    let sessions = keyed(|it| it % 20 < 14).window(Session::with_gap(Millis(3))).count().id("sessions");
    sessions.map(|it| format!("session {} {} {} {}", it.key, it.start.millis(), it.end.millis(), it.value)).print();
    let fours = all.window(Count::of(4)).reduce(|sum, number| *sum += number).id("fours");
    fours.map(|it| format!("four {} {}", it.key, it.value)).print();
    let sliding = all.window(Sliding::of(Millis(20), Millis(10))).process(|key, window, rows, context| {
        context.emit(format!("sliding {key} {} {}", window.start.millis(), joined(rows)));
    });
    sliding.id("sliding").print();

    evens.interval_join(&odds, Millis(0), Millis(9)).map(|a, b| format!("near {a} {b}")).id("near").print();
    evens.window_join(&odds, Tumbling::of(Millis(16))).map(|a, b| format!("pair {a} {b}")).id("pairs").print();
    numbers.filter(|it| it % 10 == 0).apply(|states| Hold(states.list("held"))).id("hold").print();
}
