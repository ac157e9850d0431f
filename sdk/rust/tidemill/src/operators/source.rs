//! Sources: those that the host reads, and those written in the job.

use std::rc::Rc;

use crate::codec::stored;
use crate::codec::trace::{self, Type};
use crate::codec::typed::Column;
use crate::runtime::frame::Columns;
use crate::runtime::input::{Input, Step, op};
use crate::runtime::output::Outlet;
use crate::runtime::report::{self, Entry};
use crate::runtime::{Operator, unexpected};
use crate::{BadRecord, Next, Record, Source};

pub struct Read<T> {
    pub records: Typed<T>,
    pub dead_letters: Option<Typed<BadRecord>>,
}

pub struct Typed<T> {
    pub described: Type,
    outlet: Rc<Outlet<T>>,
}

impl<T: Record> Typed<T> {
    pub fn new(outlet: Rc<Outlet<T>>) -> Self {
        Self { described: trace::type_of::<T>(), outlet }
    }

    fn emit(&self, frame: &[u8], count: u32) {
        let column = Column::new(&self.described, &mut Columns::of(frame));
        for row in 0..count {
            match column.read(row as usize) {
                Ok(record) => self.outlet.emit(record, i64::MIN),
                Err(error) => {
                    let field = |bytes: &mut Vec<u8>| bytes.extend(error.field().unwrap_or_default().bytes());
                    report::add_pair(Entry::Reject, 0, row, 0, field, |bytes| bytes.extend(error.to_string().bytes()));
                }
            }
        }
    }
}

impl<T: Record> Operator for Read<T> {
    fn step(&mut self, step: Step, input: &Input) {
        match (step.op, step.port, &self.dead_letters) {
            (op::TYPED, 0, _) => self.records.emit(input.typed, step.value),
            (op::TYPED, 1, Some(dead_letters)) => dead_letters.emit(input.typed, step.value),
            _ => unexpected(step),
        }
    }
}

pub struct Poll<S: Source> {
    pub source: S,
    pub outlet: Rc<Outlet<S::Out>>,
}

impl<S: Source> Operator for Poll<S> {
    fn step(&mut self, step: Step, input: &Input) {
        const MORE: u8 = 0;
        const WAIT: u8 = 1;
        const ENDED: u8 = 2;
        if step.op != op::POLL {
            unexpected(step);
        }
        let mut split = stored::decode_json(input.saved(step.value));
        let mut emitted = 0;
        let pause = (0..step.cell).find_map(|_| match self.source.next(&mut split) {
            Next::Record(record) => {
                self.outlet.emit(record, i64::MIN);
                emitted += 1;
                None
            }
            Next::Wait(pause) => Some((WAIT, pause.0.max(0))),
            Next::End => Some((ENDED, 0)),
        });
        let (status, wait) = pause.unwrap_or((MORE, 0));
        report::add_value(Entry::Split, status, emitted, wait, |bytes| stored::encode_json(&split, bytes));
    }
}

/// One split, whose position is the number of items taken.
pub struct Items<I> {
    items: I,
    taken: u64,
}

impl<I> Items<I> {
    pub fn new(items: I) -> Self {
        Self { items, taken: 0 }
    }
}

impl<I: Iterator<Item: Record> + 'static> Source for Items<I> {
    type Out = I::Item;
    type Split = u64;

    fn splits(&self) -> Vec<u64> {
        vec![0]
    }

    fn next(&mut self, position: &mut u64) -> Next<I::Item> {
        // After a restore the iterator is new, and the position is not.
        while self.taken < *position && self.items.next().is_some() {
            self.taken += 1;
        }
        let Some(item) = self.items.next() else { return Next::End };
        self.taken += 1;
        *position = self.taken;
        Next::Record(item)
    }
}
