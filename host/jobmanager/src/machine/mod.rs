//! The JobManager as a state machine: it is told what happened and when, and then asked what it wants done.

mod alignment;
mod chores;
mod coordinator;
mod dispatcher;
mod history;
mod job_master;
mod resource_manager;
mod restarts;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tidemill_protocol::{Heartbeats, JobId, JobSpec, Metrics, Outcome, ToJobManager, ToTaskManager};

pub use chores::{Chore, Done, Origin, Restored};
pub use coordinator::{CheckpointTiming, Reply, Request, Ticket};
use dispatcher::Dispatcher;
pub use history::{CheckpointRecord, History, Progress};
use job_master::JobEvent;
use resource_manager::ResourceManager;
pub use restarts::{Backoff, RestartStrategy};

/// Names a link, and is never used again, so a TaskManager that was given up for lost cannot speak as its old self.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskManagerId(pub u64);

#[derive(Debug)]
pub enum Event {
    Submit(Submission),
    Cancel(JobId),
    /// Gets exactly one [`Effect::Reply`].
    Ask(JobId, Ticket, Request),
    Done(JobId, Done),
    Message(TaskManagerId, ToJobManager),
    Disconnected(TaskManagerId),
    /// [`Machine::deadline`] has come.
    Deadline,
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    Send(TaskManagerId, ToTaskManager),
    Disconnect(TaskManagerId),
    Report(JobReport),
    Reply(Ticket, Reply),
    /// A job's chores are done one at a time and in order, and each gets one [`Event::Done`].
    Chore(JobId, Chore),
    /// A line for whoever watches the job.
    Notice(String),
}

#[derive(Debug)]
pub struct Submission {
    pub id: JobId,
    pub spec: Arc<JobSpec>,
    pub origin: Origin,
    /// The folder for the runs of its checkpoints, if it takes any.
    pub shared: Option<String>,
    /// The highest number that a checkpoint of this job, or of the one that it continues, is known to have had.
    pub last_number: u64,
    pub timing: CheckpointTiming,
    pub restarts: RestartStrategy,
}

/// Made when a job's status changes, and with each heartbeat.
#[derive(Clone, Debug, PartialEq)]
pub struct JobReport {
    pub job: JobId,
    pub status: JobStatus,
    /// Since it was submitted.
    pub elapsed: Duration,
    /// Of all the tasks of its latest attempt together.
    pub metrics: Metrics,
    pub tasks: TaskCounts,
    pub restarts: u32,
    pub checkpoints: Arc<History>,
    /// The snapshot at which it was stopped on request.
    pub stopped_at: Option<String>,
}

/// How many tasks of an attempt are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TaskCounts {
    pub deploying: u32,
    pub running: u32,
    pub finished: u32,
    pub cancelled: u32,
    pub failed: u32,
}

impl JobReport {
    pub fn submitted(job: JobId) -> Self {
        Self {
            job,
            status: JobStatus::WaitingForSlots,
            elapsed: Duration::ZERO,
            metrics: Metrics::default(),
            tasks: TaskCounts::default(),
            restarts: 0,
            checkpoints: Arc::default(),
            stopped_at: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobStatus {
    WaitingForSlots,
    Running,
    /// An attempt has failed, and there will be another.
    Restarting,
    /// All tasks have drained or stand still, and are publishing their output.
    Finishing,
    /// It will end in this way once its tasks have.
    Stopping(Outcome),
    Ended(Outcome),
}

type Effects = VecDeque<Effect>;

pub struct Machine {
    dispatcher: Dispatcher,
    resources: ResourceManager,
    effects: Effects,
}

impl Machine {
    pub fn new(heartbeats: Heartbeats, now: Instant) -> Self {
        let resources = ResourceManager::new(heartbeats, now);
        Self { dispatcher: Dispatcher::default(), resources, effects: Effects::new() }
    }

    pub fn handle(&mut self, event: Event, now: Instant) {
        match event {
            Event::Submit(submission) => {
                let job = submission.id;
                if let Some(slots) = self.dispatcher.submit(submission, now) {
                    self.resources.require(job, slots, &mut self.effects);
                }
            }
            Event::Cancel(job) => self.tell(job, JobEvent::Cancel, now),
            Event::Ask(job, ticket, request) if self.dispatcher.has(job) => {
                self.tell(job, JobEvent::Ask(ticket, request), now);
            }
            Event::Ask(_, ticket, _) => self.effects.push_back(Effect::Reply(ticket, Err("the job has ended".into()))),
            Event::Done(job, done) => self.tell(job, JobEvent::Done(done), now),
            Event::Message(from, message) => self.route(from, message, now),
            Event::Disconnected(manager) => self.lose(manager, "its connection broke", now),
            Event::Deadline => {
                for manager in self.resources.beat(now, &mut self.effects) {
                    self.lose(manager, "it did not answer within heartbeat.timeout", now);
                }
                let due = self.dispatcher.deadlines().filter(|&(_, deadline)| deadline <= now);
                due.collect::<Vec<_>>().into_iter().for_each(|(job, _)| self.tell(job, JobEvent::Deadline, now));
            }
        }
    }

    pub fn next_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// When it next wants [`Event::Deadline`].
    pub fn deadline(&self) -> Instant {
        self.dispatcher.deadlines().map(|(_, deadline)| deadline).fold(self.resources.next_beat(), Instant::min)
    }

    fn route(&mut self, from: TaskManagerId, message: ToJobManager, now: Instant) {
        match message {
            ToJobManager::Register(slots) => self.resources.register(from, &slots, &mut self.effects),
            _ if !self.resources.is_registered(from) => {}
            ToJobManager::Slots(slots) => self.resources.reconcile(from, &slots, &mut self.effects),
            ToJobManager::Heartbeat { slots, tasks } => {
                self.resources.reconcile(from, &slots, &mut self.effects);
                let mut by_job: BTreeMap<_, Vec<_>> = BTreeMap::new();
                for (task, metrics) in tasks {
                    by_job.entry(task.attempt.job).or_default().push((task, metrics));
                }
                by_job.into_iter().for_each(|(job, tasks)| self.tell(job, JobEvent::Metrics(tasks), now));
            }
            ToJobManager::OfferSlot(slot) if self.resources.has_lent(from, slot) => {
                self.tell(slot.job, JobEvent::Offer(from, slot), now);
            }
            ToJobManager::OfferSlot(slot) => self.effects.push_back(Effect::Send(from, ToTaskManager::FreeSlot(slot))),
            ToJobManager::Task { task, state, metrics } => {
                self.tell(task.attempt.job, JobEvent::Task(task, state, metrics), now);
            }
            ToJobManager::Checkpointed { task, number, answer } => {
                self.tell(task.attempt.job, JobEvent::Checkpointed(task, number, answer), now);
            }
            ToJobManager::Pace { task, watermark } => self.tell(task.attempt.job, JobEvent::Pace(task, watermark), now),
        }
    }

    fn tell(&mut self, job: JobId, event: JobEvent, now: Instant) {
        if self.dispatcher.tell(job, event, now, &mut self.effects) {
            self.resources.release(job, &mut self.effects);
        }
    }

    fn lose(&mut self, manager: TaskManagerId, reason: &'static str, now: Instant) {
        self.effects.push_back(Effect::Disconnect(manager));
        for job in self.resources.remove(manager) {
            self.tell(job, JobEvent::Lost(manager, reason), now);
        }
        // After the jobs that this has ended have given up their claims.
        self.resources.allocate(&mut self.effects);
    }
}
