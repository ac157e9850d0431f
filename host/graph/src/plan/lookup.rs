//! An operator that asks an outside service about each record.

use serde::{Deserialize, Serialize};

use super::{Database, Retry, Type};

/// It heads a chain. The request is made by the sender, and travels with the record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Lookup {
    pub service: Service,
    /// Of what the service answers.
    #[serde(rename = "type")]
    pub answer: Type,
    /// Without it, a record may overtake others that came under the same watermark.
    #[serde(default = "super::yes")]
    pub ordered: bool,
    /// The most calls that each subtask has under way. By default 64 to HTTP and 8 to PostgreSQL.
    pub concurrency: Option<u32>,
    /// For each attempt. By default 10 seconds.
    pub timeout: Option<i64>,
    #[serde(default)]
    pub retry: Retry,
    pub cache: Option<Cache>,
    /// A longer answer is a failure. By default 1 MiB, and at most 16 MiB.
    pub max_answer_bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Service {
    /// Requests add to the path and the query of `url`, and never leave its host and port.
    Http { url: PrivateUrl, format: HttpFormat },
    /// Requests are the values of `$1`, `$2` and so on.
    Postgres { database: Database, query: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HttpFormat {
    /// The answer is the body.
    Json,
    /// The answer is a record of `status`, `headers` and `body`.
    Raw,
}

/// Each subtask's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Cache {
    /// From when the answer came, in processing time.
    pub ttl: i64,
    /// By default, as many as its share of the slot holds.
    pub max_entries: Option<u32>,
}

/// A URL that may hold a password, and so cannot be printed.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PrivateUrl(String);

impl PrivateUrl {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Debug for PrivateUrl {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("PrivateUrl")
    }
}
