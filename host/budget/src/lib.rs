//! A slot's memory budget: one cap on what its guests and the host hold for it together.
//!
//! A budget is a cap, not an allocator. Whoever keeps memory for a job holds a [`Reservation`] of about that size.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// The memory of one slot. Clones share it.
#[derive(Clone, Debug)]
pub struct Budget(Arc<Pool>);

#[derive(Debug)]
struct Pool {
    limit: usize,
    used: AtomicUsize,
    holders: Mutex<Vec<Weak<Holder>>>,
}

/// A named part of a budget, so that an error can say where the memory went. Clones share it.
#[derive(Clone, Debug)]
pub struct Account(Arc<Holder>);

#[derive(Debug)]
struct Holder {
    name: String,
    used: AtomicUsize,
    budget: Budget,
}

/// Bytes counted against an account until this is dropped.
#[derive(Debug)]
pub struct Reservation {
    account: Account,
    bytes: usize,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "the slot's memory budget of {} is used up: {} more was needed, and most of it ({}) is held by {largest}. \
     Keep less in memory, or raise taskmanager.memory.managed.size, which the slots share equally",
    size(*.limit), size(*.requested), size(*.largest_holds)
)]
pub struct OverBudget {
    pub limit: usize,
    pub requested: usize,
    pub largest: String,
    pub largest_holds: usize,
}

fn size(bytes: usize) -> String {
    if bytes >= 1 << 20 { format!("{} MiB", bytes >> 20) } else { format!("{} KiB", bytes.div_ceil(1 << 10)) }
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Pool { limit, used: AtomicUsize::new(0), holders: Mutex::default() }))
    }

    pub fn limit(&self) -> usize {
        self.0.limit
    }

    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    /// `name` completes the phrase "held by ...".
    pub fn account(&self, name: impl Into<String>) -> Account {
        let holder = Arc::new(Holder { name: name.into(), used: AtomicUsize::new(0), budget: self.clone() });
        let mut holders = self.0.holders.lock();
        holders.retain(|holder| holder.strong_count() > 0);
        holders.push(Arc::downgrade(&holder));
        Account(holder)
    }

    fn refusal(&self, requested: usize) -> OverBudget {
        let holders = self.0.holders.lock();
        let holdings = holders.iter().filter_map(Weak::upgrade).map(|it| (it.used.load(Relaxed), it.name.clone()));
        let (largest_holds, largest) = holdings.max().unwrap_or_default();
        OverBudget { limit: self.limit(), requested, largest, largest_holds }
    }
}

impl Account {
    pub fn budget(&self) -> &Budget {
        &self.0.budget
    }

    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    /// A reservation of nothing yet.
    pub fn reservation(&self) -> Reservation {
        Reservation { account: self.clone(), bytes: 0 }
    }

    pub fn reserve(&self, bytes: usize) -> Result<Reservation, OverBudget> {
        let mut reservation = self.reservation();
        reservation.resize(bytes)?;
        Ok(reservation)
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Leaves the reservation as it was if the budget has no room.
    pub fn resize(&mut self, bytes: usize) -> Result<(), OverBudget> {
        if bytes <= self.bytes {
            self.give_back(self.bytes - bytes);
            return Ok(());
        }
        let (holder, more) = (&self.account.0, bytes - self.bytes);
        let pool = &holder.budget.0;
        pool.used
            .fetch_update(Relaxed, Relaxed, |used| used.checked_add(more).filter(|&total| total <= pool.limit))
            .map_err(|_| holder.budget.refusal(more))?;
        holder.used.fetch_add(more, Relaxed);
        self.bytes = bytes;
        Ok(())
    }

    pub fn grow(&mut self, more: usize) -> Result<(), OverBudget> {
        self.resize(self.bytes.saturating_add(more))
    }

    fn give_back(&mut self, bytes: usize) {
        if bytes > 0 {
            self.account.0.budget.0.used.fetch_sub(bytes, Relaxed);
            self.account.0.used.fetch_sub(bytes, Relaxed);
            self.bytes -= bytes;
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.give_back(self.bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accounts_share_one_limit_and_the_error_names_the_largest() {
        let budget = Budget::new(10 << 20);
        let large = budget.account("the window").reserve(7 << 20).unwrap();
        let mut small = budget.account("the source").reserve(2 << 20).unwrap();

        let error = small.grow(2 << 20).unwrap_err().to_string();
        assert!(error.contains("10 MiB") && error.contains("(7 MiB) is held by the window"), "{error}");
        assert_eq!(budget.used(), 9 << 20);

        drop(large);
        small.grow(2 << 20).unwrap();
        assert_eq!(budget.used(), 4 << 20);
        assert!(small.grow(usize::MAX).is_err());
    }
}
