//! What `run` and `plan` share: from a path to planned jobs.

use std::num::NonZero;
use std::path::Path;
use std::{env, fs, thread};

use anyhow::{Context, Result};
use tidemill_graph::{DEFAULT_MAX_PARALLELISM, PlanOptions};
use tidemill_jobmanager::{JobOptions, Main, Program, Restore};
use tidemill_sandbox::{Compiler, Console, Sandbox};
use tidemill_storage::Storage;
use tokio::runtime::{Builder, Runtime};

use crate::args::{COMPILE, JobArgs};
use crate::config::Config;
use crate::terminal::{self, note};

pub struct Loaded {
    pub program: Program,
    pub config: Config,
    pub sandbox: Sandbox,
    pub storage: Storage,
    pub restore: Option<Restore>,
    pub runtime: Runtime,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Run,
    /// Claims nothing, so the job may be running.
    Look,
}

/// Tasks have threads of their own. This one carries only control messages, timers and requests to storage.
pub fn runtime() -> Result<Runtime> {
    Ok(Builder::new_multi_thread().worker_threads(1).thread_name("control").enable_all().build()?)
}

/// Builds and compiles the job as needed, and runs its `main`. `None` if that gave help, which has been printed.
pub fn load(job: &JobArgs, purpose: Purpose, console: Console) -> Result<Option<Loaded>> {
    let (config, path) = (job.config()?, job.path());
    let built = tidemill_build::build(path)?;
    let component = fs::read(&built).with_context(|| format!("cannot read {}", built.display()))?;

    let runtime = runtime()?;
    let storage = config.storage(&runtime);
    let own_dir = config.checkpoint_dir.as_deref().filter(|_| purpose == Purpose::Run);
    let find = |location| Restore::find(&storage, location, job.allow_non_restored_state, own_dir);
    let restore = job.from_savepoint.as_deref().map(find).transpose()?;
    let restored_groups = restore.as_ref().map(|it| it.snapshot.metadata.max_parallelism);

    let compiler = Compiler { program: env::current_exe()?, args: vec![COMPILE.into()] };
    let sandbox = Sandbox::new(tidemill_build::cache_dir()?.join("compiled"), compiler, runtime.handle().clone())?;
    let package_name = package_name(path);
    let on_compile = || note(format_args!("Compiling {package_name} to machine code, which is kept for the next run"));
    let package = sandbox.load(&component, &on_compile).with_context(|| format!("cannot load {}", path.display()))?;

    let options = JobOptions {
        args: job.args().to_vec(),
        package_name,
        name: config.name.clone(),
        plan: PlanOptions {
            parallelism: config.parallelism,
            cores: thread::available_parallelism().map_or(1, NonZero::get).try_into()?,
            max_parallelism: config.max_parallelism.or(restored_groups).unwrap_or(DEFAULT_MAX_PARALLELISM),
            chaining: config.chaining,
            combiner: config.combiner,
        },
        batch_records: config.batch_size,
        buffer_timeout: config.buffer_timeout,
        backend: config.backend,
        replaced_sources: config.replaced_sources.clone(),
        replaced_sinks: config.replaced_sinks.clone(),
    };
    match Main::run(package, &options, console)? {
        Main::Help(text) => terminal::print(&format!("{}\n", text.trim_end())).map(|()| None),
        Main::Program(program) => Ok(Some(Loaded { program, config, sandbox, storage, restore, runtime })),
    }
}

fn package_name(path: &Path) -> String {
    // `.` has no name of its own.
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let name = if path.is_dir() { path.file_name() } else { path.file_stem() };
    name.map_or_else(|| "job".to_owned(), |name| name.to_string_lossy().into_owned())
}
