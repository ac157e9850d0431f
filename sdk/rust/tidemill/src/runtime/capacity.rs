//! How many partial aggregates a combiner holds before it sends them.
//!
//! Many keys are busy for a short while and never come again, and a small table, which stays in the processor's cache,
//! combines those as well as a large one. So it grows only while the keys that it has sent keep coming back.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

const FIRST_ENTRIES: usize = 4096;
/// One key in so many is remembered.
const SAMPLED: u64 = 16;
const REMEMBERED: usize = 16 << 10;
/// It grows if more than one in so many of the keys that it sends have been sent before.
const TOLERATED_REPEATS: usize = 3;

pub struct Capacity {
    entries: usize,
    most: usize,
    /// A part of the hash of each, at a place that another part gives. Empty until it is first full.
    sent: Vec<u16>,
    sampled: usize,
    repeated: usize,
}

impl Capacity {
    pub fn up_to(most: usize) -> Self {
        Self { entries: FIRST_ENTRIES.min(most), most, sent: Vec::new(), sampled: 0, repeated: 0 }
    }

    #[inline]
    pub fn entries(&self) -> usize {
        self.entries
    }

    /// For each partial that is sent for lack of room.
    #[inline]
    pub fn note(&mut self, key: &[u8], window_end: i64) {
        let hash = FixedState::with_seed(window_end as u64).hash_one(key);
        if hash.is_multiple_of(SAMPLED) && self.entries < self.most {
            self.sent.resize(REMEMBERED, 0);
            let (place, mark) = ((hash / SAMPLED) as usize % REMEMBERED, (hash >> 48) as u16);
            self.sampled += 1;
            self.repeated += usize::from(std::mem::replace(&mut self.sent[place], mark) == mark);
        }
    }

    /// Follows the last of them.
    pub fn adapt(&mut self) {
        if std::mem::take(&mut self.repeated) * TOLERATED_REPEATS > std::mem::take(&mut self.sampled) {
            self.entries = self.entries.saturating_mul(4).min(self.most);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn settles_at(mut key_of: impl FnMut(u32) -> u32) -> usize {
        let (mut capacity, mut held) = (Capacity::up_to(100_000), HashSet::new());
        for row in 0..300_000 {
            held.insert(key_of(row));
            if held.len() == capacity.entries() {
                held.drain().for_each(|key| capacity.note(&key.to_be_bytes(), 0));
                capacity.adapt();
            }
        }
        capacity.entries()
    }

    #[test]
    fn it_grows_to_hold_keys_that_come_back_and_not_for_those_that_pass() {
        let mut random = fastrand::Rng::with_seed(1);
        assert_eq!(settles_at(|row| row / 4 + random.u32(..200)), FIRST_ENTRIES);
        assert_eq!(settles_at(|_| random.u32(..10_000)), 4 * FIRST_ENTRIES);
        assert_eq!(settles_at(|_| random.u32(..80_000)), 100_000);
    }
}
