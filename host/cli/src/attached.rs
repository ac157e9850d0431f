//! Stays with the jobs of a run: shows their logs, their progress and their ends, and passes signals on.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use tidemill_client::{ErrorKind, Job, Progress, State};
use tokio::sync::mpsc::Receiver;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::args::{Format, RunArgs};
use crate::progress::{self, Line};
use crate::signals::Signals;
use crate::terminal::{self, OutputClosed, note};
use crate::{FAILED, logs, resume};

/// How long cancelled tasks get to clean up. One that is stuck writing to a full pipe never will.
const CANCEL_TIME: Duration = Duration::from_secs(2);
/// A job that ends sooner than this needs no progress line.
const QUIET_START: Duration = Duration::from_millis(100);
const TICK: Duration = Duration::from_millis(200);
/// When there is no progress line, but a job may come to wait or its JobManager go.
const SLOW_TICK: Duration = Duration::from_secs(1);

pub struct Attached<'a> {
    command: &'a RunArgs,
    /// The cluster's, unless the jobs run in this process.
    address: Option<String>,
    running: Vec<Job>,
    ended: Vec<Progress>,
    /// Each shows a job's log, and gives its end.
    followers: JoinSet<Result<Progress>>,
    ticker: JoinSet<()>,
    /// Set when standard output has closed, after which only failures are worth a word.
    quiet: bool,
}

impl<'a> Attached<'a> {
    pub fn new(command: &'a RunArgs, address: Option<String>, jobs: Vec<Job>) -> Self {
        let followers = jobs.iter().cloned().map(|job| async move {
            logs::show(&job, true, Format { json: false }).await?;
            Ok::<_, anyhow::Error>(job.wait().await?)
        });
        let (followers, mut ticker) = (followers.collect(), JoinSet::new());
        // A progress line would overwrite what is being typed.
        let reads_keyboard = io::stdin().is_terminal() && jobs.iter().any(Job::reads_stdin);
        let line = (terminal::can_show_progress() && !reads_keyboard).then(Line::new);
        if line.is_some() || address.is_some() {
            ticker.spawn(tick(jobs.clone(), line));
        }
        Self { command, address, running: jobs, ended: Vec::new(), followers, ticker, quiet: false }
    }

    /// `signalled` is the exit code of a signal that has come already.
    pub async fn wait(
        mut self,
        mut signals: Signals,
        mut signalled: Option<u8>,
        mut print_failures: Receiver<anyhow::Error>,
    ) -> Result<ExitCode> {
        let mut goes_on = signalled.is_none() || self.suspend().await;
        let mut stopped = Ok(());
        while goes_on {
            goes_on = false;
            tokio::select! {
                biased;
                code = signals.next() => goes_on = signalled.replace(code).is_none() && self.suspend().await,
                Some(error) = print_failures.recv() => stopped = Err(error),
                followed = self.follow() => stopped = followed,
            }
        }
        self.ticker.abort_all();
        terminal::erase_progress();

        self.quiet = stopped.as_ref().is_err_and(|error| error.is::<OutputClosed>());
        let is_lost = stopped.as_ref().is_err_and(|error| error.is::<tidemill_client::Error>());
        match self.address.clone() {
            Some(_) if is_lost => {}
            Some(address) if !self.command.shutdown_on_attached_exit => self.leave(&address).await?,
            _ => self.cancel(&mut signals).await?,
        }

        stopped?;
        print_failures.try_recv().map_or(Ok(()), Err)?;
        let has_finished =
            |end: &Progress| end.state == State::Finished && (signalled.is_none() || end.stopped_at.is_none());
        let all_finished = self.running.is_empty() && self.ended.iter().all(has_finished);
        Ok(if all_finished { ExitCode::SUCCESS } else { signalled.unwrap_or(FAILED).into() })
    }

    /// Returns whether the jobs are ending with a checkpoint.
    async fn suspend(&self) -> bool {
        let is_suspended = self.address.is_none() && try_join_all(self.running.iter().map(Job::suspend)).await.is_ok();
        if is_suspended {
            note("Stopping with a checkpoint. Press Ctrl-C again to cancel at once");
        }
        is_suspended
    }

    /// Shows summaries until all jobs have ended.
    async fn follow(&mut self) -> Result<()> {
        while let Some(end) = self.followers.join_next().await {
            self.conclude(end??)?;
        }
        Ok(())
    }

    async fn leave(&mut self, address: &str) -> Result<()> {
        for job in self.running.clone() {
            match timeout(CANCEL_TIME, job.progress()).await {
                Ok(Ok(end)) if end.state.has_ended() => self.conclude(end)?,
                _ => note(format_args!(
                    "Job {0} goes on without this command. To follow it, or to end it:\n  \
                     tidemill logs -f -m {address} {0}\n  tidemill cancel -m {address} {0}",
                    job.id()
                )),
            }
        }
        Ok(())
    }

    async fn cancel(&mut self, signals: &mut Signals) -> Result<()> {
        for job in &self.running {
            let cancelled = tokio::select! {
                cancelled = job.cancel() => cancelled,
                _ = signals.next() => anyhow::bail!("job {} may not have been cancelled", job.id()),
            };
            // One that is past cancelling ends by itself.
            let cancelled =
                cancelled.or_else(|error| if error.kind() == ErrorKind::Failed { Ok(()) } else { Err(error) });
            cancelled.with_context(|| format!("job {} could not be cancelled", job.id()))?;
        }
        while !self.followers.is_empty() {
            let is_late = tokio::select! {
                _ = signals.next() => break,
                followed = timeout(CANCEL_TIME, self.follow()) => followed.is_err(),
            };
            if is_late && !progresses(&self.running).await?.iter().any(|job| job.finishing) {
                break;
            }
        }
        progresses(&self.running).await?.into_iter().try_for_each(|job| self.conclude(job))
    }

    fn conclude(&mut self, end: Progress) -> Result<()> {
        self.running.retain(|job| job.id() != end.id);
        self.ended.push(end.clone());
        let summary = |verb| note(progress::summary(&end, verb));
        match (&end.failure, end.state) {
            (Some(cause), _) => {
                summary("failed after");
                note(format_args!("error: {cause}"));
            }
            _ if self.quiet => {}
            (_, State::Finished) if end.stopped_at.is_some() => summary("stopped after"),
            (_, State::Finished) => summary("finished in"),
            _ => summary("was cancelled after"),
        }
        if self.quiet {
            return Ok(());
        }
        // A snapshot holds the state of one job, and the command would start them all.
        if let Some(location) = end.resume_from.as_ref().filter(|_| self.running.len() + self.ended.len() == 1) {
            note(resume::advice(self.command, location, end.checkpoints == 0));
        }
        if self.command.format.json { terminal::print_json(&end) } else { Ok(()) }
    }
}

async fn progresses(jobs: &[Job]) -> tidemill_client::Result<Vec<Progress>> {
    try_join_all(jobs.iter().map(Job::progress)).await
}

/// Keeps the progress line up to date, and says why the jobs stand still.
async fn tick(jobs: Vec<Job>, mut line: Option<Line>) {
    let mut said = Vec::new();
    sleep(QUIET_START).await;
    loop {
        let news = match progresses(&jobs).await {
            Ok(all) => {
                line.iter_mut().for_each(|line| terminal::show_progress(&line.next(&all)));
                all.iter()
                    .filter_map(|job| Some(format!("{} is waiting: {}", job.name, job.waiting.as_ref()?)))
                    .collect()
            }
            Err(error) if error.kind() == ErrorKind::Unreachable => vec!["Waiting for the JobManager to answer".into()],
            Err(_) => Vec::new(),
        };
        news.iter().filter(|&it| !said.contains(it)).for_each(note);
        said = news;
        sleep(if line.is_some() { TICK } else { SLOW_TICK }).await;
    }
}
