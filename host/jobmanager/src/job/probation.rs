//! Takes an upgrade back if its new job fails at once. The way back is in that job's record until this is settled.

use std::time::Duration;

use tidemill_protocol::{JobId, Outcome};

use super::JobHandle;
use crate::data::Record;
use crate::{Error, JobReport, JobStatus, blocking, now_millis};

/// How long a new package must run without a failure for its upgrade to stand.
const PROBATION: Duration = Duration::from_secs(2);

impl JobHandle {
    /// Returns the cause if it failed, and has been cancelled before it could publish anything.
    pub(super) async fn fails_probation(&self) -> Result<Option<String>, Error> {
        let verdict = self.judge().await;
        if !matches!(verdict, Ok(Some(_))) {
            self.settle_probation(false).await;
        }
        verdict
    }

    /// Goes on with the probation that an earlier JobManager began. `has_gone_back` is whether that one came so far.
    pub(crate) fn resume_probation(&self, has_gone_back: bool) {
        let Some(fallback) = self.launch().record.fallback.clone() else { return };
        let (job, package, trial) =
            (self.clone(), self.0.manager.hold(&fallback), self.0.trial.clone().try_lock_owned());
        self.0.manager.storage().runtime().spawn(async move {
            let _held = (package, trial);
            if has_gone_back {
                return job.settle_probation(true).await;
            }
            let line = match job.fails_probation().await {
                Ok(None) => return,
                Ok(Some(cause)) => match job.go_back(*fallback, job.id()).await {
                    Ok(old) => format!("the new package failed to start: {cause}. The old goes on as job {}", old.id()),
                    Err(error) => format!("the new package failed to start: {cause}. So did the old: {error}"),
                },
                Err(error) => error.to_string(),
            };
            job.0.log.notice(&line);
        });
    }

    /// Starts the old package again, in the slots that are kept after `follows`.
    pub(super) async fn go_back(&self, fallback: Record, follows: JobId) -> Result<JobHandle, Error> {
        let (manager, record) = (self.0.manager.clone(), Record { submitted: now_millis(), ..fallback });
        let started = blocking(move || super::change::start(&manager, record, follows)).await;
        self.settle_probation(started.is_ok()).await;
        started
    }

    async fn settle_probation(&self, withdrawn: bool) {
        // If this fails, a later JobManager judges the job again, and finds any job that has taken its place.
        _ = self.save(move |record| (record.fallback, record.withdrawn) = (None, withdrawn)).await;
    }

    async fn judge(&self) -> Result<Option<String>, Error> {
        let is_settled = |report: &JobReport| report.has_ended() || !report.failures.is_empty();
        self.wait_for(|report| is_settled(report) || report.is_up()).await;
        let report = tokio::time::timeout(PROBATION, self.wait_for(is_settled)).await.unwrap_or_else(|_| self.report());
        // Whoever else cancels it, or lets it publish without a checkpoint, takes the way back away.
        let may_go_back = || self.launch().record.fallback.is_some();
        let cause = match report.failures.first() {
            Some(failure) => failure.cause.clone(),
            None if report.status == JobStatus::Ended(Outcome::Cancelled) && may_go_back() => {
                "it was being cancelled for that when the JobManager stopped".into()
            }
            None => return Ok(None),
        };
        if may_go_back() && !self.may_have_published(&report).await {
            self.cancel_with(|_| {}).await?;
            if !self.may_have_published(&self.ended().await).await && may_go_back() {
                return Ok(Some(cause));
            }
        }
        Err(Error::Conflict(format!(
            "job {} took over, and has failed: {cause}. It may have published output, so the old package was not started \
             again",
            self.0.id
        )))
    }

    /// A report knows nothing of the checkpoints of a job that could not be resumed, so storage is asked too.
    async fn may_have_published(&self, report: &JobReport) -> bool {
        let launch = self.launch();
        report.checkpoints.resumable
            || report.tasks.iter().any(|task| task.outcome == Some(Outcome::Finished))
            || blocking(move || launch.has_checkpoint()).await.unwrap_or(true)
    }
}
