//! From a guest's values to lines of output. A `String` error says what is wrong with a value.

mod csv;
pub mod decimal;
mod json;
mod msgpack;
mod typed;

use std::borrow::Cow;

use tidemill_graph::plan::{Codec, Format};

use self::csv::Csv;
pub use self::msgpack::write_json as msgpack_to_json;
pub use self::typed::{Datum, ValueReader, expected, is_nullable};
use crate::decode::{delimiter_byte, write_string};

pub struct Encoder {
    codec: Codec,
    lines: Lines,
}

enum Lines {
    Csv(Csv),
    Json,
    Text,
    /// Not lines: the values are kept as they came, for the file's writer.
    Parquet,
}

/// What a value is at its top level.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// An object or a map.
    Named,
    Unnamed,
}

/// A value of either codec, without what it contains.
enum Part<'a> {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    /// Any other JSON number, as it was written.
    Number(Cow<'a, str>),
    Text(Cow<'a, str>),
    Bytes(&'a [u8]),
    Array,
    Object,
}

impl Encoder {
    pub fn new(format: &Format, codec: Codec) -> Result<Self, String> {
        let lines = match format {
            Format::Csv { delimiter, header } => {
                Lines::Csv(Csv::new(delimiter_byte(delimiter.unwrap_or(','))?, header.unwrap_or(false)))
            }
            Format::JsonLines {} => Lines::Json,
            Format::Text {} => Lines::Text,
            Format::Avro(_) => return Err(crate::avro::ONLY_KAFKA.into()),
            Format::Parquet(_) => Lines::Parquet,
            Format::Bytes {} => return Err("only Kafka has the bytes format. Write text".into()),
        };
        Ok(Self { codec, lines })
    }

    pub fn extension(&self) -> &'static str {
        match self.lines {
            Lines::Csv(_) => "csv",
            Lines::Json => "jsonl",
            Lines::Text => "txt",
            Lines::Parquet => "parquet",
        }
    }

    /// The line that a file starts with. It is empty if there is none, and until a value has been encoded.
    pub fn header(&self) -> &[u8] {
        if let Lines::Csv(csv) = &self.lines { csv.header() } else { &[] }
    }

    pub fn footprint(&self) -> usize {
        if let Lines::Csv(csv) = &self.lines { csv.footprint() } else { 0 }
    }

    /// Appends a whole line, or nothing.
    #[inline]
    pub fn encode(&mut self, value: &[u8], to: &mut Vec<u8>) -> Result<(), String> {
        let start = to.len();
        let encoded = match (&mut self.lines, self.codec) {
            (Lines::Csv(csv), codec) => csv.write(value, codec, to),
            (Lines::Parquet, _) => {
                crate::parquet::Output::frame(value, to);
                return Ok(());
            }
            (Lines::Json, codec) => write_json(value, codec, to),
            (Lines::Text, Codec::Json) => json::write_text(value, to),
            (Lines::Text, Codec::Msgpack) => msgpack::write_text(value, to),
            (Lines::Text, Codec::Text) => utf8(value).map(|_| to.extend_from_slice(value)),
        };
        match encoded {
            Ok(()) => to.push(b'\n'),
            Err(_) => to.truncate(start),
        }
        encoded
    }
}

fn write_json(value: &[u8], codec: Codec, to: &mut Vec<u8>) -> Result<(), String> {
    match codec {
        Codec::Json => json::write(value, to),
        Codec::Msgpack => msgpack::write_json(value, to),
        Codec::Text => utf8(value).map(|text| write_string(text, to)),
    }
}

/// Gives `cell` the name and the text of each member, or of the value itself if it has none. Null has no text.
#[inline(always)]
pub fn members(
    value: &[u8],
    codec: Codec,
    scratch: &mut Vec<u8>,
    mut cell: impl FnMut(&[u8], &[u8]),
) -> Result<Shape, String> {
    match codec {
        Codec::Json => json::members(value, cell),
        Codec::Msgpack => msgpack::members(value, scratch, cell),
        Codec::Text => {
            cell(b"", utf8(value)?.as_bytes());
            Ok(Shape::Unnamed)
        }
    }
}

#[inline]
fn utf8(bytes: &[u8]) -> Result<&str, String> {
    str::from_utf8(bytes).map_err(|_| "the job's SDK sent text that is not UTF-8".into())
}
