//! Byte strings that are kept inline when short, which saves an allocation and a cache miss for most keys.

use std::cmp::Ordering;
use std::ops::Deref;

/// A record's key.
pub type Key = Small<22>;

/// A stored key that is needed for a moment.
pub(crate) type Joined = Small<62>;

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

    /// In place. Moving a new one would wait for its bytes to be written, which takes longer than writing them.
    #[inline(always)]
    pub(crate) fn assign(&mut self, contents: &[u8]) {
        match self {
            Self::Inline { len, bytes } if contents.len() <= INLINE => {
                bytes[..contents.len()].copy_from_slice(contents);
                *len = contents.len() as u8;
            }
            _ => *self = Self::new(contents),
        }
    }

    #[inline]
    pub(crate) fn joined<const PARTS: usize>(parts: [&[u8]; PARTS]) -> Self {
        if parts.iter().map(|part| part.len()).sum::<usize>() > INLINE {
            return Self::Heap(parts.concat().into());
        }
        let (mut bytes, mut len) = ([0; INLINE], 0);
        for part in parts {
            bytes[len..len + part.len()].copy_from_slice(part);
            len += part.len();
        }
        Self::Inline { len: len as u8, bytes }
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
    #[inline]
    fn default() -> Self {
        Self::Inline { len: 0, bytes: [0; INLINE] }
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

impl<const INLINE: usize> PartialEq for Small<INLINE> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && compare(self, other).is_eq()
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
        compare(self, other)
    }
}

/// As slices compare. Keys are so short that calling `memcmp` takes longer than this does.
#[inline]
pub(crate) fn compare(mut one: &[u8], mut other: &[u8]) -> Ordering {
    while let (Some((a, after_a)), Some((b, after_b))) = (one.split_first_chunk(), other.split_first_chunk()) {
        if a != b {
            return u64::from_be_bytes(*a).cmp(&u64::from_be_bytes(*b));
        }
        (one, other) = (after_a, after_b);
    }
    one.iter().cmp(other)
}
