//! A list for each key. The host keeps it element by element, but for its newest, which wait here as they are.
//!
//! Many lists are buffers that are read and cleared moments later. Their elements are then never encoded.

use std::cell::RefCell;
use std::rc::Rc;

use super::pages::Pages;
use super::{Handle, Slab};
use crate::Record;
use crate::codec::stored;
use crate::operators::slot;
use crate::runtime::report::{self, Entry};
use crate::runtime::{held_bytes, live_bytes};

/// A list for each key, which is never loaded whole. Its methods act on the key of the record or timer being handled.
pub struct ListState<T>(Handle, pub(super) Rc<RefCell<Tails<T>>>);

impl<T: Record> ListState<T> {
    pub(super) fn new(handle: Handle) -> Self {
        let (tails, holding, emptied) = Default::default();
        let tails = Tails { place: handle.place, tails, holding, emptied, least_bytes: usize::MAX, changed_in: None };
        Self(handle, Rc::new(RefCell::new(tails)))
    }

    /// Adds an element at the end.
    #[track_caller]
    pub fn push(&mut self, element: T) {
        let (cell, tails) = (self.0.cell(), &mut *self.1.borrow_mut());
        match self.0.ttl {
            // The host hides those that have expired.
            Some(_) => tails.send(cell, &element, self.0.written_at()),
            None => tails.hold(cell, element),
        }
    }

    /// The elements, oldest first.
    #[track_caller]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = T> {
        let (cell, tails) = (self.0.cell(), &mut *self.1.borrow_mut());
        let tail = slot(&mut tails.tails, cell);
        let mut earlier = (tail.host_has_any != Some(false)).then(|| {
            if tails.changed_in == Some(report::number()) {
                report::flush();
            }
            Pages::new(&self.0, Default::default(), |_, element| stored::decode(element))
        });
        if self.0.ttl.is_none() && tail.host_has_any.is_none() {
            tail.host_has_any = earlier.as_mut().map(Pages::has_any);
        }
        let held = move |place: usize| self.1.borrow().tails[cell as usize].elements[place].clone();
        earlier.into_iter().flatten().chain((0..tail.elements.len()).map(held))
    }

    /// Removes all elements.
    #[track_caller]
    pub fn clear(&mut self) {
        let (cell, tails) = (self.0.cell(), &mut *self.1.borrow_mut());
        let tail = slot(&mut tails.tails, cell);
        tail.elements = Vec::new();
        if tail.host_has_any.replace(false) != Some(false) {
            tails.changed_in = Some(report::number());
            report::add(Entry::Clear, tails.place, cell, 0);
        }
    }
}

pub(super) struct Tails<T> {
    place: u8,
    tails: Vec<Tail<T>>,
    /// Each cell that may hold elements, once.
    holding: Vec<u32>,
    /// Those whose elements have been sent in this call.
    emptied: Vec<u32>,
    /// The fewest live bytes that the guest has had since then.
    least_bytes: usize,
    /// The last report with a change to any of the lists.
    changed_in: Option<u32>,
}

struct Tail<T> {
    elements: Vec<T>,
    /// `None` if that is not known.
    host_has_any: Option<bool>,
    is_in_holding: bool,
}

impl<T> Default for Tail<T> {
    fn default() -> Self {
        Self { elements: Vec::new(), host_has_any: None, is_in_holding: false }
    }
}

impl<T: Record> Tails<T> {
    #[inline]
    fn hold(&mut self, cell: u32, element: T) {
        let tail = slot(&mut self.tails, cell);
        tail.elements.push(element);
        if !std::mem::replace(&mut tail.is_in_holding, true) {
            if self.holding.is_empty() {
                report::add(Entry::Holding, 0, 0, 0);
            }
            self.holding.push(cell);
        }
        self.least_bytes = self.least_bytes.min(live_bytes());
        if live_bytes() - self.least_bytes >= held_bytes() {
            self.flush();
        }
    }

    fn send(&mut self, cell: u32, element: &T, written: i64) {
        slot(&mut self.tails, cell).host_has_any = Some(true);
        self.changed_in = Some(report::number());
        report::add_value(Entry::Append, self.place, cell, written, |bytes| stored::encode(element, bytes));
    }
}

impl<T: Record> Slab for Tails<T> {
    fn holds(&self, cell: u32) -> bool {
        self.tails.get(cell as usize).is_some_and(|tail| !tail.elements.is_empty())
    }

    fn flush(&mut self) {
        for cell in std::mem::take(&mut self.holding) {
            let tail = &mut self.tails[cell as usize];
            tail.is_in_holding = false;
            let elements = std::mem::take(&mut tail.elements);
            self.emptied.extend((!elements.is_empty()).then_some(cell));
            elements.into_iter().for_each(|element| self.send(cell, &element, i64::MIN));
        }
        self.least_bytes = usize::MAX;
    }

    fn take_emptied(&mut self) -> Vec<u32> {
        std::mem::take(&mut self.emptied)
    }

    fn forget(&mut self, cell: u32) {
        if let Some(tail) = self.tails.get_mut(cell as usize) {
            tail.host_has_any = None;
        }
    }
}
