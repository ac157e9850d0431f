//! `tidemill run`: a JobManager and a TaskManager in this process, for as long as the package's jobs last.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::select_all;
use tidemill_graph::plan::{Kind, Source, SourceConnector};
use tidemill_jobmanager::{JobHandle, JobManager, JobReport, JobStatus, Program};
use tidemill_protocol::{Heartbeats, Metrics, Outcome};
use tidemill_sandbox::{Console, Stream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{Receiver, Sender, channel};

use crate::args::JobArgs;
use crate::job::{self, Loaded};
use crate::progress::{self, Progress};
use crate::terminal::{self, OutputClosed, note};
use crate::{FAILED, INTERRUPTED, TERMINATED};

/// How long cancelled tasks get to clean up. One that is stuck writing to a full pipe never will.
const CANCEL_TIME: Duration = Duration::from_secs(2);
/// A job that ends sooner than this needs no progress line.
const QUIET_START: Duration = Duration::from_millis(100);

pub fn run(job: &JobArgs) -> Result<ExitCode> {
    let (print_failed, print_failures) = channel(1);
    let console = console(print_failed);
    let Some(Loaded { program, config, sandbox, runtime }) = job::load(job, console.clone())? else {
        return Ok(ExitCode::SUCCESS);
    };

    tidemill_connectors::before_print(terminal::make_way);

    let heartbeats = Heartbeats { interval: config.heartbeat_interval, timeout: config.heartbeat_timeout };
    let needed: u32 = program.jobs.iter().map(|job| job.graph.slots()).sum();
    let slots = needed.max(config.slots.unwrap_or(0)) as usize;
    let options =
        tidemill_taskmanager::Options { slots, managed_memory: config.managed_memory, heartbeats, sandbox, console };
    let (to_job_manager, to_task_manager) = tidemill_protocol::in_memory();
    let job_manager = JobManager::start(heartbeats, runtime.handle());
    job_manager.connect(to_task_manager);
    runtime.spawn(tidemill_taskmanager::serve(options, to_job_manager));

    let progress = (terminal::can_show_progress() && !reads_keyboard(&program)).then(Progress::new);
    let mut attached = Attached { running: job_manager.submit(&program)?, ended: Vec::new(), progress, quiet: false };
    let code = runtime.block_on(attached.wait(print_failures));
    terminal::erase_progress();
    code
}

/// What a job prints is its output, so the job stops when that cannot be written.
fn console(print_failed: Sender<anyhow::Error>) -> Console {
    Arc::new(move |stream, lines| match stream {
        Stream::Stdout => _ = terminal::print(lines).map_err(|error| print_failed.try_send(error)),
        Stream::Stderr => terminal::log(lines),
    })
}

/// A progress line would overwrite what is being typed.
fn reads_keyboard(program: &Program) -> bool {
    let mut operators = program.jobs.iter().flat_map(|job| &job.graph.job.operators);
    io::stdin().is_terminal()
        && operators.any(|it| matches!(it.kind, Kind::Source(Source { connector: SourceConnector::Stdin {}, .. })))
}

struct Attached {
    running: Vec<JobHandle>,
    ended: Vec<(Outcome, Metrics)>,
    progress: Option<Progress>,
    /// Set when standard output has closed, after which only failures are worth a word.
    quiet: bool,
}

impl Attached {
    async fn wait(&mut self, mut print_failures: Receiver<anyhow::Error>) -> Result<ExitCode> {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let stopped = tokio::select! {
            biased;
            _ = interrupt.recv() => Ok(INTERRUPTED),
            _ = terminate.recv() => Ok(TERMINATED),
            Some(error) = print_failures.recv() => Err(error),
            followed = self.follow() => followed.map(|()| FAILED),
        };

        self.quiet = stopped.as_ref().is_err_and(|error| error.is::<OutputClosed>());
        self.running.iter().for_each(JobHandle::cancel);
        while !self.running.is_empty() {
            tokio::select! {
                _ = interrupt.recv() => break,
                followed = tokio::time::timeout(CANCEL_TIME, self.follow()) => {
                    let publishing = |job: &JobHandle| job.reports.borrow().status == JobStatus::Finishing;
                    if followed.is_err() && !self.running.iter().any(publishing) {
                        break;
                    }
                }
            }
        }
        for job in std::mem::take(&mut self.running) {
            let report = job.reports.borrow().clone();
            let outcome = if let JobStatus::Stopping(cause) = &report.status { cause } else { &Outcome::Cancelled };
            self.conclude(&job.name, outcome, &report);
        }

        let code = stopped?;
        let finished = self.ended.iter().all(|(outcome, _)| *outcome == Outcome::Finished);
        Ok(if finished { ExitCode::SUCCESS } else { code.into() })
    }

    /// Shows progress and summaries until all jobs have ended, or one finds standard output closed.
    async fn follow(&mut self) -> Result<()> {
        while !self.running.is_empty() {
            let changes = self.running.iter_mut().map(|job| Box::pin(job.reports.changed()));
            let (changed, place, _) = select_all(changes).await;
            changed.context("the JobManager has stopped")?;
            let report = self.running[place].reports.borrow_and_update().clone();
            if let JobStatus::Ended(outcome) = &report.status {
                let job = self.running.remove(place);
                self.conclude(&job.name, outcome, &report);
                ensure!(*outcome != Outcome::OutputClosed, OutputClosed);
            } else if let Some(progress) = &mut self.progress
                && report.elapsed >= QUIET_START
            {
                let running = self.running.iter().map(|job| job.reports.borrow().metrics);
                let total = running.chain(self.ended.iter().map(|&(_, metrics)| metrics)).sum();
                terminal::show_progress(&progress.line(report.elapsed, &total));
            }
        }
        Ok(())
    }

    fn conclude(&mut self, name: &str, outcome: &Outcome, report: &JobReport) {
        let summary = |verb| note(progress::summary(name, verb, report.elapsed, &report.metrics));
        match outcome {
            Outcome::Failed(cause) => {
                summary("failed after");
                note(format_args!("error: {cause}"));
            }
            Outcome::Finished if !self.quiet => summary("finished in"),
            Outcome::Cancelled if !self.quiet => summary("was cancelled after"),
            _ => {}
        }
        self.ended.push((outcome.clone(), report.metrics));
    }
}
