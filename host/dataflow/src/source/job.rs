//! Reads a source that is written in the job. The host keeps each split's position, so the guest need keep nothing.

use super::{Next, Progress};
use crate::Task;
use crate::chain::{self, Chain, NoState, SplitNews};
use crate::error::{Error, Result};

pub(super) struct Reader {
    positions: Vec<String>,
}

impl Reader {
    pub(super) fn new(task: &Task) -> Self {
        Self { positions: task.splits.iter().map(|split| split.position.clone()).collect() }
    }
}

impl super::Reader for Reader {
    const ONE_BY_ONE: bool = false;

    fn read(&mut self, chain: &mut Chain, split: usize, max_records: usize) -> Result<Progress> {
        chain.steps.poll(split, &self.positions[split], max_records);
        let reply = chain.call(&mut NoState)?;
        let polled = reply.split.ok_or_else(|| Error::malformed("it did not report on the split that it read"))?;
        self.positions[split] = polled.position;
        let records = max_records.min(polled.records as usize);
        chain.metrics.records_read += records as u64;
        let next = match polled.news {
            SplitNews::More => Next::More,
            SplitNews::Wait { millis } => Next::Wait(chain::in_millis(millis)),
            SplitNews::End => Next::End,
        };
        Ok(Progress { records, next })
    }
}
