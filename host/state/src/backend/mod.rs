//! Where a store keeps its entries: in memory, or in RocksDB on the local disk.
//!
//! Either is only a working copy. What survives a crash is the runs of the last checkpoint, which both share.

mod memory;
#[cfg(feature = "rocksdb")]
mod rocks;
#[cfg(feature = "rocksdb")]
mod scratch;

use std::ops::ControlFlow;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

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

/// Ranges are not empty, and leave out `to`.
pub(crate) trait Backend: Send + Sync {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>>;

    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()>;

    fn delete(&mut self, key: &[u8]) -> Result<()>;

    /// Visits each entry until told to stop, and returns whether it was.
    fn scan(&self, from: &[u8], to: &[u8], reverse: bool, visit: Visit<'_>) -> Result<bool>;

    /// Deletes the entries whose values are `doomed`, and tells `deleted` their keys.
    fn delete_where(
        &mut self,
        from: &[u8],
        to: &[u8],
        doomed: &dyn Fn(&[u8]) -> bool,
        deleted: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()>;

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
        BackendKind::RocksDb => Ok(Box::new(rocks::Rocks::open(options)?)),
        #[cfg(not(feature = "rocksdb"))]
        BackendKind::RocksDb => Err(crate::Error::NoRocksDb),
    }
}
