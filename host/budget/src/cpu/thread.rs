//! What a thread does to stay within its slot's share. On a thread that works for no slot, none of it has any effect.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use super::{Meter, Share};

thread_local! {
    static WORKER: RefCell<Option<Worker>> = const { RefCell::new(None) };
}

struct Worker {
    share: Share,
    meter: Meter,
    /// The thread's time when it was last metered.
    metered: Duration,
    /// The round of the turn that it holds.
    turn: Option<u64>,
}

/// The CPU time that this thread has used.
pub fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// Does `work` on a slot's share. It must call [`take_turn`] every few milliseconds, unless it is [`away`].
pub fn run<T>(share: &Share, meter: &Meter, work: impl FnOnce() -> T) -> T {
    struct Leaving;
    impl Drop for Leaving {
        fn drop(&mut self) {
            WORKER.take().iter_mut().for_each(Worker::stand_aside);
        }
    }
    WORKER.set(Some(Worker { share: share.clone(), meter: meter.clone(), metered: thread_time(), turn: None }));
    let _leaving = Leaving;
    take_turn();
    work()
}

/// Makes work for a new thread count as this thread's does.
pub fn inherit<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let parent = WORKER.with_borrow(|worker| worker.as_ref().map(|it| (it.share.clone(), it.meter.clone())));
    move || match parent {
        Some((share, meter)) => run(&share, &meter, work),
        None => work(),
    }
}

/// May block, so no lock that another job needs may be held. Within a round it costs one atomic load.
#[inline]
pub fn take_turn() {
    WORKER.with_borrow_mut(|worker| {
        if let Some(worker) = worker.as_mut().filter(|it| it.turn != Some(it.share.0.round.load(Relaxed))) {
            // Without a turn it has been away, and was metered when it left.
            if worker.turn.is_some() {
                worker.meter();
            }
            worker.turn = Some(worker.share.0.take(&worker.meter));
        }
    });
}

/// Leaves the thread's turn to the rest of its slot while it waits, and then waits for another.
pub fn away<T>(wait: impl FnOnce() -> T) -> T {
    stand_aside();
    let outcome = wait();
    take_turn();
    outcome
}

/// The first half of [`away`], for a thread whose waits are a library's.
pub fn stand_aside() {
    WORKER.with_borrow_mut(|worker| worker.iter_mut().for_each(Worker::stand_aside));
}

impl Worker {
    fn meter(&mut self) {
        let now = thread_time();
        let nanos = now.saturating_sub(std::mem::replace(&mut self.metered, now)).as_nanos() as u64;
        self.meter.0.nanos.fetch_add(nanos, Relaxed);
        self.share.0.burned_nanos.fetch_add(nanos, Relaxed);
    }

    fn stand_aside(&mut self) {
        self.meter();
        if let Some(round) = self.turn.take() {
            self.share.0.give_back(round);
        }
    }
}
