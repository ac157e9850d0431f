//! The live sessions of one key.

use std::collections::VecDeque;
use std::ops::Range;

use tidemill_state::{Space, Window};

use super::tallies::Tally;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Session {
    pub(super) window: Window,
    /// The timestamp of the row that began it. Sessions only grow, so it always lies inside.
    pub(super) seed: i64,
    /// When its one timer is set for. That may be too early: moving it for every row would cost more.
    pub(super) timer: i64,
}

impl Session {
    pub(super) fn id(&self) -> Window {
        Window { start: self.seed, end: self.seed }
    }
}

/// In order. No two overlap or touch.
#[derive(Debug, Default)]
pub(super) struct Sessions(pub(super) VecDeque<Session>);

impl Sessions {
    /// The places of the sessions that overlap or touch `window`, and the window that they all make together.
    pub(super) fn touching(&self, window: Window) -> (Range<usize>, Window) {
        let first = self.0.partition_point(|session| session.window.end < window.start);
        let places = first..self.0.partition_point(|session| session.window.start <= window.end);
        let merged = self.0.range(places.clone()).fold(window, |merged, session| Window {
            start: merged.start.min(session.window.start),
            end: merged.end.max(session.window.end),
        });
        (places, merged)
    }

    pub(super) fn place_of(&self, id: Window) -> Option<usize> {
        let place = self.0.partition_point(|session| session.window.end < id.start);
        self.0.get(place).filter(|session| session.id() == id).map(|_| place)
    }

    /// Most keys have one session at a time.
    pub(super) fn insert(&mut self, place: usize, session: Session) {
        if self.0.is_empty() {
            self.0.reserve_exact(1);
        }
        self.0.insert(place, session);
    }
}

impl Tally for Sessions {
    const SPACE: Space = Space::Sessions;

    fn pack(&self, to: &mut Vec<u8>) {
        for &Session { window, seed, timer } in &self.0 {
            to.extend_from_slice([window.start, window.end, seed, timer].map(i64::to_le_bytes).as_flattened());
        }
    }

    fn unpack(bytes: &[u8]) -> Option<Self> {
        let (numbers, []) = bytes.as_chunks::<8>() else { return None };
        let (sessions, []) = numbers.as_chunks::<4>() else { return None };
        let session = |[start, end, seed, timer]: [i64; 4]| Session { window: Window { start, end }, seed, timer };
        Some(Self(sessions.iter().map(|numbers| session(numbers.map(i64::from_le_bytes))).collect()))
    }

    fn heap_bytes(&self) -> usize {
        // With the allocator's own header.
        self.0.capacity() * size_of::<Session>() + if self.0.capacity() > 0 { 16 } else { 0 }
    }
}
