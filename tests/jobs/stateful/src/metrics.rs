//! A job's own metrics, and a function that is worth a flame graph.

use std::hint::black_box;

use tidemill::{Counter, Gauge, Histogram, Stream};

static NUMBERS: Counter = Counter::new("numbers");
static SUM: Counter = Counter::new("sum");
static LATEST: Gauge = Gauge::new("latest");
static SIZES: Histogram = Histogram::new("sizes", &[10.0, 2000.0]);

pub fn measure(numbers: &Stream<i64>) {
    numbers.rebalance().for_each(|number| {
        NUMBERS.inc();
        SUM.add(number as u64);
        for value in [number as f64, f64::NAN] {
            LATEST.set(-value);
            SIZES.observe(value);
        }
    });
}

/// Only in Rust.
pub fn grind(numbers: &Stream<i64>) {
    numbers.rebalance().for_each(|number| _ = black_box(mill(number))).name("mill");
}

#[inline(never)]
fn mill(number: i64) -> i64 {
    (0..100_000).fold(number, |sum, step| black_box(sum.wrapping_mul(31) ^ step))
}
