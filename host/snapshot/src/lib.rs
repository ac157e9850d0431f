//! Checkpoints and savepoints: their format, and who restores what. See docs/stored-formats.md.

mod assign;
mod compatibility;
mod ids;
mod metadata;
mod runs;
mod snapshot;
mod stack;

pub use assign::{Assignment, KeyedRestore, OperatorRestore, RestoredList, StateMove, TaskRestore};
pub use ids::{needs_id, operator_ids};
pub use metadata::{Metadata, OperatorState, Part, SnapshotKind, SplitState, TaskSnapshot};
pub use runs::{Run, read_runs, write_run};
pub use snapshot::{METADATA, SHARED, Snapshot, checkpoint_folder, checkpoint_number};
pub use stack::RunStack;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Storage(#[from] tidemill_storage::Error),
    #[error(transparent)]
    State(#[from] tidemill_state::Error),
    #[error("there is no savepoint or completed checkpoint at {0}")]
    Missing(String),
    #[error("{file} has format version {found}, and this Tidemill reads up to {known}. Use a newer Tidemill")]
    TooNew { file: String, found: u32, known: u32 },
    /// One line for each thing that stands in the way.
    #[error("the job cannot take over the state in {location}:\n  {}", .problems.join("\n  "))]
    Refused { location: String, problems: Vec<String> },
}

pub type Result<T> = std::result::Result<T, Error>;
