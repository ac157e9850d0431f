//! The task loop: exchange, time, windows and joins.

mod api;
mod chain;
mod error;
mod exchange;
mod input;
mod mailbox;
mod metrics;
mod operators;
mod source;
mod task;

pub use api::{Settings, Task, TaskControl, TaskError, TaskEvent};
pub use exchange::Exchange;
pub use metrics::Metrics;
pub use task::run;
