//! JSON, read against a schema straight into columns.

mod flat;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::error::Category;
use serde_json::value::RawValue;

use super::schema::{Field, Kind, Node, Schema};
use super::{Columns, Decoded, Decoder, Flaw, time};
use crate::bad_record::shown;

/// A short text can stand for far more in columns, as a long list of `{}` does for a wide record.
const MAX_DECODED_BYTES: usize = 24 << 20;
/// From here on, a float may not be the integer that was written.
const FIRST_INEXACT_FLOAT: f64 = (1_u64 << 53) as f64;

pub struct JsonLines {
    schema: Arc<Schema>,
    flat: Option<Vec<flat::Label>>,
}

impl JsonLines {
    pub fn new(schema: Arc<Schema>) -> Self {
        Self { flat: flat::labels(&schema.root), schema }
    }
}

impl Decoder for JsonLines {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn decode(&mut self, line: &[u8], columns: &mut Columns) -> Result<Decoded, Flaw> {
        if let (Some(labels), Kind::Record(fields)) = (&self.flat, &self.schema.root.kind)
            && let Ok(text) = simdutf8::basic::from_utf8(line)
            && let Some(outcome) = flat::push(fields, labels, text, columns)
        {
            return outcome.map(|()| Decoded::Record);
        }
        // Files that were joined end to end keep their byte order marks.
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        if line.trim_ascii().is_empty() {
            return Ok(Decoded::Nothing);
        }
        if matches!(self.schema.root.kind, Kind::Record(_) | Kind::Map(_)) && line.trim_ascii_start().starts_with(b"[")
        {
            return Err(Flaw::new(
                "expected a JSON object, found an array. JSON Lines has one object a line, as `jq -c '.[]'` writes it",
            ));
        }
        push(&self.schema.root, line, columns).map(|()| Decoded::Record)
    }
}

pub fn write_string(text: &str, to: &mut Vec<u8>) {
    serde_json::to_writer(to, text).expect("a Vec takes every write");
}

pub fn push(node: &Node, json: &[u8], columns: &mut Columns) -> Result<(), Flaw> {
    let text = simdutf8::basic::from_utf8(json).map_err(|error| Flaw::new(error.to_string()))?;
    let mut target = Target { columns, flaw: None };
    let mut parser = serde_json::Deserializer::from_str(text);
    let parsed = Value { node, target: &mut target }.deserialize(&mut parser).and_then(|()| parser.end());
    parsed.map_err(|error| target.flaw.unwrap_or_else(|| not_json(text, &error)))
}

fn missing(field: &Field) -> Flaw {
    Flaw::new("it is missing. Add it, or make it optional").in_field(&field.name)
}

fn not_json(text: &str, error: &serde_json::Error) -> Flaw {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let near = shown(&text[text.floor_char_boundary(error.column().saturating_sub(20))..]);
    let remedy = if error.classify() == Category::Eof { ". Write each value whole, on one line" } else { "" };
    Flaw::new(format!("not valid JSON: {cause} at column {}, in {near}{remedy}", error.column()))
}

/// Serde's errors carry only text, so a flaw waits here while one unwinds the parser.
struct Target<'a> {
    columns: &'a mut Columns,
    flaw: Option<Flaw>,
}

impl Target<'_> {
    fn refuse<E: de::Error>(&mut self, flaw: Flaw) -> E {
        self.flaw = Some(flaw);
        E::custom("")
    }

    fn locate<E>(&mut self, error: E, within: impl FnOnce(Flaw) -> Flaw) -> E {
        self.flaw = self.flaw.take().map(within);
        error
    }

    fn check_size<E: de::Error>(&mut self) -> Result<(), E> {
        if self.columns.size() <= MAX_DECODED_BYTES {
            return Ok(());
        }
        let limit = MAX_DECODED_BYTES >> 20;
        Err(self.refuse(Flaw::new(format!("the record takes over {limit} MiB once it is decoded. Split it up"))))
    }
}

struct Value<'a, 'b> {
    node: &'a Node,
    target: &'a mut Target<'b>,
}

impl<'de> DeserializeSeed<'de> for Value<'_, '_> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        match &self.node.kind {
            Kind::Optional(_) => parser.deserialize_option(self),
            Kind::Any => {
                self.target.columns.push_blob(self.node.column, <&RawValue>::deserialize(parser)?.get().as_bytes());
                Ok(())
            }
            // Its digits must not pass through a float.
            Kind::Decimal => {
                let raw = <&RawValue>::deserialize(parser)?.get();
                self.visit_str(raw.strip_prefix('"').and_then(|raw| raw.strip_suffix('"')).unwrap_or(raw))
            }
            _ => parser.deserialize_any(self),
        }
    }
}

impl Value<'_, '_> {
    fn mismatch<E: de::Error>(self, found: impl fmt::Display) -> E {
        self.target.refuse(Flaw::new(format!("expected {}, found {found}", self.node.expected())))
    }

    #[inline]
    fn number<E: de::Error>(self, bytes: Result<[u8; 8], Flaw>) -> Result<(), E> {
        let bytes = bytes.map_err(|flaw| self.target.refuse(flaw))?;
        self.target.columns.push(self.node.column, bytes);
        Ok(())
    }

    #[inline]
    fn integer<E: de::Error>(self, number: i128) -> Result<(), E> {
        match &self.node.kind {
            Kind::Int(range) => self.number(range.check(number)),
            Kind::Float => self.number(Ok((number as f64).to_le_bytes())),
            Kind::Timestamp => self.number(time::from_millis(number).map(i64::to_le_bytes)),
            _ => Err(self.mismatch(format_args!("the number {number}"))),
        }
    }

    fn record<'de, A: MapAccess<'de>>(self, fields: &[Field], mut members: A) -> Result<(), A::Error> {
        let target = self.target;
        let (mut few, mut many) = ([false; 64], Vec::new());
        let seen = few.get_mut(..fields.len()).unwrap_or_else(|| {
            many.resize(fields.len(), false);
            &mut many
        });
        let mut likeliest = 0;
        while let Some(Key(name)) = members.next_key()? {
            let mut candidates = (likeliest..fields.len()).chain(0..likeliest);
            let Some(index) = candidates.find(|&index| fields[index].names().any(|known| known == name)) else {
                members.next_value::<IgnoredAny>()?;
                continue;
            };
            let field = &fields[index];
            if std::mem::replace(&mut seen[index], true) {
                return Err(target.refuse(Flaw::new("it is given twice. Remove one").in_field(&field.name)));
            }
            let value = members.next_value_seed(Member { field, target });
            value.map_err(|error| target.locate(error, |flaw| flaw.in_field(&field.name)))?;
            likeliest = index + 1;
        }
        for (field, _) in fields.iter().zip(seen).filter(|(_, seen)| !**seen) {
            if field.is_required() {
                return Err(target.refuse(missing(field)));
            }
            field.push_absent(target.columns);
        }
        Ok(())
    }
}

impl<'de> Visitor<'de> for Value<'_, '_> {
    type Value = ();

    fn expecting(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str(self.node.expected())
    }

    fn visit_none<E: de::Error>(self) -> Result<(), E> {
        self.node.push_absent(self.target.columns);
        Ok(())
    }

    fn visit_some<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        let Kind::Optional(inner) = &self.node.kind else { return self.deserialize(parser) };
        self.target.columns.push(self.node.column, [1]);
        Value { node: inner, target: self.target }.deserialize(parser)
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        match &self.node.kind {
            // How the unit type is written.
            Kind::Tuple(members) if members.is_empty() => Ok(()),
            _ => Err(self.mismatch("null. Fill it in, or make it optional")),
        }
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        let Kind::Bool = self.node.kind else { return Err(self.mismatch(value)) };
        self.target.columns.push(self.node.column, [value.into()]);
        Ok(())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<(), E> {
        self.integer(number.into())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<(), E> {
        self.integer(number.into())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<(), E> {
        match &self.node.kind {
            Kind::Float => self.number(Ok(number.to_le_bytes())),
            Kind::Int(_) if number.fract() == 0.0 && number.abs() < FIRST_INEXACT_FLOAT => self.integer(number as i128),
            Kind::Int(range)
                if number.fract() == 0.0 && (number <= range.least as f64 || number >= range.greatest as f64) =>
            {
                self.number(Err(range.exceeded_by(format_args!("{number:e}"))))
            }
            Kind::Timestamp => Err(self.mismatch(format_args!("{number:?}. Write whole milliseconds since 1970"))),
            _ => Err(self.mismatch(format_args!("the number {number:?}"))),
        }
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        if let Kind::String = self.node.kind {
            self.target.columns.push_blob(self.node.column, text.as_bytes());
            return Ok(());
        }
        if self.node.is_nested() {
            return Err(self.mismatch(format_args!("the string {}", shown(text))));
        }
        self.node.push_text(text.as_bytes(), self.target.columns).map_err(|flaw| self.target.refuse(flaw))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        let mut next = |node, index, target: &mut Target<'_>| {
            let element = elements.next_element_seed(Value { node, target });
            element.map_err(|error| target.locate(error, |flaw| flaw.in_element(index)))
        };
        match &self.node.kind {
            Kind::List(element) => {
                let mut count = 0;
                while next(element, count, self.target)?.is_some() {
                    count += 1;
                    self.target.check_size()?;
                }
                self.target.columns.push_end(self.node.column, count);
            }
            Kind::Tuple(members) => {
                let wanted = members.len();
                for (index, member) in members.iter().enumerate() {
                    if next(member, index, self.target)?.is_none() {
                        return Err(self
                            .target
                            .refuse(Flaw::new(format!("expected {wanted} elements, found {index}"))));
                    }
                }
                if elements.next_element::<IgnoredAny>()?.is_some() {
                    return Err(self.target.refuse(Flaw::new(format!("expected {wanted} elements, found more"))));
                }
            }
            _ => return Err(self.mismatch("an array")),
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let value = match &self.node.kind {
            Kind::Record(fields) => return self.record(fields, members),
            Kind::Map(value) => value,
            _ => return Err(self.mismatch("an object")),
        };
        let mut count = 0;
        while let Some(Key(key)) = members.next_key()? {
            self.target.columns.push_blob(self.node.column + 1, key.as_bytes());
            let entry = members.next_value_seed(Value { node: value, target: self.target });
            entry.map_err(|error| self.target.locate(error, |flaw| flaw.in_field(&key)))?;
            count += 1;
            self.target.check_size()?;
        }
        self.target.columns.push_end(self.node.column, count);
        Ok(())
    }
}

/// A member's name, which is copied only if it has escapes.
#[derive(Deserialize)]
pub struct Key<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// A field's value. Null stands for the default, if the field has one and cannot hold null.
struct Member<'a, 'b> {
    field: &'a Field,
    target: &'a mut Target<'b>,
}

impl<'de> DeserializeSeed<'de> for Member<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        if self.field.has_default() && !matches!(self.field.value.kind, Kind::Optional(_) | Kind::Any) {
            parser.deserialize_option(self)
        } else {
            self.visit_some(parser)
        }
    }
}

impl<'de> Visitor<'de> for Member<'_, '_> {
    type Value = ();

    fn expecting(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str(self.field.value.expected())
    }

    fn visit_none<E: de::Error>(self) -> Result<(), E> {
        self.field.push_absent(self.target.columns);
        Ok(())
    }

    fn visit_some<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        self.field.mark_given(self.target.columns);
        Value { node: &self.field.value, target: self.target }.deserialize(parser)
    }
}
