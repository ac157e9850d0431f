//! A sink's records, as the JSON that the server turns into rows.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use jiff::SignedDuration;
use jiff::civil::DateTime;
use tidemill_graph::plan::{Field, Type};

use super::hex;
use super::types::required;
use crate::decode::{Flaw, write_string};
use crate::encode::Datum;

const SECONDS_A_DAY: i64 = 86_400;

/// What the JSON needs to know of a field's column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Destination {
    pub(super) is_key: bool,
    pub(super) is_bytea: bool,
}

/// The member of a row's JSON that holds the field at this place.
pub(super) fn member_name(place: usize) -> String {
    format!("c{place}")
}

/// Appends an object, or a part of one if there is a flaw.
pub(super) fn write(record: &Datum<'_>, fields: &[Field], to: &[Destination], json: &mut Vec<u8>) -> Result<(), Flaw> {
    let Datum::Record(values) = record else { return Err(Flaw::new("expected a record")) };
    joined(*b"{}", values.iter().zip(fields).zip(to).enumerate(), json, |(place, ((value, field), to)), json| {
        json.extend_from_slice(b"\"c");
        json.extend_from_slice(itoa::Buffer::new().format(place).as_bytes());
        json.extend_from_slice(b"\":");
        write_column(value, &field.value, *to, json).map_err(|flaw| flaw.in_field(&field.name))
    })
}

fn write_column(value: &Datum<'_>, of: &Type, to: Destination, json: &mut Vec<u8>) -> Result<(), Flaw> {
    let is_null = matches!(value, Datum::Null) || matches!(value, Datum::Json(text) if text == "null");
    match value {
        _ if is_null && to.is_key => {
            return Err(Flaw::new("it is part of the key and is null, so a replay would add the row again"));
        }
        Datum::Bytes(bytes) if to.is_bytea => write_string(&hex(bytes), json),
        Datum::List(numbers) if to.is_bytea => {
            let bytes =
                numbers.iter().filter_map(|it| if let Datum::Int(byte) = it { Some(*byte as u8) } else { None });
            write_string(&hex(&bytes.collect::<Vec<_>>()), json);
        }
        _ => write_value(value, of, json)?,
    }
    Ok(())
}

fn write_value(value: &Datum<'_>, of: &Type, json: &mut Vec<u8>) -> Result<(), Flaw> {
    let named = |name: &str, value: &Datum<'_>, of: &Type, json: &mut Vec<u8>| {
        write_string(name, json);
        json.push(b':');
        write_value(value, of, json).map_err(|flaw| flaw.in_field(name))
    };
    match (value, required(of)) {
        (Datum::Null, _) => json.extend_from_slice(b"null"),
        (Datum::Bool(it), _) => json.extend_from_slice(if *it { b"true" } else { b"false" }),
        (Datum::Int(number), _) => json.extend_from_slice(itoa::Buffer::new().format(*number).as_bytes()),
        (Datum::Float(number), _) if number.is_finite() => {
            serde_json::to_writer(json, number).expect("a Vec takes every write");
        }
        (Datum::Float(number), _) if number.is_nan() => write_string("NaN", json),
        (Datum::Float(number), _) => write_string(if *number > 0.0 { "Infinity" } else { "-Infinity" }, json),
        (Datum::Decimal(text) | Datum::String(text), _) => write_string(text, json),
        (Datum::Bytes(bytes), _) => write_string(&BASE64.encode(bytes), json),
        (Datum::Timestamp(micros), _) => write_string(&timestamp_text(*micros).map_err(Flaw::new)?, json),
        (Datum::Date(days), _) => {
            let midnight = after_1970(SignedDuration::from_secs(days.saturating_mul(SECONDS_A_DAY)));
            write_string(&midnight.map_err(Flaw::new)?.date().to_string(), json);
        }
        (Datum::Json(text), _) => json.extend_from_slice(text.as_bytes()),
        (Datum::List(values), Type::List(of)) => joined(*b"[]", values, json, |it, json| write_value(it, of, json))?,
        (Datum::Record(values), Type::Tuple(members)) => {
            joined(*b"[]", values.iter().zip(members), json, |(it, of), json| write_value(it, of, json))?;
        }
        (Datum::Map(entries), Type::Map(of)) => {
            joined(*b"{}", entries, json, |(name, it), json| named(name, it, of, json))?;
        }
        (Datum::Record(values), Type::Record(fields)) => {
            joined(*b"{}", values.iter().zip(fields), json, |(it, field), json| {
                named(&field.name, it, &field.value, json)
            })?;
        }
        _ => return Err(Flaw::new("it is not of the sink's type")),
    }
    Ok(())
}

fn joined<T>(
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    json: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>) -> Result<(), Flaw>,
) -> Result<(), Flaw> {
    json.push(open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            json.push(b',');
        }
        write(item, json)?;
    }
    json.push(close);
    Ok(())
}

pub(super) fn timestamp_text(micros: i64) -> Result<String, String> {
    after_1970(SignedDuration::from_micros(micros)).map(|time| format!("{time}Z"))
}

fn after_1970(duration: SignedDuration) -> Result<DateTime, String> {
    let time = jiff::civil::date(1970, 1, 1).at(0, 0, 0, 0).checked_add(duration).ok();
    time.filter(|time| time.year() > 0).ok_or_else(|| "it is outside the years 1 to 9999".into())
}
