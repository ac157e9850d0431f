//! Keys in the FoundationDB tuple encoding, whose bytes sort as the values do.

mod read;
mod write;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::fail;

const NULL: u8 = 0x00;
const BYTES: u8 = 0x01;
const STRING: u8 = 0x02;
const TUPLE: u8 = 0x05;
const ZERO: u8 = 0x14;
const FALSE: u8 = 0x26;
const TRUE: u8 = 0x27;
/// Follows a zero byte that does not end a string or a tuple.
const ESCAPE: u8 = 0xff;

#[inline]
pub fn encode<K: Serialize>(key: &K, bytes: &mut Vec<u8>) {
    key.serialize(write::Writer { bytes, nested: false }).unwrap_or_else(|error| fail::<K>("use a key", &error));
}

pub fn to_vec<K: Serialize>(key: &K) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(key, &mut bytes);
    bytes
}

#[inline]
pub fn decode<K: DeserializeOwned>(bytes: &[u8]) -> K {
    K::deserialize(&mut read::Reader { bytes }).unwrap_or_else(|error| fail::<K>("decode a key", &error))
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::Value;

    use super::*;
    use crate::Timestamp;

    #[test]
    fn keys_match_the_fixtures_both_ways() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../tests/fixtures/keys.json");
        let fixtures: Vec<Value> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        assert!(fixtures.len() > 20);
        for fixture in fixtures {
            let bytes = to_vec(&fixture["key"]);
            assert_eq!(bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>(), fixture["hex"]);
            assert_eq!(decode::<Value>(&bytes), fixture["key"]);
        }
    }

    #[test]
    fn a_struct_is_a_tuple_a_variant_its_name_and_a_timestamp_its_milliseconds() {
        #[derive(Debug, PartialEq, Serialize, Deserialize)]
        enum Side {
            Left,
        }
        #[derive(Debug, PartialEq, Serialize, Deserialize)]
        struct Place {
            side: Side,
            floor: Option<u8>,
            since: Option<Timestamp>,
        }
        let place = Place { side: Side::Left, floor: None, since: Some(Timestamp(-7)) };
        assert_eq!(to_vec(&place), to_vec(&("Left", (), -7)));
        assert_eq!(decode::<Place>(&to_vec(&place)), place);
    }

    #[test]
    #[should_panic(expected = "cannot use a key of the type f64: a float")]
    fn a_float_is_refused() {
        to_vec(&1.5);
    }
}
