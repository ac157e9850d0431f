//! The changes to a store since its last checkpoint.
//!
//! Noting one is an append. Sorting is left to whoever uploads them, unless they outgrow memory first.

use std::fs::File;
use std::io::BufWriter;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::Arc;

use tidemill_budget::{Account, Reservation};

use crate::layout::StoredKey;
use crate::run::{self, Cursor, Entry, Merge, RunReader, Summary};
use crate::{BackendOptions, Error, Result, key_group};

/// Of the operator's memory. As much again may be on its way to storage, and sorting takes some more.
const MEMORY_SHARE: usize = 32;
const BUFFER_BYTES: std::ops::RangeInclusive<usize> = 64 << 10..=16 << 20;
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
    /// The ticket of the first byte in the buffer.
    first_ticket: NonZeroU64,
    limit: usize,
    scratch: PathBuf,
    account: Account,
}

/// Changes in the order in which they were made: first the spills', then the buffer's.
pub struct Delta {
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
}

impl Journal {
    pub fn new(options: &BackendOptions, groups: u32, account: Account) -> Self {
        let limit = (options.memory / MEMORY_SHARE).clamp(*BUFFER_BYTES.start(), *BUFFER_BYTES.end());
        Self {
            delta: Delta::new(groups, &account),
            first_ticket: NonZeroU64::MIN,
            limit,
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

    #[inline]
    pub(crate) fn note(&mut self, change: Change, key: &[u8], value: &[u8]) -> Result<Ticket> {
        let size = HEADER + key.len() + value.len();
        if self.delta.buffer.len() + size > self.delta.buffer.capacity() {
            self.make_room(size)?;
        }
        let buffer = &mut self.delta.buffer;
        let ticket = Ticket(self.first_ticket.saturating_add(buffer.len() as u64));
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
        let place = ticket.0.get().checked_sub(self.first_ticket.get());
        place.map(|place| self.delta.buffer[place as usize] = Change::Withdrawn as u8).is_some()
    }

    fn expire_tickets(&mut self) {
        self.first_ticket = self.first_ticket.saturating_add(self.delta.buffer.len() as u64);
    }

    #[cold]
    fn make_room(&mut self, size: usize) -> Result<()> {
        if !self.delta.buffer.is_empty() && self.delta.buffer.len() + size > self.limit {
            self.spill().map_err(|error| Error::scratch(&self.scratch, error))?;
        }
        let buffer = &mut self.delta.buffer;
        let capacity = (buffer.capacity() * 2).min(self.limit).max(buffer.len() + size);
        self.delta.memory.resize(capacity.max(buffer.capacity()) * 2)?;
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
        Ok(Spill { file: Arc::new(file), summary, level })
    }
}

impl Spill {
    fn cursor(&self) -> Result<Box<dyn Cursor>> {
        Ok(Box::new(RunReader::open(self.file.clone(), &self.summary, 0..u32::MAX)?))
    }
}

impl Delta {
    fn new(groups: u32, account: &Account) -> Self {
        Self { spills: Vec::new(), buffer: Vec::new(), groups, memory: account.reservation() }
    }

    pub fn is_empty(&self) -> bool {
        self.spills.is_empty() && self.buffer.is_empty()
    }

    /// The last change to each key, in the order of a run.
    pub fn entries(&self) -> Result<Merge<'_>> {
        let mut cursors: Vec<Box<dyn Cursor>> = self.spills.iter().map(Spill::cursor).collect::<Result<_>>()?;
        cursors.push(Box::new(Sorted::new(&self.buffer, self.groups)));
        Ok(Merge::new(cursors))
    }
}

struct Sorted<'a> {
    buffer: &'a [u8],
    /// Each change's key group, place and the start of its key, in order.
    order: Vec<(u32, u32, [u64; 2])>,
    next: usize,
}

impl<'a> Sorted<'a> {
    fn new(buffer: &'a [u8], groups: u32) -> Self {
        let (mut order, mut place) = (Vec::new(), 0);
        while place < buffer.len() {
            let (change, key, value) = change_at(buffer, place as u32);
            if change != Change::Withdrawn as u8 {
                let group = StoredKey::parse(key).map_or(0, |stored| key_group(stored.key, groups));
                order.push((group, place as u32, first_words(key)));
            }
            place += HEADER + key.len() + value.len();
        }
        // Most keys differ in their first bytes, which spares a cache miss. One key's changes stay in order.
        let whole = |place| (change_at(buffer, place).1, place);
        order.sort_unstable_by(|a, b| (a.0, a.2).cmp(&(b.0, b.2)).then_with(|| whole(a.1).cmp(&whole(b.1))));
        Self { buffer, order, next: 0 }
    }
}

fn first_words(key: &[u8]) -> [u64; 2] {
    let mut bytes = [[0; 8]; 2];
    let length = key.len().min(size_of_val(&bytes));
    bytes.as_flattened_mut()[..length].copy_from_slice(&key[..length]);
    bytes.map(u64::from_be_bytes)
}

#[inline]
fn change_at(buffer: &[u8], place: u32) -> (u8, &[u8], &[u8]) {
    let (header, rest) = buffer[place as usize..].split_at(HEADER);
    let length = |at: usize| u32::from_le_bytes([header[at], header[at + 1], header[at + 2], header[at + 3]]) as usize;
    let (key, rest) = rest.split_at(length(1));
    (header[0], key, &rest[..length(5)])
}

impl Cursor for Sorted<'_> {
    fn advance(&mut self) -> Result<bool> {
        while let Some(&(_, place, _)) = self.order.get(self.next) {
            let (first, key, _) = change_at(self.buffer, place);
            let changes = self.order[self.next..].iter().map(|it| change_at(self.buffer, it.1));
            let (count, last) = changes.take_while(|it| it.1 == key).fold((0, first), |(n, _), it| (n + 1, it.0));
            self.next += count;
            // What came and went since the last checkpoint needs no mention.
            if (first, last) != (Change::Insert as u8, Change::Delete as u8) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn entry(&self) -> Entry<'_> {
        let (group, place, _) = self.order[self.next - 1];
        let (change, key, value) = change_at(self.buffer, place);
        Entry { group, key, value: (change != Change::Delete as u8).then_some(value) }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use tidemill_budget::Budget;

    use super::*;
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
                layout::start(&mut key, Space::Cell, &random.u16(..2000).to_le_bytes());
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
}
