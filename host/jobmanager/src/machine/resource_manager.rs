//! Knows the TaskManagers and their slots, and lends slots to the jobs whose turn it is.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::sync::Arc;
use std::time::Instant;

use tidemill_protocol::{Allocation, Heartbeats, JobId, Member, ToTaskManager};

use super::demand::{Census, Presence};
use super::queue::{Queue, Tenant};
use super::{Effect, Effects, TaskManagerId};

pub struct ResourceManager {
    heartbeats: Heartbeats,
    next_beat: Instant,
    managers: BTreeMap<TaskManagerId, Manager>,
    pub queue: Queue,
    allocations: u64,
}

struct Manager {
    member: Arc<Member>,
    slots: Vec<Slot>,
    is_draining: bool,
    silent_intervals: u32,
    heard: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Slot {
    Free,
    Lent(Allocation),
    /// It is free once the TaskManager says so, which it does when the slot's tasks have ended.
    Clearing,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaskManagerReport {
    pub member: Arc<Member>,
    /// The job that holds each.
    pub slots: Vec<Option<JobId>>,
    /// Those that a job could have now.
    pub free_slots: usize,
    pub is_draining: bool,
    /// When it last answered, in milliseconds since 1970.
    pub heard: i64,
}

impl ResourceManager {
    pub fn new(heartbeats: Heartbeats, now: Instant) -> Self {
        let next_beat = now + heartbeats.interval;
        Self { heartbeats, next_beat, managers: BTreeMap::new(), queue: Queue::default(), allocations: 0 }
    }

    pub fn register(&mut self, id: TaskManagerId, member: Arc<Member>, slots: usize, now: Instant) {
        let slots = vec![Slot::Clearing; slots];
        self.managers.entry(id).or_insert(Manager {
            member,
            slots,
            is_draining: false,
            silent_intervals: 0,
            heard: now,
        });
    }

    pub fn member(&self, id: TaskManagerId) -> Option<&Arc<Member>> {
        self.managers.get(&id).map(|manager| &manager.member)
    }

    /// The link over which this process is registered, if any.
    pub fn link_of(&self, member: &Member) -> Option<TaskManagerId> {
        self.managers.iter().find(|(_, manager)| manager.member.peer.id == member.peer.id).map(|(&id, _)| id)
    }

    pub fn has_lent(&self, id: TaskManagerId, allocation: Allocation) -> bool {
        self.managers.get(&id).is_some_and(|manager| manager.slots.contains(&Slot::Lent(allocation)))
    }

    pub fn describe(&self, millis: impl Fn(Instant) -> i64) -> Vec<TaskManagerReport> {
        let describe = |manager: &Manager| TaskManagerReport {
            member: manager.member.clone(),
            slots: manager.slots.iter().map(|slot| slot.holder()).collect(),
            free_slots: manager.free(),
            is_draining: manager.is_draining,
            heard: millis(manager.heard),
        };
        self.managers.values().map(describe).collect()
    }

    pub fn census(&self) -> Census {
        let mut census = Census::default();
        for Manager { member, slots, is_draining, .. } in self.managers.values() {
            let unheld = slots.iter().filter(|slot| slot.holder().is_none()).count();
            let spare = match &member.reserved_for {
                Some(tenant) => census.reserved.entry(tenant.clone()).or_default(),
                None => &mut census.spare,
            };
            *spare += if *is_draining { 0 } else { unheld };
            let presence = Presence { slots: slots.len(), is_idle: unheld == slots.len(), is_draining: *is_draining };
            census.by_name.insert(member.name.clone(), presence);
        }
        census
    }

    /// Those of certain names that do not drain.
    pub fn in_service(&self, is_meant: impl Fn(&str) -> bool) -> Vec<TaskManagerId> {
        let meant = self.managers.iter().filter(|(_, it)| !it.is_draining && is_meant(&it.member.name));
        meant.map(|(&id, _)| id).collect()
    }

    /// Takes in a slot report, and asks again for whatever the TaskManager has not done. Both orders can be repeated.
    pub fn reconcile(&mut self, id: TaskManagerId, report: &[Option<Allocation>], now: Instant, effects: &mut Effects) {
        let Some(manager) = self.managers.get_mut(&id) else { return };
        (manager.silent_intervals, manager.heard) = (0, now);
        for (index, (slot, &holder)) in manager.slots.iter_mut().zip(report).enumerate() {
            let order = match (*slot, holder) {
                (Slot::Lent(allocation), Some(holder)) if allocation == holder => continue,
                (Slot::Lent(allocation), None) => ToTaskManager::RequestSlot { slot: index, allocation },
                (_, Some(stranger)) => ToTaskManager::FreeSlot(stranger),
                (Slot::Free, None) => continue,
                (Slot::Clearing, None) => {
                    *slot = Slot::Free;
                    self.queue.reconsider();
                    continue;
                }
            };
            effects.push_back(Effect::Send(id, order));
        }
    }

    /// Lends no more of its slots. Returns the jobs that hold some.
    pub fn drain(&mut self, id: TaskManagerId) -> BTreeSet<JobId> {
        self.queue.reconsider();
        let Some(manager) = self.managers.get_mut(&id) else { return BTreeSet::new() };
        manager.is_draining = true;
        manager.slots.iter().filter_map(|slot| slot.holder()).collect()
    }

    /// Takes back all of a job's slots for good.
    pub fn release(&mut self, job: JobId, effects: &mut Effects) {
        if self.queue.remove(job) {
            self.take_back(|allocation| allocation.job == job, effects);
        }
    }

    /// Takes back slots, for which their jobs need others.
    pub fn take_back(&mut self, is_meant: impl Fn(Allocation) -> bool, effects: &mut Effects) {
        for (&id, manager) in &mut self.managers {
            for slot in &mut manager.slots {
                if let Slot::Lent(allocation) = *slot
                    && is_meant(allocation)
                {
                    *slot = Slot::Clearing;
                    self.queue.lose_slot(allocation.job);
                    effects.push_back(Effect::Send(id, ToTaskManager::FreeSlot(allocation)));
                }
            }
        }
    }

    /// Forgets a TaskManager. Its jobs need other slots.
    pub fn remove(&mut self, id: TaskManagerId) -> Option<Arc<Member>> {
        let manager = self.managers.remove(&id)?;
        manager.slots.iter().filter_map(|slot| slot.holder()).for_each(|job| self.queue.lose_slot(job));
        self.queue.reconsider();
        Some(manager.member)
    }

    pub fn allocate(&mut self, effects: &mut Effects) {
        let mut round = self.queue.begin_round();
        while let Some(turn) = self.queue.next_turn(&mut round) {
            let free = self.managers.values().filter(|it| it.serves(&turn.tenant)).map(Manager::free).sum();
            if self.queue.decide(&mut round, &turn, free) {
                self.lend(turn.job, &turn.tenant, turn.missing, effects);
            }
        }
    }

    /// Each slot comes from the TaskManager that is least in use, with those reserved for the tenant first.
    fn lend(&mut self, job: JobId, tenant: &Tenant, count: usize, effects: &mut Effects) {
        let rank = |id, it: &Manager| {
            let share_free = (it.free() << 20).checked_div(it.slots.len()).filter(|&share| share > 0)?;
            Some((it.member.reserved_for.is_some(), share_free, it.slots.len(), Reverse(id)))
        };
        let serving = self.managers.iter().filter(|(_, manager)| manager.serves(tenant));
        let mut best: BinaryHeap<_> = serving.filter_map(|(&id, manager)| rank(id, manager)).collect();
        for _ in 0..count {
            if let Some((.., Reverse(id))) = best.pop()
                && let Some(manager) = self.managers.get_mut(&id)
                && let Some(slot) = manager.slots.iter().position(|&slot| slot == Slot::Free)
            {
                self.allocations += 1;
                let allocation = Allocation { job, number: self.allocations };
                manager.slots[slot] = Slot::Lent(allocation);
                effects.push_back(Effect::Send(id, ToTaskManager::RequestSlot { slot, allocation }));
                best.extend(rank(id, manager));
            }
        }
    }

    pub fn next_beat(&self) -> Instant {
        self.next_beat
    }

    /// Sends heartbeats, and returns the TaskManagers that have been silent for too long.
    pub fn beat(&mut self, now: Instant, effects: &mut Effects) -> Vec<TaskManagerId> {
        let mut lost = Vec::new();
        self.next_beat = now + self.heartbeats.interval;
        for (&id, manager) in &mut self.managers {
            manager.silent_intervals += 1;
            if self.heartbeats.is_lost(manager.silent_intervals) {
                lost.push(id);
            } else {
                effects.push_back(Effect::Send(id, ToTaskManager::Heartbeat));
            }
        }
        lost
    }
}

impl Manager {
    fn free(&self) -> usize {
        self.slots.iter().filter(|&&slot| slot == Slot::Free && !self.is_draining).count()
    }

    fn serves(&self, tenant: &Tenant) -> bool {
        self.member.reserved_for.is_none() || self.member.reserved_for == *tenant
    }
}

impl Slot {
    fn holder(self) -> Option<JobId> {
        if let Self::Lent(allocation) = self { Some(allocation.job) } else { None }
    }
}
