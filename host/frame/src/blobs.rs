//! Byte strings laid end to end, with a column of the offsets at which they end.

use crate::{Column, ColumnBuf, Malformed};

#[derive(Clone, Copy, Debug)]
pub struct Blobs<'a> {
    ends: Column<'a, u32>,
    data: &'a [u8],
}

impl<'a> Blobs<'a> {
    pub fn parse(ends: &'a [u8], data: &'a [u8]) -> Result<Self, Malformed> {
        let ends = Column::<u32>::parse(ends)?;
        let (in_order, last) = ends.iter().fold((true, 0), |(in_order, last), end| (in_order & (last <= end), end));
        if !in_order || last as usize > data.len() {
            return Err(Malformed::new("a frame's offsets run backwards or past its bytes"));
        }
        Ok(Self { ends, data })
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Of all the blobs together.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.len().checked_sub(1).map_or(0, |last| self.ends.at(last) as usize)
    }

    /// Panics if there is no such blob.
    #[inline]
    pub fn at(&self, index: usize) -> &'a [u8] {
        let start = if index == 0 { 0 } else { self.ends.at(index - 1) };
        &self.data[start as usize..self.ends.at(index) as usize]
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &'a [u8]> + use<'a> {
        let (data, mut start) = (self.data, 0);
        self.ends.iter().map(move |end| &data[std::mem::replace(&mut start, end as usize)..end as usize])
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BlobsBuf {
    ends: ColumnBuf<u32>,
    data: Vec<u8>,
}

impl BlobsBuf {
    pub fn parse(ends: Vec<u8>, data: Vec<u8>) -> Result<Self, Malformed> {
        Blobs::parse(&ends, &data)?;
        let mut blobs = Self { ends: ColumnBuf::parse(ends)?, data };
        // Bytes after the last blob would become part of the next.
        blobs.truncate(blobs.len());
        Ok(blobs)
    }

    /// An empty one with room for as many blobs as this holds, and for a few more bytes.
    pub fn empty_like(&self) -> Self {
        Self { ends: self.ends.empty_like(), data: Vec::with_capacity(self.data.len() + self.data.len() / 8) }
    }

    pub fn into_columns(self) -> [Vec<u8>; 2] {
        [self.ends.into_bytes(), self.data]
    }

    /// Returns the blob's index.
    #[inline]
    pub fn push(&mut self, blob: &[u8]) -> u32 {
        self.push_with(|data| data.extend_from_slice(blob))
    }

    /// Adds the bytes that `append` appends as one blob, and returns its index.
    #[inline]
    pub fn push_with(&mut self, append: impl FnOnce(&mut Vec<u8>)) -> u32 {
        append(&mut self.data);
        let index = self.ends.len() as u32;
        self.ends.push(self.data.len() as u32);
        index
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn truncate(&mut self, len: usize) {
        self.ends.truncate(len);
        let end = self.len().checked_sub(1).map_or(0, |last| self.ends.view().at(last));
        self.data.truncate(end as usize);
    }

    pub fn clear(&mut self) {
        self.truncate(0);
    }

    #[inline]
    pub fn view(&self) -> Blobs<'_> {
        Blobs { ends: self.ends.view(), data: &self.data }
    }

    /// The first of the two columns.
    #[inline]
    pub fn ends(&self) -> &[u8] {
        self.ends.bytes()
    }

    /// The second of the two columns.
    #[inline]
    pub fn data(&self) -> &[u8] {
        &self.data
    }

    /// The bytes allocated.
    pub fn footprint(&self) -> usize {
        self.ends.footprint() + self.data.capacity()
    }
}
