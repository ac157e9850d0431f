//! Frames: lists of columns of little-endian numbers.

use std::ops::Range;

/// An output or a report is sent once it holds this much.
pub const FULL_BYTES: usize = 256 << 10;

/// The columns of a frame, in turn. Those that it lacks are empty.
pub struct Columns<'a> {
    frame: &'a [u8],
    lengths: &'a [[u8; 4]],
    position: usize,
}

impl<'a> Columns<'a> {
    pub fn of(frame: &'a [u8]) -> Self {
        let numbers = frame.as_chunks().0;
        let count = u32::from_le_bytes(numbers[0]) as usize;
        Self { frame, lengths: &numbers[1..=count], position: 4 + 4 * count }
    }

    pub fn bytes(&mut self) -> &'a [u8] {
        let Some(length) = self.lengths.split_off_first() else { return &[] };
        let start = self.position.next_multiple_of(8);
        self.position = start + u32::from_le_bytes(*length) as usize;
        &self.frame[start..self.position]
    }

    pub fn places(&mut self) -> Places<'a> {
        Places(self.bytes().as_chunks().0)
    }

    pub fn words(&mut self) -> Words<'a> {
        Words(self.bytes().as_chunks().0)
    }

    pub fn ends(&mut self) -> Ends<'a> {
        Ends(self.places())
    }

    pub fn blobs(&mut self) -> Blobs<'a> {
        Blobs(self.ends(), self.bytes())
    }
}

/// A column of `u32`.
#[derive(Clone, Copy)]
pub struct Places<'a>(&'a [[u8; 4]]);

impl Places<'_> {
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = u32> {
        self.0.iter().copied().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn get(self, index: usize) -> u32 {
        u32::from_le_bytes(self.0[index])
    }
}

/// A column of 64-bit numbers.
#[derive(Clone, Copy)]
pub struct Words<'a>(&'a [[u8; 8]]);

impl Words<'_> {
    #[inline]
    pub fn get(self, index: usize) -> i64 {
        i64::from_le_bytes(self.0[index])
    }

    pub fn len(self) -> usize {
        self.0.len()
    }
}

/// The offset at which each element ends.
#[derive(Clone, Copy)]
pub struct Ends<'a>(Places<'a>);

impl Ends<'_> {
    #[inline]
    pub fn range(self, index: usize) -> Range<usize> {
        let end = self.0.get(index);
        index.checked_sub(1).map_or(0, |before| self.0.get(before) as usize)..end as usize
    }
}

#[derive(Clone, Copy)]
pub struct Blobs<'a>(Ends<'a>, &'a [u8]);

impl<'a> Blobs<'a> {
    #[inline]
    pub fn get(self, index: usize) -> &'a [u8] {
        &self.1[self.0.range(index)]
    }

    pub fn len(self) -> usize {
        self.0.0.0.len()
    }
}

/// What `scan` and `more-rows` return.
pub struct Page<'a> {
    pub keys: Blobs<'a>,
    pub values: Blobs<'a>,
    pub more: bool,
}

impl<'a> Page<'a> {
    pub fn of(frame: &'a [u8]) -> Self {
        let mut columns = Columns::of(frame);
        Self { keys: columns.blobs(), values: columns.blobs(), more: columns.bytes() == [1] }
    }
}

#[derive(Default)]
pub struct BlobsBuffer {
    pub ends: Vec<u8>,
    pub bytes: Vec<u8>,
}

impl BlobsBuffer {
    #[inline]
    pub fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        self.ends.extend_from_slice(&(self.bytes.len() as u32).to_le_bytes());
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len() / 4
    }
}

/// Moves the columns' contents into `frame`.
pub fn pack(frame: &mut Vec<u8>, columns: &mut [&mut Vec<u8>]) {
    let pad = |frame: &mut Vec<u8>| frame.resize(frame.len().next_multiple_of(8), 0);
    frame.clear();
    frame.extend_from_slice(&(columns.len() as u32).to_le_bytes());
    frame.extend(columns.iter().flat_map(|column| (column.len() as u32).to_le_bytes()));
    pad(frame);
    for column in columns {
        frame.append(column);
        pad(frame);
    }
}
