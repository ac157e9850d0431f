//! What a function can do and ask while it runs.

use std::cell::{OnceCell, RefCell};
use std::marker::PhantomData;
use std::ops::Deref;

use crate::codec::key;
use crate::graph::Site;
use crate::operators::timers::{LocalTimers, Owner};
use crate::runtime::output::Outlet;
use crate::runtime::report::{self, Entry};
use crate::{Key, Record, Timer, Timestamp};

/// Names a further output of an operator: a function's own, a window's late rows, or a source's bad records.
///
/// [`Stream::side_output`](crate::Stream::side_output) reads it. What nobody reads is dropped.
pub struct SideOutput<T> {
    pub(crate) name: &'static str,
    records: PhantomData<fn(T)>,
}

impl<T> SideOutput<T> {
    /// A tag, whose name must be unique among the side outputs of an operator.
    pub const fn new(name: &'static str) -> Self {
        Self { name, records: PhantomData }
    }
}

impl<T> Clone for SideOutput<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for SideOutput<T> {}

/// Lets a function emit records of the type `U`, and tells it where and when it runs.
pub struct Context<'a, U> {
    pub(crate) site: &'a Site,
    pub(crate) outlet: &'a Outlet<U>,
    pub(crate) time: i64,
    /// If it is not the site's clock.
    pub(crate) watermark: Option<i64>,
}

impl<U: Record> Context<'_, U> {
    /// Sends a record downstream, with the current [timestamp](Self::timestamp).
    #[inline]
    pub fn emit(&self, record: U) {
        self.outlet.emit(record, self.time);
    }

    /// Sends a record to a side output.
    pub fn emit_to<T: Record>(&self, output: SideOutput<T>, record: T) {
        let mut record = Some(record);
        self.site.for_side_outputs(output, |_, outlet| {
            if let Some(record) = record.take() {
                outlet.emit(record, self.time);
            }
        });
    }

    /// The event time of the record, timer or window being handled, unless the stream has none.
    pub fn timestamp(&self) -> Option<Timestamp> {
        (self.time != i64::MIN).then_some(Timestamp(self.time))
    }

    /// The time up to which the input is taken to be complete.
    pub fn watermark(&self) -> Timestamp {
        Timestamp(self.watermark.unwrap_or_else(|| self.site.clock().get()))
    }

    /// The wall clock, as read at the start of the current batch.
    pub fn processing_time(&self) -> Timestamp {
        Timestamp(self.site.surroundings().now.get())
    }

    /// Which of the operator's subtasks this is, from 0.
    pub fn subtask(&self) -> u32 {
        self.site.surroundings().subtask
    }

    /// How many subtasks the operator has.
    pub fn parallelism(&self) -> u32 {
        self.site.surroundings().parallelism
    }
}

/// A [`Context`] with a key of the type `K`, and that key's timers.
pub struct KeyedContext<'a, K, U> {
    pub(crate) context: Context<'a, U>,
    pub(crate) owner: Owner,
    pub(crate) key_bytes: &'a [u8],
    pub(crate) key: OnceCell<K>,
    pub(crate) timers: &'a RefCell<LocalTimers>,
}

impl<K: Key, U> KeyedContext<'_, K, U> {
    /// The key of the record or timer being handled.
    pub fn key(&self) -> &K {
        self.key.get_or_init(|| key::decode(self.key_bytes))
    }

    /// Sets a timer for this key, unless it has that one. One at or behind the watermark fires at its next rise.
    pub fn set_timer(&self, timer: Timer) {
        self.timers.borrow_mut().set(self.owner, timer);
    }

    /// Deletes a timer of this key, if it has that one.
    pub fn delete_timer(&self, timer: Timer) {
        self.timers.borrow_mut().delete(self.owner, timer);
    }
}

impl<'a, K, U> Deref for KeyedContext<'a, K, U> {
    type Target = Context<'a, U>;

    fn deref(&self) -> &Self::Target {
        &self.context
    }
}

/// The [`Context`] of a broadcast record.
pub struct BroadcastContext<'a, U>(pub(crate) Context<'a, U>);

impl<U> BroadcastContext<'_, U> {
    /// Lets the keyed input in, if it was told to [wait](crate::BroadcastConnected::wait_until_ready).
    pub fn ready(&self) {
        report::add(Entry::Ready, 0, 0, 0);
    }
}

impl<'a, U> Deref for BroadcastContext<'a, U> {
    type Target = Context<'a, U>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
