//! Tests through the crate's entry points, on real files.

mod csv;
mod files;
mod grants;
mod json;
mod parquet;
mod partitions;
mod properties;
mod sinks;
mod watching;

use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;
use std::task::Waker;

use serde_json::{Value, json};
use tidemill_budget::{Account, Budget};
use tidemill_frame::{Blobs, Column, Number};
use tidemill_graph::plan::{self, Type};
use tidemill_storage::{S3Options, Storage};
use tokio::runtime::Runtime;

use crate::{BadRecord, Read, Result, SourceBatch};

/// S3 is tested end to end, on a real server.
fn storage() -> &'static Storage {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    static STORAGE: LazyLock<Storage> = LazyLock::new(|| Storage::new(S3Options::default(), RUNTIME.handle().clone()));
    &STORAGE
}

fn writer(
    spec: &tidemill_graph::plan::Sink,
    job_id: &str,
    subtask: u32,
    memory: &tidemill_budget::Account,
) -> crate::Result<Box<dyn crate::SinkWriter>> {
    writer_on(storage(), spec, job_id, subtask, memory)
}

fn writer_on(
    storage: &Storage,
    spec: &plan::Sink,
    job_id: &str,
    subtask: u32,
    memory: &Account,
) -> Result<Box<dyn crate::SinkWriter>> {
    crate::sink(
        spec,
        crate::SinkTask {
            storage,
            job_id,
            subtask,
            memory,
            printer: std::sync::Arc::new(|_| {}),
            operator: "",
            snapshots: Default::default(),
            cancelled: std::sync::Arc::new(|| false),
            confirm: std::sync::Arc::new(|| Box::pin(async {})),
        },
    )
}

fn memory() -> Account {
    Budget::new(64 << 20).account("the test")
}

fn record(fields: &[(&str, Value)]) -> Value {
    json!({"record": fields.iter().map(|(name, of)| json!({"name": name, "type": of})).collect::<Vec<_>>()})
}

fn int() -> Value {
    json!({"int": {}})
}

fn spec(path: &Path, format: Value, of: &Value) -> plan::Source {
    serde_json::from_value(json!({"connector": {"files": {"path": path}}, "format": format, "type": of})).unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    rows: Vec<Value>,
    /// The line of each row.
    lines: Vec<u64>,
    bad: Vec<BadRecord>,
}

impl Outcome {
    #[track_caller]
    fn clean(self) -> Value {
        assert_eq!(self.bad, []);
        self.rows.into()
    }

    /// The only bad record's message, from the line on.
    #[track_caller]
    fn complaint(&self) -> String {
        assert_eq!(self.bad.len(), 1, "{self:?}");
        self.bad[0].to_string().split_once(", ").unwrap().1.into()
    }
}

fn read_with(spec: &plan::Source, readers: u32, batch_size: usize, reopen: bool) -> Result<Outcome> {
    let (source, memory) = (crate::source(spec, storage())?, memory());
    let (mut outcome, mut batch) = (Outcome::default(), SourceBatch::default());
    for split in source.splits(readers)? {
        let mut reader = source.open(&split.position, &memory, Waker::noop())?;
        loop {
            let read = reader.read(batch_size, &mut batch)?;
            assert!(batch.records + batch.bad.len() <= batch_size);
            outcome.rows.extend(rows(&spec.record, &batch.typed, batch.records));
            for index in 0..batch.records {
                outcome.lines.push(reader.reject(index, None, String::new())?.unwrap().line);
            }
            assert_eq!(reader.reject(batch.records, None, String::new())?, None);
            outcome.bad.append(&mut batch.bad);
            if read == Read::End {
                break;
            }
            if reopen {
                reader = source.open(&reader.remaining().position, &memory, Waker::noop())?;
            }
        }
    }
    assert_eq!(memory.used(), 0);
    Ok(outcome)
}

fn read(spec: &plan::Source) -> Result<Outcome> {
    read_with(spec, 1, 1024, false)
}

fn read_bytes(format: Value, of: &Value, contents: impl AsRef<[u8]>) -> Result<Outcome> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    read(&spec(file.path(), format, of))
}

#[track_caller]
fn assert_says(message: impl ToString, expected: &str) {
    let message = message.to_string();
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
}

/// Reads a typed frame as docs/writing-an-sdk.md describes it. A field that was not given is left out.
fn rows(of: &Type, frame: &[u8], count: usize) -> Vec<Value> {
    let columns = tidemill_frame::read::<64>(frame).unwrap();
    let mut columns = columns.iter().copied();
    let rows = values(of, &mut columns, count);
    assert!(columns.all(<[u8]>::is_empty));
    rows
}

type Columns<'a, 'b> = &'a mut dyn Iterator<Item = &'b [u8]>;

fn numbers<T: Number>(columns: Columns, count: usize) -> Vec<T> {
    let column = Column::<T>::parse(columns.next().unwrap()).unwrap();
    assert_eq!(column.len(), count);
    column.iter().collect()
}

fn strings(columns: Columns, count: usize) -> Vec<String> {
    let (ends, data) = (columns.next().unwrap(), columns.next().unwrap());
    let blobs = Blobs::parse(ends, data).unwrap();
    assert_eq!((blobs.len(), blobs.iter().map(<[u8]>::len).sum()), (count, data.len()));
    blobs.iter().map(|blob| String::from_utf8(blob.to_vec()).unwrap()).collect()
}

fn values(of: &Type, columns: Columns, count: usize) -> Vec<Value> {
    fn all<T: Into<Value>>(items: Vec<T>) -> Vec<Value> {
        items.into_iter().map(Into::into).collect()
    }
    match of {
        Type::Bool => numbers::<u8>(columns, count).into_iter().map(|it| json!(it == 1)).collect(),
        Type::Int { signed: false, .. } => all(numbers::<u64>(columns, count)),
        Type::Int { .. } | Type::Timestamp | Type::Date => all(numbers::<i64>(columns, count)),
        Type::Float => all(numbers::<f64>(columns, count)),
        Type::String | Type::Decimal | Type::Enum(_) | Type::Bytes | Type::Any => all(strings(columns, count)),
        Type::Optional(inner) => {
            let present = numbers::<u8>(columns, count);
            values(inner, columns, count)
                .into_iter()
                .zip(present)
                .map(|(it, is)| json!((is == 1).then_some(it)))
                .collect()
        }
        Type::List(inner) | Type::Map(inner) => {
            let ends = numbers::<u32>(columns, count);
            let total = ends.last().map_or(0, |&end| end as usize);
            let keys = matches!(of, Type::Map(_)).then(|| strings(columns, total));
            let (elements, mut start) = (values(inner, columns, total), 0);
            let ranges = ends.into_iter().map(|end| std::mem::replace(&mut start, end as usize)..end as usize);
            let gather = |range: std::ops::Range<usize>| match &keys {
                Some(keys) => Value::Object(range.map(|at| (keys[at].clone(), elements[at].clone())).collect()),
                None => json!(elements[range]),
            };
            ranges.map(gather).collect()
        }
        Type::Tuple(members) => {
            let members: Vec<_> = members.iter().map(|member| values(member, columns, count)).collect();
            (0..count).map(|row| members.iter().map(|member| member[row].clone()).collect()).collect()
        }
        Type::Record(fields) => {
            let mut rows = vec![json!({}); count];
            for field in fields {
                let given = if field.default { numbers::<u8>(columns, count) } else { vec![1; count] };
                for (row, value) in values(&field.value, columns, count).into_iter().enumerate() {
                    if given[row] == 1 {
                        rows[row][&field.name] = value;
                    }
                }
            }
            rows
        }
    }
}

#[test]
fn dead_letters_have_the_bad_record_type() {
    let bad = |line, field: Option<&str>| BadRecord {
        message: None,
        source: "a.csv".into(),
        line,
        field: field.map(Into::into),
        error: "why\x1b".into(),
        raw: "x,y".into(),
    };
    let (text, optional) = (json!("string"), json!({"optional": "string"}));
    let (bytes, maybe_bytes) = (json!("bytes"), json!({"optional": "bytes"}));
    let message = record(&[
        ("topic", text.clone()),
        ("partition", int()),
        ("offset", int()),
        ("timestamp", json!("timestamp")),
        ("key", maybe_bytes.clone()),
        ("headers", json!({"list": {"tuple": [text, bytes]}})),
        ("value", maybe_bytes),
    ]);
    let of = record(&[
        ("source", text.clone()),
        ("line", int()),
        ("field", optional),
        ("error", text.clone()),
        ("raw", text),
        ("message", json!({"optional": message})),
    ]);
    let mut frame = Vec::new();
    crate::dead_letters(&[bad(3, None), bad(9, Some("delay"))], &mut frame);
    let row = |line, field| json!({"source": "a.csv", "line": line, "field": field, "error": "why\x1b", "raw": "x,y", "message": null});
    assert_eq!(rows(&serde_json::from_value(of).unwrap(), &frame, 2), [row(3, None), row(9, Some("delay"))]);
    assert_eq!(bad(9, Some("delay")).to_string(), "a.csv, line 9, field delay: why\\u{1b}");
}
