use std::fs;

use tidemill_frame::BlobsBuf;

use super::*;
use crate::SinkWriter;

fn sink_spec(folder: &Path, format: &Value, codec: &str, gzip: bool) -> plan::Sink {
    let connector = json!({"files": {"path": folder, "gzip": gzip}});
    serde_json::from_value(json!({"connector": connector, "format": format, "codec": codec})).unwrap()
}

pub fn write(writer: &mut dyn SinkWriter, values: &[impl AsRef<[u8]>]) -> Result<()> {
    let mut blobs = BlobsBuf::default();
    values.iter().for_each(|value| _ = blobs.push(value.as_ref()));
    writer.write(blobs.view(), Column::parse(&[]).unwrap())
}

fn publish(spec: &plan::Sink, values: &[impl AsRef<[u8]>]) -> Result<()> {
    let mut writer = super::writer(spec, "job", 0, &memory())?;
    write(&mut *writer, values)?;
    writer.prepare()?.iter().try_for_each(|part| writer.commit(part))
}

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn written(format: &Value, codec: &str, values: &[impl AsRef<[u8]>]) -> Result<String> {
    let folder = tempfile::tempdir().unwrap();
    publish(&sink_spec(folder.path(), format, codec, false), values)?;
    Ok(fs::read_to_string(folder.path().join(&names(folder.path())[0])).unwrap())
}

/// MessagePack for JSON text, in the widest forms, with members in their order.
fn msgpack(json: &str) -> Vec<u8> {
    struct Members;
    impl<'de> serde::de::Visitor<'de> for Members {
        type Value = Vec<Vec<u8>>;
        fn expecting(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
            to.write_str("an object")
        }
        fn visit_map<A: serde::de::MapAccess<'de>>(self, mut map: A) -> std::result::Result<Self::Value, A::Error> {
            let entries = std::iter::from_fn(|| map.next_entry::<Value, Value>().unwrap());
            Ok(entries.map(|(key, value)| [msgpack(&key.to_string()), msgpack(&value.to_string())].concat()).collect())
        }
    }
    let sized = |marker: u8, size: usize, body: &[u8]| [&[marker][..], &(size as u32).to_be_bytes(), body].concat();
    match serde_json::from_str(json).unwrap() {
        Value::Null => vec![0xc0],
        Value::Bool(value) => vec![0xc2 + u8::from(value)],
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(number), _) => [&[0xd3][..], &number.to_be_bytes()].concat(),
            (_, Some(number)) => [&[0xcf][..], &number.to_be_bytes()].concat(),
            _ => [&[0xcb][..], &number.as_f64().unwrap().to_be_bytes()].concat(),
        },
        Value::String(text) => sized(0xdb, text.len(), text.as_bytes()),
        Value::Array(all) => {
            sized(0xdd, all.len(), &all.iter().flat_map(|it| msgpack(&it.to_string())).collect::<Vec<_>>())
        }
        Value::Object(_) => {
            let entries =
                serde::Deserializer::deserialize_map(&mut serde_json::Deserializer::from_str(json), Members).unwrap();
            sized(0xdf, entries.len(), &entries.concat())
        }
    }
}

/// What both codecs make of these values.
#[track_caller]
fn lines(format: Value, values: &[&str]) -> String {
    let packed: Vec<_> = values.iter().map(|value| msgpack(value)).collect();
    let [from_json, from_msgpack] = [written(&format, "json", values), written(&format, "msgpack", &packed)]
        .map(|result| result.unwrap_or_else(|error| error.to_string()));
    assert_eq!(from_json, from_msgpack);
    from_json
}

#[test]
fn csv_lines_members_up_and_quotes_only_where_needed() {
    let records =
        [r#"{"z":"a b","n":1.0,"x":[1,"y"]}"#, r#"{"x":null,"z":"\"q\"\n","n":18446744073709551615}"#, r#"{"n":true}"#];
    let rows = "a b,1.0,\"[1,\"\"y\"\"]\"\n\"\"\"q\"\"\n\",18446744073709551615,\n,true,\n";
    assert_eq!(lines(json!({"csv": {}}), &records), rows);
    assert_eq!(lines(json!({"csv": {"header": true}}), &records), format!("z,n,x\n{rows}"));
    let others = [r#"["a,b","c;d",-3]"#, "7", r#""""#, "null"];
    assert_eq!(lines(json!({"csv": {"delimiter": ";"}}), &others), "a,b;\"c;d\";-3\n7\n\"\"\n\"\"\n");

    assert_says(lines(json!({"csv": {}}), &[r#"{"a":1}"#, r#"{"b":1}"#]), "the field \"b\", but the first record");
    assert_says(lines(json!({"csv": {"header": true}}), &["[1]"]), "no field names");
}

#[test]
fn json_lines_and_text() {
    let values = [r#""a\"b""#, r#"{"z":[1.5,null],"a":{}}"#];
    assert_eq!(lines(json!({"json-lines": {}}), &values), values.join("\n") + "\n");
    assert_eq!(lines(json!({"text": {}}), &values), format!("a\"b\n{}\n", values[1]));
    assert_eq!(written(&json!({"json-lines": {}}), "json", &["[1,\n2]\n"]).unwrap(), "[1, 2]\n");
    for (format, line) in [("csv", "\"a,b\"\n"), ("json-lines", "\"a,b\"\n"), ("text", "a,b\n")] {
        assert_eq!(written(&json!({format: {}}), "text", &["a,b"]).unwrap(), line);
    }
    let compact = b"\x82\x01\x96\xff\xcc\xc8\xcd\x01\x00\xd1\xff\x00\xca\x3d\xcc\xcc\xcd\xc4\x02hi\xa1k\xd9\x01v";
    let expected = "{\"1\":[-1,200,256,-256,0.1,\"aGk=\"],\"k\":\"v\"}\n";
    assert_eq!(written(&json!({"json-lines": {}}), "msgpack", &[compact]).unwrap(), expected);
}

#[test]
fn broken_values_are_refused_and_never_give_broken_json() {
    let deep = [vec![0x91; 100_000], vec![0xc0]].concat();
    for format in ["csv", "json-lines", "text"].map(|name| json!({name: {}})) {
        assert_says(written(&format, "msgpack", &[&deep]).unwrap_err(), "nested more than 128 deep");
        assert_says(written(&format, "msgpack", &[b"\xdd\xff\xff\xff\xff"]).unwrap_err(), "cut short");
        assert_says(written(&format, "msgpack", &[b"\x01\x02"]).unwrap_err(), "left over");
        assert_says(written(&format, "msgpack", &[b"\xa1\xff"]).unwrap_err(), "not UTF-8");
        assert_says(written(&format, "json", &["{\"a\":"]).unwrap_err(), "not JSON");
        assert_says(written(&format, "text", &[b"\xff"]).unwrap_err(), "not UTF-8");
    }
    let mut random = fastrand::Rng::with_seed(3);
    let mut encoder = crate::encode::Encoder::new(&plan::Format::JsonLines {}, plan::Codec::Msgpack).unwrap();
    for _ in 0..200_000 {
        let value: Vec<_> = (0..random.usize(..5)).map(|_| random.u8(..)).collect();
        let mut line = Vec::new();
        match encoder.encode(&value, &mut line) {
            Ok(()) => assert!(serde_json::from_slice::<Value>(&line).is_ok(), "{value:?}"),
            Err(_) => assert!(line.is_empty()),
        }
    }
}

#[test]
fn parts_appear_only_on_commit_which_can_be_repeated() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("new/out");
    let spec = sink_spec(&folder, &json!({"csv": {"header": true}}), "json", false);
    crate::check_sink(&spec, storage()).unwrap();
    let open = || super::writer(&spec, "job", 3, &memory()).unwrap();
    let mut writer = open();
    assert!(writer.prepare().unwrap().is_empty() && names(&folder).is_empty());

    let mut prepare = |value| {
        write(&mut *writer, &[value]).unwrap();
        writer.prepare().unwrap().remove(0)
    };
    let [first, second, aborted] = [r#"{"n":1}"#, r#"{"n":2}"#, r#"{"n":3}"#].map(&mut prepare);
    write(&mut *writer, &[r#"{"n":4}"#; 40_000]).unwrap();
    writer.flush().unwrap();
    assert_eq!(names(&folder).iter().filter(|it| it.starts_with(".part-") && it.ends_with(".inprogress")).count(), 4);
    drop(writer);

    let mut heir = open();
    for part in [&first, &second, &first] {
        heir.commit(part).unwrap();
    }
    for part in [&aborted, &aborted, &first] {
        heir.abort(part).unwrap();
    }
    assert_says(heir.commit(&aborted).unwrap_err(), "has vanished");
    let published = names(&folder);
    assert!(published.iter().all(|name| name.starts_with("part-") && name.ends_with(".csv")));
    let contents: Vec<_> = published.iter().map(|name| fs::read_to_string(folder.join(name)).unwrap()).collect();
    assert_eq!(contents, ["n\n1\n", "n\n2\n"]);

    crate::check_sink(&spec, storage()).unwrap();
    (0..2).for_each(|_| publish(&spec, &[r#"{"n":5}"#]).unwrap());
    assert_eq!(names(&folder).len(), 4);
    let blocked = sink_spec(&folder.join(&published[0]), &json!({"text": {}}), "text", false);
    assert_says(crate::check_sink(&blocked, storage()).unwrap_err(), "a file is in the way");
}

#[test]
fn a_commit_may_race_with_another_but_never_publishes_a_damaged_part() {
    let folder = tempfile::tempdir().unwrap();
    let spec = sink_spec(folder.path(), &json!({"text": {}}), "text", false);
    let open = || super::writer(&spec, "job", 0, &memory()).unwrap();
    let prepare = |value: &str| {
        let mut writer = open();
        write(&mut *writer, &[value]).unwrap();
        writer.prepare().unwrap().remove(0)
    };
    let parts: Vec<_> = (0..20).map(|_| prepare("x")).collect();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| parts.iter().try_for_each(|part| open().commit(part)).unwrap());
        }
    });
    assert_eq!(names(folder.path()).iter().map(|name| &name[..5]).collect::<Vec<_>>(), ["part-"; 20]);

    let part = prepare("whole");
    let note: Value = serde_json::from_str(&part).unwrap();
    let (draft, location) = (note["draft"]["file"].as_str().unwrap(), note["location"].as_str().unwrap());
    assert_eq!(note, json!({"version": 1, "location": location, "size": 6, "draft": {"file": draft}}));
    fs::write(draft, "who").unwrap();
    assert_says(open().commit(&part).unwrap_err(), &format!("{draft} has 3 bytes, and should have 6"));
    fs::remove_file(draft).unwrap();
    assert_says(open().commit(&part).unwrap_err(), &format!("{draft} has vanished"));
    fs::write(location, "who").unwrap();
    assert_says(open().commit(&part).unwrap_err(), "has 3 bytes rather than 6");
    fs::write(location, "").unwrap();
    open().commit(&part).unwrap();
    assert_says(open().commit(&part.replace("\"version\":1", "\"version\":2")).unwrap_err(), "from a later release");
}

#[test]
fn a_sweep_takes_only_what_its_job_no_longer_needs() {
    let folder = tempfile::tempdir().unwrap();
    let spec = sink_spec(folder.path(), &json!({"text": {}}), "text", false);
    let open = |job| super::writer(&spec, job, 0, &memory()).unwrap();
    let [published, kept, litter, foreign] = ["mine", "mine", "mine", "other"].map(|job| {
        let mut writer = open(job);
        write(&mut *writer, &["x"]).unwrap();
        writer.prepare().unwrap().remove(0)
    });
    open("mine").commit(&published).unwrap();
    crate::sweep_sink(&spec, storage(), "mine", std::slice::from_ref(&kept)).unwrap();
    assert_eq!(names(folder.path()).len(), 3);
    assert_says(open("mine").commit(&litter).unwrap_err(), "has vanished");
    [published, kept, foreign].iter().try_for_each(|part| open("heir").commit(part)).unwrap();
}

#[test]
fn what_is_written_reads_back() {
    let of = record(&[("n", int()), ("s", json!("string")), ("x", json!("float")), ("l", json!({"list": "string"}))]);
    for seed in 0..8 {
        let mut random = fastrand::Rng::with_seed(seed);
        let rows: Vec<_> = (0..2000)
            .map(|_| {
                let text: String = (0..random.usize(..8))
                    .map(|_| random.choice(b"a ,;\t\"\r\n\\").unwrap())
                    .map(|&it| char::from(it))
                    .collect();
                json!({"n": random.i64(..), "s": text, "x": random.f64() * 1e9, "l": [text, "é"]})
            })
            .collect();
        let format = if seed & 1 == 0 { json!({"csv": {"header": true}}) } else { json!({"json-lines": {}}) };
        let encode = |row: &Value| if seed & 2 == 0 { row.to_string().into() } else { msgpack(&row.to_string()) };
        let folder = tempfile::tempdir().unwrap();
        let sink = sink_spec(folder.path(), &format, if seed & 2 == 0 { "json" } else { "msgpack" }, seed & 4 == 0);
        publish(&sink, &rows.iter().map(encode).collect::<Vec<_>>()).unwrap();
        assert!(read_with(&spec(folder.path(), format, &of), 3, 100, false).unwrap().clean() == json!(rows), "{seed}");
    }
}
