//! PostgreSQL, for lookups and as a sink.

use serde::Serialize;
use serde_json::{Value, json};

use super::{connector, lookup};
use crate::{Connector, Lookup, Millis, Record, RequestTo, Retry, Writable};

/// A PostgreSQL database.
#[derive(Clone)]
pub struct Postgres(Value);

impl connector::sealed::Kind for Postgres {
    const NAME: &str = "postgres";
    const IS_TYPED: bool = true;
}

impl Writable for Postgres {}

impl Postgres {
    /// The database at `postgresql://USER:PASSWORD@HOST:PORT/DATABASE`.
    pub fn url(url: impl Into<String>) -> Self {
        Self(json!({"url": url.into()}))
    }

    /// A database that the cluster has granted to the job under this name.
    pub fn connection(name: impl Into<String>) -> Self {
        Self(json!({"connection": name.into()}))
    }

    /// A query for [`Stream::lookup`](crate::Stream::lookup), whose request is a tuple of values for `$1`, `$2` and so on.
    ///
    /// A struct takes the columns of the only row by name. A `Vec` takes all rows.
    pub fn query<A: Record>(&self, sql: impl Into<String>) -> Lookup<A, Self> {
        Lookup::new(json!({"postgres": {"database": self.0, "query": sql.into()}}))
    }

    /// A sink that inserts each record as a row, or updates the row that has the same values in the `key` columns.
    pub fn upsert<T: Record>(
        &self,
        table: impl Into<String>,
        key: impl IntoIterator<Item = impl Into<String>>,
    ) -> Connector<T, Self> {
        let key: Vec<String> = key.into_iter().map(Into::into).collect();
        Connector::new(json!({"database": self.0, "table": table.into(), "key": key}), "json-lines")
    }
}

impl<T: Record> Connector<T, Postgres> {
    fn with_upsert_option(mut self, option: &str, value: impl Serialize) -> Self {
        self.place[option] = json!(value);
        self
    }

    /// The table's schema. By default it is found on the search path.
    pub fn schema(self, schema: impl Into<String>) -> Self {
        self.with_upsert_option("schema", schema.into())
    }

    /// The most rows in one transaction. By default 1,000.
    pub fn batch_rows(self, rows: u32) -> Self {
        self.with_upsert_option("batch-rows", rows)
    }

    /// For each attempt at a transaction. By default 30 seconds.
    pub fn timeout(self, timeout: impl Into<Millis>) -> Self {
        self.with_upsert_option("timeout", timeout.into())
    }

    /// How often a transaction is tried before the job fails.
    pub fn retry(self, retry: Retry) -> Self {
        self.with_upsert_option("retry", retry)
    }

    /// Counts and drops records that the table does not take. By default the first one fails the job.
    pub fn skip_bad_records(self) -> Self {
        self.with_upsert_option("on-bad-record", "skip")
    }
}

macro_rules! tuples {
    () => {
        impl lookup::sealed::Request for () {}
        impl RequestTo<Postgres> for () {}
    };
    ($first:ident $($rest:ident)*) => {
        impl<$first, $($rest),*> lookup::sealed::Request for ($first, $($rest),*) {}
        impl<$first: Serialize, $($rest: Serialize),*> RequestTo<Postgres> for ($first, $($rest),*) {}
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L M N O P);
