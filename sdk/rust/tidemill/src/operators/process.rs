//! Keyed user code, with state and timers.

use std::cell::{OnceCell, RefCell};
use std::marker::PhantomData;
use std::rc::Rc;

use super::timers::{LocalTimers, Owner};
use super::{prefetch, slot};
use crate::codec::flight;
use crate::graph::{Site, just_after};
use crate::runtime::input::{Input, Step, op};
use crate::runtime::output::Outlet;
use crate::runtime::report::{self, Entry};
use crate::runtime::{Operator, unexpected};
use crate::state::{Moment, Registry};
use crate::{
    BroadcastContext, BroadcastProcess, Context, Key, KeyedCoProcess, KeyedContext, KeyedProcess, Record, Timer,
    Timestamp, ValueState,
};

/// The three public traits for keyed functions, as one.
pub trait Logic: 'static {
    type Key: Key;
    type Out: Record;
    const BROADCAST_PORT: Option<u8> = None;

    fn on_keyed(&mut self, port: u8, bytes: &[u8], context: &KeyedContext<Self::Key, Self::Out>);

    fn on_broadcast(&mut self, _bytes: &[u8], _context: &BroadcastContext<Self::Out>) {}

    fn on_timer(&mut self, timer: Timer, context: &KeyedContext<Self::Key, Self::Out>);
}

pub struct OneInput<P>(pub P);

impl<P: KeyedProcess> Logic for OneInput<P> {
    type Key = P::Key;
    type Out = P::Out;

    fn on_keyed(&mut self, _: u8, bytes: &[u8], context: &KeyedContext<P::Key, P::Out>) {
        self.0.on_record(flight::decode(bytes), context);
    }

    fn on_timer(&mut self, timer: Timer, context: &KeyedContext<P::Key, P::Out>) {
        self.0.on_timer(timer, context);
    }
}

pub struct TwoInputs<P>(pub P);

impl<P: KeyedCoProcess> Logic for TwoInputs<P> {
    type Key = P::Key;
    type Out = P::Out;

    fn on_keyed(&mut self, port: u8, bytes: &[u8], context: &KeyedContext<P::Key, P::Out>) {
        match port {
            0 => self.0.on_left(flight::decode(bytes), context),
            _ => self.0.on_right(flight::decode(bytes), context),
        }
    }

    fn on_timer(&mut self, timer: Timer, context: &KeyedContext<P::Key, P::Out>) {
        self.0.on_timer(timer, context);
    }
}

pub struct WithBroadcast<P>(pub P);

impl<P: BroadcastProcess> Logic for WithBroadcast<P> {
    type Key = P::Key;
    type Out = P::Out;
    const BROADCAST_PORT: Option<u8> = Some(1);

    fn on_keyed(&mut self, _: u8, bytes: &[u8], context: &KeyedContext<P::Key, P::Out>) {
        self.0.on_record(flight::decode(bytes), context);
    }

    fn on_broadcast(&mut self, bytes: &[u8], context: &BroadcastContext<P::Out>) {
        self.0.on_broadcast(flight::decode(bytes), context);
    }

    fn on_timer(&mut self, timer: Timer, context: &KeyedContext<P::Key, P::Out>) {
        self.0.on_timer(timer, context);
    }
}

pub struct Reduce<K, T, F> {
    pub function: F,
    pub so_far: ValueState<T>,
    pub keys: PhantomData<K>,
}

impl<K: Key, T: Record, F: FnMut(&mut T, T) + 'static> KeyedProcess for Reduce<K, T, F> {
    type Key = K;
    type In = T;
    type Out = T;

    fn on_record(&mut self, record: T, context: &KeyedContext<K, T>) {
        let reduced = match self.so_far.take() {
            Some(mut so_far) => {
                (self.function)(&mut so_far, record);
                so_far
            }
            None => record,
        };
        self.so_far.set(reduced.clone());
        context.emit(reduced);
    }
}

pub struct Process<L: Logic> {
    logic: L,
    site: Rc<Site>,
    outlet: Rc<Outlet<L::Out>>,
    states: Registry,
    timers: RefCell<LocalTimers>,
    /// Ahead of the clock while the timers of a rise are firing.
    rising_to: i64,
    /// The cells that this call must release if they end up empty, and a mark on each.
    named: Vec<u32>,
    is_named: Vec<bool>,
}

impl<L: Logic> Process<L> {
    pub fn new(logic: L, site: Rc<Site>, outlet: Rc<Outlet<L::Out>>, states: Registry) -> Self {
        let timers = RefCell::default();
        Self { logic, site, outlet, states, timers, rising_to: i64::MIN, named: Vec::new(), is_named: Vec::new() }
    }

    fn watermark(&self) -> i64 {
        self.rising_to.max(self.site.clock().get())
    }

    fn name(&mut self, cell: u32) {
        if !std::mem::replace(slot(&mut self.is_named, cell), true) {
            self.named.push(cell);
        }
    }

    fn enter(&self, cell: Option<u32>, timestamp: i64, input: &Input) {
        self.states.moment.set(Moment { cell, timestamp, watermark: self.watermark(), now: input.now() });
    }

    fn call(
        &mut self,
        owner: Owner,
        time: i64,
        input: &Input,
        call: impl FnOnce(&mut L, &KeyedContext<L::Key, L::Out>),
    ) {
        self.enter(Some(owner.cell), time, input);
        let context = Context { site: &self.site, outlet: &self.outlet, time, watermark: Some(self.watermark()) };
        let (key_bytes, key) = (input.key(owner.key), OnceCell::new());
        call(&mut self.logic, &KeyedContext { context, owner, key_bytes, key, timers: &self.timers });
    }

    fn advance(&mut self, step: Step, input: &Input) {
        const LAST_OF_RISE: u8 = 0;
        const PROCESSING_TIME: u8 = 2;
        let in_processing_time = step.port == PROCESSING_TIME;
        let timer_at = |time| if in_processing_time { Timer::Processing(time) } else { Timer::Event(time) };
        if !in_processing_time {
            self.rising_to = step.time;
        }
        while let Some((time, owner)) = self.timers.get_mut().take_due(timer_at(Timestamp(step.time))) {
            let stamp = if in_processing_time { just_after(self.watermark()) } else { time };
            self.call(owner, stamp, input, |logic, context| logic.on_timer(timer_at(Timestamp(time)), context));
        }
        if step.port == LAST_OF_RISE {
            self.site.clock().set(step.time);
        }
    }
}

impl<L: Logic> Operator for Process<L> {
    fn begin_call(&mut self, input: &Input) {
        self.states.prefetch(input);
        prefetch(&self.is_named, input, |&is_named| is_named);
        self.timers.replace(LocalTimers::lent_by(input));
        input.timers().for_each(|(_, cell, _)| self.name(cell));
    }

    fn step(&mut self, step: Step, input: &Input) {
        match step.op {
            op::RECORD if Some(step.port) == L::BROADCAST_PORT => {
                self.enter(None, step.time, input);
                let watermark = Some(self.watermark());
                let context = Context { site: &self.site, outlet: &self.outlet, time: step.time, watermark };
                self.logic.on_broadcast(input.value(step.value), &BroadcastContext(context));
            }
            op::RECORD => {
                self.name(step.cell);
                let (owner, bytes) = (Owner { cell: step.cell, key: step.key }, input.value(step.value));
                self.call(owner, step.time, input, |logic, context| logic.on_keyed(step.port, bytes, context));
            }
            op::ADVANCE => self.advance(step, input),
            op::LOAD => self.states.load(step.port, step.cell, step.time, input.saved(step.value)),
            op::SAVE => {
                let evict = step.port == 1;
                self.states.save(step.cell, evict);
                *slot(&mut self.is_named, step.cell) &= !evict;
            }
            op::FLUSH => self.states.flush(),
            op::SWEEP => {
                self.name(step.cell);
                self.enter(Some(step.cell), i64::MIN, input);
                self.states.sweep(step.cell);
            }
            _ => unexpected(step),
        }
    }

    fn end_call(&mut self) {
        self.timers.take().give_back();
        self.states.take_emptied().into_iter().for_each(|cell| self.name(cell));
        for cell in self.named.drain(..) {
            if std::mem::take(&mut self.is_named[cell as usize]) && !self.states.holds(cell) {
                self.states.forget(cell);
                report::add(Entry::Release, 0, cell, 0);
            }
        }
    }

    fn restore(&mut self, state: u8, element: &[u8]) {
        self.states.restore(state, element);
    }

    fn checkpoint(&mut self, _: u64) {
        self.states.checkpoint(self.site.id);
    }
}
