//! Which job holds each slot, and what the slot may take.

use std::sync::Arc;

use tidemill_budget::Budget;
use tidemill_budget::cpu::{Scheduler, Share};
use tidemill_protocol::{Allocation, SlotReport};

pub struct Slots {
    slots: Vec<Option<Held>>,
    size: Size,
    scheduler: Arc<Scheduler>,
}

/// Of each slot, in bytes.
pub struct Size {
    pub memory: usize,
    pub disk: usize,
}

struct Held {
    allocation: Allocation,
    budget: Budget,
    cpu: Share,
    tasks: usize,
    /// The job has given it back, and it is free once its tasks have ended.
    released: bool,
}

impl Slots {
    pub fn new(count: usize, size: Size, scheduler: Arc<Scheduler>) -> Self {
        Self { slots: (0..count).map(|_| None).collect(), size, scheduler }
    }

    pub fn report(&self) -> SlotReport {
        self.slots.iter().map(|slot| slot.as_ref().map(|held| held.allocation)).collect()
    }

    /// Returns whether the slot is now the allocation's.
    pub fn allocate(&mut self, slot: usize, allocation: Allocation) -> bool {
        let Some(slot) = self.slots.get_mut(slot) else { return false };
        let held = slot.get_or_insert_with(|| Held {
            allocation,
            budget: Budget::new(self.size.memory).with_disk(self.size.disk),
            cpu: self.scheduler.share(u128::from_be_bytes(allocation.job.0)),
            tasks: 0,
            released: false,
        });
        held.allocation == allocation && !held.released
    }

    /// Counts a task into a slot, unless its job has lost the slot.
    pub fn enter(&mut self, allocation: Allocation) -> Option<(Budget, Share)> {
        let held = self.slots.iter_mut().flatten().find(|held| held.allocation == allocation && !held.released)?;
        held.tasks += 1;
        Some((held.budget.clone(), held.cpu.clone()))
    }

    pub fn number(&self, allocation: Allocation) -> Option<usize> {
        self.slots.iter().position(|slot| slot.as_ref().is_some_and(|held| held.allocation == allocation))
    }

    /// Counts out a task that entered. Returns whether that freed the slot.
    pub fn leave(&mut self, allocation: Allocation) -> bool {
        self.change(allocation, |held| held.tasks -= 1)
    }

    /// Returns whether the slot is free at once.
    pub fn release(&mut self, allocation: Allocation) -> bool {
        self.change(allocation, |held| held.released = true)
    }

    /// Frees a slot that was released, whatever still runs in it. Returns whether it was not free yet.
    pub fn evict(&mut self, allocation: Allocation) -> bool {
        self.change(allocation, |held| held.tasks = 0)
    }

    pub fn are_free(&self) -> bool {
        self.slots.iter().all(Option::is_none)
    }

    fn change(&mut self, allocation: Allocation, change: impl FnOnce(&mut Held)) -> bool {
        let slot = self.slots.iter_mut().find(|slot| slot.as_ref().is_some_and(|held| held.allocation == allocation));
        let freed = slot.and_then(|slot| {
            slot.take_if(|held| {
                change(held);
                held.released && held.tasks == 0
            })
        });
        freed.is_some()
    }
}

#[cfg(test)]
mod tests {
    use tidemill_protocol::JobId;

    use super::*;

    fn slots(count: usize) -> Slots {
        Slots::new(count, Size { memory: 100, disk: 0 }, Arc::new(Scheduler::new(1)))
    }

    fn allocation(number: u64) -> Allocation {
        Allocation { job: JobId([0; 16]), number }
    }

    #[test]
    fn a_slot_has_one_holder_until_its_last_task_has_ended() {
        let (mut slots, first, second) = (slots(1), allocation(1), allocation(2));
        assert!(slots.allocate(0, first) && slots.allocate(0, first));
        assert!(!slots.allocate(0, second) && !slots.allocate(1, second));
        assert!(slots.enter(second).is_none() && slots.enter(first).is_some());

        assert!(!slots.release(first));
        assert!(slots.enter(first).is_none() && !slots.allocate(0, second));
        assert_eq!(slots.report(), [Some(first)]);
        assert!(slots.leave(first));
        assert!(slots.allocate(0, second) && !slots.release(first));
        assert_eq!(slots.report(), [Some(second)]);
    }

    #[test]
    fn tasks_share_the_budget_of_their_own_slot_only() {
        let mut slots = slots(2);
        assert!(slots.allocate(0, allocation(0)) && slots.allocate(1, allocation(1)));
        let mut reserve = |slot| slots.enter(allocation(slot)).unwrap().0.account("a task").reserve(60);
        let held = [reserve(0), reserve(0), reserve(1)];
        assert_eq!(held.map(|it| it.is_ok()), [true, false, true]);
    }
}
