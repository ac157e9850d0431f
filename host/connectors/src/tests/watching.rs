use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

fn watching(path: &Path, interval: Option<Duration>) -> Box<dyn crate::Source> {
    let connector = json!({"files": {"path": path, "watch-interval": interval.map(|it| it.as_millis() as i64)}});
    let spec = json!({"connector": connector, "format": {"text": {}}, "type": "string"});
    crate::source(&serde_json::from_value(spec).unwrap(), storage()).unwrap()
}

/// The file holds its name.
fn arrive(folder: &Path, name: &str, modified: SystemTime) {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, name).unwrap();
    File::open(path).unwrap().set_modified(modified).unwrap();
}

/// Restores the watcher, lets it look once, and reads what it found.
fn look(source: &dyn crate::Source, position: &mut String) -> Vec<Value> {
    let (mut watcher, mut batch) = (source.open(position, &memory(), Waker::noop()).unwrap(), SourceBatch::default());
    let goes_on = watcher.read(10, &mut batch).unwrap() == Read::Pending;
    assert_eq!(goes_on, source.watch_interval(position).is_some());
    let found = watcher.discovered();
    *position = watcher.remaining().position;
    let contents = found.iter().flat_map(|split| {
        assert_eq!(source.watch_interval(&split.position), None);
        source.open(&split.position, &memory(), Waker::noop()).unwrap().read(10, &mut batch).unwrap();
        rows(&Type::String, &batch.typed, batch.records)
    });
    contents.collect()
}

#[test]
fn each_whole_file_is_handed_out_once_however_old() {
    let root = tempfile::tempdir().unwrap();
    let (folder, now) = (root.path(), SystemTime::now());
    let source = watching(folder, Some(HOUR));
    let position = &mut source.splits(1).unwrap().remove(0).position;
    assert_eq!(look(&*source, position), [""; 0]);

    for name in ["b", ".hidden", "_tmp/x", "c.inprogress", "c.tmp"] {
        arrive(folder, name, now - 2 * HOUR);
    }
    arrive(folder, "being-written", now);
    File::create(folder.join("empty")).unwrap().set_modified(now - 2 * HOUR).unwrap();
    assert_eq!(look(&*source, position), ["b"]);

    arrive(folder, "a/old", SystemTime::UNIX_EPOCH);
    arrive(folder, "ahead", now + 24 * HOUR);
    ["b", "being-written", "empty"].iter().for_each(|name| arrive(folder, name, now - 3 * HOUR));
    assert_eq!(look(&*source, position), ["a/old", "ahead", "being-written", "empty"]);
    assert_eq!(look(&*source, position), [""; 0]);

    ["a/old", "ahead", "being-written", "empty"].iter().for_each(|name| fs::remove_file(folder.join(name)).unwrap());
    assert_eq!(look(&*source, position), [""; 0]);
    let saved = json!({"version": 1, "watch": {"location": folder, "share": 0, "shares": 1, "seen": ["/b"]}});
    assert_eq!(serde_json::from_str::<Value>(position).unwrap(), saved);

    arrive(folder, "last", now);
    assert_eq!(look(&*watching(folder, None), position), ["last"]);
}

#[test]
fn watchers_share_the_names_of_a_glob() {
    let root = tempfile::tempdir().unwrap();
    let source = watching(&root.path().join("*/*.txt"), Some(HOUR));
    let mut splits = source.splits(3).unwrap();
    let names: Vec<_> = (10..90).map(|number| format!("in/{number}.txt")).collect();
    names.iter().chain([&"in/no.csv".into()]).for_each(|name| arrive(root.path(), name, SystemTime::UNIX_EPOCH));
    let shares: Vec<_> = splits.iter_mut().map(|split| look(&*source, &mut split.position)).collect();
    assert!(shares.len() == 3 && shares.iter().all(|share| !share.is_empty()));
    let mut found = shares.concat();
    found.sort_by_key(Value::to_string);
    assert_eq!(found, names);
    assert_says(watching(&root.path().join("slip"), Some(HOUR)).splits(1).unwrap_err(), "slip does not exist");
}
