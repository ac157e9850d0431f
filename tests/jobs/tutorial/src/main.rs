//! The job of docs/rust/tutorial.md.

include!(concat!(env!("OUT_DIR"), "/tutorial.rs"));
