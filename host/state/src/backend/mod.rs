//! Where a store keeps its entries: in memory, or in RocksDB on the local disk.
//!
//! Either is only a working copy. What survives a crash is the runs of the last checkpoint, which both share.

#[cfg(any(test, feature = "rocksdb"))]
mod buffered;
mod memory;
#[cfg(feature = "rocksdb")]
mod rocks;
#[cfg(feature = "rocksdb")]
mod scratch;
#[cfg(test)]
mod tests;

use std::ops::ControlFlow;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tidemill_frame::Blobs;

pub(crate) use memory::Memory;

use crate::Result;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BackendKind {
    #[default]
    HashMap,
    RocksDb,
}

impl BackendKind {
    /// Fails if it was not compiled in.
    pub fn check_available(self) -> Result<()> {
        if self == Self::RocksDb && !cfg!(feature = "rocksdb") { Err(crate::Error::NoRocksDb) } else { Ok(()) }
    }
}

#[derive(Clone, Debug)]
pub struct BackendOptions {
    pub kind: BackendKind,
    /// For working files.
    pub scratch: PathBuf,
    /// The part of the slot's budget that this operator can count on.
    pub memory: usize,
}

pub(crate) type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> ControlFlow<()>;

/// Says whether an entry is to be deleted.
pub(crate) type Doomed<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<bool>;

/// Ranges are not empty, leave out `to`, and hold only keys with the [prefix](crate::layout::split_prefix) of `from`.
pub(crate) trait Backend: Send + Sync {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>>;

    /// Readies the processor's cache for keys with these prefixes.
    fn prefetch(&self, _prefixes: Blobs<'_>) {}

    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()>;

    /// Puts all the entries of another, which it leaves empty.
    #[cfg(any(test, feature = "rocksdb"))]
    fn take_all(&mut self, from: &mut Memory) -> Result<()> {
        from.drain(|key, value| self.put(key, value))
    }

    fn delete(&mut self, key: &[u8]) -> Result<()>;

    /// Visits each entry, without its key's prefix, until told to stop. Returns whether it was.
    fn scan(&self, from: &[u8], to: &[u8], reverse: bool, visit: Visit<'_>) -> Result<bool>;

    /// The same for all entries, in any order and with their whole keys.
    fn visit_all(&self, visit: Visit<'_>) -> Result<bool>;

    fn delete_where(&mut self, from: &[u8], to: &[u8], doomed: Doomed<'_>) -> Result<()>;

    /// False also if that would take long to find out.
    fn is_known_to_be_empty(&self) -> bool;

    /// Makes its caches fit an operator that has this much memory.
    fn shrink_to(&mut self, _memory: usize) -> Result<()> {
        Ok(())
    }

    fn footprint(&self) -> usize;

    fn bytes_on_disk(&self) -> usize {
        0
    }
}

pub(crate) fn open(options: &BackendOptions) -> Result<Box<dyn Backend>> {
    // A job that was killed may go on with the other backend.
    #[cfg(feature = "rocksdb")]
    scratch::sweep(&options.scratch);
    match options.kind {
        BackendKind::HashMap => Ok(Box::new(Memory::default())),
        #[cfg(feature = "rocksdb")]
        BackendKind::RocksDb => Ok(Box::new(buffered::Buffered::new(rocks::Rocks::open(options)?, options.memory))),
        #[cfg(not(feature = "rocksdb"))]
        BackendKind::RocksDb => Err(crate::Error::NoRocksDb),
    }
}
