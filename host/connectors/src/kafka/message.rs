//! A whole message: as the columns that a guest reads, and as the bytes that wait in a checkpoint.

use super::native::Fetched;
use crate::decode::Columns;

/// The columns of a message's type up to its value's own, the last of which says whether it has a value.
pub const ENVELOPE_COLUMNS: usize = 14;
const TOPIC: usize = 0;
const PARTITION: usize = 2;
const OFFSET: usize = 3;
const TIMESTAMP: usize = 4;
const HAS_KEY: usize = 5;
const KEY: usize = 6;
const HEADERS: usize = 8;
const HEADER_NAMES: usize = 9;
const HEADER_VALUES: usize = 11;
const HAS_VALUE: usize = 13;

/// In place of a length.
const ABSENT: u32 = u32::MAX;

/// One that was read, for a dead letter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub headers: Vec<(Vec<u8>, Vec<u8>)>,
    pub value: Option<Vec<u8>>,
}

impl Message {
    pub(super) fn copy(topic: &str, partition: i32, fetched: &Fetched) -> Self {
        Self {
            topic: topic.into(),
            partition,
            offset: fetched.offset(),
            timestamp: fetched.timestamp(),
            key: fetched.key().map(Vec::from),
            headers: fetched.headers().map(|(name, value)| (name.into(), value.into())).collect(),
            value: fetched.value().map(Vec::from),
        }
    }
}

/// Adds all of a message but its value's own columns.
#[inline]
pub fn push_envelope(topic: &str, partition: i32, fetched: &Fetched, columns: &mut Columns) {
    let place = (topic, partition, fetched.offset(), fetched.timestamp());
    push(place, fetched.key(), fetched.headers(), fetched.value().is_some(), columns);
}

/// Adds a message whose value is bytes, which take two more columns.
pub fn push_whole(message: &Message, columns: &mut Columns) {
    let Message { topic, partition, offset, timestamp, key, headers, value } = message;
    let headers = headers.iter().map(|(name, value)| (&name[..], &value[..]));
    push((topic, *partition, *offset, *timestamp), key.as_deref(), headers, value.is_some(), columns);
    columns.push_blob(ENVELOPE_COLUMNS, value.as_deref().unwrap_or_default());
}

#[inline]
fn push<'a>(
    (topic, partition, offset, millis): (&str, i32, i64, i64),
    key: Option<&[u8]>,
    headers: impl Iterator<Item = (&'a [u8], &'a [u8])>,
    has_value: bool,
    columns: &mut Columns,
) {
    columns.push_blob(TOPIC, topic.as_bytes());
    columns.push(PARTITION, i64::from(partition).to_le_bytes());
    columns.push(OFFSET, offset.to_le_bytes());
    columns.push(TIMESTAMP, millis.saturating_mul(1000).to_le_bytes());
    columns.push(HAS_KEY, [key.is_some().into()]);
    columns.push_blob(KEY, key.unwrap_or_default());
    let mut count = 0;
    for (name, value) in headers {
        columns.push_blob(HEADER_NAMES, String::from_utf8_lossy(name).as_bytes());
        columns.push_blob(HEADER_VALUES, value);
        count += 1;
    }
    columns.push_end(HEADERS, count);
    columns.push(HAS_VALUE, [has_value.into()]);
}

/// One that is to be written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outgoing<'a> {
    /// 0 stands for the time at which it is sent.
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// Each name and each value as [`push_field`] writes it.
    pub headers: &'a [u8],
}

impl<'a> Outgoing<'a> {
    pub fn headers(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let mut rest = self.headers;
        std::iter::from_fn(move || take_field(&mut rest)?.zip(take_field(&mut rest)?))
    }

    pub fn size(&self) -> usize {
        self.key.map_or(0, <[u8]>::len) + self.value.map_or(0, <[u8]>::len) + self.headers.len()
    }

    /// Snapshots keep this: see docs/stored-formats.md.
    pub fn store(&self, to: &mut Vec<u8>) {
        to.extend_from_slice(&self.timestamp.to_le_bytes());
        push_field(self.key, to);
        push_field(self.value, to);
        to.extend_from_slice(self.headers);
    }

    pub fn load(stored: &'a [u8]) -> Option<Self> {
        let (timestamp, mut rest) = stored.split_first_chunk()?;
        let (key, value) = (take_field(&mut rest)?, take_field(&mut rest)?);
        Some(Self { timestamp: i64::from_le_bytes(*timestamp), key, value, headers: rest })
    }
}

pub fn push_field(field: Option<&[u8]>, to: &mut Vec<u8>) {
    to.extend_from_slice(&field.map_or(ABSENT, |bytes| bytes.len() as u32).to_le_bytes());
    to.extend_from_slice(field.unwrap_or_default());
}

/// `None` if it is cut short.
fn take_field<'a>(from: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    let (length, rest) = from.split_first_chunk()?;
    *from = rest;
    match u32::from_le_bytes(*length) {
        ABSENT => Some(None),
        length => from.split_off(..length as usize).map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_pinned_and_tells_absent_from_empty() {
        let (mut headers, mut stored) = (Vec::new(), Vec::new());
        [&b"h"[..], b""].into_iter().for_each(|field| push_field(Some(field), &mut headers));
        let message = Outgoing { timestamp: 258, key: Some(b""), value: None, headers: &headers };
        message.store(&mut stored);
        assert_eq!(stored, b"\x02\x01\0\0\0\0\0\0\0\0\0\0\xff\xff\xff\xff\x01\0\0\0h\0\0\0\0");
        assert_eq!(Outgoing::load(&stored), Some(message));
        assert_eq!(message.headers().collect::<Vec<_>>(), [(&b"h"[..], &b""[..])]);
        assert!((0..16).all(|length| Outgoing::load(&stored[..length]).is_none()));
    }
}
