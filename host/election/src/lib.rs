//! Elects the leading JobManager through etcd or a Kubernetes Lease.
//!
//! Either is only a [`Register`]: one value that can be compared and swapped. The leader rewrites its [`Claim`] there
//! several times a lease, and a standby takes over once it has seen no change for a whole lease. Each measures that on
//! its own monotonic clock, so clocks need not agree on the time.

mod candidate;
mod etcd;
mod kubernetes;
mod leadership;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::Result;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

pub use candidate::{Candidate, Term};
pub use etcd::Etcd;
pub use kubernetes::KubernetesLease;
pub use leadership::Leadership;

/// Callers set the time limits.
pub trait Register: Send + Sync {
    /// For messages.
    fn name(&self) -> String;

    fn read(&self) -> BoxFuture<'_, Result<Option<Entry>>>;

    /// Writes only if the version is still `expected`, and then returns the new one. After an error it may have written.
    fn swap<'a>(&'a self, expected: Option<&'a str>, claim: &'a Claim) -> BoxFuture<'a, Result<Option<String>>>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Is new after each write.
    pub version: String,
    pub claim: Claim,
}

/// This is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Claim {
    /// Is new each time that a process stands. `None` once it has resigned.
    pub holder: Option<String>,
    /// `HOST:PORT` of its RPC port.
    pub address: String,
    /// Rises with each leadership.
    pub epoch: u64,
    pub lease_millis: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leader {
    pub address: String,
    pub epoch: u64,
}

impl Claim {
    pub fn leader(&self) -> Option<Leader> {
        self.holder.as_ref().map(|_| Leader { address: self.address.clone(), epoch: self.epoch })
    }

    fn lease(&self) -> Duration {
        Duration::from_millis(self.lease_millis)
    }
}
