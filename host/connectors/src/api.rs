//! What the task loop asks of every connector.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use tidemill_budget::{Account, OverBudget};
use tidemill_frame::{Blobs, Column};
use tidemill_snapshot::Run;

use crate::Message;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
    /// A sentence that names the cause and the remedy.
    #[error("{0}")]
    Failed(String),
    #[error("cancelled")]
    Cancelled,
}

/// Says whether the task has been cancelled, for a connector that is waiting.
pub type Cancelled = Arc<dyn Fn() -> bool + Send + Sync>;

/// Asks the JobManager whether it still counts on this task's TaskManager. If not, the future never ends.
pub type Confirm = Arc<dyn Fn() -> futures::future::BoxFuture<'static, ()> + Send + Sync>;

pub type Result<T> = std::result::Result<T, Error>;

/// A part of a source's input that is read in order and has its own watermark.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Split {
    /// JSON that says what is left to read. Only the source looks inside.
    pub position: String,
    /// What is left, in bytes, if that is known.
    pub size: Option<u64>,
}

pub trait Source: Send + Sync {
    /// Lists the input, once for the whole job. Files may be cut up so that `readers` have equal shares.
    fn splits(&self, readers: u32) -> Result<Vec<Split>>;

    /// `waker` is woken when a reader that gave [`Read::Pending`] may have more.
    fn open(&self, position: &str, memory: &Account, waker: &Waker) -> Result<Box<dyn SplitReader>>;

    /// For a split that has no records, but watches for other splits: how long to wait after [`Read::Pending`].
    fn watch_interval(&self, _position: &str) -> Option<Duration> {
        None
    }

    /// Whether its splits are all kept open and read by turns, since none need ever end.
    fn is_live(&self) -> bool {
        false
    }

    /// Says how many splits the subtask has, before any is opened and whenever it gains one.
    fn expect_splits(&mut self, _count: usize) {}

    fn hear(&mut self, _milestone: Milestone) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Milestone {
    /// The splits' positions have just been noted for this checkpoint.
    Taken(u64),
    /// The checkpoints up to this one are complete. It may be said many times.
    Completed(u64),
    /// The job has finished or was stopped, and what was read is final.
    Finished,
}

pub trait SplitReader: Send {
    /// Replaces `batch` with up to `max_records` records, good and bad together, and fewer if they are large.
    /// Never waits for input that may not come.
    fn read(&mut self, max_records: usize, batch: &mut SourceBatch) -> Result<Read>;

    /// Describes a record of the last batch that the guest refused. `None` if there is no such record.
    fn reject(&mut self, index: usize, field: Option<String>, error: String) -> Result<Option<BadRecord>>;

    /// Takes the splits that the last read found. They are no longer part of what remains of this one.
    fn discovered(&mut self) -> Vec<Split> {
        Vec::new()
    }

    /// What is left after the last batch.
    fn remaining(&self) -> Split;

    /// The size of [`Self::remaining`], which is asked for after every read.
    fn bytes_left(&self) -> Option<u64> {
        self.remaining().size
    }

    /// False if opening it again at its position means reading all that came before, as with gzip.
    fn seeks(&self) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Read {
    More,
    /// Nothing more for now.
    Pending,
    /// There is more, but it has yet to arrive. However long that takes, the split does not go idle.
    Fetching,
    /// Nothing more for now, and time need not wait for it.
    Idle,
    /// The batch, which may be empty, is the split's last.
    End,
}

#[derive(Debug, Default)]
pub struct SourceBatch {
    /// A typed frame of the good records.
    pub typed: Vec<u8>,
    pub records: usize,
    pub bad: Vec<BadRecord>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadRecord {
    /// The file's path, "standard input", or the topic.
    pub source: String,
    /// Where the record starts, from 1, or its offset.
    pub line: u64,
    pub field: Option<String>,
    pub error: String,
    pub raw: String,
    /// If it came from Kafka.
    pub message: Option<Box<Message>>,
}

/// One subtask's end of a sink. Dropping it discards what was not prepared.
pub trait SinkWriter: Send {
    /// `values` are in the sink's codec and come from the guest. `timestamps` is as long, or empty.
    fn write(&mut self, values: Blobs<'_>, timestamps: Column<'_, i64>) -> Result<()>;

    /// Called when the task has nothing to do, and now and then while it has, so that output does not linger.
    fn flush(&mut self) -> Result<()>;

    /// Makes what was written durable but not yet visible. Returns JSON for [`Self::commit`], one for each part.
    fn prepare(&mut self) -> Result<Vec<String>>;

    /// Follows [`Self::prepare`], with the first checkpoint that holds those parts.
    fn passed(&mut self, _checkpoint: u64) {}

    /// The file in checkpoint storage that a prepared part is in, which must be kept with every snapshot that has it.
    fn file_of(&self, _prepared: &str) -> Option<Run> {
        None
    }

    /// Publishes a prepared part, which may be another writer's. Repeating it changes nothing.
    fn commit(&mut self, prepared: &str) -> Result<()>;

    /// Discards a prepared part that will never be committed.
    fn abort(&mut self, prepared: &str) -> Result<()>;

    /// How many bad records it has dropped since it was last asked.
    fn take_skipped(&mut self) -> u64 {
        0
    }
}
