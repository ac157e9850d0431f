//! From a package to jobs that are ready to run. Everything here blocks.

mod document;
mod prepare;
mod program;
mod replace;
mod splits;

pub use prepare::{Prepared, can_replay, check_connectors, origin, prepare};
pub use program::{Launch, Main, Preview, Verdict, random_id};
