//! A task's life: open, run to the end of the input, wait for the rest of the job, publish.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tidemill_graph::plan::Kind;

use crate::chain::{Chain, NoState};
use crate::error::{Error, Result};
use crate::operators::{IntervalJoin, LoneSink, Process, Unkeyed, Windows};
use crate::{Task, TaskError, TaskEvent, input, source};

/// The number of the checkpoint that the job's own sinks see at the end.
const LAST_CHECKPOINT: u64 = 1;

/// Runs the task on this thread until it has finished, has failed or is cancelled.
pub fn run(task: Task) -> std::result::Result<(), TaskError> {
    let outcome = catch_unwind(AssertUnwindSafe(|| live(&task))).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
        Err(Error::failed(format!("a bug in Tidemill: {}. Please report it", text.unwrap_or("a panic"))))
    });
    outcome.map_err(|error| match error {
        Error::Cancelled => TaskError::Cancelled,
        Error::OutputClosed => TaskError::OutputClosed,
        Error::Failed { operator, message } => TaskError::Failed(format!("{}: {message}", culprit(&task, operator))),
    })
}

fn culprit(task: &Task, operator: Option<usize>) -> String {
    let graph = task.exchange.graph();
    let vertex = &graph.vertices[task.vertex];
    let subtask = format!("subtask {} of {}", task.subtask + 1, vertex.parallelism);
    let only = (vertex.operators.len() == 1).then(|| vertex.operators[0]);
    match operator.or(only).and_then(|index| graph.job.operators.get(index)) {
        Some(operator) => match operator.id.as_ref().filter(|&id| *id != operator.name) {
            Some(id) => format!("operator '{}' (id '{id}', {subtask}) failed", operator.name),
            None => format!("operator '{}' ({subtask}) failed", operator.name),
        },
        None => format!("chain '{}' ({subtask}) failed", vertex.name),
    }
}

fn live(task: &Task) -> Result<()> {
    let mut chain = Chain::open(task)?;
    (task.events)(TaskEvent::Running);
    let outcome = work(task, &mut chain);
    chain.publish_metrics();
    outcome
}

fn work(task: &Task, chain: &mut Chain) -> Result<()> {
    match &task.exchange.graph().head(task.vertex).kind {
        Kind::Source(spec) => source::read_connector(task, chain, spec),
        Kind::JobSource(spec) => source::read_job(task, chain, spec),
        Kind::Function(_) | Kind::EventTime(_) => input::consume(task, chain, Unkeyed),
        Kind::Process(spec) => input::consume(task, chain, Process::new(task, spec)),
        Kind::Window(spec) => input::consume(task, chain, Windows::new(task, spec)),
        Kind::IntervalJoin(spec) => input::consume(task, chain, IntervalJoin::new(task, spec)),
        Kind::Sink(_) => input::consume(task, chain, LoneSink),
    }?;

    chain.steps.end();
    chain.steps.checkpoint(LAST_CHECKPOINT);
    chain.call(&mut NoState)?;
    chain.outputs.end()?;
    chain.publish_metrics();
    (task.events)(TaskEvent::Drained);

    let mailbox = &task.control.0;
    while !mailbox.orders()?.finish {
        mailbox.wait(None)?;
    }
    chain.steps.commit(LAST_CHECKPOINT);
    chain.call(&mut NoState)?;
    chain.outputs.commit()
}
