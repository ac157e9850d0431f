//! A keyed function's cells, timers, lists and maps: see "Timers" and "State" in docs/writing-an-sdk.md.

use std::time::Instant;

use tidemill_graph::plan::{self, BroadcastLoaded, StateKind};
use tidemill_sandbox::Scan;
use tidemill_snapshot::OperatorRestore;
use tidemill_state::layout::{self, CellValue, Item};
use tidemill_state::{Elements, Expiry, PageLimit, Range, Space, Timers};

use super::cells::Cells;
use super::expiry::{Sweeps, Times};
use super::keyed::{KeyedState, Restored};
use super::{Head, Record, keys_at};
use crate::Task;
use crate::chain::{self, Access, Advance, Chain, Change, Domain};
use crate::error::{Error, Result};
use crate::exchange::Records;

const MAX_PAGE_ENTRIES: u32 = 1 << 16;
const PREFETCHED_MAPS: usize = 4;

pub(crate) struct Process {
    states: Vec<plan::State>,
    /// The numbers of the first few that are maps.
    maps: Vec<u8>,
    keyed: KeyedState,
    cells: Cells<()>,
    /// By domain.
    timers: [Timers<()>; 2],
    elements: Elements,
    sweeps: Sweeps,
    /// If any state expires: the cells that the next call may write to, with their records' timestamps.
    used: Vec<(u32, i64)>,
    /// Cells that the guest found empty. Later entries of the same call may still name them.
    released: Vec<u32>,
    /// Whether the guest has said, since it last flushed, that it holds changes back.
    guest_holds_changes: bool,
    watermark: i64,
    has_broadcast_port: bool,
    awaited: Option<BroadcastLoaded>,
    broadcast_loaded: bool,
}

impl Process {
    pub(crate) fn new(task: &Task, spec: &plan::Process) -> Result<Self> {
        let maps = (0..=u8::MAX).zip(&spec.states).filter(|(_, state)| state.kind == StateKind::Map);
        Ok(Self {
            states: spec.states.clone(),
            maps: maps.map(|(number, _)| number).take(PREFETCHED_MAPS).collect(),
            keyed: KeyedState::open(task)?,
            cells: Cells::new(),
            timers: [Space::EventTimer, Space::ProcessingTimer].map(Timers::new),
            elements: Elements::default(),
            sweeps: Sweeps::new(&spec.states),
            used: Vec::new(),
            released: Vec::new(),
            guest_holds_changes: false,
            watermark: i64::MIN,
            has_broadcast_port: task.exchange.graph().head(task.vertex).inputs.iter().any(|it| it.is_broadcast_port()),
            awaited: spec.wait_for_broadcast,
            broadcast_loaded: false,
        })
    }

    #[inline]
    fn use_cell(&mut self, chain: &mut Chain, key: &[u8], timestamp: i64) -> Result<u32> {
        let (cell, _) = self.cells.touch(chain, &self.keyed.store, key, ())?;
        if self.sweeps.are_needed() {
            self.used.push((cell, timestamp));
        }
        Ok(cell)
    }

    /// Lends the guest the timers up to `time` that fit in the call. If some did not, returns the time of the next.
    #[inline]
    fn lend_timers(&mut self, chain: &mut Chain, domain: Domain, time: i64) -> Result<Option<i64>> {
        while let Some(timer) = self.timers[domain as usize].take_due(&mut self.keyed.store, time)? {
            let cell = self.use_cell(chain, &timer.key, self.watermark.saturating_add(1))?;
            chain.steps.lend_timer(cell, &timer.key, timer.time);
            if chain.steps.is_full() {
                return Ok(self.timers[domain as usize].next_time().filter(|&next| next <= time));
            }
        }
        Ok(None)
    }

    fn sweep(&mut self, chain: &mut Chain) -> Result<()> {
        let now = Times { event: self.watermark, processing: chain::now() };
        while let Some(key) = self.sweeps.take_due(&mut self.keyed.store, now)? {
            let mut has_expiring_value = false;
            for (number, state) in (0..=u8::MAX).zip(&self.states) {
                let Some(ttl) = state.ttl else { continue };
                has_expiring_value |= state.kind == StateKind::Value;
                if state.kind != StateKind::Value {
                    let expiry = Expiry::new(Some(ttl.duration), now.of(ttl));
                    self.elements.of(&key, number).delete_expired(&mut self.keyed.store, expiry)?;
                }
            }
            if has_expiring_value {
                let (cell, _) = self.cells.touch(chain, &self.keyed.store, &key, ())?;
                chain.steps.sweep(cell);
            }
            if chain.steps.is_full() {
                self.run_steps(chain)?;
            }
        }
        self.run_steps(chain)
    }

    fn call(&mut self, chain: &mut Chain) -> Result<()> {
        self.charge()?;
        let reply = chain.call(self)?;
        self.broadcast_loaded |= reply.broadcast_loaded;
        self.guest_holds_changes |= reply.holds_changes;
        let store = &mut self.keyed.store;
        for (cell, timestamp) in self.used.drain(..) {
            let written = Times { event: timestamp.max(self.watermark), processing: reply.now };
            self.sweeps.after_use(store, self.cells.table.key(cell).ok_or_else(no_such_cell)?, written)?;
        }
        Ok(self.released.drain(..).try_for_each(|cell| self.cells.table.remove(store, cell))?)
    }

    /// Comes before cells are saved.
    fn flush_guest(&mut self, chain: &mut Chain) -> Result<()> {
        if std::mem::take(&mut self.guest_holds_changes) {
            chain.steps.flush();
            self.call(chain)?;
        }
        Ok(())
    }

    fn charge(&mut self) -> Result<()> {
        let timers = self.timers.iter().map(Timers::footprint).sum::<usize>() + self.sweeps.footprint();
        self.keyed.charge(self.cells.table.footprint() + timers + self.released.capacity() * size_of::<u32>())
    }

    /// Chooses a list or map that the guest named, and returns its time to live.
    fn select(&mut self, cell: u32, state: u8, kinds: &[StateKind]) -> Result<Option<i64>> {
        let key = self.cells.table.key(cell).ok_or_else(no_such_cell)?;
        let declared = self.states.get(usize::from(state)).filter(|declared| kinds.contains(&declared.kind));
        let declared = declared.ok_or_else(|| Error::malformed("it used a state as what it was not declared to be"))?;
        self.elements.of(key, state);
        Ok(declared.ttl.map(|ttl| ttl.duration))
    }

    /// Gives a restored value its state's present number and its time of writing, or `None` if the state is gone.
    fn take_over<'a>(&mut self, entry: &Restored<'_>, mut value: CellValue<'a>) -> Result<Option<CellValue<'a>>> {
        let Some(moved) = entry.operator.states.get(usize::from(value.state)).ok_or_else(Restored::foreign)? else {
            return Ok(None);
        };
        value.state = moved.to;
        if let Some(ttl) = self.states[usize::from(moved.to)].ttl {
            if moved.restamp {
                value.written = Times { event: self.watermark, processing: chain::now() }.of(ttl);
            }
            self.sweeps.after_write(&mut self.keyed.store, entry.parsed.key, ttl, value.written)?;
        }
        Ok(Some(value))
    }
}

fn no_such_cell() -> Error {
    Error::malformed("it named a cell that is not in use")
}

impl Head for Process {
    #[inline]
    fn record(&mut self, chain: &mut Chain, record: Record<'_>) -> Result<()> {
        let Record { port, key, value, timestamp } = record;
        if port == 1 && self.has_broadcast_port {
            chain.steps.record(port, value, timestamp);
        } else {
            let cell = self.use_cell(chain, key, timestamp)?;
            chain.steps.keyed_record(port, cell, key, value, timestamp);
        }
        Ok(())
    }

    fn prefetches_for_guest(&self) -> bool {
        !self.maps.is_empty()
    }

    fn prefetch(&self, records: &Records, places: std::ops::Range<usize>, watermark: i64) {
        if !self.maps.is_empty() {
            Elements::prefetch(&self.keyed.store, keys_at(records, places.clone()), &self.maps);
        }
        let due = self.timers[Domain::Event as usize].due(watermark).take(places.len());
        self.cells.table.prefetch(keys_at(records, places).map(|key| (key, ())).chain(due));
    }

    #[inline]
    fn advance(&mut self, chain: &mut Chain, watermark: i64) -> Result<()> {
        self.watermark = watermark;
        // The last timers mostly clear their keys' state. If they do not, what is in memory is still quick to write.
        if watermark == i64::MAX
            && !self.timers[Domain::Event as usize].is_empty()
            && self.keyed.store.spills_beyond().is_none()
        {
            self.keyed.have_next_checkpoint_start_over();
        }
        while let Some(next) = self.lend_timers(chain, Domain::Event, watermark)? {
            chain.steps.advance(Advance::Partial, watermark, next.saturating_sub(1));
            self.run_steps(chain)?;
            self.cells.table.prefetch(self.timers[Domain::Event as usize].due(watermark).take(chain.steps.limit()));
        }
        chain.steps.advance(Advance::to(watermark), watermark, watermark);
        Ok(())
    }

    fn run_steps(&mut self, chain: &mut Chain) -> Result<()> {
        self.call(chain)?;
        if self.cells.is_full(chain, &self.keyed.store) {
            self.flush_guest(chain)?;
            self.cells.evict_if_full(chain, &mut self.keyed.store)?;
        }
        Ok(())
    }

    fn tend(&mut self, chain: &mut Chain) -> Result<Option<Instant>> {
        let next_timer = |this: &Self| this.timers[Domain::Processing as usize].next_time();
        if let Some(first) = next_timer(self)
            && let now = chain::now()
            && first <= now
        {
            let until = self.lend_timers(chain, Domain::Processing, now)?.map_or(now, |next| next.saturating_sub(1));
            chain.steps.advance(Advance::ProcessingTime, now, until);
            self.run_steps(chain)?;
        }
        if self.sweeps.are_needed() {
            self.sweep(chain)?;
        }
        let next = next_timer(self).into_iter().chain(self.sweeps.next_processing_time()).min();
        Ok(next.and_then(|next| chain::in_millis(next.saturating_sub(chain::now()))))
    }

    fn awaits_broadcast(&self) -> bool {
        self.awaited.is_some_and(|until| until == BroadcastLoaded::End || !self.broadcast_loaded)
    }

    fn has_loaded_broadcast(&self) -> bool {
        self.broadcast_loaded
    }

    fn state(&mut self) -> Option<&mut KeyedState> {
        Some(&mut self.keyed)
    }

    fn save(&mut self, chain: &mut Chain, everything: bool) -> Result<()> {
        self.flush_guest(chain)?;
        if everything {
            self.timers.iter_mut().try_for_each(|timers| timers.note_everything(&mut self.keyed.store))?;
        }
        self.cells.save(chain, &mut self.keyed.store, everything)
    }

    fn keeps_nothing(&self) -> bool {
        self.cells.table.cells_in_use() == 0 && self.timers.iter().all(Timers::is_empty)
    }

    fn resume(&mut self, chain: &mut Chain, watermark: i64, restore: &OperatorRestore) -> Result<()> {
        (self.watermark, self.broadcast_loaded) = (watermark, restore.broadcast_loaded);
        // With no timers lent, this fires none.
        chain.steps.advance(Advance::to(watermark), watermark, i64::MIN);
        self.run_steps(chain)
    }

    fn restore(&mut self, chain: &mut Chain, entry: Restored<'_>) -> Result<()> {
        let key = entry.parsed.key;
        match entry.parsed.item {
            Item::Cell { .. } => {
                let mut bytes = Vec::with_capacity(entry.value.len());
                for value in CellValue::all_of(entry.value) {
                    self.take_over(&entry, value)?.inspect(|value| value.append_to(&mut bytes));
                }
                if !bytes.is_empty() {
                    self.cells.restore(chain, &mut self.keyed.store, key, (), &bytes)?;
                }
            }
            Item::Element { state, member } => {
                let (written, value) = layout::element(entry.value).ok_or_else(Restored::foreign)?;
                if let Some(it) = self.take_over(&entry, CellValue { state, written, value })? {
                    self.elements.of(key, it.state).put(&mut self.keyed.store, member, it.value, it.written)?;
                }
            }
            Item::Timer { space, time, .. } => {
                let domain = if space == Space::EventTimer { Domain::Event } else { Domain::Processing };
                self.timers[domain as usize].set(&mut self.keyed.store, time, key, ())?;
            }
            Item::Sessions | Item::Count | Item::Row { .. } => return Err(Restored::foreign()),
        }
        Ok(())
    }
}

impl Access for Process {
    fn change(&mut self, cell: u32, change: Change<'_>) -> Result<()> {
        let (key, store) = (self.cells.table.key(cell).ok_or_else(no_such_cell)?, &mut self.keyed.store);
        match change {
            Change::SetTimer(domain, time) => self.timers[domain as usize].set(store, time, key, ())?,
            Change::DeleteTimer(domain, time) => self.timers[domain as usize].delete(store, time, key, ())?,
            Change::Release => self.released.push(cell),
            Change::Append { state, value, written } => {
                self.select(cell, state, &[StateKind::List])?;
                self.elements.append(&mut self.keyed.store, value, written)?;
            }
            Change::Put { state, key, value, written } => {
                self.select(cell, state, &[StateKind::Map])?;
                self.elements.put(&mut self.keyed.store, key, value, written)?;
            }
            Change::Remove { state, key } => {
                self.select(cell, state, &[StateKind::Map])?;
                self.elements.remove(&mut self.keyed.store, key)?;
            }
            Change::Clear { state } => {
                self.select(cell, state, &[StateKind::List, StateKind::Map])?;
                self.elements.clear(&mut self.keyed.store)?;
            }
            Change::Value(_) => return Err(Error::malformed("it reported a value that was not asked for")),
        }
        Ok(())
    }

    fn changed(&mut self) -> Result<()> {
        self.charge()
    }

    fn get(&mut self, cell: u32, state: u8, key: &[u8], now: i64) -> Result<Option<Vec<u8>>> {
        let ttl = self.select(cell, state, &[StateKind::Map])?;
        Ok(self.elements.get(&self.keyed.store, key, Expiry::new(ttl, now))?)
    }

    fn scan(&mut self, scan: Scan<'_>) -> Result<Vec<u8>> {
        let ttl = self.select(scan.cell, scan.state, &[StateKind::List, StateKind::Map])?;
        let [from, to] = tidemill_frame::read(scan.range)?;
        let (range, limit) = (Range { from, to, reverse: scan.reverse }, scan.limit.min(MAX_PAGE_ENTRIES));
        let expiry = Expiry::new(ttl, scan.now);
        Ok(self.elements.scan(&self.keyed.store, range, PageLimit(limit as usize), expiry)?.to_frame())
    }
}
