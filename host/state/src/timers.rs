//! A set of timers, earliest first.

use std::collections::BTreeSet;

use crate::{Key, Scope};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timer<S> {
    pub time: i64,
    pub key: Key,
    pub scope: S,
}

pub struct Timers<S> {
    timers: BTreeSet<Timer<S>>,
    /// No timer is earlier. It is asked for at every rise of the watermark.
    none_before: i64,
    key_bytes: usize,
}

impl<S> Default for Timers<S> {
    fn default() -> Self {
        Self { timers: BTreeSet::new(), none_before: i64::MAX, key_bytes: 0 }
    }
}

impl<S: Scope> Timers<S> {
    /// Setting one that is there does nothing.
    pub fn set(&mut self, time: i64, key: &[u8], scope: S) {
        let key = Key::new(key);
        let key_bytes = key.heap_bytes();
        if self.timers.insert(Timer { time, key, scope }) {
            self.key_bytes += key_bytes;
            self.none_before = self.none_before.min(time);
        }
    }

    pub fn delete(&mut self, time: i64, key: &[u8], scope: S) {
        if let Some(timer) = self.timers.take(&Timer { time, key: Key::new(key), scope }) {
            self.key_bytes -= timer.key.heap_bytes();
        }
    }

    pub fn earliest(&self) -> Option<i64> {
        self.timers.first().map(|timer| timer.time)
    }

    /// Takes the earliest timer, if it is at or before `time`.
    #[inline]
    pub fn take_due(&mut self, time: i64) -> Option<Timer<S>> {
        if time < self.none_before {
            return None;
        }
        self.none_before = self.earliest().unwrap_or(i64::MAX);
        if time < self.none_before {
            return None;
        }
        self.timers.pop_first().inspect(|timer| self.key_bytes -= timer.key.heap_bytes())
    }

    pub fn footprint(&self) -> usize {
        // Timers mostly come in order, which leaves a B-tree's nodes about half full.
        self.timers.len() * size_of::<Timer<S>>() * 2 + self.key_bytes
    }
}
