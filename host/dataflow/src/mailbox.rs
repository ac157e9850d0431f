//! The one place where a task waits, so that an order reaches it whatever it was waiting for.

use std::sync::{Arc, OnceLock};
use std::task::Wake;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use tidemill_budget::cpu;
use tidemill_sandbox::Interrupt;

use crate::CheckpointOrder;
use crate::error::{Error, Result};
use crate::gauges::{Doing, Gauges};

#[derive(Default)]
pub(crate) struct Mailbox {
    orders: Mutex<Orders>,
    /// Of the work that the task does in the background.
    failure: OnceLock<String>,
    woken: Mutex<bool>,
    wakeup: Condvar,
    pub(crate) interrupt: Interrupt,
    pub(crate) gauges: Gauges,
}

#[derive(Clone, Debug)]
pub(crate) struct Orders {
    pub(crate) checkpoint: Option<Arc<CheckpointOrder>>,
    pub(crate) completed: u64,
    pub(crate) aborted: u64,
    pub(crate) drain: bool,
    pub(crate) finish: bool,
    /// The watermark of the slowest source that this one keeps pace with.
    pub(crate) slowest: i64,
}

impl Default for Orders {
    fn default() -> Self {
        Self { checkpoint: None, completed: 0, aborted: 0, drain: false, finish: false, slowest: i64::MIN }
    }
}

impl Orders {
    /// The checkpoint that is under way, if it is later than `taken`.
    pub(crate) fn checkpoint_after(&self, taken: u64) -> Option<Arc<CheckpointOrder>> {
        self.checkpoint.clone().filter(|order| order.number > taken.max(self.aborted))
    }
}

impl Mailbox {
    pub(crate) fn post(&self, change: impl FnOnce(&mut Orders)) {
        change(&mut self.orders.lock());
        self.notify();
    }

    pub(crate) fn cancel(&self) {
        self.interrupt.raise();
        self.gauges.cpu.release();
        self.notify();
    }

    pub(crate) fn fail(&self, cause: String) {
        self.failure.get_or_init(|| cause);
        self.notify();
    }

    pub(crate) fn check_cancelled(&self) -> Result<()> {
        if let Some(cause) = self.failure.get() {
            return Err(Error::failed(cause));
        }
        if self.interrupt.is_raised() { Err(Error::Cancelled) } else { Ok(()) }
    }

    pub(crate) fn orders(&self) -> Result<Orders> {
        self.give_way()?;
        Ok(self.orders.lock().clone())
    }

    /// Returns at once if anything has happened since it last returned.
    pub(crate) fn wait(&self, deadline: Option<Instant>) -> Result<()> {
        self.wait_while(Doing::WaitingForInput, deadline)
    }

    /// As [`Self::wait`], but the time counts as backpressure.
    pub(crate) fn wait_for_room(&self, deadline: Option<Instant>) -> Result<()> {
        self.wait_while(Doing::WaitingForRoom, deadline)
    }

    /// For long stretches of work in the host: waits if the slot has had its share of the CPU.
    pub(crate) fn give_way(&self) -> Result<()> {
        cpu::take_turn();
        self.check_cancelled()
    }

    fn wait_while(&self, doing: Doing, deadline: Option<Instant>) -> Result<()> {
        self.check_cancelled()?;
        if std::mem::take(&mut *self.woken.lock()) {
            return self.give_way();
        }
        cpu::away(|| {
            self.gauges.turn_to(Some(doing));
            let mut woken = self.woken.lock();
            match deadline {
                Some(deadline) => _ = self.wakeup.wait_while_until(&mut woken, |woken| !*woken, deadline),
                None => self.wakeup.wait_while(&mut woken, |woken| !*woken),
            }
            *woken = false;
            drop(woken);
            self.gauges.turn_to(Some(Doing::Work));
        });
        self.check_cancelled()
    }

    pub(crate) fn notify(&self) {
        *self.woken.lock() = true;
        self.wakeup.notify_one();
    }
}

impl Wake for Mailbox {
    fn wake(self: Arc<Self>) {
        self.notify();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.notify();
    }
}
