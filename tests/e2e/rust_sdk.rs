//! The parts of the Rust SDK that the conformance cases do not reach.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use crate::support::{BINARY, Running, job, root, run, sorted_lines, tidemill};

const FEATURES: &str = "tests/jobs/features";

fn case(options: &[&str], name: &str) -> Command {
    let mut command = run(options, FEATURES);
    command.arg(name);
    command
}

/// Expects these lines, in any order, whether or not batches are small and the job parallel.
#[track_caller]
fn prints(name: &str, expected: &[&str]) {
    for options in [&["-p", "1"][..], &["-p", "3", "-D", "execution.batch-size=3"]] {
        let printed = case(options, name).succeeds().stdout;
        assert_eq!(sorted_lines(&printed), sorted_lines(&expected.join("\n")), "{options:?}");
    }
}

/// The first lines of a job that never ends.
fn first_lines(name: &str, count: usize) -> Vec<String> {
    let mut child = case(&["-p", "2"], name).stdout(Stdio::piped()).spawn().unwrap();
    let stdout = BufReader::new(child.stdout.take().unwrap());
    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    let first = (0..count).map_while(|_| lines.recv_timeout(Duration::from_secs(300)).ok()).collect();
    child.kill().unwrap();
    child.wait().unwrap();
    first
}

/// `faults.rs:LINE:`, for the line that holds this text.
fn place_of(text: &str) -> String {
    let source = fs::read_to_string(root().join(FEATURES).join("src/faults.rs")).unwrap();
    format!("faults.rs:{}:", source.lines().position(|line| line.contains(text)).unwrap() + 1)
}

#[test]
fn reduce_union_side_outputs_and_co_map() {
    let sums = ["sum 1", "sum 2", "sum 4", "sum 6"];
    let others = ["left 2", "left 4", "right a", "right b", "odd 1", "odd 3", "half 2", "half 2"];
    prints("streams", &[&sums[..], &others].concat());
}

#[test]
fn a_function_is_told_of_the_end_and_of_the_last_checkpoint_and_its_commit() {
    let expected = "committed 1\ncommitted 2\ncommitted 3\nended in subtask 0 of 2\nended in subtask 1 of 2";
    assert_eq!(sorted_lines(&case(&["-p", "2"], "hooks").succeeds().stdout), sorted_lines(expected));
}

#[test]
fn one_package_runs_several_jobs() {
    prints("two-jobs", &["1", "2"]);
}

#[test]
fn lists_and_maps_are_paged_in_order_from_either_end() {
    let lines = [
        "list (true, true)",
        "map true",
        "range [-2, -1, 0, 1]",
        "reversed [2, 1, 0, -1]",
        "empty []",
        "both ends (3000, Some(((-1, 1), (0, 0))))",
        "changed (Some(36), false, Some(0))",
        r#"names [("a", 1), ("a\0", 0), ("b", 0)]"#,
        "cleared ([1], 0)",
    ];
    let for_each_key = ['x', 'y'].map(|key| lines.map(|line| format!("{key} {line}"))).concat();
    prints("collections", &for_each_key.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn values_and_elements_expire_by_the_watermark() {
    let both = "Some(14) [10, 14] [10, 14]";
    prints(
        "ttl",
        &[&format!("at 13: {both}"), &format!("at 20: {both}"), "at 22: Some(14) [14] [14]", "at 26: None [] []"],
    );
}

#[test]
fn keyed_records_wait_for_the_broadcast_to_end_or_be_ready() {
    let expected = ["1 costs Some(100)", "2 costs Some(200)", "3 costs Some(300)", "4 costs None"];
    prints("broadcast-end", &expected);
    assert_eq!(sorted_lines(&first_lines("broadcast-ready", 4).join("\n")), expected);
}

#[test]
fn processing_time_timers_are_a_set_and_fire_while_the_source_waits() {
    assert_eq!(first_lines("processing-timers", 3), [30, 90, 91].map(|ms| format!("key 0 after {ms} ms, due: true")));
}

#[test]
fn a_silent_split_stops_holding_windows_back() {
    assert_eq!(first_lines("idle-split", 1), ["10 from 0"]);
}

#[test]
fn a_timestamp_far_ahead_makes_no_row_late() {
    let ran = case(&["-p", "1"], "max-ahead").succeeds();
    assert_eq!(sorted_lines(&ran.stdout), ["1 from 10", "1 from 200000000000000", "2 from 0", "late 3"]);
    assert!(ran.stderr.contains("1 far-future timestamp"), "{}", ran.stderr);
}

#[test]
fn end_of_input_windows_need_no_event_time() {
    let max = |number| format!("max {number} from {} to {}", i64::MIN, i64::MAX);
    prints("end-of-input", &["count (false, None) 5000", "count (true, None) 5000", &max(9998), &max(9999)]);
}

#[test]
fn a_window_of_many_pages_is_read_in_order_or_left_unread() {
    prints("large-window", &["all in order: true", "all in order: true", "first: Some(0)", "first: Some(50000)"]);
}

#[test]
fn each_input_of_a_join_has_its_own_late_rows() {
    prints("late-join-rows", &["pair 1 2", "late left 3", "late right 4"]);
}

#[test]
fn awkward_serde_types_survive_a_shuffle_and_storage() {
    prints("awkward-types", &["self-describing", "skipped fields"]);
}

#[test]
fn a_source_reads_nested_types_and_the_type_itself_may_refuse_a_record() {
    let whole = r#"{"address":"192.0.2.2","at":"2020-01-01T00:00:00Z","level":1,"kind":"close","place":{"indoors":true,"position":[1.5,-2]},"tags":[["d"]],"counts":{"z":1},"tree":"Empty","extra":null}"#;
    let nested = r#""tags":[["a"],[],["b","c"]],"counts":{"x":18446744073709551615,"y":null},"tree":{"Fork":{"children":["Empty",{"Leaf":1}]}},"extra":{"k":[1]}}"#;
    let sparse = format!(r#"{{"ip":"192.0.2.1","at":"2020-01-01T01:00:00.5+01:00","kind":"open",{nested}"#);
    let filled = format!(
        r#"{{"address":"192.0.2.1","at":"2020-01-01T00:00:00.500Z","level":7,"kind":"open","place":null,{nested}"#
    );
    let input = format!("{sparse}\n{}\n{whole}\n", whole.replace("192.0.2.2", "nowhere"));

    let ran = case(&[], "typed-source").fed(input.as_bytes());
    let refused = r#"line 2, Some("address"): invalid IPv4 address syntax"#;
    assert_eq!(sorted_lines(&ran.stdout), [refused, &filled, whole], "{}", ran.stderr);
}

#[test]
fn a_plan_that_differs_between_calls_is_refused() {
    case(&[], "unstable-plan").fails_with(&["different plan"]);
}

#[test]
fn mistakes_in_main_are_reported_before_the_job_runs() {
    case(&[], "nonsense").fails_with(&["there is no case 'nonsense'"]);
    case(&[], "unknown-side-output").fails_with(&["'map' has no side output 'late'", &place_of(".side_output(")]);
    assert!(case(&[], "--help").succeeds().stdout.contains("Usage: features <CASE>"));
}

#[test]
fn a_panic_names_the_operator_of_the_chain_the_message_and_the_line() {
    case(&[], "panic-downstream").fails_with(&["operator 'second'", "second gave up", &place_of("second gave up")]);
    case(&[], "panic-after-emitting").fails_with(&["operator 'first'", "first gave up", &place_of("first gave up")]);
}

const SMALL_SLOT: [&str; 4] = ["-p", "1", "-D", "taskmanager.memory.managed.size=64mb"];

#[test]
fn running_out_of_memory_names_the_operator_and_the_limit() {
    run(&SMALL_SLOT, "examples/misbehave").args(["--mode", "hog"]).fails_with(&["operator 'hog'", "64 MiB"]);
    case(&[], "impossible-allocation").fails_with(&["operator 'greedy'", "memory"]);
}

#[test]
fn one_record_may_give_far_more_than_the_budget() {
    assert_eq!(case(&SMALL_SLOT, "flood").succeeds().stdout, "50000 of 10000 bytes\n");
}

#[test]
fn the_combiner_is_bounded_by_bytes_as_well_as_entries() {
    let half_of_the_partials = ["-p", "1", "-D", "taskmanager.memory.managed.size=256mb"];
    assert_eq!(case(&half_of_the_partials, "large-partials").succeeds().stdout, "8192 keys with 1 row\n");
}

#[test]
fn the_tutorial_prints_what_it_says_and_passes_its_test() {
    let page = fs::read_to_string(root().join("docs/rust/tutorial.md")).unwrap();
    let block = |language| page.split("```").find_map(|block| block.strip_prefix(language)).unwrap();
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("readings.csv"), block("csv\n")).unwrap();
    let printed = tidemill().current_dir(&folder).arg("run").arg(job("tests/jobs/tutorial")).succeeds().stdout;
    assert_eq!(sorted_lines(&printed), sorted_lines(block("text\n")));

    let mut cargo = Command::new("cargo");
    let tested = cargo.arg("test").current_dir(root().join("tests/jobs/tutorial")).env("TIDEMILL", BINARY).succeeds();
    assert!(tested.stdout.contains("1 passed"), "{}", tested.stdout);
}
