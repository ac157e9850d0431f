//! PostgreSQL, for lookups and as a sink.

use serde::{Deserialize, Serialize};

use super::{OnBadRecord, PrivateUrl, Retry};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Database {
    Url(PrivateUrl),
    /// The name of one that the job has been granted.
    Connection(String),
}

/// Writes each field of the sink's type to the column of that name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Upsert {
    pub database: Database,
    /// By default, the table is found on the search path.
    pub schema: Option<String>,
    pub table: String,
    /// The fields that identify a row.
    pub key: Vec<String>,
    /// The most rows in one transaction. By default 1,000.
    pub batch_rows: Option<u32>,
    /// For each attempt at a transaction. By default 30 seconds.
    pub timeout: Option<i64>,
    #[serde(default)]
    pub retry: Retry,
    /// For a row that the table does not take. A sink has no output for dead letters.
    #[serde(default)]
    pub on_bad_record: OnBadRecord,
}
