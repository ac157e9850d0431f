//! File sources and sinks, standard input and print.

mod restores;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::examples::assert_same;
use crate::support::{Running, part_lines, root, run, sorted_lines};

pub const HEADER: &str = "id,name,at,score\n";
const ANN: &str = "1,Ann,2024-01-31T09:30:00Z,1.5\n";
const BAD: &str = "two,Bo,2024-01-31T09:31:00Z,\n";
const CY: &str = "3,\"Cy, Jr\",2024-01-31T09:32:00Z,\n";

fn write(folder: &Path, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, contents).unwrap();
    path
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// CSV without its header, as the job would write it: three names, and another day for each 10,000.
pub fn rows(ids: Range<u32>) -> String {
    ids.map(|id| format!("{id},n/{},2024-01-{:02}T23:59:59Z,\n", id % 3, 1 + id / 10_000 % 28)).collect()
}

/// Those rows, each after its folder by day and name.
pub fn partitioned(ids: Range<u32>) -> Vec<String> {
    let row = |id| format!("2024-01-{:02}/name=n%2F{}/{}", 1 + id / 10_000 % 28, id % 3, rows(id..id + 1));
    sorted_lines(&ids.map(row).collect::<String>())
}

/// `args` are the job's, parted by spaces.
fn copy(parallelism: &str, input: impl AsRef<Path>, args: &str) -> Command {
    let mut command = run(&["-p", parallelism], "tests/jobs/copy");
    command.arg("--input").arg(input.as_ref()).args(args.split_whitespace());
    command
}

fn dead_letters(output: &Path) -> Vec<Value> {
    part_lines(output.join("bad")).iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_bad_record_fails_the_job_or_is_skipped_or_becomes_a_dead_letter() {
    let folder = tempdir().unwrap();
    let input = write(folder.path(), "in.csv", [HEADER, ANN, BAD, CY].concat());
    let output = folder.path().join("out");
    let good = sorted_lines(&[ANN, CY].concat());

    copy("2", &input, "--output").arg(&output).fails_with(&["in.csv, line 3, field id", "found \"two\""]);
    assert_eq!(fs::read_dir(&output).unwrap().count(), 0);

    let skipped = copy("2", &input, "--to csv --on-bad-record skip").succeeds();
    assert_eq!(sorted_lines(&skipped.stdout), good);
    assert!(skipped.stderr.contains("1 skipped"), "{}", skipped.stderr);

    copy("2", &input, "--to csv --on-bad-record dead-letter --output").arg(&output).succeeds();
    assert_eq!(part_lines(&output), good);
    let error = "expected an integer, found \"two\"";
    let letter =
        json!({"source": input, "line": 3, "field": "id", "error": error, "raw": BAD.trim_end(), "message": null});
    assert_eq!(dead_letters(&output), [letter]);
}

#[test]
fn a_missing_column_fails_even_a_job_that_skips() {
    let folder = tempdir().unwrap();
    let input = write(folder.path(), "in.csv", ["id,nom,at,score\n", ANN].concat());
    copy("1", input, "--on-bad-record skip").fails_with(&["in.csv", "lacks the column \"name\"", "\"nom\""]);
}

#[test]
fn a_folder_or_a_glob_may_mix_dialects_and_gzip() {
    let folder = tempdir().unwrap();
    let spreadsheet = "\u{feff}Score;ID;Extra;Name;At\r\n\r\n1.5;1;x;\"Ann\";2024-01-31 09:30\r\n;;;;\r\n";
    write(folder.path(), "a.csv", spreadsheet);
    let packed = [gzip(HEADER), gzip(CY)].concat();
    write(folder.path(), "deeper/b.csv.gz", &packed);
    write(folder.path(), "_SUCCESS", "not CSV");
    let copied = |path: &str| sorted_lines(&copy("3", folder.path().join(path), "--to csv").succeeds().stdout);
    assert_eq!(copied(""), sorted_lines(&[ANN, CY].concat()));
    assert_eq!(copied("**/*.gz"), sorted_lines(CY));
    copy("1", folder.path().join("*.tsv"), "").fails_with(&["no file matches", "*.tsv"]);

    write(folder.path(), "cut.csv.gz", &packed[..packed.len() - 5]);
    copy("1", folder.path(), "--on-bad-record skip").fails_with(&["cut.csv.gz", "truncated"]);
}

#[test]
fn one_jobs_output_is_anothers_input_and_is_never_overwritten() {
    let folder = tempdir().unwrap();
    let input = write(folder.path(), "in.csv", [HEADER, ANN, CY].concat());
    let output = folder.path().join("out");
    for _ in 0..2 {
        copy("3", &input, "--output").arg(&output).succeeds();
    }
    let again = copy("1", &output, "--from json-lines --to csv").succeeds();
    assert_eq!(sorted_lines(&again.stdout), sorted_lines(&[ANN, CY].concat().repeat(2)));
    copy("1", &input, "--output").arg(&input).fails_with(&["a file is in the way"]);
}

#[test]
fn standard_input_is_answered_line_by_line() {
    let mut command = copy("2", "-", "--to csv");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stdin, stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let (sender, printed) = std::sync::mpsc::channel();
    std::thread::spawn(move || BufReader::new(stdout).lines().try_for_each(|line| sender.send(line.unwrap())));
    stdin.write_all(HEADER.as_bytes()).unwrap();
    for row in [ANN, CY] {
        stdin.write_all(row.as_bytes()).unwrap();
        assert_eq!(printed.recv_timeout(std::time::Duration::from_secs(120)).unwrap(), row.trim_end());
    }
    stdin.write_all(BAD.as_bytes()).unwrap();
    // The input is still open, so the job must not wait for its reader in order to end.
    let ended = child.wait_with_output().unwrap();
    assert_eq!(ended.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&ended.stderr).contains("standard input, line 4, field id"), "{ended:?}");
}

#[test]
fn a_record_over_the_limit_is_refused() {
    let input = format!("before\n{}\nafter\n", "x".repeat(3 << 20));
    let copied = |args: &str| copy("1", "-", &format!("--from text --to text {args}")).fed(input.as_bytes());
    let refused = copied("");
    assert_eq!(refused.code, Some(1));
    assert!(refused.stderr.contains("line 2: the record is longer than the limit of 1048576"), "{}", refused.stderr);
    assert_eq!(copied("--on-bad-record skip").stdout, "before\nafter\n");
    assert!(copied("--max-record-bytes 4000000").stdout == input);
}

#[test]
fn a_large_file_read_in_parallel_keeps_its_rows_and_line_numbers() {
    let folder = tempdir().unwrap();
    let rows: String = (0..100_000).map(|id| format!("{id},\"a\n{id},b\",2024-01-31T09:30:00Z,\n")).collect();
    let input = write(folder.path(), "in.csv", [HEADER, &rows, BAD].concat());
    let output = folder.path().join("out");
    copy("3", input, "--to csv --on-bad-record dead-letter --output").arg(&output).succeeds();
    assert_same(&sorted_lines(&rows), &part_lines(&output), "the copy");
    assert_eq!(fs::read_dir(&output).unwrap().count(), 3 + 1, "a part from each reader, and bad/");
    assert_eq!(dead_letters(&output).iter().map(|letter| &letter["line"]).collect::<Vec<_>>(), [200_002]);
}

#[test]
fn the_lines_that_subtasks_print_do_not_mix() {
    let folder = tempdir().unwrap();
    let text: String = (0..200_000).map(|number| format!("word{number} and some more\n")).collect();
    let input = write(folder.path(), "words.txt", &text);
    let printed = copy("4", &input, "--from text --to text").succeeds().stdout;
    assert_same(&sorted_lines(&text), &sorted_lines(&printed), "the lines");

    let counts = run(&["-p", "4"], "examples/wordcount").arg("--input").arg(&input).succeeds().stdout;
    assert_eq!(counts.lines().count(), 200_003);
    assert!(counts.lines().any(|line| line == "some,200000"));
}

#[test]
fn hundreds_of_files_out_of_name_order_lose_no_row_to_event_time() {
    let week = fs::read_to_string(root().join("examples/departures/data/week.csv")).unwrap();
    let (header, rows) = week.split_once('\n').unwrap();
    // A row starts with its time.
    let rows = sorted_lines(rows);
    let folder = tempdir().unwrap();
    let whole = write(folder.path(), "whole.csv", format!("{header}\n{}", rows.join("\n")));
    let mut pieces: Vec<_> = rows.chunks(rows.len() / 600).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut pieces);
    for (number, piece) in pieces.iter().enumerate() {
        let text = format!("{header}\n{}\n", piece.join("\n"));
        match number % 5 {
            0 => write(folder.path(), &format!("pieces/{number}.csv.gz"), gzip(&text)),
            _ => write(folder.path(), &format!("pieces/{number}.csv"), text),
        };
    }
    let hours = |parallelism, input: &Path| {
        let ran = run(&["-p", parallelism], "examples/departures").arg("--input").arg(input).succeeds();
        assert!(ran.stderr.contains(" 0 late"), "{}", ran.stderr);
        sorted_lines(&ran.stdout)
    };
    let expected = hours("1", &whole);
    let flights = expected.iter().map(|hour| hour.split(',').nth(2).unwrap().parse::<usize>().unwrap());
    assert_eq!(flights.sum::<usize>(), rows.len());
    for parallelism in ["1", "3"] {
        assert_same(&expected, &hours(parallelism, &folder.path().join("pieces")), "the hours");
    }
}

#[test]
fn partitions_are_hive_folders_that_read_back() {
    let folder = tempdir().unwrap();
    let input = write(folder.path(), "in.csv", [HEADER, ANN, CY, "4,../../.x,2024-01-31T23:30:00-05:00,\n"].concat());
    let output = folder.path().join("out");
    let args = "--gzip --partition-by name --partition-by score --partition-by-time date=%Y-%m-%d/hour=%H --output";
    copy("2", &input, args).arg(&output).env("TZ", "Asia/Tokyo").succeeds();
    for subfolder in [
        "date=2024-01-31/hour=09/name=Ann/score=1.5",
        "date=2024-01-31/hour=09/name=Cy, Jr/score=__HIVE_DEFAULT_PARTITION__",
        "date=2024-02-01/hour=04/name=..%2F..%2F.x/score=__HIVE_DEFAULT_PARTITION__",
    ] {
        assert_eq!(fs::read_dir(output.join(subfolder)).unwrap().count(), 1);
    }
    let read_back = copy("1", &output, "--from json-lines --to csv").succeeds();
    assert_eq!(read_back.stdout, [ANN, CY, "4,../../.x,2024-02-01T04:30:00Z,\n"].concat());

    copy("1", &input, "--partition-by nmae --output").arg(&output).fails_with(&["no field \"nmae\""]);
    copy("1", &input, "--from text --partition-by-time %F --output").arg(&output).fails_with(&["no event time"]);
}
