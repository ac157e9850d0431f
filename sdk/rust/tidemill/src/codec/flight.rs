//! The codec between tasks: a tag byte, then postcard where that is safe and MessagePack where it is not.
//!
//! Postcard names no fields and no types, so it reads back only what was written in exactly the shape that
//! `Deserialize` expects. That is checked once for the type, and for each value in case it skips a field.

use std::marker::PhantomData;

use super::{fail, skips, stored, trace};
use crate::Record;

const NAMED: u8 = 1;
const PARTIAL: u8 = 2;

pub struct Encoder<T> {
    positional: bool,
    values: PhantomData<fn(&T)>,
}

impl<T: Record> Encoder<T> {
    pub fn new() -> Self {
        Self { positional: trace::sample::<T>().is_some_and(|sample| survives_postcard(&sample)), values: PhantomData }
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
        if self.positional && !skips::any_field(value) {
            let start = bytes.len();
            bytes.push(tag);
            if write_postcard(value, bytes) {
                return;
            }
            bytes.truncate(start);
        }
        bytes.push(tag | NAMED);
        stored::encode(value, bytes);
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
    postcard::from_bytes(&bytes[1..]).unwrap_or_else(|error| fail::<T>("decode a record", &error))
}

fn survives_postcard<T: Record>(sample: &T) -> bool {
    let (mut first, mut second) = (Vec::new(), Vec::new());
    write_postcard(sample, &mut first)
        && matches!(postcard::take_from_bytes::<T>(&first), Ok((copy, [])) if write_postcard(&copy, &mut second))
        && first == second
}

#[inline]
fn write_postcard<T: Record>(value: &T, bytes: &mut Vec<u8>) -> bool {
    postcard::serialize_with_flavor(value, Append(bytes)).is_ok()
}

struct Append<'a>(&'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Append<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::fmt::Debug;

    use serde::{Deserialize, Serialize};

    use super::*;
    use crate::Timestamp;

    /// Checks the round trip, and says whether it went by postcard.
    fn goes_by_postcard<T: Record + PartialEq + Debug>(value: T) -> bool {
        let mut bytes = Vec::new();
        Encoder::new().encode(&value, &mut bytes);
        assert_eq!(decode::<T>(&bytes), value);
        bytes[0] == 0
    }

    #[test]
    fn plain_types_go_by_postcard() {
        assert!(goes_by_postcard((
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
        assert!(goes_by_postcard(vec![Sparse { first: Some(1), second: 0 }]));
        assert!(!goes_by_postcard(vec![Sparse { first: Some(1), second: 0 }, Sparse { first: None, second: 0 }]));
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
        assert!(!goes_by_postcard(NeverWritten(Some(Inner { first: 0, second: 7 }))));
        assert!(!goes_by_postcard(NeverRead { first: 0, second: 7 }));
        assert!(!goes_by_postcard(serde_json::json!({"a": [1, null]})));
    }
}
