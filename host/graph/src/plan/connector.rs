//! Sources and sinks that run in the host.

use serde::{Deserialize, Serialize};

use super::{Codec, KafkaSink, KafkaSource, Type};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Source {
    pub connector: SourceConnector,
    pub format: Format,
    #[serde(rename = "type")]
    pub record: Type,
    #[serde(default)]
    pub on_bad_record: OnBadRecord,
    /// A longer record is a bad one. By default 1 MiB, and at most 16 MiB.
    pub max_record_bytes: Option<u64>,
    /// The most records a second, over all subtasks.
    pub rate: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "kebab-case", deny_unknown_fields)]
pub enum SourceConnector {
    /// A file, a folder or a glob, on a disk or at `s3://`. A name that ends in `.gz` is unpacked.
    Files {
        path: String,
        /// The milliseconds between looks for new files. Without it the files are listed once, and the source ends.
        watch_interval: Option<i64>,
        /// Whether to go on without a file that has gone or changed since it was listed.
        #[serde(default)]
        skip_missing_files: bool,
    },
    Stdin {},
    Kafka(Box<KafkaSource>),
}

impl SourceConnector {
    /// With every option at its default.
    pub fn files(path: String) -> Self {
        Self::Files { path, watch_interval: None, skip_missing_files: false }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnBadRecord {
    #[default]
    Fail,
    Skip,
    /// Sends it to the source's output 1.
    DeadLetter,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Sink {
    pub connector: SinkConnector,
    pub format: Format,
    /// How the guest hands over each record.
    pub codec: Codec,
    /// For a sink whose output has types of its own.
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    pub record: Option<Type>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "kebab-case", deny_unknown_fields)]
pub enum SinkConnector {
    /// A folder of `part-*` files, on a disk or at `s3://`.
    Files {
        path: String,
        #[serde(default)]
        gzip: bool,
        /// Fields that each give a level of subfolders, such as `origin=EWR`.
        #[serde(default)]
        partition_by: Vec<String>,
        /// Subfolders above those, by event time in UTC, such as `date=%Y-%m-%d/hour=%H`.
        partition_by_time: Option<String>,
        /// For each subtask. By default 64.
        max_open_files: Option<u32>,
    },
    Postgres(super::Upsert),
    Print {},
    Kafka(Box<KafkaSink>),
}

impl SinkConnector {
    /// With every option at its default.
    pub fn files(path: String) -> Self {
        Self::Files { path, gzip: false, partition_by: Vec::new(), partition_by_time: None, max_open_files: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Format {
    Csv {
        /// By default a source finds it in the header, and a sink writes commas.
        delimiter: Option<char>,
        /// By default a source expects one, and a sink writes none.
        header: Option<bool>,
    },
    JsonLines {},
    /// A string a line. A sink writes a record that is not a string as JSON.
    Text {},
    Parquet(super::Parquet),
    Avro(super::Avro),
    /// The whole value of a Kafka message.
    Bytes {},
}
