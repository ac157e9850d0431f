//! Tests that run the real `tidemill` binary on real jobs.

mod cli;
mod conformance;
mod departures;
mod examples;
mod files;
mod model;
mod plans;
mod projects;
mod rust_sdk;
mod support;
