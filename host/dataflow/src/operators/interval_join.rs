//! Pairs each row with the other input's rows of the same key that are near it in time.

use tidemill_graph::plan;
use tidemill_snapshot::OperatorRestore;
use tidemill_state::layout::Item;
use tidemill_state::{Page, PageLimit, RowCursor, Rows, Space, Timers, Window};

use super::keyed::{KeyedState, Restored};
use super::{Head, LateRows, Record};
use crate::Task;
use crate::chain::{Chain, NoState};
use crate::error::Result;

pub(crate) struct IntervalJoin {
    /// For each port, the least and the most by which a partner's timestamp may be later.
    reach: [(i64, i64); 2],
    watermark: i64,
    keyed: KeyedState,
    rows: Rows,
    /// When rows can have no more partners. The scope's `start` is their earliest timestamp, and its `end` their port.
    timers: Timers<Window>,
    page: Page,
    late: LateRows,
}

impl IntervalJoin {
    pub(crate) fn new(task: &Task, spec: &plan::IntervalJoin) -> Result<Self> {
        Ok(Self {
            reach: [(spec.lower, spec.upper), (spec.upper.saturating_neg(), spec.lower.saturating_neg())],
            watermark: i64::MIN,
            keyed: KeyedState::open(task)?,
            rows: Rows::default(),
            timers: Timers::new(Space::EventTimer),
            page: Page::default(),
            late: LateRows::new(task),
        })
    }
}

/// How many timestamps share a timer: a power of two, up to a quarter of the time for which rows are needed.
fn grain(reach: i64) -> i64 {
    1 << (reach / 4).max(1).ilog2()
}

impl Head for IntervalJoin {
    fn record(&mut self, chain: &mut Chain, record: Record<'_>) -> Result<()> {
        let Record { port, key, value, timestamp } = record;
        // As in Flink, a row right at the watermark is not late for a join.
        if timestamp < self.watermark {
            self.late.take(chain, record);
            return Ok(());
        }
        let (least, most) = self.reach[usize::from(port)];
        self.rows.add(&mut self.keyed.store, key, port, timestamp, value)?;
        let (earliest, latest) = (timestamp & -grain(most), timestamp | (grain(most) - 1));
        let rows = Window { start: earliest, end: port.into() };
        self.timers.set(&mut self.keyed.store, latest.saturating_add(most.max(0)), key, rows)?;

        // Rows whose time is up may still be there.
        let oldest = match self.reach[usize::from(1 - port)] {
            (_, reach @ 1..) => self.watermark.checked_sub(reach).map_or(i64::MIN, |expired| expired + 1),
            _ => i64::MIN,
        };
        let times = timestamp.saturating_add(least).max(oldest)..=timestamp.saturating_add(most);
        let mut partners = RowCursor::new(key, 1 - port, times);
        loop {
            partners.next_page(&self.keyed.store, PageLimit(chain.steps.limit()), &mut self.page)?;
            if self.page.values.is_empty() {
                return Ok(());
            }
            let own = chain.steps.values.push(value);
            for (partner, page_key) in (chain.steps.push_values(&self.page.values)..).zip(self.page.keys.view().iter())
            {
                let (left, right) = if port == 0 { (own, partner) } else { (partner, own) };
                chain.steps.pair(left, right, timestamp.max(Rows::time(page_key)));
            }
            if !self.page.more {
                return Ok(());
            }
            self.run_steps(chain)?;
        }
    }

    fn advance(&mut self, chain: &mut Chain, watermark: i64) -> Result<()> {
        self.watermark = watermark;
        if watermark == i64::MAX && !self.timers.is_empty() {
            self.keyed.have_next_checkpoint_start_over();
        }
        while let Some(timer) = self.timers.take_due(&mut self.keyed.store, watermark)? {
            let Window { start: earliest, end: port } = timer.scope;
            let (_, most) = self.reach[usize::from(port != 0)];
            let latest = if timer.time == i64::MAX { i64::MAX } else { timer.time.saturating_sub(most.max(0)) };
            RowCursor::new(&timer.key, port as u8, earliest..=latest).delete(&mut self.keyed.store)?;
        }
        chain.steps.set_clock(watermark);
        Ok(())
    }

    fn run_steps(&mut self, chain: &mut Chain) -> Result<()> {
        self.keyed.charge(self.timers.footprint())?;
        chain.call(&mut NoState).map(drop)
    }

    fn state(&mut self) -> Option<&mut KeyedState> {
        Some(&mut self.keyed)
    }

    fn save(&mut self, _: &mut Chain, everything: bool) -> Result<()> {
        if everything { Ok(self.timers.note_everything(&mut self.keyed.store)?) } else { Ok(()) }
    }

    fn resume(&mut self, chain: &mut Chain, watermark: i64, _: &OperatorRestore) -> Result<()> {
        self.advance(chain, watermark)
    }

    fn restore(&mut self, _: &mut Chain, entry: Restored<'_>) -> Result<()> {
        let store = &mut self.keyed.store;
        match entry.parsed.item {
            Item::Row { .. } => Ok(store.insert(entry.stored_key, entry.value)?),
            Item::Timer { time, scope, .. } => {
                Ok(self.timers.set(store, time, entry.parsed.key, Restored::scope(scope)?)?)
            }
            _ => Err(Restored::foreign()),
        }
    }
}
