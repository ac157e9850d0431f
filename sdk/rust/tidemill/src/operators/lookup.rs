//! Takes records back from the host, each with what a service has answered.

use std::marker::PhantomData;
use std::rc::Rc;

use crate::codec::trace::Type;
use crate::codec::typed::Column;
use crate::codec::{Error, flight, stored};
use crate::runtime::frame::Columns;
use crate::runtime::input::{Input, Step, op};
use crate::runtime::output::Outlet;
use crate::runtime::{Operator, unexpected};
use crate::{Failure, FailureKind, Record};

const FOUND: u8 = 0;
const NOTHING: u8 = 1;
const FAILED: u8 = 2;

pub struct Answered<T, A, U, F> {
    described: Type,
    combine: F,
    outlet: Rc<Outlet<U>>,
    /// Those of this call.
    answers: Vec<Option<Result<A, Failure>>>,
    records: PhantomData<fn(T)>,
}

impl<T, A, U, F: FnMut(T, Result<Option<A>, Failure>) -> U> Answered<T, A, U, F> {
    pub fn new(described: Type, combine: F, outlet: Rc<Outlet<U>>) -> Self {
        Self { described, combine, outlet, answers: Vec::new(), records: PhantomData }
    }
}

impl<T: Record, A: Record, U: Record, F: FnMut(T, Result<Option<A>, Failure>) -> U> Operator for Answered<T, A, U, F> {
    fn step(&mut self, step: Step, input: &Input) {
        let answer = match (step.op, step.port) {
            (op::TYPED, _) => {
                let column = Column::new(&self.described, &mut Columns::of(input.typed));
                self.answers = (0..step.value).map(|row| Some(column.read(row as usize).map_err(misfit))).collect();
                return;
            }
            (op::RECORD, FOUND) => self.answers[step.cell as usize].take().transpose(),
            (op::RECORD, NOTHING) => Ok(None),
            (op::RECORD, FAILED) => Err(stored::decode_json(input.key(step.key))),
            _ => unexpected(step),
        };
        self.outlet.emit((self.combine)(flight::decode(input.value(step.value)), answer), step.time);
    }
}

fn misfit(error: Error) -> Failure {
    let field = error.field().map(|field| format!("field {field}: ")).unwrap_or_default();
    let message = format!("the answer does not fit the job's type: {field}{error}");
    Failure { kind: FailureKind::BadAnswer, code: None, message }
}
