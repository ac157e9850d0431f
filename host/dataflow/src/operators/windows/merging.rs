//! Session windows, which grow and merge as rows come.

use tidemill_state::Window;

use super::Windows;
use super::time::Time;
use crate::chain::Chain;
use crate::error::Result;
use crate::operators::Record;
use crate::operators::assigner::times;
use crate::operators::contents::Pane;
use crate::operators::sessions::{Session, Sessions};

impl Windows {
    pub(super) fn with_sessions<T>(
        &mut self,
        key: &[u8],
        act: impl FnOnce(&mut Self, &mut Sessions) -> Result<T>,
    ) -> Result<T> {
        let mut sessions = self.sessions.take(&self.contents.keyed.store, key)?;
        let outcome = act(self, &mut sessions.tally)?;
        match sessions.tally.0.is_empty() {
            true => self.sessions.discard(&mut self.contents.keyed.store, sessions)?,
            false => self.sessions.put_back(sessions),
        }
        Ok(outcome)
    }

    /// Returns whether a session took the row.
    pub(super) fn add_to_session(
        &mut self,
        chain: &mut Chain,
        sessions: &mut Sessions,
        gap: i64,
        record: Record<'_>,
    ) -> Result<bool> {
        let Record { key, timestamp, .. } = record;
        let (places, window) = sessions.touching(Window { start: timestamp, end: timestamp.saturating_add(gap) });
        if self.time.has_expired(window) {
            return Ok(false);
        }

        let timer = self.time.next_timer(window);
        if places.is_empty() {
            let session = Session { window, seed: timestamp, timer };
            sessions.insert(places.start, session);
            self.set_timer(timer, key, session.id())?;
        }
        let id = sessions.0[places.start].id();
        if places.len() > 1 {
            for later in sessions.0.drain(places.start + 1..places.end) {
                self.delete_timer(later.timer, key, later.id())?;
                self.contents.merge(chain, key, id, later.id())?;
            }
        }
        let session = &mut sessions.0[places.start];
        session.window = window;
        if timer < session.timer {
            self.delete_timer(std::mem::replace(&mut session.timer, timer), key, id)?;
            self.set_timer(timer, key, id)?;
        }

        let (pane, row) = (Pane { key, window, id }, self.contents.take(chain, record, timestamp)?);
        self.contents.add(chain, pane, row)?;
        if self.time.is_due(window) {
            self.contents.fire(chain, pane, Time::due(window), None)?;
        }
        Ok(true)
    }

    pub(super) fn on_session_timer(
        &mut self,
        chain: &mut Chain,
        sessions: &mut Sessions,
        mut pane: Pane<'_>,
        time: i64,
    ) -> Result<()> {
        let place = sessions.place_of(pane.id).expect("a timer is deleted with its session");
        pane.window = sessions.0[place].window;
        match self.ripen(chain, pane, time, times(pane.window))? {
            Some(next) => sessions.0[place].timer = next,
            None => _ = sessions.0.remove(place),
        }
        Ok(())
    }
}
