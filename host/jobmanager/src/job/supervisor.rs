//! Gives a job its JobMaster, does that one's chores, and records how the job ended.

use std::sync::Arc;
use std::time::Duration;

use tidemill_protocol::{JobId, Outcome};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::JobHandle;
use crate::checkpoints::Keeper;
use crate::data::End;
use crate::machine::{Chore, Event, Failure, Submission};
use crate::planning::{self, Launch, Prepared};
use crate::shell::{Command, Watcher};
use crate::{Error, JobReport, JobStatus, blocking, now_millis};

/// Between tries at resuming a job whose storage or input is not to be had.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// What is known of a job once its JobMaster has ended.
type Last = (JobReport, Option<Keeper>);

impl JobHandle {
    /// Without `prepared` the job is one that has been started before. It gets the slots kept after `follows`.
    pub(crate) fn supervise(&self, prepared: Option<Prepared>, follows: Option<JobId>) {
        // At once, so that jobs queue in the order of submission, and a request that follows finds the JobMaster.
        let (job, running) = (self.clone(), prepared.map(|prepared| self.begin(prepared, follows)));
        self.0.manager.storage().runtime().spawn(async move {
            let mut last = match running {
                Some(running) => running.await,
                None => job.resume(None).await,
            };
            while let Some(successor) = last.as_ref().and_then(|(report, _)| job.successor_after(report)) {
                // The keeper holds the checkpoint folder.
                job.switch(last.take().map(|(report, _)| report), successor).await;
                last = job.resume(Some(job.0.id)).await;
            }
            if let Some(last) = last {
                job.end(last).await;
            }
        });
    }

    /// The future gives `None` if the JobManager has stopped.
    fn begin(&self, prepared: Prepared, follows: Option<JobId>) -> impl Future<Output = Option<Last>> + use<> {
        let (Prepared { keeper, shared, last_number, restarts }, launch, job) = (prepared, self.launch(), self.clone());
        let submission = Submission {
            report: self.report(),
            tenant: launch.record.tenant.clone(),
            follows,
            origin: keeper.origin.clone(),
            shared,
            last_number,
            last_attempt: fastrand::u64(..1 << 62),
            timing: launch.config.timing,
            restarts,
            is_recorded: self.0.manager.records().are_kept(),
        };
        let ((reporter, mut reports), (assigner, chores)) = (unbounded_channel(), unbounded_channel());
        let watcher = Watcher { reports: reporter, chores: assigner, log: self.0.log.clone() };
        self.0.manager.send(Command::Submit(Box::new(submission), watcher));
        if self.0.cancelled.is_cancelled() {
            self.0.manager.send(Command::Event(Event::Cancel(self.0.id)));
        }
        async move {
            let follow = async {
                loop {
                    match reports.recv().await? {
                        report if report.has_ended() => return Some(*report),
                        report => job.publish(*report),
                    }
                }
            };
            let (last, keeper) = tokio::join!(follow, job.do_chores(keeper, chores));
            Some((last?, keeper))
        }
    }

    async fn do_chores(&self, mut keeper: Keeper, mut chores: UnboundedReceiver<Chore>) -> Option<Keeper> {
        while let Some(chore) = chores.recv().await {
            let job = self.clone();
            let perform = move || {
                let cause = "the JobManager stopped while the job was publishing its output. Some of it may be missing";
                let end = Some(End::new(Outcome::Failed(cause.into()), now_millis()));
                let tell = |done| job.0.manager.send(Command::Event(Event::Done(job.0.id, done)));
                keeper.perform(chore, || job.save_now(|it| (it.record.end, it.record.fallback) = (end, None)), tell);
                Ok(keeper)
            };
            keeper = blocking(perform).await.ok()?;
        }
        Some(keeper)
    }

    fn publish(&self, mut report: JobReport) {
        if self.successor_is_due(&report.status) {
            report.enter(JobStatus::Restarting, now_millis());
        }
        if let Some(shortage) = report.shortage.filter(|_| self.0.reports.borrow().shortage.is_none()) {
            self.0.log.trace(&format!("{} is waiting: {shortage}", report.spec.name));
        }
        self.0.reports.send_replace(report);
    }

    /// To those who watch, a job that stops in order to be rescaled is restarting.
    fn successor_is_due(&self, status: &JobStatus) -> bool {
        let is_stopping = matches!(status, JobStatus::Finishing | JobStatus::Stopping(_));
        is_stopping && self.0.successor.lock().is_some() && !self.0.cancelled.is_cancelled()
    }

    async fn resume(&self, follows: Option<JobId>) -> Option<Last> {
        let mut pause = FIRST_PAUSE;
        while !self.0.cancelled.is_cancelled() {
            let (mut launch, mode, log) = (Launch::clone(&self.launch()), self.0.manager.mode(), self.0.log.clone());
            let prepare =
                blocking(move || launch.resume().and_then(|it| planning::prepare(&mut launch, it, mode, &log)));
            match self.0.cancelled.run_until_cancelled(prepare).await {
                Some(Ok(prepared)) => return self.begin(prepared, follows).await,
                Some(Err(error)) => self.cannot_resume(&error, pause),
                None => {}
            }
            self.0.cancelled.run_until_cancelled(tokio::time::sleep(pause)).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        let mut report = self.report();
        report.enter(JobStatus::Ended(Outcome::Cancelled), now_millis());
        Some((report, None))
    }

    fn cannot_resume(&self, error: &Error, pause: Duration) {
        let (mut report, at) = (self.report(), now_millis());
        self.0.log.notice(&format!("{} cannot be resumed, and is tried again in {pause:?}: {error}", report.spec.name));
        report.note(Failure { at, cause: error.to_string(), ..Failure::default() });
        report.enter(JobStatus::Restarting, at);
        self.0.reports.send_replace(report);
    }

    fn successor_after(&self, last: &JobReport) -> Option<Launch> {
        let mut successor = self.0.successor.lock().clone().filter(|_| !self.0.cancelled.is_cancelled())?;
        match (&last.status, &last.stopped_at, &successor.config.checkpoint_dir) {
            (_, Some(savepoint), None) => {
                successor.record = successor.record.starting_at(savepoint);
                successor.config.restore_from = Some(savepoint.clone());
            }
            // It reached the end of its input, or may have published a part of its output.
            (JobStatus::Ended(Outcome::Finished), None, _) | (JobStatus::Ended(Outcome::Failed(_)), None, None) => {
                return None;
            }
            _ => {}
        }
        Some(successor)
    }

    async fn switch(&self, last: Option<JobReport>, successor: Launch) {
        let (job, saved, spec) = (self.clone(), successor.clone(), successor.spec.clone());
        if let Err(error) = blocking(move || job.save_now(|launch| *launch = saved)).await {
            self.0.log.notice(&format!("warning: the rescale of {} could not be recorded: {error}", spec.name));
            *self.0.launch.lock() = Arc::new(successor);
        }
        let JobReport { entered, metrics, earlier, restarts, failures, checkpoints, .. } =
            last.unwrap_or_else(|| self.report());
        let earlier = [earlier, metrics].into_iter().sum();
        let mut report =
            JobReport { entered, earlier, restarts, failures, checkpoints, ..JobReport::submitted(self.0.id, spec, 0) };
        report.entered.retain(|&name, _| matches!(name, "CREATED" | "RUNNING"));
        report.enter(JobStatus::Restarting, now_millis());
        *self.0.successor.lock() = None;
        self.0.reports.send_replace(report);
    }

    async fn end(&self, (mut report, keeper): Last) {
        self.name_eviction(&mut report);
        let (JobStatus::Ended(outcome), job) = (report.status.clone(), self.clone()) else { return };
        // A checkpoint is how a job on probation is known to have published.
        let may_delete = self.launch().config.deletes_on_cancel && self.launch().record.fallback.is_none();
        let deletes = outcome == Outcome::Cancelled && self.0.cancelled.is_cancelled() && may_delete;
        Arc::make_mut(&mut report.checkpoints).resumable &= !deletes;
        let end = End::new(outcome.clone(), report.changed());
        let record = move || {
            // Before its checkpoints go, and before anybody hears of it.
            let saved = job.save_now(|launch| {
                launch.record.end = Some(end);
                launch.record.splits.clear();
                launch.record.next.take_if(|next| next.record.id == launch.record.id);
            });
            keeper.into_iter().filter(|_| deletes).for_each(|mut keeper| keeper.delete_checkpoints());
            job.0.package.lock().take();
            // If this fails, it is done when the job is forgotten or its id is used again.
            saved.map(|()| _ = job.launch().latest.forget(job.0.id))
        };
        if let Err(error) = blocking(record).await {
            self.0.log.notice(&format!("warning: the end of {} could not be recorded: {error}", report.spec.name));
        }
        let cause = if let Outcome::Failed(cause) = &outcome { format!(": {cause}") } else { String::new() };
        self.0.log.trace(&format!("{} is {}{cause}", report.spec.name, report.status.name()));
        self.0.reports.send_replace(report);
        self.0.manager.tidy_up().await;
    }
}
