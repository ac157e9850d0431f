//! Byte strings that are kept inline when short, which saves an allocation and a cache miss for most keys.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::ops::Deref;

/// A record's key.
pub type Key = Small<22>;

#[derive(Clone, Debug)]
pub enum Small<const INLINE: usize> {
    Inline { len: u8, bytes: [u8; INLINE] },
    Heap(Box<[u8]>),
}

impl<const INLINE: usize> Small<INLINE> {
    #[inline]
    pub fn new(contents: &[u8]) -> Self {
        if contents.len() > INLINE {
            return Self::Heap(contents.into());
        }
        let mut bytes = [0; INLINE];
        bytes[..contents.len()].copy_from_slice(contents);
        Self::Inline { len: contents.len() as u8, bytes }
    }

    /// What it takes beyond its own size.
    #[inline]
    pub(crate) fn heap_bytes(&self) -> usize {
        match self {
            Self::Inline { .. } => 0,
            Self::Heap(bytes) => allocation(bytes.len()),
        }
    }
}

/// About what the allocator takes for `bytes`.
#[inline]
pub(crate) fn allocation(bytes: usize) -> usize {
    (bytes + 8).next_multiple_of(16).max(32)
}

impl<const INLINE: usize> Default for Small<INLINE> {
    fn default() -> Self {
        Self::new(&[])
    }
}

impl<const INLINE: usize> Deref for Small<INLINE> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Inline { len, bytes } => &bytes[..usize::from(*len)],
            Self::Heap(bytes) => bytes,
        }
    }
}

impl<const INLINE: usize> Borrow<[u8]> for Small<INLINE> {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl<const INLINE: usize> PartialEq for Small<INLINE> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<const INLINE: usize> Eq for Small<INLINE> {}

impl<const INLINE: usize> PartialOrd for Small<INLINE> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<const INLINE: usize> Ord for Small<INLINE> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(other)
    }
}
