//! The JobManager as a state machine: it is told what happened and when, and then asked what it wants done.

mod alignment;
mod chores;
mod clock;
mod coordinator;
mod demand;
mod execution;
mod fleet;
mod history;
mod job_master;
mod queue;
mod report;
mod resource_manager;
mod restarts;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use tidemill_config::{CheckpointTiming, RestartStrategy};
use tidemill_protocol::{Heartbeats, JobId, Member, SlotReport, ToJobManager, ToTaskManager};

pub use chores::{Chore, Done, Origin, Restored};
pub use clock::Clock;
pub use coordinator::{Reply, Request, Ticket};
use demand::Demand;
use execution::Slot;
use fleet::Fleet;
pub use fleet::{Answer, Order, Rules};
pub use history::{AnswerRecord, CheckpointRecord, History, Progress, RestoreRecord};
use job_master::{JobEvent, JobMaster};
pub use queue::{Quota, Shortage, Tenant};
pub use report::{Failure, JobReport, JobStatus, Phase, TaskReport};
use resource_manager::ResourceManager;
pub use resource_manager::TaskManagerReport;

/// Names a link, and is never used again, so a TaskManager that was given up for lost cannot speak as its old self.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskManagerId(pub u64);

#[derive(Debug)]
pub enum Event {
    Submit(Box<Submission>),
    Cancel(JobId),
    /// Gets exactly one [`Effect::Reply`].
    Ask(JobId, Ticket, Request),
    Done(JobId, Done),
    /// Keeps so many slots for the job that follows this one, until it is told to keep 0.
    Keep(JobId, Tenant, usize),
    Quotas(BTreeMap<String, Quota>),
    /// There is a provider of TaskManagers.
    Supply(Rules),
    Provided(Answer),
    Message(TaskManagerId, ToJobManager),
    Disconnected(TaskManagerId),
    /// [`Machine::deadline`] has come.
    Deadline,
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    Send(TaskManagerId, ToTaskManager),
    /// With a line for the log, if it had registered.
    Disconnect(TaskManagerId, Option<String>),
    Report(Box<JobReport>),
    Reply(Ticket, Reply),
    /// A job's chores are done one at a time and in order, and each gets one [`Event::Done`].
    Chore(JobId, Chore),
    /// A line for whoever watches the job.
    Notice(JobId, String),
    /// Gets exactly one [`Event::Provided`].
    Provide(Order),
    /// A line for the log.
    Log(String),
}

#[derive(Debug)]
pub struct Submission {
    /// The job, and what is to be remembered of its life so far.
    pub report: JobReport,
    pub tenant: Tenant,
    /// The job whose slots were kept for this one.
    pub follows: Option<JobId>,
    pub origin: Origin,
    /// The folder for the runs of its checkpoints, if it takes any.
    pub shared: Option<String>,
    /// The highest number that a checkpoint of this job, or of the one that it continues, is known to have had.
    pub last_number: u64,
    /// Its attempts are numbered from the next.
    pub last_attempt: u64,
    pub timing: CheckpointTiming,
    pub restarts: RestartStrategy,
    /// Whether a later JobManager would resume it.
    pub is_recorded: bool,
}

type Effects = VecDeque<Effect>;

pub struct Machine {
    clock: Clock,
    /// Of the jobs that have not ended.
    masters: BTreeMap<JobId, JobMaster>,
    resources: ResourceManager,
    fleet: Option<Fleet>,
    effects: Effects,
}

impl Machine {
    pub fn new(heartbeats: Heartbeats, clock: Clock) -> Self {
        let resources = ResourceManager::new(heartbeats, clock.started);
        Self { clock, masters: BTreeMap::new(), resources, fleet: None, effects: Effects::new() }
    }

    pub fn handle(&mut self, event: Event, now: Instant) {
        let concerns_fleet = match event {
            Event::Supply(_) | Event::Provided(_) => true,
            Event::Deadline => self.fleet.as_ref().and_then(Fleet::deadline).is_some_and(|time| time <= now),
            _ => false,
        };
        match event {
            Event::Submit(submission) => self.submit(*submission, now),
            Event::Cancel(job) => self.tell(job, JobEvent::Cancel, now),
            Event::Ask(job, ticket, request) if self.masters.contains_key(&job) => {
                self.tell(job, JobEvent::Ask(ticket, request), now);
            }
            Event::Ask(_, ticket, _) => {
                self.effects.push_back(Effect::Reply(ticket, Err("the job is not running".into())))
            }
            Event::Done(job, done) => self.tell(job, JobEvent::Done(done), now),
            Event::Keep(job, tenant, slots) => self.resources.queue.keep(job, tenant, slots),
            Event::Quotas(quotas) => self.resources.queue.set_quotas(quotas),
            Event::Supply(rules) => self.fleet = Some(Fleet::new(rules)),
            Event::Provided(answer) => {
                if let Some(fleet) = &mut self.fleet {
                    fleet.on_answer(answer, now);
                }
            }
            Event::Message(from, ToJobManager::Register(member, slots)) => self.register(from, member, &slots, now),
            Event::Message(from, message) => self.route(from, message, now),
            Event::Disconnected(manager) => self.lose(manager, "its connection broke", now),
            Event::Deadline => self.on_deadline(now),
        }
        let is_unsettled = !self.resources.queue.is_settled();
        if is_unsettled {
            self.share_out(now);
        }
        if is_unsettled || concerns_fleet {
            self.review_fleet(now);
        }
    }

    fn review_fleet(&mut self, now: Instant) {
        let Some(fleet) = &mut self.fleet else { return };
        let census = self.resources.census();
        let demand = Demand::of(&self.resources.queue, &census, fleet.headroom(&census));
        self.effects.extend(fleet.review(&census, &demand, now).map(Effect::Provide));
        self.effects.extend(fleet.take_news().into_iter().map(Effect::Log));
        let outlooks = [false, true].map(|is_within_limit| fleet.outlook(is_within_limit));
        for manager in self.resources.in_service(|name| fleet.is_leaving(name)) {
            self.drain(manager, now);
        }
        for job in self.jobs() {
            let outlook = demand.jobs.get(&job).and_then(|&it| outlooks[usize::from(it)].clone());
            if self.masters.get(&job).is_some_and(|master| master.outlook() != outlook.as_deref()) {
                self.tell(job, JobEvent::Outlook(outlook), now);
            }
        }
    }

    fn share_out(&mut self, now: Instant) {
        self.resources.allocate(&mut self.effects);
        while let Some((job, shortage)) = self.resources.queue.next_news() {
            self.tell(job, JobEvent::Short(shortage), now);
        }
        if let Some(job) = self.resources.queue.in_the_way() {
            self.tell(job, JobEvent::GiveWay, now);
        }
    }

    pub fn next_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// When it next wants [`Event::Deadline`].
    pub fn deadline(&self) -> Instant {
        let fleet = self.fleet.as_ref().and_then(Fleet::deadline);
        let deadlines = self.masters.values().filter_map(JobMaster::deadline).chain(fleet);
        deadlines.fold(self.resources.next_beat(), Instant::min)
    }

    /// Whether the job has a JobMaster that is not ending.
    pub fn is_active(&self, job: JobId) -> bool {
        self.masters.get(&job).is_some_and(JobMaster::is_active)
    }

    pub fn task_managers(&self) -> Vec<TaskManagerReport> {
        self.resources.describe(|time| self.clock.millis(time))
    }

    /// How many more slots the provider could supply.
    pub fn headroom(&self) -> usize {
        self.fleet.as_ref().map_or(0, |fleet| fleet.headroom(&self.resources.census()))
    }

    fn submit(&mut self, submission: Submission, now: Instant) {
        let (job, slots) = (submission.report.job, submission.report.spec.graph.slots() as usize);
        if !self.masters.contains_key(&job) {
            self.resources.queue.add(job, submission.tenant.clone(), slots, submission.follows);
            self.masters.insert(job, JobMaster::new(submission, self.clock, now));
        }
    }

    fn register(&mut self, from: TaskManagerId, member: Arc<Member>, slots: &SlotReport, now: Instant) {
        match self.resources.link_of(&member) {
            Some(other) if other < from => self.lose(other, "it lost its connection, and has made a new one", now),
            // A link that the TaskManager has left already.
            Some(other) if other > from => return self.effects.push_back(Effect::Disconnect(from, None)),
            _ => {}
        }
        let is_leaving = self.fleet.as_ref().is_some_and(|fleet| fleet.is_leaving(&member.name));
        self.resources.register(from, member, slots.len(), now);
        self.resources.reconcile(from, slots, now, &mut self.effects);
        if is_leaving {
            self.drain(from, now);
        }
    }

    fn drain(&mut self, manager: TaskManagerId, now: Instant) {
        self.resources.drain(manager).into_iter().for_each(|job| self.tell(job, JobEvent::Draining(manager), now));
    }

    fn route(&mut self, from: TaskManagerId, message: ToJobManager, now: Instant) {
        let Some(member) = self.resources.member(from).cloned() else { return };
        match message {
            ToJobManager::Register(..) | ToJobManager::Log(..) | ToJobManager::Profile { .. } => {}
            ToJobManager::Details(job, tasks) => self.tell(job, JobEvent::Details(tasks), now),
            ToJobManager::Ping => self.effects.push_back(Effect::Send(from, ToTaskManager::Pong)),
            ToJobManager::Draining => self.drain(from, now),
            ToJobManager::Slots(slots) => self.resources.reconcile(from, &slots, now, &mut self.effects),
            ToJobManager::Heartbeat { slots, tasks } => {
                self.resources.reconcile(from, &slots, now, &mut self.effects);
                let mut by_job: BTreeMap<_, Vec<_>> = BTreeMap::new();
                for (task, metrics) in tasks {
                    by_job.entry(task.attempt.job).or_default().push((task, metrics));
                }
                by_job.into_iter().for_each(|(job, tasks)| self.tell(job, JobEvent::Metrics(tasks), now));
            }
            ToJobManager::OfferSlot(allocation) if self.resources.has_lent(from, allocation) => {
                self.tell(allocation.job, JobEvent::Offer(Slot { allocation, manager: from, member }), now);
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

    fn on_deadline(&mut self, now: Instant) {
        let beats = now >= self.resources.next_beat();
        if beats {
            for manager in self.resources.beat(now, &mut self.effects) {
                self.lose(manager, "it did not answer within heartbeat.timeout", now);
            }
        }
        for job in self.jobs() {
            if self.masters[&job].deadline().is_some_and(|deadline| deadline <= now) {
                self.tell(job, JobEvent::Deadline, now);
            }
            if beats {
                self.tell(job, JobEvent::Beat, now);
            }
        }
    }

    fn tell(&mut self, job: JobId, event: JobEvent, now: Instant) {
        let Some(master) = self.masters.get_mut(&job) else { return };
        master.handle(event, now, &mut self.effects);
        let vacated = master.take_vacated();
        if !vacated.is_empty() {
            self.resources.take_back(|allocation| vacated.contains(&allocation), &mut self.effects);
        }
        if !master.needs_slots() {
            self.resources.release(job, &mut self.effects);
        }
        if master.has_ended() {
            self.masters.remove(&job);
        }
    }

    fn lose(&mut self, manager: TaskManagerId, reason: &'static str, now: Instant) {
        let name = self.resources.remove(manager).map(|member| member.name.clone());
        let line = name.as_ref().map(|name| format!("TaskManager {name} is gone: {reason}"));
        self.effects.push_back(Effect::Disconnect(manager, line));
        if let Some(name) = name {
            // A job that was cancelled holds no slot there, but may still be waiting for a task.
            self.jobs().into_iter().for_each(|job| self.tell(job, JobEvent::Lost(manager, name.clone(), reason), now));
        }
    }

    fn jobs(&self) -> Vec<JobId> {
        self.masters.keys().copied().collect()
    }
}
