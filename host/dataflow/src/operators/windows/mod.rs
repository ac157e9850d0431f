//! When windows are made, fired and forgotten. tests/conformance/README.md gives the rules.

mod merging;
mod time;

use tidemill_graph::plan::{self, Assigner};
use tidemill_snapshot::OperatorRestore;
use tidemill_state::layout::Item;
use tidemill_state::{Partial, Space, Timer, Timers, Window};

use self::time::Time;
use super::assigner::{Grid, times};
use super::contents::{Contents, Pane};
use super::keyed::{KeyedState, Restored};
use super::sessions::{Session, Sessions};
use super::tallies::Tallies;
use super::{Head, LateRows, Record, keys_at};
use crate::Task;
use crate::chain::{Chain, NoState};
use crate::error::Result;
use crate::exchange::Records;

const ALL_TIME: Window = Window { start: i64::MIN, end: i64::MAX };
/// About what a pane's cell and timer take, without its key.
const PANE_BYTES: usize = 256;
const MAX_UNCHARGED: usize = 1 << 20;
/// Of each row.
const PREFETCHED_WINDOWS: usize = 8;

pub(crate) struct Windows {
    shape: Shape,
    time: Time,
    contents: Contents,
    /// Each pane has one, for when it is next due or expires.
    timers: Timers<Window>,
    sessions: Tallies<Sessions>,
    /// How many rows each key has had, for count windows.
    counts: Tallies<i64>,
    late: LateRows,
    uncharged: usize,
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

impl Windows {
    pub(crate) fn new(task: &Task, spec: &plan::Window) -> Result<Self> {
        let shape = match spec.assigner {
            Assigner::Tumbling { size, offset } => Shape::Time(Grid::new(size, size, offset)),
            Assigner::Sliding { size, slide, offset } => Shape::Time(Grid::new(size, slide, offset)),
            // They end, not start, at the multiples of the slide.
            Assigner::Count { size, slide } => Shape::Count(Grid::new(size, slide, -size)),
            Assigner::Session { gap } => Shape::Session { gap },
            Assigner::EndOfInput {} => Shape::EndOfInput,
        };
        Ok(Self {
            shape,
            time: Time { watermark: i64::MIN, lateness: spec.lateness },
            contents: Contents::new(&spec.contents, KeyedState::open(task)?),
            timers: Timers::new(Space::EventTimer),
            sessions: Tallies::new(),
            counts: Tallies::new(),
            late: LateRows::new(task),
            uncharged: 0,
        })
    }

    fn charge(&mut self) -> Result<()> {
        let tables = self.contents.aggregates.table.footprint() + self.sessions.footprint() + self.counts.footprint();
        self.contents.keyed.charge(tables + self.timers.footprint())
    }

    /// One row can make thousands of panes, each with a copy of its key, so they cannot wait for the end of the batch.
    #[inline]
    fn count_pane(&mut self, key: &[u8]) -> Result<()> {
        self.uncharged += PANE_BYTES + 2 * key.len();
        if self.uncharged < MAX_UNCHARGED {
            return Ok(());
        }
        self.uncharged = 0;
        self.charge()
    }

    /// For a pane that has none, unless it holds rows: whether such a pane is new is not known.
    #[inline]
    fn set_timer(&mut self, time: i64, key: &[u8], id: Window) -> Result<()> {
        let set = if self.contents.holds_rows() { Timers::set } else { Timers::add };
        Ok(set(&mut self.timers, &mut self.contents.keyed.store, time, key, id)?)
    }

    fn delete_timer(&mut self, time: i64, key: &[u8], id: Window) -> Result<()> {
        Ok(self.timers.delete(&mut self.contents.keyed.store, time, key, id)?)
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
                self.set_timer(time.next_timer(window), record.key, window)?;
                self.count_pane(record.key)?;
            }
            if time.is_due(window) {
                self.contents.fire(chain, pane, Time::due(window), None)?;
            }
        }
        Ok(taken.is_some())
    }

    fn add_by_count(&mut self, chain: &mut Chain, grid: Grid, record: Record<'_>) -> Result<()> {
        let mut count = self.counts.take(&self.contents.keyed.store, record.key)?;
        let position = count.tally;
        count.tally += 1;
        self.counts.put_back(count);
        let mut windows = grid.windows(position).peekable();
        if windows.peek().is_none() {
            return Ok(());
        }
        let row = self.contents.take(chain, record, position)?;
        for id in windows {
            let pane = Pane { key: record.key, window: Window { start: id.start.max(0), end: id.end }, id };
            self.contents.add(chain, pane, row)?;
            self.count_pane(record.key)?;
            if id.end == position + 1 {
                self.contents.fire(chain, pane, record.timestamp, Some(grid.last_held_by(id)))?;
            }
        }
        Ok(())
    }

    fn on_timer(&mut self, chain: &mut Chain, timer: &Timer<Window>) -> Result<()> {
        let pane = Pane::fixed(&timer.key, timer.scope);
        match self.shape {
            Shape::Time(grid) | Shape::Count(grid) => {
                self.ripen(chain, pane, timer.time, grid.last_held_by(pane.window)).map(drop)
            }
            Shape::EndOfInput => self.contents.fire(chain, pane, Time::due(ALL_TIME), Some(times(ALL_TIME))),
            Shape::Session { .. } => {
                self.with_sessions(pane.key, |this, sessions| this.on_session_timer(chain, sessions, pane, timer.time))
            }
        }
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
            self.set_timer(next, pane.key, pane.id)?;
        }
        Ok(next)
    }
}

impl Head for Windows {
    #[inline]
    fn record(&mut self, chain: &mut Chain, record: Record<'_>) -> Result<()> {
        let added = match self.shape {
            Shape::Time(grid) => self.add_by_time(chain, grid, record)?,
            Shape::Session { gap } => {
                self.with_sessions(record.key, |this, sessions| this.add_to_session(chain, sessions, gap, record))?
            }
            Shape::Count(grid) => return self.add_by_count(chain, grid, record),
            Shape::EndOfInput => {
                let row = self.contents.take(chain, record, record.timestamp)?;
                if self.contents.add(chain, Pane::fixed(record.key, ALL_TIME), row)? {
                    self.set_timer(i64::MAX, record.key, ALL_TIME)?;
                }
                true
            }
        };
        if !added && self.time.is_late(record.timestamp) {
            self.late.take(chain, record);
        }
        Ok(())
    }

    fn prefetch(&self, records: &Records, places: std::ops::Range<usize>, _: i64) {
        let (keys, cells) = (keys_at(records, places.clone()), &self.contents.aggregates.table);
        match self.shape {
            Shape::Time(grid) => {
                let rows = keys.zip(places.map(|place| records.timestamps.view().at(place)));
                let panes = |(key, time)| grid.windows(time).take(PREFETCHED_WINDOWS).map(move |window| (key, window));
                cells.prefetch(rows.flat_map(panes));
            }
            Shape::EndOfInput => cells.prefetch(keys.map(|key| (key, ALL_TIME))),
            Shape::Session { .. } => {
                let latest = self.sessions.prefetch(keys, |sessions| sessions.0.back().map(Session::id));
                cells.prefetch(latest.into_iter());
            }
            Shape::Count(_) => _ = self.counts.prefetch(keys, |_| None::<()>),
        }
    }

    #[inline]
    fn advance(&mut self, chain: &mut Chain, watermark: i64) -> Result<()> {
        self.time.watermark = watermark;
        if watermark == i64::MAX && !self.timers.is_empty() {
            self.contents.keyed.have_next_checkpoint_start_over();
        }
        while let Some(timer) = self.timers.take_due(&mut self.contents.keyed.store, watermark)? {
            self.on_timer(chain, &timer)?;
            // A timer that only moves to its session's later end adds no step, but does bring the key into memory.
            if chain.steps.is_full() || self.sessions.is_full(&self.contents.keyed.store) {
                self.run_steps(chain)?;
                self.contents.aggregates.table.prefetch(self.timers.due(watermark).take(chain.steps.limit()));
            }
        }
        chain.steps.set_clock(watermark);
        Ok(())
    }

    fn run_steps(&mut self, chain: &mut Chain) -> Result<()> {
        self.charge()?;
        let Contents { aggregates, keyed, .. } = &mut self.contents;
        chain.call(&mut NoState)?;
        self.sessions.evict_if_full(&mut keyed.store)?;
        self.counts.evict_if_full(&mut keyed.store)?;
        aggregates.evict_if_full(chain, &mut keyed.store)
    }

    fn state(&mut self) -> Option<&mut KeyedState> {
        Some(&mut self.contents.keyed)
    }

    fn save(&mut self, chain: &mut Chain, everything: bool) -> Result<()> {
        let store = &mut self.contents.keyed.store;
        if everything {
            self.timers.note_everything(store)?;
        }
        self.sessions.save(store, everything)?;
        self.counts.save(store, everything)?;
        self.contents.aggregates.save(chain, store, everything)
    }

    fn keeps_nothing(&self) -> bool {
        let tallies_are_empty = self.sessions.is_empty() && self.counts.is_empty();
        self.contents.aggregates.table.cells_in_use() == 0 && self.timers.is_empty() && tallies_are_empty
    }

    fn resume(&mut self, chain: &mut Chain, watermark: i64, _: &OperatorRestore) -> Result<()> {
        self.advance(chain, watermark)
    }

    fn restore(&mut self, chain: &mut Chain, entry: Restored<'_>) -> Result<()> {
        let (key, store) = (entry.parsed.key, &mut self.contents.keyed.store);
        match entry.parsed.item {
            Item::Cell { scope } => {
                self.contents.aggregates.restore(chain, store, key, Restored::scope(scope)?, entry.value)
            }
            Item::Sessions => self.sessions.restore(store, key, entry.value),
            Item::Count => self.counts.restore(store, key, entry.value),
            Item::Row { .. } => Ok(store.insert(entry.stored_key, entry.value)?),
            Item::Timer { time, scope, .. } => self.set_timer(time, key, Restored::scope(scope)?),
            Item::Element { .. } => Err(Restored::foreign()),
        }
    }

    /// Its window was not due under its sender's watermark, and ours was no higher.
    fn restore_partial(&mut self, chain: &mut Chain, Partial { key, time, value }: Partial<'_>) -> Result<()> {
        let (window, timer) = match self.shape {
            Shape::Time(grid) => grid.windows(time).next().map(|window| (window, self.time.next_timer(window))),
            Shape::EndOfInput => Some((ALL_TIME, i64::MAX)),
            Shape::Count(_) | Shape::Session { .. } => None,
        }
        .ok_or_else(Restored::foreign)?;
        if self.contents.add_stored(chain, Pane::fixed(key, window), value)? {
            self.set_timer(timer, key, window)?;
        }
        Ok(())
    }
}
