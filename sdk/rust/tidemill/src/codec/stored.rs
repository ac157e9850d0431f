//! The self-describing codecs: for state, buffered rows and sinks.

use std::any::Any;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::quick::{self, Json, Msgpack};
use super::{fail, trace};
use crate::Record;

/// Appends MessagePack with fields by name, which a later version of the job can read.
#[inline(never)]
pub fn encode<T: Serialize>(value: &T, bytes: &mut Vec<u8>) {
    if quick::write::<Msgpack>(value, bytes) {
        return;
    }
    let mut serializer = rmp_serde::Serializer::new(bytes).with_struct_map().with_human_readable();
    value.serialize(&mut serializer).unwrap_or_else(|error| fail::<T>("encode a value", &error));
}

#[inline(never)]
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> T {
    let mut deserializer = rmp_serde::Deserializer::from_read_ref(bytes).with_human_readable();
    T::deserialize(&mut deserializer).unwrap_or_else(|error| fail::<T>("decode a value", &error))
}

/// The codec and type of stored values, for the plan.
pub fn describe<T: Record>() -> Value {
    json!({"codec": "msgpack", "type": trace::type_of::<T>()})
}

pub fn encode_json<T: Serialize>(value: &T, bytes: &mut Vec<u8>) {
    if quick::write::<Json>(value, bytes) {
        return;
    }
    serde_json::to_writer(bytes, value).unwrap_or_else(|error| fail::<T>("write as JSON a value", &error));
}

pub fn decode_json<T: DeserializeOwned>(bytes: &[u8]) -> T {
    serde_json::from_slice(bytes).unwrap_or_else(|error| fail::<T>("read from JSON a value", &error))
}

/// Appends a `String` as it is, and anything else as JSON.
pub fn encode_text<T: Record>(value: &T, bytes: &mut Vec<u8>) {
    match (value as &dyn Any).downcast_ref::<String>() {
        Some(text) => bytes.extend_from_slice(text.as_bytes()),
        None => encode_json(value, bytes),
    }
}
