//! Jobs that put checkpoints under strain, for the fault tests and the benchmarks. All but `words` need
//! checkpoints to be on.

mod rounds;
mod words;

use std::time::Duration;

use clap::{Parser, Subcommand};
use tidemill::{Env, Files, KeyedContext, KeyedProcess, Millis, Stream, Timer, Timestamp, ValueState, Watermarks};

use rounds::{Turn, rounds};

#[derive(Parser)]
struct Args {
    /// A folder for the numbers that the job gives
    #[arg(long)]
    output: String,
    #[command(subcommand)]
    job: Job,
}

#[derive(Subcommand)]
enum Job {
    /// Numbers each key's records: in round r, key k gives k + r * keys
    Tally { keys: u64, rounds: u64 },
    /// Stores random words for each key. Each later round takes another 1/stride of the keys, checks their words,
    /// replaces them and gives the key
    Recall { keys: u64, words: usize, stride: u64, rounds: u64 },
    /// Gives the numbers below `records`, through two shuffles and a sink that takes 2 ms for each
    Trickle { records: u64 },
    /// Has a million timers come due at once, in front of that sink, and never ends
    Avalanche {
        #[arg(long)]
        event_time: bool,
    },
    /// Gives how often each word of some text occurs
    Words {
        input: String,
        #[arg(long)]
        metrics: bool,
    },
}

#[tidemill::main]
fn main(env: &Env, args: Args) {
    let numbers = match args.job {
        Job::Tally { keys, rounds: count } => rounds(env, count, keys, keys)
            .key_by(|&(_, key)| key)
            .process(|states| Tally { keys, seen: states.value("seen") })
            .id("tally"),
        Job::Recall { keys, words, stride, rounds: count } => rounds(env, count, keys, keys / stride)
            .map(move |(round, place)| (round, if round == 0 { place } else { place * stride + round - 1 }))
            .parallelism(1)
            .key_by(|&(_, key)| key)
            .process(|states| Recall { count: words, words: states.value("words") })
            .id("recall"),
        Job::Words { input, metrics } => words::counts(env, input, metrics),
        Job::Trickle { records } => {
            let shuffle = |numbers: Stream<u64>, keys: u64, id: &str| {
                numbers.key_by(move |number| number % keys).reduce(|last, next| *last = next).id(id)
            };
            let numbers = rounds(env, 1, records, 0).map(|(_, number)| number).parallelism(1);
            slowly(shuffle(shuffle(numbers, 997, "first"), 101, "second"))
        }
        Job::Avalanche { event_time } => slowly(
            rounds(env, u64::MAX, 1, 1)
                .event_time(|&(round, _)| Timestamp::from_millis(round as i64 * TIMERS), Watermarks::lag(Millis(0)))
                .id("round-time")
                .key_by(|_| ())
                .process(|_| Avalanche(if event_time { Timer::Event } else { Timer::Processing }))
                .id("avalanche")
                .name("avalanche")
                .rebalance(),
        ),
    };
    numbers.write(Files::csv(args.output)).id("numbers");
}

fn slowly(numbers: Stream<u64>) -> Stream<u64> {
    let pause = |number| {
        std::thread::sleep(Duration::from_millis(2));
        number
    };
    numbers.map(pause).name("slow")
}

struct Tally {
    keys: u64,
    seen: ValueState<u64>,
}

impl KeyedProcess for Tally {
    type Key = u64;
    type In = Turn;
    type Out = u64;

    fn on_record(&mut self, (_, key): Turn, context: &KeyedContext<u64, u64>) {
        let seen = self.seen.take().unwrap_or(0);
        self.seen.set(seen + 1);
        context.emit(key + seen * self.keys);
    }
}

struct Recall {
    count: usize,
    words: ValueState<Vec<u64>>,
}

impl KeyedProcess for Recall {
    type Key = u64;
    type In = Turn;
    type Out = u64;

    fn on_record(&mut self, (round, key): Turn, context: &KeyedContext<u64, u64>) {
        let words = |round: u64| Vec::from_iter(noise(round << 40 | key).take(self.count));
        assert_eq!(self.words.take(), (round > 0).then(|| words(0)), "the state of key {key}");
        self.words.set(words(round));
        if round > 0 {
            context.emit(key);
        }
    }
}

/// SplitMix64.
fn noise(mut state: u64) -> impl Iterator<Item = u64> {
    std::iter::repeat_with(move || {
        state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    })
}

const TIMERS: i64 = 1_000_000;

struct Avalanche(fn(Timestamp) -> Timer);

impl KeyedProcess for Avalanche {
    type Key = ();
    type In = Turn;
    type Out = u64;

    fn on_record(&mut self, (round, _): Turn, context: &KeyedContext<(), u64>) {
        if round == 0 {
            (0..TIMERS).for_each(|time| context.set_timer(self.0(Timestamp::from_millis(time))));
        }
    }

    fn on_timer(&mut self, (Timer::Event(time) | Timer::Processing(time)): Timer, context: &KeyedContext<(), u64>) {
        if time.millis() == 0 {
            eprintln!("the avalanche has begun");
        }
        context.emit(time.millis() as u64);
    }
}
