use std::collections::BTreeMap;

use tidemill_frame::BlobsBuf;

use super::sinks::write;
use super::*;

/// The contents of the files in each subfolder.
type Tree = BTreeMap<String, Vec<String>>;

fn published(
    mut options: Value,
    memory: &Account,
    fill: impl Fn(&mut dyn crate::SinkWriter) -> Result<()>,
) -> Result<Tree> {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("out");
    options["path"] = json!(folder);
    let spec = json!({"connector": {"files": options}, "format": {"csv": {"header": true}}, "codec": "json"});
    let spec = serde_json::from_value(spec).unwrap();
    crate::check_sink(&spec, storage())?;
    let mut writer = super::writer(&spec, "job", 0, memory)?;
    fill(&mut *writer)?;
    writer.prepare()?.iter().try_for_each(|part| writer.commit(part))?;
    let mut tree = Tree::new();
    let entries = walkdir::WalkDir::new(&root).into_iter().map(|entry| entry.unwrap());
    for file in entries.filter(|entry| entry.file_type().is_file()) {
        let subfolder = file.path().parent().unwrap().strip_prefix(&folder).unwrap().to_str().unwrap();
        tree.entry(subfolder.into()).or_default().push(std::fs::read_to_string(file.path()).unwrap());
    }
    Ok(tree)
}

fn folder_of(options: Value, record: Value, timestamp: i64) -> String {
    let (mut values, timestamps) = (BlobsBuf::default(), timestamp.to_le_bytes());
    values.push(record.to_string().as_bytes());
    match published(options, &memory(), |writer| writer.write(values.view(), Column::parse(&timestamps).unwrap())) {
        Ok(tree) => tree.into_keys().collect(),
        Err(error) => error.to_string(),
    }
}

#[test]
fn no_value_can_leave_its_folder_or_hide() {
    let of = |value: Value| folder_of(json!({"partition-by": ["k"]}), json!({"k": value}), 0);
    assert_eq!(of(json!("São Paulo")), "k=São Paulo");
    assert_eq!(of(json!("/../../.x")), "k=%2F..%2F..%2F.x");
    assert_eq!(of(json!("a=b\0\n\\%2F*")), "k=a%3Db%00%0A%5C%252F%2A");
    assert_eq!([of(json!(-1.5)), of(json!(true))], ["k=-1.5", "k=true"]);
    assert_eq!([of(json!(null)), of(json!(""))], ["k=__HIVE_DEFAULT_PARTITION__"; 2]);
    assert_eq!(of(json!("__HIVE_DEFAULT_PARTITION__")), "k=%5F_HIVE_DEFAULT_PARTITION__");
    assert_eq!(of(json!("x".repeat(253))).len(), 255);
    assert_says(of(json!("x".repeat(254))), "too long for a folder's name");
    assert_eq!(
        folder_of(json!({"partition-by": ["_id", "../a"]}), json!({"../a": 2, "_id": 1}), 0),
        "%5Fid=1/%2E.%2Fa=2"
    );
    assert_says(folder_of(json!({"partition-by": ["K"]}), json!({"k": 1}), 0), "no field \"K\" to partition by");
}

#[test]
fn time_is_in_utc_and_comes_before_fields() {
    let of = |pattern: &str, timestamp| {
        folder_of(json!({"partition-by": ["k"], "partition-by-time": pattern}), json!({"k": 1}), timestamp)
    };
    assert_eq!(of("date=%Y-%m-%d/hour=%H", 1_706_693_400_000), "date=2024-01-31/hour=09/k=1");
    assert_eq!(of("%F/%H", -1), "1969-12-31/23/k=1");
    assert_says(of("%F", i64::MIN), "no event time");
    assert_says(of("%Y%", 0), "is not valid");
    for pattern in ["../%Y", "/%Y", "%Y//%m", "_%Y", "%Y%n"] {
        assert_says(of(pattern, 0), "empty, hidden or not allowed");
    }
}

#[test]
fn the_file_that_was_written_longest_ago_is_closed() {
    let tree = published(json!({"partition-by": ["k"], "max-open-files": 2}), &memory(), |writer| {
        let large = |key| json!({"k": key, "v": "x".repeat(70_000)}).to_string();
        write(writer, &["a", "b", "a", "c", "a", "b"].map(large))
    });
    assert_eq!(tree.unwrap().values().map(Vec::len).collect::<Vec<_>>(), [1, 2, 1]);
}

#[test]
fn many_partitions_fit_in_little_memory_and_few_files() {
    let memory = Budget::new(2 << 20).account("the sink");
    let records: Vec<_> = (0..60_000).map(|n| json!({"k": n % 100, "n": n, "v": "x".repeat(50)}).to_string()).collect();
    let options = json!({"partition-by": ["k"], "max-open-files": 4});
    let tree = published(options, &memory, |writer| write(writer, &records)).unwrap();
    assert_eq!((tree.len(), memory.used()), (100, 0));
    for (subfolder, files) in tree {
        let key: usize = subfolder[2..].parse().unwrap();
        let rows = files.iter().flat_map(|file| file.strip_prefix("k,n,v\n").unwrap().lines());
        let mut numbers: Vec<usize> = rows.map(|row| row.split(',').nth(1).unwrap().parse().unwrap()).collect();
        numbers.sort();
        assert!(files.len() < 10 && numbers.into_iter().eq((key..60_000).step_by(100)), "{subfolder}: {}", files.len());
    }
}
