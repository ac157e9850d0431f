//! Jobs for the tests of state and upgrades. `../python` and `../ts` hold the same ones, except for `counts`, `grind`
//! and those in `boundary`. A build of this program is kept in tests/fixtures/first-release.
//!
//! Most read the numbers below `--count`, each with itself as its time. With `--pause-at`, each split stops before that
//! number, says "paused" on standard error and waits for ever, so that a test can stop the job at a known place.

mod boundary;
mod counts;
mod everything;
mod large;
mod lifetimes;
mod metrics;
mod upgrade;

use std::collections::BTreeSet;

use clap::Parser;
use serde::{Deserialize, Serialize};
use tidemill::{Env, Millis, Next, Source, Stream, Timestamp, Watermarks};

/// Later than any number.
const END: i64 = 1_000_000_000;

#[derive(Clone, Parser)]
struct Args {
    #[arg(long)]
    scenario: String,
    #[arg(long, default_value_t = 60)]
    count: i64,
    #[arg(long, default_value_t = 1)]
    splits: i64,
    #[arg(long, default_value_t = END)]
    pause_at: i64,
    /// How `upgrade` differs from its first version.
    #[arg(long)]
    change: Vec<String>,
    /// What `large` keeps.
    #[arg(long, default_value = "")]
    shape: String,
    /// `event` or `processing`.
    #[arg(long, default_value = "")]
    ttl_in: String,
    /// A time to live, or the delay of processing-time timers.
    #[arg(long, default_value_t = 3_600_000)]
    millis: i64,
    /// Where `orders` reads and writes.
    #[arg(long, default_value = "")]
    folder: String,
    /// The URL that it asks.
    #[arg(long, default_value = "")]
    service: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Split {
    next: i64,
    step: i64,
}

struct Numbers {
    args: Args,
    paused: BTreeSet<i64>,
}

impl Source for Numbers {
    type Out = i64;
    type Split = Split;

    fn splits(&self) -> Vec<Split> {
        (0..self.args.splits).map(|next| Split { next, step: self.args.splits }).collect()
    }

    fn next(&mut self, split: &mut Split) -> Next<i64> {
        let number = split.next;
        if number >= self.args.pause_at {
            if self.paused.insert(number) {
                eprintln!("paused");
            }
            return Next::Wait(Millis(100));
        }
        split.next += split.step;
        if number < self.args.count { Next::Record(number) } else { Next::End }
    }
}

fn timed(numbers: &Stream<i64>) -> Stream<i64> {
    numbers.event_time(|&number| Timestamp::from_millis(number), Watermarks::lag(Millis(0)))
}

fn joined(items: impl Iterator<Item: ToString>) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}

#[tidemill::main]
fn main(env: &Env, args: Args) -> Result<(), String> {
    let numbers = || timed(&env.source(Numbers { args: args.clone(), paused: BTreeSet::new() }).id("numbers"));
    match args.scenario.as_str() {
        "everything" => everything::describe(env, &numbers(), &args),
        "upgrade" => upgrade::describe(&numbers(), &args),
        "counts" => counts::describe(&numbers()),
        "large" => large::describe(&numbers(), &args),
        "ttl" => lifetimes::ttl(&numbers(), &args),
        "fleeting" => lifetimes::fleeting(env, &args),
        "timers" => lifetimes::timers(&numbers(), &args),
        "hooks" => lifetimes::hooks(&numbers()),
        "metrics" => metrics::measure(&numbers()),
        "grind" => metrics::grind(&numbers()),
        "orders" => boundary::orders(env, &args),
        "pages" => boundary::pages(&numbers()),
        "panic" | "spin" => boundary::failure(&numbers(), args.scenario == "spin"),
        "servers" => boundary::servers(env),
        other => return Err(format!("there is no scenario '{other}'")),
    }
    Ok(())
}
