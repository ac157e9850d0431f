//! The host's half of each operator that can head a chain. It turns records and watermarks into steps for the guest.

mod assigner;
mod cells;
mod contents;
mod expiry;
mod interval_join;
mod keyed;
mod lookup;
mod process;
mod sessions;
mod tallies;
mod windows;

use std::ops::Range;
use std::time::Instant;

use tidemill_snapshot::OperatorRestore;
use tidemill_state::Partial;

pub(crate) use interval_join::IntervalJoin;
pub(crate) use keyed::{restore, snapshot};
pub(crate) use lookup::Lookup;
pub(crate) use process::Process;
pub(crate) use windows::Windows;

use crate::Task;
use crate::chain::{Chain, Emitted, NoState};
use crate::error::Result;
use crate::exchange::Records;
use keyed::{KeyedState, Restored};

/// Few enough that what is fetched for the first is still at hand after the last, its address included.
const PREFETCHED_RECORDS: usize = 128;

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

    /// Readies the processor's cache for these records, by whose end the watermark is at most `watermark`.
    fn prefetch(&self, _records: &Records, _places: Range<usize>, _watermark: i64) {}

    /// Whether some of that is needed only once the guest runs, which it must then do before more is fetched.
    fn prefetches_for_guest(&self) -> bool {
        false
    }

    /// The watermark has risen. `MAX` is the end of event time.
    fn advance(&mut self, chain: &mut Chain, watermark: i64) -> Result<()> {
        chain.steps.set_clock(watermark);
        Ok(())
    }

    /// Has the guest run the steps so far.
    fn run_steps(&mut self, chain: &mut Chain) -> Result<()> {
        chain.call(&mut NoState).map(drop)
    }

    /// Does what is due between batches, such as processing-time timers. Returns when to call again.
    fn tend(&mut self, _chain: &mut Chain) -> Result<Option<Instant>> {
        Ok(None)
    }

    /// Whether it has taken records that it has yet to give the guest, and so is not idle even if its inputs are.
    fn holds_records(&self) -> bool {
        false
    }

    /// Gives the guest all the records that it holds, before a barrier or the end of the input.
    fn let_go(&mut self, _chain: &mut Chain) -> Result<()> {
        Ok(())
    }

    /// Whether port 0 must wait for port 1.
    fn awaits_broadcast(&self) -> bool {
        false
    }

    /// Whether the job has said that port 1 is ready.
    fn has_loaded_broadcast(&self) -> bool {
        false
    }

    /// Without it, nothing is saved or restored.
    fn state(&mut self) -> Option<&mut KeyedState> {
        None
    }

    /// Brings the store's journal up to date with what is kept outside the store: the changes, or everything.
    fn save(&mut self, _chain: &mut Chain, _everything: bool) -> Result<()> {
        Ok(())
    }

    /// Whether it is known to have no keyed state outside the store.
    fn keeps_nothing(&self) -> bool {
        false
    }

    /// Takes up a snapshot's watermark, before its entries. That is not a rise, so nothing fires.
    fn resume(&mut self, _chain: &mut Chain, _watermark: i64, _restore: &OperatorRestore) -> Result<()> {
        Ok(())
    }

    fn restore(&mut self, _chain: &mut Chain, _entry: Restored<'_>) -> Result<()> {
        Err(Restored::foreign())
    }

    /// Takes what a combiner held at the snapshot, as if that had sent it.
    fn restore_partial(&mut self, _chain: &mut Chain, _partial: Partial<'_>) -> Result<()> {
        Err(Restored::foreign())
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
        for (place, (value, (timestamp, before))) in records.values.view().iter().zip(times).enumerate() {
            if place.is_multiple_of(PREFETCHED_RECORDS) {
                if place > 0 && self.prefetches_for_guest() {
                    self.run_steps(chain)?;
                }
                let end = records.len().min(place + PREFETCHED_RECORDS);
                self.prefetch(records, place..end, records.watermarks.view().at(end - 1).min(ceiling));
            }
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

/// A broadcast input has none.
fn keys_at(records: &Records, places: Range<usize>) -> impl Iterator<Item = &[u8]> {
    let keys = records.keys.view();
    (places.start..places.end.min(keys.len())).map(move |place| keys.at(place))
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
