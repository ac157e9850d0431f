//! Adds rows to partial aggregates before the shuffle, where that cannot change a result.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;

use super::live_bytes;
use super::output::{Flush, Output, Writer};
use crate::codec::{flight, key};
use crate::graph::KeyOf;
use crate::operators::aggregate::Fold;
use crate::{Key, Record};

/// Aggregates can be of any size, so the limit on entries is also one on bytes.
const BYTES_PER_ENTRY: usize = 256;
/// A sent window's table serves the next window unless it is larger than this.
const MAX_SPARE_CAPACITY: usize = 1024;

/// The windows that can be combined: those that give each row exactly one.
#[derive(Clone, Copy)]
pub enum Grid {
    Tumbling { size: i64, offset: i64 },
    EndOfInput,
}

impl Grid {
    /// `None` at the ends of time, which are left to the host.
    fn window_of(self, time: i64) -> Option<Range<i64>> {
        match self {
            Self::EndOfInput => Some(i64::MIN..i64::MAX),
            Self::Tumbling { size, offset } => {
                let start = time.checked_sub(time.checked_sub(offset)?.checked_rem_euclid(size)?)?;
                (start > i64::MIN).then_some(start..start.checked_add(size)?)
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub entries: usize,
    /// The receiver may already have fired the windows that are due at this watermark.
    pub floor: i64,
}

pub struct Combiner<T, K, F: Fold<T>> {
    key_of: KeyOf<T, K>,
    fold: Rc<F>,
    grid: Grid,
    limits: Limits,
    rows: flight::Encoder<T>,
    held: RefCell<Held<K, F::Value>>,
}

struct Held<K, A> {
    output: Output,
    encoder: flight::Encoder<A>,
    /// By the window's end.
    windows: BTreeMap<i64, Partials<K, A>>,
    /// The last row's window, which is usually the next row's too.
    recent: Range<i64>,
    spare: HashMap<K, A>,
    entries: usize,
    bytes: isize,
}

struct Partials<K, A> {
    time: i64,
    bytes: isize,
    by_key: HashMap<K, A>,
}

impl<T: Record, K: Key, F: Fold<T>> Combiner<T, K, F> {
    pub fn new(output: Output, key_of: KeyOf<T, K>, fold: Rc<F>, grid: Grid, limits: Limits) -> Self {
        let held = Held {
            output,
            encoder: flight::Encoder::new(),
            windows: BTreeMap::new(),
            recent: 0..0,
            spare: HashMap::default(),
            entries: 0,
            bytes: 0,
        };
        Self { key_of, fold, grid, limits, rows: flight::Encoder::new(), held: RefCell::new(held) }
    }

    #[inline(never)]
    fn pass_on(&self, held: &mut Held<K, F::Value>, row: &T, time: i64) {
        let clock = held.output.clock.get();
        held.send_due_at(clock);
        held.output.push_key(|bytes| key::encode(&(self.key_of)(row), bytes));
        held.output.push(time, clock, |bytes| self.rows.encode(row, bytes));
    }
}

impl<T: Record, K: Key, F: Fold<T>> Writer<T> for Combiner<T, K, F> {
    fn write(&self, row: &T, time: i64) {
        let held = &mut *self.held.borrow_mut();
        if !held.recent.contains(&time) {
            let Some(window) = self.grid.window_of(time) else { return self.pass_on(held, row, time) };
            held.recent = window;
        }
        let end = held.recent.end;
        if end - 1 <= held.output.clock.get().max(self.limits.floor) {
            return self.pass_on(held, row, time);
        }
        let partials = match held.windows.get_mut(&end) {
            Some(partials) => partials,
            None => {
                let by_key = std::mem::take(&mut held.spare);
                held.windows.entry(end).or_insert(Partials { time, bytes: 0, by_key })
            }
        };
        let before = live_bytes();
        let key = (self.key_of)(row);
        if let Some(partial) = partials.by_key.get_mut(&key) {
            drop(key);
            self.fold.add(partial, row);
        } else {
            partials.by_key.insert(key, self.fold.start(row));
            held.entries += 1;
        }
        let growth = live_bytes().wrapping_sub(before) as isize;
        partials.bytes += growth;
        held.bytes += growth;
        if held.entries >= self.limits.entries || held.bytes.max(0) as usize / BYTES_PER_ENTRY >= self.limits.entries {
            held.send_due_at(i64::MAX);
        }
    }
}

impl<K: Key, A: Record> Held<K, A> {
    #[inline(never)]
    fn send_due_at(&mut self, watermark: i64) {
        while let Some(window) = self.windows.first_entry().filter(|window| window.key() - 1 <= watermark) {
            let (end, mut partials) = window.remove_entry();
            self.entries -= partials.by_key.len();
            self.bytes -= partials.bytes;
            let before_due = self.output.clock.get().min(end - 2);
            for (key, partial) in partials.by_key.drain() {
                self.output.push_key(|bytes| key::encode(&key, bytes));
                self.output.push(partials.time, before_due, |bytes| self.encoder.encode_partial(&partial, bytes));
            }
            if partials.by_key.capacity() <= MAX_SPARE_CAPACITY {
                self.spare = partials.by_key;
            }
        }
    }
}

impl<T: Record, K: Key, F: Fold<T>> Flush for Combiner<T, K, F> {
    fn flush(&self) {
        let held = &mut *self.held.borrow_mut();
        held.send_due_at(held.output.clock.get());
        held.output.send();
    }

    fn drain(&self) {
        self.held.borrow_mut().send_due_at(i64::MAX);
    }
}
