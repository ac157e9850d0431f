//! A task's life: open, run to the end of the input with a pause at each barrier, wait for the rest of the job, publish.

use std::sync::Arc;
use std::time::Duration;

use tidemill_budget::cpu;
use tidemill_connectors::Milestone;
use tidemill_graph::Vertex;
use tidemill_graph::plan::Kind;
use tidemill_snapshot::{OperatorRestore, Part, Run};
use tidemill_state::{BackendKind, Delta};

use crate::chain::Chain;
use crate::checkpoint::Checkpoints;
use crate::error::{Error, Result, catch_panic};
use crate::gauges::Doing;
use crate::input::Input;
use crate::mailbox::Orders;
use crate::operators::{IntervalJoin, LoneSink, Lookup, Process, Unkeyed, Windows};
use crate::{CheckpointOrder, Task, TaskError, TaskEvent, source};

/// The part of a thread's stack that the host's code touches, and the task's small structures.
const THREAD_BYTES: usize = 128 << 10;
/// For each end of a channel, without its batches.
const CHANNEL_BYTES: usize = 256;

/// What gives a chain its records: a source, or other tasks by way of the chain's head.
pub(crate) trait Feed {
    /// Does about one batch of work, or waits for something to happen. `taken` is the task's last checkpoint.
    fn step(&mut self, chain: &mut Chain, orders: &Orders, taken: u64) -> Result<Step>;

    /// Fills in the state of the chain's head, and returns the changes to its keyed state if it has any.
    fn snapshot(&mut self, chain: &mut Chain, part: &mut Part) -> Result<Option<Delta>>;

    fn hear(&mut self, _milestone: Milestone) {}
}

pub(crate) enum Step {
    Continue,
    /// With the time from the first of its barriers to the last.
    Checkpoint(Arc<CheckpointOrder>, Duration),
    /// The input has ended, and all event-time timers have fired.
    Ended,
}

/// Runs the task on this thread until it has finished, has failed or is cancelled.
pub fn run(mut task: Task) -> std::result::Result<(), TaskError> {
    let gauges = &task.control.0.gauges;
    task.budget = task.budget.tallied(&gauges.memory);
    gauges.turn_to(Some(Doing::Work));
    let outcome = cpu::run(&task.cpu, &gauges.cpu, || catch_panic(|| live(&task)));
    gauges.turn_to(None);
    outcome.map_err(|error| match error {
        Error::Cancelled => TaskError::Cancelled,
        Error::Failed { operator, message, over_budget } => {
            let has_keys = task.exchange.graph().job.operators.iter().any(|operator| operator.kind.is_keyed());
            let advice = match task.state.backend {
                BackendKind::HashMap if over_budget && has_keys => {
                    ". With state.backend.type=rocksdb, keyed state that does not fit is kept on disk"
                }
                _ => "",
            };
            TaskError::Failed(format!("{}: {message}{advice}", culprit(&task, operator)))
        }
    })
}

fn culprit(task: &Task, operator: Option<usize>) -> String {
    let vertex = task.vertex();
    let subtask = format!("subtask {} of {}", task.subtask + 1, vertex.parallelism);
    let only = (vertex.operators.len() == 1).then(|| vertex.operators[0]);
    match operator.or(only).and_then(|index| task.exchange.graph().job.operators.get(index)) {
        Some(operator) => match operator.id.as_ref().filter(|&id| *id != operator.name) {
            Some(id) => format!("operator '{}' (id '{id}', {subtask}) failed", operator.name),
            None => format!("operator '{}' ({subtask}) failed", operator.name),
        },
        None => format!("chain '{}' ({subtask}) failed", vertex.name),
    }
}

fn live(task: &Task) -> Result<()> {
    let _overhead = task.budget.account("the threads and channels of its tasks").reserve(overhead(task))?;
    let mut chain = Chain::open(task)?;
    let outcome = work(task, &mut chain);
    chain.publish_metrics();
    outcome
}

/// What the task takes before it has done anything, so that a job cannot outgrow its slot by having very many.
fn overhead(task: &Task) -> usize {
    let graph = task.exchange.graph();
    let sending = graph.edges.iter().filter(|edge| edge.from == task.vertex).map(|edge| {
        graph.receivers(edge, task.subtask).len() * CHANNEL_BYTES + graph.max_parallelism as usize * size_of::<u32>()
    });
    let receiving = graph.edges.iter().filter(|edge| edge.to == task.vertex);
    let receiving = receiving.map(|edge| graph.senders(edge, task.subtask).len() * CHANNEL_BYTES);
    THREAD_BYTES + sending.chain(receiving).sum::<usize>()
}

fn work(task: &Task, chain: &mut Chain) -> Result<()> {
    let mailbox = &task.control.0;
    let mut checkpoints = Checkpoints::resume(task, chain)?;
    let mut feed = open_feed(task, chain).map_err(|error| error.at(task.vertex().operators[0]))?;
    (task.events)(TaskEvent::Running);

    let (mut drained, mut stopped_at) = (false, None);
    loop {
        let orders = mailbox.orders()?;
        if orders.finish {
            return checkpoints.commit_all(chain).map(|()| feed.hear(Milestone::Finished));
        }
        checkpoints.commit(chain, orders.completed)?;
        feed.hear(Milestone::Completed(orders.completed));
        stopped_at = stopped_at.filter(|&number| number > orders.aborted);
        let step = match orders.checkpoint_after(checkpoints.taken()) {
            // No barrier can reach a task whose inputs have ended.
            Some(order) if drained => Step::Checkpoint(order, Duration::ZERO),
            _ if drained || stopped_at.is_some() => mailbox.wait(None).map(|()| Step::Continue)?,
            _ => feed.step(chain, &orders, checkpoints.taken())?,
        };
        match step {
            Step::Continue => {}
            Step::Checkpoint(order, alignment) => {
                checkpoints.take(chain, &mut *feed, &order, alignment)?;
                feed.hear(Milestone::Taken(order.number));
                stopped_at = order.stop.then_some(order.number);
            }
            Step::Ended => {
                checkpoints.end(chain)?;
                chain.publish_metrics();
                mailbox.gauges.wait_for_watermark_of(None);
                drained = true;
                (task.events)(TaskEvent::Drained);
            }
        }
    }
}

fn open_feed<'a>(task: &'a Task, chain: &mut Chain) -> Result<Box<dyn Feed + 'a>> {
    Ok(match &task.exchange.graph().head(task.vertex).kind {
        Kind::Source(spec) => Box::new(source::of_connector(task, chain, spec)?),
        Kind::JobSource(spec) => Box::new(source::of_job(task, chain, spec)?),
        Kind::Function(_) | Kind::EventTime(_) => Box::new(Input::open(task, chain, Unkeyed)?),
        Kind::Process(spec) => Box::new(Input::open(task, chain, Process::new(task, spec)?)?),
        Kind::Window(spec) => Box::new(Input::open(task, chain, Windows::new(task, spec)?)?),
        Kind::IntervalJoin(spec) => Box::new(Input::open(task, chain, IntervalJoin::new(task, spec)?)?),
        Kind::Lookup(spec) => Box::new(Input::open(task, chain, Lookup::new(task, spec)?)?),
        Kind::Sink(_) => Box::new(Input::open(task, chain, LoneSink)?),
    })
}

impl Task {
    pub(crate) fn vertex(&self) -> &Vertex {
        &self.exchange.graph().vertices[self.vertex]
    }

    pub(crate) fn restored(&self, operator: usize) -> Option<&OperatorRestore> {
        self.restore.as_ref()?.operators.get(&operator)
    }

    pub(crate) fn restored_head(&self) -> Option<&OperatorRestore> {
        self.restored(self.vertex().operators[0])
    }

    /// The restored runs, if the task's checkpoints can build on them instead of uploading the state again.
    pub(crate) fn kept_runs(&self) -> Option<Vec<Run>> {
        let is_ours = self.state.shared.as_ref() == Some(&self.restore.as_ref()?.files);
        Some(&self.restored_head()?.keyed).filter(|keyed| is_ours && keyed.unchanged).map(|it| it.stacks.concat())
    }
}
