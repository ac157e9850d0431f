//! Parquet that pyarrow and DuckDB have written or have to read.

use std::fmt::Write;
use std::fs::{self, File};
use std::path::Path;

use ::parquet::file::reader::SerializedFileReader;
use serde_json::json;
use tempfile::tempdir;

use super::{Peers, json_lines, orders_job};
use crate::crashes::{Job, assert_mid_run};
use crate::departures::{data, flinks_hours, late_rows};
use crate::examples::{Language, assert_same, in_every_language, run_example};
use crate::minio::Bucket;
use crate::recovery::{Site, files_under};
use crate::support::{Running, root, run, sorted_lines};

const COPY: &str = "tests/jobs/copy";
const ORDERS: &str = "tests/jobs/formats";

in_every_language!(orders_pass_through_unchanged, the_departures_year_equals_flinks);

fn peers() -> Option<Peers> {
    Peers::new("parquet_peers.py")
}

/// A line for each row, as the Parquet library shows it.
pub fn parquet_lines(path: &Path) -> Option<String> {
    let rows = SerializedFileReader::new(File::open(path).ok()?).ok()?.into_iter();
    rows.map(|row| row.ok().map(|row| format!("{row}\n"))).collect()
}

fn orders_pass_through_unchanged(language: Language) {
    let (Some(peers), folder) = (peers(), tempdir().unwrap()) else { return };
    let (input, output) = (folder.path().join("in"), folder.path().join("out"));
    peers.call("write_orders").arg(&input).succeeds();
    let ran =
        run(&["-p", "2"], orders_job(language)).arg("--input").arg(&input).arg("--output").arg(&output).succeeds();
    let checked = peers.call("check_orders").arg(&output).fed(ran.stdout.as_bytes());
    let compression = ["ZSTD", "GZIP", "LZ4"][language as usize];
    assert_eq!(checked.stdout.trim(), compression, "{}", checked.stderr);
}

fn the_departures_year_equals_flinks(language: Language) {
    let (Some(peers), folder) = (peers(), tempdir().unwrap()) else { return };
    let input = folder.path().join("2013.parquet");
    peers.call("from_csv").arg(data("departures-2013.csv.gz")).arg(&input).arg("50000").succeeds();
    let written = run_example(language, "departures", "-p 2", &input, "").unwrap();
    assert_same(&flinks_hours(), &written.lines("hourly"), "hours");
    // With event time the file is not cut, so even these are the same.
    assert_same(&late_rows(), &written.lines("late"), "late rows");
}

#[test]
fn rare_types_are_read_as_json() {
    let (Some(peers), folder) = (peers(), tempdir().unwrap()) else { return };
    peers.call("write_rare_types").arg(folder.path()).succeeds();
    let ran = run(&["-p", "1"], ORDERS).arg("--untyped").arg("--input").arg(folder.path()).succeeds();
    let wanted = [
        json!({"int96": "9999-12-31T23:59:59.999999Z"}),
        json!({"seconds": "1970-01-02T00:00:00Z", "nanos": "1969-12-31T23:59:59.999999Z", "half": 1.5, "fixed": "YWI=",
            "nothing": null, "time": "01:00:00.001", "pairs": [1, 2]}),
        json!({"uuid": "00010203-0405-0607-0809-0a0b0c0d0e0f", "json": {"a": [1]}, "enum": "b", "unsigned": u64::MAX,
            "small": -0.05, "map": {"7": [[1], []]}}),
    ];
    assert_eq!(json_lines(&ran.stdout), wanted);
}

#[test]
fn what_does_not_fit_is_named() {
    let (Some(peers), top) = (peers(), tempdir().unwrap()) else { return };
    let folder = top.path().join("writer=w");
    fs::create_dir(&folder).unwrap();
    peers.call("write_misfits").arg(&folder).succeeds();
    let whole = fs::read(folder.join("rows.parquet")).unwrap();
    fs::write(folder.join("short.parquet"), &whole[..whole.len() / 2]).unwrap();
    fs::write(folder.join("zeroed.parquet"), [&whole[..4], &[0; 200], &whole[204..]].concat()).unwrap();
    fs::write(folder.join("text.parquet"), "id,name\n").unwrap();
    let read = |name: &str| {
        let mut command = run(&["-p", "1"], ORDERS);
        command.arg("--input").arg(folder.join(format!("{name}.parquet")));
        command
    };
    for (name, complaint) in [
        ("missing", "missing.parquet, field day: it is not in the file, which has \"id\""),
        ("nested", "nested.parquet, field address.zip: the job expects an integer, but the file holds strings"),
        ("brotli", "its column \"id\" is compressed with Brotli"),
        ("short", "short.parquet: it is cut short"),
        ("zeroed", "zeroed.parquet: it is damaged"),
        ("text", "text.parquet: it is not Parquet"),
    ] {
        // These are not bad records, so no option passes over them.
        read(name).arg("--dead-letters").fails_with(&[complaint]);
    }
    read("rows").fails_with(&["rows.parquet, line 2, field items[1].sku: it is null"]);

    let printed = json_lines(&read("rows").arg("--dead-letters").succeeds().stdout);
    let (bad, good): (Vec<_>, Vec<_>) = printed.iter().partition(|it| it.get("raw").is_some());
    assert_eq!(good.len(), 3);
    assert_eq!(
        json!([bad[0]["line"], bad[0]["field"], bad[1]["line"], bad[1]["field"]]),
        json!([2, "items[1].sku", 4, "status"])
    );
    assert_eq!(json_lines(bad[1]["raw"].as_str().unwrap())[0]["status"], "LOST");

    let output = top.path().join("out");
    let mut rounding = read("rows");
    rounding.args(["--dead-letters", "--scale", "0", "--output"]).arg(&output);
    rounding.fails_with(&["field price", "does not fit a decimal of precision 12 and scale 0"]);
    assert_eq!(files_under(&output).len(), 0);
}

/// For the copy job.
fn rows_csv(count: usize) -> String {
    let mut csv = "id,name,at,score\n".to_owned();
    for id in 0..count {
        let score = if id % 5 == 0 { String::new() } else { format!("{id}.5") };
        writeln!(csv, "{id},n{},2024-01-31T09:{:02}:00Z,{score}", id % 3, id % 60).unwrap();
    }
    csv
}

#[test]
fn source_and_sink_survive_kills() {
    const ROWS: usize = 20_000;
    let (Some(peers), mut reference) = (peers(), Site::new()) else { return };
    let (csv, input) = (reference.path("rows.csv"), reference.path("rows.parquet"));
    fs::write(&csv, rows_csv(ROWS)).unwrap();
    peers.call("from_csv").arg(&csv).arg(&input).arg("1500").succeeds();
    let args = "--to parquet --partition-by name";
    reference.resume("-p 1", COPY).arg("--input").arg(&csv).args(args.split(' ')).succeeds();
    let expected = reference.published_lines();
    assert_eq!(expected.len(), ROWS);
    assert!(
        expected
            .iter()
            .any(|line| line.starts_with("name=n1/{id: 7, at: 2024-01-31 09:07:00") && line.ends_with("7.5}"))
    );

    let job = Job { path: COPY.into(), input, rows: ROWS, args: format!("--from parquet {args}") };
    let kills = (0..2).flat_map(|seed| job.survives(Site::new(), &expected, seed, 7, |_| 64));
    assert_mid_run(&kills.collect::<Vec<_>>(), 12);
}

#[test]
fn row_groups_are_read_in_parallel_from_s3_and_written_back() {
    let (Some(peers), Some(bucket), folder) = (peers(), Bucket::new(), tempdir().unwrap()) else { return };
    let (csv, parquet) = (folder.path().join("rows.csv"), folder.path().join("rows.parquet"));
    fs::write(&csv, rows_csv(9_000)).unwrap();
    peers.call("from_csv").arg(&csv).arg(&parquet).arg("1000").succeeds();
    bucket.put("in/rows.parquet", fs::read(parquet).unwrap());
    let copy = |input: &str| {
        let mut command = run(&["-p", "3"], COPY);
        command.envs(bucket.env()).args(["--from", "parquet", "--input", &bucket.url(input)]);
        command
    };
    copy("in").args(["--to", "parquet", "--partition-by", "name", "--output", &bucket.url("out")]).succeeds();
    // Each of the three subtasks has read some groups, and so has written to each of the three partitions.
    assert_eq!(bucket.objects("out/").keys().filter(|key| key.ends_with(".parquet")).count(), 9);

    let wanted = run(&[], COPY).arg("--input").arg(&csv).succeeds().stdout;
    assert_same(&sorted_lines(&wanted), &sorted_lines(&copy("out/name=*/*.parquet").succeeds().stdout), "rows");
}

#[test]
fn a_watcher_reads_files_as_they_come() {
    let mut site = Site::new();
    let (csv, input) = (site.path("rows.csv"), site.path("in"));
    fs::write(&csv, rows_csv(100)).unwrap();
    fs::create_dir(&input).unwrap();
    let mut watcher = site.resume("-p 2 -Dexecution.checkpointing.interval=50ms", COPY);
    let mut watcher = site.start(watcher.args(["--from", "parquet", "--watch", "50", "--input"]).arg(&input));
    for round in 1..=2 {
        let mut writer = run(&["-p", "1"], COPY);
        writer
            .args(["--to", "parquet", "--partition-by", "name", "--input"])
            .arg(&csv)
            .arg("--output")
            .arg(&input)
            .succeeds();
        assert!(watcher.runs_until(|_| site.published_lines().len() >= 100 * round), "{}", watcher.stderr());
    }
    let once = run(&[], COPY).arg("--input").arg(&csv).succeeds().stdout;
    assert_same(&sorted_lines(&once.repeat(2)), &site.published_lines(), "rows");
}

#[test]
fn the_clickstream_example_gives_duckdb_its_visits() {
    let (Some(peers), folder) = (peers(), tempdir().unwrap()) else { return };
    run(&["-p", "2"], "examples/clickstream").arg("--output").arg(folder.path()).succeeds();
    let clicks = root().join("examples/clickstream/data/clicks.jsonl");
    let visits = peers.call("check_visits").arg(clicks).arg(folder.path()).succeeds().stdout;
    assert!(visits.trim().parse::<u32>().unwrap() > 50);
}
