//! Runs a call into a guest until it ends, is interrupted or has gone too long without progress.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use futures::task::AtomicWaker;
use parking_lot::Mutex;
use tidemill_budget::cpu;

/// A guest's sleep is counted in pieces no longer than this, so that a suspension of the process is not taken for one.
const NAP: Duration = Duration::from_millis(200);

/// Stops a guest from another thread, whether it computes or sleeps. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<(AtomicBool, AtomicWaker)>);

impl Interrupt {
    pub fn raise(&self) {
        self.0.0.store(true, SeqCst);
        self.0.1.wake();
    }

    pub fn is_raised(&self) -> bool {
        self.0.0.load(SeqCst)
    }
}

/// It counts the thread's CPU time and the guest's own sleeps. Waiting for anything else is not the guest's doing.
pub(crate) struct Watchdog {
    pub(crate) limit: Duration,
    pub(crate) interrupt: Interrupt,
    stall: Mutex<Stall>,
}

/// The time since the last progress.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stall {
    /// The thread's time. It is first read an epoch later, which spares most calls a system call.
    began: Option<Duration>,
    pub(crate) computed: Duration,
    pub(crate) slept: Duration,
}

impl Watchdog {
    pub(crate) fn new(limit: Duration, interrupt: Interrupt) -> Self {
        Self { limit, interrupt, stall: Mutex::default() }
    }

    pub(crate) fn note_progress(&self) {
        *self.stall.lock() = Stall::default();
    }

    /// Is called on the guest's thread, once an epoch and after each nap.
    pub(crate) fn may_go_on(&self, slept: Duration) -> bool {
        let (now, mut stall) = (cpu::thread_time(), self.stall.lock());
        stall.computed = now.saturating_sub(*stall.began.get_or_insert(now));
        stall.slept += slept;
        drop(stall);
        self.overdue().is_none() && !self.interrupt.is_raised()
    }

    pub(crate) fn overdue(&self) -> Option<Stall> {
        Some(*self.stall.lock()).filter(|stall| stall.computed + stall.slept > self.limit)
    }

    /// `None` if the call was given up.
    pub(crate) fn drive<T>(&self, call: impl Future<Output = T>) -> Option<T> {
        self.note_progress();
        let (mut call, waker) = (pin!(call), Waker::from(Arc::new(Unpark(thread::current()))));
        self.interrupt.0.1.register(&waker);
        while !self.interrupt.is_raised() {
            if let Poll::Ready(outcome) = call.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Some(outcome).filter(|_| !self.interrupt.is_raised());
            }
            let slept = cpu::away(|| {
                let began = Instant::now();
                // The call may have used the thread's own parking, and with it the interrupt's wake-up.
                if !self.interrupt.is_raised() {
                    thread::park_timeout(NAP);
                }
                began.elapsed().min(NAP)
            });
            if !self.may_go_on(slept) {
                break;
            }
        }
        None
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
