//! A TaskManager's work for one JobManager, from registration until the link ends.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tidemill_dataflow::{CheckpointOrder, Exchange, StateSettings, TaskControl, TaskEvent};
use tidemill_network::Network;
use tidemill_protocol::rpc::Fetch;
use tidemill_protocol::{
    Allocation, Attempt, CheckpointStep, Deployment, JobId, LinkToJobManager, Metrics, Outcome, TaskId, TaskState,
    ToJobManager, ToTaskManager,
};
use tidemill_sandbox::{Package, PackageId};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tokio::time::{Instant, MissedTickBehavior};
use tokio_util::sync::CancellationToken;

use crate::launch::{Launch, News};
use crate::outbox::Outbox;
use crate::packages::Packages;
use crate::reports::{self, Reported};
use crate::slots::{Size, Slots};
use crate::{Census, Options, TaskManager};

/// A slot that is given back is free after this long, even if a task is stuck in a call to storage or a broker.
const CLEARING_TIME: Duration = Duration::from_millis(600);

#[derive(Debug, PartialEq, Eq)]
pub enum Ending {
    /// With the reason.
    Lost(&'static str),
    Drained,
    Dismissed,
}

impl TaskManager {
    /// Serves a JobManager. No task runs when this returns.
    pub async fn serve(&self, link: LinkToJobManager, packages: Fetch) -> Ending {
        let (LinkToJobManager { outgoing, mut incoming }, config) = (link, &self.options.config);
        let (news, mut task_news) = unbounded_channel();
        let disk = config.disk.map_or(usize::MAX, |bytes| bytes / self.options.slots);
        let size = Size { memory: self.member.slot_memory, disk };
        let mut session = Session {
            options: &self.options,
            census: &self.census,
            network: self.network.as_ref(),
            slots: Slots::new(self.options.slots, size, self.options.sandbox.scheduler().clone()),
            clearing: VecDeque::new(),
            tasks: BTreeMap::new(),
            packages: Packages::new(self.options.sandbox.clone(), packages),
            outboxes: HashMap::new(),
            pings: VecDeque::new(),
            news,
            outgoing,
        };
        session.send(ToJobManager::Register(self.member.clone(), session.slots.report()));
        self.census.set_connected(true);

        let mut ticks = tokio::time::interval(config.heartbeats.interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut silent_intervals, mut drain_until, mut draining) = (0, None, pin!(self.draining.cancelled()));
        let ending = loop {
            let clear_at = session.clearing.front().map(|&(time, _)| time);
            tokio::select! {
                message = incoming.recv() => match message {
                    None => break Ending::Lost("its connection broke"),
                    Some(ToTaskManager::Dismiss) => break Ending::Dismissed,
                    Some(message) => {
                        silent_intervals = 0;
                        session.obey(message);
                    }
                },
                Some((task, news)) = task_news.recv() => session.relay(task, news),
                Some((id, loaded)) = session.packages.next() => session.start_waiting(id, &loaded),
                () = tokio::time::sleep_until(clear_at.unwrap_or_else(Instant::now)), if clear_at.is_some() => session.clear_slot(),
                () = &mut draining, if drain_until.is_none() => {
                    drain_until = Some(Instant::now() + config.drain_timeout);
                    session.send(ToJobManager::Draining);
                }
                _ = ticks.tick() => {
                    silent_intervals += 1;
                    session.give_up_on_stuck_tasks();
                }
            }
            if config.heartbeats.is_lost(silent_intervals) {
                break Ending::Lost("it was silent for longer than heartbeat.timeout");
            }
            if drain_until.is_some_and(|time| session.slots.are_free() || time <= Instant::now()) {
                break Ending::Drained;
            }
        };

        // First, so that the JobManager learns of the loss at once, and not of cancellations that it did not order.
        session.outgoing = unbounded_channel().0;
        drop(incoming);
        self.census.set_connected(false);
        session.cancel(|_, _| true);
        while !session.tasks.is_empty() {
            tokio::select! {
                Some((task, news)) = task_news.recv() => session.relay(task, news),
                _ = ticks.tick() => session.give_up_on_stuck_tasks(),
            }
        }
        ending
    }
}

struct Session<'a> {
    options: &'a Options,
    census: &'a Census,
    network: Option<&'a Network>,
    slots: Slots,
    /// Slots that were given back with tasks in them, and when they will be free at the latest.
    clearing: VecDeque<(Instant, Allocation)>,
    tasks: BTreeMap<TaskId, Running>,
    packages: Packages,
    outboxes: HashMap<JobId, Arc<Outbox>>,
    /// For each that has yet to be answered.
    pings: VecDeque<oneshot::Sender<()>>,
    news: UnboundedSender<(TaskId, News)>,
    outgoing: UnboundedSender<ToJobManager>,
}

struct Running {
    control: TaskControl,
    slot: Allocation,
    is_source: bool,
    /// Until its package is loaded.
    waiting: Option<Box<Launch>>,
    reported: Reported,
    cancelled: CancellationToken,
    cancelled_at: Option<Instant>,
}

impl Session<'_> {
    fn obey(&mut self, message: ToTaskManager) {
        match message {
            ToTaskManager::Heartbeat => self.beat(),
            ToTaskManager::Pong => _ = self.pings.pop_front().map(|signal| signal.send(())),
            ToTaskManager::RequestSlot { slot, allocation } => {
                let granted = self.slots.allocate(slot, allocation);
                self.send(if granted { ToJobManager::OfferSlot(allocation) } else { self.slot_report() });
            }
            ToTaskManager::FreeSlot(allocation) => {
                self.cancel(|_, task| task.slot == allocation);
                if self.slots.release(allocation) {
                    self.send(self.slot_report());
                } else {
                    self.clearing.push_back((Instant::now() + CLEARING_TIME, allocation));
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
            ToTaskManager::Cancel(attempt) => self.cancel(|id, _| id.attempt == attempt),
            ToTaskManager::LogTaken(job) => self.outboxes.get(&job).into_iter().for_each(|outbox| outbox.flush()),
            ToTaskManager::Profile { request, job, subtask, duration } => {
                let mut live = self.tasks.iter().filter(|(_, task)| task.cancelled_at.is_none());
                let task = live.find(|(id, _)| id.attempt.job == job && id.subtask == subtask);
                reports::profile(task.map(|(_, it)| &it.control), subtask.index, request, duration, &self.outgoing);
            }
            ToTaskManager::Dismiss => {}
        }
    }

    fn beat(&mut self) {
        let (now, mut tasks, mut details) = (Instant::now(), Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (&id, Running { control, reported, .. }) in &mut self.tasks {
            tasks.extend(reported.new_metrics(control).map(|metrics| (id, metrics)));
            if let Some(changed) = reported.new_details(control, now) {
                details.entry(id.attempt.job).or_default().push((id, changed));
            }
        }
        self.send(ToJobManager::Heartbeat { slots: self.slots.report(), tasks });
        details.into_iter().for_each(|(job, tasks)| self.send(ToJobManager::Details(job, tasks)));
    }

    fn deploy(&mut self, Deployment { attempt, job, shared, placement, tasks }: Deployment) {
        if self.tasks_of(attempt).next().is_some() {
            return;
        }
        let exchange = match self.network {
            Some(network) => Exchange::across(job.graph.clone(), network.clone(), attempt, placement),
            None => Exchange::new(job.graph.clone()),
        };
        let storage = self.options.storage.restricted(job.grants.clone());
        let mut scratch = self.options.config.scratch.iter().cycle();
        for spec in tasks {
            let (id, slot) = (TaskId { attempt, subtask: spec.subtask }, spec.slot);
            let Some((budget, cpu)) = self.slots.enter(slot) else {
                let state =
                    TaskState::Ended(Outcome::Failed("a task was sent to a slot that its job no longer holds".into()));
                self.send(ToJobManager::Task { task: id, state, metrics: Metrics::default() });
                continue;
            };
            let (control, cancelled) = (TaskControl::default(), CancellationToken::new());
            let console = self.options.console.clone().unwrap_or_else(|| {
                let new = || Outbox::new(attempt.job, self.outgoing.downgrade());
                self.outboxes.entry(attempt.job).or_insert_with(new).clone().console(cancelled.clone())
            });
            let scratch = scratch.next().cloned().unwrap_or_else(std::env::temp_dir);
            let launch = Launch {
                id,
                job: job.clone(),
                spec,
                exchange: exchange.clone(),
                budget,
                cpu,
                state: StateSettings { backend: job.backend, scratch, shared: shared.clone() },
                storage: storage.clone(),
                control: control.clone(),
                console,
                news: self.news.clone(),
            };
            let (is_source, waiting) = (job.graph.head(id.subtask.vertex).kind.is_source(), Some(Box::new(launch)));
            let reported = Reported::nothing(self.slots.number(slot));
            self.census.add(id, &job, slot, &control);
            self.tasks
                .insert(id, Running { control, slot, is_source, waiting, reported, cancelled, cancelled_at: None });
        }
        if let Some(package) = self.packages.get(PackageId(job.package)) {
            self.start_waiting(package.id(), &Ok(package));
        }
    }

    fn start_waiting(&mut self, id: PackageId, loaded: &Result<Package, String>) {
        for launch in self.tasks.values_mut().filter_map(|task| task.waiting.take_if(|it| it.job.package == id.0)) {
            match loaded {
                Ok(package) => launch.start(package.clone()),
                Err(cause) => launch.end(Outcome::Failed(cause.clone())),
            }
        }
    }

    fn cancel(&mut self, is_meant: impl Fn(&TaskId, &Running) -> bool) {
        for (id, task) in self.tasks.iter_mut().filter(|(id, task)| is_meant(id, task)) {
            task.cancelled_at.get_or_insert_with(Instant::now);
            task.control.cancel();
            task.cancelled.cancel();
            self.outboxes.get(&id.attempt.job).into_iter().for_each(|outbox| outbox.wake());
            task.waiting.take().into_iter().for_each(|launch| launch.end(Outcome::Cancelled));
        }
    }

    fn clear_slot(&mut self) {
        if self.clearing.pop_front().is_some_and(|(_, allocation)| self.slots.evict(allocation)) {
            self.send(self.slot_report());
        }
    }

    /// Such a task can do no more harm than one on a TaskManager that was lost, and ends when its call returns.
    fn give_up_on_stuck_tasks(&mut self) {
        let is_stuck = |task: &Running| {
            task.cancelled_at.is_some_and(|it| it.elapsed() > self.options.config.cancellation_timeout)
        };
        for id in self.tasks.iter().filter(|(_, task)| is_stuck(task)).map(|(&id, _)| id).collect::<Vec<_>>() {
            tracing::warn!(job = %id.attempt.job, "a cancelled task outlasted task.cancellation.timeout");
            self.relay(id, News::Ended(Outcome::Cancelled));
        }
    }

    fn relay(&mut self, task: TaskId, news: News) {
        let Some(running) = self.tasks.get(&task) else { return };
        let metrics = running.control.metrics();
        let message = match news {
            News::Event(TaskEvent::Pace(watermark)) => ToJobManager::Pace { task, watermark },
            News::Event(TaskEvent::Running) => ToJobManager::Task { task, state: TaskState::Running, metrics },
            News::Event(TaskEvent::Drained) => ToJobManager::Task { task, state: TaskState::Drained, metrics },
            News::Event(TaskEvent::Checkpointed { number, snapshot }) => {
                ToJobManager::Checkpointed { task, number, answer: Ok(snapshot) }
            }
            News::Event(TaskEvent::Declined { number, reason }) => {
                ToJobManager::Checkpointed { task, number, answer: Err(reason) }
            }
            News::Ping(signal) => {
                self.pings.push_back(signal);
                ToJobManager::Ping
            }
            News::Ended(outcome) => return self.end(task, outcome, metrics),
        };
        self.send(message);
    }

    fn end(&mut self, task: TaskId, outcome: Outcome, metrics: Metrics) {
        let Some(Running { slot, control, mut reported, .. }) = self.tasks.remove(&task) else { return };
        let job = task.attempt.job;
        self.census.remove(task, &outcome);
        if let Some(details) = reported.last_details(&control).filter(|it| !it.metrics.is_empty()) {
            self.send(ToJobManager::Details(job, vec![(task, details)]));
        }
        self.outboxes.get(&job).into_iter().for_each(|outbox| outbox.flush());
        if self.tasks.keys().all(|other| other.attempt.job != job) {
            self.outboxes.remove(&job);
        }
        self.send(ToJobManager::Task { task, state: TaskState::Ended(outcome), metrics });
        if self.slots.leave(slot) {
            self.send(self.slot_report());
        }
    }

    fn tasks_of(&self, attempt: Attempt) -> impl Iterator<Item = (&TaskId, &Running)> {
        let first = TaskId { attempt, subtask: <_>::default() };
        self.tasks.range(first..).take_while(move |(id, _)| id.attempt == attempt)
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
