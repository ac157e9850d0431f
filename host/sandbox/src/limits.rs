//! Charges all of an instance's memories and tables to its slot's budget.

use tidemill_budget::{Account, OverBudget, Reservation};
use wasmtime::ResourceLimiter;

/// Each memory reserves gigabytes of address space, which the budget does not count.
const MAX_MEMORIES: usize = 4;
/// What a memory counts for at least, which bounds the address space that a slot can reserve.
const LEAST_MEMORY: usize = 1 << 20;
const MAX_TABLES: usize = 64;
pub(crate) const MAX_INSTANCES: usize = 256;
/// How long a guest that was refused memory may run on, to say where it was.
const GRACE_EPOCHS: u32 = 25;

pub(crate) struct Limiter {
    reservation: Reservation,
    /// Set for good by the first refusal: a guest that catches the failure still fails.
    pub(crate) refused: Option<OverBudget>,
    epochs_since_refusal: u32,
}

impl Limiter {
    pub(crate) fn new(memory: &Account) -> Self {
        Self { reservation: memory.reservation(), refused: None, epochs_since_refusal: 0 }
    }

    /// No memory of the instance is larger.
    pub(crate) fn bytes(&self) -> usize {
        self.reservation.bytes()
    }

    /// Called once an epoch.
    pub(crate) fn grace_has_run_out(&mut self) -> bool {
        self.epochs_since_refusal += u32::from(self.refused.is_some());
        self.epochs_since_refusal > GRACE_EPOCHS
    }

    /// A refusal is not a trap, so that the SDK can still say which operator was running.
    fn grow(&mut self, bytes: usize) -> bool {
        if self.refused.is_none() {
            self.refused = self.reservation.grow(bytes).err();
        }
        self.refused.is_none()
    }
}

impl ResourceLimiter for Limiter {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        let counted = if current == 0 { 0 } else { current.max(LEAST_MEMORY) };
        let bytes = desired.max(LEAST_MEMORY).saturating_sub(counted);
        Ok(maximum.is_none_or(|maximum| desired <= maximum) && self.grow(bytes))
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        let bytes = desired.saturating_sub(current).saturating_mul(size_of::<usize>());
        Ok(maximum.is_none_or(|maximum| desired <= maximum) && self.grow(bytes))
    }

    fn instances(&self) -> usize {
        MAX_INSTANCES
    }

    fn tables(&self) -> usize {
        MAX_TABLES
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}

#[cfg(test)]
mod tests {
    use tidemill_budget::Budget;

    use super::*;

    #[test]
    fn the_memories_and_tables_of_all_instances_count_together() {
        const MIB: usize = 1 << 20;
        let slot = Budget::new(10 * MIB);
        let [mut first, mut second] = ["one", "another"].map(|name| Limiter::new(&slot.account(name)));
        assert!(first.memory_growing(0, 3 * MIB, None).unwrap() && first.memory_growing(0, 3 * MIB, None).unwrap());
        assert!(second.table_growing(0, 3 * MIB / size_of::<usize>(), None).unwrap());
        assert!(!second.memory_growing(0, 2 * MIB, None).unwrap());
        assert!(second.refused.is_some() && first.refused.is_none());
        assert_eq!(slot.used(), 9 * MIB);
    }
}
