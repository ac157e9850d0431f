//! The keys and values of stored state: see docs/stored-formats.md. Keys sort so that what is read together lies
//! together. Savepoints hold these bytes, so they may change only with a migration.

use std::fmt::Debug;
use std::hash::Hash;

/// So that a key's length fits two bytes.
pub const MAX_KEY_BYTES: usize = u16::MAX as usize;

/// The first byte of a stored key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Space {
    /// A key's value states, or a window's aggregate.
    Cell = 0,
    Sessions = 1,
    /// How many rows a key has had, for count windows.
    Count = 2,
    Row = 3,
    Element = 4,
    EventTimer = 5,
    ProcessingTimer = 6,
    /// When to look for expired state. Those are worked out again on restore, so snapshots leave them out.
    EventSweep = 0xf0,
    ProcessingSweep = 0xf1,
}

impl Space {
    pub(crate) const FIRST_TRANSIENT: u8 = Self::EventSweep as u8;
}

/// What, besides the key, a cell or a timer belongs to. Its bytes sort as it does.
pub trait Scope: Copy + Ord + Hash + Debug + Default {
    fn write(self, to: &mut Vec<u8>);
    fn read(bytes: &[u8]) -> Option<Self>;
}

impl Scope for () {
    fn write(self, _: &mut Vec<u8>) {}

    fn read(bytes: &[u8]) -> Option<Self> {
        bytes.is_empty().then_some(())
    }
}

/// From `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Window {
    pub start: i64,
    pub end: i64,
}

impl Scope for Window {
    fn write(self, to: &mut Vec<u8>) {
        to.extend_from_slice([self.start, self.end].map(ordered).as_flattened());
    }

    fn read(bytes: &[u8]) -> Option<Self> {
        let (&[start, end], []) = bytes.as_chunks() else { return None };
        Some(Self { start: from_ordered(start), end: from_ordered(end) })
    }
}

/// A stored key, taken apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StoredKey<'a> {
    /// The key of the records that it belongs to.
    pub key: &'a [u8],
    pub item: Item<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item<'a> {
    Cell {
        scope: &'a [u8],
    },
    Sessions,
    Count,
    Row {
        port: u8,
        time: i64,
    },
    /// `member` is a map's key, or a list element's place.
    Element {
        state: u8,
        member: &'a [u8],
    },
    Timer {
        space: Space,
        time: i64,
        scope: &'a [u8],
    },
}

impl<'a> StoredKey<'a> {
    pub fn parse(stored: &'a [u8]) -> Option<Self> {
        const TIMERS: [Space; 4] =
            [Space::EventTimer, Space::ProcessingTimer, Space::EventSweep, Space::ProcessingSweep];
        let split_key = |bytes: &'a [u8]| {
            let (length, rest) = bytes.split_first_chunk()?;
            rest.split_at_checked(u16::from_be_bytes(*length).into())
        };
        let (&first, rest) = stored.split_first()?;
        if let Some(space) = TIMERS.into_iter().find(|&space| space as u8 == first) {
            let (time, rest) = rest.split_first_chunk()?;
            let (key, scope) = split_key(rest)?;
            return Some(Self { key, item: Item::Timer { space, time: from_ordered(*time), scope } });
        }
        let (key, rest) = split_key(rest)?;
        let item = match (first, rest) {
            (0, scope) => Item::Cell { scope },
            (1, []) => Item::Sessions,
            (2, []) => Item::Count,
            (3, &[port, ref rest @ ..]) => Item::Row { port, time: from_ordered(*rest.first_chunk()?) },
            (4, &[state, ref member @ ..]) => Item::Element { state, member },
            _ => return None,
        };
        Some(Self { key, item })
    }
}

/// One state's part of a stored cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CellValue<'a> {
    pub state: u8,
    pub written: i64,
    pub value: &'a [u8],
}

impl<'a> CellValue<'a> {
    pub fn append_to(self, cell: &mut Vec<u8>) {
        cell.push(self.state);
        cell.extend_from_slice(&self.written.to_le_bytes());
        cell.extend_from_slice(&(self.value.len() as u32).to_le_bytes());
        cell.extend_from_slice(self.value);
    }

    pub fn all_of(mut cell: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let (&state, rest) = cell.split_first()?;
            let (written, rest) = element(rest)?;
            let (length, rest) = rest.split_first_chunk()?;
            let (value, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            cell = rest;
            Some(Self { state, written, value })
        })
    }
}

/// When a stored element was written, and its value.
pub fn element(stored: &[u8]) -> Option<(i64, &[u8])> {
    stored.split_first_chunk().map(|(written, value)| (i64::from_le_bytes(*written), value))
}

/// Replaces `stored` with the start of the stored keys of one record key.
pub(crate) fn start(stored: &mut Vec<u8>, space: Space, key: &[u8]) {
    stored.clear();
    stored.push(space as u8);
    append_key(stored, key);
}

/// Parts a stored key after its prefix: the space and the record's key, with the port of a row or the state of an
/// element. For a timer it is the space alone.
#[inline]
pub(crate) fn split_prefix(stored: &[u8]) -> (&[u8], &[u8]) {
    let length = match *stored {
        [space, high, low, ..] if space < Space::EventTimer as u8 => {
            3 + usize::from(u16::from_be_bytes([high, low])) + usize::from(space >= Space::Row as u8)
        }
        _ => 1,
    };
    stored.split_at(length.min(stored.len()))
}

/// Replaces `stored` with a timer's key.
pub(crate) fn timer(stored: &mut Vec<u8>, space: Space, time: i64, key: &[u8], scope: impl Scope) {
    stored.clear();
    stored.push(space as u8);
    stored.extend_from_slice(&ordered(time));
    append_key(stored, key);
    scope.write(stored);
}

pub(crate) fn append_key(stored: &mut Vec<u8>, key: &[u8]) {
    stored.extend_from_slice(&(key.len() as u16).to_be_bytes());
    stored.extend_from_slice(key);
}

/// Bytes that sort as the numbers do.
pub(crate) fn ordered(number: i64) -> [u8; 8] {
    (number ^ i64::MIN).to_be_bytes()
}

pub(crate) fn from_ordered(bytes: [u8; 8]) -> i64 {
    i64::from_be_bytes(bytes) ^ i64::MIN
}

/// The least key that is greater than all that start with `prefix`, which is not all `ff`.
pub(crate) fn after(prefix: &[u8]) -> Vec<u8> {
    let mut next = prefix.to_vec();
    while next.pop_if(|byte| *byte == u8::MAX).is_some() {}
    if let Some(last) = next.last_mut() {
        *last += 1;
    }
    next
}
