//! Keyed state: key groups, tables, timers and stores.

mod elements;
mod key_group;
mod layout;
mod rows;
mod small;
mod store;
mod table;
mod timers;

pub use elements::{Elements, Expiry, Range};
pub use key_group::{key_group, subtask_of};
pub use layout::{MAX_KEY_BYTES, Scope, Window};
pub use rows::{RowCursor, Rows};
pub use small::Key;
pub use store::{Page, PageLimit, Store};
pub use table::Table;
pub use timers::{Timer, Timers};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    OverBudget(#[from] tidemill_budget::OverBudget),
}

pub type Result<T> = std::result::Result<T, Error>;
