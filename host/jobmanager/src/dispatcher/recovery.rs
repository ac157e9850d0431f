//! Finds the jobs in the data folder when the JobManager starts.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tidemill_protocol::{JobId, Outcome};
use tidemill_snapshot::Snapshot;

use crate::data::{DataDir, End, Record};
use crate::job::Log;
use crate::planning::Launch;
use crate::{Error, JobHandle, JobManager, Mode, blocking, now_millis};

/// Between looks for a savepoint whose storage is not to be had.
const PAUSE: Duration = Duration::from_secs(5);

impl JobManager {
    /// Resumes those that had not ended. Blocks.
    pub fn recover(&self) -> Result<(), Error> {
        let (mut records, mut are_whole) = self.0.records.all::<Record>()?;
        let is_application = self.mode() == Mode::Application;
        // The first job is recorded last, so without it none has run.
        if is_application && are_whole && records.iter().all(|record| record.place > 0) {
            records.drain(..).try_for_each(|record| self.0.records.delete(&record.id.to_string()))?;
        }
        records.sort_by_key(|record| (record.submitted, record.place));
        let known: Arc<BTreeSet<_>> = Arc::new(records.iter().map(|record| record.id).collect());
        for record in records {
            let Err(error) = self.recover_job(record.clone(), &known) else { continue };
            tracing::error!("job {} cannot be recovered: {error}", record.id);
            are_whole = false;
            if !is_application && is_passing(&error) {
                self.storage().runtime().spawn(self.clone().keep_trying(record, known.clone()));
            }
        }
        if are_whole {
            self.0.packages.begin_collecting();
        } else if is_application {
            // It would take the job for one that `main` has yet to start.
            return Err(Error::Internal(
                "a job of this application cannot be recovered. Mend that, and start again".into(),
            ));
        }
        let manager = self.clone();
        self.storage().runtime().spawn_blocking(move || manager.0.data.iter().for_each(DataDir::delete_earlier_epochs));
        Ok(())
    }

    async fn keep_trying(self, record: Record, known: Arc<BTreeSet<JobId>>) {
        while tokio::time::timeout(PAUSE, self.stopped()).await.is_err() {
            let (manager, record, known) = (self.clone(), record.clone(), known.clone());
            if !blocking(move || manager.recover_job(record, &known)).await.is_err_and(|error| is_passing(&error)) {
                return;
            }
        }
    }

    fn recover_job(&self, record: Record, known: &BTreeSet<JobId>) -> Result<(), Error> {
        self.follow_next(record, known)?.into_iter().try_for_each(|record| self.adopt(record, known))
    }

    /// Completes a stop, a rescale or an upgrade that was under way, if its savepoint was.
    fn follow_next(&self, mut record: Record, known: &BTreeSet<JobId>) -> Result<Vec<Record>, Error> {
        let Some(next) = record.next.take() else { return Ok(vec![record]) };
        let was_cancelled = record.end.as_ref().is_some_and(|end| end.outcome() == Outcome::Cancelled);
        let storage = Launch::new(self, record.clone())?.storage;
        let records = match Snapshot::at(&storage.folder(&next.savepoint)?)? {
            None => vec![record],
            Some(_) if was_cancelled => vec![record],
            Some(_) if next.record.id == record.id => vec![next.record],
            Some(_) => {
                record.end = Some(End::new(Outcome::Finished, now_millis()));
                Some(next.record).into_iter().filter(|next| !known.contains(&next.id)).chain([record]).collect()
            }
        };
        records.iter().try_for_each(|record| self.0.records.put(&record.id.to_string(), record))?;
        Ok(records)
    }

    fn adopt(&self, record: Record, known: &BTreeSet<JobId>) -> Result<(), Error> {
        let log = Arc::new(Log::new(record.id, record.tenant.clone(), false));
        let package = record.end.is_none().then(|| self.hold(&record));
        let has_gone_back = record.fallback.as_ref().is_some_and(|old| known.contains(&old.id));
        let job = JobHandle::new(self, Launch::new(self, record)?, log, package);
        self.0.jobs.lock().insert(job.id(), job.clone());
        if !job.report().has_ended() {
            job.supervise(None, None);
        }
        job.resume_probation(has_gone_back);
        Ok(())
    }
}

fn is_passing(error: &Error) -> bool {
    matches!(error, Error::Storage(_) | Error::Snapshot(_))
}
