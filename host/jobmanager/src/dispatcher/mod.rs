//! Takes jobs in, and forgets them some time after they have ended.

mod recovery;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tidemill_config::{Config, Settings};
use tidemill_election::Leadership;
use tidemill_protocol::rpc::Fetch;
use tidemill_protocol::{JobId, LinkToTaskManager, LogStream};
use tidemill_sandbox::{Console, PackageId, Sandbox, Stream};
use tidemill_storage::{Fence, Storage};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use crate::checkpoints::Latest;
use crate::data::{DataDir, Documents, Hold, Record};
use crate::job::Log;
use crate::machine::{Event, Quota, TaskManagerReport, Tenant};
use crate::planning::{self, Main};
use crate::shell::{self, Command};
use crate::tenancy::{self, Tenancy};
use crate::{Code, Error, JobHandle, Packages, Preview, blocking, now_millis};

/// How long the whole log of a job that has ended is kept, in milliseconds.
const LOG_GRACE: i64 = 30_000;
/// How long TaskManagers get to hear that the cluster has ended.
const DISMISSAL_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Embedded,
    Session,
    Application,
}

pub struct Options {
    pub mode: Mode,
    pub config: Config,
    pub sandbox: Sandbox,
    /// The JobManager runs on its runtime.
    pub storage: Storage,
    /// Takes what `main` prints. Without one, that goes to the log of its first job.
    pub console: Option<Console>,
}

#[derive(Clone)]
pub struct Submit {
    pub code: Code,
    pub args: Vec<String>,
    /// Keys that a job may set.
    pub settings: Settings,
    pub tenant: Tenant,
    /// For the first of its jobs.
    pub job_id: Option<JobId>,
    /// Whether the client will read the jobs' logs, and must lose none of them.
    pub is_attached: bool,
}

pub enum Submitted {
    /// The text that the arguments asked for.
    Help(String),
    Jobs(Vec<JobHandle>),
}

/// A running JobManager. Clones share it.
#[derive(Clone)]
pub struct JobManager(Arc<Shared>);

struct Shared {
    options: Options,
    commands: UnboundedSender<Command>,
    packages: Packages,
    records: Documents,
    latest: Latest,
    fence: Fence,
    jobs: Mutex<BTreeMap<JobId, JobHandle>>,
    /// Held while jobs are admitted or forgotten.
    admitting: Mutex<()>,
    quotas: Mutex<BTreeMap<String, Quota>>,
    tenancy: Tenancy,
    data: Option<DataDir>,
}

impl JobManager {
    /// Its jobs wait for [`Self::recover`]. With a leadership, it does nothing more once that has ended. Blocks.
    pub fn open(mut options: Options, leadership: Option<Leadership>) -> Result<Self, Error> {
        let fence = leadership.clone().map_or_else(Fence::default, |it| Fence::new(move || it.is_held()));
        options.storage = options.storage.fenced(fence.clone());
        let path = options.config.data_dir.as_deref().filter(|_| options.mode != Mode::Embedded);
        let data = match leadership {
            Some(leadership) => Some(DataDir::inherit(&options.storage, &options.config, leadership)?),
            None => path.map(|path| DataDir::open(&options.storage, path)).transpose()?,
        };
        let manager = Self(Arc::new(Shared {
            tenancy: Tenancy::open(&options, data.as_ref())?,
            commands: shell::start(options.config.heartbeats, fence.clone(), options.storage.runtime()),
            packages: Packages::open(data.as_ref(), &options)?,
            records: Documents::new(data.as_ref(), "jobs"),
            latest: Latest::new(data.as_ref()),
            fence,
            jobs: Mutex::default(),
            admitting: Mutex::default(),
            quotas: Mutex::default(),
            data,
            options,
        }));
        manager.refresh_tenants();
        manager.storage().runtime().spawn(tenancy::watch(manager.clone()));
        Ok(manager)
    }

    /// Runs `main` and plans its jobs, and checks that they could take over the snapshot. Blocks.
    pub fn preview(&self, submit: &Submit) -> Result<Preview, Error> {
        Main::run(self, submit, false, self.0.options.console.clone().unwrap_or_else(|| Arc::new(|_, _| {})))?.preview()
    }

    /// Starts all the package's jobs, or none. Blocks while it checks the snapshot, the input and the output.
    pub fn submit(&self, submit: &Submit) -> Result<Submitted, Error> {
        let printed = Arc::new(Log::new(JobId([0; 16]), None, false));
        let console = self.0.options.console.clone().unwrap_or_else(|| console_of(printed.clone()));
        let (launches, mut restore) = match Main::run(self, submit, true, console)? {
            Main::Help(text) => return Ok(Submitted::Help(text)),
            Main::Jobs(launches, restore) => (launches, restore),
        };
        let takes_over = restore.as_ref().is_some_and(|it| it.takeover.is_some());
        let (mut jobs, mut ready, mut printed) = (Vec::new(), Vec::new(), printed.read(0, false).entries);
        for mut launch in launches {
            self.check_id(&launch.record, takes_over)?;
            let log = Arc::new(Log::new(launch.record.id, launch.record.tenant.clone(), submit.is_attached));
            printed.drain(..).for_each(|(stream, text)| log.append(stream, text));
            ready.push(planning::prepare(&mut launch, restore.take().map(|it| *it), self.mode(), &log)?);
            jobs.push(JobHandle::new(self, launch, log, Some(submit.code.hold.clone())));
        }
        self.admit(&jobs, takes_over)?;
        jobs.iter().zip(ready).for_each(|(job, prepared)| job.supervise(Some(prepared), None));
        Ok(Submitted::Jobs(jobs))
    }

    /// A job that takes over the checkpoint folder of one that has ended takes its id too.
    fn check_id(&self, record: &Record, takes_over: bool) -> Result<(), Error> {
        match self.job(record.id) {
            Some(known) if !takes_over || known.tenant() != record.tenant => Err(Error::DuplicateJob(record.id)),
            Some(known) if !known.report().has_ended() => {
                Err(Error::StillRunning(known.checkpoint_folder().unwrap_or_default()))
            }
            _ => Ok(()),
        }
    }

    /// Records all the jobs, or none. Blocks.
    pub(crate) fn admit(&self, jobs: &[JobHandle], takes_over: bool) -> Result<(), Error> {
        let _admitting = self.0.admitting.lock();
        jobs.iter().try_for_each(|job| self.check_id(&job.launch().record, takes_over))?;
        // A job that has ended may have had the same id.
        jobs.iter().try_for_each(|job| self.0.latest.forget(job.id()))?;
        if let Err(error) = jobs.iter().rev().try_for_each(|job| job.save_now(|_| {})) {
            jobs.iter().for_each(|job| _ = self.0.records.delete(&job.id().to_string()));
            return Err(error);
        }
        self.0.jobs.lock().extend(jobs.iter().map(|job| (job.id(), job.clone())));
        Ok(())
    }

    /// Lets go of what the jobs that have ended no longer need.
    pub(crate) async fn tidy_up(&self) {
        let manager = self.clone();
        let tidy = move || {
            let _admitting = manager.0.admitting.lock();
            manager.0.tenancy.ledger.update(|| manager.jobs(), true);
            let end = |job: JobHandle| Some((Some(job.report()).filter(|it| it.has_ended())?.changed(), job));
            let mut ended: Vec<_> = manager.jobs().into_iter().filter_map(end).collect();
            ended.sort_by_key(|&(at, _)| std::cmp::Reverse(at));
            ended.iter().filter(|(at, _)| at + LOG_GRACE < now_millis()).for_each(|(_, job)| job.archive_log());
            // An application's jobs are all that it has to go by when it starts again.
            let kept =
                if manager.mode() == Mode::Session { manager.config().remembered_jobs as usize } else { usize::MAX };
            for (_, job) in ended.iter().skip(kept) {
                manager.0.latest.forget(job.id())?;
                manager.0.records.delete(&job.id().to_string())?;
                manager.0.jobs.lock().remove(&job.id());
            }
            manager.0.packages.collect();
            Ok(())
        };
        blocking(tidy).await.unwrap_or_else(|error| tracing::warn!("could not forget a job that has ended: {error}"));
    }

    /// In the order of submission.
    pub fn jobs(&self) -> Vec<JobHandle> {
        let mut jobs: Vec<_> = self.0.jobs.lock().values().cloned().collect();
        jobs.sort_by_cached_key(|job| (job.submitted(), job.launch().record.place));
        jobs
    }

    pub fn job(&self, id: JobId) -> Option<JobHandle> {
        self.0.jobs.lock().get(&id).cloned()
    }

    pub fn packages(&self) -> &Packages {
        &self.0.packages
    }

    pub async fn task_managers(&self) -> Vec<TaskManagerReport> {
        let (asker, answer) = oneshot::channel();
        self.send(Command::Describe(asker));
        answer.await.unwrap_or_default()
    }

    /// By tenant. Jobs that run are left alone.
    pub fn set_quotas(&self, quotas: BTreeMap<String, Quota>) {
        self.0.quotas.lock().clone_from(&quotas);
        self.send(Command::Event(Event::Quotas(quotas)));
    }

    pub fn connect(&self, link: LinkToTaskManager) {
        self.send(Command::Connect(link));
    }

    /// How TaskManagers get packages.
    pub fn fetch(&self) -> Fetch {
        let manager = self.clone();
        Arc::new(move |hash| {
            let manager = manager.clone();
            blocking(move || manager.0.packages.read(&PackageId(hash).to_string()))
                .map(|it| it.map_err(|it| it.to_string()))
                .boxed()
        })
    }

    /// Tells the TaskManagers to end.
    pub async fn dismiss_task_managers(&self) {
        let (waiter, gone) = oneshot::channel();
        self.send(Command::Dismiss(waiter));
        _ = tokio::time::timeout(DISMISSAL_TIME, gone).await;
    }

    /// Breaks the links, which makes TaskManagers cancel their tasks. The data folder stays as it is.
    pub fn stop(&self) {
        self.send(Command::Stop);
        self.0.tenancy.ledger.update(|| self.jobs(), true);
        self.0.jobs.lock().clear();
        self.0.packages.close();
    }

    /// False once another JobManager may have taken over.
    pub fn leads(&self) -> bool {
        self.0.fence.check().is_ok()
    }

    pub fn mode(&self) -> Mode {
        self.0.options.mode
    }

    pub fn config(&self) -> &Config {
        &self.0.options.config
    }

    /// With no job's restrictions.
    pub fn storage(&self) -> &Storage {
        &self.0.options.storage
    }

    pub(crate) fn tenancy(&self) -> &Tenancy {
        &self.0.tenancy
    }

    pub(crate) async fn stopped(&self) {
        self.0.commands.closed().await;
    }

    pub(crate) fn quota(&self, tenant: &Tenant) -> Quota {
        tenant.as_ref().and_then(|tenant| self.0.quotas.lock().get(tenant).copied()).unwrap_or_default()
    }

    /// Whether the job has a JobMaster that is not ending.
    pub(crate) async fn is_active(&self, job: JobId) -> bool {
        let (asker, answer) = oneshot::channel();
        self.send(Command::IsActive(job, asker));
        answer.await.unwrap_or(false)
    }

    pub(crate) fn hold(&self, record: &Record) -> Hold {
        self.0.packages.hold(&record.package)
    }

    pub(crate) fn records(&self) -> &Documents {
        &self.0.records
    }

    pub(crate) fn latest(&self) -> &Latest {
        &self.0.latest
    }

    pub(crate) fn send(&self, command: Command) {
        // If the shell has gone, a job's reports and a TaskManager's link close, which tells their ends.
        _ = self.0.commands.send(command);
    }
}

fn console_of(log: Arc<Log>) -> Console {
    Arc::new(move |stream, lines| {
        let stream = if stream == Stream::Stdout { LogStream::Stdout } else { LogStream::Stderr };
        log.append(stream, String::from_utf8_lossy(lines).into_owned());
    })
}
