//! The command line.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};
use tidemill_build::Language;
use tidemill_config::Config;
use tidemill_graph::MAX_PARALLELISM;
use tidemill_protocol::JobId;

use crate::inspect::InspectArgs;

pub const COMPILE: &str = "compile-component";

/// A stream processor whose jobs are WebAssembly components
#[derive(Parser)]
#[command(name = "tidemill", version, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Start a project: a working job with a test
    New {
        /// The folder to create
        dir: PathBuf,
        /// The job's language
        #[arg(long)]
        lang: Lang,
    },
    /// Build a job into one .wasm file, and print its path
    Build {
        /// The project's folder, or a single source file
        dir: PathBuf,
        /// Copy the result to this file
        #[arg(short, long, value_name = "FILE.wasm")]
        output: Option<PathBuf>,
    },
    /// Run a job, building it first if need be
    #[command(override_usage = "tidemill run [OPTIONS] <JOB> [ARGS]...")]
    Run {
        /// Submit it to the cluster with this REST address
        #[arg(short = 'm', long, value_name = "HOST:PORT")]
        jobmanager: Option<String>,
        /// Return once the cluster has accepted it
        #[arg(short, long, requires = "jobmanager")]
        detached: bool,
        #[command(flatten)]
        job: JobArgs,
    },
    /// Give a running job another parallelism
    Rescale {
        #[command(flatten)]
        target: Target,
        #[arg(short, long, value_name = "N")]
        parallelism: u32,
    },
    /// Show what a job has printed
    Logs {
        #[command(flatten)]
        target: Target,
        #[arg(short, long)]
        follow: bool,
    },
    /// Show a job's chains, edges, subtasks and slots, without running it
    #[command(override_usage = "tidemill plan [OPTIONS] <JOB> [ARGS]...")]
    Plan {
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        job: JobArgs,
    },
    /// List the jobs of a run that has rest.port set
    List {
        #[command(flatten)]
        server: Server,
        /// Leave out the jobs that have not started
        #[arg(short, long)]
        running: bool,
        /// Show the jobs that have ended too
        #[arg(short, long)]
        all: bool,
    },
    /// Take a savepoint of a running job, or delete one
    #[command(override_usage = "tidemill savepoint -m <HOST:PORT> <JOB_ID> [DIR]\n       tidemill savepoint -d <PATH>")]
    Savepoint {
        /// The address of the REST API
        #[arg(short = 'm', long, value_name = "HOST:PORT", required_unless_present = "dispose")]
        jobmanager: Option<String>,
        /// The job, as `tidemill list` shows it
        #[arg(required_unless_present = "dispose")]
        job_id: Option<JobId>,
        /// Where to make the savepoint's folder [default: the job's execution.checkpointing.savepoint-dir]
        dir: Option<String>,
        /// Delete this savepoint. No job needs to be running
        #[arg(short, long, value_name = "PATH", conflicts_with = "job_id")]
        dispose: Option<String>,
        #[command(flatten)]
        config: ConfigArgs,
    },
    /// Take a checkpoint of a running job now
    Checkpoint(Target),
    /// End a job with a savepoint, and publish its output up to there
    Stop {
        #[command(flatten)]
        target: Target,
        /// Where to make the savepoint's folder [default: the job's execution.checkpointing.savepoint-dir]
        #[arg(short = 'p', long, alias = "savepointPath", value_name = "DIR")]
        savepoint_path: Option<String>,
        /// First fire all windows and event-time timers, as at the end of the input
        #[arg(short, long)]
        drain: bool,
    },
    /// End a job at once, without a savepoint
    Cancel(Target),
    /// Show what a savepoint or checkpoint holds
    Inspect(InspectArgs),
    /// Manage the tenants of a cluster: their tokens, quotas and grants
    Tenant(crate::tenant::TenantArgs),
    /// Start the JobManager of a session cluster
    Jobmanager(ConfigArgs),
    /// Start a TaskManager, which offers its slots to a JobManager
    Taskmanager(ConfigArgs),
    /// Start a session cluster in one process: a JobManager and a TaskManager
    Cluster(ConfigArgs),
    /// Start a JobManager that runs one package, and ends with its jobs
    #[command(override_usage = "tidemill application [OPTIONS] <JOB> [ARGS]...")]
    Application(JobArgs),
    #[command(name = COMPILE, hide = true)]
    Compile,
}

#[derive(Args)]
pub struct Server {
    /// The address of the REST API
    #[arg(short = 'm', long, value_name = "HOST:PORT")]
    pub jobmanager: String,
}

#[derive(Args)]
pub struct Target {
    #[command(flatten)]
    pub server: Server,
    /// The job, as `tidemill list` shows it
    pub job_id: JobId,
}

#[derive(Args)]
pub struct ConfigArgs {
    /// Set a configuration key
    #[arg(short = 'D', value_name = "KEY=VALUE")]
    pub definitions: Vec<String>,
    /// Read configuration keys from a YAML file
    #[arg(long = "config", value_name = "FILE")]
    pub file: Option<PathBuf>,
}

impl ConfigArgs {
    pub fn load(&self) -> Result<Config> {
        Config::load(self.file.as_deref(), &self.definitions)
    }
}

#[derive(Args)]
pub struct JobArgs {
    /// The parallelism of operators that state none [default: the number of cores]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_PARALLELISM)))]
    pub parallelism: Option<u32>,
    /// Start from a savepoint, a checkpoint, or the latest checkpoint in a folder
    #[arg(short = 's', long, alias = "fromSavepoint", value_name = "PATH")]
    pub from_savepoint: Option<String>,
    /// Drop the saved state that the job has no place for
    #[arg(short = 'n', long, alias = "allowNonRestoredState", requires = "from_savepoint")]
    pub allow_non_restored_state: bool,
    #[command(flatten)]
    pub config: ConfigArgs,
    /// A .wasm file, a project's folder or a source file. All that follows it is the job's, --help too
    // One list, since only then does clap leave alone the flags that come right after JOB.
    #[arg(value_name = "JOB", required = true, trailing_var_arg = true)]
    pub job_and_args: Vec<String>,
}

impl JobArgs {
    pub fn path(&self) -> &Path {
        Path::new(&self.job_and_args[0])
    }

    pub fn args(&self) -> &[String] {
        &self.job_and_args[1..]
    }

    pub fn config(&self) -> Result<Config> {
        Config::new(self.settings()?)
    }

    pub fn settings(&self) -> Result<tidemill_config::Settings> {
        let flags = [
            ("parallelism.default", self.parallelism.map(|it| it.to_string())),
            ("execution.state-recovery.path", self.from_savepoint.clone()),
            ("execution.state-recovery.ignore-unclaimed-state", self.allow_non_restored_state.then(|| "true".into())),
        ];
        let mut settings = tidemill_config::read(self.config.file.as_deref(), &self.config.definitions)?;
        settings.extend(flags.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
        Ok(settings)
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Lang {
    Rust,
    Python,
    Ts,
}

impl From<Lang> for Language {
    fn from(lang: Lang) -> Self {
        match lang {
            Lang::Rust => Self::Rust,
            Lang::Python => Self::Python,
            Lang::Ts => Self::TypeScript,
        }
    }
}
