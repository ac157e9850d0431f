//! The sources and sinks that run in the host.

use std::any::TypeId;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::codec::trace::Type;
use crate::codec::{stored, written};
use crate::{Bytes, Message, Millis, Record, SideOutput};

/// Files, to read or write.
///
/// A source's path is a file, a folder or a glob, and a name that ends in `.gz` is unpacked. A sink's path is a
/// folder, which gets `part-*` files. Either may be `s3://BUCKET/...`.
pub struct Files;

/// Standard input, to read.
pub struct Stdin;

/// Standard output, to write.
pub struct Print;

/// A kind of connector that [`Env::read`](crate::Env::read) takes.
pub trait Readable: sealed::Kind {}

/// A kind of connector that [`Stream::write`](crate::Stream::write) takes.
pub trait Writable: sealed::Kind {}

impl Readable for Files {}
impl Readable for Stdin {}
impl Writable for Files {}
impl Writable for Print {}

pub(super) mod sealed {
    pub trait Kind {
        const NAME: &str;
        /// The members of its place that only a source has, and those that only a sink has.
        const SOURCE_OPTIONS: &[&str] = &[];
        const SINK_OPTIONS: &[&str] = &[];

        fn sink_place(place: serde_json::Value) -> serde_json::Value {
            place
        }
        /// Whether a sink of this kind has types of its own, whatever its format.
        const IS_TYPED: bool = false;
    }

    impl Kind for super::Files {
        const NAME: &str = "files";
        const SOURCE_OPTIONS: &[&str] = &["watch-interval", "skip-missing-files"];
        const SINK_OPTIONS: &[&str] = &["partition-by", "partition-by-time", "max-open-files"];
    }

    impl Kind for super::Stdin {
        const NAME: &str = "stdin";
    }

    impl Kind for super::Print {
        const NAME: &str = "print";
    }
}

macro_rules! formats {
    ($kind:ident($($path:ident)?)) => {
        impl $kind {
            /// CSV. A source matches the header's columns to the fields of `T` by name.
            pub fn csv<T: Record>($($path: impl Into<String>)?) -> Connector<T, Self> {
                Connector::new(json!({$("path": $path.into())?}), "csv")
            }

            /// A JSON value on each line.
            pub fn json_lines<T: Record>($($path: impl Into<String>)?) -> Connector<T, Self> {
                Connector::new(json!({$("path": $path.into())?}), "json-lines")
            }

            /// A string on each line.
            pub fn text($($path: impl Into<String>)?) -> Connector<String, Self> {
                Connector::new(json!({$("path": $path.into())?}), "text")
            }
        }
    };
}

formats!(Files(path));
formats!(Stdin());
formats!(Print());

impl Files {
    /// Parquet. A source reads only the columns that `T` names, and a sink makes its columns from the fields of `T`.
    pub fn parquet<T: Record>(path: impl Into<String>) -> Connector<T, Self> {
        Connector::new(json!({"path": path.into()}), "parquet")
    }
}

/// How the pages of a Parquet file are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    None,
    /// Quick, and the default.
    Snappy,
    /// Small and slow.
    Gzip,
    /// Quick.
    Lz4,
    /// Small, and nearly as quick.
    Zstd,
}

/// Where records of the type `T` are read or written, and how. [`Files`], [`Stdin`], [`Print`] and
/// [`Kafka`](crate::Kafka) make one.
#[must_use]
pub struct Connector<T, Kind> {
    pub(super) place: Value,
    format: &'static str,
    format_options: Value,
    /// Members that only a source's plan has.
    reading: Value,
    pub(crate) dead_letters: Option<SideOutput<BadRecord>>,
    records: PhantomData<fn(T) -> Kind>,
}

/// Input that a source could not turn into a record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BadRecord {
    /// The file, stream or topic that it came from.
    pub source: String,
    /// Its line, from 1, or its offset.
    pub line: u64,
    /// The field at fault, if it was one.
    pub field: Option<String>,
    /// What is wrong with it.
    pub error: String,
    /// Its text.
    pub raw: String,
    /// The whole of it, if it came from Kafka.
    pub message: Option<Message<Bytes>>,
}

impl<T: Record, Kind: sealed::Kind> Connector<T, Kind> {
    pub(crate) fn new(place: Value, format: &'static str) -> Self {
        Self { place, format, format_options: json!({}), reading: json!({}), dead_letters: None, records: PhantomData }
    }

    pub(super) fn retyped<U>(self) -> Connector<U, Kind> {
        let Self { place, format, format_options, reading, dead_letters, .. } = self;
        Connector { place, format, format_options, reading, dead_letters, records: PhantomData }
    }

    /// The character between CSV fields. By default a source finds it in the header, and a sink writes commas.
    #[track_caller]
    pub fn delimiter(self, delimiter: char) -> Self {
        self.format_option("csv", "delimiter", json!(delimiter))
    }

    /// Whether CSV has a header. By default a source expects one, and a sink writes none.
    #[track_caller]
    pub fn header(self, header: bool) -> Self {
        self.format_option("csv", "header", json!(header))
    }

    /// Has a Parquet or Avro sink write a field, such as `price` or `items.price`, as a decimal of `precision` digits,
    /// of which `scale` are after the point. It may be a number, a string or a type that serializes as one.
    #[track_caller]
    pub fn decimal(mut self, field: &str, precision: u8, scale: u8) -> Self {
        assert!(self.is_typed(), "`decimal` is an option of Parquet and Avro, not of {}", self.format);
        self.format_options["decimals"][field] = json!({"precision": precision, "scale": scale});
        self
    }

    /// Whether the format has types of its own.
    fn is_typed(&self) -> bool {
        matches!(self.format, "parquet" | "avro")
    }

    #[track_caller]
    pub(super) fn format_option(mut self, format: &str, name: &str, value: Value) -> Self {
        assert!(self.format == format, "`{name}` is an option of {format}, not of {}", self.format);
        self.format_options[name] = value;
        self
    }

    #[track_caller]
    fn refuse(&self, options: &[&str], owners: &str) {
        if let Some(option) = options.iter().find(|option| self.place.get(option).is_some()) {
            panic!("the option {option} is only for {owners}");
        }
    }

    #[track_caller]
    pub(crate) fn source_plan(self, record: &Type) -> Value {
        assert!(self.place.get("gzip").is_none(), "`gzip` is for sinks: a source unpacks any file named *.gz");
        self.refuse(Kind::SINK_OPTIONS, "sinks");
        let mut plan = self.reading;
        plan["connector"] = json!({Kind::NAME: self.place});
        plan["format"] = json!({self.format: self.format_options});
        plan["type"] = json!(record);
        json!({"source": plan})
    }

    /// The plan, and how each record is handed over.
    #[track_caller]
    pub(crate) fn sink_plan(self) -> (Value, fn(&T, &mut Vec<u8>)) {
        assert!(self.reading == json!({}), "a sink was given options that only a source has: {}", self.reading);
        self.refuse(Kind::SOURCE_OPTIONS, "sources");
        let (codec, encode): (_, fn(&T, &mut Vec<u8>)) = match self.format {
            _ if self.place.get("messages").is_some() => ("json", stored::encode_json),
            _ if Kind::IS_TYPED => ("msgpack", stored::encode),
            "csv" | "parquet" | "avro" => ("msgpack", stored::encode),
            "text" if TypeId::of::<T>() == TypeId::of::<String>() => ("text", stored::encode_text),
            _ => ("json", stored::encode_json),
        };
        let place = Kind::sink_place(self.place.clone());
        let (connector, format) = (json!({Kind::NAME: place}), json!({self.format: self.format_options}));
        let mut sink = json!({"connector": connector, "format": format, "codec": codec});
        if Kind::IS_TYPED || self.is_typed() {
            sink["type"] = written::type_of::<T>();
        }
        (json!({"sink": sink}), encode)
    }
}

impl<T: Record, Kind: Readable> Connector<T, Kind> {
    /// Reads at most this many records a second, over all subtasks. `None` sets no limit.
    pub fn rate(mut self, records_per_second: impl Into<Option<f64>>) -> Self {
        self.reading["rate"] = json!(records_per_second.into());
        self
    }

    /// A longer record is a bad one. By default 1 MiB, and at most 16 MiB.
    pub fn max_record_bytes(mut self, bytes: u64) -> Self {
        self.reading["max-record-bytes"] = json!(bytes);
        self
    }

    /// Counts and drops bad records. By default the first one fails the job.
    pub fn skip_bad_records(mut self) -> Self {
        self.reading["on-bad-record"] = json!("skip");
        Self { dead_letters: None, ..self }
    }

    /// Sends bad records to a side output of the source.
    pub fn dead_letters_to(mut self, output: SideOutput<BadRecord>) -> Self {
        self.reading["on-bad-record"] = json!("dead-letter");
        Self { dead_letters: Some(output), ..self }
    }
}

impl<T: Record> Connector<T, Files> {
    /// Compresses the files that a sink writes.
    pub fn gzip(mut self) -> Self {
        self.place["gzip"] = json!(true);
        self
    }

    /// How a Parquet sink compresses. By default with Snappy.
    #[track_caller]
    pub fn compression(self, compression: Compression) -> Self {
        self.format_option("parquet", "compression", json!(compression))
    }

    /// Has a source look for new files at this interval, and never end.
    pub fn watch(mut self, interval: impl Into<Millis>) -> Self {
        self.place["watch-interval"] = json!(interval.into().0);
        self
    }

    /// Has a source go on without a file that is gone or has changed since it was listed. By default the job fails.
    pub fn skip_missing_files(mut self) -> Self {
        self.place["skip-missing-files"] = json!(true);
        self
    }

    /// Has a sink write into a level of subfolders for each of these fields, such as `origin=EWR`.
    pub fn partition_by(mut self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.place["partition-by"] = fields.into_iter().map(Into::<String>::into).collect();
        self
    }

    /// Has a sink write into subfolders by event time in UTC, such as `date=%Y-%m-%d/hour=%H`, above those of fields.
    pub fn partition_by_time(mut self, pattern: impl Into<String>) -> Self {
        self.place["partition-by-time"] = json!(pattern.into());
        self
    }

    /// The most files that each subtask of a sink keeps open. By default 64.
    pub fn max_open_files(mut self, count: u32) -> Self {
        self.place["max-open-files"] = json!(count);
        self
    }
}
