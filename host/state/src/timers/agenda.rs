//! The timers that are in memory, by their time.
//!
//! A window's timers share one time, and there may be millions. They are only appended, and leave in the opposite
//! order, so firing them walks through their cells as those lie in memory.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::Timer;
use crate::journal::Ticket;
use crate::small::compare;
use crate::table::widen;
use crate::{Key, Scope};

/// So few are searched one by one.
const MAX_UNINDEXED: usize = 8;
/// So few leave in the order of their keys, which makes a small job's output the same in every run.
const MAX_SORTED: usize = 256;

#[derive(Default)]
pub(super) struct Agenda<S> {
    /// None is empty.
    times: BTreeMap<i64, Moment<S>>,
    len: usize,
    crowds: usize,
    key_bytes: usize,
}

pub(super) struct Waiting<S> {
    pub(super) key: Key,
    pub(super) scope: S,
    /// The note of its insertion, since most are gone again before the next checkpoint.
    pub(super) ticket: Option<Ticket>,
}

enum Moment<S> {
    Alone(Waiting<S>),
    Crowd(Box<Crowd<S>>),
}

#[derive(Default)]
struct Crowd<S> {
    timers: Vec<Waiting<S>>,
    /// The hashes and places of the first of them. It catches up only when one is searched for.
    index: HashTable<(u32, u32)>,
    hasher: RandomState,
    is_sorted: bool,
}

impl<S: Scope> Agenda<S> {
    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn footprint(&self) -> usize {
        // Both a list that doubles and a B-tree that is filled in order are half full.
        self.len * 2 * size_of::<(i64, Waiting<S>)>() + self.crowds * 2 * size_of::<Crowd<S>>() + self.key_bytes
    }

    pub(super) fn first_time(&self) -> Option<i64> {
        self.times.first_key_value().map(|(&time, _)| time)
    }

    /// With `unless_there`, does nothing if it has the timer. Otherwise it must not have it.
    /// Returns the place for the ticket of a timer that was added.
    #[inline]
    pub(super) fn add(&mut self, time: i64, key: &[u8], scope: S, unless_there: bool) -> Option<&mut Option<Ticket>> {
        let new = || Waiting { key: Key::default(), scope, ticket: None };
        let moment = match self.times.entry(time) {
            Vacant(place) => place.insert(Moment::Alone(new())),
            Occupied(found) => {
                let moment = found.into_mut();
                if unless_there && moment.place_of(key, scope).is_some() {
                    return None;
                }
                self.crowds += usize::from(moment.push(new()));
                moment
            }
        };
        let added = moment.timers_mut().last_mut()?;
        added.key.assign(key);
        self.len += 1;
        self.key_bytes += added.key.heap_bytes();
        Some(&mut added.ticket)
    }

    pub(super) fn remove(&mut self, time: i64, key: &[u8], scope: S) -> Option<Waiting<S>> {
        let Occupied(mut found) = self.times.entry(time) else { return None };
        let place = found.get_mut().place_of(key, scope)?;
        let timer = match found.get_mut() {
            Moment::Crowd(crowd) if crowd.timers.len() > 1 => crowd.swap_remove(place),
            _ => found.remove().into_last(&mut self.crowds)?,
        };
        Some(self.count_out(timer))
    }

    /// Takes one of the earliest.
    #[inline]
    pub(super) fn pop(&mut self) -> Option<(i64, Waiting<S>)> {
        let mut first = self.times.first_entry()?;
        let time = *first.key();
        let timer = match first.get_mut() {
            Moment::Crowd(crowd) if crowd.timers.len() > 1 => crowd.pop(),
            _ => first.remove().into_last(&mut self.crowds)?,
        };
        Some((time, self.count_out(timer)))
    }

    /// Those up to `time`, about as [`Self::pop`] would give them.
    pub(super) fn up_to(&self, time: i64) -> impl Iterator<Item = &Waiting<S>> {
        self.times.range(..=time).flat_map(|(_, moment)| moment.timers().iter().rev())
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = (i64, &mut Waiting<S>)> {
        self.times.iter_mut().flat_map(|(&time, moment)| moment.timers_mut().iter_mut().map(move |timer| (time, timer)))
    }

    /// Takes the later half, in the order of their stored keys.
    pub(super) fn take_later_half(&mut self) -> Vec<Timer<S>> {
        let all = std::iter::from_fn(|| self.pop());
        let mut all: Vec<_> = all.map(|(time, it)| (Timer { time, key: it.key, scope: it.scope }, it.ticket)).collect();
        all.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        for (timer, ticket) in all.drain(..all.len() / 2) {
            self.add(timer.time, &timer.key, timer.scope, false).into_iter().for_each(|place| *place = ticket);
        }
        all.into_iter().map(|(timer, _)| timer).collect()
    }

    #[inline]
    fn count_out(&mut self, timer: Waiting<S>) -> Waiting<S> {
        self.len -= 1;
        self.key_bytes -= timer.key.heap_bytes();
        timer
    }
}

impl<S: Scope> Moment<S> {
    fn timers(&self) -> &[Waiting<S>] {
        match self {
            Self::Alone(timer) => std::slice::from_ref(timer),
            Self::Crowd(crowd) => &crowd.timers,
        }
    }

    #[inline]
    fn timers_mut(&mut self) -> &mut [Waiting<S>] {
        match self {
            Self::Alone(timer) => std::slice::from_mut(timer),
            Self::Crowd(crowd) => &mut crowd.timers,
        }
    }

    fn place_of(&mut self, key: &[u8], scope: S) -> Option<usize> {
        match self {
            Self::Crowd(crowd) if crowd.timers.len() > MAX_UNINDEXED => crowd.look_up(key, scope),
            few => few.timers().iter().position(|timer| timer.is(key, scope)),
        }
    }

    /// Returns whether that made it a crowd.
    #[inline]
    fn push(&mut self, timer: Waiting<S>) -> bool {
        if let Self::Crowd(crowd) = self {
            crowd.timers.push(timer);
            crowd.is_sorted = false;
            return false;
        }
        if let (Self::Alone(first), Self::Crowd(crowd)) = (std::mem::replace(self, Self::Crowd(Box::default())), self) {
            crowd.timers = vec![first, timer];
        }
        true
    }

    fn into_last(self, crowds: &mut usize) -> Option<Waiting<S>> {
        match self {
            Self::Alone(timer) => Some(timer),
            Self::Crowd(mut crowd) => {
                *crowds -= 1;
                crowd.timers.pop()
            }
        }
    }
}

impl<S: Scope> Crowd<S> {
    fn look_up(&mut self, key: &[u8], scope: S) -> Option<usize> {
        (self.index.len()..self.timers.len()).for_each(|place| self.enter(place));
        let hash = self.hash(key, scope);
        let matches = |&(other, place): &(u32, u32)| other == hash && self.timers[place as usize].is(key, scope);
        self.index.find(widen(hash), matches).map(|&(_, place)| place as usize)
    }

    #[inline]
    fn pop(&mut self) -> Waiting<S> {
        if !self.is_sorted && self.timers.len() <= MAX_SORTED {
            self.timers.sort_unstable_by(|one, other| other.rank().cmp(&one.rank()));
            (self.index, self.is_sorted) = (HashTable::new(), true);
        }
        self.swap_remove(self.timers.len() - 1)
    }

    #[inline]
    fn swap_remove(&mut self, place: usize) -> Waiting<S> {
        let (last, is_indexed) = (self.timers.len() - 1, place < self.index.len());
        if is_indexed {
            self.strike(place);
            self.strike(last);
        }
        let timer = self.timers.swap_remove(place);
        if place < last {
            self.is_sorted = false;
            if is_indexed {
                self.enter(place);
            }
        }
        if self.timers.len() <= self.timers.capacity() / 4 {
            self.timers.shrink_to(2 * self.timers.len());
            self.index.shrink_to_fit(|&(hash, _)| widen(hash));
        }
        timer
    }

    fn enter(&mut self, place: usize) {
        let hash = self.hash(&self.timers[place].key, self.timers[place].scope);
        self.index.insert_unique(widen(hash), (hash, place as u32), |&(hash, _)| widen(hash));
    }

    fn strike(&mut self, place: usize) {
        let hash = self.hash(&self.timers[place].key, self.timers[place].scope);
        if let Ok(found) = self.index.find_entry(widen(hash), |&(_, other)| other as usize == place) {
            found.remove();
        }
    }

    fn hash(&self, key: &[u8], scope: S) -> u32 {
        self.hasher.hash_one((key, scope)) as u32
    }
}

impl<S: Scope> Waiting<S> {
    #[inline]
    fn is(&self, key: &[u8], scope: S) -> bool {
        self.scope == scope && compare(&self.key, key).is_eq()
    }

    #[inline]
    fn rank(&self) -> (usize, &Key, S) {
        (self.key.len(), &self.key, self.scope)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_is_a_set_that_gives_the_earliest_first_however_crowded_a_time_is() {
        for (seed, times, keys) in [(1, 1, 12), (2, 3, 2_000), (3, 500, 5)] {
            let (mut random, mut agenda, mut model) =
                (fastrand::Rng::with_seed(seed), Agenda::<()>::default(), BTreeSet::new());
            for _ in 0..30_000 {
                let (time, number) = (random.i64(..) % times, random.u16(..keys));
                let key = number.to_be_bytes().repeat(1 + usize::from(number % 2) * 20);
                match random.u8(..10) {
                    0..6 => {
                        let unless_there = random.bool() || model.contains(&(time, key.clone()));
                        assert_eq!(agenda.add(time, &key, (), unless_there).is_some(), model.insert((time, key)));
                    }
                    6..9 => assert_eq!(agenda.remove(time, &key, ()).is_some(), model.remove(&(time, key))),
                    _ => {
                        let (earliest, popped) = (model.first().map(|it| it.0), agenda.pop());
                        assert_eq!(popped.as_ref().map(|it| it.0), earliest);
                        assert!(popped.is_none_or(|(time, timer)| model.remove(&(time, timer.key.to_vec()))));
                    }
                }
            }
            let left = std::iter::from_fn(|| agenda.pop()).map(|(time, timer)| (time, timer.key.to_vec()));
            assert_eq!(left.collect::<Vec<_>>().into_iter().collect::<BTreeSet<_>>(), model);
            assert_eq!(agenda.footprint(), 0);
        }
    }
}
