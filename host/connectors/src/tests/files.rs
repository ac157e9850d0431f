use std::fs;
use std::sync::{Arc, mpsc};
use std::task::Wake;
use std::time::Duration;

use super::*;

fn text(path: impl AsRef<Path>) -> plan::Source {
    spec(path.as_ref(), json!({"text": {}}), &json!("string"))
}

#[test]
fn text_keeps_blank_lines_and_spaces() {
    let outcome = read_bytes(json!({"text": {}}), &json!("string"), "\u{feff}a \r\n\n\"b\rc").unwrap();
    assert_eq!(outcome.clean(), json!(["a ", "", "\"b", "c"]));
}

#[test]
fn folders_and_globs_are_sorted_and_skip_hidden_names() {
    let root = tempfile::tempdir().unwrap();
    let at = |name: &str| root.path().join(name);
    for name in ["b.txt", "a/z.txt", "a/.hidden.txt", "_tmp/x.txt", "_SUCCESS", "c[1].log", "c1.log"] {
        fs::create_dir_all(at(name).parent().unwrap()).unwrap();
        fs::write(at(name), name).unwrap();
    }
    std::os::unix::fs::symlink("nowhere", at(".#lock")).unwrap();
    let listed = |name| read(&text(at(name))).unwrap().clean();
    assert_eq!(listed(""), json!(["a/z.txt", "b.txt", "c1.log", "c[1].log"]));
    assert_eq!(listed("*"), listed(""));
    assert_eq!(listed("**/*.txt"), json!(["a/z.txt", "b.txt"]));
    assert_eq!(listed("_tmp/*"), json!(["_tmp/x.txt"]));
    assert_eq!(listed("c[1].log"), json!(["c[1].log"]));
    assert_says(read(&text(at("*.csv"))).unwrap_err(), "no file matches");
    assert_says(read(&text(at("d.txt"))).unwrap_err(), "d.txt does not exist");
}

#[test]
fn gzip_is_read_to_its_last_member_or_fails() {
    let root = tempfile::tempdir().unwrap();
    let path = root.path().join("lines.gz");
    let first = gzip(b"a\nb");
    let packed = [&first[..], &gzip(b"c\nd\n")].concat();
    fs::write(&path, &packed).unwrap();
    assert_eq!(read_with(&text(&path), 4, 1, true).unwrap().clean(), json!(["a", "bc", "d"]));
    for length in (0..packed.len()).filter(|&length| length != first.len()) {
        fs::write(&path, &packed[..length]).unwrap();
        assert_says(read(&text(&path)).unwrap_err(), "lines.gz: the gzip data is truncated");
    }
    fs::write(&path, "this is plain text\n").unwrap();
    assert_says(read(&text(&path)).unwrap_err(), "is not gzip");
}

#[test]
fn a_line_without_end_is_refused_at_once_in_bounded_memory() {
    let root = tempfile::tempdir().unwrap();
    let path = root.path().join("bomb.gz");
    let mut packed = gzip(&vec![b'x'; 1 << 20]).repeat(64);
    packed.extend(gzip(b"\nafter\n"));
    fs::write(&path, &packed).unwrap();

    let source = crate::source(&text(&path), storage()).unwrap();
    let memory = Budget::new(2 << 20).account("the source");
    let mut reader = source.open(&source.splits(1).unwrap()[0].position, &memory, Waker::noop()).unwrap();
    let mut batch = SourceBatch::default();
    assert_eq!(reader.read(1024, &mut batch).unwrap(), Read::More);
    assert_says(&batch.bad[0], "line 1: the record is longer than the limit of 1048576 bytes");
    assert!(memory.used() > 1 << 20);
    assert!(reader.remaining().size.unwrap() > packed.len() as u64 / 2);
    while reader.read(1024, &mut batch).unwrap() != Read::End {
        assert!(batch.bad.is_empty());
    }
    assert_eq!(rows(&Type::String, &batch.typed, batch.records), ["after"]);

    let small = Budget::new(256 << 10).account("the source");
    let mut reader = source.open(&source.splits(1).unwrap()[0].position, &small, Waker::noop()).unwrap();
    assert!(matches!(reader.read(1024, &mut batch), Err(crate::Error::OverBudget(_))));
}

#[test]
fn the_limit_is_exact_and_batches_stay_small() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "1234\r\n12345\n1234").unwrap();
    let outcome = read(&plan::Source { max_record_bytes: Some(4), ..text(&file) }).unwrap();
    assert_eq!((&outcome.lines, outcome.bad[0].line), (&vec![1, 3], 2));

    fs::write(&file, format!("{}\n{}", "x".repeat(1 << 20), "\n".repeat(1 << 20))).unwrap();
    let source = crate::source(&text(&file), storage()).unwrap();
    let mut reader = source.open(&source.splits(1).unwrap()[0].position, &memory(), Waker::noop()).unwrap();
    let (mut batch, mut read, mut records) = (SourceBatch::default(), Read::More, 0);
    while read != Read::End {
        read = reader.read(usize::MAX, &mut batch).unwrap();
        assert!(batch.bad.is_empty() && (batch.records == 1 || batch.typed.len() <= 256 << 10));
        records += batch.records;
    }
    assert_eq!(records, 1 + (1 << 20));
}

#[test]
fn a_position_that_no_longer_fits_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "one\ntwo\n").unwrap();
    let source = crate::source(&text(&file), storage()).unwrap();
    let open = |position: &str| source.open(position, &memory(), Waker::noop());
    let mut reader = open(&source.splits(1).unwrap()[0].position).unwrap();
    reader.read(1, &mut SourceBatch::default()).unwrap();
    let left = reader.remaining();
    assert_eq!(left.size, Some(4));

    assert_says(open(r#"{"version": 2}"#).err().unwrap(), "has version 2");
    fs::write(&file, "1\n").unwrap();
    assert_says(open(&left.position).err().unwrap(), "has become shorter");
    file.close().unwrap();
    assert_says(open(&left.position).err().unwrap(), "has gone");
}

#[test]
fn a_file_may_grow_but_not_change_unless_it_is_to_be_skipped() {
    let root = tempfile::tempdir().unwrap();
    let path = root.path().join("in.txt");
    let lines = "line\n".repeat(100_000);
    fs::write(&path, &lines).unwrap();
    let position = crate::source(&text(&path), storage()).unwrap().splits(1).unwrap().remove(0).position;
    let count = |skip_missing_files, meanwhile: &dyn Fn()| -> Result<usize> {
        let connector = plan::SourceConnector::Files { path: "moved".into(), watch_interval: None, skip_missing_files };
        let source = crate::source(&plan::Source { connector, ..text("") }, storage())?;
        let (mut reader, mut batch) = (source.open(&position, &memory(), Waker::noop())?, SourceBatch::default());
        let mut records = 0;
        meanwhile();
        while reader.read(1000, &mut batch)? != Read::End {
            records += batch.records;
        }
        Ok(records + batch.records)
    };
    fs::write(&path, format!("{lines}more\n")).unwrap();
    assert_eq!(count(false, &|| ()).unwrap(), 100_001);
    for changed in [format!("LINE{}", &lines[4..]), format!("{}x{}", &lines[..9000], &lines[9000..])] {
        fs::write(&path, changed).unwrap();
        assert_says(count(false, &|| ()).unwrap_err(), "in.txt: it has changed since the job listed it");
        assert_eq!(count(true, &|| ()).unwrap(), 0);
    }
    for skips in [false, true] {
        fs::write(&path, &lines).unwrap();
        match count(skips, &|| fs::write(&path, "").unwrap()) {
            Ok(records) => assert!(skips && records == 0),
            Err(error) => assert!(!skips && error.to_string().contains("has become shorter")),
        }
    }
    fs::remove_file(&path).unwrap();
    assert_eq!(count(true, &|| ()).unwrap(), 0);
}

#[test]
fn positions_are_absolute() {
    for path in ["Cargo.toml", "./Cargo.t*"] {
        let split = crate::source(&text(path), storage()).unwrap().splits(1).unwrap().remove(0);
        let position: Value = serde_json::from_str(&split.position).unwrap();
        assert_eq!(position["origin"]["file"]["path"], json!(std::path::absolute("Cargo.toml").unwrap()));
    }
    assert_says(read(&text("gs://bucket/x")).unwrap_err(), "'gs' is not a known kind of storage");
}

#[test]
fn a_named_pipe_delivers_each_line_as_it_comes() {
    struct Signal(mpsc::Sender<()>);
    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            let _ = self.0.send(());
        }
    }
    let root = tempfile::tempdir().unwrap();
    let path = root.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    let (signal, woken) = mpsc::channel();
    let source = crate::source(&text(&path), storage()).unwrap();
    let split = source.splits(4).unwrap().remove(0);
    let mut reader = source.open(&split.position, &memory(), &Arc::new(Signal(signal)).into()).unwrap();
    assert!(split.size.is_none() && !reader.seeks());

    let mut batch = SourceBatch::default();
    assert_eq!(reader.read(10, &mut batch).unwrap(), Read::Pending);
    let mut next_lines = || loop {
        match reader.read(10, &mut batch).unwrap() {
            Read::Pending | Read::Fetching | Read::Idle => woken.recv_timeout(Duration::from_secs(30)).unwrap(),
            read => break (read, rows(&Type::String, &batch.typed, batch.records)),
        }
    };
    let mut writer = fs::File::create(&path).unwrap();
    writer.write_all(b"a\n").unwrap();
    assert_eq!(next_lines(), (Read::More, vec![json!("a")]));
    writer.write_all(b"b\nc").unwrap();
    assert_eq!(next_lines(), (Read::More, vec![json!("b")]));
    drop(writer);
    assert_eq!(next_lines(), (Read::End, vec![json!("c")]));
}
