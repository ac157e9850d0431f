//! A TaskManager whose tasks count to a fixed number, and publish what they have counted in two phases.

use serde::{Deserialize, Serialize};
use tidemill_protocol::{CheckpointStep, Peer};
use tidemill_snapshot::TaskSnapshot;

use super::*;

pub const RECORDS: u32 = 40;

/// The records from the first number to the second, and the attempt that wrote them, as a file's name has it.
pub type Part = (u32, u32, u64);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Position {
    pub read: u32,
    /// The parts that are not yet published, each with the first checkpoint that holds it.
    pending: Vec<(u64, Part)>,
    /// The attempt and the checkpoint that it is an answer to.
    pub taken: (u64, u64),
}

impl Position {
    pub fn of(answer: &TaskSnapshot) -> Self {
        serde_json::from_str(answer.reserved.as_ref().unwrap()).unwrap()
    }
}

struct Task {
    slot: Allocation,
    state: Position,
    prepared: u32,
    phase: Phase,
    stands_still_for: Option<u64>,
    is_cancelled: bool,
}

#[derive(Default)]
pub struct Worker {
    member: Arc<Member>,
    link: Option<TaskManagerId>,
    /// `None` is the news that the link has broken.
    pub inbox: VecDeque<Option<ToTaskManager>>,
    outbox: Vec<ToJobManager>,
    commits: Vec<(TaskId, Part)>,
    /// Each with whether it has been given back.
    slots: Vec<Option<(Allocation, bool)>>,
    tasks: BTreeMap<TaskId, Task>,
    frozen_until: u64,
    silent_ticks: u64,
    pub is_draining: bool,
    drain_ticks: u32,
}

impl Worker {
    pub fn new(number: u64, slots: usize) -> Self {
        let member = Member { peer: Peer { id: number.to_string(), address: String::new() }, ..Member::default() };
        Self { member: Arc::new(member), slots: vec![None; slots], ..Self::default() }
    }

    pub fn is_idle(&self) -> bool {
        self.tasks.is_empty() && self.slots.iter().all(Option::is_none)
    }

    pub fn describe(&self) -> String {
        let tasks: Vec<_> =
            self.tasks.iter().map(|(id, it)| (id.attempt.number, id.subtask, it.phase, it.stands_still_for)).collect();
        format!("{:?}: {:?} {tasks:?}", self.link, self.slots)
    }

    fn report(&self) -> SlotReport {
        self.slots.iter().map(|slot| slot.map(|(allocation, _)| allocation)).collect()
    }

    fn obey(&mut self, order: ToTaskManager) {
        match order {
            ToTaskManager::Heartbeat => {
                self.outbox.push(ToJobManager::Heartbeat { slots: self.report(), tasks: vec![] })
            }
            ToTaskManager::RequestSlot { slot, allocation } => {
                let is_granted = *self.slots[slot].get_or_insert((allocation, false)) == (allocation, false);
                self.outbox.push(if is_granted {
                    ToJobManager::OfferSlot(allocation)
                } else {
                    ToJobManager::Slots(self.report())
                });
            }
            ToTaskManager::FreeSlot(allocation) => {
                self.slots.iter_mut().flatten().filter(|slot| slot.0 == allocation).for_each(|slot| slot.1 = true);
                self.tasks
                    .values_mut()
                    .filter(|task| task.slot == allocation)
                    .for_each(|task| task.is_cancelled = true);
            }
            ToTaskManager::Deploy(Deployment { attempt, tasks, .. }) => {
                for spec in tasks {
                    assert!(self.slots.contains(&Some((spec.slot, false))), "a task was sent to another's slot");
                    let state: Position =
                        spec.splits.first().map(|it| serde_json::from_str(&it.position).unwrap()).unwrap_or_default();
                    let (slot, prepared, phase) = (spec.slot, state.read, Phase::Deploying);
                    let task = Task { slot, state, prepared, phase, stands_still_for: None, is_cancelled: false };
                    self.tasks.entry(TaskId { attempt, subtask: spec.subtask }).or_insert(task);
                }
            }
            ToTaskManager::Checkpoint(attempt, step) => {
                self.ids(attempt).into_iter().for_each(|id| self.follow(id, &step))
            }
            ToTaskManager::Drain(attempt) => {
                self.ids(attempt).into_iter().for_each(|id| self.enter(id, TaskState::Drained))
            }
            ToTaskManager::Finish(attempt) => {
                for id in self.ids(attempt) {
                    self.prepare(id, 0);
                    self.commit(id, u64::MAX);
                    self.enter(id, TaskState::Ended(Outcome::Finished));
                }
            }
            ToTaskManager::Cancel(attempt) => {
                self.tasks
                    .iter_mut()
                    .filter(|(id, _)| id.attempt == attempt)
                    .for_each(|(_, task)| task.is_cancelled = true);
            }
            ToTaskManager::Slowest { .. }
            | ToTaskManager::Pong
            | ToTaskManager::LogTaken(_)
            | ToTaskManager::Profile { .. }
            | ToTaskManager::Dismiss => {}
        }
    }

    fn ids(&self, attempt: Attempt) -> Vec<TaskId> {
        self.tasks.iter().filter(|(id, task)| id.attempt == attempt && !task.is_cancelled).map(|(&id, _)| id).collect()
    }

    fn follow(&mut self, id: TaskId, step: &CheckpointStep) {
        let task = self.tasks.get_mut(&id).unwrap();
        match *step {
            // A real task, too, takes each only once.
            CheckpointStep::Take { number, .. } if task.state.taken == (id.attempt.number, number) => {}
            CheckpointStep::Take { number, stop, .. } => {
                (task.state.taken, task.stands_still_for) = ((id.attempt.number, number), stop.then_some(number));
                self.prepare(id, number);
                let reserved = Some(serde_json::to_string(&self.tasks[&id].state).unwrap());
                let answer = Ok(TaskSnapshot { reserved, ..TaskSnapshot::default() });
                self.outbox.push(ToJobManager::Checkpointed { task: id, number, answer });
            }
            CheckpointStep::Complete(number) => self.commit(id, number),
            CheckpointStep::Abort(number) => task.stands_still_for = task.stands_still_for.filter(|&it| it > number),
        }
    }

    fn prepare(&mut self, id: TaskId, number: u64) {
        let Task { state, prepared, .. } = self.tasks.get_mut(&id).unwrap();
        let from = std::mem::replace(prepared, state.read);
        state.pending.extend((from < state.read).then_some((number, (from, state.read, id.attempt.number))));
    }

    fn commit(&mut self, id: TaskId, number: u64) {
        let due = self.tasks.get_mut(&id).unwrap().state.pending.extract_if(.., |(first, _)| *first <= number);
        self.commits.extend(due.map(|(_, part)| (id, part)));
    }

    fn enter(&mut self, id: TaskId, state: TaskState) {
        match state {
            TaskState::Running => self.tasks.get_mut(&id).unwrap().phase = Phase::Running,
            TaskState::Drained => self.tasks.get_mut(&id).unwrap().phase = Phase::Drained,
            TaskState::Ended(_) => _ = self.tasks.remove(&id),
        }
        self.outbox.push(ToJobManager::Task { task: id, state, metrics: Metrics::default() });
    }

    fn step_task(&mut self, id: TaskId, fails: bool) {
        let task = self.tasks.get_mut(&id).unwrap();
        match task.phase {
            _ if task.is_cancelled => self.enter(id, TaskState::Ended(Outcome::Cancelled)),
            _ if fails => self.enter(id, TaskState::Ended(failed("a trap"))),
            Phase::Deploying => {
                self.commit(id, u64::MAX);
                self.enter(id, TaskState::Running);
            }
            Phase::Running if task.stands_still_for.is_some() => {}
            Phase::Running if task.state.read < RECORDS => task.state.read += 1,
            Phase::Running => self.enter(id, TaskState::Drained),
            _ => {}
        }
    }

    fn clear_slots(&mut self) {
        let is_clear = |slot: &mut (Allocation, bool)| slot.1 && self.tasks.values().all(|task| task.slot != slot.0);
        if self.slots.iter_mut().filter_map(|slot| slot.take_if(is_clear)).count() > 0 {
            self.outbox.push(ToJobManager::Slots(self.report()));
        }
    }
}

impl World {
    pub fn on_worker(&mut self, link: TaskManagerId, change: impl FnOnce(&mut Worker)) {
        if let Some(index) = self.workers.iter().position(|worker| worker.link == Some(link)) {
            change(&mut self.workers[index]);
            self.run_worker(index, false);
        }
    }

    pub fn harm(&mut self, index: usize) {
        let (freezes, drains, breaks) = (self.mishap(8), self.mishap(5), self.mishap(4));
        let worker = &mut self.workers[index];
        if freezes {
            worker.frozen_until = self.millis + self.random.u64(..8000);
        }
        if drains && worker.link.is_some() && !std::mem::replace(&mut worker.is_draining, true) {
            worker.outbox.push(ToJobManager::Draining);
        }
        if let Some(link) = worker.link.filter(|_| breaks) {
            self.send(link, 0, Step::MachineNoticesBreak(link));
            self.send(link, 1, Step::WorkerNoticesBreak(link));
            self.wires.get_mut(&link).into_iter().for_each(|wire| wire.is_cut = true);
        }
    }

    pub fn run_worker(&mut self, index: usize, is_tick: bool) {
        if self.workers[index].frozen_until > self.millis {
            return;
        }
        let mut worker = std::mem::take(&mut self.workers[index]);
        let mut is_lost = false;
        while !is_lost && let Some(order) = worker.inbox.pop_front() {
            (is_lost, worker.silent_ticks) = (order.is_none(), 0);
            order.into_iter().for_each(|order| worker.obey(order));
        }
        if is_tick {
            worker.silent_ticks += 1;
            worker.drain_ticks += u32::from(worker.is_draining);
            is_lost |= Duration::from_millis(worker.silent_ticks * TICK_MILLIS) > HEARTBEATS.timeout;
            for id in worker.tasks.keys().copied().collect::<Vec<_>>() {
                let (is_slow, fails) = (self.mishap(200), self.mishap(3));
                (!is_slow).then(|| worker.step_task(id, fails));
            }
        }
        worker.clear_slots();
        self.deliver(&mut worker);

        let ends = is_tick && (self.mishap(5) || worker.is_draining && (worker.is_idle() || worker.drain_ticks > 40));
        if let Some(link) = worker.link.filter(|_| is_lost || ends) {
            self.send(link, 0, Step::MachineNoticesBreak(link));
            let (member, slots) = (worker.member, vec![None; worker.slots.len()]);
            worker = Worker { member, slots, is_draining: worker.is_draining, ..Worker::default() };
        }
        if worker.link.is_none() && is_tick && !ends {
            self.serial += 1;
            let link = *worker.link.insert(TaskManagerId(self.incarnation << 32 | self.serial));
            self.wires.insert(link, Wire::default());
            self.send(link, 0, Step::ToMachine(link, ToJobManager::Register(worker.member.clone(), worker.report())));
        }
        self.workers[index] = worker;
        if ends {
            self.workers.remove(index);
        }
    }

    fn deliver(&mut self, worker: &mut Worker) {
        let Some(link) = worker.link else { return };
        for (task, part) in worker.commits.drain(..) {
            let is_fenced = !self.wires.contains_key(&link);
            self.audit.publish(task, part, is_fenced, self.jobs.get_mut(&task.attempt.job).unwrap());
        }
        for message in worker.outbox.drain(..) {
            self.audit.news(&message);
            self.send(link, 0, Step::ToMachine(link, message.clone()));
            if let Some(wire) = self.wires.get(&link).filter(|wire| !wire.is_cut) {
                let delay = wire.arrivals[0] - self.millis + self.random.u64(..6000);
                self.mishap(30).then(|| self.plan(delay, Step::ToMachine(link, message)));
            }
        }
    }
}
