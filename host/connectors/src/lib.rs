//! Sources, sinks and their formats.

mod api;

pub use api::*;
