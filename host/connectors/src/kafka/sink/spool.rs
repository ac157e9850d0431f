//! Output that waits for its checkpoint: in memory while it is small, and then as a run in checkpoint storage.

use tidemill_budget::{Account, Reservation};
use tidemill_frame::{Blobs, BlobsBuf};
use tidemill_snapshot::{Run, read_runs, write_run};
use tidemill_state::run::{Cursor, Entry};
use tidemill_storage::Folder;

use crate::kafka::client::Trouble;
use crate::kafka::message::Outgoing;
use crate::{Error, Result};

/// A run is written in one transaction, which its size keeps short.
const LARGEST_RUN: usize = 8 << 20;
const BUDGET_SHARE: usize = 32;

pub struct Spool {
    pub folder: Folder,
    /// The first checkpoint that can hold what is written now. No sweep before it may take its runs for litter.
    pub checkpoint: u64,
    messages: BlobsBuf,
    limit: usize,
    runs: Vec<Run>,
    memory: Reservation,
}

impl Spool {
    pub fn new(folder: Folder, checkpoint: u64, memory: &Account) -> Self {
        let limit = (memory.budget().limit() / BUDGET_SHARE).min(LARGEST_RUN);
        Self {
            folder,
            checkpoint,
            messages: BlobsBuf::default(),
            limit,
            runs: Vec::new(),
            memory: memory.reservation(),
        }
    }

    pub fn add(&mut self, message: &Outgoing<'_>) -> Result<()> {
        self.messages.push_with(|to| message.store(to));
        if self.messages.footprint() > self.memory.bytes() {
            self.memory.resize(self.messages.footprint())?;
        }
        // Just short of the limit, which is where a growing buffer would double.
        if self.messages.data().len() >= self.limit / 8 * 7 { self.spill() } else { Ok(()) }
    }

    /// All that was added since the last call, in order.
    pub fn take_runs(&mut self) -> Result<Vec<Run>> {
        self.spill().map(|()| std::mem::take(&mut self.runs))
    }

    fn spill(&mut self) -> Result<()> {
        if !self.messages.is_empty() {
            let mut entries = Entries { messages: self.messages.view(), count: 0, key: [0; 4] };
            let run = write_run(&self.folder, Run::new_name(self.checkpoint), &mut entries, false);
            self.runs.extend(run.map_err(|error| Error::Failed(error.to_string()))?);
            self.messages.clear();
        }
        Ok(())
    }
}

/// Gives `send` each message of a run, in order.
pub fn replay(
    folder: &Folder,
    run: &Run,
    mut send: impl FnMut(&Outgoing<'_>) -> std::result::Result<(), Trouble>,
) -> std::result::Result<(), Trouble> {
    let lost =
        |cause: &dyn std::fmt::Display| Error::Failed(format!("output that is due for Kafka cannot be read: {cause}"));
    let mut entries = read_runs(folder, std::slice::from_ref(run), 0..1).map_err(|error| lost(&error))?;
    while entries.advance().map_err(|error| lost(&error))? {
        tidemill_budget::cpu::take_turn();
        let message = entries.entry().value.and_then(Outgoing::load);
        send(&message.ok_or_else(|| lost(&format!("{} is damaged", folder.location_of(&run.name))))?)?;
    }
    Ok(())
}

/// An entry's key is its message's place.
struct Entries<'a> {
    messages: Blobs<'a>,
    count: usize,
    key: [u8; 4],
}

impl Cursor for Entries<'_> {
    fn advance(&mut self) -> tidemill_state::Result<bool> {
        self.key = (self.count as u32).to_be_bytes();
        self.count += 1;
        Ok(self.count <= self.messages.len())
    }

    fn entry(&self) -> Entry<'_> {
        Entry { group: 0, key: &self.key, value: Some(self.messages.at(self.count - 1)) }
    }
}
