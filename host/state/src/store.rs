//! An ordered map of bytes, for the state that is not in cells.

use std::collections::BTreeMap;
use std::ops::{Bound, ControlFlow};

use tidemill_frame::BlobsBuf;

use crate::Result;
use crate::small::{Small, allocation};

type StoredKey = Small<38>;

/// A B-tree's nodes are about two thirds full.
const ENTRY_BYTES: usize = size_of::<(StoredKey, Box<[u8]>)>() * 3 / 2;

#[derive(Default)]
pub struct Store {
    entries: BTreeMap<StoredKey, Box<[u8]>>,
    bytes: usize,
    /// Orders the rows and list elements that would otherwise have one key.
    sequence: u64,
}

impl Store {
    pub fn footprint(&self) -> usize {
        self.bytes
    }

    pub(crate) fn next_in_sequence(&mut self) -> [u8; 8] {
        self.sequence += 1;
        self.sequence.to_be_bytes()
    }

    pub(crate) fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.entries.get(key).map(|value| value.to_vec()))
    }

    pub(crate) fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let key = StoredKey::new(key);
        let key_bytes = ENTRY_BYTES + key.heap_bytes();
        self.bytes += allocation(value.len());
        match self.entries.insert(key, value.into()) {
            Some(old) => self.bytes -= allocation(old.len()),
            None => self.bytes += key_bytes,
        }
        Ok(())
    }

    pub(crate) fn delete(&mut self, key: &[u8]) -> Result<()> {
        if let Some((key, value)) = self.entries.remove_entry(key) {
            self.bytes -= ENTRY_BYTES + key.heap_bytes() + allocation(value.len());
        }
        Ok(())
    }

    /// `to` is exclusive.
    pub(crate) fn delete_range(&mut self, from: &[u8], to: &[u8]) -> Result<()> {
        if from < to {
            for (key, value) in self.entries.extract_if(StoredKey::new(from)..StoredKey::new(to), |_, _| true) {
                self.bytes -= ENTRY_BYTES + key.heap_bytes() + allocation(value.len());
            }
        }
        Ok(())
    }

    /// Visits the entries from `from` up to `to` until told to stop, and returns whether it was.
    pub(crate) fn scan(
        &self,
        from: &[u8],
        to: &[u8],
        reverse: bool,
        mut visit: impl FnMut(&[u8], &[u8]) -> ControlFlow<()>,
    ) -> Result<bool> {
        if from >= to {
            return Ok(false);
        }
        let mut range = self.entries.range::<[u8], _>((Bound::Included(from), Bound::Excluded(to)));
        let flow = match reverse {
            false => range.try_for_each(|(key, value)| visit(key, value)),
            true => range.rev().try_for_each(|(key, value)| visit(key, value)),
        };
        Ok(flow.is_break())
    }
}

/// A bounded part of a scan.
#[derive(Debug, Default)]
pub struct Page {
    pub keys: BlobsBuf,
    pub values: BlobsBuf,
    /// Whether more may follow.
    pub more: bool,
}

/// The most entries in a page. It is also cut at a fixed number of bytes.
#[derive(Clone, Copy, Debug)]
pub struct PageLimit(pub usize);

impl Page {
    const BYTES: usize = 256 << 10;

    pub(crate) fn clear(&mut self) {
        self.keys.clear();
        self.values.clear();
    }

    /// Breaks, and leaves the entry out, if the page is full.
    pub(crate) fn push(&mut self, key: &[u8], value: &[u8], limit: PageLimit) -> ControlFlow<()> {
        if self.values.len() >= limit.0.max(1) || self.keys.data().len() + self.values.data().len() >= Self::BYTES {
            return ControlFlow::Break(());
        }
        self.keys.push(key);
        self.values.push(value);
        ControlFlow::Continue(())
    }

    pub fn to_frame(&self) -> Vec<u8> {
        let (mut frame, more) = (Vec::new(), [u8::from(self.more)]);
        let columns = [self.keys.ends(), self.keys.data(), self.values.ends(), self.values.data(), &more];
        tidemill_frame::write(&mut frame, &columns);
        frame
    }
}
