//! User code without keys.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use crate::graph::{Site, just_after};
use crate::runtime::input::{Input, Step, op};
use crate::runtime::output::{Inlet, Outlet};
use crate::runtime::{Operator, run_as, unexpected};
use crate::state::Registry;
use crate::{Context, Function, Record};

pub struct Apply<F: Function> {
    pub function: F,
    pub site: Rc<Site>,
    pub outlet: Rc<Outlet<F::Out>>,
    pub states: Registry,
    /// Decodes a value that came on a port.
    pub decode: fn(u8, &[u8]) -> F::In,
}

impl<F: Function> Apply<F> {
    #[inline]
    fn call(&mut self, time: i64, call: impl FnOnce(&mut F, &Context<F::Out>)) {
        call(&mut self.function, &Context { site: &self.site, outlet: &self.outlet, time, watermark: None });
    }

    fn call_between_records(&mut self, call: impl FnOnce(&mut F, &Context<F::Out>)) {
        self.call(just_after(self.site.clock().get()), call);
    }
}

impl<F: Function> Inlet<F::In> for RefCell<Apply<F>> {
    fn push(&self, record: F::In, time: i64) {
        let operator = &mut *self.borrow_mut();
        run_as(operator.site.id, || operator.call(time, |function, context| function.on_record(record, context)));
    }
}

impl<F: Function> Operator for Apply<F> {
    fn step(&mut self, step: Step, input: &Input) {
        if step.op != op::RECORD {
            unexpected(step);
        }
        let record = (self.decode)(step.port, input.value(step.value));
        self.call(step.time, |function, context| function.on_record(record, context));
    }

    fn restore(&mut self, state: u8, element: &[u8]) {
        self.states.restore(state, element);
    }

    fn checkpoint(&mut self, id: u64) {
        self.call_between_records(|function, context| function.on_checkpoint(id, context));
        self.states.checkpoint(self.site.id);
    }

    fn commit(&mut self, id: u64) {
        self.function.on_commit(id);
    }

    fn end(&mut self) {
        self.call_between_records(F::on_end);
    }
}

pub struct Closure<T, U, F>(F, PhantomData<fn(T) -> U>);

impl<T, U, F: FnMut(T, &Context<U>)> Closure<T, U, F> {
    pub fn new(function: F) -> Self {
        Self(function, PhantomData)
    }
}

impl<T: 'static, U: Record, F: FnMut(T, &Context<U>) + 'static> Function for Closure<T, U, F> {
    type In = T;
    type Out = U;

    #[inline]
    fn on_record(&mut self, record: T, context: &Context<U>) {
        (self.0)(record, context);
    }
}
