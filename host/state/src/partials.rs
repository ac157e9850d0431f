//! The partial aggregates that a combiner holds at a checkpoint, and keeps.
//!
//! They are only ever read whole, by key group, so they are packed as they come and never sorted by key.

use hashbrown::HashMap;
use tidemill_budget::{Account, Reservation};

use crate::layout::{append_key, from_ordered, ordered};
use crate::run::{Cursor, Entry};
use crate::{Result, key_group};

const PACK_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partial<'a> {
    pub key: &'a [u8],
    /// The timestamp of any of its rows.
    pub time: i64,
    pub value: &'a [u8],
}

impl<'a> Partial<'a> {
    /// Takes apart an entry of a run that [`Partials::entries`] gave. `None` if it is no such entry.
    pub fn all_of(entry: Entry<'a>) -> Option<Vec<Self>> {
        let (time, mut pack, mut all) = (from_ordered(*entry.key.first_chunk()?), entry.value?, Vec::new());
        while !pack.is_empty() {
            let (length, rest) = pack.split_first_chunk()?;
            let (key, rest) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
            let (length, rest) = rest.split_first_chunk()?;
            let (value, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            all.push(Self { key, time, value });
            pack = rest;
        }
        Some(all)
    }
}

/// A key group and a timestamp.
type Label = (u32, i64);

#[derive(Debug)]
pub struct Partials {
    groups: u32,
    filling: HashMap<Label, Vec<u8>, foldhash::fast::RandomState>,
    full: Vec<(Label, Vec<u8>)>,
    memory: Reservation,
}

impl Partials {
    pub fn new(groups: u32, account: &Account) -> Self {
        Self { groups, filling: HashMap::default(), full: Vec::new(), memory: account.reservation() }
    }

    /// The key is at most [`crate::MAX_KEY_BYTES`] long.
    pub fn add(&mut self, Partial { key, time, value }: Partial<'_>) -> Result<()> {
        let label = (key_group(key, self.groups), time);
        let pack = self.filling.entry(label).or_default();
        let before = pack.capacity();
        append_key(pack, key);
        pack.extend_from_slice(&(value.len() as u32).to_le_bytes());
        pack.extend_from_slice(value);
        if pack.capacity() > before {
            let in_lists = if before == 0 { 3 * size_of::<(Label, Vec<u8>)>() } else { 0 };
            self.memory.grow(pack.capacity() - before + in_lists)?;
        }
        if pack.len() >= PACK_BYTES {
            self.full.push((label, std::mem::take(pack)));
        }
        Ok(())
    }

    /// One for each pack, in the order of a run.
    pub fn entries(&self) -> impl Cursor {
        let all = self.filling.iter().chain(self.full.iter().map(|(label, pack)| (label, pack)));
        let mut packs: Vec<_> = all.filter(|(_, pack)| !pack.is_empty()).map(|(&it, pack)| (it, &pack[..])).collect();
        packs.sort_unstable_by_key(|&(label, _)| label);
        Packs { packs, passed: 0, key: Default::default() }
    }
}

struct Packs<'a> {
    packs: Vec<(Label, &'a [u8])>,
    passed: usize,
    key: [[u8; 8]; 2],
}

impl Cursor for Packs<'_> {
    fn advance(&mut self) -> Result<bool> {
        let Some(&((_, time), _)) = self.packs.get(self.passed) else { return Ok(false) };
        self.key = [ordered(time), (self.passed as u64).to_be_bytes()];
        self.passed += 1;
        Ok(true)
    }

    fn entry(&self) -> Entry<'_> {
        let ((group, _), pack) = self.packs[self.passed - 1];
        Entry { group, key: self.key.as_flattened(), value: Some(pack) }
    }
}

#[cfg(test)]
mod tests {
    use tidemill_budget::Budget;

    use super::*;

    #[test]
    fn each_comes_back_once_under_its_group_and_all_are_charged() {
        let (budget, mut random) = (Budget::new(16 << 20), fastrand::Rng::with_seed(1));
        let mut bytes = |most| vec![random.u8(..); random.usize(..most)];
        let owned: Vec<_> = (0..20_000).map(|number| (bytes(20), number % 3 - 1, bytes(200))).collect();
        let mut given: Vec<_> = owned.iter().map(|(key, time, value)| Partial { key, time: *time, value }).collect();
        let mut partials = Partials::new(4, &budget.account("partials"));
        given.iter().for_each(|&partial| partials.add(partial).unwrap());
        assert!(!partials.full.is_empty() && budget.used() > given.iter().map(|it| it.value.len()).sum());

        let (mut entries, mut previous, mut found) = (partials.entries(), None, Vec::new());
        while entries.advance().unwrap() {
            let entry = entries.entry();
            assert!(previous.replace((entry.group, entry.key.to_vec())) < Some((entry.group, entry.key.to_vec())));
            assert_eq!(Partial::all_of(Entry { value: entry.value.map(|it| &it[..5]), ..entry }), None);
            for partial in Partial::all_of(entry).unwrap() {
                assert_eq!(key_group(partial.key, 4), entry.group);
                found.push((partial.key.to_vec(), partial.time, partial.value.to_vec()));
            }
        }
        given.sort();
        found.sort();
        assert!(found.iter().map(|(key, time, value)| Partial { key, time: *time, value }).eq(given));
    }
}
