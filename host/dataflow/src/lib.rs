//! The task loop: exchange, time, windows and joins.

mod api;
mod batch_size;
mod chain;
mod checkpoint;
mod error;
mod exchange;
mod gauges;
mod input;
mod mailbox;
mod operators;
mod source;
mod task;
mod user_metrics;

pub use api::{CheckpointOrder, Settings, StateSettings, Task, TaskControl, TaskError, TaskEvent};
pub use exchange::Exchange;
pub use task::run;
pub use tidemill_state::BackendKind;
