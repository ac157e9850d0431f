//! Operators whose rows the host stores: windows that see all their rows, and joins.

use std::marker::PhantomData;
use std::ops::Range;
use std::rc::Rc;

use super::Decoded;
use crate::codec::{key, stored};
use crate::graph::Site;
use crate::runtime::frame::Page;
use crate::runtime::input::{Input, Step, op};
use crate::runtime::output::Outlet;
use crate::runtime::{Operator, host, unexpected};
use crate::{Context, Key, Record, Window};

/// A window's rows, by timestamp and then by arrival; in a count window, by arrival alone.
///
/// They are read a page at a time, so a window may be larger than the job's memory.
pub struct Rows<'a, T> {
    input: &'a Input<'a>,
    /// `None` while the rows are those that came with the input.
    page: Option<Vec<u8>>,
    unread: Range<usize>,
    more: bool,
    rows: PhantomData<T>,
}

impl<T: Record> Iterator for Rows<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        while self.unread.is_empty() && self.more {
            let page = Page::of(self.page.insert(host::more_rows()));
            (self.unread, self.more) = (0..page.values.len(), page.more);
        }
        let place = self.unread.next()?;
        Some(stored::decode(match &self.page {
            Some(page) => Page::of(page).values.get(place),
            None => self.input.value(place as u32),
        }))
    }
}

pub struct AllRows<K, T, U, F> {
    pub function: F,
    pub site: Rc<Site>,
    pub outlet: Rc<Outlet<U>>,
    pub late: Rc<Outlet<T>>,
    pub keys: PhantomData<K>,
}

impl<K: Key, T: Record, U: Record, F: FnMut(K, Window, Rows<T>, &Context<U>)> Operator for AllRows<K, T, U, F> {
    fn step(&mut self, step: Step, input: &Input) {
        match step.op {
            op::ROWS => {
                let unread = step.value as usize..(step.value + step.cell) as usize;
                let rows = Rows { input, page: None, unread, more: step.port == 1, rows: PhantomData };
                let context = Context { site: &self.site, outlet: &self.outlet, time: step.time, watermark: None };
                (self.function)(key::decode(input.key(step.key)), input.next_window(), rows, &context);
            }
            op::LATE => self.late.emit(stored::decode(input.value(step.value)), step.time),
            _ => unexpected(step),
        }
    }
}

pub struct Pairs<A, B, U, F> {
    pub function: F,
    pub outlet: Rc<Outlet<U>>,
    pub late: (Rc<Outlet<A>>, Rc<Outlet<B>>),
    pub rows: (Decoded<A>, Decoded<B>),
}

impl<A: Record, B: Record, U: Record, F: FnMut(&A, &B) -> U> Operator for Pairs<A, B, U, F> {
    fn step(&mut self, step: Step, input: &Input) {
        match (step.op, step.port) {
            (op::PAIR, _) => {
                let left = self.rows.0.get(step.cell, || stored::decode(input.value(step.cell)));
                let right = self.rows.1.get(step.value, || stored::decode(input.value(step.value)));
                self.outlet.emit((self.function)(left, right), step.time);
            }
            (op::LATE, 0) => self.late.0.emit(stored::decode(input.value(step.value)), step.time),
            (op::LATE, 1) => self.late.1.emit(stored::decode(input.value(step.value)), step.time),
            _ => unexpected(step),
        }
    }

    fn end_call(&mut self) {
        self.rows = (Decoded::NONE, Decoded::NONE);
    }
}
