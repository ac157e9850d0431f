//! A task's guest, with what goes into it and where its records go.

mod call;
mod clocks;
mod document;
mod outputs;
mod report;
mod steps;

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use tidemill_budget::{Account, Reservation};
use tidemill_protocol::Metrics;
use tidemill_sandbox::Guest;

pub(crate) use call::{Access, NoState, Reply};
pub(crate) use clocks::Clock;
pub(crate) use outputs::Emitted;
pub(crate) use report::{Change, SplitNews};
pub(crate) use steps::{Advance, Domain, Steps};

use crate::Task;
use crate::checkpoint::Lists;
use crate::error::Result;
use crate::mailbox::Mailbox;
use call::Call;
use outputs::Outputs;

pub(crate) struct Chain {
    /// A chain that is only a sink has none.
    guest: Option<Guest>,
    /// The head is first.
    operators: Vec<usize>,
    /// What the next call will do.
    pub(crate) steps: Steps,
    pub(crate) clocks: Vec<Clock>,
    pub(crate) outputs: Outputs,
    pub(crate) metrics: Metrics,
    /// Whether all the inputs that have not ended are idle.
    pub(crate) idle: bool,
    /// What the guest last said that its values take, and the size of all the frames that it has had.
    pub(crate) live_bytes: u64,
    pub(crate) bytes_sent: u64,
    frame: Vec<u8>,
    key_groups: u32,
    account: Account,
    buffers: Reservation,
    mailbox: Arc<Mailbox>,
    buffer_timeout: Duration,
    flushed: Instant,
}

impl Chain {
    pub(crate) fn open(task: &Task) -> Result<Self> {
        let vertex = task.vertex();
        let mailbox = task.control.0.clone();
        let clocks = clocks::of(task);
        let buffers: Account = task.budget.account(format!("the buffers of '{}'", vertex.name));
        let outputs = Outputs::open(task, &clocks, &buffers)?;
        let mut guest = None;
        if !outputs.is_lone_sink() {
            let memory = task.budget.account(format!("the job's own code in '{}'", vertex.name));
            let guest =
                guest.insert(Guest::new(&task.package, &memory, task.console.clone(), mailbox.interrupt.clone())?);
            guest.profile_with(mailbox.gauges.profiler.clone());
            guest.open(&task.args, &task.plan, &document::describe(task, &clocks, &outputs))?;
        }
        Ok(Self {
            guest,
            operators: vertex.operators.clone(),
            steps: Steps::new(task.settings.batch_records),
            clocks,
            outputs,
            metrics: Metrics { input_bytes: Some(0), ..Metrics::default() },
            idle: false,
            live_bytes: 0,
            bytes_sent: 0,
            frame: Vec::new(),
            key_groups: task.exchange.graph().max_parallelism,
            buffers: buffers.reservation(),
            account: buffers,
            mailbox,
            buffer_timeout: task.settings.buffer_timeout,
            flushed: Instant::now(),
        })
    }

    /// Has the guest run the steps so far, if there are any.
    pub(crate) fn call(&mut self, state: &mut dyn Access) -> Result<Reply> {
        self.call_for(state, None)
    }

    /// Tells the guest of a checkpoint, and returns its operators' lists.
    pub(crate) fn checkpoint(&mut self, number: u64) -> Result<Lists> {
        let mut lists = Lists::new(self.key_groups, &self.account);
        self.steps.checkpoint(number);
        self.call_for(&mut NoState, Some(&mut lists)).map(|_| lists)
    }

    fn call_for(&mut self, state: &mut dyn Access, lists: Option<&mut Lists>) -> Result<Reply> {
        self.steps.close();
        // The call may block for long.
        self.publish_metrics();
        self.mailbox.give_way()?;
        let Some(guest) = self.guest.as_mut().filter(|_| !self.steps.is_empty()) else {
            self.steps.clear();
            return Ok(Reply::default());
        };
        let (head, now) = (self.operators[0], now());
        self.steps.write(&mut self.frame, now, &self.clocks);
        self.bytes_sent += self.frame.len() as u64;
        self.buffers.resize(self.frame.capacity() + self.steps.footprint()).map_err(|it| at(it, head))?;
        let mut call = Call {
            operators: &self.operators,
            outputs: &mut self.outputs,
            clocks: &mut self.clocks,
            metrics: &mut self.metrics,
            mailbox: &self.mailbox,
            rejectable: self.steps.typed_records(),
            state,
            lists,
            reply: Reply { now, ..Reply::default() },
        };
        self.live_bytes = guest.process(head as u32, &self.frame, &mut call)?;
        self.steps.clear();
        Ok(call.reply)
    }

    /// Sends on what is buffered, with the watermarks. There must be no steps waiting.
    pub(crate) fn flush(&mut self) -> Result<()> {
        self.flushed = Instant::now();
        self.publish_metrics();
        self.outputs.flush(|clock| match clock {
            Some(clock) => (self.clocks[clock].watermark, self.idle || self.clocks[clock].idle),
            None => (self.steps.clock(), self.idle),
        })
    }

    pub(crate) fn flush_if_old(&mut self) -> Result<()> {
        if self.flushed.elapsed() >= self.buffer_timeout { self.flush() } else { Ok(()) }
    }

    pub(crate) fn publish_metrics(&mut self) {
        self.metrics.skipped += self.outputs.take_skipped();
        let watermark = self.clocks.first().map_or(self.steps.clock(), |clock| clock.watermark);
        self.metrics.watermark = Some(watermark).filter(|&it| it > i64::MIN && !self.outputs.has_ended());
        self.mailbox.gauges.publish(&self.metrics);
    }
}

fn at(error: impl Into<crate::error::Error>, operator: usize) -> crate::error::Error {
    error.into().at(operator)
}

/// Processing time.
pub(crate) fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
}

/// The instant `millis` from now. A negative one is now, and one too far off to represent is none.
pub(crate) fn in_millis(millis: i64) -> Option<Instant> {
    Instant::now().checked_add(Duration::from_millis(millis.max(0) as u64))
}
