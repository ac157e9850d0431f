//! `tidemill run`: a JobManager and a TaskManager in this process, for as long as the package's jobs last.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::select_all;
use tidemill_graph::plan::{Kind, Source, SourceConnector};
use tidemill_jobmanager::rest::Port;
use tidemill_jobmanager::{JobHandle, JobManager, JobReport, JobStatus, Program};
use tidemill_protocol::{Heartbeats, Outcome};
use tidemill_sandbox::{Console, Stream};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc::{Receiver, Sender, channel};

use crate::args::JobArgs;
use crate::job::{self, Loaded, Purpose};
use crate::progress::{self, Progress};
use crate::terminal::{self, OutputClosed, note};
use crate::{FAILED, INTERRUPTED, TERMINATED, resume};

/// How long cancelled tasks get to clean up. One that is stuck writing to a full pipe never will.
const CANCEL_TIME: Duration = Duration::from_secs(2);
/// A job that ends sooner than this needs no progress line.
const QUIET_START: Duration = Duration::from_millis(100);

pub fn run(job: &JobArgs) -> Result<ExitCode> {
    let (print_failed, print_failures) = channel(1);
    let console = console(print_failed);
    let Some(Loaded { program, config, sandbox, storage, restore, runtime }) =
        job::load(job, Purpose::Run, console.clone())?
    else {
        return Ok(ExitCode::SUCCESS);
    };

    tidemill_connectors::before_print(terminal::make_way);

    let heartbeats = Heartbeats { interval: config.heartbeat_interval, timeout: config.heartbeat_timeout };
    let needed: u32 = program.jobs.iter().map(|job| job.graph.slots()).sum();
    let slots = needed.max(config.slots.unwrap_or(0)) as usize;
    let options = tidemill_taskmanager::Options {
        slots,
        managed_memory: config.managed_memory,
        heartbeats,
        sandbox,
        storage: storage.clone(),
        scratch: config.scratch.clone(),
        console,
    };
    let (to_job_manager, to_task_manager) = tidemill_protocol::in_memory();
    let job_manager = JobManager::start(heartbeats, storage, Arc::new(|line| note(line)));
    job_manager.connect(to_task_manager);
    runtime.spawn(tidemill_taskmanager::serve(options, to_job_manager));

    let progress = (terminal::can_show_progress() && !reads_keyboard(&program)).then(Progress::new);
    let bind = |port| runtime.block_on(Port::bind(port)).with_context(|| format!("cannot serve on rest.port {port}"));
    let port = config.rest_port.map(bind).transpose()?;
    let running = job_manager.submit(&program, &config.recovery(), restore)?;
    let signals = runtime.block_on(async { Signals::new() })?;
    let mut server = None;
    if let Some(port) = port {
        note(format_args!("REST: http://{}", port.address()?));
        server = Some(port.serve(running.clone(), runtime.handle()));
    }

    let resumes = program.only_job().is_ok_and(|job| tidemill_jobmanager::can_replay(&job.graph));
    let mut attached = Attached { running, ended: Vec::new(), progress, quiet: false, command: resumes.then_some(job) };
    let code = runtime.block_on(attached.wait(signals, print_failures));
    terminal::erase_progress();
    server.into_iter().for_each(|server| runtime.block_on(server.close()));
    // Shutting it down would wait for storage that hangs, or pull it from under threads that still use it.
    std::mem::forget(runtime);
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

struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    fn new() -> io::Result<Self> {
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())? })
    }

    /// Returns the exit code that goes with the signal.
    async fn next(&mut self) -> u8 {
        tokio::select! {
            _ = self.interrupt.recv() => INTERRUPTED,
            _ = self.terminate.recv() => TERMINATED,
        }
    }
}

struct Attached<'a> {
    running: Vec<JobHandle>,
    ended: Vec<(Outcome, JobReport)>,
    progress: Option<Progress>,
    /// Set when standard output has closed, after which only failures are worth a word.
    quiet: bool,
    /// What started the job, if it is one that can be resumed.
    command: Option<&'a JobArgs>,
}

impl Attached<'_> {
    async fn wait(&mut self, mut signals: Signals, mut print_failures: Receiver<anyhow::Error>) -> Result<ExitCode> {
        let mut signalled = None;
        let stopped = loop {
            tokio::select! {
                biased;
                code = signals.next() => {
                    if signalled.replace(code).is_some() || self.running.iter().any(|it| it.checkpoint_folder.is_none()) {
                        break Ok(());
                    }
                    self.running.iter().for_each(JobHandle::suspend);
                    note("Stopping with a checkpoint. Press Ctrl-C again to cancel at once");
                }
                Some(error) = print_failures.recv() => break Err(error),
                followed = self.follow() => break followed,
            }
        };

        self.quiet = stopped.as_ref().is_err_and(|error| error.is::<OutputClosed>());
        self.running.iter().for_each(JobHandle::cancel);
        while !self.running.is_empty() {
            tokio::select! {
                _ = signals.next() => break,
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
            self.conclude(&job, outcome, &report);
        }

        stopped?;
        let finished = self.ended.iter().all(|(outcome, report)| {
            *outcome == Outcome::Finished && (signalled.is_none() || report.stopped_at.is_none())
        });
        Ok(if finished { ExitCode::SUCCESS } else { signalled.unwrap_or(FAILED).into() })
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
                self.conclude(&job, outcome, &report);
                ensure!(*outcome != Outcome::OutputClosed, OutputClosed);
            } else if let Some(progress) = &mut self.progress
                && report.elapsed >= QUIET_START
            {
                let running = self.running.iter().map(|job| job.reports.borrow().metrics);
                let total = running.chain(self.ended.iter().map(|(_, report)| report.metrics)).sum();
                terminal::show_progress(&progress.line(report.elapsed, &total));
            }
        }
        Ok(())
    }

    fn conclude(&mut self, job: &JobHandle, outcome: &Outcome, report: &JobReport) {
        let recovery = progress::recovery(&report.checkpoints, report.restarts);
        let summary = |verb| note(progress::summary(&job.spec.name, verb, report.elapsed, &report.metrics) + &recovery);
        match outcome {
            Outcome::Failed(cause) => {
                summary("failed after");
                note(format_args!("error: {cause}"));
            }
            _ if self.quiet => {}
            Outcome::Finished if report.stopped_at.is_some() => summary("stopped after"),
            Outcome::Finished => summary("finished in"),
            Outcome::Cancelled => summary("was cancelled after"),
            Outcome::OutputClosed => {}
        }
        let folder = job.checkpoint_folder.as_ref().filter(|_| report.checkpoints.resumable);
        let has_more = matches!(outcome, Outcome::Failed(_) | Outcome::Cancelled) || report.stopped_at.is_some();
        if let Some((command, location)) = self.command.zip(folder.or(report.stopped_at.as_ref()))
            && has_more
            && !self.quiet
        {
            note(resume::advice(command, location, report.checkpoints.completed == 0));
        }
        self.ended.push((outcome.clone(), report.clone()));
    }
}
