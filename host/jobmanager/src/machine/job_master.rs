//! Takes one job from its slots to its end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use tidemill_graph::{ExecutionGraph, Subtask};
use tidemill_protocol::{
    Allocation, Attempt, Deployment, JobSpec, Metrics, Outcome, Split, TaskId, TaskSpec, TaskState, ToTaskManager,
};

use super::alignment::Alignment;
use super::{Effect, Effects, JobReport, JobStatus, Submission, TaskManagerId};

pub enum JobEvent {
    Offer(TaskManagerId, Allocation),
    Task(TaskId, TaskState, Metrics),
    Metrics(Vec<(TaskId, Metrics)>),
    Pace(TaskId, Option<i64>),
    /// With the reason.
    Lost(TaskManagerId, &'static str),
    Cancel,
}

pub struct JobMaster {
    spec: Arc<JobSpec>,
    graph: ExecutionGraph,
    splits: BTreeMap<Subtask, Vec<Split>>,
    submitted: Instant,
    status: JobStatus,
    slots: BTreeMap<Allocation, TaskManagerId>,
    attempt: Attempt,
    /// The attempt's, by the numbers of `graph`. Empty until they are deployed.
    tasks: Vec<Task>,
    /// Those that run the attempt's tasks.
    managers: BTreeSet<TaskManagerId>,
    alignment: Alignment,
}

struct Task {
    manager: TaskManagerId,
    phase: Phase,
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
    pub fn new(Submission { id, spec, splits }: Submission, now: Instant) -> Self {
        let graph = ExecutionGraph::new(&spec.graph);
        Self {
            alignment: Alignment::new(&spec.graph, &graph),
            spec,
            graph,
            splits,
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

    pub fn handle(&mut self, event: JobEvent, now: Instant, effects: &mut Effects) {
        let (before, has_metrics) = (std::mem::discriminant(&self.status), matches!(event, JobEvent::Metrics(_)));
        match event {
            JobEvent::Offer(manager, slot) => _ = self.slots.insert(slot, manager),
            JobEvent::Task(id, state, metrics) => self.on_state(id, state, metrics, effects),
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
            JobEvent::Lost(manager, reason) => self.on_lost(manager, reason, effects),
            // Stopping now would publish only some of the output.
            JobEvent::Cancel if self.status == JobStatus::Finishing => {}
            JobEvent::Cancel => self.stop(Outcome::Cancelled, effects),
        }
        self.advance(effects);
        if has_metrics || std::mem::discriminant(&self.status) != before {
            effects.push_back(Effect::Report(JobReport {
                job: self.attempt.job,
                status: self.status.clone(),
                elapsed: now.saturating_duration_since(self.submitted),
                metrics: self.tasks.iter().map(|task| task.metrics).sum(),
            }));
        }
    }

    fn advance(&mut self, effects: &mut Effects) {
        let all_reached = |phase| self.tasks.iter().all(|task| task.phase >= phase);
        self.status = match &self.status {
            JobStatus::WaitingForSlots if self.slots.len() >= self.graph.slots() => {
                self.deploy(effects);
                JobStatus::Running
            }
            JobStatus::Running if all_reached(Phase::Drained) => {
                self.send_to_all(&ToTaskManager::Finish(self.attempt), effects);
                JobStatus::Finishing
            }
            JobStatus::Finishing if all_reached(Phase::Ended) => JobStatus::Ended(Outcome::Finished),
            JobStatus::Stopping(outcome) if all_reached(Phase::Ended) => JobStatus::Ended(outcome.clone()),
            _ => return,
        };
    }

    fn deploy(&mut self, effects: &mut Effects) {
        let slots: Vec<_> = self.slots.iter().map(|(&slot, &manager)| (slot, manager)).collect();
        let mut readers = vec![0; self.spec.graph.vertices.len()];
        self.splits.keys().for_each(|subtask| readers[subtask.vertex] += 1);

        let mut shares: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for subtask in self.graph.subtasks() {
            let (slot, manager) = slots[self.graph.slot(subtask)];
            let splits = self.splits.get(&subtask).cloned().unwrap_or_default();
            shares.entry(manager).or_default().push(TaskSpec {
                subtask,
                slot,
                splits,
                readers: readers[subtask.vertex],
            });
            self.tasks.push(Task { manager, phase: Phase::Deploying, metrics: Metrics::default() });
        }
        self.attempt.number += 1;
        self.managers = shares.keys().copied().collect();
        for (manager, tasks) in shares {
            let deployment = Deployment { attempt: self.attempt, job: self.spec.clone(), tasks };
            effects.push_back(Effect::Send(manager, ToTaskManager::Deploy(deployment)));
        }
    }

    fn on_state(&mut self, id: TaskId, state: TaskState, metrics: Metrics, effects: &mut Effects) {
        let phase = match state {
            TaskState::Running => Phase::Running,
            TaskState::Drained => Phase::Drained,
            TaskState::Ended(_) => Phase::Ended,
        };
        let Some(task) = self.task_before(phase, id) else { return };
        (task.phase, task.metrics) = (phase, metrics);
        match state {
            TaskState::Running | TaskState::Ended(Outcome::Finished) => {}
            TaskState::Drained => self.align(id.subtask, None, effects),
            // This is the first cause only if the JobMaster did not ask for it.
            TaskState::Ended(Outcome::Cancelled) => {
                let chain = &self.spec.graph.vertices[id.subtask.vertex].name;
                let cause = format!("a TaskManager cancelled '{chain}', as it does when it loses the JobManager");
                self.stop(Outcome::Failed(cause), effects);
            }
            TaskState::Ended(cause) => self.stop(cause, effects),
        }
    }

    fn on_lost(&mut self, manager: TaskManagerId, reason: &str, effects: &mut Effects) {
        self.slots.retain(|_, holder| *holder != manager);
        self.managers.remove(&manager);
        let mut lost = 0;
        for task in self.tasks.iter_mut().filter(|task| task.manager == manager && task.phase != Phase::Ended) {
            task.phase = Phase::Ended;
            lost += 1;
        }
        if lost > 0 {
            let cause = format!("a TaskManager that ran {lost} of the job's tasks was lost: {reason}");
            self.stop(Outcome::Failed(cause), effects);
        }
    }

    /// The first cause stands, since later ones tend to be its echoes.
    fn stop(&mut self, cause: Outcome, effects: &mut Effects) {
        match self.status {
            JobStatus::Stopping(_) | JobStatus::Ended(_) => return,
            // Tasks that are publishing are left to complete it.
            JobStatus::WaitingForSlots | JobStatus::Finishing => {}
            JobStatus::Running => self.send_to_all(&ToTaskManager::Cancel(self.attempt), effects),
        }
        self.status = JobStatus::Stopping(cause);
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
