//! Reads a source that runs in the host, and deals with its bad records.

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::task::Waker;
use std::time::{Duration, Instant};

use tidemill_budget::Account;
use tidemill_connectors::{BadRecord, Milestone, Read, Source, SourceBatch, Split, SplitReader};
use tidemill_graph::plan::{self, OnBadRecord};

use super::{Next, Progress};
use crate::Task;
use crate::chain::{Chain, NoState};
use crate::error::{Error, Result};

/// With event time all splits are read by turns, and there may be more than can be open at once.
const MAX_OPEN: usize = 64;
/// Of the slot's budget, for each split that may be open.
const BUDGET_AN_OPEN_SPLIT: usize = 8 << 20;
const DEAD_LETTER_OUTPUT: u8 = 1;

pub(super) struct Reader {
    operator: usize,
    source: Box<dyn Source>,
    on_bad_record: OnBadRecord,
    splits: Vec<Place>,
    /// The one read longest ago is first.
    open: VecDeque<(usize, Box<dyn SplitReader>)>,
    max_open: usize,
    batch: SourceBatch,
    memory: Account,
    waker: Waker,
    input_bytes: Option<u64>,
}

struct Place {
    /// Out of date while the split is open, but for its size.
    split: Split,
    records: u64,
    /// It is read on until it has given this many records.
    stay_until: u64,
    /// How often to look, if it only watches for other splits.
    watch_interval: Option<Duration>,
}

impl Reader {
    pub(super) fn new(task: &Task, spec: &plan::Source, waker: Waker) -> Result<Self> {
        let graph = task.exchange.graph();
        let operator = graph.vertices[task.vertex].operators[0];
        Ok(Self {
            operator,
            source: tidemill_connectors::source(spec, &task.storage)
                .map_err(|error| Error::from(error).at(operator))?,
            on_bad_record: spec.on_bad_record,
            splits: Vec::new(),
            open: VecDeque::new(),
            max_open: (task.budget.limit() / BUDGET_AN_OPEN_SPLIT).clamp(2, MAX_OPEN),
            batch: SourceBatch::default(),
            memory: task.budget.account(format!("the reader of '{}'", graph.head(task.vertex).name)),
            waker,
            input_bytes: Some(0),
        })
    }

    fn take_reader(&mut self, split: usize) -> tidemill_connectors::Result<Box<dyn SplitReader>> {
        if let Some((_, reader)) = self.open.iter().rposition(|it| it.0 == split).and_then(|it| self.open.remove(it)) {
            return Ok(reader);
        }
        if self.open.len() >= self.max_open
            && !self.source.is_live()
            && let Some((oldest, reader)) = self.open.pop_front()
        {
            self.splits[oldest].split = reader.remaining();
        }
        let place = &mut self.splits[split];
        let reader = self.source.open(&place.split.position, &self.memory, &self.waker)?;
        // Reading as much again as was skipped keeps the total work linear.
        place.stay_until = if reader.seeks() { 0 } else { place.records * 2 };
        Ok(reader)
    }

    fn pass_on_bad_records(&mut self, chain: &mut Chain) -> Result<()> {
        let bad: &mut Vec<BadRecord> = &mut self.batch.bad;
        bad.sort_by_key(|record| record.line);
        let Some(first) = bad.first() else { return Ok(()) };
        match self.on_bad_record {
            OnBadRecord::Fail => {
                let remedy = "Mend it, or have the source skip bad records or send them to a dead-letter output";
                return Err(Error::failed(format!("{first}. {remedy}")).at(self.operator));
            }
            OnBadRecord::Skip => chain.metrics.skipped += bad.len() as u64,
            OnBadRecord::DeadLetter => {
                chain.metrics.dead_letters += bad.len() as u64;
                tidemill_connectors::dead_letters(bad, &mut self.batch.typed);
                chain.steps.typed(DEAD_LETTER_OUTPUT, &mut self.batch.typed, bad.len());
                chain.call(&mut NoState)?;
            }
        }
        Ok(())
    }
}

/// Up to an eighth of the interval early, at a time that other watchers choose too: waking an idle processor costs
/// more than the look.
fn next_look(interval: Duration) -> Option<Instant> {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    let due = ORIGIN.elapsed().checked_add(interval)?;
    let early = due.as_nanos().checked_rem(interval.as_nanos() / 8).unwrap_or(0);
    ORIGIN.checked_add(due - Duration::from_nanos_u128(early))
}

impl super::Reader for Reader {
    fn one_by_one(&self) -> bool {
        !self.source.is_live()
    }

    fn add(&mut self, number: usize, split: Split) -> bool {
        let watch_interval = self.source.watch_interval(&split.position);
        self.input_bytes = self.input_bytes.zip(split.size).map(|(total, size)| total + size);
        let place = Place { split, records: 0, stay_until: 0, watch_interval };
        match self.splits.get_mut(number) {
            Some(ended) => *ended = place,
            None => self.splits.push(place),
        }
        self.source.expect_splits(self.splits.len());
        watch_interval.is_some()
    }

    fn remaining(&self, split: usize) -> Split {
        let open = self.open.iter().find(|(number, _)| *number == split);
        open.map_or_else(|| self.splits[split].split.clone(), |(_, reader)| reader.remaining())
    }

    fn read(&mut self, chain: &mut Chain, split: usize, max_records: usize) -> Result<Progress> {
        let operator = self.operator;
        let blame = |error: tidemill_connectors::Error| Error::from(error).at(operator);
        let mut reader = self.take_reader(split).map_err(blame)?;
        let read = reader.read(max_records, &mut self.batch).map_err(blame)?;
        let records = self.batch.records + self.batch.bad.len();

        if self.batch.records > 0 {
            chain.steps.typed(0, &mut self.batch.typed, self.batch.records);
            chain.metrics.records_read += self.batch.records as u64;
            let rejected = chain.call(&mut NoState)?.rejected;
            chain.metrics.records_read -= rejected.len() as u64;
            for it in rejected {
                self.batch.bad.extend(reader.reject(it.record, it.field, it.reason).map_err(blame)?);
            }
        }
        self.pass_on_bad_records(chain)?;

        let place = &mut self.splits[split];
        place.records += records as u64;
        let left = if read == Read::End { Some(0) } else { reader.bytes_left() };
        let before = std::mem::replace(&mut place.split.size, left);
        chain.metrics.input_bytes = self.input_bytes;
        chain.metrics.input_bytes_read += before.zip(left).map_or(0, |(before, left)| before.saturating_sub(left));
        let discovered = reader.discovered();
        if read != Read::End {
            self.open.push_back((split, reader));
        }
        let next = match read {
            Read::More => Next::More,
            Read::Pending => Next::Wait(place.watch_interval.and_then(next_look)),
            Read::Fetching => Next::Fetch,
            Read::Idle => Next::Idle,
            Read::End => Next::End,
        };
        Ok(Progress { records, next, discovered })
    }

    fn should_stay(&self, split: usize) -> bool {
        self.splits[split].records < self.splits[split].stay_until
    }

    fn hear(&mut self, milestone: Milestone) {
        self.source.hear(milestone);
    }
}
