//! When windows are made, fired and forgotten. tests/conformance/README.md gives the rules.

use tidemill_graph::plan::{self, Assigner};
use tidemill_state::{Table, Timer, Timers, Window};

use super::assigner::{Grid, times};
use super::contents::{Contents, Pane};
use super::sessions::{Session, Sessions};
use super::{Head, LateRows, Record, StateMemory};
use crate::Task;
use crate::chain::{Chain, NoState};
use crate::error::Result;

const ALL_TIME: Window = Window { start: i64::MIN, end: i64::MAX };
/// About what the allocator takes for a session, in a list that may be half full.
const SESSION_BYTES: usize = 2 * size_of::<Session>();

pub(crate) struct Windows {
    shape: Shape,
    time: Time,
    contents: Contents,
    /// Each pane has one, for when it is next due or expires.
    timers: Timers<Window>,
    sessions: Table<(), Sessions>,
    live_sessions: usize,
    /// How many rows each key has had, for count windows.
    counts: Table<(), i64>,
    late: LateRows,
    memory: StateMemory,
}

#[derive(Clone, Copy)]
enum Shape {
    Time(Grid),
    /// A grid over each key's row numbers.
    Count(Grid),
    Session {
        gap: i64,
    },
    EndOfInput,
}

#[derive(Clone, Copy)]
struct Time {
    watermark: i64,
    lateness: i64,
}

impl Time {
    fn due(window: Window) -> i64 {
        window.end.saturating_sub(1)
    }

    fn expiry(self, window: Window) -> i64 {
        Self::due(window).saturating_add(self.lateness)
    }

    fn is_due(self, window: Window) -> bool {
        Self::due(window) <= self.watermark
    }

    fn has_expired(self, window: Window) -> bool {
        self.expiry(window) <= self.watermark
    }

    fn next_timer(self, window: Window) -> i64 {
        if self.is_due(window) { self.expiry(window) } else { Self::due(window) }
    }

    fn is_late(self, timestamp: i64) -> bool {
        timestamp.saturating_add(self.lateness) <= self.watermark
    }
}

impl Windows {
    pub(crate) fn new(task: &Task, spec: &plan::Window) -> Self {
        let shape = match spec.assigner {
            Assigner::Tumbling { size, offset } => Shape::Time(Grid::new(size, size, offset)),
            Assigner::Sliding { size, slide, offset } => Shape::Time(Grid::new(size, slide, offset)),
            // They end, not start, at the multiples of the slide.
            Assigner::Count { size, slide } => Shape::Count(Grid::new(size, slide, -size)),
            Assigner::Session { gap } => Shape::Session { gap },
            Assigner::EndOfInput {} => Shape::EndOfInput,
        };
        Self {
            shape,
            time: Time { watermark: i64::MIN, lateness: spec.lateness },
            contents: Contents::new(&spec.contents),
            timers: Timers::default(),
            sessions: Table::default(),
            live_sessions: 0,
            counts: Table::default(),
            late: LateRows::new(task),
            memory: StateMemory::new(task),
        }
    }

    /// Returns whether any window took the row.
    #[inline]
    fn add_by_time(&mut self, chain: &mut Chain, grid: Grid, record: Record<'_>) -> Result<bool> {
        let (time, mut taken) = (self.time, None);
        for window in grid.windows(record.timestamp).take_while(|&window| !time.has_expired(window)) {
            let row = match taken {
                Some(row) => row,
                None => *taken.insert(self.contents.take(chain, record, record.timestamp)?),
            };
            let pane = Pane::fixed(record.key, window);
            if self.contents.add(chain, pane, row)? {
                self.timers.set(time.next_timer(window), record.key, window);
            }
            if time.is_due(window) {
                self.contents.fire(chain, pane, Time::due(window), None)?;
            }
        }
        Ok(taken.is_some())
    }

    fn add_by_count(&mut self, chain: &mut Chain, grid: Grid, record: Record<'_>) -> Result<()> {
        let (cell, _) = self.counts.find_or_add(record.key, ());
        let count = self.counts.value_mut(cell);
        let position = std::mem::replace(count, *count + 1);
        let mut windows = grid.windows(position).peekable();
        if windows.peek().is_none() {
            return Ok(());
        }
        let row = self.contents.take(chain, record, position)?;
        for id in windows {
            let pane = Pane { key: record.key, window: Window { start: id.start.max(0), end: id.end }, id };
            self.contents.add(chain, pane, row)?;
            if id.end == position + 1 {
                self.contents.fire(chain, pane, record.timestamp, Some(grid.last_held_by(id)))?;
            }
        }
        Ok(())
    }

    /// Returns whether a session took the row.
    fn add_to_session(&mut self, chain: &mut Chain, gap: i64, record: Record<'_>) -> Result<bool> {
        let Record { key, timestamp, .. } = record;
        let (cell, new_key) = self.sessions.find_or_add(key, ());
        let sessions = self.sessions.value_mut(cell);
        let (places, window) = sessions.touching(Window { start: timestamp, end: timestamp.saturating_add(gap) });
        if self.time.has_expired(window) {
            if new_key {
                self.sessions.remove(cell);
            }
            return Ok(false);
        }

        let timer = self.time.next_timer(window);
        if places.is_empty() {
            let session = Session { window, seed: timestamp, timer };
            sessions.insert(places.start, session);
            self.live_sessions += 1;
            self.timers.set(timer, key, session.id());
        }
        let id = sessions.0[places.start].id();
        if places.len() > 1 {
            for later in sessions.0.drain(places.start + 1..places.end) {
                self.live_sessions -= 1;
                self.timers.delete(later.timer, key, later.id());
                self.contents.merge(chain, key, id, later.id())?;
            }
        }
        let session = &mut sessions.0[places.start];
        session.window = window;
        if timer < session.timer {
            self.timers.delete(std::mem::replace(&mut session.timer, timer), key, id);
            self.timers.set(timer, key, id);
        }

        let (pane, row) = (Pane { key, window, id }, self.contents.take(chain, record, timestamp)?);
        self.contents.add(chain, pane, row)?;
        if self.time.is_due(window) {
            self.contents.fire(chain, pane, Time::due(window), None)?;
        }
        Ok(true)
    }

    fn on_timer(&mut self, chain: &mut Chain, timer: &Timer<Window>) -> Result<()> {
        let pane = Pane::fixed(&timer.key, timer.scope);
        match self.shape {
            Shape::Time(grid) | Shape::Count(grid) => {
                self.ripen(chain, pane, timer.time, grid.last_held_by(pane.window)).map(drop)
            }
            Shape::EndOfInput => self.contents.fire(chain, pane, Time::due(ALL_TIME), Some(times(ALL_TIME))),
            Shape::Session { .. } => self.on_session_timer(chain, pane, timer.time),
        }
    }

    fn on_session_timer(&mut self, chain: &mut Chain, mut pane: Pane<'_>, time: i64) -> Result<()> {
        let (cell, _) = self.sessions.find_or_add(pane.key, ());
        let sessions = self.sessions.value_mut(cell);
        let place = sessions.place_of(pane.id).expect("a timer is deleted with its session");
        pane.window = sessions.0[place].window;
        let next = self.ripen(chain, pane, time, times(pane.window))?;
        let sessions = self.sessions.value_mut(cell);
        match next {
            Some(next) => sessions.0[place].timer = next,
            None => {
                sessions.0.remove(place);
                self.live_sessions -= 1;
                if sessions.0.is_empty() {
                    self.sessions.remove(cell);
                }
            }
        }
        Ok(())
    }

    /// Does what a pane's timer at `time` calls for. Returns the time of its next timer, unless it has expired.
    fn ripen(
        &mut self,
        chain: &mut Chain,
        pane: Pane<'_>,
        time: i64,
        own_rows: std::ops::RangeInclusive<i64>,
    ) -> Result<Option<i64>> {
        let (due, expiry) = (Time::due(pane.window), self.time.expiry(pane.window));
        match (time == due, time >= expiry) {
            (true, expired) => self.contents.fire(chain, pane, due, expired.then_some(own_rows))?,
            (false, true) => self.contents.discard(chain, pane, own_rows)?,
            (false, false) => {}
        }
        let next = [due, expiry].into_iter().find(|&next| next > time);
        if let Some(next) = next {
            self.timers.set(next, pane.key, pane.id);
        }
        Ok(next)
    }
}

impl Head for Windows {
    #[inline]
    fn record(&mut self, chain: &mut Chain, record: Record<'_>) -> Result<()> {
        let added = match self.shape {
            Shape::Time(grid) => self.add_by_time(chain, grid, record)?,
            Shape::Session { gap } => self.add_to_session(chain, gap, record)?,
            Shape::Count(grid) => return self.add_by_count(chain, grid, record),
            Shape::EndOfInput => {
                let row = self.contents.take(chain, record, record.timestamp)?;
                if self.contents.add(chain, Pane::fixed(record.key, ALL_TIME), row)? {
                    self.timers.set(i64::MAX, record.key, ALL_TIME);
                }
                true
            }
        };
        if !added && self.time.is_late(record.timestamp) {
            self.late.take(chain, record);
        }
        Ok(())
    }

    #[inline]
    fn advance(&mut self, chain: &mut Chain, watermark: i64) -> Result<()> {
        self.time.watermark = watermark;
        while let Some(timer) = self.timers.take_due(watermark) {
            self.on_timer(chain, &timer)?;
            if chain.steps.is_full() {
                self.run_steps(chain)?;
            }
        }
        chain.steps.set_clock(watermark);
        Ok(())
    }

    fn run_steps(&mut self, chain: &mut Chain) -> Result<()> {
        let sessions = self.sessions.footprint() + self.live_sessions * SESSION_BYTES;
        self.memory.charge(self.contents.footprint() + self.timers.footprint() + sessions + self.counts.footprint())?;
        chain.call(&mut NoState).map(drop)
    }
}
