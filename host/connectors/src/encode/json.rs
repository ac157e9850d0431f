//! Values in the JSON codec. Their text is passed on, so numbers keep every digit. Nothing here recurses.

use std::fmt;

use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{Shape, utf8};
use crate::decode::Key;

fn invalid(error: serde_json::Error) -> String {
    format!("the job's SDK sent a value that is not JSON: {error}")
}

pub fn write(value: &[u8], to: &mut Vec<u8>) -> Result<(), String> {
    let json = serde_json::from_str::<&RawValue>(utf8(value)?).map_err(invalid)?.get();
    // In valid JSON, a line end can only be spacing.
    to.extend(json.bytes().map(|byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }));
    Ok(())
}

/// A string as it is, and anything else as JSON.
pub fn write_text(value: &[u8], to: &mut Vec<u8>) -> Result<(), String> {
    if !value.trim_ascii_start().starts_with(b"\"") {
        return write(value, to);
    }
    let Key(text) = serde_json::from_slice(value).map_err(invalid)?;
    to.extend_from_slice(text.as_bytes());
    Ok(())
}

/// Gives `cell` the name and the text of each member, or of the value itself if it has none.
pub fn members(value: &[u8], mut cell: impl FnMut(&[u8], &[u8])) -> Result<Shape, String> {
    let text = utf8(value)?.trim_ascii_start();
    let shape = if text.starts_with(['{', '[']) {
        let mut parser = serde_json::Deserializer::from_str(text);
        parser.deserialize_any(Members(cell)).and_then(|shape| parser.end().map(|()| shape))
    } else {
        serde_json::from_str(text).and_then(|value| member("", value, &mut cell)).map(|()| Shape::Unnamed)
    };
    shape.map_err(invalid)
}

fn member<E: serde::de::Error>(name: &str, value: &RawValue, cell: &mut impl FnMut(&[u8], &[u8])) -> Result<(), E> {
    match value.get() {
        "null" => cell(name.as_bytes(), b""),
        string if string.starts_with('"') => {
            let Key(text) = serde_json::from_str(string).map_err(E::custom)?;
            cell(name.as_bytes(), text.as_bytes());
        }
        json => cell(name.as_bytes(), json.as_bytes()),
    }
    Ok(())
}

struct Members<F>(F);

impl<'de, F: FnMut(&[u8], &[u8])> Visitor<'de> for Members<F> {
    type Value = Shape;

    fn expecting(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Shape, A::Error> {
        while let Some((Key(name), value)) = members.next_entry()? {
            member(&name, value, &mut self.0)?;
        }
        Ok(Shape::Named)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<Shape, A::Error> {
        while let Some(value) = elements.next_element()? {
            member("", value, &mut self.0)?;
        }
        Ok(Shape::Unnamed)
    }
}
