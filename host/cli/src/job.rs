//! What `run` and `plan` share: from a path to a package, and a JobManager for it.

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result};
use tidemill_config::Config;
use tidemill_jobmanager::{Code, JobManager, Mode, Options, Submit};
use tidemill_sandbox::{Compiler, Console, Sandbox};
use tokio::runtime::{Builder, Handle, Runtime};

use crate::args::{COMPILE, JobArgs};
use crate::terminal::note;

pub struct Loaded {
    pub manager: JobManager,
    pub submit: Submit,
    pub sandbox: Sandbox,
    pub runtime: Runtime,
}

/// Tasks have threads of their own. This one carries only control messages, timers and requests to storage.
pub fn runtime() -> Result<Runtime> {
    Ok(Builder::new_multi_thread().worker_threads(1).thread_name("control").enable_all().build()?)
}

pub fn sandbox(config: &Config, runtime: &Handle) -> Result<Sandbox> {
    let compiler = Compiler { program: env::current_exe()?, args: vec![COMPILE.into()] };
    Ok(Sandbox::new(tidemill_build::cache_dir()?.join("compiled"), compiler, config.sandbox, runtime.clone())?)
}

/// Builds the job if need be.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let built = tidemill_build::build(path)?;
    fs::read(&built).with_context(|| format!("cannot read {}", built.display()))
}

/// Builds and compiles the job as needed.
pub fn load(job: &JobArgs, console: Console) -> Result<Loaded> {
    let (config, path, runtime) = (job.config()?, job.path(), runtime()?);
    let (component, sandbox, name) = (read(path)?, sandbox(&config, runtime.handle())?, package_name(path));
    let on_compile = || note(format_args!("Compiling {name} to machine code, which is kept for the next run"));
    let package = sandbox.load(&component, &on_compile).with_context(|| format!("cannot load {}", path.display()))?;

    let storage = config.storage(runtime.handle());
    let options = Options { mode: Mode::Embedded, config, sandbox: sandbox.clone(), storage, console: Some(console) };
    let (code, args) = (Code::loaded(package, name), job.args().to_vec());
    let submit = Submit { code, args, settings: <_>::default(), tenant: None, job_id: None, is_attached: false };
    Ok(Loaded { manager: JobManager::open(options)?, submit, sandbox, runtime })
}

pub fn package_name(path: &Path) -> String {
    // `.` has no name of its own.
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let name = if path.is_dir() { path.file_name() } else { path.file_stem() };
    name.map_or_else(|| "job".to_owned(), |name| name.to_string_lossy().into_owned())
}
