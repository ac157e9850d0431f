//! Knows the TaskManagers and their slots, and matches jobs' needs to free ones.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::time::Instant;

use tidemill_protocol::{Allocation, Heartbeats, JobId, ToTaskManager};

use super::{Effect, Effects, TaskManagerId};

pub struct ResourceManager {
    heartbeats: Heartbeats,
    next_beat: Instant,
    managers: BTreeMap<TaskManagerId, Manager>,
    /// How many more slots each job needs, in the order of submission.
    needs: Vec<(JobId, usize)>,
    allocations: u64,
}

struct Manager {
    slots: Vec<Slot>,
    silent_intervals: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Slot {
    Free,
    Lent(Allocation),
    /// It is free once the TaskManager says so, which it does when the slot's tasks have ended.
    Clearing,
}

impl ResourceManager {
    pub fn new(heartbeats: Heartbeats, now: Instant) -> Self {
        let next_beat = now + heartbeats.interval;
        Self { heartbeats, next_beat, managers: BTreeMap::new(), needs: Vec::new(), allocations: 0 }
    }

    pub fn register(&mut self, id: TaskManagerId, report: &[Option<Allocation>], effects: &mut Effects) {
        self.managers.entry(id).or_insert(Manager { slots: vec![Slot::Clearing; report.len()], silent_intervals: 0 });
        self.reconcile(id, report, effects);
    }

    pub fn is_registered(&self, id: TaskManagerId) -> bool {
        self.managers.contains_key(&id)
    }

    pub fn has_lent(&self, id: TaskManagerId, allocation: Allocation) -> bool {
        self.managers.get(&id).is_some_and(|manager| manager.slots.contains(&Slot::Lent(allocation)))
    }

    /// Takes in a slot report, and asks again for whatever the TaskManager has not done. Both orders can be repeated.
    pub fn reconcile(&mut self, id: TaskManagerId, report: &[Option<Allocation>], effects: &mut Effects) {
        let Some(manager) = self.managers.get_mut(&id) else { return };
        manager.silent_intervals = 0;
        for (index, (slot, &holder)) in manager.slots.iter_mut().zip(report).enumerate() {
            let order = match (*slot, holder) {
                (Slot::Lent(allocation), Some(holder)) if allocation == holder => continue,
                (Slot::Lent(allocation), None) => ToTaskManager::RequestSlot { slot: index, allocation },
                (_, Some(stranger)) => ToTaskManager::FreeSlot(stranger),
                (Slot::Free | Slot::Clearing, None) => {
                    *slot = Slot::Free;
                    continue;
                }
            };
            effects.push_back(Effect::Send(id, order));
        }
        self.allocate(effects);
    }

    pub fn require(&mut self, job: JobId, slots: usize, effects: &mut Effects) {
        self.needs.push((job, slots));
        self.allocate(effects);
    }

    pub fn release(&mut self, job: JobId, effects: &mut Effects) {
        self.needs.retain(|&(needy, _)| needy != job);
        for (&id, manager) in &mut self.managers {
            for slot in &mut manager.slots {
                if let Slot::Lent(allocation) = *slot
                    && allocation.job == job
                {
                    *slot = Slot::Clearing;
                    effects.push_back(Effect::Send(id, ToTaskManager::FreeSlot(allocation)));
                }
            }
        }
    }

    /// Forgets a TaskManager, and returns the jobs that now lack the slots that they had on it.
    pub fn remove(&mut self, id: TaskManagerId) -> BTreeSet<JobId> {
        let mut jobs = BTreeSet::new();
        for slot in self.managers.remove(&id).into_iter().flat_map(|manager| manager.slots) {
            if let Slot::Lent(Allocation { job, .. }) = slot {
                jobs.insert(job);
                self.needs.iter_mut().filter(|(needy, _)| *needy == job).for_each(|(_, missing)| *missing += 1);
            }
        }
        jobs
    }

    /// A job gets all that it lacks or nothing, so that two jobs never wait for each other's slots.
    /// Each slot comes from the TaskManager that has the most free ones.
    pub fn allocate(&mut self, effects: &mut Effects) {
        if self.needs.iter().all(|&(_, missing)| missing == 0) {
            return;
        }
        let free_on = |manager: &Manager| manager.slots.iter().filter(|&&slot| slot == Slot::Free).count();
        let mut emptiest: BinaryHeap<_> = self.managers.iter().map(|(&id, it)| (free_on(it), Reverse(id))).collect();
        let mut free: usize = emptiest.iter().map(|(free, _)| free).sum();
        for (job, missing) in &mut self.needs {
            while (1..=free).contains(missing)
                && let Some((left, Reverse(id))) = emptiest.pop()
                && let Some(manager) = self.managers.get_mut(&id)
                && let Some(slot) = manager.slots.iter().position(|&slot| slot == Slot::Free)
            {
                self.allocations += 1;
                let allocation = Allocation { job: *job, number: self.allocations };
                manager.slots[slot] = Slot::Lent(allocation);
                effects.push_back(Effect::Send(id, ToTaskManager::RequestSlot { slot, allocation }));
                emptiest.push((left - 1, Reverse(id)));
                (*missing, free) = (*missing - 1, free - 1);
            }
        }
    }

    pub fn next_beat(&self) -> Instant {
        self.next_beat
    }

    /// Sends heartbeats if they are due, and returns the TaskManagers that have been silent for too long.
    pub fn beat(&mut self, now: Instant, effects: &mut Effects) -> Vec<TaskManagerId> {
        let mut lost = Vec::new();
        if now >= self.next_beat {
            self.next_beat = now + self.heartbeats.interval;
            for (&id, manager) in &mut self.managers {
                manager.silent_intervals += 1;
                if self.heartbeats.is_lost(manager.silent_intervals) {
                    lost.push(id);
                } else {
                    effects.push_back(Effect::Send(id, ToTaskManager::Heartbeat));
                }
            }
        }
        lost
    }
}
