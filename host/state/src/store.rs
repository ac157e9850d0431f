//! An operator's ordered map of bytes, which notes each change for the next checkpoint.

use std::ops::ControlFlow;

use tidemill_frame::Blobs;

use crate::backend::{self, Backend, Memory};
use crate::journal::{Change, Ticket};
use crate::{BackendKind, BackendOptions, Journal, Result, Space};

/// A cell goes to the journal when it has changed, and to the backend only when it leaves memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    Journal,
    Backend,
    Both,
}

pub struct Store {
    backend: Box<dyn Backend>,
    /// The operator's memory, if cells and timers that do not fit in it can be put in the backend.
    spills_beyond: Option<usize>,
    /// Without checkpoints there is none.
    pub journal: Option<Journal>,
    /// Orders the rows and list elements that would otherwise have one key.
    pub sequence: u64,
}

impl Store {
    pub fn in_memory() -> Self {
        Self { backend: Box::new(Memory::default()), spills_beyond: None, journal: None, sequence: 0 }
    }

    pub fn open(options: &BackendOptions) -> Result<Self> {
        let spills_beyond = (options.kind == BackendKind::RocksDb).then_some(options.memory);
        Ok(Self { backend: backend::open(options)?, spills_beyond, ..Self::in_memory() })
    }

    /// Spills as RocksDB's does, so that the logic above it can be tested in any build.
    #[cfg(test)]
    pub(crate) fn spilling_beyond(memory: usize) -> Self {
        Self { spills_beyond: Some(memory), ..Self::in_memory() }
    }

    #[inline]
    pub fn spills_beyond(&self) -> Option<usize> {
        self.spills_beyond
    }

    pub fn footprint(&self) -> usize {
        self.backend.footprint()
    }

    /// The backend's. The journal counts its own.
    pub fn bytes_on_disk(&self) -> usize {
        self.backend.bytes_on_disk()
    }

    /// Adds an entry that is known not to be there, which lets a checkpoint forget it if it is soon deleted.
    pub fn insert(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.note(Change::Insert, key, value)?;
        self.backend.put(key, value)
    }

    /// A backend that does not spill has no use for cells, as they stay where they are.
    pub(crate) fn put_cell(&mut self, key: &[u8], value: &[u8], to: Destination) -> Result<()> {
        if to != Destination::Backend {
            self.note(Change::Put, key, value)?;
        }
        if to != Destination::Journal && self.spills_beyond.is_some() { self.backend.put(key, value) } else { Ok(()) }
    }

    pub fn is_known_to_be_empty(&self) -> bool {
        self.backend.is_known_to_be_empty()
    }

    /// Has a store that spills, and the caches in front of it, make do with less memory.
    pub fn shrink_to(&mut self, memory: usize) -> Result<()> {
        self.spills_beyond = self.spills_beyond.and(Some(memory));
        self.journal.iter_mut().for_each(|journal| journal.shrink_to(memory));
        self.backend.shrink_to(memory)
    }

    /// Notes all that the backend holds, for a snapshot that has no earlier one to build on.
    pub fn note_everything(&mut self) -> Result<()> {
        let (Some(journal), mut outcome) = (&mut self.journal, Ok(())) else { return Ok(()) };
        self.backend.visit_all(&mut |key, value| {
            if key[0] < Space::FIRST_TRANSIENT {
                outcome = journal.note(Change::Put, key, value).map(drop);
            }
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        outcome
    }

    pub(crate) fn next_in_sequence(&mut self) -> [u8; 8] {
        self.sequence += 1;
        self.sequence.to_be_bytes()
    }

    pub(crate) fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.backend.get(key)
    }

    pub(crate) fn prefetch(&self, prefixes: Blobs<'_>) {
        self.backend.prefetch(prefixes);
    }

    pub(crate) fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.note(Change::Put, key, value)?;
        self.backend.put(key, value)
    }

    pub(crate) fn delete(&mut self, key: &[u8]) -> Result<()> {
        self.note(Change::Delete, key, &[])?;
        self.backend.delete(key)
    }

    /// Deletes the entries from `from` up to `to` whose values are `doomed`.
    pub(crate) fn delete_where(&mut self, from: &[u8], to: &[u8], doomed: &dyn Fn(&[u8]) -> bool) -> Result<()> {
        if from >= to {
            return Ok(());
        }
        let journal = &mut self.journal;
        self.backend.delete_where(from, to, &mut |key, value| match (doomed(value), &mut *journal) {
            (true, Some(journal)) => journal.note(Change::Delete, key, &[]).map(|_| true),
            (goes, _) => Ok(goes),
        })
    }

    /// Visits the entries from `from` up to `to`, without their keys' prefix, until told to stop. Returns whether it was.
    pub(crate) fn scan(
        &self,
        from: &[u8],
        to: &[u8],
        reverse: bool,
        mut visit: impl FnMut(&[u8], &[u8]) -> ControlFlow<()>,
    ) -> Result<bool> {
        if from < to { self.backend.scan(from, to, reverse, &mut visit) } else { Ok(false) }
    }

    /// For moving an entry between memory and the backend, which is no change to the state.
    pub(crate) fn backend(&mut self) -> &mut dyn Backend {
        &mut *self.backend
    }

    /// For a change to what is kept outside the backend.
    #[inline]
    pub(crate) fn note(&mut self, change: Change, key: &[u8], value: &[u8]) -> Result<Option<Ticket>> {
        match &mut self.journal {
            Some(journal) if key[0] < Space::FIRST_TRANSIENT => journal.note(change, key, value).map(Some),
            _ => Ok(None),
        }
    }
}
