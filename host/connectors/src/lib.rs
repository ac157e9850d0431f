//! Sources, sinks and their formats: see docs/files.md.
//!
//! `source` brings bytes in and `decode` turns them into typed frames. `encode` turns a guest's values into lines and
//! `sink` sends them out. Only `store` knows where files live.

mod api;
mod avro;
mod bad_record;
mod decode;
mod encode;
mod failure;
mod http;
mod kafka;
mod lookup;
mod parquet;
mod postgres;
mod reactor;
mod retry;
mod sink;
mod source;
mod store;
#[cfg(test)]
mod tests;

pub use api::*;
pub use bad_record::dead_letters;
pub use encode::msgpack_to_json;
pub use failure::{Failure, FailureKind};
pub use http::http_host;
pub use kafka::Message;
pub use lookup::{Answers, Call, Caller, CallerCounts, Outcome, check_lookup};
pub use retry::backoffs;
pub use sink::{Printer, SinkSnapshots, SinkTask, check_sink, sink, sweep_sink};
pub use source::source;
