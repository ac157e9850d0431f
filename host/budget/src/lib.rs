//! What a slot may take: one cap on the memory that its guests and the host hold for it together, another on its
//! working files, and a share of the [`cpu`].
//!
//! A budget is a cap, not an allocator. Whoever keeps memory for a job holds a [`Reservation`] of about that size.

pub mod cpu;
pub mod huge_pages;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// The memory and disk of one slot. Clones share them.
#[derive(Clone, Debug)]
pub struct Budget {
    memory: Arc<Pool>,
    disk: Arc<Pool>,
    tally: Tally,
}

/// The memory that some of a budget's accounts hold, such as one task's. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Tally(Arc<AtomicUsize>);

#[derive(Debug)]
struct Pool {
    limit: usize,
    on_disk: bool,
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
    pool: Arc<Pool>,
    tally: Tally,
    budget: Budget,
}

/// Bytes counted against an account until this is dropped.
#[derive(Debug)]
pub struct Reservation {
    account: Account,
    bytes: usize,
}

#[derive(Clone, Debug)]
pub struct OverBudget {
    pub on_disk: bool,
    pub limit: usize,
    pub requested: usize,
    pub largest: String,
    pub largest_holds: usize,
}

impl std::error::Error for OverBudget {}

impl fmt::Display for OverBudget {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (what, remedy) = match self.on_disk {
            false => ("memory", "Keep less in memory, or raise taskmanager.memory.managed.size"),
            true => ("disk", "Keep less state, or raise taskmanager.disk.size"),
        };
        let [limit, requested, held] = [self.limit, self.requested, self.largest_holds].map(size);
        write!(
            formatter,
            "the slot's {what} budget of {limit} is used up: {requested} more was needed, and most of it ({held}) is \
             held by {}. {remedy}, which the slots share equally",
            self.largest
        )
    }
}

fn size(bytes: usize) -> String {
    if bytes >= 1 << 20 { format!("{} MiB", bytes >> 20) } else { format!("{} KiB", bytes.div_ceil(1 << 10)) }
}

impl Budget {
    /// With no limit on its disk.
    pub fn new(limit: usize) -> Self {
        Self { memory: Pool::new(limit, false), disk: Pool::new(usize::MAX, true), tally: Tally::default() }
    }

    pub fn with_disk(self, limit: usize) -> Self {
        Self { disk: Pool::new(limit, true), ..self }
    }

    /// The same budget, whose accounts of memory also add up in `tally`.
    pub fn tallied(&self, tally: &Tally) -> Self {
        Self { tally: tally.clone(), ..self.clone() }
    }

    pub fn limit(&self) -> usize {
        self.memory.limit
    }

    pub fn used(&self) -> usize {
        self.memory.used.load(Relaxed)
    }

    /// `name` completes the phrase "held by ...".
    pub fn account(&self, name: impl Into<String>) -> Account {
        self.open(name.into(), &self.memory, self.tally.clone())
    }

    /// For working files.
    pub fn disk_account(&self, name: impl Into<String>) -> Account {
        self.open(name.into(), &self.disk, Tally::default())
    }

    fn open(&self, name: String, pool: &Arc<Pool>, tally: Tally) -> Account {
        let (used, budget) = (AtomicUsize::new(0), self.clone());
        let holder = Arc::new(Holder { name, used, pool: pool.clone(), tally, budget });
        let mut holders = pool.holders.lock();
        holders.retain(|holder| holder.strong_count() > 0);
        holders.push(Arc::downgrade(&holder));
        Account(holder)
    }
}

impl Tally {
    pub fn bytes(&self) -> usize {
        self.0.load(Relaxed)
    }
}

impl Pool {
    fn new(limit: usize, on_disk: bool) -> Arc<Self> {
        Arc::new(Self { limit, on_disk, used: AtomicUsize::new(0), holders: Mutex::default() })
    }

    /// Accounts of one name count as one, so that many small ones can be the largest.
    fn refusal(&self, requested: usize) -> OverBudget {
        let mut holdings = BTreeMap::<String, usize>::new();
        for holder in self.holders.lock().iter().filter_map(Weak::upgrade) {
            *holdings.entry(holder.name.clone()).or_default() += holder.used.load(Relaxed);
        }
        let (largest, largest_holds) = holdings.into_iter().max_by_key(|&(_, bytes)| bytes).unwrap_or_default();
        OverBudget { on_disk: self.on_disk, limit: self.limit, requested, largest, largest_holds }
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
        let pool = &holder.pool;
        pool.used
            .fetch_update(Relaxed, Relaxed, |used| used.checked_add(more).filter(|&total| total <= pool.limit))
            .map_err(|_| pool.refusal(more))?;
        holder.used.fetch_add(more, Relaxed);
        holder.tally.0.fetch_add(more, Relaxed);
        self.bytes = bytes;
        Ok(())
    }

    pub fn grow(&mut self, more: usize) -> Result<(), OverBudget> {
        self.resize(self.bytes.saturating_add(more))
    }

    fn give_back(&mut self, bytes: usize) {
        if bytes > 0 {
            let holder = &self.account.0;
            [&holder.pool.used, &holder.used, &holder.tally.0].iter().for_each(|it| _ = it.fetch_sub(bytes, Relaxed));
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

    #[test]
    fn a_tally_has_only_the_memory_of_its_own_accounts() {
        let (slot, tally) = (Budget::new(100).with_disk(1000), Tally::default());
        let task = slot.tallied(&tally);
        let _others = (slot.account("another task").reserve(10), task.disk_account("files").reserve(900));
        let mut own = task.account("the task").reserve(50).unwrap();
        own.resize(30).unwrap();
        assert_eq!((tally.bytes(), slot.used()), (30, 40));
        assert!(slot.disk_account("more").reserve(200).unwrap_err().to_string().contains("taskmanager.disk.size"));
    }
}
