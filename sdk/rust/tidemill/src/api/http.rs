//! HTTP services, for lookups.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::json;

use super::lookup::sealed;
use crate::codec::stored;
use crate::{Lookup, Record, RequestTo};

/// An HTTP service at a URL. Requests add to its path and query, and never leave its host and port.
pub struct Http;

impl Http {
    /// A service whose bodies are the JSON of `A`.
    pub fn json<A: Record>(url: impl Into<String>) -> Lookup<A, Self> {
        Lookup::new(json!({"http": {"url": url.into(), "format": "json"}}))
    }

    /// A service whose responses the job reads itself.
    pub fn raw(url: impl Into<String>) -> Lookup<Response, Self> {
        Lookup::new(json!({"http": {"url": url.into(), "format": "raw"}}))
    }
}

/// What an [`Http`] service is asked. Whatever is given is escaped, and stays text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[must_use]
pub struct Request {
    method: String,
    path: Vec<String>,
    query: Vec<(String, String)>,
    headers: Vec<(String, String)>,
    body: Option<String>,
}

impl sealed::Request for Request {}
impl RequestTo<Http> for Request {}

impl Request {
    /// A request for the service's URL. It may be sent more than once, whatever its method.
    pub fn new(method: impl Into<String>) -> Self {
        Self { method: method.into(), path: Vec::new(), query: Vec::new(), headers: Vec::new(), body: None }
    }

    /// A `GET`.
    pub fn get() -> Self {
        Self::new("GET")
    }

    /// A `POST`.
    pub fn post() -> Self {
        Self::new("POST")
    }

    /// Adds one segment to the path. A slash in it is escaped.
    pub fn segment(mut self, segment: impl Display) -> Self {
        self.path.push(segment.to_string());
        self
    }

    /// Adds a parameter to the query.
    pub fn query(mut self, name: impl Into<String>, value: impl Display) -> Self {
        self.query.push((name.into(), value.to_string()));
        self
    }

    /// Adds a header.
    pub fn header(mut self, name: impl Into<String>, value: impl Display) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    /// Sends this text.
    pub fn body(self, text: impl Into<String>) -> Self {
        Self { body: Some(text.into()), ..self }
    }

    /// Sends this value as JSON, and says so in `Content-Type` unless that is set.
    pub fn json(self, value: &impl Serialize) -> Self {
        let mut bytes = Vec::new();
        stored::encode_json(value, &mut bytes);
        let is_typed = self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type"));
        let request = if is_typed { self } else { self.header("content-type", "application/json") };
        request.body(String::from_utf8(bytes).expect("JSON is UTF-8"))
    }
}

/// A successful response of [`Http::raw`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Response {
    /// From 200 to 299.
    pub status: u16,
    /// By their names in lower case. Commas join the values of one that is repeated.
    pub headers: BTreeMap<String, String>,
    /// As it came.
    #[serde(serialize_with = "write_bytes", deserialize_with = "read_bytes")]
    pub body: Vec<u8>,
}

fn write_bytes<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

fn read_bytes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    struct Bytes;

    impl<'de> de::Visitor<'de> for Bytes {
        type Value = Vec<u8>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("bytes")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
            Ok(bytes.into())
        }

        fn visit_seq<S: de::SeqAccess<'de>>(self, bytes: S) -> Result<Vec<u8>, S::Error> {
            Vec::deserialize(de::value::SeqAccessDeserializer::new(bytes))
        }
    }

    deserializer.deserialize_byte_buf(Bytes)
}
