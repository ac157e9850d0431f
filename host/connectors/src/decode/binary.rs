//! Values that a binary format has typed already, and which of the job's types each can fill.

use std::borrow::Cow;

use arrow_buffer::i256;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::csv::same_name;
use super::schema::{Field, Kind, Node};
use super::{Columns, Flaw, json, time};
use crate::bad_record::{listed, shown};

/// What a column or a field holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Bool,
    Int,
    Float,
    Decimal,
    Text,
    Bytes,
    Uuid,
    Json,
    Timestamp,
    Date,
    Time,
}

#[derive(Clone, Copy)]
pub enum Scalar<'a> {
    Bool(bool),
    Int(i128),
    Float(f64),
    /// With its scale.
    Decimal(&'a i256, u8),
    Text(&'a str),
    Bytes(&'a [u8]),
    Uuid(&'a [u8; 16]),
    /// Text that should be JSON.
    Json(&'a str),
    /// Microseconds since 1970.
    Timestamp(i64),
    /// Days since 1970.
    Date(i64),
    /// Microseconds since midnight.
    Time(i64),
}

impl Sort {
    /// Completes "it holds ...".
    pub fn plural(self) -> &'static str {
        match self {
            Self::Bool => "booleans",
            Self::Int => "integers",
            Self::Float => "floats",
            Self::Decimal => "decimals",
            Self::Text => "strings",
            Self::Bytes => "bytes",
            Self::Uuid => "UUIDs",
            Self::Json => "JSON",
            Self::Timestamp => "timestamps",
            Self::Date => "dates",
            Self::Time => "times of day",
        }
    }
}

impl<'a> Scalar<'a> {
    /// As a text format would have it.
    pub fn text(self) -> Cow<'a, str> {
        Cow::Owned(match self {
            Self::Text(text) | Self::Json(text) => return text.into(),
            Self::Bool(value) => value.to_string(),
            Self::Int(number) => number.to_string(),
            Self::Float(number) => number.to_string(),
            Self::Decimal(unscaled, scale) => decimal(unscaled, scale.into()),
            Self::Bytes(bytes) => BASE64.encode(bytes),
            Self::Uuid(bytes) => uuid::Uuid::from_bytes(*bytes).to_string(),
            Self::Timestamp(micros) => time::civil_at(micros).map_or(micros.to_string(), |at| format!("{at}Z")),
            Self::Date(days) => time::midnight(days).map_or(days.to_string(), |at| at.date().to_string()),
            Self::Time(micros) => time::civil_at(micros).map_or(micros.to_string(), |at| at.time().to_string()),
        })
    }

    pub fn write_json(self, to: &mut Vec<u8>) {
        match self {
            Self::Float(number) => serde_json::to_writer(to, &number).expect("a Vec takes every write"),
            Self::Bool(_) | Self::Int(_) | Self::Decimal(..) => to.extend_from_slice(self.text().as_bytes()),
            Self::Json(text) if serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok() => {
                to.extend_from_slice(text.as_bytes());
            }
            _ => json::write_string(&self.text(), to),
        }
    }
}

fn decimal(unscaled: &i256, scale: usize) -> String {
    let signed = unscaled.to_i128().map_or_else(|| unscaled.to_string(), |small| small.to_string());
    let (sign, digits) = signed.split_at(usize::from(unscaled.is_negative()));
    let digits = format!("{digits:0>width$}", width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    [sign, whole, if scale > 0 { "." } else { "" }, fraction].concat()
}

impl Node {
    /// Itself, or what it holds if it is optional.
    pub fn present(&self) -> &Self {
        if let Kind::Optional(inner) = &self.kind { inner.present() } else { self }
    }

    /// Comes before `count` values of [`Self::present`], which it returns.
    #[inline(always)]
    pub fn mark_present(&self, count: usize, columns: &mut Columns) -> &Self {
        let mut node = self;
        while let Kind::Optional(inner) = &node.kind {
            (0..count).for_each(|_| columns.push(node.column, [1]));
            node = inner;
        }
        node
    }

    /// Whether it can be filled from values of that sort, if not from every one.
    pub fn takes(&self, sort: Sort) -> bool {
        use Sort::*;
        sort == Json
            || match self.present().kind {
                Kind::Any => true,
                Kind::Bool => sort == Bool,
                Kind::Int(_) | Kind::Float => matches!(sort, Int | Float | Decimal),
                Kind::Decimal => matches!(sort, Int | Float | Decimal | Text),
                Kind::Timestamp => matches!(sort, Timestamp | Date | Int | Text),
                Kind::Date => matches!(sort, Timestamp | Date | Text),
                Kind::String => !matches!(sort, Bool | Int | Float),
                Kind::Enum(_) => matches!(sort, Text | Bytes),
                Kind::Bytes => matches!(sort, Text | Bytes | Uuid),
                _ => false,
            }
    }

    /// Says that `holder`, such as "the column", holds what this cannot be filled from.
    pub fn refuse(&self, holder: &str, held: &str) -> Flaw {
        let wanted = match self.present().kind {
            Kind::Bytes => "bytes",
            Kind::List(_) => "a list",
            Kind::Map(_) => "a map",
            Kind::Tuple(_) => "a tuple",
            Kind::Record(_) => "a record",
            _ => self.expected(),
        };
        Flaw::new(format!("the job expects {wanted}, but {holder} holds {held}. Change the field's type"))
    }

    pub fn push_null(&self, columns: &mut Columns) -> Result<(), Flaw> {
        match self.kind {
            Kind::Optional(_) => self.push_absent(columns),
            Kind::Any => columns.push_blob(self.column, b"null"),
            _ => return Err(Flaw::new("it is null. Make the field optional, or give it a default")),
        }
        Ok(())
    }

    /// It is not optional, and [takes](Self::takes) the value's sort. The commonest cases inline into a column's loop.
    #[inline(always)]
    pub fn push_scalar(&self, value: Scalar<'_>, columns: &mut Columns) -> Result<(), Flaw> {
        match (value, &self.kind) {
            (Scalar::Text(text), Kind::String) => columns.push_blob(self.column, text.as_bytes()),
            (Scalar::Int(number), Kind::Int(range)) => columns.push(self.column, range.check(number)?),
            (Scalar::Float(number), Kind::Float) => columns.push(self.column, number.to_le_bytes()),
            (Scalar::Timestamp(micros), Kind::Timestamp) => {
                columns.push(self.column, time::within_calendar(micros)?.to_le_bytes());
            }
            _ => return self.push_rare_scalar(value, columns),
        }
        Ok(())
    }

    fn push_rare_scalar(&self, value: Scalar<'_>, columns: &mut Columns) -> Result<(), Flaw> {
        let column = self.column;
        match (value, &self.kind) {
            (_, Kind::Any) => columns.push_blob_with(column, |json| value.write_json(json)),
            (Scalar::Bool(value), Kind::Bool) => columns.push(column, [value.into()]),
            (Scalar::Int(number), Kind::Float) => columns.push(column, (number as f64).to_le_bytes()),
            (Scalar::Int(millis), Kind::Timestamp) => columns.push(column, time::from_millis(millis)?.to_le_bytes()),
            (Scalar::Float(_) | Scalar::Decimal(..), Kind::Int(range)) => {
                let text = value.text();
                let whole = text.split_once('.').filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'));
                let number = whole.map_or(&*text, |(whole, _)| whole).parse();
                let refusal =
                    |_| Flaw::new(format!("expected an integer, found {}. Read it as a float", shown(&*text)));
                columns.push(column, range.check(number.map_err(refusal)?)?);
            }
            (Scalar::Date(days), Kind::Date | Kind::Timestamp) => {
                let micros = time::within_calendar(days.saturating_mul(time::MICROS_A_DAY))?;
                columns.push(column, if matches!(self.kind, Kind::Date) { days } else { micros }.to_le_bytes());
            }
            (Scalar::Timestamp(micros), Kind::Date) if micros % time::MICROS_A_DAY == 0 => {
                columns.push(column, (time::within_calendar(micros)? / time::MICROS_A_DAY).to_le_bytes());
            }
            (Scalar::Timestamp(_), Kind::Date) => {
                return Err(Flaw::new(format!("expected a date, found {}. Read it as a timestamp", value.text())));
            }
            (Scalar::Bytes(bytes), Kind::Bytes) => columns.push_blob(column, bytes),
            (Scalar::Uuid(bytes), Kind::Bytes) => columns.push_blob(column, bytes),
            (Scalar::Text(text) | Scalar::Json(text), Kind::Bytes | Kind::String) => {
                columns.push_blob(column, text.as_bytes());
            }
            (Scalar::Json(text), _) => json::push(self, text.as_bytes(), columns)?,
            (Scalar::Bytes(bytes), _) if str::from_utf8(bytes).is_ok() => self.push_text(bytes, columns)?,
            (Scalar::Bytes(_), _) => return Err(Flaw::new("its bytes are not UTF-8. Read it as bytes")),
            _ => self.push_text(value.text().as_bytes(), columns)?,
        }
        Ok(())
    }
}

impl Field {
    /// Null stands for the default, if it has one and cannot hold null.
    pub fn push_null(&self, columns: &mut Columns) -> Result<(), Flaw> {
        if self.has_default() && !matches!(self.value.kind, Kind::Optional(_) | Kind::Any) {
            self.push_absent(columns);
            return Ok(());
        }
        self.mark_given(columns);
        self.value.push_null(columns)
    }

    /// Says that `holder`, which has `names`, lacks this.
    pub fn missing_from(&self, holder: &str, names: &[&str]) -> Flaw {
        let remedy = "Rename the field, give it an alias or a default, or make it optional";
        Flaw::new(format!("it is not in {holder}, which has {}. {remedy}", listed(names))).in_field(&self.name)
    }
}

/// The place among `names` of each field: of its name or an alias, or else of one that differs in case, `-` or `_`.
pub fn match_fields(fields: &[Field], names: &[&str]) -> Result<Vec<Option<usize>>, Flaw> {
    let mut is_taken = vec![false; names.len()];
    let mut places = Vec::with_capacity(fields.len());
    for field in fields {
        let place = field.names().find_map(|name| (0..names.len()).find(|&at| !is_taken[at] && names[at] == name));
        places.push(place.inspect(|&at| is_taken[at] = true));
    }
    for (field, place) in fields.iter().zip(&mut places).filter(|(_, place)| place.is_none()) {
        let is_alike = |&at: &usize| !is_taken[at] && field.names().any(|name| same_name(name, names[at]));
        let alike: Vec<_> = (0..names.len()).filter(is_alike).collect();
        if alike.len() > 1 {
            let alike = listed(&alike.iter().map(|&at| names[at]).collect::<Vec<_>>());
            return Err(Flaw::new(format!("it could be any of {alike}. Name one exactly")).in_field(&field.name));
        }
        *place = alike.first().copied().inspect(|&at| is_taken[at] = true);
    }
    Ok(places)
}

/// Keeps a record that is small when it is stored from being huge when it is decoded.
#[derive(Clone, Copy)]
pub struct Ceiling {
    limit: usize,
    size: usize,
}

impl Ceiling {
    /// Lets the columns grow by `limit` bytes.
    pub fn new(columns: &Columns, limit: usize) -> Self {
        Self { limit, size: columns.size() + limit }
    }

    /// `pending` bytes are about to be added.
    #[inline(always)]
    pub fn check(self, columns: &Columns, pending: usize) -> Result<(), Flaw> {
        if columns.size() + pending <= self.size { Ok(()) } else { Err(self.exceeded()) }
    }

    #[cold]
    pub fn exceeded(self) -> Flaw {
        Flaw::new(format!("the record takes over {} bytes once it is decoded. Raise max-record-bytes", self.limit))
    }
}

/// Takes an integer of seven bits a byte, as Avro and Thrift write them.
#[inline(always)]
pub fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

#[inline(always)]
pub fn unzigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}
