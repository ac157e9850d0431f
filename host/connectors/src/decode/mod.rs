//! From text to the columns of a typed frame.

mod binary;
mod columns;
mod csv;
mod json;
mod scalar;
pub mod schema;
mod text;
pub mod time;

use std::sync::Arc;

use memchr::memchr2;
use tidemill_graph::plan::{self, Type};

pub use self::binary::{Ceiling, Scalar, Sort, match_fields, unzigzag, varint};
pub use self::columns::Columns;
pub use self::csv::{Csv, HeaderState, delimiter_byte, mask, same_name};
pub use self::json::{JsonLines, Key, push as push_json, write_string};
pub use self::scalar::is_decimal;
pub use self::schema::IntRange;
pub use self::schema::Schema;
pub use self::text::Text;

/// A format with a type that it can give.
pub enum Format {
    Csv(csv::Options),
    JsonLines(Arc<Schema>),
    Text(Arc<Schema>),
    Parquet(crate::parquet::Input),
}

impl Format {
    pub fn new(format: &plan::Format, record: &Type) -> Result<Self, String> {
        let schema = Arc::new(Schema::new(record)?);
        match format {
            plan::Format::Csv { delimiter, header } => csv::Options::new(schema, *delimiter, *header).map(Self::Csv),
            plan::Format::JsonLines {} => Ok(Self::JsonLines(schema)),
            plan::Format::Text {} if schema.root.is_nested() => Err("the text format gives one string a line, \
                which cannot fill a record, tuple, list or map. Read strings, or use CSV or JSON Lines"
                .into()),
            plan::Format::Text {} => Ok(Self::Text(schema)),
            plan::Format::Parquet(options) if *options != plan::Parquet::default() => {
                Err("a Parquet source finds the compression and the decimals in each file. Remove those options".into())
            }
            plan::Format::Avro(_) => Err(crate::avro::ONLY_KAFKA.into()),
            plan::Format::Parquet(_) => crate::parquet::Input::new(schema).map(Self::Parquet),
            plan::Format::Bytes {} => Err("only Kafka has the bytes format. Read text".into()),
        }
    }
}

/// Finds and decodes the records of one split. `ended` says that no input follows `text`. A `String` error ends the
/// source, whatever it does with bad records.
pub trait Decoder: Send {
    fn schema(&self) -> &Schema;

    /// Finds the end of the record that `text` starts with.
    #[inline(always)]
    fn frame(&mut self, text: &[u8], ended: bool) -> Framed {
        line(text, ended).map_or(Framed::Incomplete, Framed::Record)
    }

    /// Adds the record that was just framed, which is UTF-8. If it gives no record, `columns` may hold a part of one.
    fn decode(&mut self, record: &[u8], columns: &mut Columns) -> Result<Decoded, Flaw>;

    /// Whether to try [`Self::decode_many`] before the next record is framed.
    #[inline(always)]
    fn wants_many(&mut self) -> bool {
        false
    }

    /// Adds up to `most` of the records that `text`, which is UTF-8, starts with, and gives `each` their lengths. Each is a
    /// line that ends with LF. It stops before any that needs care, and `columns` may hold parts of later ones.
    fn decode_many(&mut self, _text: &[u8], _most: usize, _columns: &mut Columns, _each: impl FnMut(usize))
    where
        Self: Sized,
    {
    }

    /// False while rows go to [`Self::preamble`].
    fn is_ready(&self) -> bool {
        true
    }

    /// Takes a row that comes before the records. `None` if it is incomplete.
    fn preamble(&mut self, _text: &[u8], _ended: bool) -> Result<Option<Span>, String> {
        Ok(None)
    }

    fn finish(&self) -> Result<(), String> {
        Ok(())
    }

    /// What a later decoder needs in order to go on from here.
    fn header(&self) -> Option<HeaderState> {
        None
    }

    fn footprint(&self) -> usize {
        0
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    /// Without the line end.
    pub length: usize,
    /// Where the next record starts.
    pub next: usize,
    /// The line ends before `next`.
    pub lines: u64,
}

pub enum Framed {
    Record(Span),
    Incomplete,
    /// The first line is complete, but there is no telling where the record ends.
    Broken(&'static str),
}

pub enum Decoded {
    Record,
    /// A blank line or the like.
    Nothing,
}

/// The first line of `text`, if it is complete. A line ends with LF, CRLF, CR or the input.
#[inline(always)]
pub fn line(text: &[u8], ended: bool) -> Option<Span> {
    line_ending_at(text, memchr2(b'\n', b'\r', text).unwrap_or(text.len()), ended)
}

#[inline(always)]
fn line_ending_at(text: &[u8], length: usize, ended: bool) -> Option<Span> {
    let width = match text[length..] {
        [b'\n', ..] => 1,
        [] | [b'\r'] if !ended => return None,
        [] => return Some(Span { length, next: length, lines: 0 }),
        [b'\r', b'\n', ..] => 2,
        _ => 1,
    };
    Some(Span { length, next: length + width, lines: 1 })
}

/// What makes a record bad. It is boxed so that results stay in registers.
#[derive(Clone, Debug)]
pub struct Flaw(Box<Cause>);

#[derive(Clone, Debug)]
struct Cause {
    /// As in `.legs[2].origin`.
    path: String,
    problem: String,
}

impl Flaw {
    #[cold]
    pub fn new(problem: impl Into<String>) -> Self {
        Self(Box::new(Cause { path: String::new(), problem: problem.into() }))
    }

    #[cold]
    pub fn in_field(mut self, name: &str) -> Self {
        self.0.path = format!(".{name}{}", self.0.path);
        self
    }

    #[cold]
    pub fn in_element(mut self, index: usize) -> Self {
        self.0.path = format!("[{index}]{}", self.0.path);
        self
    }

    pub fn field(&self) -> Option<String> {
        let path = &self.0.path;
        (!path.is_empty()).then(|| path.strip_prefix('.').unwrap_or(path).to_owned())
    }

    pub fn into_problem(self) -> String {
        self.0.problem
    }
}

impl std::fmt::Display for Flaw {
    fn fmt(&self, to: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let Some(field) = self.field() {
            write!(to, "field {}: ", crate::bad_record::printable(&field, 200))?;
        }
        to.write_str(&self.0.problem)
    }
}

impl std::error::Error for Flaw {}
