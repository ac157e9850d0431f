//! Tests that run the real `tidemill` binary on real jobs.

// The REST API and its clients.
mod changes;
mod client;
mod flink_cli;
mod remote;
mod rest;

mod cli;
mod cluster;
mod compatibility;
mod conformance;
mod control_plane;
mod crashes;
mod departures;
mod deploy;
mod examples;
mod faults;
mod files;
mod formats;
mod ha;
mod hostile;
mod isolation;
mod kafka;
mod kubernetes;
mod lookups;
mod metrics;
mod minio;
mod model;
mod nexmark;
mod parsers;
mod plans;
mod postgres;
mod projects;
mod providers;
mod recovery;
mod rust_sdk;
mod s3;
mod savepoints;
mod state;
mod stateful;
mod support;
mod tenants;
mod upgrades;
mod yarn;
