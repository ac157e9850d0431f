//! Reads a journal's buffer in the order of a run.
//!
//! The buffer is larger than the processor's cache, and one key group's part of it seldom is. So each group is fetched,
//! sorted and read before the next.

use std::hint::black_box;
use std::ops::Range;

use super::{Change, HEADER};
use crate::layout::StoredKey;
use crate::run::{Cursor, Entry};
use crate::{Result, key_group};

const CACHE_LINE: usize = 64;

pub(super) struct Sorted<'a> {
    buffer: &'a [u8],
    /// The places of the changes in each group that is yet to be read.
    groups: std::iter::Enumerate<std::vec::IntoIter<Vec<u32>>>,
    /// The current group's changes. One key's are in the order in which they were made.
    order: Vec<Rank>,
    next: usize,
    entry: Entry<'a>,
}

/// A change as one number that sorts: some bytes of its key, how many are left from there, and its place.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank(u128);

impl Rank {
    const KEY_BYTES: usize = 11;

    #[inline]
    fn new(rest_of_key: &[u8], place: u32) -> Self {
        let mut bytes = [0; 16];
        match rest_of_key.first_chunk::<{ Self::KEY_BYTES }>() {
            Some(start) => bytes[..Self::KEY_BYTES].copy_from_slice(start),
            None => bytes[..rest_of_key.len()].copy_from_slice(rest_of_key),
        }
        let left = rest_of_key.len().min(Self::KEY_BYTES + 1) as u128;
        Self(u128::from_be_bytes(bytes) | left << u32::BITS | u128::from(place))
    }

    #[inline]
    fn place(self) -> u32 {
        self.0 as u32
    }

    #[inline]
    fn ties_with(&self, other: &Self) -> bool {
        self.0 >> u32::BITS == other.0 >> u32::BITS
    }

    fn key_goes_on(self) -> bool {
        usize::from((self.0 >> u32::BITS) as u8) > Self::KEY_BYTES
    }
}

impl<'a> Sorted<'a> {
    pub(super) fn new(buffer: &'a [u8], groups: u32) -> Self {
        let (mut places, mut place) = (vec![Vec::new(); groups as usize], 0);
        while place < buffer.len() {
            let (change, key, value) = change_at(buffer, place as u32);
            if change != Change::Withdrawn as u8 {
                let group = StoredKey::parse(key).map_or(0, |stored| key_group(stored.key, groups));
                places[group as usize].push(place as u32);
            }
            place += HEADER + key.len() + value.len();
        }
        let entry = Entry { group: 0, key: &[], value: None };
        Self { buffer, groups: places.into_iter().enumerate(), order: Vec::new(), next: 0, entry }
    }

    fn sort(&mut self, places: &[u32]) {
        let buffer = self.buffer;
        // In a loop this short, the cache misses overlap.
        let line = |at: usize| buffer.get(at).copied().unwrap_or(0);
        black_box(places.iter().fold(0, |all, &at| all ^ line(at as usize) ^ line(at as usize + CACHE_LINE - 1)));

        self.next = 0;
        self.order.clear();
        self.order.extend(places.iter().map(|&place| Rank(place.into())));
        // The parts of the order whose keys are alike up to some depth.
        let mut unsorted: Vec<(Range<usize>, usize)> = vec![(0..places.len(), 0)];
        while let Some((part, depth)) = unsorted.pop() {
            let (mut start, ranks) = (part.start, &mut self.order[part]);
            for rank in ranks.iter_mut() {
                *rank = Rank::new(&change_at(buffer, rank.place()).1[depth..], rank.place());
            }
            ranks.sort_unstable();
            for tied in ranks.chunk_by(Rank::ties_with) {
                if tied.len() > 1 && tied[0].key_goes_on() {
                    unsorted.push((start..start + tied.len(), depth + Rank::KEY_BYTES));
                }
                start += tied.len();
            }
        }
    }
}

#[inline]
pub(super) fn change_at(buffer: &[u8], place: u32) -> (u8, &[u8], &[u8]) {
    let (header, rest) = buffer[place as usize..].split_at(HEADER);
    let length = |at: usize| u32::from_le_bytes([header[at], header[at + 1], header[at + 2], header[at + 3]]) as usize;
    let (key, rest) = rest.split_at(length(1));
    (header[0], key, &rest[..length(5)])
}

impl Cursor for Sorted<'_> {
    fn advance(&mut self) -> Result<bool> {
        loop {
            let Some(&rank) = self.order.get(self.next) else {
                let Some((group, places)) = self.groups.find(|(_, places)| !places.is_empty()) else {
                    return Ok(false);
                };
                self.entry.group = group as u32;
                self.sort(&places);
                continue;
            };
            let (first, key, mut value) = change_at(self.buffer, rank.place());
            let mut last = first;
            self.next += 1;
            while let Some(later) = self.order.get(self.next).filter(|later| later.ties_with(&rank))
                && let (change, later_key, later_value) = change_at(self.buffer, later.place())
                && later_key == key
            {
                (last, value) = (change, later_value);
                self.next += 1;
            }
            // What came and went since the last checkpoint needs no mention.
            if (first, last) != (Change::Insert as u8, Change::Delete as u8) {
                (self.entry.key, self.entry.value) = (key, (last != Change::Delete as u8).then_some(value));
                return Ok(true);
            }
        }
    }

    #[inline]
    fn entry(&self) -> Entry<'_> {
        self.entry
    }
}
