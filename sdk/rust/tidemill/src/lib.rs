//! Write Tidemill jobs in Rust.
//!
//! A job is a binary crate whose `main` describes streams of serde types and the functions between them.
//! `tidemill run` builds it as a WebAssembly component and runs it.
//!
//! ```no_run
//! use tidemill::{EndOfInput, Env, Files};
//!
//! #[tidemill::main]
//! fn main(env: &Env) {
//!     env.read(Files::text("visitors.txt"))
//!         .key_by(|name| name.clone())
//!         .window(EndOfInput)
//!         .count()
//!         .map(|visits| format!("{} came {} times", visits.key, visits.value))
//!         .print();
//! }
//! ```
//!
//! `main` runs once to give the plan and again in each task, so it must describe the same job every time.

// Outside WebAssembly a job compiles, for its tests, but nothing calls the runtime.
#![cfg_attr(not(target_family = "wasm"), allow(dead_code))]

mod api;
mod bytes;
mod codec;
#[doc(hidden)]
mod entry;
mod graph;
mod metrics;
mod operators;
mod runtime;
mod state;
#[cfg(not(target_family = "wasm"))]
pub mod testing;
mod time;

use std::hash::Hash;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use api::connector::{BadRecord, Compression, Connector, Files, Print, Readable, Stdin, Writable};
pub use api::context::{BroadcastContext, Context, KeyedContext, SideOutput};
pub use api::env::Env;
pub use api::functions::{Aggregate, BroadcastProcess, Function, KeyedCoProcess, KeyedProcess, Next, Source};
pub use api::http::{Http, Request, Response};
pub use api::join::Joined;
pub use api::kafka::{Kafka, Offset, Topics};
pub use api::keyed::{BroadcastConnected, KeyedConnected, KeyedStream};
pub use api::lookup::{Failure, FailureKind, Lookup, RequestTo};
pub use api::message::Message;
pub use api::postgres::Postgres;
pub use api::retry::Retry;
pub use api::stream::{Connected, Sink, Stream};
pub use api::window::{Assigner, Count, EndOfInput, Session, Sliding, Tumbling, Window, Windowed, WindowedStream};
pub use bytes::Bytes;
pub use metrics::{Counter, Gauge, Histogram};
pub use operators::rows::Rows;
pub use state::{
    BroadcastState, ExpiringStates, KeyedStates, ListState, MapState, OperatorState, OperatorStates, Ttl, ValueState,
};
pub use tidemill_macros::main;
pub use time::{Millis, ParseTimestampError, Timer, Timestamp, Watermarks};

/// What a stream or a state can hold. Derive `Clone`, `Serialize` and `Deserialize` to get it.
pub trait Record: Serialize + DeserializeOwned + Clone + 'static {}

impl<T: Serialize + DeserializeOwned + Clone + 'static> Record for T {}

/// What records can be grouped by: strings, integers, booleans, timestamps, enums without data, and options,
/// tuples, lists and structs of those.
pub trait Key: Record + Eq + Hash {}

impl<T: Record + Eq + Hash> Key for T {}

#[doc(hidden)]
pub mod __private {
    pub use crate::entry::{Main, Outcome, Refusal, explain_native_run, refuse_arguments};
}

#[cfg(doctest)]
#[doc = include_str!("../../../../docs/rust/api.md")]
struct ApiPage;
