//! Whether what a job asks of an outside service makes sense, as far as can be told without calling it.

use super::settings::{positive, value_type};
use super::{Check, name};
use crate::plan::{Database, Lookup, OnBadRecord, Service, Type, Upsert};

const MAX_CONCURRENCY: u32 = 1_024;
const MAX_ANSWER_BYTES: u64 = 16 << 20;
const MAX_BATCH_ROWS: u32 = 100_000;
/// A day, in milliseconds.
const MAX_TIMEOUT: i64 = 86_400_000;

pub fn lookup(lookup: &Lookup) -> Check {
    if let Service::Postgres { database: it, .. } = &lookup.service {
        database(it)?;
    }
    if let Some(calls) = lookup.concurrency {
        require!(
            (1..=MAX_CONCURRENCY).contains(&calls),
            "makes up to {calls} calls at once. Choose from 1 to {MAX_CONCURRENCY}"
        );
    }
    if let Some(bytes) = lookup.max_answer_bytes {
        require!(
            (1..=MAX_ANSWER_BYTES).contains(&bytes),
            "limits its answers to {bytes} bytes. Choose from 1 byte to {} MiB",
            MAX_ANSWER_BYTES >> 20
        );
    }
    if let Some(cache) = lookup.cache {
        positive("a cache with a time to live", cache.ttl)?;
        require!(cache.max_entries != Some(0), "has a cache of 0 entries. Allow more, or remove the cache");
    }
    timeout(lookup.timeout)?;
    lookup.retry.check()?;
    value_type(&lookup.answer)
}

pub fn upsert(upsert: &Upsert, record: Option<&Type>) -> Check {
    database(&upsert.database)?;
    name("a schema with a name", upsert.schema.as_deref())?;
    name("a table with a name", Some(&upsert.table))?;
    let Some(Type::Record(fields)) = record.filter(|it| **it != Type::Record(Vec::new())) else {
        return Err("writes to a table, but its records have no named fields. Map them to a record type".into());
    };
    require!(!upsert.key.is_empty(), "has no key, so a replay would add its rows again. Name the table's key");
    for (index, key) in upsert.key.iter().enumerate() {
        name("a key with a name", Some(key))?;
        require!(fields.iter().any(|it| it.name == *key), "has the key '{key}', but its records have no such field");
        require!(!upsert.key[..index].contains(key), "has '{key}' twice in its key. Name it once");
    }
    if let Some(rows) = upsert.batch_rows {
        require!((1..=MAX_BATCH_ROWS).contains(&rows), "writes {rows} rows at once. Choose from 1 to {MAX_BATCH_ROWS}");
    }
    require!(
        upsert.on_bad_record != OnBadRecord::DeadLetter,
        "is a sink, and has no output for dead letters. Let it fail, or skip bad records"
    );
    timeout(upsert.timeout)?;
    upsert.retry.check()
}

fn database(database: &Database) -> Check {
    let Database::Connection(connection) = database else { return Ok(()) };
    // Errors quote a name, and a URL may hold a password.
    require!(!connection.contains("://"), "has a URL as the name of its connection. Give it as the database's URL");
    name("a connection with a name", Some(connection))
}

fn timeout(timeout: Option<i64>) -> Check {
    let Some(millis) = timeout else { return Ok(()) };
    require!((1..=MAX_TIMEOUT).contains(&millis), "has a timeout of {millis} ms. Choose from 1 ms to a day");
    Ok(())
}
