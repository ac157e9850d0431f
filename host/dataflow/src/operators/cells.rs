//! Cells whose values are in the guest. On a backend that spills they are a cache, which is emptied when it is full.

use tidemill_state::layout::CellValue;
use tidemill_state::{Destination, Found, Scope, Space, Store, Table};

use crate::chain::{Access, Chain, Change, NoState};
use crate::error::{Error, Result};

/// Of the operator's memory. It is small because a guest's memory never shrinks, and is not all live.
const CACHE_SHARE: usize = 8;
/// Guesses for a guest that cannot tell what it holds. An interpreter's heap is several times its live values.
const GUESSED_BYTES_A_CELL: usize = 512;
const GUESSED_BYTES_A_BYTE_SENT: usize = 8;
/// Few enough that they stay in the processor's caches between being fetched ahead and being saved.
const CELLS_A_CALL: usize = 256;
const MAX_CELL_BYTES: usize = 64 << 20;

pub(super) struct Cells<S> {
    pub(super) table: Table<S, ()>,
    /// What the guest held, and had been sent, when the cache was last empty.
    baseline: Option<(u64, u64)>,
}

impl<S: Scope + Send> Cells<S> {
    pub(super) fn new() -> Self {
        Self { table: Table::new(Space::Cell), baseline: None }
    }

    /// Makes sure that the guest has the cell by the next step. Also returns whether it had no state.
    #[inline]
    pub(super) fn touch(&mut self, chain: &mut Chain, store: &Store, key: &[u8], scope: S) -> Result<(u32, bool)> {
        let (cell, found) = self.table.touch(store, key, scope)?;
        if let Found::InStore(bytes) = &found {
            load(chain, cell, bytes);
        }
        Ok((cell, matches!(found, Found::Nowhere)))
    }

    pub(super) fn restore(
        &mut self,
        chain: &mut Chain,
        store: &mut Store,
        key: &[u8],
        scope: S,
        bytes: &[u8],
    ) -> Result<()> {
        if let Some(cell) = self.table.restore(store, key, scope, bytes)? {
            load(chain, cell, bytes);
        }
        Ok(())
    }

    /// Notes for a checkpoint the cells that have changed, or all. There must be no steps waiting.
    pub(super) fn save(&mut self, chain: &mut Chain, store: &mut Store, everything: bool) -> Result<()> {
        let cells = self.table.take_for_checkpoint(everything);
        self.fetch(chain, store, &cells, Destination::Journal)
    }

    #[inline]
    pub(super) fn is_full(&mut self, chain: &Chain, store: &Store) -> bool {
        let Some(memory) = store.spills_beyond() else { return false };
        let (live, sent) = *self.baseline.get_or_insert((chain.live_bytes, chain.bytes_sent));
        let in_guest = match chain.live_bytes {
            0 => {
                let sent = (chain.bytes_sent - sent) as usize;
                self.table.cells_in_use() * GUESSED_BYTES_A_CELL + sent * GUESSED_BYTES_A_BYTE_SENT
            }
            now => now.saturating_sub(live) as usize,
        };
        in_guest.saturating_add(self.table.bytes_in_use()) > memory / CACHE_SHARE
    }

    /// There must be no steps waiting.
    #[inline]
    pub(super) fn evict_if_full(&mut self, chain: &mut Chain, store: &mut Store) -> Result<()> {
        if self.is_full(chain, store) {
            for (cells, to) in self.table.to_evict() {
                self.fetch(chain, store, &cells, to)?;
            }
            self.table.evict_all();
            self.baseline = Some((chain.live_bytes, chain.bytes_sent));
        }
        Ok(())
    }

    fn fetch(&mut self, chain: &mut Chain, store: &mut Store, cells: &[u32], to: Destination) -> Result<()> {
        for cells in cells.chunks(CELLS_A_CALL) {
            cells.iter().for_each(|&cell| chain.steps.save(cell, to != Destination::Journal));
            self.table.prefetch_cells(cells);
            let mut saving = Saving { table: &mut self.table, store, cells, bytes: Vec::new(), to };
            chain.call(&mut saving)?;
            saving.finish_until(None)?;
        }
        chain.call(&mut NoState).map(drop)
    }
}

fn load(chain: &mut Chain, cell: u32, bytes: &[u8]) {
    CellValue::all_of(bytes).for_each(|value| chain.steps.load(cell, value));
}

/// Gathers the values that the guest reports, which come cell by cell in the order in which they were asked for.
struct Saving<'a, S> {
    table: &'a mut Table<S, ()>,
    store: &'a mut Store,
    /// Those that have not been written. `bytes` is the first one's.
    cells: &'a [u32],
    bytes: Vec<u8>,
    to: Destination,
}

impl<S: Scope> Saving<'_, S> {
    fn finish_until(&mut self, next: Option<u32>) -> Result<()> {
        while let Some((&cell, rest)) = self.cells.split_first().filter(|&(&cell, _)| Some(cell) != next) {
            self.table.save(self.store, cell, &self.bytes, self.to)?;
            self.bytes.clear();
            self.cells = rest;
        }
        Ok(())
    }
}

impl<S: Scope + Send> Access for Saving<'_, S> {
    fn change(&mut self, cell: u32, change: Change<'_>) -> Result<()> {
        self.finish_until(Some(cell))?;
        let (Change::Value(value), false) = (change, self.cells.is_empty()) else {
            return Err(Error::malformed("it answered SAVE with something else than the values of those cells"));
        };
        if self.bytes.len() + value.value.len() > MAX_CELL_BYTES {
            let limit = MAX_CELL_BYTES >> 20;
            return Err(Error::failed(format!("one key's values take over {limit} MiB. Use a list or map state")));
        }
        value.append_to(&mut self.bytes);
        Ok(())
    }
}
