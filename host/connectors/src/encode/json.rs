//! Values in the JSON codec. Their text is passed on, so numbers keep every digit. Nothing here recurses.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{Part, Shape, utf8};
use crate::decode::{Flaw, Key};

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

pub(super) fn part(value: &[u8]) -> Result<Part<'_>, String> {
    let text = match value.trim_ascii_start().first() {
        Some(b'{') => return Ok(Part::Object),
        Some(b'[') => return Ok(Part::Array),
        Some(b'"') => return serde_json::from_slice(value).map(|Key(text)| Part::Text(text)).map_err(invalid),
        _ => serde_json::from_slice::<&RawValue>(value).map_err(invalid)?.get(),
    };
    Ok(match text {
        "null" => Part::Null,
        "true" | "false" => Part::Bool(text == "true"),
        digits => digits.parse().map_or(Part::Number(digits.into()), Part::Int),
    })
}

/// Visits each member of an object, or each element of an array under an empty name.
pub fn each<'a>(value: &'a [u8], visit: impl FnMut(Cow<'a, str>, &'a [u8]) -> Result<(), Flaw>) -> Result<(), Flaw> {
    let (mut parser, mut flaw) = (serde_json::Deserializer::from_slice(value), None);
    let parsed = parser.deserialize_any(Each { visit, flaw: &mut flaw }).and_then(|()| parser.end());
    parsed.map_err(|error| flaw.unwrap_or_else(|| Flaw::new(invalid(error))))
}

/// Serde's errors carry only text, so a flaw waits in `flaw` while one unwinds the parser.
struct Each<'f, F> {
    visit: F,
    flaw: &'f mut Option<Flaw>,
}

impl<'de, F: FnMut(Cow<'de, str>, &'de [u8]) -> Result<(), Flaw>> Each<'_, F> {
    fn member<E: serde::de::Error>(&mut self, name: Cow<'de, str>, value: &'de RawValue) -> Result<(), E> {
        *self.flaw = (self.visit)(name, value.get().as_bytes()).err();
        if self.flaw.is_some() { Err(E::custom("")) } else { Ok(()) }
    }
}

impl<'de, F: FnMut(Cow<'de, str>, &'de [u8]) -> Result<(), Flaw>> Visitor<'de> for Each<'_, F> {
    type Value = ();

    fn expecting(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
        while let Some((Key(name), value)) = members.next_entry()? {
            self.member(name, value)?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<(), A::Error> {
        while let Some(value) = elements.next_element()? {
            self.member("".into(), value)?;
        }
        Ok(())
    }
}
