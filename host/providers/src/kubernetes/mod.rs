//! Clusters on Kubernetes.
//!
//! A cluster is the Deployment of its JobManagers, which owns all its other objects, so deleting that removes it. Objects
//! are handled as JSON, which lets a pod template use fields that are newer than this release.

mod client;
mod cluster;
mod manifests;
mod objects;
mod pod;
mod provider;
mod status;
mod watch;

pub use client::{client, cluster_id};
pub use cluster::{Cluster, Started};
pub use manifests::Manifests;
pub(crate) use provider::Pods;
