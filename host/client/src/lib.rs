//! Runs Tidemill jobs in this program, or submits them to a cluster, behind one API.
//!
//! ```no_run
//! use tidemill_client::{Client, Package, Run};
//!
//! # async fn example() -> tidemill_client::Result<()> {
//! // Or `.embedded()`, after a call to `compile_if_asked`.
//! let client = Client::builder().connect("localhost:8081")?;
//! let run = Run::new(Package::read("words.wasm")?).args(["--input", "/data/books"]).parallelism(2);
//! for job in client.submit(run).await?.jobs {
//!     let end = job.wait().await?;
//!     println!("{} is {} after {} records", end.name, end.state, end.records_read);
//! }
//! # Ok(())
//! # }
//! ```
//!
//! The futures need a Tokio runtime with I/O and timers, of either flavour.

#![warn(missing_docs)]

mod builder;
mod embedded;
mod error;
mod job;
mod log;
mod plan;
mod progress;
mod remote;
mod run;
mod servers;

use std::sync::Arc;

pub use builder::{Builder, COMPILE_ARGUMENT, compile_if_asked};
pub use error::{Error, ErrorKind, Result};
pub use job::{Job, Upgraded};
pub use log::{Log, LogEntry, LogPage, Stream};
pub use plan::{Chain, Edge, JobPlan, Operator, Plan, Restore};
pub use progress::{Progress, State, Summary};
pub use run::{Package, Run};

use embedded::Embedded;
use remote::Remote;

/// A place where jobs run: this process, or a cluster. Clones share it.
#[derive(Clone)]
pub struct Client(Backend);

#[derive(Clone)]
enum Backend {
    Embedded(Arc<Embedded>),
    Remote(Arc<Remote>),
}

/// What came of [`Client::submit`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Submitted {
    /// All that the package's `main` has defined.
    pub jobs: Vec<Job>,
    /// The text that the arguments asked for, as with `--help`. Then there are no jobs.
    pub help: Option<String>,
    /// Where an embedded run serves the REST API, if `rest.port` is set.
    pub rest_url: Option<String>,
}

impl Client {
    /// Starts to make one.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Starts all of the package's jobs, or none. Dropping the future may not keep them from starting.
    pub async fn submit(&self, run: Run) -> Result<Submitted> {
        match &self.0 {
            Backend::Embedded(embedded) => embedded.submit(run).await,
            Backend::Remote(remote) => remote.submit(run).await,
        }
    }

    /// What [`Self::submit`] would start. Fails if the job could not take over the snapshot that it is to start from.
    pub async fn plan(&self, run: Run) -> Result<Plan> {
        match &self.0 {
            Backend::Embedded(embedded) => embedded.plan(run).await,
            Backend::Remote(remote) => remote.plan(run).await,
        }
    }

    /// The jobs that run, and the latest that have ended, in the order of submission.
    pub async fn list(&self) -> Result<Vec<Summary>> {
        match &self.0 {
            Backend::Embedded(embedded) => embedded.list(),
            Backend::Remote(remote) => remote.list().await,
        }
    }

    /// Finds a job by its 32 hex digits.
    pub async fn job(&self, id: &str) -> Result<Job> {
        let id = id.parse().map_err(|sentence: String| Error::new(ErrorKind::Invalid, sentence))?;
        match &self.0 {
            Backend::Embedded(embedded) => embedded.job(id),
            Backend::Remote(remote) => remote.job(id).await,
        }
    }

    /// Deletes a savepoint.
    pub async fn dispose_savepoint(&self, location: &str) -> Result<()> {
        match &self.0 {
            Backend::Embedded(embedded) => embedded.dispose(location.into()).await,
            Backend::Remote(remote) => remote.dispose(location).await,
        }
    }

    /// Gets what is at a path of a cluster's REST API, or posts `body` there.
    #[doc(hidden)]
    pub async fn call(&self, path: &str, body: Option<serde_json::Value>) -> Result<serde_json::Value> {
        match (&self.0, body) {
            (Backend::Embedded(_), _) => Err(Error::invalid("this needs a cluster")),
            (Backend::Remote(remote), None) => remote.get(path).await,
            (Backend::Remote(remote), Some(body)) => remote.post(path, body).await,
        }
    }

    /// Cancels the embedded jobs that still run, without waiting for them, and closes their REST ports once the
    /// answers on their way have left. Dropping the client and all its jobs does the same in the background. Jobs on a
    /// cluster are left alone.
    pub async fn close(&self) {
        if let Backend::Embedded(embedded) = &self.0 {
            embedded.close().await;
        }
    }
}
