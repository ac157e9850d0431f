//! Tests that run the real `tidemill` binary on real jobs.

mod cli;
mod cluster;
mod conformance;
mod crashes;
mod departures;
mod examples;
mod faults;
mod files;
mod formats;
mod hostile;
mod lookups;
mod kafka;
mod minio;
mod model;
mod parsers;
mod plans;
mod postgres;
mod projects;
mod recovery;
mod rust_sdk;
mod s3;
mod savepoints;
mod state;
mod stateful;
mod support;
mod upgrades;
