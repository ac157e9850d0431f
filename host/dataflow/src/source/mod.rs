//! The loop of a task that heads a job: it reads its splits, lowest watermark first.

mod connector;
mod job;
mod pace;
mod rate;
mod splits;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Wake, Waker};
use std::time::Instant;

use tidemill_graph::plan;

use crate::chain::{Chain, NoState};
use crate::error::Result;
use crate::mailbox::Mailbox;
use crate::{Task, TaskEvent};
use pace::Pace;
use rate::Rate;
use splits::Splits;

pub(crate) fn read_connector(task: &Task, chain: &mut Chain, spec: &plan::Source) -> Result<()> {
    let arrival = Arrival::new(task);
    let reader = connector::Reader::new(task, spec, Waker::from(arrival.clone()))?;
    read(task, chain, reader, spec.rate, &arrival)
}

pub(crate) fn read_job(task: &Task, chain: &mut Chain, spec: &plan::JobSource) -> Result<()> {
    read(task, chain, job::Reader::new(task), spec.rate, &Arrival::new(task))
}

/// Where a source's records come from.
trait Reader {
    /// Whether, time aside, a split should be finished before the next is begun.
    const ONE_BY_ONE: bool;

    /// Passes up to `max_records` of the split through the chain.
    fn read(&mut self, chain: &mut Chain, split: usize, max_records: usize) -> Result<Progress>;

    /// Whether this split was so dear to open that it should be read on, even if it is ahead.
    fn should_stay(&self, _split: usize) -> bool {
        false
    }
}

struct Progress {
    records: usize,
    next: Next,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Next {
    More,
    /// Until then, or until input arrives.
    Wait(Option<Instant>),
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

fn read<R: Reader>(task: &Task, chain: &mut Chain, mut reader: R, rate: Option<f64>, arrival: &Arrival) -> Result<()> {
    let mailbox = &task.control.0;
    let mut splits = Splits::new(task.splits.len(), &chain.clocks, R::ONE_BY_ONE);
    let mut rate = Rate::new(rate.map(|rate| rate / f64::from(task.readers.max(1))));
    let mut pace = Pace::new(chain.clocks.first(), |watermark| (task.events)(TaskEvent::Pace(watermark)));
    let mut stay = None;
    if !splits.have_ended() {
        chain.flush()?;
    }
    while !splits.have_ended() {
        let slowest = mailbox.orders()?.slowest;
        splits.wake(arrival.arrived.swap(false, SeqCst));
        let Some(split) = stay.take().or_else(|| splits.next()) else {
            pace.starve(&chain.clocks);
            chain.flush()?;
            mailbox.wait(splits.next_wakeup())?;
            continue;
        };
        let paused = pace.must_pause(&chain.clocks, splits.highest(split), splits.least_highest(), slowest);
        let allowed = rate.allowance().min(task.settings.batch_records);
        if paused || allowed == 0 {
            chain.flush()?;
            mailbox.wait(if paused { splits.next_wakeup() } else { rate.next_allowance() })?;
            continue;
        }

        // One record is enough to learn where an unread split stands in time.
        let max_records = if splits.is_unplaced(split) { 1 } else { allowed };
        splits.enter(split, &mut chain.clocks);
        let progress = reader.read(chain, split, max_records)?;
        if splits.leave(split, &mut chain.clocks, progress.records > 0, progress.next) {
            chain.steps.tick();
            chain.call(&mut NoState)?;
        }
        rate.spend(progress.records);
        pace.count(progress.records);
        stay = (progress.next == Next::More && reader.should_stay(split)).then_some(split);
        chain.flush_if_old()?;
    }
    Ok(())
}
