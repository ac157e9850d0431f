//! Ends a job on the cluster's word, and not its owner's.

use tidemill_protocol::Outcome;

use super::JobHandle;
use crate::data::End;
use crate::machine::{Event, Failure};
use crate::shell::Command;
use crate::{JobReport, JobStatus, now_millis};

impl JobHandle {
    /// As a cancellation, but the job fails with this cause, and keeps its checkpoints. False if it was evicted before.
    pub(crate) async fn evict(&self, cause: &str) -> bool {
        if self.0.evicted.set(cause.into()).is_err() {
            return false;
        }
        let end = End::new(Outcome::Failed(cause.into()), now_millis());
        // If this fails, the next JobManager comes to the same verdict.
        _ = self.save(|record| (record.end, record.fallback) = (record.end.take().or(Some(end)), None)).await;
        self.0.cancelled.cancel();
        self.0.manager.send(Command::Event(Event::Cancel(self.0.id)));
        true
    }

    /// Corrects the last report of a job that was evicted.
    pub(super) fn name_eviction(&self, report: &mut JobReport) {
        if let Some(cause) = self.0.evicted.get().filter(|_| report.status == JobStatus::Ended(Outcome::Cancelled)) {
            let at = report.changed();
            report.entered.remove(report.status.name());
            report.note(Failure { at, cause: cause.clone(), ..Failure::default() });
            report.enter(JobStatus::Ended(Outcome::Failed(cause.clone())), at);
        }
    }
}
