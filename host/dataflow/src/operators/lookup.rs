//! Holds each record until an outside service has answered the request that came with it.
//!
//! It has no state: a barrier, like the end of the input, waits for the calls that are under way.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tidemill_budget::Reservation;
use tidemill_connectors::{Answers, Call, Caller, Outcome};
use tidemill_graph::plan::{self, Kind};

use super::{Head, Record};
use crate::Task;
use crate::chain::{Chain, NoState};
use crate::error::{Error, Result};
use crate::mailbox::Mailbox;

/// A job's lookups, caches included, may fill this part of a slot's budget.
const BUDGET_SHARE: usize = 4;
/// How many records may wait for each call that can be under way, unless a batch has more.
const RECORDS_A_CALL: usize = 4;
const RELEASE_BYTES: usize = 256 << 10;

/// The ports of the steps that give the guest a record back.
const FOUND: u8 = 0;
const NOTHING: u8 = 1;
const FAILED: u8 = 2;

pub(crate) struct Lookup {
    operator: usize,
    caller: Caller,
    answers: Answers,
    ordered: bool,
    /// In the order in which they came.
    held: VecDeque<Held>,
    max_held: usize,
    held_bytes: usize,
    /// The input's. The output's stays behind while records are held.
    watermark: i64,
    frame: Vec<u8>,
    memory: Reservation,
    mailbox: Arc<Mailbox>,
    buffer_timeout: Duration,
}

struct Held {
    value: Box<[u8]>,
    timestamp: i64,
    /// From before the record.
    watermark: i64,
    /// `None` if the job skips it.
    call: Option<Arc<Call>>,
}

impl Lookup {
    pub(crate) fn new(task: &Task, spec: &plan::Lookup) -> Result<Self> {
        let graph = task.exchange.graph();
        let lookups = graph.job.operators.iter().filter(|operator| matches!(operator.kind, Kind::Lookup(_))).count();
        let share = task.budget.limit() / BUDGET_SHARE / lookups;
        let account = task.budget.account(format!("the calls and the cache of '{}'", graph.head(task.vertex).name));
        let mailbox = task.control.0.clone();
        let caller = Caller::open(spec, &task.storage, &account, share, mailbox.clone().into())?;
        Ok(Self {
            operator: task.vertex().operators[0],
            max_held: task.settings.batch_records.max(RECORDS_A_CALL * caller.concurrency()),
            caller,
            answers: Answers::new(&spec.answer)?,
            ordered: spec.ordered,
            held: VecDeque::new(),
            held_bytes: 0,
            watermark: i64::MIN,
            frame: Vec::new(),
            memory: account.reservation(),
            mailbox,
            buffer_timeout: task.settings.buffer_timeout,
        })
    }

    fn hold(&mut self, record: Record<'_>) -> Result<()> {
        let line_end = record.value.iter().position(|&byte| byte == b'\n');
        let line_end = line_end.ok_or_else(|| Error::malformed("a record for a lookup has no line for its request"))?;
        let (request, value) = (&record.value[..line_end], &record.value[line_end + 1..]);
        let call = if request.is_empty() { None } else { Some(self.caller.ask(request)?) };
        self.held.push_back(Held { value: value.into(), timestamp: record.timestamp, watermark: self.watermark, call });
        self.held_bytes += value.len();
        self.charge()
    }

    fn charge(&mut self) -> Result<()> {
        let buffers = self.held.capacity() * size_of::<Held>() + self.answers.footprint() + self.frame.capacity();
        Ok(self.memory.resize(self.held_bytes + buffers)?)
    }

    /// One record is always let in, so that a large one cannot stop the job.
    fn has_room(&mut self) -> bool {
        (self.held.len() < self.max_held && self.caller.make_room()) || self.held.is_empty()
    }

    /// Gives the guest what has been answered, until `condition` holds.
    fn wait_until(&mut self, chain: &mut Chain, condition: fn(&mut Self) -> bool) -> Result<()> {
        let mut flush_at = None;
        while !condition(self) {
            self.release(chain)?;
            if condition(self) {
                break;
            }
            // Most waits are short, and a flush before each would cut the output into single records.
            let flush_at = *flush_at.get_or_insert_with(|| Instant::now().checked_add(self.buffer_timeout));
            let is_due = flush_at.is_some_and(|due| due <= Instant::now());
            if is_due {
                chain.flush()?;
            }
            self.mailbox.wait_for_room(flush_at.filter(|_| !is_due))?;
        }
        Ok(())
    }

    /// Gives the guest every record that may go, and then the watermark that those still held allow.
    fn release(&mut self, chain: &mut Chain) -> Result<()> {
        loop {
            let ready = self.take_ready(chain.steps.limit()).map_err(|error| error.at(self.operator))?;
            if !ready.is_empty() {
                let found = self.answers.take_frame(&mut self.frame);
                chain.steps.typed(0, &mut self.frame, found);
            }
            for (held, outcome) in &ready {
                let (port, place, failure) = match outcome {
                    Outcome::Found(place) => (FOUND, *place as u32, Vec::new()),
                    Outcome::Nothing => (NOTHING, 0, Vec::new()),
                    Outcome::Failed(failure) => (FAILED, 0, serde_json::to_vec(failure).map_err(Error::failed)?),
                };
                chain.metrics.lookup_failures += u64::from(port == FAILED);
                chain.steps.set_clock(held.watermark);
                chain.steps.keyed_record(port, place, &failure, &held.value, held.timestamp);
            }
            chain.steps.set_clock(self.held.front().map_or(self.watermark, |held| held.watermark));
            let counts = self.caller.counts();
            (chain.metrics.lookup_calls, chain.metrics.lookup_cache_hits) = (counts.calls, counts.cache_hits);
            chain.metrics.lookup_retries = counts.retries;
            chain.call(&mut NoState)?;
            if ready.is_empty() {
                return Ok(());
            }
        }
    }

    fn take_ready(&mut self, most: usize) -> Result<Vec<(Held, Outcome)>> {
        let (mut ready, mut place, held_before) = (Vec::new(), 0, self.held_bytes);
        while let Some(next) = self.held.get(place) {
            let is_full = ready.len() >= most || held_before - self.held_bytes >= RELEASE_BYTES;
            let would_overtake = place > 0 && (self.ordered || next.watermark > self.held[0].watermark);
            if is_full || self.answers.is_full() || would_overtake {
                break;
            }
            let outcome = match &next.call {
                None => Outcome::Nothing,
                Some(call) if call.has_ended() => self.answers.add(call)?,
                Some(_) => {
                    place += 1;
                    continue;
                }
            };
            self.held_bytes -= next.value.len();
            ready.extend(self.held.remove(place).map(|held| (Held { call: None, ..held }, outcome)));
        }
        self.charge()?;
        Ok(ready)
    }
}

impl Head for Lookup {
    fn record(&mut self, chain: &mut Chain, record: Record<'_>) -> Result<()> {
        chain.idle = false;
        self.wait_until(chain, Self::has_room)?;
        self.hold(record).map_err(|error| error.at(self.operator))
    }

    fn advance(&mut self, _: &mut Chain, watermark: i64) -> Result<()> {
        // The end of time is told by the end of the input, which would hide the last rise before it.
        if watermark < i64::MAX {
            self.watermark = watermark;
        }
        Ok(())
    }

    fn run_steps(&mut self, chain: &mut Chain) -> Result<()> {
        self.release(chain)
    }

    fn tend(&mut self, chain: &mut Chain) -> Result<Option<Instant>> {
        self.release(chain).map(|()| None)
    }

    fn holds_records(&self) -> bool {
        !self.held.is_empty()
    }

    fn let_go(&mut self, chain: &mut Chain) -> Result<()> {
        self.wait_until(chain, |lookup| lookup.held.is_empty())
    }
}
