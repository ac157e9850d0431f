//! Keeps the latest entries on the heap, in front of a backend on disk.
//!
//! Much state is deleted soon after it is written, and then never reaches the disk. What does goes there in order,
//! which is the cheapest way in. A filter spares reading the disk for keys that have never been there.

use std::ops::ControlFlow;

use tidemill_frame::Blobs;

use super::{Backend, Doomed, Memory, Visit};
use crate::Result;
use crate::layout::split_prefix;

/// Of the operator's memory.
const RECENT_SHARE: usize = 6;
const FILTER_SHARE: usize = 128;

pub(super) struct Buffered<D> {
    /// Hides what the disk has under the same keys.
    recent: Memory,
    disk: D,
    memory: usize,
    /// A Bloom filter of the prefixes that have gone to disk. As it fills up, more reads go there in vain.
    filter: Vec<u64>,
}

impl<D: Backend> Buffered<D> {
    pub(super) fn new(disk: D, memory: usize) -> Self {
        Self { recent: Memory::default(), disk, memory, filter: Vec::new() }
    }

    #[inline]
    fn may_be_on_disk(&self, key: &[u8]) -> bool {
        !self.filter.is_empty() && {
            let (word, bits) = place_in(&self.filter, self.recent.hash(split_prefix(key).0));
            self.filter[word] & bits == bits
        }
    }

    fn write_out_if_full(&mut self) -> Result<()> {
        if self.recent.footprint() <= self.memory / RECENT_SHARE {
            return Ok(());
        }
        if self.filter.is_empty() {
            self.filter = vec![0; (self.memory / FILTER_SHARE).div_ceil(size_of::<u64>()).max(1)];
        }
        for hash in self.recent.hashes() {
            let (word, bits) = place_in(&self.filter, hash);
            self.filter[word] |= bits;
        }
        self.disk.take_all(&mut self.recent)
    }
}

/// Four bits of one word, so that a look costs one cache miss.
#[inline]
fn place_in(filter: &[u64], hash: u64) -> (usize, u64) {
    ((hash >> 24) as usize % filter.len(), (0..4).fold(0, |bits, it| bits | 1 << (hash >> (6 * it) & 63)))
}

impl<D: Backend> Backend for Buffered<D> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        match self.recent.get(key)? {
            None if self.may_be_on_disk(key) => self.disk.get(key),
            found => Ok(found),
        }
    }

    fn prefetch(&self, prefixes: Blobs<'_>) {
        self.recent.prefetch(prefixes);
    }

    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.recent.put(key, value)?;
        self.write_out_if_full()
    }

    fn delete(&mut self, key: &[u8]) -> Result<()> {
        self.recent.delete(key)?;
        if self.may_be_on_disk(key) { self.disk.delete(key) } else { Ok(()) }
    }

    fn scan(&self, from: &[u8], to: &[u8], reverse: bool, visit: Visit<'_>) -> Result<bool> {
        if !self.may_be_on_disk(from) {
            return self.recent.scan(from, to, reverse, visit);
        }
        let mut range = self.recent.range(from, to);
        let mut recent = std::iter::from_fn(|| if reverse { range.next_back() } else { range.next() }).peekable();
        let stopped = self.disk.scan(from, to, reverse, &mut |rest, value| {
            while let Some((first, value)) = recent.next_if(|&(it, _)| it != rest && (it > rest) == reverse) {
                visit(first, value)?;
            }
            visit(rest, recent.next_if(|&(it, _)| it == rest).map_or(value, |(_, newer)| newer))
        })?;
        Ok(stopped || recent.try_for_each(|(rest, value)| visit(rest, value)).is_break())
    }

    fn visit_all(&self, visit: Visit<'_>) -> Result<bool> {
        let mut unless_hidden = |key: &[u8], value: &[u8]| match self.recent.get(key) {
            Ok(Some(_)) => ControlFlow::Continue(()),
            _ => visit(key, value),
        };
        Ok(self.disk.visit_all(&mut unless_hidden)? || self.recent.visit_all(visit)?)
    }

    fn delete_where(&mut self, from: &[u8], to: &[u8], doomed: Doomed<'_>) -> Result<()> {
        if self.may_be_on_disk(from) {
            // A hidden entry would show again once the one that hides it had gone.
            let recent = &self.recent;
            self.disk.delete_where(
                from,
                to,
                &mut |key, value| Ok(recent.get(key)?.is_some() || doomed(key, value)?),
            )?;
        }
        self.recent.delete_where(from, to, doomed)
    }

    fn is_known_to_be_empty(&self) -> bool {
        self.recent.is_known_to_be_empty() && self.disk.is_known_to_be_empty()
    }

    fn shrink_to(&mut self, memory: usize) -> Result<()> {
        self.memory = memory;
        self.disk.shrink_to(memory)?;
        self.write_out_if_full()
    }

    fn footprint(&self) -> usize {
        self.recent.footprint() + size_of_val(&*self.filter) + self.disk.footprint()
    }

    fn bytes_on_disk(&self) -> usize {
        self.disk.bytes_on_disk()
    }
}
