//! A Kafka message, with all that surrounds its value.

use serde::{Deserialize, Serialize};

use crate::{Bytes, Timestamp};

/// A whole Kafka message, for a connector that was told to take [`messages`](crate::Connector::messages).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message<T> {
    /// Where it was read. A sink ignores this, the partition and the offset.
    pub topic: String,
    /// -1 if it was not read from Kafka.
    pub partition: i32,
    /// -1 if it was not read from Kafka.
    pub offset: i64,
    /// The start of 1970 if it has none. A sink then gives it the time at which it is sent.
    pub timestamp: Timestamp,
    /// A sink chooses the partition by it, as Kafka's Java client does.
    pub key: Option<Bytes>,
    /// Names and values, in order.
    pub headers: Vec<(String, Bytes)>,
    /// `None` for a tombstone.
    pub value: Option<T>,
}

impl<T> Message<T> {
    /// One to write, with no key and no headers.
    pub fn new(value: T) -> Self {
        Self::holding(Some(value))
    }

    /// One without a value, which deletes its key from a compacted topic.
    pub fn tombstone(key: impl Into<Bytes>) -> Self {
        Self::holding(None).with_key(key)
    }

    fn holding(value: Option<T>) -> Self {
        let (topic, timestamp, headers) = Default::default();
        Self { topic, partition: -1, offset: -1, timestamp, key: None, headers, value }
    }

    /// Sets its key.
    #[must_use]
    pub fn with_key(self, key: impl Into<Bytes>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Adds a header.
    #[must_use]
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<Bytes>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets its timestamp.
    #[must_use]
    pub fn with_timestamp(self, timestamp: Timestamp) -> Self {
        Self { timestamp, ..self }
    }

    /// The value of its last header with this name.
    pub fn header(&self, name: &str) -> Option<&Bytes> {
        self.headers.iter().rfind(|header| header.0 == name).map(|header| &header.1)
    }

    /// The same message with another value. A tombstone stays one.
    pub fn map<U>(self, function: impl FnOnce(T) -> U) -> Message<U> {
        let Self { topic, partition, offset, timestamp, key, headers, value } = self;
        Message { topic, partition, offset, timestamp, key, headers, value: value.map(function) }
    }
}
