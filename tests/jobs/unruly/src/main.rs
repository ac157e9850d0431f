//! Bad neighbours beyond those of examples/misbehave, and a job that does nothing.

use std::hint::black_box;
use std::time::Duration;

use clap::{Parser, Subcommand};
use tidemill::{Env, Files, KeyedContext, KeyedProcess, ListState, Sliding, Timer, Timestamp, Watermarks};

#[derive(Parser)]
struct Args {
    #[command(subcommand)]
    mode: Mode,
}

#[derive(Subcommand)]
enum Mode {
    /// Recurses without end
    Overflow,
    /// Sets ever more timers, which never fire
    Timers,
    /// Keeps ever more state
    Hoard,
    /// Puts a row with a long key into as many windows as are allowed
    Windows,
    /// Computes without end in this many tasks of one slot
    Crowd {
        tasks: u32,
    },
    /// Sends this many rows of 100 kB into an operator that takes 100 ms for each
    Backpressure {
        rows: usize,
    },
    /// Sleeps for 20 ms on each of this many rows, and says when it has begun
    Naps {
        rows: u32,
    },
    /// Never returns from main
    SpinInMain,
    SleepInMain,
    /// Prints 100 MB from main
    ChattyMain,
    /// Counts the lines of the files that appear in a folder
    Watch {
        folder: String,
    },
}

#[tidemill::main]
fn main(env: &Env, args: Args) {
    env.parallelism(1);
    match args.mode {
        Mode::Overflow => _ = env.from_iter(0_u64..).for_each(|number| _ = black_box(recurse(number))).name("overflow"),
        Mode::Timers => _ = env.from_iter([0]).key_by(|&key| key).process(|_| EndlessTimers).name("timers"),
        Mode::Hoard => {
            env.from_iter(0..).key_by(|&key| key).process(|states| Hoard(states.list("hoard"))).name("hoard");
        }
        Mode::Windows => {
            env.from_iter([0])
                .event_time(|_| Timestamp::from_millis(0), Watermarks::lag(Duration::ZERO))
                .key_by(|_| "k".repeat(60_000))
                .window(Sliding::of(Duration::from_secs(10), Duration::from_millis(1)))
                .count()
                .name("windows");
        }
        Mode::Crowd { tasks } => (0..tasks).for_each(|_| _ = env.from_iter(0_u64..).for_each(compute).name("crowd")),
        Mode::Backpressure { rows } => {
            env.from_iter([()])
                .flat_map(move |()| std::iter::repeat_n("x".repeat(100_000), rows))
                .rebalance()
                .for_each(|_| std::thread::sleep(Duration::from_millis(100)));
        }
        Mode::Naps { rows } => {
            env.from_iter(0..rows).for_each(|row| {
                println!("nap {row}");
                std::thread::sleep(Duration::from_millis(20));
            });
        }
        Mode::SpinInMain => while black_box(true) {},
        Mode::SleepInMain => std::thread::sleep(Duration::from_hours(24)),
        Mode::ChattyMain => {
            (0..100_000).for_each(|_| eprintln!("{}", "x".repeat(1000)));
            env.from_iter([1]).print();
        }
        Mode::Watch { folder } => {
            env.read(Files::text(folder).watch(Duration::from_secs(1)))
                .map(|line| (line, 1_u64))
                .key_by(|(line, _)| line.clone())
                .reduce(|(_, count), (_, more)| *count += more)
                .print();
        }
    }
}

#[inline(never)]
fn recurse(depth: u64) -> u64 {
    if black_box(true) { black_box(recurse(depth + 1)) ^ depth } else { depth }
}

fn compute(number: u64) {
    black_box((0..10_000).fold(number, |sum, step| black_box(sum.wrapping_mul(31) ^ step)));
}

struct EndlessTimers;

impl KeyedProcess for EndlessTimers {
    type Key = u64;
    type In = u64;
    type Out = ();

    fn on_record(&mut self, _: u64, context: &KeyedContext<u64, ()>) {
        (i64::MAX / 2..i64::MAX).for_each(|time| context.set_timer(Timer::Processing(Timestamp::from_millis(time))));
    }
}

struct Hoard(ListState<Vec<u64>>);

impl KeyedProcess for Hoard {
    type Key = u64;
    type In = u64;
    type Out = ();

    fn on_record(&mut self, mut random: u64, _: &KeyedContext<u64, ()>) {
        let mut next = || {
            random = (random ^ random >> 29).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            random
        };
        self.0.push((0..1000).map(|_| next()).collect());
    }
}
