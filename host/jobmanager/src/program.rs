//! From a package to the jobs that its `main` defines.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tidemill_graph::plan::Plan;
use tidemill_graph::{JobGraph, PlanError, PlanOptions};
use tidemill_protocol::JobSpec;
use tidemill_sandbox::{Console, Package, Planned};
use tidemill_state::BackendKind;

use crate::replace;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Sandbox(#[from] tidemill_sandbox::Error),
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error("operator '{operator}' cannot start: {cause}")]
    Connector { operator: String, cause: tidemill_connectors::Error },
    /// A `pipeline.replace-*` key does not name exactly one operator.
    #[error("{0}")]
    Replace(String),
    #[error(transparent)]
    Snapshot(#[from] tidemill_snapshot::Error),
    #[error(transparent)]
    Storage(#[from] tidemill_storage::Error),
    #[error(transparent)]
    State(#[from] tidemill_state::Error),
    #[error("cannot keep checkpoints in {folder}: {cause}")]
    CheckpointFolder { folder: String, cause: std::io::Error },
    #[error("the job whose checkpoints are in {0} is still running. Stop it first, or start a copy from a savepoint")]
    StillRunning(String),
    #[error("the latest checkpoint, {0}, is gone, and an earlier one would repeat output that has been published")]
    CheckpointGone(String),
    #[error("a snapshot holds the state of one job, and this package has {0}. Run it so that it defines only that job")]
    SeveralJobs(usize),
    #[error("cannot start a thread for the job: {0}")]
    Thread(std::io::Error),
}

/// What the submitter decides about a package's jobs.
#[derive(Clone, Debug)]
pub struct JobOptions {
    pub args: Vec<String>,
    /// The name of a job that has none.
    pub package_name: String,
    /// Replaces a job's own name.
    pub name: Option<String>,
    pub plan: PlanOptions,
    pub batch_records: u32,
    pub buffer_timeout: Duration,
    pub backend: BackendKind,
    /// From an operator's id or name to the JSON Lines file that it reads instead.
    pub replaced_sources: BTreeMap<String, String>,
    /// From an operator's id or name to the folder that it writes instead.
    pub replaced_sinks: BTreeMap<String, String>,
}

/// What came of running `main`.
pub enum Main {
    /// The text that the arguments asked for.
    Help(String),
    Program(Program),
}

/// A package and its planned jobs.
pub struct Program {
    pub(crate) package: Package,
    pub jobs: Vec<Arc<JobSpec>>,
}

impl Main {
    /// Runs `main` in a sandbox and plans its jobs, without a look at their input or output. Blocks.
    pub fn run(package: Package, options: &JobOptions, console: Console) -> Result<Self, Error> {
        options.backend.check_available()?;
        let text: Arc<str> = match package.plan(&options.args, console)? {
            Planned::Help(text) => return Ok(Self::Help(text)),
            Planned::Plan(text) => text.into(),
        };
        let mut plan = Plan::parse(&text)?;
        replace::sources(&mut plan, &options.replaced_sources)?;
        replace::sinks(&mut plan, &options.replaced_sinks)?;

        let (mut jobs, several) = (Vec::new(), plan.jobs.len() > 1);
        for (place, job) in plan.jobs.into_iter().enumerate() {
            let shared_name = |name: &str| if several { format!("{name}-{}", place + 1) } else { name.to_owned() };
            let name = options.name.as_deref().map(shared_name).or_else(|| job.name.clone());
            jobs.push(Arc::new(JobSpec {
                name: name.unwrap_or_else(|| shared_name(&options.package_name)),
                package: package.id().0,
                args: options.args.clone(),
                plan: text.clone(),
                place,
                graph: Arc::new(JobGraph::new(job, &options.plan)?),
                batch_records: options.batch_records,
                buffer_timeout: options.buffer_timeout,
                backend: options.backend,
            }));
        }
        Ok(Self::Program(Program { package, jobs }))
    }
}

impl Program {
    /// The job that a snapshot can be restored into.
    pub fn only_job(&self) -> Result<&JobSpec, Error> {
        match &self.jobs[..] {
            [job] => Ok(job),
            jobs => Err(Error::SeveralJobs(jobs.len())),
        }
    }
}
