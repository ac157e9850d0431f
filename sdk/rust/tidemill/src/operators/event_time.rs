//! Stamps records with their event time, and moves the watermark after each.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::codec::flight;
use crate::runtime::input::{Input, Step, op};
use crate::runtime::output::{Inlet, Outlet};
use crate::runtime::report::{self, Entry};
use crate::runtime::{Clock, Operator, run_as, unexpected};
use crate::{Record, Timestamp};

/// The host keeps one for each split, and loads it for each call.
#[derive(Default)]
pub struct EventClock {
    pub watermark: Clock,
    lag: i64,
    highest_before: Cell<i64>,
    highest: Cell<i64>,
    cap: Cell<i64>,
    limit: Cell<i64>,
    ahead: Cell<i64>,
}

impl EventClock {
    pub fn new(lag: i64) -> Rc<Self> {
        Rc::new(Self { lag, ..Self::default() })
    }

    pub fn begin_call(&self, [watermark, highest, cap, limit]: [i64; 4]) {
        self.watermark.set(watermark);
        self.highest_before.set(highest);
        self.highest.set(highest);
        self.cap.set(cap);
        self.limit.set(limit);
    }

    #[inline]
    fn observe(&self, time: i64) {
        if time > self.limit.get() {
            self.ahead.update(|count| count + 1);
        } else if time > self.highest.get() {
            self.highest.set(time);
            let allowed = time.saturating_sub(self.lag).saturating_sub(1).min(self.cap.get());
            self.watermark.update(|watermark| watermark.max(allowed));
        }
    }

    pub fn end_call(&self, place: u32) {
        if self.highest != self.highest_before {
            report::add(Entry::Highest, 0, place, self.highest.get());
        }
        if self.ahead.get() > 0 {
            report::add(Entry::Ahead, 0, place, self.ahead.take());
        }
    }
}

pub struct EventTime<T, F> {
    pub id: u32,
    pub time_of: F,
    pub clock: Rc<EventClock>,
    pub outlet: Rc<Outlet<T>>,
}

impl<T: Record, F: Fn(&T) -> Timestamp> EventTime<T, F> {
    #[inline]
    fn stamp(&self, record: T) {
        let time = (self.time_of)(&record).0;
        self.outlet.emit(record, time);
        self.clock.observe(time);
    }
}

impl<T: Record, F: Fn(&T) -> Timestamp> Inlet<T> for RefCell<EventTime<T, F>> {
    fn push(&self, record: T, _: i64) {
        let operator = self.borrow();
        run_as(operator.id, || operator.stamp(record));
    }
}

impl<T: Record, F: Fn(&T) -> Timestamp> Operator for EventTime<T, F> {
    fn step(&mut self, step: Step, input: &Input) {
        match step.op {
            op::RECORD => self.stamp(flight::decode(input.value(step.value))),
            _ => unexpected(step),
        }
    }
}
