//! Slots and the lifetimes of their tasks.

mod launch;
mod slots;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;

use tidemill_dataflow::{CheckpointOrder, Exchange, StateSettings, TaskControl, TaskEvent};
use tidemill_protocol::{
    Allocation, Attempt, CheckpointStep, Deployment, Heartbeats, LinkToJobManager, Outcome, TaskId, TaskState,
    ToJobManager, ToTaskManager,
};
use tidemill_sandbox::{Console, PackageId, Sandbox};
use tidemill_storage::Storage;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::MissedTickBehavior;

use launch::{Launch, News};
use slots::Slots;

/// A slot's budget, unless the memory of all of them is given.
const DEFAULT_SLOT_MEMORY: usize = 512 << 20;

pub struct Options {
    /// At least 1.
    pub slots: usize,
    /// In bytes. The slots share it equally.
    pub managed_memory: Option<usize>,
    pub heartbeats: Heartbeats,
    pub sandbox: Sandbox,
    pub storage: Storage,
    /// The folders for working files, which tasks take in turn. With none, the system's temporary folder.
    pub scratch: Vec<PathBuf>,
    /// Takes what the jobs' own code prints.
    pub console: Console,
}

/// Serves a JobManager until the link breaks or falls silent, then cancels all tasks and waits for them to end.
pub async fn serve(options: Options, link: LinkToJobManager) {
    let LinkToJobManager { outgoing, mut incoming } = link;
    let Options { slots, managed_memory, heartbeats, sandbox, storage, scratch, console } = options;
    let slots = Slots::new(slots, managed_memory.map_or(DEFAULT_SLOT_MEMORY, |bytes| bytes / slots));
    let (news, mut task_news) = unbounded_channel();
    let mut manager = TaskManager { slots, tasks: BTreeMap::new(), sandbox, storage, scratch, console, news, outgoing };
    manager.send(ToJobManager::Register(manager.slots.report()));

    let mut ticks = tokio::time::interval(heartbeats.interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut silent_intervals = 0;
    while !heartbeats.is_lost(silent_intervals) {
        tokio::select! {
            message = incoming.recv() => {
                let Some(message) = message else { break };
                silent_intervals = 0;
                manager.obey(message);
            }
            Some((task, news)) = task_news.recv() => manager.relay(task, news),
            _ = ticks.tick() => silent_intervals += 1,
        }
    }

    manager.tasks.values().for_each(|task| task.control.cancel());
    while !manager.tasks.is_empty()
        && let Some((task, news)) = task_news.recv().await
    {
        manager.relay(task, news);
    }
}

struct TaskManager {
    slots: Slots,
    tasks: BTreeMap<TaskId, Running>,
    sandbox: Sandbox,
    storage: Storage,
    scratch: Vec<PathBuf>,
    console: Console,
    news: UnboundedSender<(TaskId, News)>,
    outgoing: UnboundedSender<ToJobManager>,
}

struct Running {
    control: TaskControl,
    slot: Allocation,
    is_source: bool,
}

impl TaskManager {
    fn obey(&mut self, message: ToTaskManager) {
        match message {
            ToTaskManager::Heartbeat => {
                let tasks = self.tasks.iter().map(|(&id, task)| (id, task.control.metrics())).collect();
                self.send(ToJobManager::Heartbeat { slots: self.slots.report(), tasks });
            }
            ToTaskManager::RequestSlot { slot, allocation } => {
                let granted = self.slots.allocate(slot, allocation);
                self.send(if granted { ToJobManager::OfferSlot(allocation) } else { self.slot_report() });
            }
            ToTaskManager::FreeSlot(allocation) => {
                self.tasks.values().filter(|task| task.slot == allocation).for_each(|task| task.control.cancel());
                if self.slots.release(allocation) {
                    self.send(self.slot_report());
                }
            }
            ToTaskManager::Deploy(deployment) => self.deploy(deployment),
            ToTaskManager::Slowest { attempt, vertices, watermark } => {
                let aligned = self.tasks_of(attempt).filter(|(id, _)| vertices.contains(&id.subtask.vertex));
                aligned.for_each(|(_, task)| task.control.set_slowest(watermark));
            }
            ToTaskManager::Checkpoint(attempt, step) => self.tasks_of(attempt).for_each(|(_, task)| task.follow(&step)),
            ToTaskManager::Drain(attempt) => {
                self.tasks_of(attempt).filter(|(_, task)| task.is_source).for_each(|(_, task)| task.control.drain());
            }
            ToTaskManager::Finish(attempt) => self.tasks_of(attempt).for_each(|(_, task)| task.control.finish()),
            ToTaskManager::Cancel(attempt) => self.tasks_of(attempt).for_each(|(_, task)| task.control.cancel()),
        }
    }

    fn deploy(&mut self, Deployment { attempt, job, shared, tasks }: Deployment) {
        if self.tasks_of(attempt).next().is_some() {
            return;
        }
        let package = self.sandbox.loaded(PackageId(job.package));
        let exchange = Exchange::new(job.graph.clone());
        let mut scratch = self.scratch.iter().cycle();
        for spec in tasks {
            let id = TaskId { attempt, subtask: spec.subtask };
            let Some(package) = package.clone() else {
                self.refuse(id, format!("the TaskManager does not have the package {}", PackageId(job.package)));
                continue;
            };
            let Some(budget) = self.slots.enter(spec.slot) else {
                self.refuse(id, "a task was sent to a slot that its job no longer holds".to_owned());
                continue;
            };
            let control = TaskControl::default();
            let is_source = job.graph.head(spec.subtask.vertex).kind.is_source();
            self.tasks.insert(id, Running { control: control.clone(), slot: spec.slot, is_source });
            let scratch = scratch.next().cloned().unwrap_or_else(std::env::temp_dir);
            let state = StateSettings { backend: job.backend, scratch, shared: shared.clone() };
            let storage = self.storage.clone();
            let (exchange, console, news) = (exchange.clone(), self.console.clone(), self.news.clone());
            Launch { id, job: &job, spec, package, exchange, budget, state, storage, control, console, news }.start();
        }
    }

    fn refuse(&self, task: TaskId, cause: String) {
        self.send(ToJobManager::Task {
            task,
            state: TaskState::Ended(Outcome::Failed(cause)),
            metrics: <_>::default(),
        });
    }

    fn relay(&mut self, task: TaskId, news: News) {
        let Some(running) = self.tasks.get(&task) else { return };
        let state = match news {
            News::Event(TaskEvent::Pace(watermark)) => return self.send(ToJobManager::Pace { task, watermark }),
            News::Event(TaskEvent::Running) => TaskState::Running,
            News::Event(TaskEvent::Drained) => TaskState::Drained,
            News::Event(TaskEvent::Checkpointed { number, snapshot }) => {
                return self.send(ToJobManager::Checkpointed { task, number, answer: Ok(snapshot) });
            }
            News::Event(TaskEvent::Declined { number, reason }) => {
                return self.send(ToJobManager::Checkpointed { task, number, answer: Err(reason) });
            }
            News::Ended(outcome) => TaskState::Ended(outcome),
        };
        let (slot, ended) = (running.slot, matches!(state, TaskState::Ended(_)));
        self.send(ToJobManager::Task { task, state, metrics: running.control.metrics() });
        if ended {
            self.tasks.remove(&task);
            if self.slots.leave(slot) {
                self.send(self.slot_report());
            }
        }
    }

    fn tasks_of(&self, attempt: Attempt) -> impl Iterator<Item = (&TaskId, &Running)> {
        self.tasks.iter().filter(move |(id, _)| id.attempt == attempt)
    }

    fn slot_report(&self) -> ToJobManager {
        ToJobManager::Slots(self.slots.report())
    }

    fn send(&self, message: ToJobManager) {
        // A broken link is noticed at its incoming end.
        _ = self.outgoing.send(message);
    }
}

impl Running {
    fn follow(&self, step: &CheckpointStep) {
        match step.clone() {
            CheckpointStep::Take { number, savepoint, stop } => {
                self.control.checkpoint(CheckpointOrder { number, savepoint, stop });
            }
            CheckpointStep::Complete(number) => self.control.complete(number),
            CheckpointStep::Abort(number) => self.control.abort(number),
        }
    }
}
