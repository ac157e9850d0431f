//! The timers that may fire during one call. The host keeps all others.

use std::collections::BTreeMap;

use super::slot;
use crate::Timer;
use crate::runtime::input::Input;
use crate::runtime::report::{self, Entry};

/// A key as one call knows it: its cell, and its place among the frame's keys.
#[derive(Clone, Copy)]
pub struct Owner {
    pub cell: u32,
    pub key: u32,
}

const REMEMBERED: usize = 128;

#[derive(Default)]
pub struct LocalTimers {
    /// The place of the key, by time and cell.
    timers: BTreeMap<(i64, u32), u32>,
    domain: Option<u8>,
    until: i64,
    /// Some of those that have been reported as set, by their cell. Many functions set the same timer for each record.
    reported: Vec<Option<(u32, Timer)>>,
}

impl LocalTimers {
    pub fn lent_by(input: &Input) -> Self {
        let timers = input.timers().map(|(time, cell, key)| ((time, cell), key)).collect();
        Self { timers, domain: input.local_domain(), until: input.local_until(), reported: Vec::new() }
    }

    pub fn set(&mut self, owner: Owner, timer: Timer) {
        let entry = (timer.time().0, owner.cell);
        if self.domain == Some(timer.domain()) && (entry.0 <= self.until || self.timers.contains_key(&entry)) {
            self.timers.insert(entry, owner.key);
        } else if self.reported(owner).replace((owner.cell, timer)) != Some((owner.cell, timer)) {
            report::add(Entry::SetTimer, timer.domain(), owner.cell, entry.0);
        }
    }

    pub fn delete(&mut self, owner: Owner, timer: Timer) {
        if self.domain != Some(timer.domain()) || self.timers.remove(&(timer.time().0, owner.cell)).is_none() {
            *self.reported(owner) = None;
            report::add(Entry::DeleteTimer, timer.domain(), owner.cell, timer.time().0);
        }
    }

    #[inline]
    fn reported(&mut self, owner: Owner) -> &mut Option<(u32, Timer)> {
        slot(&mut self.reported, owner.cell % REMEMBERED as u32)
    }

    /// Takes the earliest timer that is of the same domain as `now` and not after it.
    pub fn take_due(&mut self, now: Timer) -> Option<(i64, Owner)> {
        let first = self.timers.first_entry().filter(|_| self.domain == Some(now.domain()))?;
        let (time, cell) = *first.key();
        (time <= now.time().0).then(|| (time, Owner { cell, key: first.remove() }))
    }

    pub fn give_back(self) {
        for (time, cell) in self.timers.into_keys() {
            report::add(Entry::SetTimer, self.domain.unwrap_or_default(), cell, time);
        }
    }
}
