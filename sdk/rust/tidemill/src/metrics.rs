//! A job's own metrics. Each collects what happens during a batch, and is reported when that ends.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::runtime::report::{self, Entry};

const MAX_NAME_BYTES: usize = 64;
const MAX_BOUNDS: usize = 32;
/// So many bounds are compared without a loop.
const GROUP: usize = 8;

thread_local! {
    static CHANGED: RefCell<Vec<&'static dyn Metric>> = const { RefCell::new(Vec::new()) };
}

/// A count that only rises. Each task has its own, which starts at 0 whenever the task does.
///
/// ```
/// static REFUNDS: tidemill::Counter = tidemill::Counter::new("refunds");
///
/// REFUNDS.inc();
/// ```
#[derive(Debug)]
pub struct Counter {
    identity: Identity,
    rise: AtomicU64,
}

/// A number that is set, such as the size of a cache. Each task has its own.
#[derive(Debug)]
pub struct Gauge {
    identity: Identity,
    value: Float,
}

/// Counts numbers in buckets, from which quantiles can be estimated. Each task has its own.
#[derive(Debug)]
pub struct Histogram {
    identity: Identity,
    bounds: &'static [f64],
    /// The bounds again, filled up with infinity.
    groups: [[f64; GROUP]; MAX_BOUNDS / GROUP],
    counts: [AtomicU64; MAX_BOUNDS + 1],
    sum: Float,
}

impl Counter {
    /// The name is up to 64 ASCII letters, digits and underscores. With any other, a `static` does not compile.
    pub const fn new(name: &'static str) -> Self {
        Self { identity: Identity::new(name), rise: AtomicU64::new(0) }
    }

    /// Adds 1.
    #[inline]
    pub fn inc(&'static self) {
        self.add(1);
    }

    /// Adds this much.
    #[inline]
    pub fn add(&'static self, amount: u64) {
        let before = self.rise.load(Relaxed);
        self.rise.store(before.saturating_add(amount), Relaxed);
        if before == 0 {
            self.identity.note_change(self);
        }
    }
}

impl Gauge {
    /// The name is as a [`Counter`]'s.
    pub const fn new(name: &'static str) -> Self {
        Self { identity: Identity::new(name), value: Float::zero() }
    }

    /// A value that is not finite is ignored.
    #[inline]
    pub fn set(&'static self, value: f64) {
        if value.is_finite() {
            self.value.set(value);
            self.identity.note_change(self);
        }
    }
}

impl Histogram {
    /// `bounds` are the greatest values of 1 to 32 buckets, in rising order. A last bucket takes the rest.
    pub const fn new(name: &'static str, bounds: &'static [f64]) -> Self {
        assert!(!bounds.is_empty() && bounds.len() <= MAX_BOUNDS, "a histogram has 1 to 32 bounds");
        let (mut groups, mut place) = ([[f64::INFINITY; GROUP]; MAX_BOUNDS / GROUP], 0);
        while place < bounds.len() {
            let rises = place == 0 || bounds[place - 1] < bounds[place];
            assert!(rises && bounds[place].is_finite(), "a histogram's bounds must be finite, and rise");
            groups[place / GROUP][place % GROUP] = bounds[place];
            place += 1;
        }
        let counts = [const { AtomicU64::new(0) }; MAX_BOUNDS + 1];
        Self { identity: Identity::new(name), bounds, groups, counts, sum: Float::zero() }
    }

    /// A value that is not finite is ignored.
    #[inline]
    pub fn observe(&'static self, value: f64) {
        if value.is_finite() {
            // With so few bounds, counting beats a search and its mispredicted branches.
            let below = |bounds: &[f64; GROUP]| bounds.iter().filter(|&&bound| bound < value).count();
            let mut bucket = below(&self.groups[0]);
            if bucket == GROUP {
                bucket += self.groups[1..].iter().map(below).sum::<usize>();
            }
            let count = &self.counts[bucket];
            count.store(count.load(Relaxed) + 1, Relaxed);
            self.sum.set(self.sum.get() + value);
            self.identity.note_change(self);
        }
    }
}

/// Reports the metrics that have changed since the last time.
pub(crate) fn report_changes() {
    CHANGED.with_borrow_mut(|changed| changed.drain(..).for_each(Metric::report));
}

trait Metric {
    fn report(&self);
}

impl Metric for Counter {
    fn report(&self) {
        self.identity.report(0, [self.rise.swap(0, Relaxed) as f64]);
    }
}

impl Metric for Gauge {
    fn report(&self) {
        self.identity.report(1, [self.value.get()]);
    }
}

impl Metric for Histogram {
    fn report(&self) {
        let counts = self.counts[..=self.bounds.len()].iter().map(|count| count.swap(0, Relaxed) as f64);
        self.identity.report(2, [self.sum.get()].into_iter().chain(self.bounds.iter().copied()).chain(counts));
        self.sum.set(0.0);
    }
}

/// An instance has one thread. Atomics only let a metric be a `static`, and compile to plain loads and stores.
#[derive(Debug)]
struct Identity {
    name: &'static str,
    has_changed: AtomicBool,
}

impl Identity {
    const fn new(name: &'static str) -> Self {
        let (bytes, mut place) = (name.as_bytes(), 0);
        while place < bytes.len() && (bytes[place].is_ascii_alphanumeric() || bytes[place] == b'_') {
            place += 1;
        }
        let is_valid = place == bytes.len() && place > 0 && place <= MAX_NAME_BYTES;
        assert!(is_valid, "a metric's name is 1 to 64 ASCII letters, digits and underscores");
        Self { name, has_changed: AtomicBool::new(false) }
    }

    #[inline]
    fn note_change(&self, metric: &'static dyn Metric) {
        if !self.has_changed.load(Relaxed) {
            self.enlist(metric);
        }
    }

    #[cold]
    fn enlist(&self, metric: &'static dyn Metric) {
        self.has_changed.store(true, Relaxed);
        CHANGED.with_borrow_mut(|changed| changed.push(metric));
    }

    fn report(&self, kind: u8, numbers: impl IntoIterator<Item = f64>) {
        self.has_changed.store(false, Relaxed);
        let key = |key: &mut Vec<u8>| numbers.into_iter().for_each(|it| key.extend_from_slice(&it.to_le_bytes()));
        report::add_pair(Entry::Metric, kind, 0, 0, key, |value| value.extend_from_slice(self.name.as_bytes()));
    }
}

#[derive(Debug)]
struct Float(AtomicU64);

impl Float {
    const fn zero() -> Self {
        Self(AtomicU64::new(0))
    }

    #[inline]
    fn get(&self) -> f64 {
        f64::from_bits(self.0.load(Relaxed))
    }

    #[inline]
    fn set(&self, value: f64) {
        self.0.store(value.to_bits(), Relaxed);
    }
}
