//! What windows hold: aggregates in the guest's cells, or rows in the host's store.

use std::ops::RangeInclusive;

use tidemill_graph::plan;
use tidemill_state::layout::CellValue;
use tidemill_state::{Page, PageLimit, RowCursor, Rows, Store, Window};

use super::Record;
use super::assigner::times;
use super::cells::Cells;
use super::keyed::KeyedState;
use crate::chain::{Access, Chain, NoState};
use crate::error::Result;

/// A join pairs a page of each side at a time, which bounds the steps of one call.
const LEFT_PAGE: PageLimit = PageLimit(32);
const RIGHT_PAGE: PageLimit = PageLimit(256);

/// No window has these bounds.
const NO_WINDOW: Window = Window { start: i64::MAX, end: i64::MIN };

pub(super) struct Contents {
    kind: Kind,
    pub(super) aggregates: Cells<Window>,
    pub(super) keyed: KeyedState,
    rows: Rows,
    pages: [Page; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Aggregate,
    Rows,
    Join,
}

/// One window of one key.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pane<'a> {
    pub(super) key: &'a [u8],
    pub(super) window: Window,
    /// What its aggregate is found under. A session's stays the same while its bounds grow.
    pub(super) id: Window,
}

impl<'a> Pane<'a> {
    pub(super) fn fixed(key: &'a [u8], window: Window) -> Self {
        Self { key, window, id: window }
    }
}

/// A record that has been taken in, and can now be added to its windows.
#[derive(Clone, Copy)]
pub(super) struct Taken {
    value: u32,
    timestamp: i64,
}

impl Contents {
    pub(super) fn new(spec: &plan::Contents, keyed: KeyedState) -> Self {
        let kind = match spec {
            plan::Contents::Aggregate(_) => Kind::Aggregate,
            plan::Contents::Rows(_) => Kind::Rows,
            plan::Contents::Join(_) => Kind::Join,
        };
        Self { kind, aggregates: Cells::new(), keyed, rows: Rows::default(), pages: Default::default() }
    }

    #[inline]
    pub(super) fn holds_rows(&self) -> bool {
        self.kind != Kind::Aggregate
    }

    /// `position` is where the row lies among its windows' bounds.
    #[inline]
    pub(super) fn take(&mut self, chain: &mut Chain, record: Record<'_>, position: i64) -> Result<Taken> {
        let mut taken = Taken { value: 0, timestamp: record.timestamp };
        match self.kind {
            Kind::Aggregate => taken.value = chain.steps.values.push(record.value),
            Kind::Rows | Kind::Join => {
                self.rows.add(&mut self.keyed.store, record.key, record.port, position, record.value)?
            }
        }
        Ok(taken)
    }

    /// Returns false only if the pane is known to have had a row before.
    #[inline]
    pub(super) fn add(&mut self, chain: &mut Chain, pane: Pane<'_>, taken: Taken) -> Result<bool> {
        if self.holds_rows() {
            return Ok(true);
        }
        let (cell, new) = self.cell(chain, pane.key, pane.id)?;
        chain.steps.add(cell, taken.value, taken.timestamp);
        Ok(new)
    }

    pub(super) fn merge(&mut self, chain: &mut Chain, key: &[u8], id: Window, later_id: Window) -> Result<()> {
        if self.kind == Kind::Aggregate {
            let ((cell, _), (later, _)) = (self.cell(chain, key, id)?, self.cell(chain, key, later_id)?);
            chain.steps.merge(cell, later);
            self.aggregates.table.remove(&mut self.keyed.store, later)?;
        }
        Ok(())
    }

    /// Merges an aggregate in its stored form into the pane's. Returns whether the pane is new.
    pub(super) fn add_stored(&mut self, chain: &mut Chain, pane: Pane<'_>, value: &[u8]) -> Result<bool> {
        let (cell, new) = self.cell(chain, pane.key, pane.id)?;
        let value = CellValue { state: 0, written: i64::MIN, value };
        if new {
            chain.steps.load(cell, value);
        } else {
            let (spare, _) = self.cell(chain, pane.key, NO_WINDOW)?;
            chain.steps.load(spare, value);
            self.merge(chain, pane.key, pane.id, NO_WINDOW)?;
        }
        Ok(new)
    }

    /// Emits the pane's result. With `discard`, then forgets the pane and its rows at those positions.
    /// An aggregate's steps are left for the caller to run, so a [`Taken`] stays good.
    pub(super) fn fire(
        &mut self,
        chain: &mut Chain,
        pane: Pane<'_>,
        timestamp: i64,
        discard: Option<RangeInclusive<i64>>,
    ) -> Result<()> {
        match self.kind {
            Kind::Aggregate => {
                let (cell, _) = self.cell(chain, pane.key, pane.id)?;
                chain.steps.fire(cell, pane.key, pane.window, timestamp, discard.is_some());
                if discard.is_some() {
                    self.aggregates.table.remove(&mut self.keyed.store, cell)?;
                }
                return Ok(());
            }
            Kind::Rows => self.fire_rows(chain, pane, timestamp)?,
            Kind::Join => self.fire_pairs(chain, pane, timestamp)?,
        }
        discard.map_or(Ok(()), |positions| self.discard(chain, pane, positions))
    }

    pub(super) fn discard(&mut self, chain: &mut Chain, pane: Pane<'_>, positions: RangeInclusive<i64>) -> Result<()> {
        let ports = match self.kind {
            Kind::Aggregate => {
                let (cell, _) = self.cell(chain, pane.key, pane.id)?;
                chain.steps.free(cell);
                self.aggregates.table.remove(&mut self.keyed.store, cell)?;
                return Ok(());
            }
            Kind::Rows => 0..1,
            Kind::Join => 0..2,
        };
        Ok(ports
            .into_iter()
            .try_for_each(|it| RowCursor::new(pane.key, it, positions.clone()).delete(&mut self.keyed.store))?)
    }

    #[inline]
    fn cell(&mut self, chain: &mut Chain, key: &[u8], id: Window) -> Result<(u32, bool)> {
        self.aggregates.touch(chain, &self.keyed.store, key, id)
    }

    fn fire_rows(&mut self, chain: &mut Chain, pane: Pane<'_>, timestamp: i64) -> Result<()> {
        let (mut cursor, limit) = (RowCursor::new(pane.key, 0, times(pane.window)), PageLimit(chain.steps.limit()));
        let page = &mut self.pages[0];
        cursor.next_page(&self.keyed.store, limit, page)?;
        chain.steps.rows(&page.values, page.more, pane.key, pane.window, timestamp);
        if page.more {
            chain.call(&mut RestOfRows { store: &self.keyed.store, cursor, limit, page })?;
        } else if chain.steps.is_full() {
            chain.call(&mut NoState)?;
        }
        Ok(())
    }

    fn fire_pairs(&mut self, chain: &mut Chain, pane: Pane<'_>, timestamp: i64) -> Result<()> {
        let [left, right] = &mut self.pages;
        let mut lefts = RowCursor::new(pane.key, 0, times(pane.window));
        loop {
            lefts.next_page(&self.keyed.store, LEFT_PAGE, left)?;
            let mut rights = RowCursor::new(pane.key, 1, times(pane.window));
            right.more = !left.values.is_empty();
            while right.more {
                rights.next_page(&self.keyed.store, RIGHT_PAGE, right)?;
                if right.values.is_empty() {
                    return Ok(());
                }
                let places = |chain: &mut Chain, page: &Page| {
                    let first = chain.steps.push_values(&page.values);
                    first..first + page.values.len() as u32
                };
                let (left_places, right_places) = (places(chain, left), places(chain, right));
                for left in left_places {
                    right_places.clone().for_each(|right| chain.steps.pair(left, right, timestamp));
                }
                if chain.steps.is_full() {
                    chain.call(&mut NoState)?;
                }
            }
            if !left.more {
                return Ok(());
            }
        }
    }
}

/// Lets the guest page through a window that is too large for one frame.
struct RestOfRows<'a> {
    store: &'a Store,
    cursor: RowCursor,
    limit: PageLimit,
    page: &'a mut Page,
}

impl Access for RestOfRows<'_> {
    fn more_rows(&mut self) -> Result<Vec<u8>> {
        self.cursor.next_page(self.store, self.limit, self.page)?;
        Ok(self.page.to_frame())
    }
}
