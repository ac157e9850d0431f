//! Feeds a chain from a source: it reads its splits, lowest watermark first.

mod connector;
mod job;
mod names;
mod pace;
mod rate;
mod splits;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use tidemill_budget::Reservation;
use tidemill_connectors::{Milestone, Split};
use tidemill_graph::plan;
use tidemill_snapshot::{Part, SplitState};
use tidemill_state::Delta;

use crate::batch_size::BatchSize;
use crate::chain::{Chain, NoState};
use crate::error::Result;
use crate::mailbox::{Mailbox, Orders};
use crate::task::{Feed, Step};
use crate::{Task, TaskEvent};
use names::Names;
use pace::Pace;
use rate::Rate;
use splits::Splits;

/// What the tables of splits take for each, and for each of its watermarks.
const SPLIT_BYTES: usize = 512;
const BYTES_A_CLOCK: usize = 48;

pub(crate) fn of_connector<'a>(task: &'a Task, chain: &mut Chain, spec: &plan::Source) -> Result<impl Feed + use<'a>> {
    let arrival = Arrival::new(task);
    let reader = connector::Reader::new(task, spec, Waker::from(arrival.clone()))?;
    Source::open(task, chain, reader, spec.rate, arrival)
}

pub(crate) fn of_job<'a>(task: &'a Task, chain: &mut Chain, spec: &plan::JobSource) -> Result<impl Feed + use<'a>> {
    Source::open(task, chain, job::Reader::new(memory_for_splits(task)), spec.rate, Arrival::new(task))
}

fn memory_for_splits(task: &Task) -> Reservation {
    task.budget.account(format!("the splits of '{}'", task.exchange.graph().head(task.vertex).name)).reservation()
}

/// Where a source's records come from. Splits are known by small numbers, which are reused when they have ended.
trait Reader {
    /// Whether, time aside, a split should be finished before the next is begun.
    fn one_by_one(&self) -> bool;

    /// Returns whether the split only watches for others, and has no records of its own.
    fn add(&mut self, number: usize, split: Split) -> bool;

    /// Passes up to `max_records` of the split through the chain.
    fn read(&mut self, chain: &mut Chain, split: usize, max_records: usize) -> Result<Progress>;

    fn remaining(&self, split: usize) -> Split;

    /// Whether this split was so dear to open that it should be read on, even if it is ahead.
    fn should_stay(&self, _split: usize) -> bool {
        false
    }

    fn hear(&mut self, _milestone: Milestone) {}
}

struct Progress {
    records: usize,
    next: Next,
    discovered: Vec<Split>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Next {
    More,
    /// Until then, or until input arrives.
    Wait(Option<Instant>),
    /// Until input that is on its way arrives. That is not silence.
    Fetch,
    /// Until input arrives, and without holding time back.
    Idle,
    End,
}

/// Is woken when a connector that had nothing to give may have more.
struct Arrival {
    arrived: AtomicBool,
    mailbox: Arc<Mailbox>,
}

impl Arrival {
    fn new(task: &Task) -> Arc<Self> {
        Arc::new(Self { arrived: AtomicBool::new(false), mailbox: task.control.0.clone() })
    }
}

impl Wake for Arrival {
    fn wake(self: Arc<Self>) {
        self.arrived.store(true, SeqCst);
        self.mailbox.notify();
    }
}

struct Source<'a, R> {
    task: &'a Task,
    reader: R,
    splits: Splits,
    names: Names,
    /// For each number that a split has had.
    places: usize,
    memory: Reservation,
    stay: Option<usize>,
    rate: Rate,
    pace: Pace<Box<dyn Fn(Option<i64>) + 'a>>,
    batch_size: BatchSize,
    arrival: Arc<Arrival>,
}

impl<'a, R: Reader> Source<'a, R> {
    fn open(task: &'a Task, chain: &mut Chain, reader: R, rate: Option<f64>, arrival: Arc<Arrival>) -> Result<Self> {
        let readers = task.restored_head().map_or(task.readers, |restored| restored.readers).max(1);
        let mut source = Self {
            task,
            splits: Splits::new(chain.clocks.len(), reader.one_by_one()),
            names: Names::default(),
            reader,
            places: 0,
            memory: memory_for_splits(task),
            stay: None,
            rate: Rate::new(rate.map(|rate| rate / f64::from(readers))),
            pace: Pace::new(chain.clocks.first(), Box::new(|watermark| (task.events)(TaskEvent::Pace(watermark)))),
            batch_size: BatchSize::new(task.settings.batch_records, 1),
            arrival,
        };
        let clocks = chain.clocks.len();
        match task.restored_head() {
            Some(restored) => {
                restored.splits.iter().try_for_each(|SplitState { position, size, highest, .. }| {
                    source.add(Split { position: position.clone(), size: *size }, highest, clocks)
                })?
            }
            None => task.splits.iter().try_for_each(|split| source.add(split.clone(), &[], clocks))?,
        }
        if !source.splits.have_ended() {
            chain.flush()?;
        }
        Ok(source)
    }

    fn add(&mut self, split: Split, highest: &[i64], clocks: usize) -> Result<()> {
        if self.splits.next_number() == self.places {
            self.places += 1;
            // The task's description has a copy of the position.
            self.memory.grow(SPLIT_BYTES + 2 * split.position.len() + clocks * BYTES_A_CLOCK)?;
        }
        if clocks > 0 {
            self.names.add(self.splits.next_number(), &split.position);
        }
        let watches = self.reader.add(self.splits.next_number(), split);
        self.splits.add(highest, watches);
        Ok(())
    }

    fn read(&mut self, chain: &mut Chain, split: usize, allowed: usize) -> Result<()> {
        let began = Instant::now();
        // One record is enough to learn where an unread split stands in time.
        let max_records = if self.splits.is_unplaced(split) { 1 } else { allowed };
        self.splits.enter(split, &mut chain.clocks);
        let Progress { records, next, discovered } = self.reader.read(chain, split, max_records)?;
        let active = records > 0 || !discovered.is_empty();
        discovered.into_iter().try_for_each(|split| self.add(split, &[], chain.clocks.len()))?;
        if self.splits.leave(split, &mut chain.clocks, active, next) {
            chain.steps.tick();
            chain.call(&mut NoState)?;
        }
        self.task.control.0.gauges.wait_for_watermark_of(self.splits.holder().and_then(|it| self.names.holder(it)));
        self.rate.spend(records);
        self.pace.count(records);
        self.batch_size.observe(records, began.elapsed());
        self.stay = (next == Next::More && self.reader.should_stay(split)).then_some(split);
        chain.flush_if_old()
    }

    fn rest(&self, chain: &mut Chain, until: Option<Instant>) -> Result<()> {
        chain.flush()?;
        self.task.control.0.wait(until)
    }
}

impl<R: Reader> Feed for Source<'_, R> {
    fn step(&mut self, chain: &mut Chain, orders: &Orders, taken: u64) -> Result<Step> {
        if self.splits.have_ended() || orders.drain {
            return Ok(Step::Ended);
        }
        if let Some(order) = orders.checkpoint_after(taken) {
            return Ok(Step::Checkpoint(order, Duration::ZERO));
        }
        self.splits.wake(self.arrival.arrived.swap(false, SeqCst));
        let Some(split) = self.stay.or_else(|| self.splits.next()) else {
            self.pace.starve(&chain.clocks);
            return self.rest(chain, self.splits.next_wakeup()).map(|()| Step::Continue);
        };
        let (highest, least) = (self.splits.highest(split), self.splits.least_highest());
        if highest.is_some_and(|highest| self.pace.must_pause(&chain.clocks, highest, least, orders.slowest)) {
            self.stay = None;
            self.rest(chain, self.splits.next_wakeup())?;
        } else {
            match self.rate.allowance().min(self.batch_size.records()) {
                0 => self.rest(chain, self.rate.next_allowance())?,
                allowed => self.read(chain, split, allowed)?,
            }
        }
        Ok(Step::Continue)
    }

    fn snapshot(&mut self, _: &mut Chain, part: &mut Part) -> Result<Option<Delta>> {
        let state = |(number, highest): (usize, &[i64])| {
            let Split { position, size } = self.reader.remaining(number);
            SplitState { position, size, highest: highest.to_vec(), watches: self.splits.watches(number) }
        };
        part.splits = self.splits.unfinished().map(state).collect();
        Ok(None)
    }

    fn hear(&mut self, milestone: Milestone) {
        self.reader.hear(milestone);
    }
}
