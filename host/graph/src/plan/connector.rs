//! Sources and sinks that run in the host.

use serde::{Deserialize, Serialize};

use super::{Codec, Type};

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
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum SourceConnector {
    /// A file, a folder or a glob. A name that ends in `.gz` is unpacked.
    Files {
        path: String,
    },
    Stdin {},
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum SinkConnector {
    /// A folder of `part-*` files.
    Files {
        path: String,
        #[serde(default)]
        gzip: bool,
    },
    Print {},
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
}
