//! Follows and steers one job.

use std::fmt;
use std::sync::Arc;

use serde_json::json;
use tidemill_graph::plan::{Kind, Source, SourceConnector};
use tidemill_jobmanager::rest::JobProgress;
use tidemill_jobmanager::{JobHandle, Rescale};

use crate::embedded::{Embedded, convert, to_its_end};
use crate::remote::Remote;
use crate::{Error, Log, Progress, Result, Run};

/// A job that has been submitted. Clones stand for the same one.
///
/// What a method has asked for goes on if its future is dropped.
#[derive(Clone)]
pub struct Job {
    id: String,
    pub(crate) place: Place,
    pub(crate) is_attached: bool,
}

#[derive(Clone)]
pub(crate) enum Place {
    Embedded(Arc<Embedded>, JobHandle),
    Remote(Arc<Remote>),
}

/// What came of [`Job::upgrade`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Upgraded {
    /// The one that has taken over.
    pub job: Job,
    /// Where the old one stopped.
    pub savepoint: String,
}

impl Job {
    pub(crate) fn new(id: impl ToString, place: Place, is_attached: bool) -> Self {
        Self { id: id.to_string(), place, is_attached }
    }

    /// 32 hex digits.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// How far it has come.
    pub async fn progress(&self) -> Result<Progress> {
        match &self.place {
            Place::Embedded(_, job) => convert(JobProgress::of(job)),
            Place::Remote(remote) => remote.get(&self.path("/progress")).await,
        }
    }

    /// Waits until it has ended, in whatever way. Rides out a JobManager that is gone for less than `client.timeout`.
    pub async fn wait(&self) -> Result<Progress> {
        match &self.place {
            Place::Embedded(embedded, job) => {
                embedded.while_open(job.ended()).await?;
                convert(JobProgress::of(job))
            }
            Place::Remote(remote) => loop {
                let progress: Progress = remote.watch(&self.path("/progress"), &[]).await?;
                if progress.state.has_ended() {
                    return Ok(progress);
                }
            },
        }
    }

    /// What it prints, and what Tidemill says about it, from the oldest entry that is kept.
    pub fn log(&self) -> Log {
        Log::new(self.clone())
    }

    /// Ends it without a snapshot, and does not wait for that. Fails if it has finished or failed, or is finishing.
    pub async fn cancel(&self) -> Result<()> {
        match &self.place {
            Place::Embedded(_, job) => {
                job.check_cancel().map_err(Error::of_manager)?;
                to_its_end(job, |job| async move { job.cancel().await.map_err(Error::of_manager) }).await
            }
            Place::Remote(remote) => remote.order(reqwest::Method::PATCH, &self.path("")).await,
        }
    }

    /// Ends it with a checkpoint, and does not wait for that. Fails if it has no `execution.checkpointing.dir`.
    pub async fn suspend(&self) -> Result<()> {
        match &self.place {
            Place::Embedded(_, job) => job.check_suspend().map(|()| job.suspend()).map_err(Error::of_manager),
            Place::Remote(remote) => remote.order(reqwest::Method::POST, &self.path("/suspend")).await,
        }
    }

    /// Takes a checkpoint, and returns its number.
    pub async fn checkpoint(&self) -> Result<u64> {
        match &self.place {
            Place::Embedded(_, job) => Ok(job.checkpoint().await.map_err(Error::failed)?.0),
            Place::Remote(remote) => {
                let path = self.path("/checkpoints");
                Ok(remote.operate(&path, json!({}), &path).await?.checkpoint)
            }
        }
    }

    /// Takes a savepoint in a new folder in `dir`, or in `execution.checkpointing.savepoint-dir`, and returns that.
    pub async fn savepoint(&self, dir: Option<&str>) -> Result<String> {
        match &self.place {
            Place::Embedded(_, job) => {
                let dir = job.savepoint_dir(dir.map(Into::into)).map_err(Error::of_manager)?;
                to_its_end(job, |job| async move { Ok(job.savepoint(dir).await.map_err(Error::failed)?.1) }).await
            }
            Place::Remote(remote) => {
                let path = self.path("/savepoints");
                Ok(remote.operate(&path, json!({"target-directory": dir}), &path).await?.location)
            }
        }
    }

    /// Ends it with a savepoint, as [`Self::savepoint`] takes one, and publishes its output up to there.
    pub async fn stop(&self, dir: Option<&str>) -> Result<String> {
        self.end(dir, false).await
    }

    /// Like [`Self::stop`], but first fires all windows and event-time timers, as at the end of the input.
    pub async fn drain(&self, dir: Option<&str>) -> Result<String> {
        self.end(dir, true).await
    }

    async fn end(&self, dir: Option<&str>, drain: bool) -> Result<String> {
        match &self.place {
            Place::Embedded(_, job) => {
                let dir = job.savepoint_dir(dir.map(Into::into)).map_err(Error::of_manager)?;
                to_its_end(job, |job| async move { Ok(job.stop(dir, drain).await.map_err(Error::failed)?.1) }).await
            }
            Place::Remote(remote) => {
                let body = json!({"targetDirectory": dir, "drain": drain});
                Ok(remote.operate(&self.path("/stop"), body, &self.path("/savepoints")).await?.location)
            }
        }
    }

    /// Gives the operators that state no parallelism another one. The job keeps its id and its state.
    ///
    /// An embedded job can grow only as far as `taskmanager.numberOfTaskSlots`.
    pub async fn rescale(&self, parallelism: u32) -> Result<()> {
        match &self.place {
            Place::Embedded(_, job) => {
                let to = Rescale::Default(parallelism);
                to_its_end(job, |job| async move { job.rescale(to).await.map_err(Error::failed) }).await
            }
            Place::Remote(remote) => {
                let path = self.path("/rescales");
                remote.operate(&path, json!({"parallelism": parallelism}), &path).await.map(drop)
            }
        }
    }

    /// Checks that `run` can take over the job's state, stops the job with a savepoint, and starts `run` from that.
    /// If it fails to start, the old package is started again as a third job, which the error names.
    ///
    /// The keys of `run` are set on top of the running job's.
    pub async fn upgrade(&self, run: Run, savepoint_dir: Option<&str>) -> Result<Upgraded> {
        match &self.place {
            Place::Embedded(embedded, job) => embedded.upgrade(job, run, savepoint_dir.map(Into::into)).await,
            Place::Remote(remote) => remote.upgrade(&self.path("/upgrades"), run, savepoint_dir).await,
        }
    }

    /// Whether it reads this process's standard input.
    #[doc(hidden)]
    pub fn reads_stdin(&self) -> bool {
        let Place::Embedded(_, job) = &self.place else { return false };
        let is_stdin = |kind: &Kind| matches!(kind, Kind::Source(Source { connector: SourceConnector::Stdin {}, .. }));
        job.report().spec.graph.job.operators.iter().any(|operator| is_stdin(&operator.kind))
    }

    pub(crate) fn path(&self, rest: &str) -> String {
        format!("/jobs/{}{rest}", self.id)
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Job").field(&self.id).finish()
    }
}
