//! `tidemill run`: a JobManager and a TaskManager in this process, for as long as the package's jobs last.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::select_all;
use tidemill_graph::plan::{Kind, Source, SourceConnector};
use tidemill_jobmanager::rest::Port;
use tidemill_jobmanager::{JobHandle, JobReport, JobStatus, Submitted, now_millis};
use tidemill_protocol::{JobSpec, Outcome};
use tidemill_sandbox::{Console, Stream};
use tidemill_taskmanager::{Options, TaskManager};
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::sync::watch;

use crate::args::JobArgs;
use crate::job::{self, Loaded};
use crate::progress::{self, Progress};
use crate::signals::Signals;
use crate::terminal::{self, OutputClosed, note};
use crate::{FAILED, resume};

/// How long cancelled tasks get to clean up. One that is stuck writing to a full pipe never will.
const CANCEL_TIME: Duration = Duration::from_secs(2);
/// A job that ends sooner than this needs no progress line.
const QUIET_START: Duration = Duration::from_millis(100);

pub fn run(job: &JobArgs) -> Result<ExitCode> {
    let (print_failed, print_failures) = channel(1);
    let console = console(print_failed);
    let Loaded { manager, submit, sandbox, runtime } = job::load(job, console.clone())?;
    let config = manager.config().clone();
    let bind = |port| {
        let bound = runtime.block_on(Port::bind(&config.rest_bind_address, port));
        bound.with_context(|| format!("cannot serve on rest.port {port}"))
    };
    let port = config.rest_port.map(bind).transpose()?;
    let jobs = match manager.submit(&submit)? {
        Submitted::Help(text) => return terminal::print(&format!("{}\n", text.trim_end())).map(|()| ExitCode::SUCCESS),
        Submitted::Jobs(jobs) => jobs,
    };
    let specs: Vec<_> = jobs.iter().map(|job| job.report().spec).collect();
    let mut running: Vec<_> = jobs.into_iter().map(|job| Followed { reports: job.reports(), job, read: 0 }).collect();
    running.iter_mut().for_each(Followed::show_notices);
    let signals = runtime.block_on(async { Signals::new() })?;

    let slots = specs.iter().map(|job| job.graph.slots()).sum::<u32>().max(config.slots.unwrap_or(0)) as usize;
    let options = Options { config, slots, sandbox, storage: manager.storage().clone(), console: Some(console) };
    let (worker, joined) = (TaskManager::new(options, String::new()), manager.clone());
    runtime.spawn(async move { worker.join_beside(|link| joined.connect(link), joined.fetch()).await });
    runtime.block_on(async {
        for job in &mut running {
            _ = job.reports.wait_for(|report| report.status != JobStatus::WaitingForSlots).await;
            job.reports.mark_changed();
        }
    });

    let progress = (terminal::can_show_progress() && !reads_keyboard(&specs)).then(Progress::new);
    let mut server = None;
    if let Some(port) = port {
        note(format_args!("REST: http://{}", port.address()?));
        server = Some(port.serve(manager));
    }
    let resumes = matches!(&specs[..], [job] if tidemill_jobmanager::can_replay(&job.graph));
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
fn reads_keyboard(jobs: &[Arc<JobSpec>]) -> bool {
    let mut operators = jobs.iter().flat_map(|job| &job.graph.job.operators);
    io::stdin().is_terminal()
        && operators.any(|it| matches!(it.kind, Kind::Source(Source { connector: SourceConnector::Stdin {}, .. })))
}

struct Followed {
    job: JobHandle,
    reports: watch::Receiver<JobReport>,
    /// The next entry of its log.
    read: u64,
}

impl Followed {
    fn show_notices(&mut self) {
        let page = self.job.read_log(self.read, false);
        page.entries.iter().for_each(|(_, text)| terminal::log(text.as_bytes()));
        self.read = page.next;
    }

    fn elapsed(&self) -> Duration {
        Duration::from_millis((now_millis() - self.job.submitted()).max(0) as u64)
    }
}

struct Attached<'a> {
    running: Vec<Followed>,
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
                    if signalled.replace(code).is_some() || self.running.iter().any(|it| it.job.checkpoint_folder().is_none()) {
                        break Ok(());
                    }
                    self.running.iter().for_each(|it| it.job.suspend());
                    note("Stopping with a checkpoint. Press Ctrl-C again to cancel at once");
                }
                Some(error) = print_failures.recv() => break Err(error),
                followed = self.follow() => break followed,
            }
        };

        self.quiet = stopped.as_ref().is_err_and(|error| error.is::<OutputClosed>());
        for followed in &self.running {
            followed.job.cancel().await?;
        }
        while !self.running.is_empty() {
            tokio::select! {
                _ = signals.next() => break,
                followed = tokio::time::timeout(CANCEL_TIME, self.follow()) => {
                    let publishing = |job: &Followed| job.reports.borrow().status == JobStatus::Finishing;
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
        print_failures.try_recv().map_or(Ok(()), Err)?;
        let finished = self.ended.iter().all(|(outcome, report)| {
            *outcome == Outcome::Finished && (signalled.is_none() || report.stopped_at.is_none())
        });
        Ok(if finished { ExitCode::SUCCESS } else { signalled.unwrap_or(FAILED).into() })
    }

    /// Shows progress and summaries until all jobs have ended.
    async fn follow(&mut self) -> Result<()> {
        while !self.running.is_empty() {
            let changes = self.running.iter_mut().map(|job| Box::pin(job.reports.changed()));
            let (changed, place, _) = select_all(changes).await;
            changed.context("the JobManager has stopped")?;
            let report = self.running[place].reports.borrow_and_update().clone();
            self.running[place].show_notices();
            let elapsed = self.running[place].elapsed();
            if let JobStatus::Ended(outcome) = &report.status {
                let job = self.running.remove(place);
                self.conclude(&job, outcome, &report);
            } else if let Some(progress) = &mut self.progress
                && elapsed >= QUIET_START
            {
                let running = self.running.iter().map(|job| job.reports.borrow().metrics);
                let total = running.chain(self.ended.iter().map(|(_, report)| report.metrics)).sum();
                terminal::show_progress(&progress.line(elapsed, &total));
            }
        }
        Ok(())
    }

    fn conclude(&mut self, job: &Followed, outcome: &Outcome, report: &JobReport) {
        let recovery = progress::recovery(&report.checkpoints, report.restarts);
        let summary =
            |verb| note(progress::summary(&report.spec.name, verb, job.elapsed(), &report.metrics) + &recovery);
        match outcome {
            Outcome::Failed(cause) => {
                summary("failed after");
                note(format_args!("error: {cause}"));
            }
            _ if self.quiet => {}
            Outcome::Finished if report.stopped_at.is_some() => summary("stopped after"),
            Outcome::Finished => summary("finished in"),
            Outcome::Cancelled => summary("was cancelled after"),
        }
        let folder = job.job.checkpoint_folder().filter(|_| report.checkpoints.resumable);
        let has_more = matches!(outcome, Outcome::Failed(_) | Outcome::Cancelled) || report.stopped_at.is_some();
        if let Some((command, location)) = self.command.zip(folder.as_ref().or(report.stopped_at.as_ref()))
            && has_more
            && !self.quiet
        {
            note(resume::advice(command, location, report.checkpoints.completed == 0));
        }
        self.ended.push((outcome.clone(), report.clone()));
    }
}
