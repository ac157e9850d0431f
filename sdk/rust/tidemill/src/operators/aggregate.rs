//! Windows that keep one value.

use std::marker::PhantomData;
use std::rc::Rc;

use super::{Decoded, prefetch, slot};
use crate::codec::{flight, key, stored};
use crate::runtime::input::{Input, Step, op};
use crate::runtime::output::Outlet;
use crate::runtime::report::{self, Entry};
use crate::runtime::{Operator, unexpected};
use crate::{Aggregate, Key, Record, Window, Windowed};

/// How rows become a window's value.
pub trait Fold<T>: 'static {
    type Value: Record;
    const ANY_ORDER: bool;

    fn start(&self, row: &T) -> Self::Value;

    fn add(&self, value: &mut Self::Value, row: &T);

    fn merge(&self, earlier: Self::Value, later: Self::Value) -> Self::Value;
}

pub struct Aggregated<A>(pub PhantomData<A>);

impl<T, A: Aggregate<T>> Fold<T> for Aggregated<A> {
    type Value = A;
    const ANY_ORDER: bool = A::ANY_ORDER;

    fn start(&self, row: &T) -> A {
        let mut value = A::default();
        value.add(row);
        value
    }

    #[inline]
    fn add(&self, value: &mut A, row: &T) {
        value.add(row);
    }

    fn merge(&self, mut earlier: A, later: A) -> A {
        earlier.merge(later);
        earlier
    }
}

pub struct Counted;

impl<T> Fold<T> for Counted {
    type Value = u64;
    const ANY_ORDER: bool = true;

    fn start(&self, _: &T) -> u64 {
        1
    }

    fn add(&self, count: &mut u64, _: &T) {
        *count += 1;
    }

    fn merge(&self, earlier: u64, later: u64) -> u64 {
        earlier + later
    }
}

pub struct Reduced<F>(pub F);

impl<T: Record, F: Fn(&mut T, T) + 'static> Fold<T> for Reduced<F> {
    type Value = T;
    const ANY_ORDER: bool = false;

    fn start(&self, row: &T) -> T {
        row.clone()
    }

    fn add(&self, value: &mut T, row: &T) {
        (self.0)(value, row.clone());
    }

    fn merge(&self, mut earlier: T, later: T) -> T {
        (self.0)(&mut earlier, later);
        earlier
    }
}

pub struct Aggregating<K, T, F: Fold<T>> {
    fold: Rc<F>,
    values: Vec<Option<F::Value>>,
    row: Decoded<T>,
    outlet: Rc<Outlet<Windowed<K, F::Value>>>,
    late: Rc<Outlet<T>>,
}

impl<K: Key, T: Record, F: Fold<T>> Aggregating<K, T, F> {
    pub fn new(fold: Rc<F>, outlet: Rc<Outlet<Windowed<K, F::Value>>>, late: Rc<Outlet<T>>) -> Self {
        Self { fold, values: Vec::new(), row: Decoded::NONE, outlet, late }
    }

    fn add(&mut self, step: Step, bytes: &[u8]) {
        if flight::is_partial(bytes) {
            return self.merge(step.cell, flight::decode(bytes));
        }
        let row = self.row.get(step.value, || flight::decode(bytes));
        match slot(&mut self.values, step.cell) {
            Some(value) => self.fold.add(value, row),
            empty => *empty = Some(self.fold.start(row)),
        }
    }

    fn merge(&mut self, cell: u32, later: F::Value) {
        let value = slot(&mut self.values, cell);
        *value = Some(match value.take() {
            Some(earlier) => self.fold.merge(earlier, later),
            None => later,
        });
    }
}

impl<K: Key, T: Record, F: Fold<T>> Operator for Aggregating<K, T, F> {
    fn begin_call(&mut self, input: &Input) {
        prefetch(&self.values, input, Option::is_some);
    }

    fn step(&mut self, step: Step, input: &Input) {
        match step.op {
            op::RECORD => self.add(step, input.value(step.value)),
            op::MERGE => {
                if let Some(later) = slot(&mut self.values, step.value).take() {
                    self.merge(step.cell, later);
                }
            }
            op::FIRE => {
                let Window { start, end } = input.next_window();
                let held = slot(&mut self.values, step.cell);
                if let Some(value) = if step.port == 1 { held.take() } else { held.clone() } {
                    self.outlet.emit(Windowed { key: key::decode(input.key(step.key)), start, end, value }, step.time);
                }
            }
            op::FREE => *slot(&mut self.values, step.cell) = None,
            op::LATE => self.late.emit(flight::decode(input.value(step.value)), step.time),
            op::LOAD => *slot(&mut self.values, step.cell) = Some(stored::decode(input.saved(step.value))),
            op::SAVE => {
                let held = slot(&mut self.values, step.cell);
                if let Some(value) = held {
                    report::add_value(Entry::Value, 0, step.cell, i64::MIN, |bytes| stored::encode(value, bytes));
                }
                held.take_if(|_| step.port == 1);
            }
            _ => unexpected(step),
        }
    }

    fn end_call(&mut self) {
        self.row = Decoded::NONE;
    }
}
