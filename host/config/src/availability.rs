//! How several JobManagers choose their leader, and where they keep what outlasts it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::Config;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Election {
    Etcd,
    Kubernetes,
}

#[derive(Clone, Default)]
pub struct AvailabilityOptions {
    pub election: Option<Election>,
    /// By which the others reach this JobManager.
    pub host: Option<String>,
    pub etcd: EtcdOptions,
    pub(crate) storage_dir: Option<String>,
    pub(crate) cluster_id: Option<String>,
    pub(crate) etcd_lease: Duration,
    pub(crate) kubernetes_lease: Duration,
}

#[derive(Clone, Default)]
pub struct EtcdOptions {
    pub endpoints: Vec<String>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub ca: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl AvailabilityOptions {
    pub fn lease(&self) -> Duration {
        if self.election == Some(Election::Kubernetes) { self.kubernetes_lease } else { self.etcd_lease }
    }

    pub fn storage_dir(&self) -> Result<&str> {
        self.storage_dir.as_deref().context(
            "high availability needs a place for jobs and packages that every JobManager can reach. Set \
             high-availability.storageDir",
        )
    }
}

impl Config {
    /// What the JobManagers of one cluster have in common.
    pub fn cluster_id(&self) -> &str {
        self.availability.cluster_id.as_deref().or(self.kubernetes.cluster_id.as_deref()).unwrap_or("default")
    }

    /// Where a TaskManager looks for a JobManager. With an election to ask, it tries no address that it was not given.
    pub fn job_manager_addresses(&self) -> &[String] {
        let is_unneeded = self.availability.election.is_some() && !self.given.contains_key("jobmanager.rpc.address");
        if is_unneeded { &[] } else { &self.rpc_addresses }
    }
}
