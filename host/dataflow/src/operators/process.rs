//! A keyed function's cells, timers, lists and maps: see "Timers" and "State" in docs/writing-an-sdk.md.

use std::time::Instant;

use tidemill_graph::plan::{self, BroadcastLoaded, StateKind};
use tidemill_sandbox::Scan;
use tidemill_state::{Elements, Expiry, PageLimit, Range, Store, Table, Timers};

use super::{Head, Record, StateMemory};
use crate::Task;
use crate::chain::{self, Access, Advance, Chain, Change, Domain};
use crate::error::{Error, Result};

const MAX_PAGE_ENTRIES: u32 = 1 << 16;

pub(crate) struct Process {
    states: Vec<plan::State>,
    cells: Table<(), ()>,
    /// By domain.
    timers: [Timers<()>; 2],
    store: Store,
    elements: Elements,
    has_broadcast_port: bool,
    awaited: Option<BroadcastLoaded>,
    /// Cells that the guest found empty. Later entries of the same call may still name them.
    released: Vec<u32>,
    memory: StateMemory,
}

impl Process {
    pub(crate) fn new(task: &Task, spec: &plan::Process) -> Self {
        let (cells, timers, store, elements, released) = Default::default();
        Self {
            states: spec.states.clone(),
            cells,
            timers,
            store,
            elements,
            has_broadcast_port: task.exchange.graph().head(task.vertex).inputs.iter().any(|it| it.is_broadcast_port()),
            awaited: spec.wait_for_broadcast,
            released,
            memory: StateMemory::new(task),
        }
    }

    /// Lends the guest the timers up to `time` that fit in the call. If some did not, returns the time of the next.
    #[inline]
    fn lend_timers(&mut self, chain: &mut Chain, domain: Domain, time: i64) -> Option<i64> {
        let timers = &mut self.timers[domain as usize];
        while let Some(timer) = timers.take_due(time) {
            let (cell, _) = self.cells.find_or_add(&timer.key, ());
            chain.steps.lend_timer(cell, &timer.key, timer.time);
            if chain.steps.is_full() {
                return timers.earliest().filter(|&next| next <= time);
            }
        }
        None
    }

    fn charge(&mut self) -> Result<()> {
        let timers: usize = self.timers.iter().map(Timers::footprint).sum();
        self.memory.charge(self.cells.footprint() + timers + self.store.footprint() + self.released.capacity() * 4)
    }

    /// Chooses a list or map that the guest named, and returns its time to live.
    fn select(&mut self, cell: u32, state: u8, kinds: &[StateKind]) -> Result<Option<i64>> {
        let key = self.cells.key(cell).ok_or_else(no_such_cell)?;
        let declared = self.states.get(usize::from(state)).filter(|declared| kinds.contains(&declared.kind));
        let declared = declared.ok_or_else(|| Error::malformed("it used a state as what it was not declared to be"))?;
        self.elements.of(key, state);
        Ok(declared.ttl.map(|ttl| ttl.duration))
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
            let (cell, _) = self.cells.find_or_add(key, ());
            chain.steps.keyed_record(port, cell, key, value, timestamp);
        }
        Ok(())
    }

    #[inline]
    fn advance(&mut self, chain: &mut Chain, watermark: i64) -> Result<()> {
        while let Some(next) = self.lend_timers(chain, Domain::Event, watermark) {
            chain.steps.advance(Advance::Partial, watermark, next.saturating_sub(1));
            self.run_steps(chain)?;
        }
        chain.steps.advance(if watermark < i64::MAX { Advance::Whole } else { Advance::Partial }, watermark, watermark);
        Ok(())
    }

    fn run_steps(&mut self, chain: &mut Chain) -> Result<()> {
        self.charge()?;
        if chain.call(self)?.broadcast_loaded && self.awaited == Some(BroadcastLoaded::Ready) {
            self.awaited = None;
        }
        self.released.drain(..).for_each(|cell| self.cells.remove(cell));
        Ok(())
    }

    fn fire_processing_timers(&mut self, chain: &mut Chain) -> Result<Option<Instant>> {
        let earliest = |this: &Self| this.timers[Domain::Processing as usize].earliest();
        let Some(first) = earliest(self) else { return Ok(None) };
        let now = chain::now();
        if first <= now {
            let until = self.lend_timers(chain, Domain::Processing, now).map_or(now, |next| next.saturating_sub(1));
            chain.steps.advance(Advance::ProcessingTime, now, until);
            self.run_steps(chain)?;
        }
        Ok(earliest(self).and_then(|next| chain::in_millis(next.saturating_sub(chain::now()))))
    }

    fn awaits_broadcast(&self) -> bool {
        self.awaited.is_some()
    }
}

impl Access for Process {
    fn change(&mut self, cell: u32, change: Change<'_>) -> Result<()> {
        let key = self.cells.key(cell).ok_or_else(no_such_cell)?;
        match change {
            Change::SetTimer(domain, time) => self.timers[domain as usize].set(time, key, ()),
            Change::DeleteTimer(domain, time) => self.timers[domain as usize].delete(time, key, ()),
            Change::Release => self.released.push(cell),
            Change::Append { state, value, written } => {
                self.select(cell, state, &[StateKind::List])?;
                self.elements.append(&mut self.store, value, written)?;
            }
            Change::Put { state, key, value, written } => {
                self.select(cell, state, &[StateKind::Map])?;
                self.elements.put(&mut self.store, key, value, written)?;
            }
            Change::Remove { state, key } => {
                self.select(cell, state, &[StateKind::Map])?;
                self.elements.remove(&mut self.store, key)?;
            }
            Change::Clear { state } => {
                self.select(cell, state, &[StateKind::List, StateKind::Map])?;
                self.elements.clear(&mut self.store)?;
            }
        }
        Ok(())
    }

    fn changed(&mut self) -> Result<()> {
        self.charge()
    }

    fn get(&mut self, cell: u32, state: u8, key: &[u8], now: i64) -> Result<Option<Vec<u8>>> {
        let ttl = self.select(cell, state, &[StateKind::Map])?;
        Ok(self.elements.get(&self.store, key, Expiry::new(ttl, now))?)
    }

    fn scan(&mut self, scan: Scan<'_>) -> Result<Vec<u8>> {
        let ttl = self.select(scan.cell, scan.state, &[StateKind::List, StateKind::Map])?;
        let [from, to] = tidemill_frame::read(scan.range)?;
        let (range, limit) = (Range { from, to, reverse: scan.reverse }, scan.limit.min(MAX_PAGE_ENTRIES));
        Ok(self.elements.scan(&self.store, range, PageLimit(limit as usize), Expiry::new(ttl, scan.now))?.to_frame())
    }
}
