//! How many turns each slot gets: an equal part of the cores, with what some do not want shared among the rest.

/// The weight of the latest round in a slot's averages.
const SMOOTHING: f64 = 0.1;
/// A slot that wants less of a core is no reason to hold back another job.
const NEGLIGIBLE: f64 = 0.02;
/// A smaller average counts as none, so that a slot which only wakes now and then needs no attention in between.
const REST: f64 = 0.001;
/// Slots whose use differs by less than this factor have had the same.
const TOLERANCE: f64 = 1.05;

/// A slot's recent averages, in cores.
#[derive(Clone, Copy, Debug)]
pub(super) struct Load {
    job: u128,
    wanted: f64,
    used: f64,
}

impl Load {
    pub(super) fn of(job: u128) -> Self {
        Self { job, wanted: 0.0, used: 0.0 }
    }

    pub(super) fn is_at_rest(self) -> bool {
        self.wanted == 0.0 && self.used == 0.0
    }

    pub(super) fn observe(&mut self, threads_awake: usize, cores_used: f64) {
        let smoothed = |old: f64, new: f64| Some(old + (new - old) * SMOOTHING).filter(|&it| it > REST).unwrap_or(0.0);
        (self.wanted, self.used) = (smoothed(self.wanted, threads_awake as f64), smoothed(self.used, cores_used));
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Contest {
    /// The cores for each slot that wants at least as many.
    level: f64,
    /// The use and the job of the slot that has had the most.
    leader: (f64, u128),
}

/// `None` unless several jobs together want more cores than there are.
pub(super) fn contest(cores: usize, slots: impl Iterator<Item = Load>) -> Option<Contest> {
    let mut slots: Vec<Load> = slots.filter(|slot| slot.wanted >= NEGLIGIBLE).collect();
    if slots.iter().all(|slot| slot.job == slots[0].job) {
        return None;
    }
    slots.sort_unstable_by(|a, b| a.wanted.total_cmp(&b.wanted));
    let uses = slots.iter().map(|slot| (slot.used, slot.job));
    let (mut left, leader) = (cores as f64, uses.max_by(|a, b| a.0.total_cmp(&b.0))?);
    for (served, slot) in slots.iter().enumerate() {
        let level = left / (slots.len() - served) as f64;
        if slot.wanted > level {
            return Some(Contest { level, leader });
        }
        left -= slot.wanted;
    }
    None
}

impl Contest {
    /// Turns are whole, and not all of a turn is spent computing. What the slot has really used corrects for both.
    pub(super) fn turns(self, slot: Load) -> usize {
        // One slot gives way before the rest, so that those with a fraction of a core take it in turns and not together.
        let tolerance = if (slot.used, slot.job) == self.leader { 1.0 } else { TOLERANCE };
        let excess = (slot.used - self.level * tolerance).max(0.0);
        // Measured against the others too, since other processes may be taking a part of the cores.
        let is_behind = slot.used * TOLERANCE < self.level.min(self.leader.0);
        (self.level.ceil() - excess.ceil()) as usize + usize::from(is_behind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The cores that each slot gets from a system that shares `available` equally among the threads that may run.
    fn shares(cores: usize, available: f64, slots: &[(u128, usize)]) -> Vec<f64> {
        const ROUNDS: usize = 2000;
        let mut loads: Vec<Load> = slots.iter().map(|&(job, _)| Load::of(job)).collect();
        let mut shares = vec![0.0; slots.len()];
        for _ in 0..ROUNDS {
            let contest = contest(cores, loads.iter().copied());
            let may_run = |(&load, slot): (_, &(_, usize))| contest.map_or(slot.1, |it| it.turns(load).min(slot.1));
            let running: Vec<usize> = loads.iter().zip(slots).map(may_run).collect();
            let each = (available / running.iter().sum::<usize>() as f64).min(1.0);
            for (slot, threads) in running.into_iter().enumerate() {
                loads[slot].observe(slots[slot].1, each * threads as f64);
                shares[slot] += each * threads as f64 / ROUNDS as f64;
            }
        }
        shares
    }

    #[test]
    fn more_threads_get_a_slot_no_more_and_no_core_is_left_idle() {
        for (cores, available, slots, fair) in [
            (2, 2.0, &[(1, 16), (2, 1)][..], &[1.0, 1.0][..]),
            (2, 2.0, &[(1, 200), (2, 3), (3, 1)], &[0.67; 3]),
            (8, 8.0, &[(1, 16), (2, 1)], &[7.0, 1.0]),
            (8, 8.0, &[(1, 16), (1, 16), (2, 5)], &[2.67; 3]),
            (4, 4.0, &[(1, 16), (2, 16), (3, 1)], &[1.5, 1.5, 1.0]),
            (2, 0.6, &[(1, 16), (2, 2)], &[0.3, 0.3]),
        ] {
            let got = shares(cores, available, slots);
            assert!(got.iter().zip(fair).all(|(got, fair)| *got > fair * 0.85), "{slots:?} on {cores} got {got:?}");
            assert!(got.iter().sum::<f64>() > available * 0.93, "{slots:?} on {cores} got {got:?}");
        }
    }

    #[test]
    fn nobody_is_held_back_without_a_rival_or_with_cores_to_spare() {
        let load = |job, wanted| Load { job, wanted, used: 1.0 };
        assert!(contest(2, [load(1, 16.0), load(1, 3.0), load(2, 0.0)].into_iter()).is_none());
        assert!(contest(4, [load(1, 3.0), load(2, 1.0)].into_iter()).is_none());
        assert!(contest(2, std::iter::empty()).is_none());
    }
}
