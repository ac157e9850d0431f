//! Tests that run the real `tidemill` binary on real jobs.

mod cli;
mod plans;
mod support;
