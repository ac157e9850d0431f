//! State that expires, timers, and a sink that commits in two phases.

use tidemill::{
    Context, Env, Function, KeyedContext, KeyedProcess, KeyedStates, ListState, MapState, Millis, OperatorState,
    Session, Stdin, Stream, Timer, Timestamp, Ttl, Tumbling, ValueState,
};

use crate::{Args, END, joined, timed};

/// Shows what its key holds, and then adds the number if it is below `writes_below`.
struct Expiring {
    value: ValueState<i64>,
    list: ListState<i64>,
    map: MapState<i64, i64>,
    writes_below: i64,
}

impl Expiring {
    fn new(states: &mut KeyedStates, args: &Args, writes_below: i64) -> Self {
        let ttl = match args.ttl_in.as_str() {
            "event" => Ttl::event_time(Millis(args.millis)),
            "processing" => Ttl::processing_time(Millis(args.millis)),
            _ => return Self { value: states.value("v"), list: states.list("l"), map: states.map("m"), writes_below },
        };
        let (value, list) = (states.with_ttl(ttl).value("v"), states.with_ttl(ttl).list("l"));
        Self { value, list, map: states.with_ttl(ttl).map("m"), writes_below }
    }
}

impl KeyedProcess for Expiring {
    type Key = i64;
    type In = i64;
    type Out = String;

    fn on_record(&mut self, number: i64, context: &KeyedContext<i64, String>) {
        let (value, list) = (joined(self.value.get().into_iter()), joined(self.list.iter()));
        let (map, entry) = (joined(self.map.iter().map(|entry| entry.1)), joined(self.map.get(&0).into_iter()));
        context.emit(format!("{number} value={value} list={list} map={map} entry={entry}"));
        if number < self.writes_below {
            self.value.set(number);
            self.list.push(number);
            self.map.insert(&(number % 2), &number);
        }
    }
}

pub fn ttl(numbers: &Stream<i64>, args: &Args) {
    numbers.key_by(|number| number % 3).process(|states| Expiring::new(states, args, 30)).id("expiring").print();
}

/// Each number on standard input is a key of its own.
pub fn fleeting(env: &Env, args: &Args) {
    let keyed = timed(&env.read(Stdin::json_lines::<i64>()).id("numbers")).key_by(|&number| number);
    keyed.process(|states| Expiring::new(states, args, END)).id("expiring");
    keyed.window(Session::with_gap(Millis(args.millis))).count().id("sessions");
    keyed.window(Tumbling::of(Millis(args.millis))).process(|_, _, _, _: &Context<()>| {}).id("rows");
}

struct Timers(Millis);

impl KeyedProcess for Timers {
    type Key = i64;
    type In = i64;
    type Out = String;

    fn on_record(&mut self, number: i64, context: &KeyedContext<i64, String>) {
        context.set_timer(Timer::Event(Timestamp::from_millis(number + 15)));
        context.set_timer(Timer::Processing(context.processing_time() + Millis(number % 2 * self.0.0)));
    }

    fn on_timer(&mut self, timer: Timer, context: &KeyedContext<i64, String>) {
        let domain = if matches!(timer, Timer::Event(_)) { "event" } else { "processing" };
        context.emit(format!("{domain} {}", context.key()));
    }
}

pub fn timers(numbers: &Stream<i64>, args: &Args) {
    numbers.key_by(|&number| number).process(|_| Timers(Millis(args.millis))).id("timers").print();
}

struct TwoPhases {
    open: Vec<i64>,
    prepared: OperatorState<(u64, i64)>,
}

impl Function for TwoPhases {
    type In = i64;
    type Out = ();

    fn on_record(&mut self, number: i64, _: &Context<()>) {
        self.open.push(number);
    }

    fn on_checkpoint(&mut self, id: u64, _: &Context<()>) {
        self.open.drain(..).for_each(|number| self.prepared.push((id, number)));
    }

    fn on_commit(&mut self, id: u64) {
        self.prepared.update(|all| all.extract_if(.., |it| it.0 <= id).for_each(|it| println!("committed {}", it.1)));
    }
}

pub fn hooks(numbers: &Stream<i64>) {
    numbers.apply(|states| TwoPhases { open: Vec::new(), prepared: states.list("prepared") }).id("sink");
}
