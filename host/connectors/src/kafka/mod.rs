//! Kafka as a source and as a sink: see docs/kafka.md.

mod avro;
mod client;
mod cluster;
mod message;
mod native;
mod sink;
mod source;
mod value;

pub use message::Message;
pub(crate) use message::{ENVELOPE_COLUMNS, push_whole};
pub(crate) use sink::{check_sink, sink};
pub(crate) use source::source;
