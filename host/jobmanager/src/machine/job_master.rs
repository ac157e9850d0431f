//! Takes one job from its slots to its end, through as many attempts as it is allowed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use tidemill_graph::{ExecutionGraph, Subtask};
use tidemill_protocol::{
    Allocation, Attempt, Deployment, JobSpec, Metrics, Outcome, TaskId, TaskSpec, TaskState, ToTaskManager,
};
use tidemill_snapshot::TaskSnapshot;

use super::alignment::Alignment;
use super::coordinator::{Action, Coordinator};
use super::restarts::Restarts;
use super::{
    Chore, Done, Effect, Effects, JobReport, JobStatus, Origin, Request, Submission, TaskCounts, TaskManagerId, Ticket,
};

pub enum JobEvent {
    Offer(TaskManagerId, Allocation),
    Task(TaskId, TaskState, Metrics),
    Metrics(Vec<(TaskId, Metrics)>),
    Pace(TaskId, Option<i64>),
    Checkpointed(TaskId, u64, Result<TaskSnapshot, String>),
    Ask(Ticket, Request),
    Done(Done),
    Deadline,
    /// With the reason.
    Lost(TaskManagerId, &'static str),
    Cancel,
}

pub struct JobMaster {
    spec: Arc<JobSpec>,
    graph: ExecutionGraph,
    /// Of the latest attempt, or of the next once that is prepared.
    origin: Origin,
    shared: Option<String>,
    submitted: Instant,
    status: JobStatus,
    slots: BTreeMap<Allocation, TaskManagerId>,
    attempt: Attempt,
    /// The attempt's, by the numbers of `graph`. Empty until they are deployed.
    tasks: Vec<Task>,
    /// Those that run the attempt's tasks.
    managers: BTreeSet<TaskManagerId>,
    alignment: Alignment,
    coordinator: Coordinator,
    restarts: Restarts,
    /// When the next attempt may be prepared.
    restart_at: Option<Instant>,
    /// How many have been asked for and are not done.
    chores: usize,
    /// Whether [`Chore::Close`] has been asked for.
    closing: bool,
}

struct Task {
    manager: TaskManagerId,
    phase: Phase,
    /// How it ended, unless it was lost.
    outcome: Option<Outcome>,
    metrics: Metrics,
}

/// A task only moves forward, so news of a phase that it has passed is stale.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Deploying,
    Running,
    Drained,
    Ended,
}

impl JobMaster {
    pub fn new(submission: Submission, now: Instant) -> Self {
        let Submission { id, spec, origin, shared, last_number, timing, restarts } = submission;
        let graph = ExecutionGraph::new(&spec.graph);
        Self {
            alignment: Alignment::new(&spec.graph, &graph),
            coordinator: Coordinator::new(spec.graph.clone(), shared.is_some(), timing, last_number, now),
            restarts: Restarts::new(restarts, u128::from_be_bytes(id.0) as u64),
            restart_at: None,
            chores: 0,
            closing: false,
            spec,
            graph,
            origin,
            shared,
            submitted: now,
            status: JobStatus::WaitingForSlots,
            slots: BTreeMap::new(),
            attempt: Attempt { job: id, number: 0 },
            tasks: Vec::new(),
            managers: BTreeSet::new(),
        }
    }

    pub fn slots_needed(&self) -> usize {
        self.graph.slots()
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.status, JobStatus::Ended(_))
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self.status {
            JobStatus::Running => self.coordinator.deadline(),
            JobStatus::Restarting if self.is_quiet() => self.restart_at,
            _ => None,
        }
    }

    pub fn handle(&mut self, event: JobEvent, now: Instant, effects: &mut Effects) {
        let before = std::mem::discriminant(&self.status);
        let has_news = matches!(event, JobEvent::Metrics(_) | JobEvent::Done(_) | JobEvent::Deadline);
        match event {
            JobEvent::Offer(manager, slot) => _ = self.slots.insert(slot, manager),
            JobEvent::Task(id, state, metrics) => self.on_state(id, state, metrics, now, effects),
            JobEvent::Metrics(tasks) => {
                for (id, metrics) in tasks {
                    if let Some(task) = self.task_before(Phase::Ended, id) {
                        task.metrics = metrics;
                    }
                }
            }
            JobEvent::Pace(id, watermark) => {
                if self.task_before(Phase::Drained, id).is_some() {
                    self.align(id.subtask, watermark, effects);
                }
            }
            JobEvent::Checkpointed(id, number, answer) => {
                if self.task_before(Phase::Ended, id).is_some() {
                    self.coordinator.on_answer(id.subtask, number, answer, now);
                }
            }
            JobEvent::Ask(ticket, request) => self.on_request(ticket, request, now, effects),
            JobEvent::Done(done) => self.on_done(done, now, effects),
            JobEvent::Deadline => {}
            JobEvent::Lost(manager, reason) => self.on_lost(manager, reason, now, effects),
            // Stopping now would publish only some of the output.
            JobEvent::Cancel if self.status == JobStatus::Finishing => {}
            JobEvent::Cancel => self.stop(Outcome::Cancelled, now, effects),
        }
        self.act(now, effects);
        self.advance(now, effects);
        self.act(now, effects);
        if has_news || std::mem::discriminant(&self.status) != before {
            effects.push_back(Effect::Report(JobReport {
                job: self.attempt.job,
                status: self.status.clone(),
                elapsed: now.saturating_duration_since(self.submitted),
                metrics: self.tasks.iter().map(|task| task.metrics).sum(),
                tasks: self.count_tasks(),
                restarts: self.attempt.number.saturating_sub(1),
                checkpoints: self.coordinator.history().clone(),
                stopped_at: self.coordinator.stopped_at(),
            }));
        }
    }

    fn advance(&mut self, now: Instant, effects: &mut Effects) {
        match &self.status {
            JobStatus::WaitingForSlots if self.slots.len() >= self.graph.slots() => {
                self.deploy(effects);
                self.coordinator.begin_attempt(self.origin.restored.as_deref(), now);
                self.status = JobStatus::Running;
            }
            JobStatus::Running if self.all_reached(Phase::Running) => {
                self.coordinator.advance(self.all_reached(Phase::Drained), now);
            }
            JobStatus::Restarting if self.is_quiet() && self.restart_at.is_some_and(|time| time <= now) => {
                self.prepare_attempt(effects);
            }
            JobStatus::Finishing if self.is_quiet() => self.close(Outcome::Finished, effects),
            JobStatus::Stopping(outcome) if self.is_quiet() => self.close(outcome.clone(), effects),
            _ => {}
        }
    }

    /// Does what the coordinator wants done.
    fn act(&mut self, now: Instant, effects: &mut Effects) {
        while let Some(action) = self.coordinator.next_action() {
            match action {
                Action::Step(step) => self.send_to_all(&ToTaskManager::Checkpoint(self.attempt, step), effects),
                Action::Drain => self.send_to_all(&ToTaskManager::Drain(self.attempt), effects),
                Action::Finish => {
                    self.send_to_all(&ToTaskManager::Finish(self.attempt), effects);
                    self.coordinator.end_attempt("the job is finishing", now);
                    self.status = JobStatus::Finishing;
                }
                Action::Chore(chore) => self.assign(chore, effects),
                Action::Reply(ticket, reply) => effects.push_back(Effect::Reply(ticket, reply)),
                Action::Fail(cause) => self.stop(Outcome::Failed(cause), now, effects),
            }
        }
    }

    fn prepare_attempt(&mut self, effects: &mut Effects) {
        if !self.coordinator.discard_abandoned() {
            self.restart_at = None;
            self.assign(Chore::Prepare, effects);
        }
    }

    fn close(&mut self, outcome: Outcome, effects: &mut Effects) {
        if self.coordinator.discard_abandoned() {
            return;
        }
        if self.shared.is_some() && !std::mem::replace(&mut self.closing, true) {
            return self.assign(Chore::Close { finished: outcome == Outcome::Finished }, effects);
        }
        self.coordinator.end_job(&outcome);
        self.status = JobStatus::Ended(outcome);
    }

    fn on_request(&mut self, ticket: Ticket, request: Request, now: Instant, effects: &mut Effects) {
        let refusal = match self.status {
            JobStatus::WaitingForSlots | JobStatus::Running => return self.coordinator.ask(ticket, request),
            JobStatus::Restarting => {
                // There is nothing to save that the last checkpoint does not have.
                if request == Request::Suspend {
                    self.stop(Outcome::Cancelled, now, effects);
                }
                "the job is restarting. Try again when it runs"
            }
            JobStatus::Finishing | JobStatus::Stopping(_) | JobStatus::Ended(_) => "the job is ending",
        };
        effects.push_back(Effect::Reply(ticket, Err(refusal.into())));
    }

    fn on_done(&mut self, done: Done, now: Instant, effects: &mut Effects) {
        self.chores -= 1;
        match done {
            Done::Stored(stored) => self.coordinator.on_stored(stored, now),
            Done::Prepared(Ok(origin)) if self.status == JobStatus::Restarting => {
                (self.origin, self.status) = (origin, JobStatus::WaitingForSlots);
            }
            Done::Prepared(Err(cause)) if self.status == JobStatus::Restarting => {
                self.status = JobStatus::WaitingForSlots;
                self.stop(Outcome::Failed(cause), now, effects);
            }
            Done::Closed { has_checkpoint } => self.coordinator.settle(has_checkpoint),
            Done::Prepared(_) | Done::Discarded => {}
        }
    }

    fn assign(&mut self, chore: Chore, effects: &mut Effects) {
        self.chores += 1;
        effects.push_back(Effect::Chore(self.attempt.job, chore));
    }

    fn count_tasks(&self) -> TaskCounts {
        let mut counts = TaskCounts::default();
        for task in &self.tasks {
            *match (task.phase, &task.outcome) {
                (Phase::Deploying, _) => &mut counts.deploying,
                (Phase::Running | Phase::Drained, _) => &mut counts.running,
                (Phase::Ended, Some(Outcome::Finished)) => &mut counts.finished,
                (Phase::Ended, Some(Outcome::Cancelled)) => &mut counts.cancelled,
                (Phase::Ended, Some(Outcome::Failed(_)) | None) => &mut counts.failed,
            } += 1;
        }
        counts
    }

    fn all_reached(&self, phase: Phase) -> bool {
        self.tasks.iter().all(|task| task.phase >= phase)
    }

    /// Whether nothing of the latest attempt is still at work.
    fn is_quiet(&self) -> bool {
        self.chores == 0 && self.all_reached(Phase::Ended)
    }

    fn deploy(&mut self, effects: &mut Effects) {
        let slots: Vec<_> = self.slots.iter().map(|(&slot, &manager)| (slot, manager)).collect();
        let mut readers = vec![0; self.spec.graph.vertices.len()];
        self.origin.splits.keys().for_each(|subtask| readers[subtask.vertex] += 1);

        self.tasks.clear();
        self.alignment = Alignment::new(&self.spec.graph, &self.graph);
        let mut shares: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for subtask in self.graph.subtasks() {
            let (slot, manager) = slots[self.graph.slot(subtask)];
            let splits = self.origin.splits.get(&subtask).cloned().unwrap_or_default();
            shares.entry(manager).or_default().push(TaskSpec {
                subtask,
                slot,
                splits,
                readers: readers[subtask.vertex],
                restore: self.origin.restored.as_ref().map(|it| it.assignment.task(&self.spec.graph, subtask)),
            });
            self.tasks.push(Task { manager, phase: Phase::Deploying, outcome: None, metrics: Metrics::default() });
        }
        self.attempt.number += 1;
        self.managers = shares.keys().copied().collect();
        for (manager, tasks) in shares {
            let deployment =
                Deployment { attempt: self.attempt, job: self.spec.clone(), shared: self.shared.clone(), tasks };
            effects.push_back(Effect::Send(manager, ToTaskManager::Deploy(deployment)));
        }
    }

    fn on_state(&mut self, id: TaskId, state: TaskState, metrics: Metrics, now: Instant, effects: &mut Effects) {
        let phase = match state {
            TaskState::Running => Phase::Running,
            TaskState::Drained => Phase::Drained,
            TaskState::Ended(_) => Phase::Ended,
        };
        let Some(task) = self.task_before(phase, id) else { return };
        (task.phase, task.metrics) = (phase, metrics);
        if let TaskState::Ended(outcome) = &state {
            task.outcome = Some(outcome.clone());
        }
        match state {
            TaskState::Running | TaskState::Ended(Outcome::Finished) => {}
            TaskState::Drained => self.align(id.subtask, None, effects),
            // This is the first cause only if the JobMaster did not ask for it.
            TaskState::Ended(Outcome::Cancelled) => {
                let chain = &self.spec.graph.vertices[id.subtask.vertex].name;
                let cause = format!("a TaskManager cancelled '{chain}', as it does when it loses the JobManager");
                self.stop(Outcome::Failed(cause), now, effects);
            }
            TaskState::Ended(cause) => self.stop(cause, now, effects),
        }
    }

    fn on_lost(&mut self, manager: TaskManagerId, reason: &str, now: Instant, effects: &mut Effects) {
        self.slots.retain(|_, holder| *holder != manager);
        self.managers.remove(&manager);
        let mut lost = 0;
        for task in self.tasks.iter_mut().filter(|task| task.manager == manager && task.phase != Phase::Ended) {
            task.phase = Phase::Ended;
            lost += 1;
        }
        if lost > 0 {
            let cause = format!("a TaskManager that ran {lost} of the job's tasks was lost: {reason}");
            self.stop(Outcome::Failed(cause), now, effects);
        }
    }

    /// Ends the attempt. The first cause stands, since later ones tend to be its echoes.
    fn stop(&mut self, outcome: Outcome, now: Instant, effects: &mut Effects) {
        match self.status {
            JobStatus::Stopping(_) | JobStatus::Ended(_) => return,
            JobStatus::Restarting if matches!(outcome, Outcome::Failed(_)) => return,
            // Tasks that are publishing are left to complete it.
            JobStatus::WaitingForSlots | JobStatus::Restarting | JobStatus::Finishing => {}
            JobStatus::Running => self.send_to_all(&ToTaskManager::Cancel(self.attempt), effects),
        }
        let Outcome::Failed(cause) = &outcome else {
            self.coordinator.end_attempt("the job was cancelled", now);
            self.status = JobStatus::Stopping(outcome);
            return;
        };
        // Without a checkpoint of the end, another attempt would publish again what this one has.
        let has_published = self.status == JobStatus::Finishing && self.shared.is_none();
        let delay = if has_published || self.coordinator.is_stopping() { None } else { self.restarts.delay(now) };
        self.coordinator.end_attempt(&format!("the job failed: {cause}"), now);
        self.restart_at = delay.map(|delay| now + delay);
        if let Some(delay) = delay {
            let (name, seconds) = (&self.spec.name, delay.as_secs_f64());
            effects.push_back(Effect::Notice(format!("{name} failed, and restarts in {seconds:.1} s: {cause}")));
        }
        self.status = if delay.is_some() { JobStatus::Restarting } else { JobStatus::Stopping(outcome) };
    }

    fn align(&mut self, subtask: Subtask, watermark: Option<i64>, effects: &mut Effects) {
        if let Some((vertices, watermark)) = self.alignment.update(subtask, watermark) {
            self.send_to_all(&ToTaskManager::Slowest { attempt: self.attempt, vertices, watermark }, effects);
        }
    }

    /// The task, if it is of this attempt and has yet to reach `phase`.
    fn task_before(&mut self, phase: Phase, id: TaskId) -> Option<&mut Task> {
        let task = self.tasks.get_mut(self.graph.number(id.subtask)?)?;
        (id.attempt == self.attempt && task.phase < phase).then_some(task)
    }

    fn send_to_all(&self, message: &ToTaskManager, effects: &mut Effects) {
        effects.extend(self.managers.iter().map(|&manager| Effect::Send(manager, message.clone())));
    }
}
