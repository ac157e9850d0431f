//! The backend that keeps everything on the heap.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::{Backend, Visit};
use crate::Result;
use crate::small::{Small, allocation};

type StoredKey = Small<38>;

/// A B-tree's nodes are about two thirds full.
const ENTRY_BYTES: usize = size_of::<(StoredKey, Box<[u8]>)>() * 3 / 2;

#[derive(Default)]
pub(crate) struct Memory {
    entries: BTreeMap<StoredKey, Box<[u8]>>,
    bytes: usize,
}

fn cost(key: &StoredKey, value: &[u8]) -> usize {
    ENTRY_BYTES + key.heap_bytes() + allocation(value.len())
}

impl Backend for Memory {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.entries.get(key).map(|value| value.to_vec()))
    }

    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let key = StoredKey::new(key);
        let added = cost(&key, value);
        match self.entries.insert(key, value.into()) {
            Some(old) => self.bytes = self.bytes + allocation(value.len()) - allocation(old.len()),
            None => self.bytes += added,
        }
        Ok(())
    }

    fn delete(&mut self, key: &[u8]) -> Result<()> {
        self.bytes -= self.entries.remove_entry(key).map_or(0, |(key, value)| cost(&key, &value));
        Ok(())
    }

    fn scan(&self, from: &[u8], to: &[u8], reverse: bool, visit: Visit<'_>) -> Result<bool> {
        let mut range = self.entries.range::<[u8], _>((Bound::Included(from), Bound::Excluded(to)));
        let flow = match reverse {
            false => range.try_for_each(|(key, value)| visit(key, value)),
            true => range.rev().try_for_each(|(key, value)| visit(key, value)),
        };
        Ok(flow.is_break())
    }

    fn delete_where(
        &mut self,
        from: &[u8],
        to: &[u8],
        doomed: &dyn Fn(&[u8]) -> bool,
        deleted: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        for (key, value) in self.entries.extract_if(StoredKey::new(from)..StoredKey::new(to), |_, value| doomed(value))
        {
            self.bytes -= cost(&key, &value);
            deleted(&key)?;
        }
        Ok(())
    }

    fn footprint(&self) -> usize {
        self.bytes
    }

    fn is_known_to_be_empty(&self) -> bool {
        self.entries.is_empty()
    }
}
