//! Gives each submission a JobManager and a TaskManager in this process, for as long as its jobs last.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tidemill_config::Config;
use tidemill_jobmanager::rest::{self, JobProgress, Plans, Port, Server};
use tidemill_jobmanager::{Code, JobHandle, JobManager, JobStatus, Mode, Options, Submit, Upgrade};
use tidemill_protocol::JobId;
use tidemill_sandbox::{Compiler, Console, Sandbox};
use tidemill_taskmanager::TaskManager;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::CancellationToken;

use crate::job::Place;
use crate::{COMPILE_ARGUMENT, Error, ErrorKind, Job, Package, Plan, Result, Run, Submitted, Summary, Upgraded};

#[derive(Default)]
pub struct Hooks {
    pub console: Option<Console>,
    pub on_compile: Option<OnCompile>,
}

type OnCompile = Box<dyn Fn(&str) + Send + Sync>;

pub struct Embedded {
    config: Config,
    sandbox: Sandbox,
    hooks: Hooks,
    runtime: Handle,
    jobs: Arc<Mutex<Jobs>>,
    /// Each ends with a submission's JobManager.
    keepers: Mutex<Vec<JoinHandle<()>>>,
    closed: CancellationToken,
}

#[derive(Default)]
struct Jobs {
    managers: Vec<JobManager>,
    /// Of the JobManagers that have stopped, oldest first.
    ended: Vec<JobHandle>,
}

/// Tasks have threads of their own. This one carries only control messages, timers and requests to storage. It is
/// never shut down, which would wait for storage that hangs, or pull it from under threads that still use it.
fn runtime() -> Result<&'static Handle> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).thread_name("control").enable_all().build());
    RUNTIME.as_ref().map(Runtime::handle).map_err(Error::internal)
}

impl Embedded {
    pub fn new(config: Config, compiler: PathBuf, hooks: Hooks) -> Result<Self> {
        let (runtime, cache) = (runtime()?.clone(), tidemill_build::cache_dir().map_err(Error::invalid)?);
        let compiler = Compiler { program: compiler, args: vec![COMPILE_ARGUMENT.into()] };
        let sandbox = Sandbox::new(cache.join("compiled"), compiler, config.sandbox, runtime.clone());
        let closed = CancellationToken::new();
        Ok(Self { config, sandbox, hooks, runtime, jobs: <_>::default(), keepers: <_>::default(), closed })
    }

    pub async fn submit(self: &Arc<Self>, run: Run) -> Result<Submitted> {
        let submitted = self.blocking(|this| this.start(run)).await?;
        for job in &submitted.jobs {
            let Place::Embedded(_, job) = &job.place else { continue };
            let mut reports = job.reports();
            self.while_open(async { _ = reports.wait_for(|it| it.status != JobStatus::WaitingForSlots).await }).await?;
        }
        Ok(submitted)
    }

    fn start(self: &Arc<Self>, run: Run) -> Result<Submitted> {
        let (submit, config) = (self.load(run)?, &self.config);
        let port = config.rest_port.map(|port| self.bind(port)).transpose()?;
        let address = port.as_ref().map(Port::address).transpose().map_err(Error::internal)?;
        let rest_url = address.map(|address| format!("{}://{address}", config.security.rest.scheme()));
        let manager = self.manager()?;
        let handles = match manager.submit(&submit).inspect_err(|_| manager.stop()).map_err(Error::of_manager)? {
            tidemill_jobmanager::Submitted::Jobs(handles) => handles,
            tidemill_jobmanager::Submitted::Help(text) => {
                manager.stop();
                return Ok(Submitted { jobs: Vec::new(), help: Some(text), rest_url: None });
            }
        };

        let needed: u32 = handles.iter().map(|job| job.report().spec.graph.slots()).sum();
        let options = tidemill_taskmanager::Options {
            config: config.clone(),
            slots: needed.max(config.slots.unwrap_or(0)) as usize,
            sandbox: self.sandbox.clone(),
            storage: manager.storage().clone(),
            console: self.hooks.console.clone(),
        };
        let (worker, server) = (TaskManager::new(options, String::new()), port.map(|it| it.serve(manager.clone())));
        self.jobs.lock().managers.push(manager.clone());
        let keeper = self.runtime.spawn(keep(manager, worker, server, self.jobs.clone(), self.closed.clone()));
        let mut keepers = self.keepers.lock();
        keepers.retain(|keeper| !keeper.is_finished());
        keepers.push(keeper);
        let jobs = handles.into_iter().map(|job| self.wrap(job, submit.is_attached)).collect();
        Ok(Submitted { jobs, help: None, rest_url })
    }

    fn bind(&self, port: u16) -> Result<Port> {
        let config = &self.config;
        config.check_listener(tidemill_config::Listener::Rest).map_err(Error::invalid)?;
        let bound = self.runtime.block_on(Port::bind(&config.rest_bind_address, port));
        bound.map_err(|error| Error::failed(format!("cannot serve on rest.port {port}: {error}")))
    }

    pub async fn plan(self: &Arc<Self>, run: Run) -> Result<Plan> {
        self.blocking(|this| {
            let (submit, manager) = (this.load(run)?, this.manager()?);
            let preview = manager.preview(&submit);
            manager.stop();
            convert(Plans::from(preview.map_err(Error::of_manager)?))
        })
        .await
    }

    pub async fn upgrade(
        self: &Arc<Self>,
        job: &JobHandle,
        run: Run,
        savepoint_dir: Option<String>,
    ) -> Result<Upgraded> {
        let Run { package, args, settings, .. } = run;
        let upgrade =
            Upgrade { code: self.blocking(|this| this.compile(package)).await?, args, settings, savepoint_dir };
        let upgraded = to_its_end(job, |job| async move { job.upgrade(upgrade).await.map_err(Error::failed) }).await?;
        Ok(Upgraded { job: self.wrap(upgraded.job, false), savepoint: upgraded.savepoint })
    }

    pub fn list(&self) -> Result<Vec<Summary>> {
        self.handles().iter().map(|job| convert(JobProgress::of(job))).collect()
    }

    pub fn job(self: &Arc<Self>, id: JobId) -> Result<Job> {
        let job = self.handles().into_iter().rfind(|job| job.id() == id).map(|job| self.wrap(job, false));
        job.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no job {id}")))
    }

    pub async fn dispose(self: &Arc<Self>, location: String) -> Result<()> {
        let storage = self.config.storage(&self.runtime);
        self.blocking(move |_| rest::dispose_savepoint(&storage, &location).map_err(Error::failed)).await
    }

    pub async fn close(&self) {
        self.closed.cancel();
        let keepers = std::mem::take(&mut *self.keepers.lock());
        for keeper in keepers {
            _ = keeper.await;
        }
    }

    /// For what would wait for ever on a JobManager that has stopped.
    pub async fn while_open<T>(&self, wait: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            done = wait => Ok(done),
            () = self.closed.cancelled() => Err(Error::new(ErrorKind::Unreachable, "the client has been closed")),
        }
    }

    fn handles(&self) -> Vec<JobHandle> {
        let jobs = self.jobs.lock();
        let mut all = Vec::from_iter(jobs.ended.iter().cloned().chain(jobs.managers.iter().flat_map(JobManager::jobs)));
        all.sort_by_key(JobHandle::submitted);
        all
    }

    fn wrap(self: &Arc<Self>, job: JobHandle, is_attached: bool) -> Job {
        Job::new(job.id(), Place::Embedded(self.clone(), job), is_attached)
    }

    fn manager(&self) -> Result<JobManager> {
        let (config, sandbox, storage) =
            (self.config.clone(), self.sandbox.clone(), self.config.storage(&self.runtime));
        let options = Options { mode: Mode::Embedded, config, sandbox, storage, console: self.hooks.console.clone() };
        JobManager::open(options, None).map_err(Error::of_manager)
    }

    fn load(&self, Run { package, args, settings, is_attached }: Run) -> Result<Submit> {
        let (code, args) = (self.compile(package)?, args.unwrap_or_default());
        Ok(Submit { code, args, settings, tenant: None, job_id: None, is_attached })
    }

    fn compile(&self, Package { name, component }: Package) -> Result<Code> {
        let loaded = self.sandbox.load(&component, &|| self.hooks.on_compile.iter().for_each(|tell| tell(&name)));
        Ok(Code::loaded(loaded.map_err(|error| Error::invalid(format!("cannot load {name}.wasm: {error}")))?, name))
    }

    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        let done = self.while_open(async { self.runtime.spawn_blocking(move || work(&this)).await });
        done.await?.map_err(Error::internal)?
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        self.closed.cancel();
    }
}

/// Runs the TaskManager until the JobManager's jobs have ended or the client is closed, and then stops both.
async fn keep(
    manager: JobManager,
    worker: TaskManager,
    server: Option<Server>,
    jobs: Arc<Mutex<Jobs>>,
    closed: CancellationToken,
) {
    let (mut working, joined) = (JoinSet::new(), manager.clone());
    let worker = Arc::new(worker);
    let drained = worker.clone();
    working.spawn(async move { worker.join_beside(|link| joined.connect(link), joined.fetch()).await });
    closed.run_until_cancelled(all_ended(&manager)).await;
    for job in manager.jobs() {
        _ = job.cancel().await;
    }
    if let Some(server) = server {
        server.close().await;
    }
    drained.drain();
    working.detach_all();

    let mut jobs = jobs.lock();
    jobs.managers.retain(|other| !std::ptr::eq(other.config(), manager.config()));
    jobs.ended.extend(manager.jobs());
    let forgotten = jobs.ended.len().saturating_sub(manager.config().remembered_jobs as usize);
    jobs.ended.drain(..forgotten);
    manager.stop();
}

async fn all_ended(manager: &JobManager) {
    let mut seen = 0;
    // An upgrade replaces a job with another.
    while let Some(job) = manager.jobs().get(seen).cloned() {
        job.ended().await;
        job.settled().await;
        seen += 1;
    }
}

/// For work that must go on if its future is dropped.
pub async fn to_its_end<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
    job: &JobHandle,
    work: impl FnOnce(JobHandle) -> F,
) -> Result<T> {
    runtime()?.spawn(work(job.clone())).await.map_err(Error::internal)?
}

/// From a shape of the REST API, so that an embedded job is described just as one on a cluster is.
pub fn convert<T: DeserializeOwned>(shape: impl Serialize) -> Result<T> {
    serde_json::to_value(shape).and_then(serde_json::from_value).map_err(Error::internal)
}
