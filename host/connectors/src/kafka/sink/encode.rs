//! Makes a message of each of a guest's records.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::decode::Key;
use crate::kafka::cluster::MAX_MESSAGE_BYTES;
use crate::kafka::message::{Outgoing, push_field};
use crate::kafka::value::{ValueEncoder, append_base64, unwritable};
use crate::{Error, Result};

/// The most that the protocol adds to a message.
const FRAMING_BYTES: usize = 128;

pub struct Messages {
    values: Box<dyn ValueEncoder>,
    /// Whether the records are whole messages.
    are_whole: bool,
    limit: usize,
    key: Vec<u8>,
    value: Vec<u8>,
    headers: Vec<u8>,
}

/// A whole message in the json codec. Where it was read is of no account.
#[derive(Deserialize)]
struct Whole<'a> {
    #[serde(borrow)]
    key: Option<Key<'a>>,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
    #[serde(borrow, default)]
    headers: Vec<(Key<'a>, Key<'a>)>,
    #[serde(borrow)]
    timestamp: Option<Key<'a>>,
}

impl Messages {
    pub fn new(values: Box<dyn ValueEncoder>, are_whole: bool, limit: usize) -> Self {
        Self { values, are_whole, limit, key: Vec::new(), value: Vec::new(), headers: Vec::new() }
    }

    pub fn footprint(&self) -> usize {
        self.key.capacity() + self.value.capacity() + self.headers.capacity()
    }

    /// Refuses now what the client would refuse later, when a checkpoint might hold it.
    #[inline]
    pub fn encode(&mut self, record: &[u8]) -> Result<Outgoing<'_>> {
        let limit = self.limit;
        self.value.clear();
        let message = if self.are_whole {
            self.encode_whole(record)?
        } else {
            self.values.encode(record, &mut self.value)?;
            Outgoing { value: Some(&self.value), ..Outgoing::default() }
        };
        let size = message.size() + FRAMING_BYTES;
        if size > limit {
            return Err(unwritable(format!(
                "its message takes {size} bytes, and {MAX_MESSAGE_BYTES} is {limit}. \
                 Raise that property, and the topic's max.message.bytes"
            )));
        }
        Ok(message)
    }

    fn encode_whole(&mut self, record: &[u8]) -> Result<Outgoing<'_>> {
        let whole: Whole<'_> =
            serde_json::from_slice(record).map_err(|error| unwritable(format!("it is not a message: {error}")))?;
        self.headers.clear();
        for (Key(name), Key(value)) in &whole.headers {
            if name.contains('\0') {
                return Err(unwritable("the name of a header holds a zero byte. Rename it"));
            }
            self.key.clear();
            append_base64(value, &mut self.key)?;
            [name.as_bytes(), &self.key].into_iter().for_each(|field| push_field(Some(field), &mut self.headers));
        }
        self.key.clear();
        whole.key.iter().try_for_each(|Key(key)| append_base64(key, &mut self.key))?;
        whole.value.iter().try_for_each(|value| self.values.encode(value.get().as_bytes(), &mut self.value))?;
        Ok(Outgoing {
            timestamp: whole.timestamp.map_or(Ok(0), |Key(text)| millis(&text))?,
            key: whole.key.map(|_| &self.key[..]),
            value: whole.value.map(|_| &self.value[..]),
            headers: &self.headers,
        })
    }
}

fn millis(text: &str) -> Result<i64> {
    let millis = text.parse().ok().map(jiff::Timestamp::as_millisecond).filter(|&millis| millis >= 0);
    millis.ok_or_else(|| -> Error { unwritable(format!("Kafka has no timestamp {text:?}. Give one from 1970 on")) })
}
