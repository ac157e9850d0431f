//! The host's half of each operator that can head a chain. It turns records and watermarks into steps for the guest.

mod assigner;
mod contents;
mod interval_join;
mod process;
mod sessions;
mod windows;

use std::time::Instant;

use tidemill_budget::Reservation;

pub(crate) use interval_join::IntervalJoin;
pub(crate) use process::Process;
pub(crate) use windows::Windows;

use crate::Task;
use crate::chain::{Chain, Emitted, NoState};
use crate::error::Result;
use crate::exchange::Records;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Record<'a> {
    pub(crate) port: u8,
    /// Empty on an edge that is not keyed.
    pub(crate) key: &'a [u8],
    pub(crate) value: &'a [u8],
    pub(crate) timestamp: i64,
}

pub(crate) trait Head {
    /// Takes a record under the last watermark that it was given.
    fn record(&mut self, chain: &mut Chain, record: Record<'_>) -> Result<()>;

    /// The watermark has risen. `MAX` is the end of event time.
    fn advance(&mut self, chain: &mut Chain, watermark: i64) -> Result<()> {
        chain.steps.set_clock(watermark);
        Ok(())
    }

    /// Has the guest run the steps so far.
    fn run_steps(&mut self, chain: &mut Chain) -> Result<()> {
        chain.call(&mut NoState).map(drop)
    }

    /// Fires some of those that are due, and returns when to call again.
    fn fire_processing_timers(&mut self, _chain: &mut Chain) -> Result<Option<Instant>> {
        Ok(None)
    }

    /// Whether port 0 must wait for port 1.
    fn awaits_broadcast(&self) -> bool {
        false
    }

    /// Raises `watermark` before each record, up to `ceiling`, so that batching never changes a result.
    fn records(
        &mut self,
        chain: &mut Chain,
        port: u8,
        records: &Records,
        watermark: &mut i64,
        ceiling: i64,
    ) -> Result<()> {
        let mut keys = records.keys.view().iter();
        let times = records.timestamps.view().iter().zip(records.watermarks.view().iter());
        for (value, (timestamp, before)) in records.values.view().iter().zip(times) {
            if before.min(ceiling) > *watermark {
                *watermark = before.min(ceiling);
                self.advance(chain, *watermark)?;
            }
            self.record(chain, Record { port, key: keys.next().unwrap_or_default(), value, timestamp })?;
            if chain.steps.is_full() {
                self.run_steps(chain)?;
            }
        }
        Ok(())
    }
}

/// A function without keys.
pub(crate) struct Unkeyed;

impl Head for Unkeyed {
    #[inline]
    fn record(&mut self, chain: &mut Chain, record: Record<'_>) -> Result<()> {
        chain.steps.record(record.port, record.value, record.timestamp);
        Ok(())
    }
}

/// A sink that is a chain of its own. Its records come in its codec, so it needs no guest.
pub(crate) struct LoneSink;

impl Head for LoneSink {
    fn record(&mut self, _: &mut Chain, _: Record<'_>) -> Result<()> {
        unreachable!("a sink takes whole batches")
    }

    fn records(&mut self, chain: &mut Chain, _: u8, records: &Records, _: &mut i64, _: i64) -> Result<()> {
        let emitted = Emitted {
            values: records.values.view(),
            timestamps: records.timestamps.view(),
            watermarks: records.watermarks.view(),
            keys: records.keys.view(),
        };
        chain.outputs.send(0, &emitted, &mut chain.metrics)
    }
}

/// Counts a keyed operator's tables, timers and stored rows against the slot.
struct StateMemory {
    operator: usize,
    reservation: Reservation,
}

impl StateMemory {
    fn new(task: &Task) -> Self {
        let graph = task.exchange.graph();
        let account = task.budget.account(format!("the state of '{}'", graph.head(task.vertex).name));
        Self { operator: graph.vertices[task.vertex].operators[0], reservation: account.reservation() }
    }

    fn charge(&mut self, bytes: usize) -> Result<()> {
        self.reservation.resize(bytes).map_err(|error| crate::error::Error::from(error).at(self.operator))
    }
}

/// Counts late rows, and passes them on if the job reads them.
struct LateRows {
    read: [bool; 2],
}

impl LateRows {
    fn new(task: &Task) -> Self {
        let graph = task.exchange.graph();
        let head = graph.vertices[task.vertex].operators[0];
        let inputs = || graph.job.operators.iter().flat_map(|operator| &operator.inputs);
        Self { read: [1, 2].map(|output| inputs().any(|input| input.from == head && input.output == output)) }
    }

    fn take(&self, chain: &mut Chain, record: Record<'_>) {
        chain.metrics.late += 1;
        if self.read[usize::from(record.port)] {
            chain.steps.late(record.port, record.value, record.timestamp);
        }
    }
}
