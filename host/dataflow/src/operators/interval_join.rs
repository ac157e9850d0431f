//! Pairs each row with the other input's rows of the same key that are near it in time.

use tidemill_graph::plan;
use tidemill_state::{Page, PageLimit, RowCursor, Rows, Store, Timers, Window};

use super::{Head, LateRows, Record, StateMemory};
use crate::Task;
use crate::chain::{Chain, NoState};
use crate::error::Result;

pub(crate) struct IntervalJoin {
    /// For each port, the least and the most by which a partner's timestamp may be later.
    reach: [(i64, i64); 2],
    watermark: i64,
    store: Store,
    rows: Rows,
    /// When rows can have no more partners. The scope's `start` is their timestamp, and its `end` their port.
    timers: Timers<Window>,
    page: Page,
    late: LateRows,
    memory: StateMemory,
}

impl IntervalJoin {
    pub(crate) fn new(task: &Task, spec: &plan::IntervalJoin) -> Self {
        let (store, rows, timers, page) = Default::default();
        let reach = [(spec.lower, spec.upper), (spec.upper.saturating_neg(), spec.lower.saturating_neg())];
        let (late, memory) = (LateRows::new(task), StateMemory::new(task));
        Self { reach, watermark: i64::MIN, store, rows, timers, page, late, memory }
    }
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
        self.rows.add(&mut self.store, key, port, timestamp, value)?;
        self.timers.set(timestamp.saturating_add(most.max(0)), key, Window { start: timestamp, end: port.into() });

        let mut partners =
            RowCursor::new(key, 1 - port, timestamp.saturating_add(least)..=timestamp.saturating_add(most));
        loop {
            partners.next_page(&self.store, PageLimit(chain.steps.limit()), &mut self.page)?;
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
        while let Some(timer) = self.timers.take_due(watermark) {
            let Window { start: timestamp, end: port } = timer.scope;
            RowCursor::new(&timer.key, port as u8, timestamp..=timestamp).delete(&mut self.store)?;
        }
        chain.steps.set_clock(watermark);
        Ok(())
    }

    fn run_steps(&mut self, chain: &mut Chain) -> Result<()> {
        self.memory.charge(self.store.footprint() + self.timers.footprint())?;
        chain.call(&mut NoState).map(drop)
    }
}
