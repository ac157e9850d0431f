//! One window's partial aggregates, by encoded key.
//!
//! With many keys, a lookup's time goes in cache misses. A general map of strings has three in a row. Here a short key
//! lies beside its value, so there is one, and [`Partials::touch`] lets those of several rows overlap.

use std::hash::BuildHasher;
use std::num::NonZeroU64;
use std::ops::Range;

use foldhash::fast::RandomState;

const INLINE_BYTES: usize = 15;
/// What must follow a key in its buffer, so that it can be read as two words.
pub const KEY_PADDING: [u8; 16] = [0; 16];
const FIRST_SLOTS: usize = 8;
/// A table up to this size stays in the cache.
const CACHED_SLOTS: usize = 1024;

/// A short key's bytes, or a long key's hash and its offset in `long_keys`. The last byte is a short key's length, or `LONG`.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stamp(u64, NonZeroU64);

const LONG: u64 = 0xff << 56;

/// A key, ready to be looked up.
pub struct Lookup {
    stamp: Stamp,
    hash: usize,
    bytes: Range<usize>,
}

pub struct Partials<A> {
    hasher: RandomState,
    seed: u64,
    /// Linear probing, at most half full.
    slots: Vec<Option<(Stamp, A)>>,
    /// Each as its length and its bytes.
    long_keys: Vec<u8>,
    len: usize,
}

impl<A> Partials<A> {
    pub fn new() -> Self {
        let hasher = RandomState::default();
        Self { seed: hasher.hash_one(()), hasher, slots: empty_slots(FIRST_SLOTS), long_keys: Vec::new(), len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether going through its slots takes long for what they hold.
    pub fn is_sparse(&self) -> bool {
        self.slots.len() > 8 * self.len.max(FIRST_SLOTS)
    }

    /// Prepares to look up `keys[bytes]`, which is not empty and is followed by at least [`KEY_PADDING`].
    #[inline]
    pub fn lookup(&self, keys: &[u8], bytes: Range<usize>) -> Lookup {
        let (first, last) = match bytes.len() {
            length @ ..=INLINE_BYTES => {
                let words = keys[bytes.start..][..16].as_chunks().0;
                let keep = |word, bytes: usize| u64::from_le_bytes(word) & !u64::MAX.unbounded_shl(8 * bytes as u32);
                (keep(words[0], length), keep(words[1], length.saturating_sub(8)) | (length as u64) << 56)
            }
            _ => (self.hasher.hash_one(&keys[bytes.clone()]), LONG),
        };
        let stamp = Stamp(first, NonZeroU64::new(last).expect("a key is not empty"));
        Lookup { stamp, hash: self.hash(stamp), bytes }
    }

    #[inline]
    fn hash(&self, stamp: Stamp) -> usize {
        const ODD: [u64; 2] = [0x9e37_79b9_7f4a_7c15, 0xd6e8_feb8_6659_fd93];
        // Without wide multiplication, the library's hash leaves numbers that follow each other in clumps.
        let mix = |word: u64, odd| (word ^ (word >> 32)).wrapping_mul(odd);
        let last = if stamp.is_long() { 0 } else { stamp.1.get() };
        (mix(mix(stamp.0 ^ self.seed, ODD[0]) ^ last, ODD[1]) >> 32) as usize
    }

    /// Starts loading the slots that these lookups will need.
    #[inline]
    pub fn touch(&self, lookups: &[Lookup]) {
        if self.slots.len() <= CACHED_SLOTS {
            return;
        }
        let first_word =
            |hash: usize| self.slots[hash & (self.slots.len() - 1)].as_ref().map_or(0, |slot| slot.0.1.get());
        std::hint::black_box(lookups.iter().fold(0, |all, lookup| all ^ first_word(lookup.hash)));
    }

    /// Changes the key's value, or gives it its first.
    #[inline]
    pub fn upsert(&mut self, keys: &[u8], lookup: &Lookup, change: impl FnOnce(&mut A), start: impl FnOnce() -> A) {
        let mask = self.slots.len() - 1;
        let mut place = lookup.hash & mask;
        while let Some((stamp, value)) = &mut self.slots[place] {
            if stamp.0 == lookup.stamp.0
                && match stamp.is_long() {
                    true => stamp.long_key(&self.long_keys) == &keys[lookup.bytes.clone()],
                    false => stamp.1 == lookup.stamp.1,
                }
            {
                return change(value);
            }
            place = (place + 1) & mask;
        }
        self.insert(place, lookup.stamp, &keys[lookup.bytes.clone()], start());
    }

    #[inline(never)]
    fn insert(&mut self, place: usize, mut stamp: Stamp, key: &[u8], value: A) {
        if stamp.is_long() {
            stamp.1 |= self.long_keys.len() as u64;
            self.long_keys.extend_from_slice(&(key.len() as u32).to_le_bytes());
            self.long_keys.extend_from_slice(key);
        }
        self.slots[place] = Some((stamp, value));
        self.len += 1;
        if self.len * 2 > self.slots.len() {
            let mask = self.slots.len() * 2 - 1;
            for slot in std::mem::replace(&mut self.slots, empty_slots(mask + 1)).into_iter().flatten() {
                let mut place = self.hash(slot.0) & mask;
                while self.slots[place].is_some() {
                    place = (place + 1) & mask;
                }
                self.slots[place] = Some(slot);
            }
        }
    }

    /// Gives up each key and value.
    pub fn drain(&mut self, mut take: impl FnMut(&[u8], A)) {
        for (stamp, value) in self.slots.iter_mut().filter_map(Option::take) {
            stamp.with_key(&self.long_keys, |key| take(key, value));
        }
        (self.len, self.long_keys) = (0, Vec::new());
    }

    pub fn each(&self, mut visit: impl FnMut(&[u8], &A)) {
        for (stamp, value) in self.slots.iter().flatten() {
            stamp.with_key(&self.long_keys, |key| visit(key, value));
        }
    }
}

impl Stamp {
    #[inline]
    fn is_long(self) -> bool {
        self.1.get() >= LONG
    }

    #[inline]
    fn with_key(self, long_keys: &[u8], take: impl FnOnce(&[u8])) {
        let inline = (u128::from(self.1.get()) << 64 | u128::from(self.0)).to_le_bytes();
        take(if self.is_long() { self.long_key(long_keys) } else { &inline[..inline[15].into()] });
    }

    fn long_key(self, long_keys: &[u8]) -> &[u8] {
        let (length, rest) = long_keys[(self.1.get() - LONG) as usize..].split_first_chunk().expect("it was stored");
        &rest[..u32::from_le_bytes(*length) as usize]
    }
}

fn empty_slots<T>(count: usize) -> Vec<Option<T>> {
    std::iter::repeat_with(|| None).take(count).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn keys_of_every_length_are_counted_as_a_plain_map_counts_them() {
        let (mut partials, mut expected) = (Partials::new(), BTreeMap::new());
        for number in 0..20_000_usize {
            // Keys that differ only in their length, in trailing zeros, or in one byte.
            let mut key = vec![0; 1 + number % 37];
            let changed = number / 37 % key.len();
            key[changed] = [0, 1, 0xff][number % 3];
            let buffer = [b"before", &key[..], &[0xaa; KEY_PADDING.len()]].concat();
            let lookup = partials.lookup(&buffer, 6..6 + key.len());
            partials.upsert(&buffer, &lookup, |count| *count += 1, || 1);
            *expected.entry(key).or_insert(0) += 1;
        }
        assert_eq!(partials.len(), expected.len());
        let mut drained = BTreeMap::new();
        partials.drain(|key, count| assert_eq!(drained.insert(key.to_vec(), count), None));
        assert_eq!(drained, expected);
        partials.drain(|_, _| panic!("it is empty"));
    }
}
