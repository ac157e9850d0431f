//! A set of timers, earliest first. On a backend that spills, only the earliest are kept in memory.

mod agenda;

use std::cmp::Ordering;
use std::ops::ControlFlow;

use self::agenda::{Agenda, Waiting};
use crate::journal::Change;
use crate::layout::{self, Item, StoredKey};
use crate::small::Joined;
use crate::{Key, Result, Scope, Space, Store};

/// Of the operator's memory, for each set of timers.
const MEMORY_SHARE: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timer<S> {
    pub time: i64,
    pub key: Key,
    pub scope: S,
}

/// The order of their stored keys.
impl<S: Ord> Ord for Timer<S> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let by_key = || (self.key.len(), &self.key, &self.scope).cmp(&(other.key.len(), &other.key, &other.scope));
        self.time.cmp(&other.time).then_with(by_key)
    }
}

impl<S: Ord> PartialOrd for Timer<S> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

pub struct Timers<S> {
    space: Space,
    earliest: Agenda<S>,
    /// The timers from this one on are in the store, and only there.
    spilled_from: Option<Timer<S>>,
    /// No timer is earlier. It is asked for at every rise of the watermark.
    none_before: i64,
    stored_key: Vec<u8>,
}

impl<S: Scope> Timers<S> {
    pub fn new(space: Space) -> Self {
        let (earliest, stored_key) = Default::default();
        Self { space, earliest, spilled_from: None, none_before: i64::MAX, stored_key }
    }

    /// Setting one that is there does nothing.
    pub fn set(&mut self, store: &mut Store, time: i64, key: &[u8], scope: S) -> Result<()> {
        self.insert(store, time, key, scope, true)
    }

    /// Sets one that is known not to be there, which spares a search.
    #[inline]
    pub fn add(&mut self, store: &mut Store, time: i64, key: &[u8], scope: S) -> Result<()> {
        self.insert(store, time, key, scope, false)
    }

    #[inline]
    fn insert(&mut self, store: &mut Store, time: i64, key: &[u8], scope: S, unless_there: bool) -> Result<()> {
        self.none_before = self.none_before.min(time);
        if self.is_spilled(time, key, scope) {
            return store.put(self.stored_key(time, key, scope), &[]);
        }
        let Some(ticket) = self.earliest.add(time, key, scope, unless_there) else { return Ok(()) };
        if store.journal.is_some() {
            layout::timer(&mut self.stored_key, self.space, time, key, scope);
            *ticket = store.note(Change::Insert, &self.stored_key, &[])?;
        }
        if store.spills_beyond().is_some_and(|memory| self.footprint() > memory / MEMORY_SHARE) {
            self.spill(store)?;
        }
        Ok(())
    }

    pub fn delete(&mut self, store: &mut Store, time: i64, key: &[u8], scope: S) -> Result<()> {
        if self.is_spilled(time, key, scope) {
            return store.delete(self.stored_key(time, key, scope));
        }
        self.earliest.remove(time, key, scope).map_or(Ok(()), |timer| self.forget(store, time, &timer))
    }

    /// No timer is earlier than this, and `None` means that there are none.
    pub fn next_time(&self) -> Option<i64> {
        self.earliest.first_time().or(self.spilled_from.as_ref().map(|timer| timer.time))
    }

    /// About the first of those that [`Self::take_due`] would give.
    pub fn due(&self, time: i64) -> impl Iterator<Item = (&[u8], S)> {
        self.earliest.up_to(time).map(|timer| (&*timer.key, timer.scope))
    }

    pub fn is_empty(&self) -> bool {
        self.next_time().is_none()
    }

    /// Takes one of the earliest timers, if it is at or before `time`.
    #[inline]
    pub fn take_due(&mut self, store: &mut Store, time: i64) -> Result<Option<Timer<S>>> {
        if time < self.none_before { Ok(None) } else { self.take_earliest(store, time) }
    }

    /// Notes the timers in memory, for a snapshot that has no earlier one to build on.
    pub fn note_everything(&mut self, store: &mut Store) -> Result<()> {
        self.earliest.iter_mut().try_for_each(|(time, timer)| {
            layout::timer(&mut self.stored_key, self.space, time, &timer.key, timer.scope);
            // It may be of a journal that has been given up.
            timer.ticket = None;
            store.note(Change::Put, &self.stored_key, &[]).map(drop)
        })
    }

    pub fn footprint(&self) -> usize {
        self.earliest.footprint()
    }

    fn take_earliest(&mut self, store: &mut Store, until: i64) -> Result<Option<Timer<S>>> {
        if self.earliest.is_empty() {
            self.refill(store)?;
        }
        self.none_before = self.next_time().unwrap_or(i64::MAX);
        let Some((time, timer)) = (self.none_before <= until).then(|| self.earliest.pop()).flatten() else {
            return Ok(None);
        };
        self.forget(store, time, &timer)?;
        Ok(Some(Timer { time, key: timer.key, scope: timer.scope }))
    }

    #[inline]
    fn is_spilled(&self, time: i64, key: &[u8], scope: S) -> bool {
        self.spilled_from.as_ref().is_some_and(|from| Timer { time, key: Key::new(key), scope } >= *from)
    }

    /// Moves the later half to the store.
    fn spill(&mut self, store: &mut Store) -> Result<()> {
        let later = self.earliest.take_later_half();
        for timer in &later {
            store.backend().put(self.stored_key(timer.time, &timer.key, timer.scope), &[])?;
        }
        self.spilled_from = later.into_iter().next().or(self.spilled_from.take());
        Ok(())
    }

    /// Moves the earliest back from the store, until memory is half full.
    fn refill(&mut self, store: &mut Store) -> Result<()> {
        let Some(from) = self.spilled_from.take() else { return Ok(()) };
        let room = store.spills_beyond().unwrap_or(0) / MEMORY_SHARE / 2;
        let from = self.stored_key(from.time, &from.key, from.scope).to_vec();
        store.scan(&from, &[self.space as u8 + 1], false, |rest, _| {
            let stored = Joined::joined([&[self.space as u8], rest]);
            if let Some(StoredKey { key, item: Item::Timer { time, scope, .. } }) = StoredKey::parse(&stored) {
                let scope = S::read(scope).unwrap_or_default();
                if self.footprint() > room {
                    self.spilled_from = Some(Timer { time, key: Key::new(key), scope });
                    return ControlFlow::Break(());
                }
                self.earliest.add(time, key, scope, false);
            }
            ControlFlow::Continue(())
        })?;
        self.earliest.iter_mut().try_for_each(|(time, timer)| {
            layout::timer(&mut self.stored_key, self.space, time, &timer.key, timer.scope);
            store.backend().delete(&self.stored_key)
        })
    }

    #[inline]
    fn forget(&mut self, store: &mut Store, time: i64, timer: &Waiting<S>) -> Result<()> {
        let Some(journal) = &mut store.journal else { return Ok(()) };
        if !timer.ticket.is_some_and(|ticket| journal.withdraw(ticket)) {
            store.note(Change::Delete, self.stored_key(time, &timer.key, timer.scope), &[])?;
        }
        Ok(())
    }

    fn stored_key(&mut self, time: i64, key: &[u8], scope: S) -> &[u8] {
        layout::timer(&mut self.stored_key, self.space, time, key, scope);
        &self.stored_key
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::Window;

    #[test]
    fn spilling_changes_nothing_but_the_memory() {
        for (seed, memory) in [(1, 0), (2, 40_000), (3, 400_000)] {
            let (mut random, mut model) = (fastrand::Rng::with_seed(seed), BTreeSet::new());
            let (mut timers, mut store) = (Timers::new(Space::EventTimer), Store::spilling_beyond(memory));
            for round in 0..20_000 {
                let key = vec![random.u8(..3); random.usize(..3) * 20];
                let (time, scope) = (round / 20 + random.i64(-20..200), Window { start: random.i64(-1..1), end: 0 });
                let timer = Timer { time, key: Key::new(&key), scope };
                match random.u8(..20) {
                    0..12 => (timers.set(&mut store, time, &key, scope).unwrap(), model.insert(timer)).0,
                    12..19 => (timers.delete(&mut store, time, &key, scope).unwrap(), model.remove(&timer)).0,
                    _ => {
                        while let Some(due) = timers.take_due(&mut store, round / 20).unwrap() {
                            assert_eq!(Some(due), model.pop_first());
                        }
                        assert!(model.first().is_none_or(|next| next.time > round / 20));
                    }
                }
                assert!(timers.footprint() <= memory / MEMORY_SHARE + 500);
            }
            assert!(store.footprint() > 0);
            let rest = std::iter::from_fn(|| timers.take_due(&mut store, i64::MAX).unwrap());
            assert!(rest.eq(model));
            assert_eq!((timers.next_time(), store.footprint()), (None, 0));
        }
    }
}
