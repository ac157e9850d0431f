//! Reads a source that is written in the job. The host keeps each split's position, so the guest need keep nothing.

use std::collections::HashMap;

use tidemill_budget::Reservation;
use tidemill_connectors::Split;

use super::{Next, Progress};
use crate::chain::{self, Chain, NoState, SplitNews};
use crate::error::{Error, Result};

pub(super) struct Reader {
    positions: HashMap<usize, String>,
    /// Their length, which is the guest's to choose.
    bytes: usize,
    memory: Reservation,
}

impl Reader {
    pub(super) fn new(memory: Reservation) -> Self {
        Self { positions: HashMap::new(), bytes: 0, memory }
    }

    fn set(&mut self, split: usize, position: String) {
        self.bytes += position.len();
        self.bytes -= self.positions.insert(split, position).map_or(0, |before| before.len());
    }
}

impl super::Reader for Reader {
    fn one_by_one(&self) -> bool {
        false
    }

    fn add(&mut self, number: usize, split: Split) -> bool {
        self.set(number, split.position);
        false
    }

    fn remaining(&self, split: usize) -> Split {
        Split { position: self.positions[&split].clone(), size: None }
    }

    fn read(&mut self, chain: &mut Chain, split: usize, max_records: usize) -> Result<Progress> {
        chain.steps.poll(split, &self.positions[&split], max_records);
        let reply = chain.call(&mut NoState)?;
        let polled = reply.split.ok_or_else(|| Error::malformed("it did not report on the split that it read"))?;
        self.set(split, polled.position);
        self.memory.resize(self.bytes)?;
        let records = max_records.min(polled.records as usize);
        chain.metrics.input_bytes = None;
        chain.metrics.records_read += records as u64;
        let next = match polled.news {
            SplitNews::More => Next::More,
            SplitNews::Wait { millis } => Next::Wait(chain::in_millis(millis)),
            SplitNews::End => Next::End,
        };
        Ok(Progress { records, next, discovered: Vec::new() })
    }
}
