//! Starts TaskManagers as local processes, Kubernetes pods or YARN containers.
//!
//! A provider only does as it is told and says what it sees. How many are needed, when one is given up and how long to
//! wait after a failure is decided by the ResourceManager.

mod blueprint;
pub mod kubernetes;
mod process;
pub mod yarn;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use futures::future::BoxFuture;
use tidemill_config::{Config, ProviderKind};

pub use blueprint::{Blueprint, random_secret};
pub use process::released;

/// Calls never overlap. One that takes 30 s is dropped, and counts as failed. Errors are shown to the owners of the jobs
/// that wait.
pub trait Provider: Send + Sync {
    /// Asks for a TaskManager that joins under this name, and does not wait for it.
    fn start<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<()>>;

    /// All that were started for this cluster and not released, by an earlier JobManager too. One that is missing counts
    /// as ended. It is called about twice a second while any is starting, and otherwise every few seconds.
    fn list(&self) -> BoxFuture<'_, Result<Vec<Worker>>>;

    /// Ends one, or withdraws the request for it, and removes what is left of it. One that is gone already is no error.
    fn release<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<()>>;

    /// The cluster has ended for good, and every TaskManager has been released. No JobManager is to follow this one.
    fn finish(&self, has_succeeded: bool) -> BoxFuture<'_, Result<()>>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Worker {
    /// Its `taskmanager.resource-id`.
    pub name: String,
    pub state: WorkerState,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WorkerState {
    /// It runs, or is on its way.
    Alive,
    /// It cannot start yet, for a reason such as "no node has enough memory".
    Held(String),
    /// With how, such as "it exited with 1".
    Ended(String),
}

/// A provider, and what it starts.
#[derive(Clone)]
pub struct Supply {
    pub provider: Arc<dyn Provider>,
    /// What the names of its TaskManagers begin with.
    pub prefix: String,
    /// Of each TaskManager.
    pub slots: u32,
}

/// The provider that the configuration names, for the JobManager that listens for TaskManagers at `rpc`.
pub async fn open(config: &Config, rpc: SocketAddr) -> Result<Option<Supply>> {
    let Some(kind) = config.provider.kind else { return Ok(None) };
    let blueprint = Blueprint::new(config, rpc.port())?;
    let slots = blueprint.slots;
    match kind {
        ProviderKind::Process => {
            let provider = Arc::new(process::Processes::new(config, blueprint, rpc)?);
            Ok(Some(Supply { provider, prefix: "taskmanager".into(), slots }))
        }
        ProviderKind::Kubernetes => {
            let pods = kubernetes::Pods::open(config, blueprint).await?;
            Ok(Some(Supply { prefix: pods.prefix(), provider: Arc::new(pods), slots }))
        }
        ProviderKind::Yarn => yarn::supply(config, blueprint).map(Some),
    }
}
