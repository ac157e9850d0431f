//! The `tidemill` command.

mod args;
mod attached;
mod connect;
mod control;
mod inspect;
mod job;
mod kubernetes;
mod logs;
mod plan;
mod progress;
mod resume;
mod run;
mod serve;
mod signals;
mod spellings;
mod tenant;
mod terminal;
mod usage;
mod yarn;

use std::fs;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};
use tidemill_budget::huge_pages;

use args::{Cli, Command};
use connect::block_on;
use terminal::{OutputClosed, note};

#[global_allocator]
static ALLOCATOR: huge_pages::Allocator = huge_pages::Allocator;

const FAILED: u8 = 1;
/// The statuses that a shell gives a process that SIGINT, SIGPIPE or SIGTERM has ended.
const INTERRUPTED: u8 = 130;
const OUTPUT_CLOSED: u8 = 141;
const TERMINATED: u8 = 143;

fn main() -> ExitCode {
    tidemill_client::compile_if_asked();
    match execute(Cli::parse_from(spellings::respelled(std::env::args_os())).command) {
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
        Command::Run(args) => return block_on(run::run(&args)),
        Command::Jobmanager(config) => return serve::job_manager(config.load()?),
        Command::Taskmanager(config) => return serve::task_manager(config.load()?),
        Command::Cluster(config) => return serve::cluster(config.load()?),
        Command::Application(job) => return serve::application(&job),
        Command::Yarn(command) => return block_on(yarn::execute(command)),
        Command::Plan { cluster, format, job } => block_on(plan::show(&cluster, &job, format))?,
        Command::List(args) => block_on(control::list(&args))?,
        Command::Logs { target, follow } => {
            block_on(async { logs::show(&target.find().await?, follow, target.server.format).await })?;
        }
        Command::Savepoint(args) => block_on(control::savepoint(&args))?,
        Command::Checkpoint { target, .. } => block_on(control::checkpoint(&target))?,
        Command::Stop(args) => block_on(control::stop(&args))?,
        Command::Cancel(args) => block_on(control::cancel(&args))?,
        Command::Rescale { target, parallelism } => block_on(control::rescale(&target, parallelism))?,
        Command::Upgrade(args) => block_on(control::upgrade(&args))?,
        Command::Tenant(args) => tenant::manage(args)?,
        Command::Kubernetes(command) => kubernetes::manage(command)?,
        Command::Usage(server) => block_on(usage::show(&server))?,
        Command::Inspect(args) => inspect::inspect(&args)?,
        Command::Build { dir, output } => build(&dir, output.as_deref())?,
        Command::New { dir, lang } => {
            tidemill_build::new_project(&dir, lang.into())?;
            note(format_args!("Created {0}. Try it: tidemill run {0}", dir.display()));
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tidemill", &mut script);
            terminal::print(&script)?;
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
