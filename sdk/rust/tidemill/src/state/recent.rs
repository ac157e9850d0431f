//! The entries of a map that this call has read or written.
//!
//! Asking the host costs many times a look here, and as much again if the report must be sent first. So this also
//! knows when the report holds nothing that could change the answer.

use std::hash::{BuildHasher, Hasher};

use foldhash::quality::FixedState;

use crate::runtime::report;

/// Few enough to stay in the processor's cache.
const PLACES: usize = 128;
const CHANGE_BITS: usize = 8192;
/// For a key and its value together.
const ROOM: usize = 52;

#[derive(Default)]
pub(super) struct Recent {
    /// Empty until the map is used.
    places: Vec<Place>,
    /// Only the places of this era hold entries. Cells may be given to other keys between calls.
    era: u32,
    call: u64,
    /// The last report in which a whole map was cleared.
    cleared_in: Option<u32>,
    /// A bit for the hash of each entry that the report `changed_in` changes.
    changed: Vec<u64>,
    changed_in: u32,
}

#[derive(Clone, Copy)]
struct Place {
    era: u32,
    cell: u32,
    key_length: u8,
    /// `None` if the entry is absent.
    value_length: Option<u8>,
    bytes: [u8; ROOM],
}

const VACANT: Place = Place { era: 0, cell: 0, key_length: 0, value_length: None, bytes: [0; ROOM] };

impl Recent {
    /// Gives the entry's value to `read`. `fetch` asks the host, and what it says is kept unless it may expire.
    #[inline]
    pub(super) fn get<T>(
        &mut self,
        (cell, key): (u32, &[u8]),
        may_expire: bool,
        fetch: impl FnOnce() -> Option<Vec<u8>>,
        read: impl FnOnce(Option<&[u8]>) -> T,
    ) -> T {
        let hash = self.hash(cell, key);
        let place = &mut self.places[hash % PLACES];
        let (held, value) = place.bytes.split_at(place.key_length.into());
        if !may_expire && place.era == self.era && place.cell == cell && held == key {
            return read(place.value_length.map(|length| &value[..length.into()]));
        }
        let may_have_changed = self.changed[hash % CHANGE_BITS / 64] & 1 << (hash % 64) != 0;
        if may_have_changed && self.changed_in == report::number() || self.cleared_in == Some(report::number()) {
            report::flush();
        }
        let value = fetch();
        place.hold(self.era, cell, key, value.as_deref());
        read(value.as_deref())
    }

    /// Comes before the change is added to the report.
    #[inline]
    pub(super) fn note_change(&mut self, cell: u32, key: &[u8], value: Option<&[u8]>) {
        let hash = self.hash(cell, key);
        self.places[hash % PLACES].hold(self.era, cell, key, value);
        if std::mem::replace(&mut self.changed_in, report::number()) != report::number() {
            self.changed.fill(0);
        }
        self.changed[hash % CHANGE_BITS / 64] |= 1 << (hash % 64);
    }

    /// Comes before the clearing is added to the report.
    pub(super) fn note_clearing(&mut self) {
        self.cleared_in = Some(report::number());
        self.forget();
    }

    #[inline]
    fn hash(&mut self, cell: u32, key: &[u8]) -> usize {
        if self.places.is_empty() || self.call != crate::runtime::calls() {
            self.call = crate::runtime::calls();
            self.places.resize(PLACES, VACANT);
            self.changed.resize(CHANGE_BITS / 64, 0);
            self.forget();
        }
        let mut hasher = FixedState::with_seed(cell.into()).build_hasher();
        hasher.write(key);
        hasher.finish() as usize
    }

    fn forget(&mut self) {
        self.era = self.era.checked_add(1).unwrap_or_else(|| {
            self.places.iter_mut().for_each(|place| place.era = VACANT.era);
            VACANT.era + 1
        });
    }
}

impl Place {
    #[inline]
    fn hold(&mut self, era: u32, cell: u32, key: &[u8], value: Option<&[u8]>) {
        let length = key.len() + value.map_or(0, <[u8]>::len);
        if length > ROOM {
            self.era = VACANT.era;
            return;
        }
        (self.era, self.cell, self.key_length) = (era, cell, key.len() as u8);
        self.value_length = value.map(|value| value.len() as u8);
        self.bytes[..key.len()].copy_from_slice(key);
        self.bytes[key.len()..length].copy_from_slice(value.unwrap_or_default());
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::runtime::report::Entry;

    #[test]
    fn a_read_gives_the_last_write_and_seldom_sends_the_report() {
        type Map = BTreeMap<(u32, Vec<u8>), Vec<u8>>;
        report::set_batch_records(usize::MAX);
        // The host has the map as it was when a report was last sent.
        let (mut recent, mut map, mut hosts, mut sent) = (Recent::default(), Map::new(), Map::new(), 0);
        for round in 0..20_000_u32 {
            let random = FixedState::with_seed(1).hash_one(round).to_le_bytes();
            let (cell, key) = (u32::from(random[0] % 8), vec![random[1] % 64; 1 + usize::from(random[2] % 2) * ROOM]);
            match random[3] {
                0 => {
                    recent.note_clearing();
                    map.retain(|entry, _| entry.0 != cell);
                }
                1..30 => {
                    recent.note_change(cell, &key, None);
                    map.remove(&(cell, key));
                }
                30..60 => {
                    recent.note_change(cell, &key, Some(&random[4..]));
                    map.insert((cell, key), random[4..].to_vec());
                }
                _ => {
                    let fetch = || {
                        if std::mem::replace(&mut sent, report::number()) != report::number() {
                            hosts = map.clone();
                        }
                        hosts.get(&(cell, key.clone())).cloned()
                    };
                    let read = recent.get((cell, &key), random[4] < 20, fetch, |value| value.map(Vec::from));
                    assert_eq!(read.as_ref(), map.get(&(cell, key)), "round {round}");
                    continue;
                }
            }
            report::add(Entry::Put, 0, cell, 0);
        }
        assert!((1..1000).contains(&report::number()), "{} reports", report::number());
    }
}
