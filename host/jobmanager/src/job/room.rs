//! Finds the slots for what follows a job, before that is stopped.

use std::time::{Duration, Instant};

use tidemill_protocol::JobId;

use super::JobHandle;
use crate::machine::Event;
use crate::planning::Launch;
use crate::shell::Command;
use crate::{Error, JobManager};

/// Between looks at whether the provider's TaskManagers have come.
const PAUSE: Duration = Duration::from_millis(100);

/// Keeps slots for the job that follows another, until it is dropped.
pub(super) struct Kept(JobManager, JobId);

impl Drop for Kept {
    fn drop(&mut self) {
        self.0.send(Command::Event(Event::Keep(self.1, None, 0)));
    }
}

impl JobHandle {
    /// The slots that the job holds, and how many it could have with those, if a provider added `more`.
    pub(crate) async fn slots_within_reach(&self, more: usize) -> (usize, usize) {
        let (manager, tenant) = (&self.0.manager, &self.tenant());
        let managers = manager.task_managers().await;
        let usable = managers.iter().filter(|it| it.member.reserved_for.is_none() || it.member.reserved_for == *tenant);
        let own: usize = managers.iter().map(|it| it.slots.iter().filter(|&&job| job == Some(self.0.id)).count()).sum();
        let others = |job: &&JobHandle| job.id() != self.0.id && job.tenant() == *tenant;
        let peers: Vec<_> = manager.jobs().iter().filter(others).map(JobHandle::id).collect();
        let held = managers.iter().flat_map(|it| it.slots.iter().flatten()).filter(|job| peers.contains(job)).count();
        let allowed = manager.quota(tenant).slots.map_or(usize::MAX, |quota| quota.saturating_sub(held));
        (own, allowed.min(own + more + usable.map(|it| it.free_slots).sum::<usize>()))
    }

    pub(super) async fn keep_slots_for(&self, new: &Launch) -> Result<Kept, Error> {
        let (manager, tenant, needed) = (&self.0.manager, &new.record.tenant, new.spec.graph.slots() as usize);
        let headroom = manager.headroom().await;
        let (own, available) = self.slots_within_reach(headroom).await;
        // One that has none loses nothing by waiting for others.
        if needed > available && own > 0 {
            return Err(Error::Conflict(format!(
                "the job would need {needed} slots, and can have {available}. Add TaskManagers or raise its tenant's \
                 quota first, or ask for less"
            )));
        }
        manager.send(Command::Event(Event::Keep(self.0.id, tenant.clone(), needed.max(own).min(available))));
        let kept = Kept(manager.clone(), self.0.id);
        if headroom > 0 && own > 0 {
            self.wait_for_slots(needed).await?;
        }
        Ok(kept)
    }

    /// The job runs on while the provider starts TaskManagers.
    async fn wait_for_slots(&self, needed: usize) -> Result<(), Error> {
        let deadline = Instant::now() + self.0.manager.config().provider.registration_timeout;
        loop {
            let (_, available) = self.slots_within_reach(0).await;
            if available >= needed {
                return Ok(());
            } else if !self.0.manager.is_active(self.0.id).await {
                return Err(Error::Conflict("the job ended while TaskManagers were being started".into()));
            } else if Instant::now() >= deadline {
                return Err(Error::Conflict(format!(
                    "the job would need {needed} slots, and has {available} within reach, since the provider's \
                     TaskManagers did not come in time. The JobManager's log says why"
                )));
            }
            tokio::time::sleep(PAUSE).await;
        }
    }
}
