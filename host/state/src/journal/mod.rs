//! The changes to a store since its last checkpoint.
//!
//! Noting one is an append. Sorting is left to whoever uploads them, unless they outgrow memory first.

mod sorted;

use std::fs::File;
use std::io::BufWriter;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::Arc;

use tidemill_budget::{Account, Reservation};

use crate::run::{self, Cursor, Merge, RunReader, Summary};
use crate::{BackendOptions, Error, Result};
use sorted::{Sorted, change_at};

/// Of the operator's memory. As much again may be on its way to storage, and sorting takes some more.
const MEMORY_SHARE: usize = 32;
const BUFFER_BYTES: std::ops::RangeInclusive<usize> = 64 << 10..=256 << 20;
/// This many spills of one size are merged into one, which bounds the files that are open at once.
const FAN_IN: usize = 16;
const HEADER: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Change {
    /// A put of a key that was not there.
    Insert,
    Put,
    Delete,
    /// An insert that was taken back.
    Withdrawn,
}

/// Where in a journal a change was noted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticket(NonZeroU64);

pub struct Journal {
    delta: Delta,
    /// The earliest that is still good, which is that of the byte at `first_place` in the buffer.
    first_ticket: NonZeroU64,
    first_place: usize,
    withdrawn_bytes: usize,
    limit: usize,
    scratch: PathBuf,
    account: Account,
}

/// Changes in the order in which they were made: first the spills', then the buffer's.
pub struct Delta {
    /// Whether the changes are to an empty state, whatever came before.
    starts_over: bool,
    spills: Vec<Spill>,
    buffer: Vec<u8>,
    groups: u32,
    memory: Reservation,
}

struct Spill {
    file: Arc<File>,
    summary: Summary,
    /// How often its entries have been merged.
    level: u32,
    _disk: Reservation,
}

impl Journal {
    pub fn new(options: &BackendOptions, groups: u32, account: Account) -> Self {
        Self {
            delta: Delta::new(groups, &account),
            first_ticket: NonZeroU64::MIN,
            first_place: 0,
            withdrawn_bytes: 0,
            limit: buffer_limit(options.memory),
            scratch: options.scratch.clone(),
            account,
        }
    }

    /// Takes the changes so far.
    pub fn seal(&mut self) -> Delta {
        self.expire_tickets();
        let next = Delta::new(self.delta.groups, &self.account);
        std::mem::replace(&mut self.delta, next)
    }

    /// Says that the state is now empty, which is cheaper than to have each deletion sorted, uploaded and merged.
    pub fn start_over(&mut self) {
        self.seal();
        self.delta.starts_over = true;
    }

    /// For when the operator has less memory than it began with.
    pub(crate) fn shrink_to(&mut self, memory: usize) {
        self.limit = buffer_limit(memory);
    }

    #[inline]
    pub(crate) fn note(&mut self, change: Change, key: &[u8], value: &[u8]) -> Result<Ticket> {
        let size = HEADER + key.len() + value.len();
        if self.delta.buffer.len() + size > self.delta.buffer.capacity() {
            self.make_room(size)?;
        }
        let (ticket, buffer) = (Ticket(self.ticket_at(self.delta.buffer.len())), &mut self.delta.buffer);
        buffer.push(change as u8);
        buffer.extend_from_slice(&(key.len() as u32).to_le_bytes());
        buffer.extend_from_slice(&(value.len() as u32).to_le_bytes());
        buffer.extend_from_slice(key);
        buffer.extend_from_slice(value);
        Ok(ticket)
    }

    /// Takes back an insert, if it is still in the buffer. That is far cheaper than sorting it beside its deletion.
    #[inline]
    pub(crate) fn withdraw(&mut self, ticket: Ticket) -> bool {
        let Some(distance) = ticket.0.get().checked_sub(self.first_ticket.get()) else { return false };
        let place = self.first_place + distance as usize;
        self.delta.buffer[place] = Change::Withdrawn as u8;
        self.withdrawn_bytes += size_at(&self.delta.buffer, place);
        true
    }

    #[inline]
    fn ticket_at(&self, place: usize) -> NonZeroU64 {
        self.first_ticket.saturating_add((place - self.first_place) as u64)
    }

    /// For when the buffer is emptied.
    fn expire_tickets(&mut self) {
        (self.first_ticket, self.first_place, self.withdrawn_bytes) = (self.ticket_at(self.delta.buffer.len()), 0, 0);
    }

    /// Drops what was withdrawn from the older half of the buffer. The newer half moves as one, and keeps its tickets.
    fn sweep(&mut self) {
        let (buffer, mut read, mut kept) = (&mut self.delta.buffer, self.first_place, self.first_place);
        let middle = read.midpoint(buffer.len());
        while read < middle {
            let size = size_at(buffer, read);
            if buffer[read] != Change::Withdrawn as u8 {
                buffer.copy_within(read..read + size, kept);
                kept += size;
            }
            read += size;
        }
        self.withdrawn_bytes -= buffer.drain(kept..read).len();
        (self.first_ticket, self.first_place) = (self.ticket_at(read), kept);
    }

    #[cold]
    fn make_room(&mut self, size: usize) -> Result<()> {
        // Or short-lived timers would take memory by their rate and the checkpoints' interval, not by their number.
        if self.withdrawn_bytes > self.delta.buffer.len() / 4 * 3 {
            self.sweep();
            if self.delta.buffer.len() + size <= self.delta.buffer.capacity() {
                return Ok(());
            }
        }
        if !self.delta.buffer.is_empty() && self.delta.buffer.len() + size > self.limit {
            self.spill().map_err(|error| match error {
                Error::OverBudget(_) => error,
                other => Error::scratch(&self.scratch, other),
            })?;
        }
        let buffer = &mut self.delta.buffer;
        let capacity = (buffer.capacity() * 2).min(self.limit).max(buffer.len() + size);
        self.delta.memory.resize(capacity * 2)?;
        buffer.shrink_to(capacity);
        buffer.reserve_exact(capacity - buffer.len());
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        let spill = self.write(&mut Sorted::new(&self.delta.buffer, self.delta.groups), 0)?;
        self.expire_tickets();
        self.delta.buffer.clear();
        self.delta.spills.push(spill);
        while let Some(first) = self.delta.spills.len().checked_sub(FAN_IN)
            && let [oldest, .., newest] = &self.delta.spills[first..]
            && oldest.level == newest.level
        {
            let cursors = self.delta.spills[first..].iter().map(Spill::cursor).collect::<Result<_>>()?;
            let merged = self.write(&mut Merge::new(cursors), newest.level + 1)?;
            self.delta.spills.truncate(first);
            self.delta.spills.push(merged);
        }
        Ok(())
    }

    fn write(&self, entries: &mut dyn Cursor, level: u32) -> Result<Spill> {
        std::fs::create_dir_all(&self.scratch)?;
        let file = tempfile::tempfile_in(&self.scratch)?;
        let summary = run::write(entries, &mut BufWriter::new(&file), true)?;
        let disk = self.account.budget().disk_account("changes that wait for a checkpoint");
        Ok(Spill { file: Arc::new(file), summary, level, _disk: disk.reserve(summary.bytes as usize)? })
    }
}

#[inline]
fn size_at(buffer: &[u8], place: usize) -> usize {
    let (_, key, value) = change_at(buffer, place as u32);
    HEADER + key.len() + value.len()
}

fn buffer_limit(memory: usize) -> usize {
    (memory / MEMORY_SHARE).clamp(*BUFFER_BYTES.start(), *BUFFER_BYTES.end())
}

impl Spill {
    fn cursor(&self) -> Result<RunReader<Arc<File>>> {
        RunReader::open(self.file.clone(), &self.summary, 0..u32::MAX)
    }
}

impl Delta {
    fn new(groups: u32, account: &Account) -> Self {
        Self { starts_over: false, spills: Vec::new(), buffer: Vec::new(), groups, memory: account.reservation() }
    }

    pub fn starts_over(&self) -> bool {
        self.starts_over
    }

    /// The last change to each key, in the order of a run.
    pub fn entries(&self) -> Result<Box<dyn Cursor + '_>> {
        let buffered: Box<dyn Cursor> = Box::new(Sorted::new(&self.buffer, self.groups));
        if self.spills.is_empty() {
            return Ok(buffered);
        }
        let spilled = Merge::new(self.spills.iter().map(Spill::cursor).collect::<Result<_>>()?);
        Ok(Box::new(Merge::new(vec![Box::new(spilled), buffered])))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use tidemill_budget::Budget;

    use super::*;
    use crate::run::Entry;
    use crate::{BackendKind, Space, layout};

    #[test]
    fn replaying_each_delta_gives_the_state_however_often_it_spilled() {
        let (scratch, budget) = (tempfile::tempdir().unwrap(), Budget::new(1 << 20));
        let options = BackendOptions { kind: BackendKind::HashMap, scratch: scratch.path().into(), memory: 0 };
        let mut journal = Journal::new(&options, 8, budget.account("the journal"));
        let (mut random, mut state, mut replayed) = (fastrand::Rng::with_seed(1), BTreeMap::new(), BTreeMap::new());
        for changes in [0, 10, 3_000, 120_000, 500] {
            for _ in 0..changes {
                let (mut key, value) = (Vec::new(), vec![random.u8(..); random.usize(..40)]);
                layout::start(&mut key, Space::Cell, &random.u16(..50).to_le_bytes());
                // Keys that differ only late, or only in how many zeros they end with.
                key.resize(key.len() + random.usize(..30), 0);
                key.extend(random.bool().then_some(1));
                let change = match random.bool() {
                    true => state.insert(key.clone(), value.clone()).map_or(Change::Insert, |_| Change::Put),
                    false => (state.remove(&key), Change::Delete).1,
                };
                journal.note(change, &key, &value).unwrap();
            }
            let delta = journal.seal();
            assert_eq!(delta.spills.iter().any(|spill| spill.level > 0), changes == 120_000);
            let (mut entries, mut previous) = (delta.entries().unwrap(), None);
            while entries.advance().unwrap() {
                let Entry { group, key, value } = entries.entry();
                assert!(previous.replace((group, key.to_vec())) < Some((group, key.to_vec())));
                match value {
                    Some(value) => replayed.insert(key.to_vec(), value.to_vec()),
                    None => replayed.remove(key),
                };
            }
            assert!(replayed == state, "after {changes} changes");
        }
        assert_eq!(budget.used(), 0);
    }

    #[test]
    fn inserts_that_are_soon_withdrawn_take_no_room_and_spoil_no_other() {
        let (scratch, budget) = (tempfile::tempdir().unwrap(), Budget::new(1 << 30));
        let options = BackendOptions { kind: BackendKind::HashMap, scratch: scratch.path().into(), memory: 1 << 30 };
        let mut journal = Journal::new(&options, 1, budget.account("the journal"));
        let (mut random, mut live, mut expired) = (fastrand::Rng::with_seed(2), Vec::new(), 0);
        for number in 0..200_000_u32 {
            let mut key = Vec::new();
            layout::start(&mut key, Space::Cell, &number.to_be_bytes());
            live.push((journal.note(Change::Insert, &key, &vec![0; random.usize(..9)]).unwrap(), key));
            if live.len() > 200 {
                let among = if random.u16(..1_000) == 0 { 0 } else { 150 };
                let (ticket, key) = live.remove(random.usize(among..live.len()));
                if !journal.withdraw(ticket) {
                    journal.note(Change::Delete, &key, &[]).unwrap();
                    expired += 1;
                }
            }
        }
        assert!(expired > 0 && budget.used() < 256 << 10, "{expired} expired, {} bytes", budget.used());
        let (delta, mut present) = (journal.seal(), Vec::new());
        let mut entries = delta.entries().unwrap();
        while entries.advance().unwrap() {
            present.extend(entries.entry().value.map(|_| entries.entry().key.to_vec()));
        }
        assert_eq!(present, Vec::from_iter(live.into_iter().map(|(_, key)| key)));
    }
}
