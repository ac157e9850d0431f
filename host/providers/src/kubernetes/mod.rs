//! Clusters on Kubernetes.

mod client;

pub use client::{client, cluster_id};
