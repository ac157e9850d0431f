//! Finds the keys that may hold expired state.
//!
//! Expired state is hidden from the job at once, by the SDK and by the store. This only frees its memory, within twice
//! its time to live. Sweeps fall on multiples of that time, so a busy key has at most two waiting.

use tidemill_graph::plan::{State, TimeDomain, Ttl};
use tidemill_state::{Key, Space, Store, Timers};

use crate::error::Result;

/// Event time and processing time.
#[derive(Clone, Copy, Debug)]
pub(super) struct Times {
    pub(super) event: i64,
    pub(super) processing: i64,
}

impl Times {
    pub(super) fn of(self, ttl: Ttl) -> i64 {
        match ttl.time {
            TimeDomain::Event => self.event,
            TimeDomain::Processing => self.processing,
        }
    }
}

pub(super) struct Sweeps {
    /// The operator's, each once.
    ttls: Vec<Ttl>,
    event: Timers<()>,
    processing: Timers<()>,
}

impl Sweeps {
    pub(super) fn new(states: &[State]) -> Self {
        let mut ttls = Vec::new();
        for ttl in states.iter().filter_map(|state| state.ttl) {
            ttls.extend((!ttls.contains(&ttl)).then_some(ttl));
        }
        Self { ttls, event: Timers::new(Space::EventSweep), processing: Timers::new(Space::ProcessingSweep) }
    }

    #[inline]
    pub(super) fn are_needed(&self) -> bool {
        !self.ttls.is_empty()
    }

    /// Any of the key's states may have been written, no later than `written`.
    pub(super) fn after_use(&mut self, store: &mut Store, key: &[u8], written: Times) -> Result<()> {
        (0..self.ttls.len()).try_for_each(|it| self.after_write(store, key, self.ttls[it], written.of(self.ttls[it])))
    }

    pub(super) fn after_write(&mut self, store: &mut Store, key: &[u8], ttl: Ttl, written: i64) -> Result<()> {
        let time = written.div_euclid(ttl.duration).saturating_add(2).saturating_mul(ttl.duration);
        let timers = if ttl.time == TimeDomain::Event { &mut self.event } else { &mut self.processing };
        Ok(timers.set(store, time, key, ())?)
    }

    pub(super) fn take_due(&mut self, store: &mut Store, now: Times) -> Result<Option<Key>> {
        let timer = match self.event.take_due(store, now.event)? {
            None => self.processing.take_due(store, now.processing)?,
            due => due,
        };
        Ok(timer.map(|timer| timer.key))
    }

    pub(super) fn next_processing_time(&self) -> Option<i64> {
        self.processing.next_time()
    }

    pub(super) fn footprint(&self) -> usize {
        self.event.footprint() + self.processing.footprint()
    }
}
