//! What the host itself keeps for each key of a window operator: its sessions, or its count of rows.

use tidemill_state::{Destination, Found, Space, Store, Table};

use super::keyed::Restored;
use crate::error::Result;

/// Of the operator's memory.
const CACHE_SHARE: usize = 16;

pub(super) trait Tally: Default {
    const SPACE: Space;

    fn pack(&self, to: &mut Vec<u8>);
    fn unpack(bytes: &[u8]) -> Option<Self>;
    fn heap_bytes(&self) -> usize;
}

impl Tally for i64 {
    const SPACE: Space = Space::Count;

    fn pack(&self, to: &mut Vec<u8>) {
        to.extend_from_slice(&self.to_le_bytes());
    }

    fn unpack(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self::from_le_bytes)
    }

    fn heap_bytes(&self) -> usize {
        0
    }
}

pub(super) struct Tallies<T> {
    table: Table<(), T>,
    heap_bytes: usize,
}

/// A key's tally, out of the table until it is put back.
pub(super) struct Borrowed<T> {
    cell: u32,
    pub(super) tally: T,
}

impl<T: Tally> Tallies<T> {
    pub(super) fn new() -> Self {
        Self { table: Table::new(T::SPACE), heap_bytes: 0 }
    }

    /// Also returns what `read` finds in the tallies, with their keys.
    pub(super) fn prefetch<'a, R>(
        &self,
        keys: impl Iterator<Item = &'a [u8]>,
        read: impl Fn(&T) -> Option<R>,
    ) -> Vec<(&[u8], R)> {
        let mut found = Vec::new();
        self.table.prefetch_and(keys.map(|key| (key, ())), |key, tally| found.extend(read(tally).map(|it| (key, it))));
        found
    }

    pub(super) fn is_empty(&self) -> bool {
        self.table.cells_in_use() == 0
    }

    #[inline]
    pub(super) fn take(&mut self, store: &Store, key: &[u8]) -> Result<Borrowed<T>> {
        let (cell, found) = self.table.touch(store, key, ())?;
        let tally = std::mem::take(self.table.value_mut(cell));
        self.heap_bytes -= tally.heap_bytes();
        match found {
            Found::InStore(bytes) => Ok(Borrowed { cell, tally: T::unpack(&bytes).ok_or_else(Restored::foreign)? }),
            Found::InMemory | Found::Nowhere => Ok(Borrowed { cell, tally }),
        }
    }

    #[inline]
    pub(super) fn put_back(&mut self, Borrowed { cell, tally }: Borrowed<T>) {
        self.heap_bytes += tally.heap_bytes();
        *self.table.value_mut(cell) = tally;
    }

    pub(super) fn discard(&mut self, store: &mut Store, borrowed: Borrowed<T>) -> Result<()> {
        Ok(self.table.remove(store, borrowed.cell)?)
    }

    pub(super) fn restore(&mut self, store: &mut Store, key: &[u8], bytes: &[u8]) -> Result<()> {
        if let Some(cell) = self.table.restore(store, key, (), bytes)? {
            self.put_back(Borrowed { cell, tally: T::unpack(bytes).ok_or_else(Restored::foreign)? });
        }
        Ok(())
    }

    pub(super) fn save(&mut self, store: &mut Store, everything: bool) -> Result<()> {
        let cells = self.table.take_for_checkpoint(everything);
        self.write(store, &cells, Destination::Journal)
    }

    fn write(&mut self, store: &mut Store, cells: &[u32], to: Destination) -> Result<()> {
        let mut bytes = Vec::new();
        for &cell in cells {
            bytes.clear();
            self.table.value_mut(cell).pack(&mut bytes);
            self.table.save(store, cell, &bytes, to)?;
        }
        Ok(())
    }

    pub(super) fn is_full(&self, store: &Store) -> bool {
        store.spills_beyond().is_some_and(|memory| self.table.bytes_in_use() + self.heap_bytes > memory / CACHE_SHARE)
    }

    pub(super) fn evict_if_full(&mut self, store: &mut Store) -> Result<()> {
        if self.is_full(store) {
            for (cells, to) in self.table.to_evict() {
                self.write(store, &cells, to)?;
            }
            self.table.evict_all();
            self.heap_bytes = 0;
        }
        Ok(())
    }

    pub(super) fn footprint(&self) -> usize {
        self.table.footprint() + self.heap_bytes
    }
}
