//! What a JobMaster asks to have done in storage, and what it hears back.

use std::collections::BTreeMap;
use std::sync::Arc;

use tidemill_graph::Subtask;
use tidemill_protocol::Split;
use tidemill_snapshot::{Assignment, SnapshotKind, TaskSnapshot};

#[derive(Clone, Debug, PartialEq)]
pub enum Chore {
    /// Writes the metadata of every task's answer: a savepoint's in that folder, or else a checkpoint's.
    Write { number: u64, answers: BTreeMap<Subtask, TaskSnapshot>, savepoint: Option<String> },
    /// Copies the latest checkpoint into a savepoint in this folder.
    Export(String),
    /// Removes the folder of a savepoint that failed.
    Discard(String),
    /// Finds out from storage, which alone knows if a write has landed, where the next attempt starts. `is_whole` is
    /// whether no task runs.
    Prepare { is_whole: bool },
    /// Records that a job without checkpoints is about to publish, so that no later JobManager runs it again.
    Seal,
    /// Clears up once the last attempt's tasks have ended.
    Close { finished: bool },
}

#[derive(Debug)]
pub enum Done {
    /// The location of what was written or exported. A checkpoint that could not be written may exist all the same.
    Stored(Result<String, String>),
    Discarded,
    Prepared(Result<Origin, String>),
    Sealed(Result<(), String>),
    /// `has_checkpoint` is false only if there certainly is none.
    Closed {
        has_checkpoint: bool,
    },
}

/// What an attempt starts from.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// For each subtask that has any, of the sources that are not restored.
    pub splits: BTreeMap<Subtask, Vec<Split>>,
    pub restored: Option<Arc<Restored>>,
}

#[derive(Debug)]
pub struct Restored {
    pub number: u64,
    pub kind: SnapshotKind,
    pub location: String,
    /// Whether it is in the job's own folder.
    pub is_own: bool,
    pub assignment: Assignment,
}
