//! The arguments of the commands that may speak to a cluster.

use anyhow::Result;
use clap::Args;
use tidemill_config::Settings;
use tidemill_protocol::JobId;

use super::{ConfigArgs, JobArgs, parallelism};

#[derive(Args)]
pub struct Cluster {
    /// The cluster's REST API, or several with commas [default: rest.address, or else localhost:8081, but run and plan need no cluster]
    #[arg(short = 'm', long, value_name = "HOST:PORT")]
    pub jobmanager: Option<String>,
}

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Report in JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Server {
    #[command(flatten)]
    pub cluster: Cluster,
    #[command(flatten)]
    pub config: ConfigArgs,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Target {
    #[command(flatten)]
    pub server: Server,
    /// The job, as `tidemill list` shows it
    pub job_id: JobId,
}

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub cluster: Cluster,
    /// Print the job's id once the cluster has accepted it, and return
    #[arg(short, long)]
    pub detached: bool,
    /// Let Ctrl-C cancel a job on a cluster, which would otherwise go on. Also -sae
    #[arg(long, alias = "shutdownOnAttachedExit", conflicts_with = "detached")]
    pub shutdown_on_attached_exit: bool,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten)]
    pub job: JobArgs,
}

#[derive(Args)]
pub struct ListArgs {
    #[command(flatten)]
    pub server: Server,
    /// Show only the jobs that have started
    #[arg(short, long)]
    pub running: bool,
    /// Show only the jobs that wait to start
    #[arg(short, long)]
    pub scheduled: bool,
    /// Show the jobs that have ended too
    #[arg(short, long)]
    pub all: bool,
}

#[derive(Args)]
pub struct SavepointOptions {
    /// Print the id of the request, and do not wait for the savepoint
    #[arg(long)]
    pub detached: bool,
    /// Flink's flag. It changes nothing: there is one format, which both backends read
    #[arg(long = "type", value_name = "FORMAT", value_parser = ["canonical", "native"])]
    _format: Option<String>,
}

#[derive(Args)]
pub struct SavepointArgs {
    #[command(flatten)]
    pub server: Server,
    /// The job, as `tidemill list` shows it
    #[arg(required_unless_present = "dispose")]
    pub job_id: Option<JobId>,
    /// Where to make the savepoint's folder [default: the job's execution.checkpointing.savepoint-dir]
    pub dir: Option<String>,
    /// Delete this savepoint. Unless a cluster is named, none is needed
    #[arg(short, long, value_name = "PATH", conflicts_with_all = ["job_id", "detached"])]
    pub dispose: Option<String>,
    #[command(flatten)]
    pub options: SavepointOptions,
}

#[derive(Args)]
pub struct StopArgs {
    #[command(flatten)]
    pub target: Target,
    /// Where to make the savepoint's folder [default: the job's execution.checkpointing.savepoint-dir]
    #[arg(short = 'p', long, alias = "savepointPath", value_name = "DIR")]
    pub savepoint_path: Option<String>,
    /// First fire all windows and event-time timers, as at the end of the input
    #[arg(short, long)]
    pub drain: bool,
    #[command(flatten)]
    pub options: SavepointOptions,
}

#[derive(Args)]
pub struct CancelArgs {
    #[command(flatten)]
    pub target: Target,
    /// Do what `stop -p DIR` does
    #[arg(short = 's', long, alias = "withSavepoint", value_name = "DIR")]
    pub with_savepoint: Option<Option<String>>,
}

#[derive(Args)]
pub struct UpgradeArgs {
    #[command(flatten)]
    pub target: Target,
    /// Where to make the savepoint's folder [default: the job's execution.checkpointing.savepoint-dir]
    #[arg(long, value_name = "DIR")]
    pub savepoint_path: Option<String>,
    /// The parallelism of operators that state none [default: the running job's]
    #[arg(short, long, value_name = "N", value_parser = parallelism())]
    parallelism: Option<u32>,
    /// Drop the state that the new package has no place for
    #[arg(short = 'n', long, alias = "allowNonRestoredState")]
    allow_non_restored_state: bool,
    /// Without ARGS, give the new package none, and not the running job's
    #[arg(long)]
    pub no_args: bool,
    /// A .wasm file, a project's folder or a source file. All that follows it is the job's
    #[arg(value_name = "JOB", required = true, trailing_var_arg = true)]
    pub job_and_args: Vec<String>,
}

impl UpgradeArgs {
    pub fn settings(&self) -> Result<Settings> {
        self.target.server.config.with_flags(self.parallelism, None, self.allow_non_restored_state)
    }
}
