//! Keys as JSON: see "Keys" in docs/writing-an-sdk.md.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value;

/// A guest chose the bytes, so their nesting must not decide the depth of the stack.
const MAX_DEPTH: usize = 128;

pub fn decode(mut bytes: &[u8]) -> Option<Value> {
    next(&mut bytes, 0).filter(|_| bytes.is_empty())
}

fn next(bytes: &mut &[u8], depth: usize) -> Option<Value> {
    Some(match *bytes.split_off_first()? {
        0x00 => Value::Null,
        0x01 => BASE64.encode(escaped(bytes)?).into(),
        0x02 => String::from_utf8_lossy(&escaped(bytes)?).into(),
        0x05 if depth < MAX_DEPTH => {
            let mut members = Vec::new();
            loop {
                if skip(bytes, &[0x00, 0xff]) {
                    members.push(Value::Null);
                } else if skip(bytes, &[0x00]) {
                    break members.into();
                } else {
                    members.push(next(bytes, depth + 1)?);
                }
            }
        }
        code @ 0x0c..0x14 => 0i64.checked_sub_unsigned(magnitude(bytes, 0x14 - code, 0xff)?)?.into(),
        code @ 0x14..=0x1c => magnitude(bytes, code - 0x14, 0x00)?.into(),
        0x26 => false.into(),
        0x27 => true.into(),
        _ => return None,
    })
}

fn skip(bytes: &mut &[u8], prefix: &[u8]) -> bool {
    bytes.strip_prefix(prefix).map(|rest| *bytes = rest).is_some()
}

fn escaped(bytes: &mut &[u8]) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    loop {
        match *bytes.split_off_first()? {
            0x00 if !skip(bytes, &[0xff]) => return Some(plain),
            byte => plain.push(byte),
        }
    }
}

fn magnitude(bytes: &mut &[u8], length: u8, flip: u8) -> Option<u64> {
    Some(bytes.split_off(..usize::from(length))?.iter().fold(0, |number, byte| number << 8 | u64::from(byte ^ flip)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pinned_keys_are_read_and_broken_ones_are_not() {
        let pinned: Vec<Value> = serde_json::from_str(include_str!("../../../../tests/fixtures/keys.json")).unwrap();
        for case in pinned {
            let hex = case["hex"].as_str().unwrap();
            let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
            let bytes: Vec<u8> = (0..hex.len()).step_by(2).map(byte).collect();
            assert_eq!(decode(&bytes).as_ref(), Some(&case["key"]));
            assert_eq!(decode(&bytes[..bytes.len() - 1]), None, "{hex}");
        }
        assert_eq!(decode(&[0x01, 0x00, 0xff, 0x07, 0x00]), Some("AAc=".into()));
        assert_eq!(decode(&[0x05; 60_000]), None);
    }
}
