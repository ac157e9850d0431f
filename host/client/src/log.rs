//! Reads a job's log, page by page.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidemill_protocol::LogStream;
use tokio::task::JoinSet;

use crate::job::Place;
use crate::{Error, Job, Result};

/// How often an attached reader that is busy tells the job that it is still there.
const SIGN_OF_LIFE: Duration = Duration::from_secs(3);
const EMBEDDED_WAIT: Duration = Duration::from_secs(60);

/// Where a line comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stream {
    /// The job's standard output, and its print sinks.
    Stdout,
    /// The job's standard error.
    Stderr,
    /// What Tidemill says about the job.
    #[serde(other)]
    Notice,
}

/// One or more lines.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogEntry {
    /// Where they come from.
    pub stream: Stream,
    /// Whole lines, with their newlines.
    pub text: String,
}

/// Some entries of a log.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct LogPage {
    /// Oldest first.
    pub entries: Vec<LogEntry>,
    /// Whether entries before these were dropped unread. A log keeps its last MiB, unless its reader is attached.
    pub gap: bool,
}

#[derive(Deserialize)]
struct Read {
    #[serde(flatten)]
    page: LogPage,
    next: String,
    ended: bool,
}

/// A place in a job's log. For a run that is [attached](Run::attached), the job waits for it until it is dropped.
///
/// [Run::attached]: crate::Run::attached
pub struct Log {
    job: Job,
    next: Option<String>,
    has_ended: bool,
    signs_of_life: JoinSet<()>,
}

impl Log {
    pub(crate) fn new(job: Job) -> Self {
        Self { job, next: None, has_ended: false, signs_of_life: JoinSet::new() }
    }

    /// Waits for more, and gives `None` once the job has ended and all has been read. Rides out a JobManager that is
    /// gone for less than `client.timeout`. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Option<LogPage>> {
        while !self.has_ended {
            if let Some(page) = self.advance(true).await? {
                return Ok(Some(page));
            }
        }
        Ok(None)
    }

    /// Gives `None` if there is no more for now.
    pub async fn next_kept(&mut self) -> Result<Option<LogPage>> {
        self.advance(false).await
    }

    async fn advance(&mut self, waits: bool) -> Result<Option<LogPage>> {
        self.signs_of_life = JoinSet::new();
        let Read { page, next, ended } = read(&self.job, self.next.as_deref(), waits).await?;
        (self.next, self.has_ended) = (Some(next.clone()), ended);
        if self.job.is_attached && !ended {
            let job = self.job.clone();
            self.signs_of_life.spawn(async move {
                loop {
                    tokio::time::sleep(SIGN_OF_LIFE).await;
                    _ = read(&job, Some(&next), false).await;
                }
            });
        }
        Ok(Some(page).filter(|page| !page.entries.is_empty()))
    }
}

async fn read(job: &Job, from: Option<&str>, waits: bool) -> Result<Read> {
    match &job.place {
        Place::Embedded(embedded, handle) => {
            let from = from.map_or(Ok(0), str::parse).map_err(Error::internal)?;
            let patience = if waits { EMBEDDED_WAIT } else { Duration::ZERO };
            let (page, ended) = embedded.while_open(handle.follow_log(from, job.is_attached, patience)).await?;
            let entries = page.entries.into_iter().map(|(stream, text)| match stream {
                LogStream::Stdout => LogEntry { stream: Stream::Stdout, text },
                LogStream::Stderr => LogEntry { stream: Stream::Stderr, text },
                LogStream::Notice => LogEntry { stream: Stream::Notice, text },
            });
            Ok(Read {
                page: LogPage { entries: entries.collect(), gap: page.has_gap },
                next: page.next.to_string(),
                ended,
            })
        }
        Place::Remote(remote) => {
            let mut query = Vec::from_iter(from.map(|from| ("from", from)));
            query.extend(job.is_attached.then_some(("attached", "true")));
            let path = job.path("/log");
            if waits { remote.watch(&path, &query).await } else { remote.get_with(&path, &query).await }
        }
    }
}
