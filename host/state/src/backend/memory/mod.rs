//! The backend that keeps everything on the heap.
//!
//! Order is needed only among one key's entries. So a hash finds the key's shelf, and the search within that is short
//! however many keys there are.

mod leaf;
mod shelf;

use std::hash::BuildHasher;
use std::hint::black_box;
use std::ops::ControlFlow;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use tidemill_frame::Blobs;

use self::shelf::Shelf;
use super::{Backend, Doomed, Visit};
use crate::Result;
use crate::layout::split_prefix;
use crate::small::Joined;

#[derive(Default)]
pub(crate) struct Memory {
    /// With their hashes, so that growing never has to visit them. None is empty.
    shelves: HashTable<(u64, Box<Shelf>)>,
    hasher: RandomState,
    shelf_bytes: usize,
}

impl Memory {
    #[inline]
    pub(super) fn hash(&self, prefix: &[u8]) -> u64 {
        self.hasher.hash_one(prefix)
    }

    #[inline]
    fn shelf(&self, prefix: &[u8]) -> Option<&Shelf> {
        self.shelves.find(self.hash(prefix), |(_, it)| *it.prefix == *prefix).map(|(_, shelf)| &**shelf)
    }

    /// The entries of a range, with their keys' prefix left out.
    pub(super) fn range<'a>(
        &'a self,
        from: &'a [u8],
        to: &'a [u8],
    ) -> impl DoubleEndedIterator<Item = (&'a [u8], &'a [u8])> {
        let (prefix, from) = split_prefix(from);
        self.shelf(prefix).into_iter().flat_map(move |shelf| shelf.range(from, to.strip_prefix(prefix)))
    }

    /// Of the prefixes that it has.
    #[cfg(any(test, feature = "rocksdb"))]
    pub(super) fn hashes(&self) -> impl Iterator<Item = u64> {
        self.shelves.iter().map(|&(hash, _)| hash)
    }

    /// Gives up all its entries, in order.
    #[cfg(any(test, feature = "rocksdb"))]
    pub(super) fn drain(&mut self, mut take: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        let mut shelves: Vec<_> = std::mem::take(&mut self.shelves).into_iter().map(|(_, shelf)| shelf).collect();
        self.shelf_bytes = 0;
        shelves.sort_by_cached_key(|shelf| shelf.prefix.clone());
        shelves.into_iter().try_for_each(|shelf| {
            shelf.range(&[], None).try_for_each(|(rest, value)| take(&Joined::joined([&shelf.prefix, rest]), value))
        })
    }

    fn remove_where(&mut self, from: &[u8], to: &[u8], doomed: impl FnMut(&[u8], &[u8]) -> bool) {
        let (prefix, from) = split_prefix(from);
        let Ok(mut found) = self.shelves.find_entry(self.hash(prefix), |(_, it)| *it.prefix == *prefix) else { return };
        let (_, shelf) = found.get_mut();
        self.shelf_bytes -= shelf.footprint();
        shelf.remove_where(from, to.strip_prefix(prefix), doomed);
        if !shelf.is_empty() {
            self.shelf_bytes += shelf.footprint();
            return;
        }
        found.remove();
        if self.shelves.len() <= self.shelves.capacity() / 8 {
            self.shelves.shrink_to(2 * self.shelves.len(), |&(hash, _)| hash);
        }
    }
}

impl Backend for Memory {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let (prefix, rest) = split_prefix(key);
        Ok(self.shelf(prefix).and_then(|shelf| shelf.get(rest)).map(<[u8]>::to_vec))
    }

    fn prefetch(&self, prefixes: Blobs<'_>) {
        // In loops this short, the cache misses overlap.
        let hashes: Vec<u64> = prefixes.iter().map(|prefix| self.hash(prefix)).collect();
        let shelves: Vec<_> = hashes.iter().filter_map(|&hash| self.shelves.find(hash, |it| it.0 == hash)).collect();
        black_box(shelves.iter().fold(0, |all, (_, shelf)| all ^ shelf.glance()));
        black_box(shelves.iter().fold(0, |all, (_, shelf)| all ^ shelf.glance_at_end()));
    }

    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let (prefix, rest) = split_prefix(key);
        let hash = self.hash(prefix);
        let found = self.shelves.entry(hash, |(_, it)| *it.prefix == *prefix, |&(hash, _)| hash);
        let (_, shelf) = found.or_insert_with(|| (hash, Box::new(Shelf::new(prefix)))).into_mut();
        self.shelf_bytes -= if shelf.is_empty() { 0 } else { shelf.footprint() };
        shelf.put(rest, value);
        self.shelf_bytes += shelf.footprint();
        Ok(())
    }

    fn delete(&mut self, key: &[u8]) -> Result<()> {
        self.remove_where(key, &Joined::joined([key, &[0]]), |_, _| true);
        Ok(())
    }

    fn scan(&self, from: &[u8], to: &[u8], reverse: bool, visit: Visit<'_>) -> Result<bool> {
        let (mut range, visit) = (self.range(from, to), |(rest, value)| visit(rest, value));
        Ok(if reverse { range.rev().try_for_each(visit) } else { range.try_for_each(visit) }.is_break())
    }

    fn visit_all(&self, visit: Visit<'_>) -> Result<bool> {
        let flow: ControlFlow<()> = self.shelves.iter().try_for_each(|(_, shelf)| {
            shelf.range(&[], None).try_for_each(|(rest, value)| visit(&Joined::joined([&shelf.prefix, rest]), value))
        });
        Ok(flow.is_break())
    }

    fn delete_where(&mut self, from: &[u8], to: &[u8], doomed: Doomed<'_>) -> Result<()> {
        let (prefix, mut outcome) = (split_prefix(from).0, Ok(false));
        self.remove_where(from, to, |rest, value| {
            if outcome.is_ok() {
                outcome = doomed(&Joined::joined([prefix, rest]), value);
            }
            matches!(outcome, Ok(true))
        });
        outcome.map(drop)
    }

    fn footprint(&self) -> usize {
        self.shelf_bytes + self.shelves.allocation_size()
    }

    fn is_known_to_be_empty(&self) -> bool {
        self.shelves.is_empty()
    }
}
