//! Jobs to spread over TaskManagers, for the cluster's tests and benchmarks.

use std::time::{Duration, SystemTime};

use clap::{Parser, Subcommand};
use tidemill::{EndOfInput, Env, Files, KeyedContext, KeyedProcess, Next, Source, Stream, ValueState};

const KEYS: u64 = 101;

#[derive(Parser)]
struct Args {
    #[arg(long)]
    output: String,
    /// Each split gives the numbers from 0 on
    #[arg(long, default_value_t = 2)]
    splits: u64,
    /// How many. Without it, there is no end
    #[arg(long)]
    records: Option<u64>,
    #[arg(long)]
    rate: Option<f64>,
    #[command(subcommand)]
    job: Job,
}

#[derive(Subcommand)]
enum Job {
    /// Keyed by the split and the number modulo 101. Writes split,number,how many of its key came before
    Count,
    /// The same lines with no shuffle, so that each subtask is a failover region
    Apart,
    /// Three jobs like `count`, which write to the folders 0, 1 and 2
    Several,
    /// Takes 50 ms for each record, after a shuffle
    Slow,
    /// Panics on its first record, with other words each time
    Fail,
    /// Counts each key's records, in other slots than those that make them. Writes key,count at the end
    Across,
}

/// A split and a number.
type Numbered = (u64, u64);

#[derive(Clone, Copy)]
struct Numbers {
    splits: u64,
    records: Option<u64>,
    rate: Option<f64>,
}

impl Source for Numbers {
    type Out = Numbered;
    type Split = Numbered;

    fn splits(&self) -> Vec<Numbered> {
        (0..self.splits).map(|split| (split, 0)).collect()
    }

    fn next(&mut self, next: &mut Numbered) -> Next<Numbered> {
        if Some(next.1) == self.records {
            return Next::End;
        }
        Next::Record(std::mem::replace(next, (next.0, next.1 + 1)))
    }

    fn rate(&self) -> Option<f64> {
        self.rate
    }
}

struct Count(ValueState<u64>);

impl KeyedProcess for Count {
    type Key = u64;
    type In = Numbered;
    type Out = (u64, u64, u64);

    fn on_record(&mut self, (split, number): Numbered, context: &KeyedContext<u64, Self::Out>) {
        let before = self.0.take().unwrap_or(0);
        self.0.set(before + 1);
        context.emit((split, number, before));
    }
}

fn key(&(split, number): &Numbered) -> u64 {
    split * KEYS + number % KEYS
}

fn count(numbers: &Stream<Numbered>, output: String) {
    numbers
        .key_by(key)
        .process(|states| Count(states.value("before")))
        .id("count")
        .write(Files::csv(output))
        .id("lines");
}

#[tidemill::main]
fn main(env: &Env, Args { output, splits, records, rate, job }: Args) {
    let numbers = |env: &Env| env.source(Numbers { splits, records, rate }).id("numbers");
    match job {
        Job::Count => count(&numbers(env), output),
        Job::Apart => {
            numbers(env).map(|(split, number)| (split, number, number / KEYS)).write(Files::csv(output)).id("lines");
        }
        Job::Several => {
            (0..3).for_each(|it| count(&numbers(&env.new_job(format!("job-{it}"))), format!("{output}/{it}")))
        }
        Job::Slow => _ = numbers(env).rebalance().for_each(|_| std::thread::sleep(Duration::from_millis(50))),
        Job::Fail => _ = numbers(env).rebalance().for_each(|_| panic!("it is {:?}", SystemTime::now())),
        Job::Across => {
            let counts = numbers(env).key_by(key).window(EndOfInput).count().id("counts").slot_sharing_group("counts");
            counts.map(|it| (it.key, it.value)).write(Files::csv(output)).id("lines");
        }
    }
}
