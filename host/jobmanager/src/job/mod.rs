//! Watches and steers a job that has been submitted.

mod change;
mod clients;
mod evict;
mod log;
mod probation;
mod room;
mod supervisor;

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tidemill_config::{Config, Scope, Settings};
use tidemill_protocol::{JobId, Outcome};
use tidemill_storage::Folder;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

pub use change::{Rescale, Upgrade, Upgraded};
pub use log::{Log, LogPage};

use crate::data::{End, Hold, Next, Record};
use crate::machine::{Event, Failure, Reply, Request};
use crate::planning::Launch;
use crate::shell::Command;
use crate::{Error, JobManager, JobReport, JobStatus, blocking, now_millis};

/// Clones share it.
#[derive(Clone)]
pub struct JobHandle(Arc<Job>);

struct Job {
    id: JobId,
    manager: JobManager,
    launch: Mutex<Arc<Launch>>,
    /// Held while the record is written.
    saving: Mutex<()>,
    reports: watch::Sender<JobReport>,
    log: Arc<Log>,
    /// Until it has ended.
    package: Mutex<Option<Hold>>,
    cancelled: CancellationToken,
    /// Why the cluster has ended it.
    evicted: OnceLock<String>,
    /// What it goes on as once it has stopped, while it is being rescaled.
    successor: Mutex<Option<Launch>>,
    /// Held while it is being stopped, rescaled or upgraded.
    changing: tokio::sync::Mutex<()>,
    /// Held during a probation that an earlier JobManager began.
    trial: Arc<tokio::sync::Mutex<()>>,
}

impl JobHandle {
    pub(crate) fn new(manager: &JobManager, launch: Launch, log: Arc<Log>, package: Option<Hold>) -> Self {
        let mut report = JobReport::submitted(launch.record.id, launch.spec.clone(), launch.record.submitted);
        if let Some(end) = &launch.record.end {
            if let Outcome::Failed(cause) = end.outcome() {
                report.note(Failure { at: end.at, cause, ..Failure::default() });
            }
            report.enter(JobStatus::Ended(end.outcome()), end.at);
        }
        Self(Arc::new(Job {
            id: launch.record.id,
            manager: manager.clone(),
            launch: Mutex::new(Arc::new(launch)),
            saving: Mutex::default(),
            reports: watch::Sender::new(report),
            log,
            package: Mutex::new(package),
            cancelled: CancellationToken::new(),
            evicted: OnceLock::new(),
            successor: Mutex::default(),
            changing: <_>::default(),
            trial: Arc::default(),
        }))
    }

    pub fn id(&self) -> JobId {
        self.0.id
    }

    /// The id that it shares with the other jobs of one run of `main`, and the name of their package.
    pub fn application(&self) -> (JobId, String) {
        let record = &self.launch().record;
        (record.application, record.package_name.clone())
    }

    pub fn tenant(&self) -> Option<String> {
        self.launch().record.tenant.clone()
    }

    /// In milliseconds since 1970.
    pub fn submitted(&self) -> i64 {
        self.launch().record.submitted
    }

    /// It has the cluster's secrets too.
    pub fn config(&self) -> Config {
        self.launch().config.clone()
    }

    /// What was set for it, by its submitter or as the cluster's default.
    pub fn settings(&self) -> Settings {
        self.launch().config.settings(Scope::Job)
    }

    /// Holds its checkpoints, if it takes any.
    pub fn checkpoint_folder(&self) -> Option<String> {
        self.launch().checkpoint_folder().ok()?.map(|folder| folder.location())
    }

    pub fn report(&self) -> JobReport {
        self.0.reports.borrow().clone()
    }

    /// The last one has the status [`JobStatus::Ended`].
    pub fn reports(&self) -> watch::Receiver<JobReport> {
        self.0.reports.subscribe()
    }

    pub async fn ended(&self) -> JobReport {
        self.wait_for(JobReport::has_ended).await
    }

    /// Returns once no upgrade is about to start another job in its place.
    pub async fn settled(&self) {
        drop(self.0.changing.lock().await);
        drop(self.0.trial.lock().await);
    }

    /// Whether it came of an upgrade that was taken back.
    pub fn was_withdrawn(&self) -> bool {
        self.launch().record.withdrawn
    }

    /// The log from this entry on. If `is_attached`, the job waits for this reader rather than drop what it lacks.
    pub fn read_log(&self, from: u64, is_attached: bool) -> LogPage {
        self.0.log.read(from, is_attached)
    }

    /// Returns once the log has something from this entry on, or the job has ended.
    pub async fn log_has_more(&self, from: u64) {
        tokio::select! {
            () = self.0.log.has_more(from) => {}
            _ = self.ended() => {}
        }
    }

    /// Returns once no later JobManager would resume the job. Too late once it has begun to publish its output.
    pub async fn cancel(&self) -> Result<(), Error> {
        self.cancel_with(|record| record.fallback = None).await
    }

    /// `also` changes the record in the same write.
    async fn cancel_with(&self, also: fn(&mut Record)) -> Result<(), Error> {
        let is_too_late = |report: &JobReport| report.has_ended() || report.status == JobStatus::Finishing;
        if is_too_late(&self.0.reports.borrow()) {
            return Ok(());
        }
        // A data folder that has failed must not keep a job from being cancelled.
        let saved = self.save(move |record| {
            record.end.get_or_insert(End::new(Outcome::Cancelled, now_millis()));
            also(record);
        });
        let saved = saved.await;
        self.0.cancelled.cancel();
        self.0.manager.send(Command::Event(Event::Cancel(self.0.id)));
        saved
    }

    /// Ends a job that has a checkpoint folder with a checkpoint. Its reports tell how that went.
    pub fn suspend(&self) {
        self.0.manager.send(Command::Ask(self.0.id, Request::Suspend, oneshot::channel().0));
    }

    pub async fn checkpoint(&self) -> Reply {
        self.ask(Request::Checkpoint).await
    }

    /// Takes a savepoint in a new folder in `dir`.
    pub async fn savepoint(&self, dir: String) -> Reply {
        let folder = self.savepoint_folder(dir, false).await.map_err(|error| error.to_string())?;
        self.ask(Request::Savepoint(folder)).await
    }

    /// Returns when the job has ended, or the savepoint has failed.
    pub async fn stop(&self, dir: String, drain: bool) -> Reply {
        let stop = async {
            let _changing = self.begin_change()?;
            // Draining cannot be undone, so a folder that cannot be written to must be found out first.
            let folder = self.savepoint_folder(dir, drain).await?;
            // Without checkpoints, only the savepoint would tell a later JobManager what has been published.
            let launch = self.launch();
            let resumed = launch.config.checkpoint_dir.is_none().then(|| launch.record.starting_at(&folder));
            let stopped = self.stop_for(resumed, folder, drain).await?;
            self.ended().await;
            Ok(stopped)
        };
        stop.await.map_err(|error: Error| error.to_string())
    }

    /// `next` is what a later JobManager should run, if it finds the savepoint complete.
    async fn stop_for(&self, next: Option<Record>, folder: String, drain: bool) -> Result<(u64, String), Error> {
        let next = next.map(|record| Box::new(Next { savepoint: folder.clone(), record }));
        self.save(|record| record.next = next).await?;
        let stopped = self.ask(Request::Stop { folder, drain }).await.map_err(Error::Conflict);
        if stopped.is_err() && self.0.manager.is_active(self.0.id).await {
            self.save(|record| record.next = None).await?;
        }
        stopped
    }

    fn begin_change(&self) -> Result<tokio::sync::MutexGuard<'_, ()>, Error> {
        let busy = |_| Error::Conflict("the job is being stopped, rescaled or upgraded. Try again afterwards".into());
        self.0.changing.try_lock().map_err(busy)
    }

    async fn ask(&self, request: Request) -> Reply {
        let (asker, reply) = oneshot::channel();
        self.0.manager.send(Command::Ask(self.0.id, request, asker));
        reply.await.map_err(|_| "the JobManager has stopped")?
    }

    async fn wait_for(&self, holds: impl FnMut(&JobReport) -> bool) -> JobReport {
        self.reports().wait_for(holds).await.expect("the handle has the sender").clone()
    }

    async fn savepoint_folder(&self, dir: String, try_it: bool) -> Result<String, Error> {
        let name = format!("savepoint-{:.6}-{:012x}", self.0.id.to_string(), fastrand::u64(..1 << 48));
        let (launch, manager) = (self.launch(), self.0.manager.clone());
        blocking(move || {
            crate::access::check_savepoint_dir(&manager, &launch.record, &dir)?;
            let folder = launch.storage.folder(&dir)?.child(&name);
            try_it.then(|| try_writing(&folder)).transpose()?;
            Ok(folder.location())
        })
        .await
    }

    pub(crate) fn archive_log(&self) {
        self.0.log.archive();
    }

    pub(crate) fn launch(&self) -> Arc<Launch> {
        self.0.launch.lock().clone()
    }

    async fn save(&self, change: impl FnOnce(&mut Record) + Send + 'static) -> Result<(), Error> {
        let job = self.clone();
        blocking(move || job.save_now(|launch| change(&mut launch.record))).await
    }

    /// Changes nothing unless the record can be written. Blocks.
    pub(crate) fn save_now(&self, change: impl FnOnce(&mut Launch)) -> Result<(), Error> {
        let _saving = self.0.saving.lock();
        let mut launch = Launch::clone(&self.launch());
        change(&mut launch);
        self.0.manager.records().put(&self.0.id.to_string(), &launch.record)?;
        *self.0.launch.lock() = Arc::new(launch);
        Ok(())
    }
}

fn try_writing(folder: &Folder) -> tidemill_storage::Result<()> {
    let tried = folder.write("_trial", vec![0]).and_then(|()| folder.delete("_trial"));
    folder.delete_if_empty();
    tried
}
