//! A job's slots and tasks. Tasks are deployed and cancelled a failover region at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tidemill_graph::{ExecutionGraph, Subtask};
use tidemill_protocol::{
    Allocation, Attempt, Deployment, Details, JobSpec, Member, Metrics, Outcome, Placement, TaskId, TaskSpec,
    TaskState, ToTaskManager,
};

use super::alignment::Alignment;
use super::{Effect, Effects, Origin, Phase, TaskManagerId, TaskReport};

#[derive(Clone)]
pub struct Slot {
    pub allocation: Allocation,
    pub manager: TaskManagerId,
    pub member: Arc<Member>,
}

pub struct Execution {
    spec: Arc<JobSpec>,
    shared: Option<String>,
    graph: ExecutionGraph,
    /// By the numbers of `graph`.
    slots: Vec<Option<Slot>>,
    tasks: Vec<TaskReport>,
    region_of: Vec<usize>,
    regions: Vec<Region>,
    /// The regions that are not deployed, or have been cancelled.
    down: BTreeSet<usize>,
    last_attempt: Attempt,
    /// Of the tasks that have been replaced.
    earlier: Metrics,
}

struct Region {
    subtasks: Vec<Subtask>,
    attempt: Option<Attempt>,
    /// Those that run its tasks.
    managers: BTreeSet<TaskManagerId>,
    alignment: Alignment,
}

impl Execution {
    /// Attempts are numbered from the one after `last_attempt`.
    pub fn new(spec: Arc<JobSpec>, shared: Option<String>, last_attempt: Attempt, earlier: Metrics) -> Self {
        let graph = ExecutionGraph::new(&spec.graph);
        let tasks: Vec<_> = graph.subtasks().map(|subtask| TaskReport { subtask, ..TaskReport::default() }).collect();
        let (mut region_of, mut regions) = (vec![0; tasks.len()], Vec::new());
        for subtasks in graph.regions(&spec.graph) {
            subtasks.iter().filter_map(|&it| graph.number(it)).for_each(|number| region_of[number] = regions.len());
            regions.push(Region { subtasks, attempt: None, managers: BTreeSet::new(), alignment: <_>::default() });
        }
        let (slots, down) = (vec![None; graph.slots()], (0..regions.len()).collect());
        Self { spec, shared, graph, slots, tasks, region_of, regions, down, last_attempt, earlier }
    }

    pub fn tasks(&self) -> &[TaskReport] {
        &self.tasks
    }

    pub fn earlier(&self) -> Metrics {
        self.earlier
    }

    pub fn all_regions(&self) -> BTreeSet<usize> {
        (0..self.regions.len()).collect()
    }

    pub fn region_of(&self, subtask: Subtask) -> Option<usize> {
        Some(self.region_of[self.graph.number(subtask)?])
    }

    /// The regions that are up, and have tasks on one of these.
    pub fn regions_on(&self, managers: &BTreeSet<TaskManagerId>) -> BTreeSet<usize> {
        let is_there = |index: &usize| !self.regions[*index].managers.is_disjoint(managers);
        (0..self.regions.len()).filter(|index| !self.down.contains(index)).filter(is_there).collect()
    }

    pub fn is_down(&self, region: usize) -> bool {
        self.down.contains(&region)
    }

    pub fn is_all_down(&self) -> bool {
        self.down.len() == self.regions.len()
    }

    pub fn all_reached(&self, phase: Phase) -> bool {
        self.tasks.iter().all(|task| task.phase >= phase)
    }

    /// Whether no task of a region that is down is still at work.
    pub fn is_quiet(&self) -> bool {
        self.tasks.iter().zip(&self.region_of).all(|(task, region)| !task.is_alive() || !self.down.contains(region))
    }

    pub fn has_all_slots(&self) -> bool {
        self.slots.iter().all(Option::is_some)
    }

    /// An offer may be repeated.
    pub fn accept(&mut self, slot: Slot) {
        if self.slots.iter().flatten().all(|held| held.allocation != slot.allocation)
            && let Some(hole) = self.slots.iter_mut().find(|it| it.is_none())
        {
            *hole = Some(slot);
        }
    }

    /// Lets go of the slots in which nothing runs, on the TaskManagers that it `leaves`.
    pub fn vacate(&mut self, leaves: impl Fn(TaskManagerId) -> bool) -> Vec<Allocation> {
        let busy: BTreeSet<_> =
            self.tasks.iter().filter(|it| it.is_alive()).map(|it| self.graph.slot(it.subtask)).collect();
        let idle = self.slots.iter_mut().enumerate().filter(|(index, _)| !busy.contains(index));
        idle.filter_map(|(_, slot)| Some(slot.take_if(|it| leaves(it.manager))?.allocation)).collect()
    }

    /// Forgets a TaskManager. Returns the tasks that were at work on it.
    pub fn lose(&mut self, manager: TaskManagerId, at: i64) -> Vec<Subtask> {
        let mut lost = Vec::new();
        for task in self.tasks.iter_mut().filter(|task| task.is_alive()) {
            if self.slots[self.graph.slot(task.subtask)].as_ref().is_some_and(|slot| slot.manager == manager) {
                (task.phase, task.ended) = (Phase::Ended, Some(at));
                lost.push(task.subtask);
            }
        }
        self.slots.iter_mut().for_each(|slot| _ = slot.take_if(|slot| slot.manager == manager));
        self.regions.iter_mut().for_each(|region| _ = region.managers.remove(&manager));
        lost
    }

    /// Deploys the regions that are down. They are quiet, and the job has all its slots.
    pub fn deploy(&mut self, origin: &Origin, at: i64, effects: &mut Effects) {
        let (mut readers, groups) = (vec![0; self.spec.graph.vertices.len()], self.spec.graph.alignment_groups());
        origin.splits.keys().for_each(|subtask| readers[subtask.vertex] += 1);
        for index in std::mem::take(&mut self.down) {
            self.last_attempt.number += 1;
            let (region, attempt) = (&mut self.regions[index], self.last_attempt);
            let (mut placement, mut shares) = (Placement::default(), BTreeMap::new());
            for &subtask in &region.subtasks {
                let slot = self.slots[self.graph.slot(subtask)].as_ref().expect("the job has all its slots");
                let (peer, share) = shares.entry(slot.manager).or_insert_with(|| {
                    placement.peers.push(slot.member.peer.clone());
                    (placement.peers.len() as u32 - 1, Vec::new())
                });
                placement.slots.insert(self.graph.slot(subtask), *peer);
                share.push(TaskSpec {
                    subtask,
                    slot: slot.allocation,
                    splits: origin.splits.get(&subtask).cloned().unwrap_or_default(),
                    readers: readers[subtask.vertex],
                    restore: origin.restored.as_ref().map(|it| it.assignment.task(&self.spec.graph, subtask)),
                });
                let task = &mut self.tasks[self.graph.number(subtask).expect("a region has only the job's subtasks")];
                self.earlier = [self.earlier, Metrics { memory_bytes: 0, ..task.metrics }].into_iter().sum();
                *task = TaskReport {
                    subtask,
                    attempt: task.attempt + u32::from(task.phase != Phase::Waiting),
                    phase: Phase::Deploying,
                    manager: Some(slot.member.clone()),
                    deployed: Some(at),
                    ..TaskReport::default()
                };
            }
            (region.attempt, region.managers) = (Some(attempt), shares.keys().copied().collect());
            region.alignment = Alignment::new(&groups, &region.subtasks);
            let placement = Arc::new(placement);
            effects.extend(shares.into_iter().map(|(manager, (_, tasks))| {
                let (job, shared, placement) = (self.spec.clone(), self.shared.clone(), placement.clone());
                Effect::Send(manager, ToTaskManager::Deploy(Deployment { attempt, job, shared, placement, tasks }))
            }));
        }
    }

    pub fn cancel(&mut self, regions: &BTreeSet<usize>, effects: &mut Effects) {
        for &index in regions.iter().filter(|&&index| self.down.insert(index)) {
            let region = &self.regions[index];
            region.send(&ToTaskManager::Cancel, effects);
            region
                .subtasks
                .iter()
                .filter_map(|&it| self.graph.number(it))
                .for_each(|it| self.tasks[it].is_cancelling = true);
        }
    }

    /// Tells all tasks to publish their output and end. From here on nothing interrupts them.
    pub fn finish(&mut self, effects: &mut Effects) {
        self.send(ToTaskManager::Finish, effects);
        self.down = self.all_regions();
    }

    /// To the regions that are up.
    pub fn send(&self, message: impl Fn(Attempt) -> ToTaskManager, effects: &mut Effects) {
        let up = self.regions.iter().enumerate().filter(|(index, _)| !self.down.contains(index));
        up.for_each(|(_, region)| region.send(&message, effects));
    }

    /// The task, if it is of its region's latest attempt and has yet to reach `phase`.
    pub fn task_before(&mut self, phase: Phase, id: TaskId) -> Option<&mut TaskReport> {
        let number = self.graph.number(id.subtask)?;
        let is_latest = self.regions[self.region_of[number]].attempt == Some(id.attempt);
        Some(&mut self.tasks[number]).filter(|task| is_latest && task.phase < phase)
    }

    /// Returns the task, unless the news is stale.
    pub fn on_state(&mut self, id: TaskId, state: &TaskState, metrics: Metrics, at: i64) -> Option<&TaskReport> {
        let (phase, outcome): (_, Option<&Outcome>) = match state {
            TaskState::Running => (Phase::Running, None),
            TaskState::Drained => (Phase::Drained, None),
            TaskState::Ended(outcome) => (Phase::Ended, Some(outcome)),
        };
        let task = self.task_before(phase, id)?;
        (task.phase, task.metrics, task.outcome) = (phase, metrics, outcome.cloned());
        if outcome.is_some() { &mut task.ended } else { &mut task.running }.get_or_insert(at);
        Some(task)
    }

    pub fn on_details(&mut self, tasks: Vec<(TaskId, Arc<Details>)>) {
        for (id, details) in tasks {
            if let Some(task) = self.task_before(Phase::Ended, id) {
                task.details = details;
            }
        }
    }

    pub fn align(&mut self, subtask: Subtask, watermark: Option<i64>, effects: &mut Effects) {
        let Some(index) = self.region_of(subtask).filter(|index| !self.down.contains(index)) else { return };
        let region = &mut self.regions[index];
        if let Some((vertices, watermark)) = region.alignment.update(subtask, watermark) {
            region.send(&|attempt| ToTaskManager::Slowest { attempt, vertices: vertices.clone(), watermark }, effects);
        }
    }
}

impl Region {
    fn send(&self, message: &impl Fn(Attempt) -> ToTaskManager, effects: &mut Effects) {
        if let Some(attempt) = self.attempt {
            effects.extend(self.managers.iter().map(|&manager| Effect::Send(manager, message(attempt))));
        }
    }
}
