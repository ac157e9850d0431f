//! Lists and maps for each key. The host keeps them, element by element.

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

/// A list for each key, which is never loaded whole. Its methods act on the key of the record or timer being handled.
pub struct ListState<T>(Handle, PhantomData<T>);

impl<T: Record> ListState<T> {
    pub(super) fn new(handle: Handle) -> Self {
        Self(handle, PhantomData)
    }

    /// Adds an element at the end.
    #[track_caller]
    pub fn push(&mut self, element: &T) {
        let write = |bytes: &mut _| stored::encode(element, bytes);
        report::add_value(Entry::Append, self.0.place, self.0.cell(), self.0.written_at(), write);
    }

    /// The elements, oldest first.
    #[track_caller]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = T> {
        Pages::new(&self.0, Default::default(), |_, element| stored::decode(element))
    }

    /// Removes all elements.
    #[track_caller]
    pub fn clear(&mut self) {
        report::add(Entry::Clear, self.0.place, self.0.cell(), 0);
    }
}

/// An ordered map for each key, which is never loaded whole. Its methods act on the key of the record or timer being
/// handled.
///
/// Entries are in the natural order of their keys' values, whatever `K`'s own `Ord` says. Enums sort by name.
pub struct MapState<K, V>(Handle, RefCell<Recent>, PhantomData<(K, V)>);

impl<K: Key, V: Record> MapState<K, V> {
    pub(super) fn new(handle: Handle) -> Self {
        Self(handle, RefCell::default(), PhantomData)
    }

    #[track_caller]
    fn read<T>(&self, key: &K, read: impl FnOnce(Option<&[u8]>) -> T) -> T {
        let (cell, key) = (self.0.cell(), key::to_vec(key));
        let fetch = || host::get(cell, self.0.place, key.clone(), self.0.read_at());
        self.1.borrow_mut().get((cell, &key), self.0.ttl.is_some(), fetch, read)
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
        let (cell, mut bytes) = (self.0.cell(), key::to_vec(key));
        let key_length = bytes.len();
        stored::encode(value, &mut bytes);
        let (key, value) = bytes.split_at(key_length);
        self.1.get_mut().note_change(cell, key, Some(value));
        report::add_pair(
            Entry::Put,
            self.0.place,
            cell,
            self.0.written_at(),
            |to| to.extend(key),
            |to| to.extend(value),
        );
    }

    /// Removes an entry, if it is there.
    #[track_caller]
    pub fn remove(&mut self, key: &K) {
        let (cell, key) = (self.0.cell(), key::to_vec(key));
        self.1.get_mut().note_change(cell, &key, None);
        report::add_pair(Entry::Remove, self.0.place, cell, 0, |to| to.extend(&key), |_| {});
    }

    /// Removes all entries.
    #[track_caller]
    pub fn clear(&mut self) {
        self.1.get_mut().note_clearing();
        report::add(Entry::Clear, self.0.place, self.0.cell(), 0);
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
        Pages::new(&self.0, [low, high], |key, value| (key::decode(key), stored::decode(value)))
    }
}
