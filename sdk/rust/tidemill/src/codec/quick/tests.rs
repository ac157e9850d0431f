//! Each format against its library, or against itself.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::*;
use crate::{Bytes, Timestamp};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Value {
    Nothing,
    Signed(i8, i16, i32, i64),
    Unsigned(u8, u16, u32, u64),
    Floats { single: f32, double: f64 },
    Text(String),
    Others(bool, char, Timestamp, Bytes),
    Maybe(Option<Box<Named>>),
    List(Vec<Value>),
    Map(BTreeMap<String, Value>),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Named {
    #[serde(rename = "with \"quotes\"")]
    first: Value,
    second: [u8; 17],
}

fn text(random: &mut Rng) -> String {
    let length = random.choice([0, 3, 8, 13, 31, 32, 255, 256, 65_536]).filter(|_| random.u8(..20) == 0);
    let mut text = "x".repeat(length.unwrap_or(random.usize(..20)));
    if random.bool() {
        text.insert(
            random.usize(..=text.len()),
            random.choice(['"', '\\', '\n', '\0', '\x1f', '\x7f', 'é', ' ']).unwrap(),
        );
    }
    text
}

fn value(random: &mut Rng, depth: u8) -> Value {
    let number = (1_u64 << random.u8(..64)).wrapping_add_signed(random.i64(-1..=1));
    let signed = (number as i64).wrapping_mul(random.choice([1, -1]).unwrap());
    match random.u8(..if depth < 2 { 9 } else { 6 }) {
        0 => Value::Nothing,
        1 => Value::Signed(signed as i8, signed as i16, signed as i32, signed),
        2 => Value::Unsigned(number as u8, number as u16, number as u32, number),
        3 => Value::Floats { single: random.f32(), double: signed as f64 / 3.0 },
        4 => Value::Text(text(random)),
        5 => Value::Others(random.bool(), random.char(..), Timestamp(signed), text(random).into()),
        6 => Value::Maybe(random.bool().then(|| Box::new(Named { first: value(random, depth + 1), second: [7; _] }))),
        7 => Value::List((0..random.usize(..18)).map(|_| value(random, depth + 1)).collect()),
        _ => Value::Map((0..random.usize(..18)).map(|_| (text(random), value(random, depth + 1))).collect()),
    }
}

fn written<F: Format>(value: &impl Serialize) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let is_written = write::<F>(value, &mut bytes);
    assert!(is_written || bytes.is_empty());
    is_written.then_some(bytes)
}

#[test]
fn the_formats_are_those_of_the_libraries_and_positional_values_come_back() {
    let (mut random, mut in_json) = (Rng::with_seed(1), 0);
    for _ in 0..3_000 {
        let (value, mut msgpack) = (value(&mut random, 0), Vec::new());
        value.serialize(&mut rmp_serde::Serializer::new(&mut msgpack).with_struct_map().with_human_readable()).unwrap();
        assert_eq!(written::<Msgpack>(&value), Some(msgpack), "{value:?}");
        if let Some(json) = written::<Json>(&value) {
            assert_eq!(String::from_utf8(json).unwrap(), serde_json::to_string(&value).unwrap());
            in_json += 1;
        }
        let positional = written::<Positional>(&value).unwrap();
        assert_eq!(read_positional::<Value>(&positional).unwrap(), value);
        assert!(read_positional::<Value>(&positional[..positional.len() - 1]).is_err());
    }
    assert!(in_json > 2_000);
}

#[test]
fn what_a_library_treats_in_its_own_way_is_declined() {
    #[derive(Serialize)]
    struct Unit;
    #[derive(Serialize)]
    #[serde(rename = "_ExtStruct")]
    struct Extension((i8, u8));
    assert_eq!(
        [written::<Msgpack>(&Unit), written::<Msgpack>(&Extension((1, 2))), written::<Json>(&1_u128)],
        [None, None, None]
    );
}
