//! Adds rows to partial aggregates before the shuffle, where that cannot change a result.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use super::capacity::Capacity;
use super::live_bytes;
use super::output::{Flush, Inlet, Output};
use super::partials::{KEY_PADDING, Lookup, Partials};
use super::report::{self, Entry};
use crate::codec::{flight, key, stored};
use crate::graph::KeyOf;
use crate::operators::aggregate::Fold;
use crate::{Key, Record};

/// Aggregates can be of any size, so the limit on entries is also one on bytes.
const BYTES_PER_ENTRY: usize = 256;
/// Rows are added this many at a time, so that their cache misses overlap.
const GROUP_ROWS: usize = 32;
/// Large rows make smaller groups.
const GROUP_BYTES: usize = 1 << 20;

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
    floor: i64,
    capacity: Capacity,
    grid: Grid,
    output: Output,
    rows: flight::Encoder<T>,
    partials: flight::Encoder<F::Value>,
    group: Group<T>,
    /// By the window's end.
    windows: BTreeMap<i64, Held<F::Value>>,
    spare: Option<Partials<F::Value>>,
    entries: usize,
    bytes: isize,
    rows_since_checkpoint: usize,
}

/// The latest rows, which share a window and have yet to be added.
struct Group<T> {
    window: Range<i64>,
    time: i64,
    /// Each with the end of its key.
    rows: Vec<(T, usize)>,
    keys: Vec<u8>,
    lookups: Vec<Lookup>,
    /// The live bytes at which the group is full.
    full_at: usize,
}

struct Held<A> {
    time: i64,
    bytes: isize,
    partials: Partials<A>,
}

impl<T: Record, K: Key, F: Fold<T>> Combiner<T, K, F> {
    pub fn new(output: Output, key_of: KeyOf<T, K>, fold: Rc<F>, grid: Grid, limits: Limits) -> RefCell<Self> {
        RefCell::new(Self {
            key_of,
            fold,
            floor: limits.floor,
            capacity: Capacity::up_to(limits.entries),
            grid,
            output,
            rows: flight::Encoder::new(),
            partials: flight::Encoder::new(),
            group: Group { window: 0..0, time: 0, rows: Vec::new(), keys: Vec::new(), lookups: Vec::new(), full_at: 0 },
            windows: BTreeMap::new(),
            spare: None,
            entries: 0,
            bytes: 0,
            rows_since_checkpoint: 0,
        })
    }

    #[inline]
    fn accept(&mut self, row: T, time: i64) {
        if !self.group.window.contains(&time) {
            let Some(window) = self.grid.window_of(time) else { return self.pass_on(row, time) };
            self.add_group();
            (self.group.window, self.group.time) = (window, time);
        }
        if self.group.window.end - 1 <= self.output.clock.get().max(self.floor) {
            return self.pass_on(row, time);
        }
        key::encode(&(self.key_of)(&row), &mut self.group.keys);
        self.group.rows.push((row, self.group.keys.len()));
        if self.group.rows.len() == GROUP_ROWS || live_bytes() > self.group.full_at {
            self.add_group();
        }
    }

    #[inline(never)]
    fn pass_on(&mut self, row: T, time: i64) {
        let clock = self.output.clock.get();
        self.send_due_at(clock);
        self.output.push_key(|bytes| key::encode(&(self.key_of)(&row), bytes));
        self.output.push(time, clock, |bytes| self.rows.encode(&row, bytes));
    }

    #[inline(never)]
    fn add_group(&mut self) {
        let Group { window, time, rows, keys, lookups, full_at } = &mut self.group;
        if rows.is_empty() {
            return;
        }
        keys.extend_from_slice(&KEY_PADDING);
        let bytes_before = live_bytes();
        let new_window = || Held { time: *time, bytes: 0, partials: self.spare.take().unwrap_or_else(Partials::new) };
        let Held { partials, bytes, .. } = self.windows.entry(window.end).or_insert_with(new_window);
        let entries_before = partials.len();

        let mut start = 0;
        lookups.extend(rows.iter().map(|&(_, end)| partials.lookup(keys, std::mem::replace(&mut start, end)..end)));
        partials.touch(lookups);
        for ((row, _), lookup) in rows.iter().zip(lookups.iter()) {
            partials.upsert(keys, lookup, |value| self.fold.add(value, row), || self.fold.start(row));
        }

        let growth = live_bytes().wrapping_sub(bytes_before) as isize;
        *bytes += growth;
        self.bytes += growth;
        self.entries += partials.len() - entries_before;
        self.rows_since_checkpoint = self.rows_since_checkpoint.saturating_add(rows.len());
        rows.clear();
        keys.clear();
        lookups.clear();
        *full_at = live_bytes().saturating_add(GROUP_BYTES);
        if self.entries.max(self.bytes.max(0) as usize / BYTES_PER_ENTRY) >= self.capacity.entries() {
            for (&end, held) in &self.windows {
                held.partials.each(|key, _| self.capacity.note(key, end));
            }
            self.capacity.adapt();
            self.send_due_at(i64::MAX);
        }
    }

    /// A copy costs far less than sending the partials, having the receiver save them, and starting again from none.
    /// But it is made at every checkpoint, so it must be paid for by as many rows, and be worth a file of its own.
    fn checkpoint(&mut self) {
        self.send_due_at(self.output.clock.get());
        if !(self.output.batch_records..=std::mem::take(&mut self.rows_since_checkpoint)).contains(&self.entries) {
            return self.send_due_at(i64::MAX);
        }
        for Held { time, partials, .. } in self.windows.values() {
            partials.each(|key, partial| {
                let key = |bytes: &mut Vec<u8>| bytes.extend_from_slice(key);
                report::add_pair(Entry::Partial, 0, self.output.place, *time, key, |it| stored::encode(partial, it));
            });
        }
    }

    fn send_due_at(&mut self, watermark: i64) {
        self.add_group();
        while let Some(window) = self.windows.first_entry().filter(|window| window.key() - 1 <= watermark) {
            let (end, Held { time, bytes, mut partials }) = window.remove_entry();
            let is_worth_keeping = !partials.is_sparse();
            self.entries -= partials.len();
            self.bytes -= bytes;
            let before_due = self.output.clock.get().min(end - 2);
            partials.drain(|key, partial| {
                self.output.push_key(|bytes| bytes.extend_from_slice(key));
                self.output.push(time, before_due, |bytes| self.partials.encode_partial(&partial, bytes));
            });
            self.spare = is_worth_keeping.then_some(partials);
        }
    }
}

impl<T: Record, K: Key, F: Fold<T>> Inlet<T> for RefCell<Combiner<T, K, F>> {
    fn push(&self, row: T, time: i64) {
        self.borrow_mut().accept(row, time);
    }
}

impl<T: Record, K: Key, F: Fold<T>> Flush for RefCell<Combiner<T, K, F>> {
    fn flush(&self) {
        let combiner = &mut *self.borrow_mut();
        combiner.send_due_at(combiner.output.clock.get());
        combiner.output.send();
    }

    fn drain(&self) {
        self.borrow_mut().send_due_at(i64::MAX);
    }

    fn checkpoint(&self) {
        self.borrow_mut().checkpoint();
    }
}
