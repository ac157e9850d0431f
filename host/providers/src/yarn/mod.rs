//! Clusters on YARN.
//!
//! YARN's REST API cannot allocate containers. It can submit applications, each of which gets one container for its
//! master. So every process of a cluster is an application, and tags say which belong together.

mod cluster;
mod container;
mod http;
mod launch;
mod master;
mod provider;
mod rest;
mod staging;
mod start;

pub use cluster::Cluster;
pub use container::supervise;
pub use launch::Application;
pub(crate) use provider::supply;
pub use start::{Progress, Starting};
