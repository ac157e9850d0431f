//! What a job's author sees.

pub mod connector;
pub mod context;
mod edges;
pub mod env;
pub mod functions;
pub mod http;
pub mod join;
pub mod kafka;
pub mod keyed;
pub mod lookup;
pub mod message;
pub mod postgres;
pub mod retry;
pub mod stream;
pub mod window;
