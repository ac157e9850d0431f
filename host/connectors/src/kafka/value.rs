//! The one place where the bytes of a message's value become a record, and a record becomes those bytes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use tidemill_graph::plan::{self, Codec, Type};

use super::cluster::Cluster;
use crate::decode::{self, Columns, Csv, Decoded, Decoder, Flaw, Framed, JsonLines, Key, Schema, Text};
use crate::encode::Encoder;
use crate::{Error, Result};

const NO_HEADER: &str = "a message holds one row of CSV, without a header. Remove the header option";
const NO_PARQUET: &str = "Parquet is a format of files, not of messages. Choose another";

/// One for each subtask of a source.
pub trait ValueDecoder: Send {
    fn schema(&self) -> &Schema;

    /// Adds one record. A flaw makes the message a bad record, and `columns` may then hold a part of one. An error
    /// ends the source, whatever it does with bad records.
    fn decode(&mut self, topic: &str, value: &[u8], columns: &mut Columns) -> Result<std::result::Result<(), Flaw>>;

    fn footprint(&self) -> usize {
        0
    }
}

/// One for each subtask of a sink.
pub trait ValueEncoder: Send {
    /// Appends the bytes for a record, which is in the sink's codec.
    fn encode(&mut self, record: &[u8], to: &mut Vec<u8>) -> Result<()>;
}

/// Contacts no server. `record` is the type of a value.
pub fn decoder(format: &plan::Format, record: &Type, limit: usize, cluster: &Cluster) -> Result<Box<dyn ValueDecoder>> {
    let of_a_line = match format {
        plan::Format::Csv { header: Some(true), .. } => return Err(Error::Failed(NO_HEADER.into())),
        plan::Format::Csv { delimiter, .. } => plan::Format::Csv { delimiter: *delimiter, header: Some(false) },
        plan::Format::Bytes {} if *record != Type::Bytes => {
            return Err(Error::Failed("the bytes format gives bytes, and no other type. Read bytes".into()));
        }
        plan::Format::Bytes {} => plan::Format::Text {},
        plan::Format::Avro(options) => return Ok(Box::new(super::avro::decoder(options, record, limit, cluster)?)),
        other => other.clone(),
    };
    Ok(match decode::Format::new(&of_a_line, record).map_err(Error::Failed)? {
        decode::Format::Csv(options) => {
            let mut csv = Csv::new(options, None).map_err(Error::Failed)?;
            // With no header to look for, any row settles the columns.
            csv.preamble(b"-", true).map_err(Error::Failed)?;
            Box::new(Whole { decoder: csv, is_row: true, is_text: true })
        }
        // The parser checks the encoding itself.
        decode::Format::JsonLines(schema) => {
            Box::new(Whole { decoder: JsonLines::new(schema), is_row: false, is_text: false })
        }
        decode::Format::Text(schema) => {
            Box::new(Whole { decoder: Text(schema), is_row: false, is_text: *record != Type::Bytes })
        }
        decode::Format::Parquet(_) => return Err(Error::Failed(NO_PARQUET.into())),
    })
}

/// Contacts no server.
pub fn encoder(sink: &plan::Sink, topic: &str, cluster: &Cluster) -> Result<Box<dyn ValueEncoder>> {
    match &sink.format {
        plan::Format::Csv { header: Some(true), .. } => Err(Error::Failed(NO_HEADER.into())),
        plan::Format::Bytes {} if sink.codec == Codec::Json => Ok(Box::new(Base64)),
        plan::Format::Bytes {} => Err(Error::Failed("the bytes format needs the json codec".into())),
        plan::Format::Parquet(_) => Err(Error::Failed(NO_PARQUET.into())),
        plan::Format::Avro(options) => Ok(Box::new(super::avro::encoder(options, sink, topic, cluster)?)),
        plan::Format::JsonLines {} if sink.codec == Codec::Json => Ok(Box::new(Verbatim)),
        format => Ok(Box::new(Line(Encoder::new(format, sink.codec).map_err(Error::Failed)?))),
    }
}

/// A format of files, given a whole value in place of a line.
struct Whole<D> {
    decoder: D,
    /// Whether the decoder has to split it first.
    is_row: bool,
    is_text: bool,
}

impl<D: Decoder> Whole<D> {
    #[inline(always)]
    fn push(&mut self, mut value: &[u8], columns: &mut Columns) -> std::result::Result<(), Flaw> {
        if self.is_text && simdutf8::basic::from_utf8(value).is_err() {
            return Err(Flaw::new("the value is not valid UTF-8. Read it as bytes"));
        }
        if self.is_row && !value.is_empty() {
            value = match self.decoder.frame(value, true) {
                Framed::Record(span) if span.next == value.len() => &value[..span.length],
                Framed::Broken(problem) => return Err(Flaw::new(problem)),
                _ => return Err(Flaw::new("the value has several rows. Send each in a message of its own")),
            };
        }
        if self.is_row && value.is_empty() {
            return Err(Flaw::new("the value is blank"));
        }
        match self.decoder.decode(value, columns)? {
            Decoded::Record => Ok(()),
            Decoded::Nothing => Err(Flaw::new("the value is blank")),
        }
    }
}

impl<D: Decoder> ValueDecoder for Whole<D> {
    fn schema(&self) -> &Schema {
        self.decoder.schema()
    }

    fn decode(&mut self, _: &str, value: &[u8], columns: &mut Columns) -> Result<std::result::Result<(), Flaw>> {
        Ok(self.push(value, columns))
    }
}

/// A format of files, without the line's end.
struct Line(Encoder);

impl ValueEncoder for Line {
    fn encode(&mut self, record: &[u8], to: &mut Vec<u8>) -> Result<()> {
        self.0.encode(record, to).map_err(unwritable)?;
        to.pop();
        Ok(())
    }
}

/// JSON as the job wrote it. Unlike a line of a file, a message that is not JSON cannot spoil the others.
struct Verbatim;

impl ValueEncoder for Verbatim {
    fn encode(&mut self, record: &[u8], to: &mut Vec<u8>) -> Result<()> {
        to.extend_from_slice(record);
        Ok(())
    }
}

/// Bytes, which the json codec spells in base64.
struct Base64;

impl ValueEncoder for Base64 {
    fn encode(&mut self, record: &[u8], to: &mut Vec<u8>) -> Result<()> {
        let Key(text) = serde_json::from_slice(record).map_err(|_| unwritable("it is not bytes"))?;
        append_base64(&text, to)
    }
}

pub fn append_base64(text: &str, to: &mut Vec<u8>) -> Result<()> {
    BASE64.decode_vec(text, to).map_err(|error| unwritable(format!("the job's SDK sent bad base64: {error}")))
}

pub fn unwritable(problem: impl std::fmt::Display) -> Error {
    Error::Failed(format!("cannot write a record: {problem}"))
}
