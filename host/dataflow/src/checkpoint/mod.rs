//! A task's part in checkpoints: it stands still only to note what has changed, and a thread uploads that.

mod lists;
mod uploader;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tidemill_snapshot::{Part, TaskSnapshot};

pub(crate) use lists::{Lists, restore_lists};

use crate::chain::{Chain, NoState};
use crate::error::Result;
use crate::task::Feed;
use crate::{CheckpointOrder, Task};
use uploader::{Upload, Uploader};

pub(crate) struct Checkpoints<'a> {
    task: &'a Task,
    /// The number of the last one that the task took part in, and of the last whose output it has published.
    taken: u64,
    committed: u64,
    /// Once the input has ended: the least number that a checkpoint of the end can have, and the guest's last word.
    end: Option<(u64, Arc<Lists>)>,
    uploader: Option<Uploader>,
}

impl<'a> Checkpoints<'a> {
    /// Publishes what the restored snapshot had prepared, in case a crash came in between.
    pub(crate) fn resume(task: &'a Task, chain: &mut Chain) -> Result<Self> {
        let taken = task.restore.as_ref().map_or(0, |restore| restore.number);
        let mut checkpoints = Self { task, taken, committed: 0, end: None, uploader: None };
        restore_lists(task, chain)?;
        checkpoints.commit(chain, taken)?;
        Ok(checkpoints)
    }

    pub(crate) fn taken(&self) -> u64 {
        self.taken
    }

    /// `alignment` is how long the task waited for the last barrier after the first.
    pub(crate) fn take(
        &mut self,
        chain: &mut Chain,
        feed: &mut dyn Feed,
        order: &Arc<CheckpointOrder>,
        alignment: Duration,
    ) -> Result<()> {
        let began = Instant::now();
        self.taken = order.number;
        let mut partials = BTreeMap::new();
        let lists = match &self.end {
            Some((_, lists)) => lists.clone(),
            None => {
                let mut lists = chain.checkpoint(order.number)?;
                partials = std::mem::take(&mut lists.partials);
                chain.flush()?;
                chain.outputs.barrier(order)?;
                Arc::new(lists)
            }
        };

        let operators = &self.task.vertex().operators;
        let mut parts: BTreeMap<usize, Part> = operators.iter().map(|&operator| (operator, Part::default())).collect();
        for clock in &chain.clocks {
            parts.entry(clock.operator).or_default().watermark = Some(clock.watermark);
        }
        for (sink, pending, held) in chain.outputs.hand_over_pending() {
            let part = parts.entry(sink).or_default();
            (part.pending, part.held) = (pending, held);
        }
        let changes = feed.snapshot(chain, parts.entry(operators[0]).or_default())?;
        if self.end.is_some() {
            // Its watermark is no longer a fact about the data, and a drained job may be given more.
            parts.values_mut().for_each(|part| (part.finished, part.watermark) = (true, None));
        }

        let (pause_micros, alignment_micros) = (began.elapsed().as_micros() as u64, alignment.as_micros() as u64);
        let snapshot = TaskSnapshot { parts, pause_micros, alignment_micros, ..TaskSnapshot::default() };
        let uploader = match &self.uploader {
            Some(uploader) => uploader,
            None => self.uploader.insert(Uploader::start(self.task)?),
        };
        uploader.send(Upload { order: order.clone(), snapshot, changes, partials, lists });
        Ok(())
    }

    /// Ends the task's output. Any checkpoint from now on holds all of it.
    pub(crate) fn end(&mut self, chain: &mut Chain) -> Result<()> {
        let restored = self.task.restore.iter().flat_map(|restore| restore.operators.values());
        let had_finished = restored.map(|operator| operator.finished).reduce(|a, b| a && b) == Some(true);
        if !had_finished || chain.metrics.records_in + chain.metrics.records_read > 0 {
            chain.steps.end();
        }
        let number = self.taken + 1;
        self.end = Some((number, Arc::new(chain.checkpoint(number)?)));
        chain.outputs.end(number)
    }

    /// Publishes the output of the checkpoints up to `number`.
    pub(crate) fn commit(&mut self, chain: &mut Chain, number: u64) -> Result<()> {
        if number <= self.committed {
            return Ok(());
        }
        self.committed = number;
        chain.steps.commit(number);
        chain.call(&mut NoState)?;
        chain.outputs.commit(number)
    }

    pub(crate) fn commit_all(&mut self, chain: &mut Chain) -> Result<()> {
        self.commit(chain, self.end.as_ref().map_or(0, |&(number, _)| number).max(self.taken))
    }
}
