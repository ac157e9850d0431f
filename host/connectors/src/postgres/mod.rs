//! PostgreSQL, for lookups and as a sink: see docs/postgres.md.
//!
//! Rows cross as JSON, which the server itself converts from and to its types. So enums, domains, arrays and the types
//! of extensions need no code here. Values are only ever parameters.

mod parameters;
mod query;
mod rows;
mod server;
mod table;
mod tls;
mod types;
mod upsert;

pub(crate) use self::query::Query;
pub(crate) use self::upsert::{UpsertWriter, check_upsert};

/// As SQL spells a name, whatever is in it.
fn quoted(identifier: &str) -> String {
    format!("\"{}\"", identifier.replace('"', "\"\""))
}

/// As the server reads a `bytea`.
fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]).filter_map(|it| char::from_digit(it.into(), 16));
    "\\x".chars().chain(digits).collect()
}
