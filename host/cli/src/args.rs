//! The command line.

mod cluster;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::builder::RangedI64ValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};
use tidemill_build::Language;
use tidemill_config::{Config, Settings};
use tidemill_graph::MAX_PARALLELISM;

use crate::inspect::InspectArgs;
pub use cluster::*;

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
    Run(RunArgs),
    /// Show a job's chains, edges, subtasks and slots, without running it
    #[command(override_usage = "tidemill plan [OPTIONS] <JOB> [ARGS]...")]
    Plan {
        #[command(flatten)]
        cluster: Cluster,
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        job: JobArgs,
    },
    /// List jobs, and why they wait
    List(ListArgs),
    /// Show what a job has printed
    Logs {
        #[command(flatten)]
        target: Target,
        /// Go on until the job has ended
        #[arg(short, long)]
        follow: bool,
    },
    /// Take a savepoint of a running job, or delete one
    #[command(override_usage = "tidemill savepoint [OPTIONS] <JOB_ID> [DIR]\n       tidemill savepoint -d <PATH>")]
    Savepoint(SavepointArgs),
    /// Take a checkpoint of a running job now
    Checkpoint {
        #[command(flatten)]
        target: Target,
        /// Flink's flag. It changes nothing: a checkpoint may always share files with earlier ones
        #[arg(long)]
        full: bool,
    },
    /// End a job with a savepoint, and publish its output up to there
    Stop(StopArgs),
    /// End a job at once, without a savepoint
    Cancel(CancelArgs),
    /// Give a running job another parallelism. It keeps its id and its state
    Rescale {
        #[command(flatten)]
        target: Target,
        /// The parallelism of operators that state none
        #[arg(short, long, value_name = "N", value_parser = parallelism())]
        parallelism: u32,
    },
    /// Replace a running job with another package, which takes over its state
    #[command(override_usage = "tidemill upgrade [OPTIONS] <JOB_ID> <JOB> [ARGS]...")]
    Upgrade(UpgradeArgs),
    /// Show what a savepoint or checkpoint holds
    Inspect(InspectArgs),
    /// Manage the tenants of a cluster: their tokens, quotas and grants
    Tenant(crate::tenant::TenantArgs),
    /// Show the CPU time, memory and bytes that tenants have used
    Usage(Server),
    /// Start the JobManager of a session cluster
    Jobmanager(ConfigArgs),
    /// Start a TaskManager, which offers its slots to a JobManager
    Taskmanager(ConfigArgs),
    /// Start a session cluster in one process: a JobManager and a TaskManager
    Cluster(ConfigArgs),
    /// Start a JobManager that runs one package, and ends with its jobs
    #[command(override_usage = "tidemill application [OPTIONS] <JOB> [ARGS]...")]
    Application(JobArgs),
    /// Start or stop a cluster on Kubernetes
    #[command(subcommand)]
    Kubernetes(crate::kubernetes::KubernetesCommand),
    /// Start or stop a cluster on YARN
    #[command(subcommand)]
    Yarn(crate::yarn::YarnCommand),
    /// Print the script that lets a shell complete these commands
    Completions { shell: clap_complete::Shell },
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

    pub fn read(&self) -> Result<Settings> {
        tidemill_config::read(self.file.as_deref(), &self.definitions)
    }

    /// With what a job's own flags say on top.
    fn with_flags(&self, parallelism: Option<u32>, from: Option<String>, drops_state: bool) -> Result<Settings> {
        let flags = [
            ("parallelism.default", parallelism.map(|it| it.to_string())),
            ("execution.state-recovery.path", from),
            ("execution.state-recovery.ignore-unclaimed-state", drops_state.then(|| "true".into())),
        ];
        let mut settings = self.read()?;
        settings.extend(flags.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
        Ok(settings)
    }
}

#[derive(Args)]
pub struct JobArgs {
    /// The parallelism of operators that state none [default: the number of cores, or on a cluster 1]
    #[arg(short, long, value_name = "N", value_parser = parallelism())]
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

    pub fn settings(&self) -> Result<Settings> {
        self.config.with_flags(self.parallelism, self.from_savepoint.clone(), self.allow_non_restored_state)
    }
}

fn parallelism() -> RangedI64ValueParser<u32> {
    value_parser!(u32).range(1..=i64::from(MAX_PARALLELISM))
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
