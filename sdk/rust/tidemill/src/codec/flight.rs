//! The codec between tasks: a tag byte, then the value by position where that is safe, and as MessagePack where it is not.
//!
//! By position it reads back only what was written in exactly the shape that `Deserialize` expects. That is checked once
//! for the type, and for each value in case it skips a field.

use std::marker::PhantomData;

use super::quick::{self, Positional};
use super::{fail, stored, trace};
use crate::Record;

const NAMED: u8 = 1;
const PARTIAL: u8 = 2;

pub struct Encoder<T> {
    positional: bool,
    values: PhantomData<fn(&T)>,
}

impl<T: Record> Encoder<T> {
    pub fn new() -> Self {
        Self { positional: trace::sample::<T>().is_some_and(|sample| survives(&sample)), values: PhantomData }
    }

    #[inline]
    pub fn encode(&self, value: &T, bytes: &mut Vec<u8>) {
        self.encode_tagged(0, value, bytes);
    }

    /// Encodes an aggregate that stands for several rows.
    pub fn encode_partial(&self, value: &T, bytes: &mut Vec<u8>) {
        self.encode_tagged(PARTIAL, value, bytes);
    }

    #[inline]
    fn encode_tagged(&self, tag: u8, value: &T, bytes: &mut Vec<u8>) {
        let start = bytes.len();
        bytes.push(tag);
        if !(self.positional && quick::write::<Positional>(value, bytes)) {
            bytes[start] |= NAMED;
            stored::encode(value, bytes);
        }
    }
}

#[inline]
pub fn is_partial(bytes: &[u8]) -> bool {
    bytes[0] & PARTIAL != 0
}

#[inline]
pub fn decode<T: Record>(bytes: &[u8]) -> T {
    if bytes[0] & NAMED != 0 {
        return stored::decode(&bytes[1..]);
    }
    quick::read_positional(&bytes[1..]).unwrap_or_else(|error| fail::<T>("decode a record", &error))
}

fn survives<T: Record>(sample: &T) -> bool {
    let (mut first, mut second) = (Vec::new(), Vec::new());
    quick::write::<Positional>(sample, &mut first)
        && quick::read_positional::<T>(&first).is_ok_and(|copy| quick::write::<Positional>(&copy, &mut second))
        && first == second
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::fmt::Debug;

    use serde::{Deserialize, Serialize};

    use super::*;
    use crate::Timestamp;

    /// Checks the round trip, and says whether it went by position.
    fn goes_by_position<T: Record + PartialEq + Debug>(value: T) -> bool {
        let mut bytes = Vec::new();
        Encoder::new().encode(&value, &mut bytes);
        assert_eq!(decode::<T>(&bytes), value);
        bytes[0] == 0
    }

    #[test]
    fn plain_types_go_by_position() {
        assert!(goes_by_position((
            "a".to_owned(),
            Some(Timestamp::MIN),
            vec![1.5],
            BTreeMap::from([("k".to_owned(), 'c')])
        )));
    }

    #[test]
    fn a_value_that_skips_a_field_goes_by_name() {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        struct Sparse {
            #[serde(skip_serializing_if = "Option::is_none")]
            first: Option<u8>,
            second: u8,
        }
        assert!(goes_by_position(vec![Sparse { first: Some(1), second: 0 }]));
        assert!(!goes_by_position(vec![Sparse { first: Some(1), second: 0 }, Sparse { first: None, second: 0 }]));
    }

    #[test]
    fn types_that_read_other_fields_than_they_write_go_by_name() {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        struct NeverWritten(Option<Inner>);
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        struct Inner {
            #[serde(default, skip_serializing)]
            first: u8,
            second: u8,
        }
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        struct NeverRead {
            #[serde(skip_deserializing)]
            first: u8,
            second: u8,
        }
        assert!(!goes_by_position(NeverWritten(Some(Inner { first: 0, second: 7 }))));
        assert!(!goes_by_position(NeverRead { first: 0, second: 7 }));
        assert!(!goes_by_position(serde_json::json!({"a": [1, null]})));
    }
}
