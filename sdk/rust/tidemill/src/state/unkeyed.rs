//! State that belongs to a subtask. It lives in the guest, and each checkpoint saves all of it.

use std::borrow::Borrow;
use std::cell::{Ref, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Serialize;

use super::Handle;
use crate::codec::stored;
use crate::runtime::report::{self, Entry};
use crate::{Key, Record};

/// A list for each subtask. When the parallelism changes, the elements of all the lists are dealt out again.
pub struct OperatorState<T>(pub(super) Rc<RefCell<Vec<T>>>);

impl<T: Record> OperatorState<T> {
    /// The elements.
    pub fn get(&self) -> impl std::ops::Deref<Target = Vec<T>> {
        RefCell::borrow(&self.0)
    }

    /// Adds an element at the end.
    pub fn push(&mut self, element: T) {
        self.0.borrow_mut().push(element);
    }

    /// Changes the list in place, and returns what `change` returns.
    pub fn update<R>(&mut self, change: impl FnOnce(&mut Vec<T>) -> R) -> R {
        change(&mut self.0.borrow_mut())
    }

    /// Empties the list and returns its elements.
    pub fn take(&mut self) -> Vec<T> {
        self.0.take()
    }
}

/// A map that all keys share. Every subtask has its own copy, so only `on_broadcast` may change it, and should do the
/// same in each.
pub struct BroadcastState<K, V> {
    pub(super) handle: Handle,
    pub(super) entries: Rc<RefCell<BTreeMap<K, V>>>,
}

impl<K: Key + Ord, V: Record> BroadcastState<K, V> {
    pub(super) fn new(handle: Handle) -> Self {
        Self { handle, entries: Rc::default() }
    }

    /// The value of an entry.
    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<impl std::ops::Deref<Target = V> + use<'_, K, V, Q>>
    where
        K: Borrow<Q>,
    {
        Ref::filter_map(RefCell::borrow(&self.entries), |entries| entries.get(key)).ok()
    }

    /// The whole map.
    pub fn entries(&self) -> impl std::ops::Deref<Target = BTreeMap<K, V>> {
        RefCell::borrow(&self.entries)
    }

    /// Adds or replaces an entry.
    #[track_caller]
    pub fn insert(&mut self, key: K, value: V) {
        self.change(|entries| entries.insert(key, value));
    }

    /// Removes an entry, if it is there.
    #[track_caller]
    pub fn remove(&mut self, key: &K) {
        self.change(|entries| entries.remove(key));
    }

    /// Removes all entries.
    #[track_caller]
    pub fn clear(&mut self) {
        self.change(BTreeMap::clear);
    }

    #[track_caller]
    fn change<R>(&mut self, change: impl FnOnce(&mut BTreeMap<K, V>) -> R) {
        assert!(self.handle.moment.get().cell.is_none(), "broadcast state can be changed only in `on_broadcast`");
        change(&mut self.entries.borrow_mut());
    }
}

/// An operator or broadcast state of any type.
pub(super) trait Elements {
    fn restore(&mut self, element: &[u8]);

    fn report(&self, operator: u32, state: u8);
}

impl<T: Record> Elements for Vec<T> {
    fn restore(&mut self, element: &[u8]) {
        self.push(stored::decode(element));
    }

    fn report(&self, operator: u32, state: u8) {
        report_each(self, operator, state);
    }
}

impl<K: Record + Ord, V: Record> Elements for BTreeMap<K, V> {
    fn restore(&mut self, element: &[u8]) {
        let (key, value) = stored::decode(element);
        self.insert(key, value);
    }

    fn report(&self, operator: u32, state: u8) {
        report_each(self, operator, state);
    }
}

fn report_each(elements: impl IntoIterator<Item: Serialize>, operator: u32, state: u8) {
    for element in elements {
        report::add_value(Entry::State, state, operator, 0, |bytes| stored::encode(&element, bytes));
    }
}
