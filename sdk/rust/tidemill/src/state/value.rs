//! One value for each key, kept in the guest.

use std::cell::RefCell;
use std::rc::Rc;

use super::{Handle, Slab};
use crate::Record;
use crate::codec::stored;
use crate::operators::{prefetch, slot};
use crate::runtime::input::Input;
use crate::runtime::report::{self, Entry};

/// One value for each key. Its methods act on the key of the record or timer being handled.
pub struct ValueState<T>(pub(super) Rc<RefCell<Values<T>>>);

impl<T: Record> ValueState<T> {
    pub(super) fn new(handle: Handle) -> Self {
        Self(Rc::new(RefCell::new(Values { handle, values: Vec::new(), written: Vec::new() })))
    }

    /// A copy of the value.
    #[track_caller]
    pub fn get(&self) -> Option<T> {
        self.0.borrow_mut().current().clone()
    }

    /// Replaces the value.
    #[track_caller]
    pub fn set(&mut self, value: T) {
        *self.0.borrow_mut().current_to_write() = Some(value);
    }

    /// Changes the value in place, starting from the default if there is none, and returns what `change` returns.
    #[track_caller]
    pub fn update<R>(&mut self, change: impl FnOnce(&mut T) -> R) -> R
    where
        T: Default,
    {
        change(self.0.borrow_mut().current_to_write().get_or_insert_default())
    }

    /// Removes the value and returns it.
    #[track_caller]
    pub fn take(&mut self) -> Option<T> {
        self.0.borrow_mut().current().take()
    }

    /// Removes the value. A key with no state and no timers takes no memory.
    #[track_caller]
    pub fn clear(&mut self) {
        self.take();
    }
}

pub(super) struct Values<T> {
    handle: Handle,
    values: Vec<Option<T>>,
    /// Empty unless the state has a TTL.
    written: Vec<i64>,
}

impl<T: Record> Values<T> {
    #[inline]
    #[track_caller]
    fn current(&mut self) -> &mut Option<T> {
        let cell = self.handle.cell();
        self.drop_if_expired(cell);
        slot(&mut self.values, cell)
    }

    #[inline]
    #[track_caller]
    fn current_to_write(&mut self) -> &mut Option<T> {
        let cell = self.handle.cell();
        self.drop_if_expired(cell);
        self.stamp(cell, self.handle.written_at())
    }

    #[inline]
    fn stamp(&mut self, cell: u32, written: i64) -> &mut Option<T> {
        if self.handle.ttl.is_some() {
            *slot(&mut self.written, cell) = written;
        }
        slot(&mut self.values, cell)
    }

    fn written(&self, cell: u32) -> i64 {
        self.written.get(cell as usize).copied().unwrap_or(i64::MIN)
    }
}

impl<T: Record> Slab for Values<T> {
    fn prefetch(&self, input: &Input) {
        prefetch(&self.values, input, Option::is_some);
        prefetch(&self.written, input, |&written| written < 0);
    }

    fn holds(&self, cell: u32) -> bool {
        self.values.get(cell as usize).is_some_and(Option::is_some)
    }

    fn load(&mut self, cell: u32, written: i64, bytes: &[u8]) {
        *self.stamp(cell, written) = Some(stored::decode(bytes));
    }

    fn save(&mut self, cell: u32, evict: bool) {
        let written = self.written(cell);
        let held = slot(&mut self.values, cell);
        if let Some(value) = held {
            report::add_value(Entry::Value, self.handle.place, cell, written, |bytes| stored::encode(value, bytes));
        }
        held.take_if(|_| evict);
    }

    #[inline]
    fn drop_if_expired(&mut self, cell: u32) {
        if self.handle.ttl.is_some_and(|ttl| self.written(cell).saturating_add(ttl.duration.0) <= self.handle.read_at())
        {
            *slot(&mut self.values, cell) = None;
        }
    }
}
