//! The keys under which state is stored. They sort so that whatever is read together lies together.

use std::fmt::Debug;
use std::hash::Hash;

/// So that a key's length fits two bytes.
pub const MAX_KEY_BYTES: usize = u16::MAX as usize;

/// The first byte of a stored key.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub(crate) enum Space {
    Row = 2,
    Element = 3,
}

/// What, besides the key, a cell or a timer belongs to.
pub trait Scope: Copy + Ord + Hash + Debug {}

impl Scope for () {}

/// From `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Window {
    pub start: i64,
    pub end: i64,
}

impl Scope for Window {}

/// Replaces `stored` with the start of the stored keys of one record key.
pub(crate) fn start(stored: &mut Vec<u8>, space: Space, key: &[u8]) {
    stored.clear();
    stored.push(space as u8);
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
