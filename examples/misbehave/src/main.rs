//! Shows what the sandbox does to a bad job.

use std::hint::black_box;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use tidemill::Env;

/// Misbehaves, to show what the sandbox does about it
#[derive(Parser)]
struct Args {
    #[arg(long)]
    mode: Mode,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    /// Keeps ever more memory
    Hog,
    /// Loops for ever on one record
    Spin,
    /// Sleeps for a day on one record
    Sleep,
    /// Panics on one record
    Panic,
    /// Emits without end from one record, into a slow operator
    Flood,
}

#[tidemill::main]
fn main(env: &Env, args: Args) {
    let numbers = env.from_iter(0_u64..);
    match args.mode {
        Mode::Hog => {
            let mut hoard = Vec::new();
            numbers.for_each(move |_| hoard.push(black_box(vec![1_u8; 1 << 20]))).name("hog");
        }
        Mode::Spin => {
            numbers.for_each(|_| while black_box(true) {}).name("spin");
        }
        Mode::Sleep => {
            numbers.for_each(|_| std::thread::sleep(Duration::from_hours(24))).name("sleep");
        }
        Mode::Panic => {
            numbers.for_each(|number| assert!(number != 13, "{number} is unlucky")).name("panic");
        }
        Mode::Flood => {
            let flood = numbers.flat_map(|_| std::iter::repeat("x".repeat(1000))).name("flood");
            flood.rebalance().for_each(|_| std::thread::sleep(Duration::from_millis(1))).name("trickle");
        }
    }
}
