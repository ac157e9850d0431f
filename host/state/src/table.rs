//! Gives each key, or window of a key, a small number: its cell.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry::{Occupied, Vacant};

use crate::{Key, Scope};

/// `V` is what the host keeps for a cell. Cells are reused, so they stay dense.
pub struct Table<S, V> {
    /// Holds each cell's hash, so that growing the index never has to visit the entries.
    index: HashTable<(u32, u32)>,
    entries: Vec<Option<Entry<S, V>>>,
    free: Vec<u32>,
    hasher: RandomState,
    key_bytes: usize,
}

struct Entry<S, V> {
    key: Key,
    scope: S,
    value: V,
}

impl<S, V> Default for Table<S, V> {
    fn default() -> Self {
        let (index, hasher) = (HashTable::new(), RandomState::default());
        Self { index, entries: Vec::new(), free: Vec::new(), hasher, key_bytes: 0 }
    }
}

impl<S: Scope, V: Default> Table<S, V> {
    /// Returns the cell, and whether it is new.
    #[inline]
    pub fn find_or_add(&mut self, key: &[u8], scope: S) -> (u32, bool) {
        let hash = self.hash(key, scope);
        let matches = |&(other, cell): &(u32, u32)| {
            other == hash && self.entries[cell as usize].as_ref().is_some_and(|it| it.scope == scope && *it.key == *key)
        };
        match self.index.entry(widen(hash), matches, |&(hash, _)| widen(hash)) {
            Occupied(found) => (found.get().1, false),
            Vacant(place) => {
                let cell = self.free.pop().unwrap_or_else(|| {
                    self.entries.push(None);
                    (self.entries.len() - 1) as u32
                });
                let key = Key::new(key);
                self.key_bytes += key.heap_bytes();
                self.entries[cell as usize] = Some(Entry { key, scope, value: V::default() });
                place.insert((hash, cell));
                (cell, true)
            }
        }
    }

    /// `None` if the cell is not in use, as one from a guest may not be.
    #[inline]
    pub fn key(&self, cell: u32) -> Option<&[u8]> {
        Some(&self.entries.get(cell as usize)?.as_ref()?.key)
    }

    /// Panics if the cell is not in use.
    #[inline]
    pub fn value_mut(&mut self, cell: u32) -> &mut V {
        &mut self.entries[cell as usize].as_mut().expect("the cell is in use").value
    }

    pub fn remove(&mut self, cell: u32) {
        let Some(entry) = self.entries.get_mut(cell as usize).and_then(Option::take) else { return };
        let hash = self.hash(&entry.key, entry.scope);
        if let Ok(found) = self.index.find_entry(widen(hash), |&(_, other)| other == cell) {
            found.remove();
        }
        self.key_bytes -= entry.key.heap_bytes();
        self.free.push(cell);
    }

    /// Leaves out what the values hold on the heap.
    pub fn footprint(&self) -> usize {
        self.index.allocation_size()
            + self.entries.capacity() * size_of::<Option<Entry<S, V>>>()
            + self.free.capacity() * size_of::<u32>()
            + self.key_bytes
    }

    #[inline]
    fn hash(&self, key: &[u8], scope: S) -> u32 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(key);
        scope.hash(&mut hasher);
        hasher.finish() as u32
    }
}

/// The index takes bits from both ends of a hash.
#[inline]
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_are_dense_and_reused() {
        let mut table = Table::<(), ()>::default();
        let key = |number: u32| number.to_string().repeat(number as usize % 20 + 1) + "|" + &number.to_string();
        for number in 0..1000 {
            assert_eq!(table.find_or_add(key(number).as_bytes(), ()), (number, true));
        }
        table.remove(19);
        assert_eq!(table.key(19), None);
        assert_eq!(table.find_or_add(key(999).as_bytes(), ()), (999, false));
        assert_eq!(table.find_or_add(b"new", ()), (19, true));
        assert_eq!(table.key(19), Some(&b"new"[..]));
        assert_eq!(table.key(u32::MAX), None);
    }
}
