//! Gives each key, or window of a key, a small number: its cell.
//!
//! On a backend that spills, a table is a cache of the store. On any, it knows which cells a checkpoint must save.

use std::hash::{BuildHasher, Hasher};
use std::hint::black_box;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry::{Occupied, Vacant};

use crate::small::compare;
use crate::{Destination, Key, Result, Scope, Space, Store, layout};

/// A table up to this size stays in the processor's cache, through which the records pass too.
const CACHED_CELLS: usize = 256;
/// Keys are looked up ahead this many at a time.
const PREFETCHED_KEYS: usize = 64;

/// `V` is what the host keeps for a cell. Cells are reused, so they stay dense.
pub struct Table<S, V> {
    space: Space,
    /// Holds each cell's hash, so that growing the index never has to visit the entries.
    index: HashTable<(u32, u32)>,
    entries: Vec<Entry<S, V>>,
    free: Vec<u32>,
    /// Each cell that is dirty, once, and maybe some that have been removed since.
    dirty: Vec<u32>,
    hasher: RandomState,
    key_bytes: usize,
    stored_key: Vec<u8>,
}

#[derive(Default)]
struct Entry<S, V> {
    key: Key,
    scope: S,
    value: V,
    in_use: bool,
    /// Whether it is in the list of dirty cells.
    dirty: bool,
    /// Whether the store or a checkpoint has it, so that removing it takes a deletion.
    stored: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    InMemory,
    /// The cell is new, and should be filled from these bytes.
    InStore(Vec<u8>),
    Nowhere,
}

impl<S: Scope, V: Default> Table<S, V> {
    pub fn new(space: Space) -> Self {
        let (index, entries, free, dirty, hasher, stored_key) = Default::default();
        Self { space, index, entries, free, dirty, hasher, key_bytes: 0, stored_key }
    }

    /// Finds or makes the cell, and takes it to be about to change.
    #[inline]
    pub fn touch(&mut self, store: &Store, key: &[u8], scope: S) -> Result<(u32, Found)> {
        let (cell, added) = self.find_or_add(key, scope);
        self.mark_dirty(cell);
        if !added {
            return Ok((cell, Found::InMemory));
        }
        if store.spills_beyond().is_some()
            && let Some(bytes) = store.get(self.stored_key(cell))?
        {
            self.entries[cell as usize].stored = true;
            return Ok((cell, Found::InStore(bytes)));
        }
        Ok((cell, Found::Nowhere))
    }

    /// Brings the cells of these keys into the processor's cache.
    ///
    /// In a large table a lookup's time goes in cache misses. Here they come in short loops, where they overlap.
    pub fn prefetch<'a>(&self, keys: impl Iterator<Item = (&'a [u8], S)>) {
        self.prefetch_and(keys, |_, _| {});
    }

    /// Also visits the key and value of about those cells.
    pub fn prefetch_and<'a, 't>(
        &'t self,
        keys: impl Iterator<Item = (&'a [u8], S)>,
        mut visit: impl FnMut(&'t [u8], &'t V),
    ) {
        if self.index.len() <= CACHED_CELLS {
            return;
        }
        let mut hashes = keys.map(|(key, scope)| self.hash(key, scope));
        let mut group = [0; PREFETCHED_KEYS];
        while let count @ 1.. = group.iter_mut().zip(&mut hashes).map(|(place, hash)| *place = hash).count() {
            for place in &mut group[..count] {
                *place = self.index.find(widen(*place), |&(hash, _)| hash == *place).map_or(0, |&(_, cell)| cell);
            }
            self.prefetch_cells(&group[..count]);
            let entries = group[..count].iter().filter_map(|&cell| self.entries.get(cell as usize));
            entries.for_each(|entry| visit(&entry.key, &entry.value));
        }
    }

    /// The same for cells whose numbers are known.
    pub fn prefetch_cells(&self, cells: &[u32]) {
        let entries = cells.iter().filter_map(|&cell| self.entries.get(cell as usize));
        // An entry may lie across two cache lines.
        black_box(entries.fold(0, |all, it| {
            black_box(it.scope);
            all ^ it.key.first().copied().unwrap_or(0) ^ u8::from(it.dirty)
        }));
    }

    /// Takes in a cell from a snapshot. Returns its number if it must be filled now, as the store does not keep it.
    pub fn restore(&mut self, store: &mut Store, key: &[u8], scope: S, bytes: &[u8]) -> Result<Option<u32>> {
        write_key(&mut self.stored_key, self.space, key, scope);
        store.put_cell(&self.stored_key, bytes, Destination::Both)?;
        if store.spills_beyond().is_some() {
            return Ok(None);
        }
        let (cell, _) = self.find_or_add(key, scope);
        self.entries[cell as usize].stored = true;
        Ok(Some(cell))
    }

    /// `None` if the cell is not in use, as one from a guest may not be.
    #[inline]
    pub fn key(&self, cell: u32) -> Option<&[u8]> {
        self.entries.get(cell as usize).filter(|entry| entry.in_use).map(|entry| &*entry.key)
    }

    #[inline]
    pub fn value_mut(&mut self, cell: u32) -> &mut V {
        &mut self.entries[cell as usize].value
    }

    /// Deletes the cell's state.
    pub fn remove(&mut self, store: &mut Store, cell: u32) -> Result<()> {
        if self.key(cell).is_none() {
            return Ok(());
        }
        self.save(store, cell, &[], Destination::Both)?;
        let entry = &mut self.entries[cell as usize];
        let entry = std::mem::replace(entry, Entry { dirty: entry.dirty, ..Entry::default() });
        let hash = self.hash(&entry.key, entry.scope);
        if let Ok(found) = self.index.find_entry(widen(hash), |&(_, other)| other == cell) {
            found.remove();
        }
        self.key_bytes -= entry.key.heap_bytes();
        self.free.push(cell);
        Ok(())
    }

    /// The cells that have been touched since this was last called, in the order in which they lie in memory.
    fn take_dirty(&mut self) -> Vec<u32> {
        let mut cells = std::mem::take(&mut self.dirty);
        cells.sort_unstable();
        cells.retain(|&cell| {
            let entry = &mut self.entries[cell as usize];
            entry.dirty = false;
            entry.in_use
        });
        cells
    }

    /// All cells, by where they must be saved before [`Self::evict_all`].
    pub fn to_evict(&self) -> [(Vec<u32>, Destination); 2] {
        let (dirty, clean) = self.cells().partition(|&cell| self.entries[cell as usize].dirty);
        [(dirty, Destination::Both), (clean, Destination::Backend)]
    }

    /// The cells that a checkpoint must save: those that have changed, or all.
    pub fn take_for_checkpoint(&mut self, everything: bool) -> Vec<u32> {
        let dirty = self.take_dirty();
        if everything { self.cells().collect() } else { dirty }
    }

    fn cells(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.entries).filter(|(_, entry)| entry.in_use).map(|(cell, _)| cell)
    }

    /// Writes a cell that is in use to the store. No bytes are no state.
    pub fn save(&mut self, store: &mut Store, cell: u32, bytes: &[u8], to: Destination) -> Result<()> {
        let was_stored = std::mem::replace(&mut self.entries[cell as usize].stored, !bytes.is_empty());
        match bytes {
            [] if was_stored => store.delete(self.stored_key(cell)),
            [] => Ok(()),
            _ => store.put_cell(self.stored_key(cell), bytes, to),
        }
    }

    /// Empties the cache.
    pub fn evict_all(&mut self) {
        self.index.clear();
        self.entries.clear();
        self.free.clear();
        self.dirty.clear();
        self.key_bytes = 0;
    }

    /// What the cells in use take, leaving out what their values hold on the heap.
    pub fn bytes_in_use(&self) -> usize {
        self.index.len() * (size_of::<Entry<S, V>>() + 16) + self.key_bytes
    }

    pub fn cells_in_use(&self) -> usize {
        self.index.len()
    }

    /// As [`Self::bytes_in_use`], with the room that is kept for more.
    pub fn footprint(&self) -> usize {
        self.index.allocation_size()
            + self.entries.capacity() * size_of::<Entry<S, V>>()
            + (self.free.capacity() + self.dirty.capacity()) * size_of::<u32>()
            + self.key_bytes
    }

    #[inline]
    fn find_or_add(&mut self, key: &[u8], scope: S) -> (u32, bool) {
        let hash = self.hash(key, scope);
        let matches = |&(other, cell): &(u32, u32)| {
            other == hash
                && self.entries[cell as usize].scope == scope
                && compare(&self.entries[cell as usize].key, key).is_eq()
        };
        match self.index.entry(widen(hash), matches, |&(hash, _)| widen(hash)) {
            Occupied(found) => (found.get().1, false),
            Vacant(place) => {
                let cell = self.free.pop().unwrap_or_else(|| {
                    if self.entries.len() == self.entries.capacity() {
                        // Doubling would take up to half of the budget for nothing.
                        self.entries.reserve_exact(self.entries.len() / 8 + 16);
                    }
                    self.entries.push(Entry::default());
                    (self.entries.len() - 1) as u32
                });
                let entry = &mut self.entries[cell as usize];
                entry.key.assign(key);
                (entry.scope, entry.in_use) = (scope, true);
                self.key_bytes += entry.key.heap_bytes();
                place.insert((hash, cell));
                (cell, true)
            }
        }
    }

    #[inline]
    fn mark_dirty(&mut self, cell: u32) {
        if !std::mem::replace(&mut self.entries[cell as usize].dirty, true) {
            self.dirty.push(cell);
        }
    }

    fn stored_key(&mut self, cell: u32) -> &[u8] {
        let entry = &self.entries[cell as usize];
        write_key(&mut self.stored_key, self.space, &entry.key, entry.scope);
        &self.stored_key
    }

    #[inline]
    fn hash(&self, key: &[u8], scope: S) -> u32 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(key);
        scope.hash(&mut hasher);
        hasher.finish() as u32
    }
}

fn write_key(stored: &mut Vec<u8>, space: Space, key: &[u8], scope: impl Scope) {
    layout::start(stored, space, key);
    scope.write(stored);
}

/// A hash table takes bits from both ends of a hash.
#[inline]
pub(crate) fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_are_dense_and_reused() {
        let (mut table, mut store) = (Table::<(), ()>::new(Space::Cell), Store::in_memory());
        let key = |number: u32| number.to_string().repeat(number as usize % 20 + 1) + "|" + &number.to_string();
        for number in 0..1000 {
            assert_eq!(table.touch(&store, key(number).as_bytes(), ()).unwrap(), (number, Found::Nowhere));
        }
        table.remove(&mut store, 19).unwrap();
        assert_eq!(table.key(19), None);
        assert_eq!(table.touch(&store, key(999).as_bytes(), ()).unwrap(), (999, Found::InMemory));
        assert_eq!(table.touch(&store, b"new", ()).unwrap(), (19, Found::Nowhere));
        assert_eq!(table.key(19), Some(&b"new"[..]));
        assert_eq!(table.key(u32::MAX), None);
        assert_eq!(table.take_dirty(), Vec::from_iter(0..1000));
        assert_eq!(table.take_dirty(), []);
    }

    #[test]
    fn an_evicted_cell_comes_back_until_it_is_removed() {
        let (mut table, mut store) = (Table::<(), ()>::new(Space::Cell), Store::spilling_beyond(0));
        let (cell, _) = table.touch(&store, b"key", ()).unwrap();
        table.save(&mut store, cell, b"state", Destination::Both).unwrap();
        table.evict_all();
        assert_eq!(table.touch(&store, b"key", ()).unwrap(), (0, Found::InStore(b"state".to_vec())));
        table.remove(&mut store, 0).unwrap();
        assert_eq!(table.touch(&store, b"key", ()).unwrap(), (0, Found::Nowhere));
    }
}
