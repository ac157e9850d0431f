//! What the provider's TaskManagers are measured against: the slots that there are, and those that jobs could use.

use std::collections::BTreeMap;

use tidemill_protocol::JobId;

use super::queue::{Queue, Shortage};

/// The TaskManagers that are registered. A slot is spare if it is free or being cleared, and is not on one that drains.
#[derive(Default)]
pub struct Census {
    pub by_name: BTreeMap<String, Presence>,
    /// For any tenant.
    pub spare: usize,
    /// Spare for one tenant only.
    pub reserved: BTreeMap<String, usize>,
}

pub struct Presence {
    pub slots: usize,
    pub is_idle: bool,
    pub is_draining: bool,
}

pub struct Demand {
    /// The unreserved slots that waiting jobs would take, if the provider supplied all that it may.
    pub slots: usize,
    /// The jobs that no quota holds back, and whether each would then run.
    pub jobs: BTreeMap<JobId, bool>,
}

impl Demand {
    /// Plays a round of the queue through on a copy, so that turns and quotas are those by which slots are lent. Nothing
    /// is asked for a job that could not run even so.
    pub fn of(queue: &Queue, census: &Census, headroom: usize) -> Self {
        let (mut queue, mut reserved, mut jobs) = (queue.clone(), census.reserved.clone(), BTreeMap::new());
        let (most, mut slots) = (census.spare.saturating_add(headroom), 0);
        queue.reconsider();
        let mut round = queue.begin_round();
        while let Some(turn) = queue.next_turn(&mut round) {
            let own = turn.tenant.as_ref().and_then(|tenant| reserved.get_mut(tenant));
            let free = (most - slots).saturating_add(own.as_deref().copied().unwrap_or(0));
            if queue.decide(&mut round, &turn, free) {
                slots += take(own, turn.missing);
                jobs.insert(turn.job, true);
            } else if matches!(queue.shortage(turn.job), Some(Shortage::Slots { .. })) {
                jobs.insert(turn.job, false);
            }
        }
        for (tenant, kept) in queue.unclaimed() {
            slots += take(tenant.as_ref().and_then(|tenant| reserved.get_mut(tenant)), kept);
        }
        Self { slots: slots.min(most), jobs }
    }
}

/// Takes as many as it can from a tenant's own, and returns how many are still needed.
fn take(own: Option<&mut usize>, needed: usize) -> usize {
    let Some(own) = own else { return needed };
    let taken = needed.min(*own);
    *own -= taken;
    needed - taken
}
