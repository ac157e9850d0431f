//! Parquet through our own sink and source. tests/e2e/formats has other writers and readers.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use ::parquet::file::reader::{FileReader, SerializedFileReader};
use ::parquet::file::writer::SerializedFileWriter;
use ::parquet::schema::parser::parse_message_type;

use super::sinks::write;
use super::*;

fn nested() -> Value {
    let leg = record(&[("to", json!("string")), ("pair", json!({"tuple": ["bool", {"optional": int()}]}))]);
    let legs = json!({"optional": {"list": {"optional": leg}}});
    record(&[("id", int()), ("legs", legs), ("fares", json!({"map": "decimal"})), ("rest", json!("any"))])
}

fn nested_rows(count: usize) -> Vec<Value> {
    let mut random = fastrand::Rng::with_seed(1);
    let row = |id| {
        let leg = |_| {
            let pair = (random.bool(), random.bool().then_some(id));
            random.bool().then(|| json!({"to": "é".repeat(random.usize(..20)), "pair": pair}))
        };
        let legs = (id % 5 > 0).then_some((0..id % 4).map(leg).collect::<Vec<_>>());
        json!({"id": id, "legs": legs, "fares": {format!("k{}", id % 3): format!("{id}.50")}, "rest": [id]})
    };
    (0..count).map(row).collect()
}

fn sink_spec(folder: &Path, of: &Value, options: Value) -> plan::Sink {
    let sink =
        json!({"connector": {"files": {"path": folder}}, "format": {"parquet": options}, "codec": "json", "type": of});
    serde_json::from_value(sink).unwrap()
}

/// A small slot makes small row groups. Returns the most memory that was counted.
fn publish(spec: &plan::Sink, rows: &[Value], slot_bytes: usize) -> usize {
    let (memory, mut most) = (Budget::new(slot_bytes).account("the sink"), 0);
    let mut writer = writer(spec, "job", 0, &memory).unwrap();
    for batch in rows.chunks(500) {
        write(&mut *writer, &batch.iter().map(Value::to_string).collect::<Vec<_>>()).unwrap();
        most = most.max(memory.used());
    }
    writer.prepare().unwrap().iter().for_each(|part| writer.commit(part).unwrap());
    most
}

fn nested_file(folder: &Path, rows: &[Value], compression: &str) -> PathBuf {
    let options = json!({"compression": compression, "decimals": {"fares": {"precision": 9, "scale": 2}}});
    publish(&sink_spec(folder, &nested(), options), rows, 8 << 20);
    let [file] = &fs::read_dir(folder).unwrap().collect::<Vec<_>>()[..] else { panic!("not one file") };
    file.as_ref().unwrap().path()
}

fn source_spec(path: &Path, of: &Value) -> plan::Source {
    spec(path, json!({"parquet": {}}), of)
}

#[test]
fn rows_are_the_same_however_the_file_is_cut_or_resumed() {
    let (folder, mut rows) = (tempfile::tempdir().unwrap(), nested_rows(20_000));
    let file = nested_file(folder.path(), &rows, "snappy");
    let groups = SerializedFileReader::new(fs::File::open(&file).unwrap()).unwrap().num_row_groups();
    assert!(groups >= 3, "{groups}");
    let spec = source_spec(&file, &nested());
    assert_eq!(crate::source(&spec, storage()).unwrap().splits(2).unwrap().len(), 2);
    rows.iter_mut().for_each(|row| row["rest"] = row["rest"].to_string().into());
    for (readers, batch_size, reopen) in [(1, 1024, false), (2, 777, true), (64, 100, false)] {
        let outcome = read_with(&spec, readers, batch_size, reopen).unwrap();
        assert!(outcome.lines.iter().copied().eq(1..=20_000));
        assert!(outcome.clean() == json!(rows));
    }
}

#[test]
fn a_column_that_is_not_named_is_not_read() {
    let folder = tempfile::tempdir().unwrap();
    let file = nested_file(folder.path(), &nested_rows(3), "snappy");
    let metadata = SerializedFileReader::new(fs::File::open(&file).unwrap()).unwrap().metadata().clone();
    let (start, length) = metadata.row_group(0).column(1).byte_range();
    let mut bytes = fs::read(&file).unwrap();
    bytes[start as usize..][..length as usize].fill(0xff);
    fs::write(&file, bytes).unwrap();

    assert_says(read(&source_spec(&file, &nested())).unwrap_err(), "it is damaged");
    let leg = record(&[("pair", json!("any"))]);
    let of = record(&[("ID", int()), ("legs", json!({"optional": {"list": {"optional": leg}}}))]);
    assert_eq!(read(&source_spec(&file, &of)).unwrap().clean()[2]["ID"], 2);
    let absent = record(&[("other", json!({"optional": "date"}))]);
    assert_eq!(read(&source_spec(&file, &absent)).unwrap().clean(), json!(vec![json!({"other": null}); 3]));
}

#[test]
fn any_damage_is_named_or_harmless_to_the_host() {
    let mut refused = 0;
    for compression in ["none", "zstd"] {
        let folder = tempfile::tempdir().unwrap();
        let file = nested_file(folder.path(), &nested_rows(30), compression);
        let (whole, mut random) = (fs::read(&file).unwrap(), fastrand::Rng::with_seed(2));
        let source = crate::source(&source_spec(&file, &nested()), storage()).unwrap();
        for at in 0..whole.len() {
            let mut bytes = whole.clone();
            bytes[at] ^= random.u8(1..);
            fs::write(&file, bytes).unwrap();
            let read = || {
                let mut reader = source.open(&source.splits(1)?[0].position, &memory(), Waker::noop())?;
                while reader.read(1024, &mut SourceBatch::default())? != Read::End {}
                Ok::<_, crate::Error>(())
            };
            if let Err(error) = read() {
                assert_says(error, file.to_str().unwrap());
                refused += 1;
            }
        }
    }
    assert!(refused > 500, "{refused}");
}

#[test]
fn a_schema_too_deep_for_the_stack_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = format!("message m {{ {} optional int32 a; {} }}", "optional group g {".repeat(120), "}".repeat(120));
    let schema = Arc::new(parse_message_type(&text).unwrap());
    SerializedFileWriter::new(file.as_file(), schema, Arc::default()).unwrap().close().unwrap();
    assert_says(read(&source_spec(file.path(), &json!("any"))).unwrap_err(), "nested over 100 deep");
}

#[test]
fn a_long_string_in_a_dictionary_makes_small_batches_or_bad_records() {
    let (folder, of) = (tempfile::tempdir().unwrap(), record(&[("text", json!("string"))]));
    let rows: Vec<_> =
        (0..60).map(|row| json!({"text": "x".repeat(if row == 7 { 200_000 } else { 100_000 })})).collect();
    publish(&sink_spec(folder.path(), &of, json!({})), &rows, 256 << 20);
    let spec = plan::Source { max_record_bytes: Some(150_000), ..source_spec(folder.path(), &of) };
    let outcome = read(&spec).unwrap();
    assert_says(outcome.complaint(), "8, field text: the record takes over 150000 bytes");
    assert_eq!(outcome.rows.len(), 59);

    let (source, mut batch) = (crate::source(&spec, storage()).unwrap(), SourceBatch::default());
    let mut reader = source.open(&source.splits(1).unwrap()[0].position, &memory(), Waker::noop()).unwrap();
    reader.read(1024, &mut batch).unwrap();
    assert!(batch.typed.len() < 400_000);
}

#[test]
fn files_that_are_read_by_turns_share_the_slot() {
    let folder = tempfile::tempdir().unwrap();
    let file = nested_file(folder.path(), &nested_rows(2_000), "snappy");
    let source = crate::source(&source_spec(&file, &nested()), storage()).unwrap();
    let (position, memory) = (source.splits(1).unwrap().remove(0).position, Budget::new(12 << 20).account("it"));
    let mut readers: Vec<_> = (0..20).map(|_| source.open(&position, &memory, Waker::noop()).unwrap()).collect();
    let mut batch = SourceBatch::default();
    let mut next_ids = [0; 20];
    for _ in 0..3 {
        for (reader, next_id) in readers.iter_mut().zip(&mut next_ids) {
            reader.read(500, &mut batch).unwrap();
            assert_eq!(
                rows(&serde_json::from_value(nested()).unwrap(), &batch.typed, batch.records)[0]["id"],
                *next_id
            );
            *next_id += batch.records;
        }
    }
    let tiny = Budget::new(256 << 10).account("it");
    let refusal = source.open(&position, &tiny, Waker::noop()).unwrap().read(1, &mut batch);
    assert!(matches!(refusal, Err(crate::Error::OverBudget(_))));
}

#[test]
fn many_partitions_stay_within_the_sinks_share_and_come_back_as_fields() {
    let folder = tempfile::tempdir().unwrap();
    let of = record(&[("key", json!({"optional": "string"})), ("id", int()), ("text", json!("string"))]);
    let key = |id| (id % 9 > 0).then(|| format!("../{}=%41", id % 9));
    let rows: Vec<_> = (0..30_000).map(|id| json!({"key": key(id), "id": id, "text": format!("{id:0200}")})).collect();
    let mut sink = json!(sink_spec(folder.path(), &of, json!({})));
    sink["connector"]["files"]["partition-by"] = json!(["key"]);
    let most = publish(&serde_json::from_value(sink).unwrap(), &rows, 16 << 20);
    assert!((1 << 20..5 << 19).contains(&most), "{most}");
    let mut found = read(&source_spec(folder.path(), &of)).unwrap().rows;
    found.sort_by_key(|row| row["id"].as_u64());
    assert!(found == rows);
}

#[test]
fn a_sink_that_cannot_work_is_refused_before_it_starts() {
    let folder = tempfile::tempdir().unwrap();
    let digits = |field: &str, precision| json!({"decimals": {field: {"precision": precision, "scale": 2}}});
    for (of, options, complaint) in [
        (json!(null), json!({}), "needs the type of its records"),
        (json!("any"), json!({}), "needs records whose fields are known"),
        (record(&[("a", record(&[]))]), json!({}), "the field \"a\" is empty"),
        (nested(), digits("legs.from", 9), "no field \"legs.from\""),
        (nested(), digits("legs.pair._1", 9), "cannot hold a decimal"),
        (nested(), digits("fares", 39), "a precision from 1 to 38"),
    ] {
        assert_says(crate::check_sink(&sink_spec(folder.path(), &of, options), storage()).unwrap_err(), complaint);
    }
}
