//! Takes one job from its slots to its end, through as many restarts as it is allowed.

mod failover;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use tidemill_protocol::{Allocation, Attempt, Details, Metrics, Outcome, TaskId, TaskState, ToTaskManager};
use tidemill_snapshot::TaskSnapshot;

use super::coordinator::{Action, Coordinator};
use super::execution::{Execution, Slot};
use super::restarts::Restarts;
use super::{
    Chore, Clock, Done, Effect, Effects, Failure, JobReport, JobStatus, Origin, Phase, Request, Shortage, Submission,
    TaskManagerId, Ticket,
};

/// For the checkpoint that the JobMaster itself asks for before it leaves a TaskManager.
const BEFORE_LEAVING: Ticket = Ticket(u64::MAX);

pub enum JobEvent {
    Offer(Slot),
    Short(Option<Shortage>),
    Outlook(Option<String>),
    /// It is to give up the slots that it holds while it waits for the rest.
    GiveWay,
    Task(TaskId, TaskState, Metrics),
    Metrics(Vec<(TaskId, Metrics)>),
    Details(Vec<(TaskId, Arc<Details>)>),
    Pace(TaskId, Option<i64>),
    Checkpointed(TaskId, u64, Result<TaskSnapshot, String>),
    Ask(Ticket, Request),
    Done(Done),
    Deadline,
    /// The time to report what has changed.
    Beat,
    Draining(TaskManagerId),
    /// With its name, and the reason.
    Lost(TaskManagerId, String, &'static str),
    Cancel,
}

pub struct JobMaster {
    /// Its tasks and checkpoints are brought up to date when it is sent.
    report: JobReport,
    has_changed: bool,
    clock: Clock,
    /// What the regions that are down start from, once that is prepared.
    origin: Origin,
    has_folder: bool,
    is_recorded: bool,
    execution: Execution,
    coordinator: Coordinator,
    restarts: Restarts,
    /// When the next attempt may be prepared.
    restart_at: Option<Instant>,
    /// TaskManagers that are shutting down.
    draining: BTreeSet<TaskManagerId>,
    leaving: Leaving,
    gives_way: bool,
    /// Slots for the ResourceManager to take back.
    vacated: Vec<Allocation>,
    /// How many have been asked for and are not done.
    chores: usize,
    /// Whether [`Chore::Close`] has been asked for.
    closing: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Leaving {
    No,
    Saving,
    Saved,
}

impl JobMaster {
    pub fn new(submission: Submission, clock: Clock, now: Instant) -> Self {
        let Submission { mut report, origin, shared, last_number, last_attempt, timing, restarts, is_recorded, .. } =
            submission;
        let (job, spec, has_folder) = (report.job, report.spec.clone(), shared.is_some());
        report.enter(JobStatus::WaitingForSlots, clock.millis(now));
        Self {
            coordinator: Coordinator::new(&report, has_folder, timing, last_number, clock),
            execution: Execution::new(spec, shared, Attempt { job, number: last_attempt }, report.earlier),
            restarts: Restarts::new(restarts, u128::from_be_bytes(job.0) as u64),
            report,
            has_changed: false,
            clock,
            origin,
            has_folder,
            is_recorded,
            restart_at: None,
            draining: BTreeSet::new(),
            leaving: Leaving::No,
            gives_way: false,
            vacated: Vec::new(),
            chores: 0,
            closing: false,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.report.has_ended()
    }

    pub fn is_active(&self) -> bool {
        matches!(self.report.status, JobStatus::WaitingForSlots | JobStatus::Running | JobStatus::Restarting)
    }

    /// A cancelled job gives its slots back at once, however long it takes to clear up.
    pub fn needs_slots(&self) -> bool {
        !matches!(self.report.status, JobStatus::Stopping(Outcome::Cancelled) | JobStatus::Ended(_))
    }

    pub fn outlook(&self) -> Option<&str> {
        self.report.outlook.as_deref()
    }

    pub fn take_vacated(&mut self) -> Vec<Allocation> {
        std::mem::take(&mut self.vacated)
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self.report.status {
            JobStatus::Running => self.coordinator.deadline(),
            JobStatus::Restarting if self.is_quiet() => self.restart_at,
            _ => None,
        }
    }

    pub fn handle(&mut self, event: JobEvent, now: Instant, effects: &mut Effects) {
        let progress =
            |it: &Self| (std::mem::discriminant(&it.report.status), it.execution.all_reached(Phase::Running));
        let before = progress(self);
        let is_urgent = match event {
            JobEvent::Beat => self.has_changed,
            JobEvent::Done(_) | JobEvent::Short(_) | JobEvent::Outlook(_) => true,
            _ => false,
        };
        self.has_changed |= !matches!(event, JobEvent::Beat);
        self.take_in(event, now, effects);
        self.act(now, effects);
        self.leave_draining(now, effects);
        self.give_way(now, effects);
        self.advance(now, effects);
        self.act(now, effects);
        if is_urgent || progress(self) != before {
            self.has_changed = false;
            let (report, tasks) = (&mut self.report, self.execution.tasks());
            (report.tasks, report.metrics) = (tasks.into(), tasks.iter().map(|task| task.metrics).sum());
            (report.earlier, report.stopped_at) = (self.execution.earlier(), self.coordinator.stopped_at());
            report.checkpoints = self.coordinator.history().clone();
            effects.push_back(Effect::Report(Box::new(report.clone())));
        }
    }

    fn take_in(&mut self, event: JobEvent, now: Instant, effects: &mut Effects) {
        match event {
            JobEvent::Offer(slot) => self.execution.accept(slot),
            JobEvent::Short(shortage) => {
                self.report.shortage = shortage;
                self.gives_way &= shortage.is_some();
            }
            JobEvent::Outlook(outlook) => self.report.outlook = outlook,
            JobEvent::GiveWay => self.gives_way = true,
            JobEvent::Task(id, state, metrics) => self.on_state(id, state, metrics, now, effects),
            JobEvent::Metrics(tasks) => {
                for (id, metrics) in tasks {
                    if let Some(task) = self.execution.task_before(Phase::Ended, id) {
                        task.metrics = metrics;
                    }
                }
            }
            JobEvent::Details(tasks) => self.execution.on_details(tasks),
            JobEvent::Pace(id, watermark) => {
                if self.execution.task_before(Phase::Drained, id).is_some() {
                    self.execution.align(id.subtask, watermark, effects);
                }
            }
            JobEvent::Checkpointed(id, number, answer) => {
                if self.execution.task_before(Phase::Ended, id).is_some() {
                    self.coordinator.on_answer(id.subtask, number, answer, now);
                }
            }
            JobEvent::Ask(ticket, request) => self.on_request(ticket, request, now, effects),
            JobEvent::Done(done) => self.on_done(done, now, effects),
            JobEvent::Deadline | JobEvent::Beat => {}
            JobEvent::Draining(manager) => _ = self.draining.insert(manager),
            JobEvent::Lost(manager, name, reason) => self.on_lost(manager, name, reason, now, effects),
            // Stopping now would publish only some of the output.
            JobEvent::Cancel if self.report.status == JobStatus::Finishing => {}
            JobEvent::Cancel => self.stop(Outcome::Cancelled, "the job was cancelled", now, effects),
        }
    }

    fn advance(&mut self, now: Instant, effects: &mut Effects) {
        match &self.report.status {
            JobStatus::WaitingForSlots if self.execution.has_all_slots() => {
                self.execution.deploy(&self.origin, self.clock.millis(now), effects);
                self.coordinator.begin_attempt(self.origin.restored.as_deref(), now);
                self.enter(JobStatus::Running, now);
            }
            JobStatus::Running if self.execution.all_reached(Phase::Running) => {
                self.coordinator.advance(self.execution.all_reached(Phase::Drained), now);
            }
            JobStatus::Restarting if self.is_quiet() && self.restart_at.is_some_and(|time| time <= now) => {
                // Tasks that run on may still be writing to a savepoint that was given up.
                let is_whole = self.execution.is_all_down();
                if !(is_whole && self.coordinator.discard_abandoned()) {
                    self.restart_at = None;
                    self.assign(Chore::Prepare { is_whole }, effects);
                }
            }
            JobStatus::Finishing if self.execution.is_all_down() && self.is_quiet() => {
                self.close(Outcome::Finished, now, effects);
            }
            JobStatus::Stopping(outcome) if self.is_quiet() => self.close(outcome.clone(), now, effects),
            _ => {}
        }
    }

    /// Does what the coordinator wants done.
    fn act(&mut self, now: Instant, effects: &mut Effects) {
        while let Some(action) = self.coordinator.next_action() {
            match action {
                Action::Step(step) => self.execution.send(|it| ToTaskManager::Checkpoint(it, step.clone()), effects),
                Action::Drain => self.execution.send(ToTaskManager::Drain, effects),
                Action::Finish => {
                    self.coordinator.end_attempt("the job is finishing", now);
                    self.enter(JobStatus::Finishing, now);
                    if self.is_recorded && !self.has_folder {
                        self.assign(Chore::Seal, effects);
                    } else {
                        self.execution.finish(effects);
                    }
                }
                Action::Chore(chore) => self.assign(chore, effects),
                Action::Reply(BEFORE_LEAVING, _) => self.leaving = Leaving::Saved,
                Action::Reply(ticket, reply) => effects.push_back(Effect::Reply(ticket, reply)),
                Action::Fail(cause) => self.fail(Failure { cause, ..Failure::default() }, None, now, effects),
            }
        }
    }

    fn close(&mut self, outcome: Outcome, now: Instant, effects: &mut Effects) {
        if self.coordinator.discard_abandoned() {
            return;
        }
        if self.has_folder && !std::mem::replace(&mut self.closing, true) {
            return self.assign(Chore::Close { finished: outcome == Outcome::Finished }, effects);
        }
        self.coordinator.end_job(&outcome);
        self.report.shortage = None;
        self.enter(JobStatus::Ended(outcome), now);
    }

    fn on_request(&mut self, ticket: Ticket, request: Request, now: Instant, effects: &mut Effects) {
        let refusal = match self.report.status {
            JobStatus::Running => return self.coordinator.ask(ticket, request),
            JobStatus::WaitingForSlots if self.report.shortage.is_none() => {
                return self.coordinator.ask(ticket, request);
            }
            JobStatus::WaitingForSlots => "the job is waiting for slots. Try again when it runs",
            JobStatus::Restarting => "the job is restarting. Try again when it runs",
            JobStatus::Finishing | JobStatus::Stopping(_) | JobStatus::Ended(_) => "the job is ending",
        };
        // No checkpoint can be taken while a task is down, and the last one has all that has been published.
        if request == Request::Suspend && self.report.status != JobStatus::Finishing {
            self.stop(Outcome::Cancelled, refusal, now, effects);
        }
        effects.push_back(Effect::Reply(ticket, Err(refusal.into())));
    }

    fn on_done(&mut self, done: Done, now: Instant, effects: &mut Effects) {
        self.chores -= 1;
        match (done, &self.report.status) {
            (Done::Stored(stored), _) => self.coordinator.on_stored(stored, now),
            // If more regions went down meanwhile, they have set a new time.
            (Done::Prepared(Ok(origin)), JobStatus::Restarting) if self.restart_at.is_none() => {
                self.origin = origin;
                self.enter(JobStatus::WaitingForSlots, now);
            }
            (Done::Prepared(Err(cause)), JobStatus::Restarting) => {
                self.report.status = JobStatus::WaitingForSlots;
                self.fail(Failure { cause, ..Failure::default() }, Some(BTreeSet::new()), now, effects);
            }
            (Done::Sealed(Ok(())), JobStatus::Finishing) => self.execution.finish(effects),
            (Done::Sealed(Err(cause)), _) => self.fail(Failure { cause, ..Failure::default() }, None, now, effects),
            (Done::Closed { has_checkpoint }, _) => self.coordinator.settle(has_checkpoint),
            (Done::Prepared(_) | Done::Sealed(_) | Done::Discarded, _) => {}
        }
    }

    fn stop(&mut self, outcome: Outcome, reason: &str, now: Instant, effects: &mut Effects) {
        if !matches!(self.report.status, JobStatus::Stopping(_) | JobStatus::Ended(_)) {
            self.execution.cancel(&self.execution.all_regions(), effects);
            self.coordinator.end_attempt(reason, now);
            self.enter(JobStatus::Stopping(outcome), now);
        }
    }

    fn enter(&mut self, status: JobStatus, now: Instant) {
        self.report.enter(status, self.clock.millis(now));
    }

    fn assign(&mut self, chore: Chore, effects: &mut Effects) {
        self.chores += 1;
        effects.push_back(Effect::Chore(self.report.job, chore));
    }

    fn notify(&self, what: &str, effects: &mut Effects) {
        effects.push_back(Effect::Notice(self.report.job, format!("{} {what}", self.report.spec.name)));
    }

    /// Whether nothing of the regions that are down is still at work.
    fn is_quiet(&self) -> bool {
        self.chores == 0 && self.execution.is_quiet()
    }
}
