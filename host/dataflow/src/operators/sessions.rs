//! The live sessions of one key.

use std::collections::VecDeque;
use std::ops::Range;

use tidemill_state::Window;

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
