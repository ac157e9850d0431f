//! The options of formats that have types of their own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Retry;

/// All of these are for sinks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, default)]
pub struct Parquet {
    /// By default Snappy.
    pub compression: Option<Compression>,
    pub decimals: Decimals,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Compression {
    None,
    Snappy,
    Gzip,
    Lz4,
    Zstd,
}

/// Kafka's values in Confluent's wire format. All but `retry` are for sinks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, default)]
pub struct Avro {
    /// For requests to the schema registry.
    pub retry: Retry,
    /// By default `TOPIC-value`.
    pub subject: Option<String>,
    /// Whether to write by the subject's latest schema, rather than register one that is made from the type.
    pub latest_schema: bool,
    /// The full name of the record in a schema that is made from the type. By default `Record`.
    pub record_name: Option<String>,
    pub decimals: Decimals,
}

/// The fields to write as decimals, by paths such as `items.price`.
pub type Decimals = BTreeMap<String, Digits>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Digits {
    /// In all.
    pub precision: u8,
    /// After the point.
    pub scale: u8,
}

impl Default for Digits {
    fn default() -> Self {
        Self { precision: 38, scale: 18 }
    }
}
