//! Keyed state: key groups, tables, timers, backends, and the runs in which it is checkpointed.

mod backend;
mod elements;
mod journal;
mod key_group;
pub mod layout;
mod page;
mod partials;
mod rows;
pub mod run;
mod small;
mod store;
mod table;
mod timers;

pub use backend::{BackendKind, BackendOptions};
pub use elements::{Elements, Expiry, Range};
pub use journal::{Delta, Journal};
pub use key_group::{groups_of, key_group, subtask_of};
pub use layout::{MAX_KEY_BYTES, Scope, Space, Window};
pub use page::{Page, PageLimit};
pub use partials::{Partial, Partials};
pub use rows::{RowCursor, Rows};
pub use small::Key;
pub use store::{Destination, Store};
pub use table::{Found, Table};
pub use timers::{Timer, Timers};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    OverBudget(#[from] tidemill_budget::OverBudget),
    #[error("{file} is damaged: {problem}. Restore from another checkpoint or savepoint")]
    Damaged { file: String, problem: String },
    #[error("cannot keep working files in {folder}: {cause}. Free some space, or set io.tmp.dirs to another folder")]
    Scratch { folder: String, cause: String },
    #[error("this tidemill was built without RocksDB. Build it with `--features rocksdb`, or use the hashmap backend")]
    NoRocksDb,
    /// From checkpoint storage, which has named the file.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    fn scratch(folder: &std::path::Path, cause: impl ToString) -> Self {
        Self::Scratch { folder: folder.display().to_string(), cause: cause.to_string() }
    }
}
