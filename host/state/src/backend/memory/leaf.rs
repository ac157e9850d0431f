//! A few entries, in order, in one allocation.

use std::ops::Range;

use crate::small::{allocation, compare};

const MAX_ENTRIES: usize = 16;
/// An entry that is larger has a leaf to itself.
const MAX_BYTES: usize = 8 << 10;
const KEY_LENGTH: usize = size_of::<u32>();

#[derive(Default)]
pub(super) struct Leaf {
    /// Each entry is its key's length, its key and its value.
    bytes: Vec<u8>,
    starts: [u16; MAX_ENTRIES],
    len: u8,
}

impl Leaf {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len.into()
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub(super) fn heap_bytes(&self) -> usize {
        if self.bytes.capacity() == 0 { 0 } else { allocation(self.bytes.capacity()) }
    }

    #[inline]
    pub(super) fn glance(&self) -> u8 {
        let byte = |at: usize| self.bytes.get(at).copied().unwrap_or(0);
        byte(self.start(self.len().saturating_sub(1))) ^ byte(self.bytes.len().wrapping_sub(1))
    }

    #[inline]
    fn start(&self, place: usize) -> usize {
        if place < self.len() { self.starts[place].into() } else { self.bytes.len() }
    }

    #[inline(always)]
    pub(super) fn entry(&self, place: usize) -> (&[u8], &[u8]) {
        let entry = &self.bytes[self.start(place)..self.start(place + 1)];
        let (length, rest) = entry.split_first_chunk().expect("an entry starts with its key's length");
        rest.split_at(u32::from_le_bytes(*length) as usize)
    }

    /// The place of the first entry whose key is not less.
    #[inline]
    pub(super) fn place_of(&self, key: &[u8]) -> usize {
        // Most keys come in order, and most ranges take in a whole leaf or none of it.
        if self.is_empty() || compare(self.entry(self.len() - 1).0, key).is_lt() {
            return self.len();
        }
        let (mut low, mut high, mut probe) = (0, self.len() - 1, 0);
        while low < high {
            if compare(self.entry(probe).0, key).is_lt() {
                low = probe + 1;
            } else {
                high = probe;
            }
            probe = low.midpoint(high);
        }
        low
    }

    #[inline]
    pub(super) fn places(&self, from: &[u8], to: Option<&[u8]>) -> Range<usize> {
        self.place_of(from)..to.map_or(self.len(), |to| self.place_of(to))
    }

    /// Its place, or where it would go.
    #[inline]
    pub(super) fn find(&self, key: &[u8]) -> Result<usize, usize> {
        let place = self.place_of(key);
        if place < self.len() && compare(self.entry(place).0, key).is_eq() { Ok(place) } else { Err(place) }
    }

    #[inline]
    pub(super) fn has_room_for(&self, key: &[u8], value: &[u8]) -> bool {
        self.is_empty() || (self.len() < MAX_ENTRIES && self.bytes.len() + key.len() + value.len() < MAX_BYTES)
    }

    /// There must be room.
    #[inline]
    pub(super) fn insert(&mut self, place: usize, key: &[u8], value: &[u8]) {
        let (start, size) = (self.start(place), KEY_LENGTH + key.len() + value.len());
        self.bytes.reserve(size);
        self.bytes.extend_from_slice(&(key.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
        if place < self.len() {
            self.bytes[start..].rotate_right(size);
            (place..self.len()).rev().for_each(|it| self.starts[it + 1] = self.starts[it] + size as u16);
        }
        self.starts[place] = start as u16;
        self.len += 1;
    }

    /// Returns false, and does nothing, unless the value is as long as the old one.
    #[inline]
    pub(super) fn overwrite(&mut self, place: usize, value: &[u8]) -> bool {
        let (fits, end) = (self.entry(place).1.len() == value.len(), self.start(place + 1));
        if fits {
            self.bytes[end - value.len()..end].copy_from_slice(value);
        }
        fits
    }

    pub(super) fn remove(&mut self, places: Range<usize>) {
        let size = self.bytes.drain(self.start(places.start)..self.start(places.end)).len();
        (places.end..self.len()).for_each(|it| self.starts[it - places.len()] = self.starts[it] - size as u16);
        self.len -= places.len() as u8;
        if self.bytes.len() <= self.bytes.capacity() / 4 {
            self.bytes.shrink_to_fit();
        }
    }

    /// Removes the entries at those places that are `doomed`, which is asked once for each.
    pub(super) fn remove_where(&mut self, places: Range<usize>, mut doomed: impl FnMut(&[u8], &[u8]) -> bool) {
        let mut end = places.end;
        for place in places.clone().rev() {
            let (key, value) = self.entry(place);
            if !doomed(key, value) {
                self.remove(place + 1..end);
                end = place;
            }
        }
        self.remove(places.start..end);
    }

    /// Moves the first `count` entries to a leaf of their own.
    pub(super) fn take_first(&mut self, count: usize) -> Self {
        let size = self.start(count);
        let first = Self { bytes: self.bytes[..size].to_vec(), starts: self.starts, len: count as u8 };
        if count == self.len() && size <= MAX_BYTES {
            // Keys that come in order will fill it again.
            self.bytes.clear();
            self.len = 0;
        } else {
            self.remove(0..count);
        }
        first
    }
}
