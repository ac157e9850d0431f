//! A map for each key. The host keeps it, entry by entry.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use super::Handle;
use super::pages::{Pages, successor};
use super::recent::Recent;
use crate::codec::{key, stored};
use crate::runtime::host;
use crate::runtime::report::{self, Entry};
use crate::{Key, Record};

/// An ordered map for each key, which is never loaded whole. Its methods act on the key of the record or timer being
/// handled.
///
/// Entries are in the natural order of their keys' values, whatever `K`'s own `Ord` says. Enums sort by name.
pub struct MapState<K, V> {
    handle: Handle,
    recent: RefCell<Recent>,
    /// For the entry at hand.
    bytes: RefCell<Vec<u8>>,
    entries: PhantomData<(K, V)>,
}

impl<K: Key, V: Record> MapState<K, V> {
    pub(super) fn new(handle: Handle) -> Self {
        Self { handle, recent: RefCell::default(), bytes: RefCell::default(), entries: PhantomData }
    }

    #[track_caller]
    fn read<T>(&self, key: &K, read: impl FnOnce(Option<&[u8]>) -> T) -> T {
        let (cell, bytes) = (self.handle.cell(), &mut *self.bytes.borrow_mut());
        bytes.clear();
        key::encode(key, bytes);
        let fetch = || host::get(cell, self.handle.place, bytes.clone(), self.handle.read_at());
        self.recent.borrow_mut().get((cell, bytes), self.handle.ttl.is_some(), fetch, read)
    }

    /// The value of an entry.
    #[track_caller]
    pub fn get(&self, key: &K) -> Option<V> {
        self.read(key, |bytes| bytes.map(stored::decode))
    }

    /// Whether there is such an entry.
    #[track_caller]
    pub fn contains_key(&self, key: &K) -> bool {
        self.read(key, |bytes| bytes.is_some())
    }

    /// Adds or replaces an entry.
    #[track_caller]
    pub fn insert(&mut self, key: &K, value: &V) {
        let (cell, bytes) = (self.handle.cell(), self.bytes.get_mut());
        bytes.clear();
        key::encode(key, bytes);
        let key_length = bytes.len();
        stored::encode(value, bytes);
        let (key, value) = bytes.split_at(key_length);
        self.recent.get_mut().note_change(cell, key, Some(value));
        report::add_pair(
            Entry::Put,
            self.handle.place,
            cell,
            self.handle.written_at(),
            |to| to.extend_from_slice(key),
            |to| to.extend_from_slice(value),
        );
    }

    /// Removes an entry, if it is there.
    #[track_caller]
    pub fn remove(&mut self, key: &K) {
        let (cell, key) = (self.handle.cell(), key::to_vec(key));
        self.recent.get_mut().note_change(cell, &key, None);
        report::add_pair(Entry::Remove, self.handle.place, cell, 0, |to| to.extend(&key), |_| {});
    }

    /// Removes all entries.
    #[track_caller]
    pub fn clear(&mut self) {
        self.recent.get_mut().note_clearing();
        report::add(Entry::Clear, self.handle.place, self.handle.cell(), 0);
    }

    /// All entries, in order.
    #[track_caller]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (K, V)> {
        self.range(..)
    }

    /// The entries in a range, in order. `range(..=key).next_back()` finds the last one at or before `key`.
    #[track_caller]
    pub fn range(&self, range: impl RangeBounds<K>) -> impl DoubleEndedIterator<Item = (K, V)> {
        let low = match range.start_bound().map(key::to_vec) {
            Bound::Included(key) => key,
            Bound::Excluded(key) => successor(key),
            Bound::Unbounded => Vec::new(),
        };
        let high = match range.end_bound().map(key::to_vec) {
            Bound::Included(key) => successor(key),
            Bound::Excluded(key) => key,
            Bound::Unbounded => Vec::new(),
        };
        report::flush();
        Pages::new(&self.handle, [low, high], |key, value| (key::decode(key), stored::decode(value)))
    }
}
