//! Starts a JobMaster for each job, and forgets it when the job has ended.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Instant;

use tidemill_protocol::JobId;

use super::job_master::{JobEvent, JobMaster};
use super::{Effects, Submission};

#[derive(Default)]
pub struct Dispatcher {
    jobs: BTreeMap<JobId, JobMaster>,
}

impl Dispatcher {
    /// Returns the slots that the job needs, or `None` if it is running already.
    pub fn submit(&mut self, submission: Submission, now: Instant) -> Option<usize> {
        let Entry::Vacant(place) = self.jobs.entry(submission.id) else { return None };
        Some(place.insert(JobMaster::new(submission, now)).slots_needed())
    }

    pub fn has(&self, job: JobId) -> bool {
        self.jobs.contains_key(&job)
    }

    pub fn deadlines(&self) -> impl Iterator<Item = (JobId, Instant)> {
        self.jobs.iter().filter_map(|(&job, master)| Some((job, master.deadline()?)))
    }

    /// Returns whether the event ended the job.
    pub fn tell(&mut self, job: JobId, event: JobEvent, now: Instant, effects: &mut Effects) -> bool {
        let Some(master) = self.jobs.get_mut(&job) else { return false };
        master.handle(event, now, effects);
        master.has_ended() && self.jobs.remove(&job).is_some()
    }
}
