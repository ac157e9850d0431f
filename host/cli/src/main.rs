//! The `tidemill` command.

mod args;
mod client;
mod control;
mod inspect;
mod job;
mod plan;
mod progress;
mod resume;
mod run;
mod serve;
mod signals;
mod tenant;
mod terminal;

use std::fs;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

use args::{Cli, Command, Server, Target};
use client::Client;
use terminal::{OutputClosed, note};

const FAILED: u8 = 1;
/// The statuses that a shell gives a process that SIGINT, SIGPIPE or SIGTERM has ended.
const INTERRUPTED: u8 = 130;
const OUTPUT_CLOSED: u8 = 141;
const TERMINATED: u8 = 143;

fn main() -> ExitCode {
    match execute(Cli::parse().command) {
        Ok(code) => code,
        Err(error) if error.is::<OutputClosed>() => OUTPUT_CLOSED.into(),
        Err(error) => {
            note(format_args!("error: {error:#}"));
            FAILED.into()
        }
    }
}

fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run { jobmanager: None, job, .. } => return run::run(&job),
        Command::Run { jobmanager: Some(jobmanager), detached, job } => {
            control::run(&Server { jobmanager }, &job, detached)?
        }
        Command::Rescale { target, parallelism } => control::rescale(&target, parallelism)?,
        Command::Logs { target, follow } => {
            control::logs(&Client::new(&target.server)?, &target.job_id.to_string(), follow, false)?
        }
        Command::Jobmanager(config) => return serve::job_manager(config.load()?),
        Command::Taskmanager(config) => return serve::task_manager(config.load()?),
        Command::Cluster(config) => return serve::cluster(config.load()?),
        Command::Application(job) => return serve::application(&job),
        Command::Plan { json, job } => plan::show(&job, json)?,
        Command::List { server, running, all } => control::list(&server, running, all)?,
        Command::Savepoint { dispose: Some(path), config, .. } => control::dispose(&path, &config)?,
        Command::Savepoint { jobmanager, job_id, dir, .. } => {
            let (jobmanager, job_id) = jobmanager.zip(job_id).context("name the job and its JobManager")?;
            control::savepoint(&Target { server: Server { jobmanager }, job_id }, dir.as_deref())?;
        }
        Command::Checkpoint(target) => control::checkpoint(&target)?,
        Command::Stop { target, savepoint_path, drain } => control::stop(&target, savepoint_path.as_deref(), drain)?,
        Command::Cancel(target) => control::cancel(&target)?,
        Command::Tenant(args) => tenant::manage(args)?,
        Command::Inspect(args) => inspect::inspect(&args)?,
        Command::Build { dir, output } => build(&dir, output.as_deref())?,
        Command::New { dir, lang } => {
            tidemill_build::new_project(&dir, lang.into())?;
            note(format_args!("Created {0}. Try it: tidemill run {0}", dir.display()));
        }
        // The parent words the error.
        Command::Compile => {
            if let Err(error) = tidemill_sandbox::compile_in_this_process() {
                note(format_args!("{error:#}"));
                return Ok(FAILED.into());
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn build(job: &Path, output: Option<&Path>) -> Result<()> {
    let built = tidemill_build::build(job)?;
    if let Some(output) = output {
        copy_whole(&built, output).with_context(|| format!("cannot write {}", output.display()))?;
    }
    terminal::print(&format!("{}\n", output.unwrap_or(&built).display()))
}

/// Whoever reads `to` meanwhile finds the old file or the new one, and `from` may be `to`.
fn copy_whole(from: &Path, to: &Path) -> Result<()> {
    let to = std::path::absolute(to)?;
    let folder = to.parent().filter(|_| !to.is_dir()).context("it is a folder. Give -o a file, such as job.wasm")?;
    fs::create_dir_all(folder)?;
    let copy = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
    fs::copy(from, &copy)?;
    Ok(copy.persist(&to).map_err(|it| it.error)?)
}
