//! Shares the CPU equally among slots, however many threads each has.
//!
//! The operating system shares it among *threads*. So while the slots of several jobs want more cores than there are,
//! each slot is given a number of *turns* for every round, and a thread runs only while it holds one. A turn lapses with
//! its round, so a thread that blocks in a system call does not keep the rest of its slot waiting.

mod fairness;
mod thread;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use fairness::Load;
pub use thread::{away, inherit, run, stand_aside, take_turn, thread_time};

/// One for each process.
#[derive(Debug)]
pub struct Scheduler {
    cores: usize,
    slots: Mutex<Vec<(Weak<Slot>, Load)>>,
}

/// One slot's claim on the CPU. Clones share it.
#[derive(Clone, Debug)]
pub struct Share(Arc<Slot>);

/// The CPU time of one task's threads. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Meter(Arc<Reading>);

#[derive(Debug, Default)]
struct Reading {
    nanos: AtomicU64,
    released: AtomicBool,
}

#[derive(Debug)]
struct Slot {
    /// Changes only while `turns` is locked.
    round: AtomicU64,
    /// Since the round began.
    burned_nanos: AtomicU64,
    /// Whether a thread has asked for a turn since then.
    has_stirred: AtomicBool,
    turns: Mutex<Turns>,
}

/// Nobody waits while a turn is free.
#[derive(Debug)]
struct Turns {
    limit: usize,
    held: usize,
    waiting: VecDeque<Arc<Waiter>>,
}

#[derive(Debug)]
struct Waiter {
    meter: Meter,
    /// The round of the turn that it has been given.
    turn: OnceLock<u64>,
    wakeup: Condvar,
}

impl Scheduler {
    pub fn new(cores: usize) -> Self {
        Self { cores, slots: Mutex::default() }
    }

    /// Slots with the same `job` do not compete with each other.
    pub fn share(&self, job: u128) -> Share {
        let turns = Mutex::new(Turns { limit: usize::MAX, held: 0, waiting: VecDeque::new() });
        let (round, burned_nanos, has_stirred) = Default::default();
        let slot = Arc::new(Slot { round, burned_nanos, has_stirred, turns });
        self.slots.lock().push((Arc::downgrade(&slot), Load::of(job)));
        Share(slot)
    }

    pub fn is_in_use(&self) -> bool {
        self.slots.lock().iter().any(|(slot, _)| slot.strong_count() > 0)
    }

    /// Ends a round that has lasted `elapsed`, and gives out the turns of the next.
    pub fn next_round(&self, elapsed: Duration) {
        let (mut slots, mut live) = (self.slots.lock(), Vec::new());
        slots.retain_mut(|(slot, load)| {
            let Some(slot) = slot.upgrade() else { return false };
            if slot.has_stirred.swap(false, Relaxed) || !load.is_at_rest() {
                let burned = Duration::from_nanos(slot.burned_nanos.swap(0, Relaxed));
                load.observe(slot.threads_awake(), burned.div_duration_f64(elapsed));
                live.push((slot, *load));
            }
            true
        });
        let contest = fairness::contest(self.cores, live.iter().map(|&(_, load)| load));
        for (slot, load) in live {
            slot.begin_round(contest.map_or(usize::MAX, |contest| contest.turns(load)));
        }
    }
}

impl Meter {
    pub fn time(&self) -> Duration {
        Duration::from_nanos(self.0.nanos.load(Relaxed))
    }

    /// From the next round on its threads wait for no turn, so that a cancelled task can end.
    pub fn release(&self) {
        self.0.released.store(true, Relaxed);
    }

    fn is_released(&self) -> bool {
        self.0.released.load(Relaxed)
    }
}

impl Slot {
    fn threads_awake(&self) -> usize {
        let turns = self.turns.lock();
        turns.held + turns.waiting.len()
    }

    fn begin_round(&self, limit: usize) {
        let mut turns = self.turns.lock();
        let (round, Turns { held, waiting, .. }) = (self.round.fetch_add(1, Relaxed) + 1, &mut *turns);
        *held = 0;
        waiting.retain(|waiter| {
            let goes = *held < limit || waiter.meter.is_released();
            if goes {
                *held += 1;
                waiter.give(round);
            }
            !goes
        });
        turns.limit = limit;
    }

    /// Waits for a turn, and returns its round.
    fn take(&self, meter: &Meter) -> u64 {
        let mut turns = self.turns.lock();
        self.has_stirred.store(true, Relaxed);
        if turns.held < turns.limit || meter.is_released() {
            turns.held += 1;
            return self.round.load(Relaxed);
        }
        let waiter = Arc::new(Waiter { meter: meter.clone(), turn: OnceLock::new(), wakeup: Condvar::new() });
        turns.waiting.push_back(waiter.clone());
        loop {
            waiter.wakeup.wait(&mut turns);
            if let Some(&round) = waiter.turn.get() {
                return round;
            }
        }
    }

    fn give_back(&self, round: u64) {
        let mut turns = self.turns.lock();
        if round == self.round.load(Relaxed) {
            let is_wanted = turns.held <= turns.limit;
            match turns.waiting.pop_front_if(|_| is_wanted) {
                Some(next) => next.give(round),
                None => turns.held -= 1,
            }
        }
    }
}

impl Waiter {
    fn give(&self, round: u64) {
        self.turn.get_or_init(|| round);
        self.wakeup.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;
    use std::thread;

    use super::*;

    fn until(condition: impl Fn() -> bool) {
        while !condition() {
            thread::sleep(Duration::from_millis(1));
        }
    }

    #[test]
    fn a_turn_is_handed_on_when_its_thread_waits_and_lapses_when_it_blocks() {
        let (share, (ran, has_run)) = (Scheduler::new(1).share(1), channel());
        share.0.begin_round(1);
        thread::scope(|scope| {
            run(&share, &Meter::default(), || {
                let start = |name| {
                    let (share, ran) = (&share, &ran);
                    scope.spawn(move || run(share, &Meter::default(), || ran.send(name)));
                    until(|| share.0.turns.lock().waiting.len() == 1);
                };
                start("after a wait");
                assert!(has_run.try_recv().is_err());
                assert_eq!(away(|| has_run.recv()), Ok("after a wait"));

                start("in the next round");
                share.0.begin_round(1);
                assert_eq!(has_run.recv(), Ok("in the next round"));
            });
        });
        assert_eq!(share.0.threads_awake(), 0);
    }

    #[test]
    fn a_released_task_needs_no_turn() {
        let (share, meter) = (Scheduler::new(1).share(1), Meter::default());
        share.0.begin_round(0);
        thread::scope(|scope| {
            scope.spawn(|| run(&share, &meter, || {}));
            until(|| share.0.threads_awake() == 1);
            share.0.begin_round(0);
            assert_eq!(share.0.turns.lock().waiting.len(), 1);
            meter.release();
            share.0.begin_round(0);
        });
    }

    #[test]
    fn a_helper_thread_counts_for_its_task_and_sleep_does_not() {
        let (share, meter, burn) = (Scheduler::new(1).share(1), Meter::default(), Duration::from_millis(30));
        run(&share, &meter, || {
            thread::spawn(inherit(move || while thread_time() < burn {})).join().unwrap();
            thread::sleep(burn * 10);
        });
        assert!((burn * 9 / 10..burn * 5).contains(&meter.time()), "{:?}", meter.time());
    }
}
