//! List and map states, stored element by element, since one key's can be large.

use std::ops::ControlFlow;

use tidemill_frame::BlobsBuf;

use crate::layout::{self, Space};
use crate::{Page, PageLimit, Result, Store};

/// One list or map of one key. Each stored value starts with the time at which it was written.
#[derive(Debug, Default)]
pub struct Elements {
    stored_key: Vec<u8>,
    prefix: usize,
    stored_value: Vec<u8>,
}

/// What was written at or before this time has expired.
#[derive(Clone, Copy, Debug)]
pub struct Expiry(Option<i64>);

impl Expiry {
    pub fn new(ttl: Option<i64>, now: i64) -> Self {
        Self(ttl.and_then(|ttl| now.checked_sub(ttl)))
    }

    fn unexpired(self, stored: &[u8]) -> Option<&[u8]> {
        let (written, value) = layout::element(stored)?;
        self.0.is_none_or(|expired| written > expired).then_some(value)
    }
}

/// From `from` up to, but not including, `to`. An empty bound is none.
#[derive(Clone, Copy, Debug)]
pub struct Range<'a> {
    pub from: &'a [u8],
    pub to: &'a [u8],
    pub reverse: bool,
}

impl Elements {
    /// Chooses the list or map that the other methods work on.
    pub fn of(&mut self, key: &[u8], state: u8) -> &mut Self {
        layout::start(&mut self.stored_key, Space::Element, key);
        self.stored_key.push(state);
        self.prefix = self.stored_key.len();
        self
    }

    /// Readies the processor's cache for these states of each of these keys.
    pub fn prefetch<'a>(store: &Store, keys: impl Iterator<Item = &'a [u8]>, states: &[u8]) {
        let (mut prefixes, mut elements) = (BlobsBuf::default(), Self::default());
        for key in keys {
            states.iter().for_each(|&state| _ = prefixes.push(&elements.of(key, state).stored_key));
        }
        store.prefetch(prefixes.view());
    }

    pub fn append(&mut self, store: &mut Store, value: &[u8], written: i64) -> Result<()> {
        let place = store.next_in_sequence();
        self.encode(&place, value, written);
        store.insert(&self.stored_key, &self.stored_value)
    }

    pub fn put(&mut self, store: &mut Store, key: &[u8], value: &[u8], written: i64) -> Result<()> {
        self.encode(key, value, written);
        store.put(&self.stored_key, &self.stored_value)
    }

    pub fn delete_expired(&mut self, store: &mut Store, expiry: Expiry) -> Result<()> {
        let prefix = self.stored_key(&[]);
        store.delete_where(prefix, &layout::after(prefix), &|stored| expiry.unexpired(stored).is_none())
    }

    pub fn remove(&mut self, store: &mut Store, key: &[u8]) -> Result<()> {
        store.delete(self.stored_key(key))
    }

    pub fn clear(&mut self, store: &mut Store) -> Result<()> {
        let prefix = self.stored_key(&[]);
        store.delete_where(prefix, &layout::after(prefix), &|_| true)
    }

    pub fn get(&mut self, store: &Store, key: &[u8], expiry: Expiry) -> Result<Option<Vec<u8>>> {
        Ok(store.get(self.stored_key(key))?.and_then(|mut stored| {
            let value_start = stored.len() - expiry.unexpired(&stored)?.len();
            stored.drain(..value_start);
            Some(stored)
        }))
    }

    pub fn scan(&mut self, store: &Store, range: Range<'_>, limit: PageLimit, expiry: Expiry) -> Result<Page> {
        let to = match range.to {
            [] => layout::after(self.stored_key(&[])),
            to => self.stored_key(to).to_vec(),
        };
        let mut page = Page::default();
        page.more = store.scan(self.stored_key(range.from), &to, range.reverse, |member, stored| {
            expiry.unexpired(stored).map_or(ControlFlow::Continue(()), |value| page.push(member, value, limit))
        })?;
        Ok(page)
    }

    fn encode(&mut self, key: &[u8], value: &[u8], written: i64) {
        self.stored_key(key);
        self.stored_value.clear();
        self.stored_value.extend_from_slice(&written.to_le_bytes());
        self.stored_value.extend_from_slice(value);
    }

    fn stored_key(&mut self, key: &[u8]) -> &[u8] {
        self.stored_key.truncate(self.prefix);
        self.stored_key.extend_from_slice(key);
        &self.stored_key
    }
}
