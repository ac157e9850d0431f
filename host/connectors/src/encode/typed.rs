//! A guest's value, read by the sink's record type, for sinks whose output has types of its own.

use std::borrow::Cow;
use std::fmt::Display;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use tidemill_graph::plan::{Codec, Field, Type};

use super::{Part, json, msgpack, utf8};
use crate::bad_record::{listed, shown};
use crate::decode::{Flaw, IntRange, is_decimal, time};

/// A short value can stand for far more, as a long list of `{}` does for a wide record.
const MAX_DATUMS: usize = 1 << 20;

/// A value that is known to be of its type.
#[derive(Clone, Debug, PartialEq)]
pub enum Datum<'a> {
    /// Only where the type is optional or any.
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    /// Digits, perhaps with a sign, a point and an exponent.
    Decimal(Cow<'a, str>),
    /// Also the name of an enum's member.
    String(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// Microseconds since 1970.
    Timestamp(i64),
    /// Days since 1970.
    Date(i64),
    /// A value of any type.
    Json(String),
    List(Vec<Datum<'a>>),
    Map(Vec<(Cow<'a, str>, Datum<'a>)>),
    /// A record's fields or a tuple's members, in the type's order.
    Record(Vec<Datum<'a>>),
}

pub struct ValueReader {
    record: Type,
    codec: Codec,
}

impl ValueReader {
    pub fn new(record: Type, codec: Codec) -> Self {
        Self { record, codec }
    }

    pub fn record(&self) -> &Type {
        &self.record
    }

    pub fn read<'a>(&self, value: &'a [u8]) -> Result<Datum<'a>, Flaw> {
        Reading { codec: self.codec, datums: 0 }.datum(&self.record, value)
    }
}

struct Reading {
    codec: Codec,
    datums: usize,
}

impl Reading {
    fn count(&mut self, datums: usize) -> Result<(), Flaw> {
        self.datums += datums;
        if self.datums > MAX_DATUMS {
            return Err(Flaw::new(format!("the record holds over {MAX_DATUMS} values. Split it up")));
        }
        Ok(())
    }

    fn datum<'a>(&mut self, mut of: &Type, value: &'a [u8]) -> Result<Datum<'a>, Flaw> {
        let part = match self.codec {
            Codec::Json => json::part(value),
            Codec::Msgpack => msgpack::part(value),
            Codec::Text => utf8(value).map(|text| Part::Text(text.into())),
        };
        let part = part.map_err(Flaw::new)?;
        if matches!(part, Part::Null) && is_nullable(of) {
            return Ok(Datum::Null);
        }
        while let Type::Optional(inner) = of {
            of = inner;
        }
        match (of, part) {
            (Type::Any, _) => self.json(value).map(Datum::Json).map_err(Flaw::new),
            (Type::Record(fields), Part::Object) => self.record(fields, value),
            (Type::Tuple(members), Part::Array) => self.tuple(members, value),
            // How serde writes bytes in JSON.
            (Type::Bytes, Part::Array) if self.codec == Codec::Json => serde_json::from_slice::<Vec<u8>>(value)
                .map(|it| Datum::Bytes(it.into()))
                .or_else(|_| scalar(of, Part::Array)),
            (Type::List(element), Part::Array) => {
                let mut elements = Vec::new();
                self.each(value, |this, _, value| {
                    this.count(1)?;
                    elements.push(this.datum(element, value).map_err(|flaw| flaw.in_element(elements.len()))?);
                    Ok(())
                })?;
                Ok(Datum::List(elements))
            }
            (Type::Map(of), Part::Object) => {
                let mut entries = Vec::new();
                self.each(value, |this, key, value| {
                    this.count(2)?;
                    let datum = this.datum(of, value).map_err(|flaw| flaw.in_field(&key))?;
                    entries.push((key, datum));
                    Ok(())
                })?;
                Ok(Datum::Map(entries))
            }
            (_, part) => scalar(of, part),
        }
    }

    fn each<'a>(
        &mut self,
        value: &'a [u8],
        mut visit: impl FnMut(&mut Self, Cow<'a, str>, &'a [u8]) -> Result<(), Flaw>,
    ) -> Result<(), Flaw> {
        match self.codec {
            Codec::Msgpack => msgpack::each(value, |name, member| visit(self, name, member)),
            Codec::Json | Codec::Text => json::each(value, |name, member| visit(self, name, member)),
        }
    }

    fn json(&self, value: &[u8]) -> Result<String, String> {
        let mut text = Vec::new();
        super::write_json(value, self.codec, &mut text)?;
        String::from_utf8(text).map_err(|error| error.to_string())
    }

    fn record<'a>(&mut self, fields: &[Field], value: &'a [u8]) -> Result<Datum<'a>, Flaw> {
        self.count(fields.len())?;
        let (mut datums, mut likeliest) = (vec![Datum::Null; fields.len()], 0);
        self.each(value, |this, name, value| {
            let mut candidates = (likeliest..fields.len()).chain(0..likeliest);
            let is_named = |field: &Field| field.name == name || field.aliases.iter().any(|alias| *alias == name);
            if let Some(index) = candidates.find(|&index| is_named(&fields[index])) {
                datums[index] = this.datum(&fields[index].value, value).map_err(|flaw| flaw.in_field(&name))?;
                likeliest = index + 1;
            }
            Ok(())
        })?;
        match fields
            .iter()
            .zip(&datums)
            .find(|(field, datum)| matches!(datum, Datum::Null) && !is_nullable(&field.value))
        {
            Some((field, _)) => Err(Flaw::new("it is missing. Write it, or make it optional").in_field(&field.name)),
            None => Ok(Datum::Record(datums)),
        }
    }

    fn tuple<'a>(&mut self, members: &[Type], value: &'a [u8]) -> Result<Datum<'a>, Flaw> {
        self.count(members.len())?;
        let miscounted = |found: &dyn Display| Flaw::new(format!("expected {} elements, found {found}", members.len()));
        let mut datums = Vec::with_capacity(members.len());
        self.each(value, |this, _, value| {
            let member = members.get(datums.len()).ok_or_else(|| miscounted(&"more"))?;
            datums.push(this.datum(member, value).map_err(|flaw| flaw.in_element(datums.len()))?);
            Ok(())
        })?;
        if datums.len() == members.len() { Ok(Datum::Record(datums)) } else { Err(miscounted(&datums.len())) }
    }
}

/// Whether a value of the type may be [`Datum::Null`].
pub fn is_nullable(of: &Type) -> bool {
    matches!(of, Type::Optional(_) | Type::Any)
}

fn scalar<'a>(of: &Type, part: Part<'a>) -> Result<Datum<'a>, Flaw> {
    let refusal = |part: &Part<'_>| Flaw::new(format!("expected {}, found {part}", expected(of)));
    Ok(match (of, part) {
        (Type::Bool, Part::Bool(value)) => Datum::Bool(value),
        (&Type::Int { bits, signed }, Part::Int(number)) => {
            IntRange::new(bits, signed).map_err(Flaw::new)?.check(number)?;
            Datum::Int(number)
        }
        (Type::Float, Part::Int(number)) => Datum::Float(number as f64),
        (Type::Float, Part::Float(number)) => Datum::Float(number),
        // JSON has no numbers for NaN and the infinities.
        (Type::Float, Part::Number(text) | Part::Text(text)) => {
            Datum::Float(text.parse().map_err(|_| refusal(&Part::Text(text)))?)
        }
        (Type::Decimal, Part::Int(number)) => Datum::Decimal(number.to_string().into()),
        (Type::Decimal, Part::Float(number)) if number.is_finite() => Datum::Decimal(number.to_string().into()),
        (Type::Decimal, Part::Number(text) | Part::Text(text)) if is_decimal(&text) => Datum::Decimal(text),
        (Type::String, Part::Text(text)) => Datum::String(text),
        (Type::Enum(names), Part::Text(text)) if names.iter().any(|name| *name == text) => Datum::String(text),
        (Type::Bytes, Part::Bytes(bytes)) => Datum::Bytes(bytes.into()),
        (Type::Bytes, Part::Text(text)) => {
            Datum::Bytes(BASE64.decode(text.as_bytes()).map_err(|_| refusal(&Part::Text(text)))?.into())
        }
        (Type::Timestamp, Part::Int(millis)) => Datum::Timestamp(time::from_millis(millis)?),
        (Type::Timestamp, Part::Text(text)) => Datum::Timestamp(time::timestamp(&text)?),
        (Type::Date, Part::Text(text)) => Datum::Date(time::date(&text)?),
        (_, part) => return Err(refusal(&part)),
    })
}

/// Completes "expected ...".
pub fn expected(of: &Type) -> Cow<'static, str> {
    Cow::Borrowed(match of {
        Type::Bool => "true or false",
        Type::Int { .. } => "an integer",
        Type::Float => "a number",
        Type::Decimal => "a decimal number",
        Type::String => "a string",
        Type::Bytes => "bytes",
        Type::Timestamp => "a timestamp",
        Type::Date => "a date",
        Type::Enum(names) => return format!("one of {}", listed(names)).into(),
        Type::Any => "any value",
        Type::Optional(inner) => return expected(inner),
        Type::List(_) => "a list",
        Type::Map(_) => "a map",
        Type::Tuple(_) => "a tuple",
        Type::Record(_) => "a record",
    })
}

impl Display for Part<'_> {
    fn fmt(&self, to: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Null => write!(to, "null. Fill it in, or make it optional"),
            Self::Bool(value) => write!(to, "{value}"),
            Self::Int(number) => write!(to, "the number {number}"),
            Self::Float(number) => write!(to, "the number {number:?}"),
            Self::Number(digits) => write!(to, "the number {}", shown(digits.as_bytes()).trim_matches('"')),
            Self::Text(text) => write!(to, "the string {}", shown(text.as_bytes())),
            Self::Bytes(_) => write!(to, "bytes"),
            Self::Array => write!(to, "a list"),
            Self::Object => write!(to, "a record or a map"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn order() -> Type {
        let item =
            json!({"record": [{"name": "price", "type": "decimal"}, {"name": "count", "type": {"int": {"bits": 8}}}]});
        let fields = [
            ("at", json!("timestamp")),
            ("day", json!({"optional": "date"})),
            ("items", json!({"list": item})),
            ("rates", json!({"map": "float"})),
            ("pair", json!({"tuple": ["bool", "bytes"]})),
            ("rest", json!("any")),
        ];
        let fields = fields.map(|(name, of)| json!({"name": name, "type": of}));
        serde_json::from_value(json!({"record": fields})).unwrap()
    }

    fn value() -> Value {
        json!({"at": "9999-12-31T00:00:00.000001Z", "items": [{"price": "0.10", "count": -3}], "unknown": [{}],
            "rates": {"a": 1.5, "b": "-Infinity"}, "pair": [true, "AP8="], "rest": {"x": [1]}})
    }

    fn encodings(value: &Value) -> [(Codec, Vec<u8>); 2] {
        [(Codec::Json, value.to_string().into()), (Codec::Msgpack, rmp_serde::to_vec(value).unwrap())]
    }

    #[test]
    fn both_codecs_give_the_same_datum() {
        let wanted = Datum::Record(vec![
            Datum::Timestamp(253_402_214_400_000_001),
            Datum::Null,
            Datum::List(vec![Datum::Record(vec![Datum::Decimal("0.10".into()), Datum::Int(-3)])]),
            Datum::Map(vec![("a".into(), Datum::Float(1.5)), ("b".into(), Datum::Float(f64::NEG_INFINITY))]),
            Datum::Record(vec![Datum::Bool(true), Datum::Bytes(vec![0, 255].into())]),
            Datum::Json(r#"{"x":[1]}"#.into()),
        ]);
        for (codec, bytes) in encodings(&value()) {
            let reader = ValueReader::new(order(), codec);
            assert_eq!(reader.read(&bytes).unwrap(), wanted);
            assert!((0..bytes.len()).all(|length| reader.read(&bytes[..length]).is_err()));
        }
    }

    #[test]
    fn a_mismatch_names_the_field() {
        for (name, wrong, complaint) in [
            ("at", json!(null), "field at: expected a timestamp, found null"),
            ("items", json!([{"price": 1, "count": 128}]), "field items[0].count: 128 is outside the range"),
            ("items", json!([{"count": 1}]), "field items[0].price: it is missing"),
            ("rates", json!({"a": "high"}), "field rates.a: expected a number, found the string \"high\""),
            ("pair", json!([true]), "field pair: expected 2 elements, found 1"),
        ] {
            let mut value = value();
            value[name] = wrong;
            for (codec, bytes) in encodings(&value) {
                let said = ValueReader::new(order(), codec).read(&bytes).unwrap_err().to_string();
                assert!(said.starts_with(complaint), "{said}");
            }
        }
    }
}
