//! The JobManager as a state machine: it is told what happened and when, and then asked what it wants done.

mod alignment;
mod dispatcher;
mod job_master;
mod resource_manager;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tidemill_graph::Subtask;
use tidemill_protocol::{Heartbeats, JobId, JobSpec, Metrics, Outcome, Split, ToJobManager, ToTaskManager};

use dispatcher::Dispatcher;
use job_master::JobEvent;
use resource_manager::ResourceManager;

/// Names a link, and is never used again, so a TaskManager that was given up for lost cannot speak as its old self.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskManagerId(pub u64);

#[derive(Debug)]
pub enum Event {
    Submit(Submission),
    Cancel(JobId),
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
}

#[derive(Debug)]
pub struct Submission {
    pub id: JobId,
    pub spec: Arc<JobSpec>,
    /// For each subtask that has any.
    pub splits: BTreeMap<Subtask, Vec<Split>>,
}

/// Made when a job's status changes, and with each heartbeat.
#[derive(Clone, Debug, PartialEq)]
pub struct JobReport {
    pub job: JobId,
    pub status: JobStatus,
    /// Since it was submitted.
    pub elapsed: Duration,
    /// Of all its tasks together.
    pub metrics: Metrics,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobStatus {
    WaitingForSlots,
    Running,
    /// All tasks have drained, and are publishing their output.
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
            Event::Message(from, message) => self.route(from, message, now),
            Event::Disconnected(manager) => self.lose(manager, "its connection broke", now),
            Event::Deadline => {
                for manager in self.resources.beat(now, &mut self.effects) {
                    self.lose(manager, "it did not answer within heartbeat.timeout", now);
                }
            }
        }
    }

    pub fn next_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// When it next wants [`Event::Deadline`].
    pub fn deadline(&self) -> Instant {
        self.resources.next_beat()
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
