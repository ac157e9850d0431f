//! Guests that break the contract get an error, and never panic the host.

use std::fmt::Write;
use std::process::Command;

use fastrand::Rng;
use serde_json::{Value, json};
use tidemill_frame::BlobsBuf;

use crate::support::{Ran, Running, run};

/// The puppet's names for a poll of the source, and for a record and a save of the keyed operator.
const POLL: &str = "0/13";
const RECORD: &str = "2/1";
const SAVE: &str = "2/10";
const SET_TIMER: u8 = 0;
const APPEND: u8 = 2;
const VALUE: u8 = 6;
const HIGHEST: u8 = 8;
const SPLIT: u8 = 10;
const REJECT: u8 = 11;
const STATE: u8 = 12;
const METRIC: u8 = 15;

/// A source with event time, whose output 0 leads to `keyed`, whose output 0 leads to a sink.
fn plan(keyed: Value) -> Value {
    let sink = json!({"connector": {"print": {}}, "format": {"json-lines": {}}, "codec": "msgpack"});
    json!({"version": 1, "sdk": {"language": "none", "version": "0"}, "jobs": [{"operators": [
        {"name": "source", "kind": {"job-source": {"splits": ["0"]}}},
        {"name": "time", "inputs": [{"from": 0}], "kind": {"event-time": {"lag": 0}}},
        {"name": "keyed", "id": "keyed", "inputs": [{"from": 1, "partitioning": "hash"}], "kind": keyed},
        {"name": "sink", "inputs": [{"from": 2}], "kind": {"sink": sink}},
    ]}]})
}

/// Its states are a value, a list and a map.
fn process() -> Value {
    let state = |kind| json!({"name": kind, "kind": kind, "codec": "json", "ttl": {"duration": 5, "time": "event"}});
    let mut states = ["value", "list", "map"].map(state);
    states[2]["key"] = json!("string");
    plan(json!({"process": {"states": states}}))
}

fn frame(columns: &[&[u8]]) -> String {
    let mut frame = Vec::new();
    tidemill_frame::write(&mut frame, columns);
    frame.iter().fold(String::new(), |mut hex, byte| (write!(hex, "{byte:02x}"), hex).1)
}

fn blob(bytes: &[u8]) -> BlobsBuf {
    let mut blobs = BlobsBuf::default();
    blobs.push(bytes);
    blobs
}

fn emit(when: &str, key: &[u8], value: &[u8], timestamp: i64, watermark: i64) -> String {
    let (key, value, [timestamp, watermark]) = (blob(key), blob(value), [timestamp, watermark].map(i64::to_le_bytes));
    format!("{when} emit 0 {}", frame(&[value.ends(), value.data(), &timestamp, &watermark, key.ends(), key.data()]))
}

fn report(when: &str, op: u8, port: u8, cell: u32, time: i64, bytes: &[u8]) -> String {
    let (cell, time, blob) = (cell.to_le_bytes(), time.to_le_bytes(), blob(bytes));
    let columns = [&[op][..], &[port], &cell, &time, blob.ends(), blob.data(), blob.ends(), blob.data()];
    format!("{when} report {}", frame(&columns))
}

/// After the script, its source gives one record and ends.
fn puppet(options: &[&str], plan: &Value, script: &[String]) -> Command {
    let mut command = run(&[&["-p1", "-Drestart-strategy.type=none"], options].concat(), "tests/jobs/puppet");
    command.arg(plan.as_str().map_or_else(|| plan.to_string(), str::to_owned)).args(script);
    command.args([emit(POLL, b"key", b"value", 0, i64::MIN), report(POLL, SPLIT, 2, 1, 0, b"0")]);
    command
}

#[track_caller]
fn assert_no_panic(ran: &Ran, what: &dyn std::fmt::Debug) {
    let is_calm = !["a bug in Tidemill", "panicked"].iter().any(|sign| ran.stderr.contains(sign));
    assert!(is_calm && matches!(ran.code, Some(0 | 1)), "{what:?} gave {:?}: {}", ran.code, ran.stderr);
}

#[track_caller]
fn assert_refused(options: &[&str], plan: &Value, script: &[String], phrase: &str) {
    assert_no_panic(&puppet(options, plan, script).fails_with(&[phrase]), &script);
}

#[test]
fn the_puppet_can_keep_the_contract() {
    let script = [report(RECORD, APPEND, 1, 0, 0, b"1"), emit(RECORD, b"", b"\xa2ok", 0, 0)];
    assert_eq!(puppet(&[], &process(), &script).succeeds().stdout, "\"ok\"\n");
}

#[test]
fn wrong_lengths_and_offsets_are_refused() {
    let (one, two, time) = (&1_u32.to_le_bytes()[..], &2_u32.to_le_bytes()[..], &[0; 8][..]);
    let output = |columns: &[&[u8]]| format!("{POLL} emit 0 {}", frame(columns));
    for (line, phrase) in [
        (format!("{POLL} emit 0 "), "shorter than its header"),
        (format!("{POLL} emit 0 ffffffff"), "shorter than its header"),
        (format!("{POLL} emit 0 01000000ffffffff"), "shorter than its header"),
        (output(&[b"abc"]), "middle of a number"),
        (output(&[two, b"a"]), "past its bytes"),
        (output(&[&[two, one].concat(), b"ab"]), "run backwards"),
        (output(&[one, b"a", &[time, time].concat()]), "differ in length"),
        (output(&[one, b"a"]), "lack their keys"),
        (format!("{POLL} emit 7 {}", frame(&[])), "no such output"),
        (format!("{POLL} emit-text €"), "code point over 255"),
        (format!("{POLL} emit-zeros {}", 33 << 20), "over the limit of 32 MiB"),
        (format!("{POLL} emit-zeros {}", 65 << 20), "too much data"),
        (format!("{POLL} report {}", frame(&[&[SPLIT]])), "differ in length"),
        (format!("{RECORD} scan 0 1 1 ff"), "shorter than its header"),
        (emit(RECORD, b"", b"\xdd\xff\xff\xff\xff", 0, 0), "operator 'sink'"),
        (emit(RECORD, b"", &[0x91; 50_000], 0, 0), "operator 'sink'"),
    ] {
        assert_refused(&[], &process(), &[line], phrase);
    }
}

#[test]
fn wrong_cells_timers_and_reports_are_refused() {
    for (line, phrase) in [
        (report(RECORD, SET_TIMER, 0, 1, 0, b""), "cell that is not in use"),
        (report(RECORD, SET_TIMER, 0, u32::MAX, 0, b""), "cell that is not in use"),
        (report(RECORD, SET_TIMER, 2, 0, 0, b""), "no report has op 0 and port 2"),
        (report(POLL, SET_TIMER, 0, 0, 0, b""), "state that the operator does not have"),
        (report(RECORD, APPEND, 2, 0, 0, b""), "not declared to be"),
        (report(RECORD, APPEND, 255, 0, 0, b""), "not declared to be"),
        (report(RECORD, VALUE, 0, 0, 0, b""), "not asked for"),
        (report(RECORD, STATE, 0, 2, 0, b""), "not asked for"),
        (report(POLL, HIGHEST, 0, 1, 0, b""), "no such clock"),
        (report(POLL, REJECT, 0, 0, 0, b""), "that it was not given"),
        (report(POLL, 14, 0, 0, 0, b""), "a partial aggregate that was not asked for"),
        (report(POLL, METRIC, 0, 0, 0, b"a\"}b{c=\""), "a metric's name must be"),
        (report(POLL, METRIC, 2, 0, 0, b"eight_by"), "do not fit its kind"),
        (report(POLL, 200, 0, 0, 0, b""), "no report has op 200"),
        (format!("{RECORD} get 9 2 "), "cell that is not in use"),
        (format!("{RECORD} scan 0 0 1 {}", frame(&[])), "not declared to be"),
        (format!("{RECORD} more-rows"), "state that the operator does not have"),
        ("open more-rows".into(), "outside `process`"),
        (emit("plan", b"", b"", 0, 0), "outside `process`"),
    ] {
        assert_refused(&[], &process(), &[line], phrase);
    }
    let folder = tempfile::tempdir().unwrap();
    let dir = format!("-Dexecution.checkpointing.dir={}", folder.path().display());
    let options = ["-Dexecution.checkpointing.interval=10ms", &dir];
    assert_refused(&options, &process(), &[report(SAVE, VALUE, 0, 5, 0, b"1")], "answered SAVE with something else");
}

#[test]
fn what_a_guest_can_make_the_host_hold_is_capped() {
    let small = ["-Dtaskmanager.numberOfTaskSlots=1", "-Dtaskmanager.memory.managed.size=64mb"];
    // The report takes 4 MB, and its timers would take 10 GB.
    let timers = [emit(POLL, &[7; 50_000], b"", 0, i64::MIN), format!("{RECORD} timers 200000")];
    assert_refused(&small, &process(), &timers, "held by the state of 'keyed'");
    // The guest has room for one of these, and the host for no copy.
    for verb in ["emit-zeros", "emit-zeros-as-text"] {
        assert_refused(&small, &process(), &[format!("{POLL} {verb} {}", 31 << 20)], "budget of 64 MiB");
    }
    assert_refused(&[], &process(), &["open handles".into()], "the job's code crashed");
    assert_refused(&[], &process(), &[format!("open random {}", 1_u64 << 40)], "the job's code crashed");

    let long =
        puppet(&[], &process(), &[format!("{POLL} fail {} 10000000", u32::MAX - 1)]).fails_with(&["chain 'source"]);
    assert!(long.stderr.len() < 40_000, "{} bytes", long.stderr.len());
}

#[test]
fn a_guest_that_stops_or_stalls_while_it_starts_is_told_why() {
    for (line, phrase) in [
        ("open trap", "the job's code crashed"),
        ("open exit", "called exit(1)"),
        ("open spin", "computed for 300ms"),
        ("open sleep", "slept for 300ms"),
    ] {
        assert_refused(&["-Dsandbox.call-timeout=300ms"], &process(), &[line.into()], phrase);
    }
}

#[test]
fn wrong_plans_are_refused() {
    let changed = |place: &str, value: Value| {
        let mut plan = process();
        *plan.pointer_mut(&format!("/jobs/0/{place}")).unwrap() = value;
        plan
    };
    let source = &process()["jobs"][0]["operators"][0];
    let mut wide = source.clone();
    wide["parallelism"] = json!(u32::MAX);
    for (plan, phrase) in [
        (json!("]"), "plan is malformed"),
        (json!("[".repeat(100_000)), "plan is malformed"),
        (json!("{*17000000*}"), "at most 16 MiB"),
        (json!({"version": 2}), "has version 2"),
        (changed("operators", json!([])), "has no operators"),
        (changed("operators", json!(vec![source; 1001])), "1001 operators"),
        (changed("operators/0", wide), "parallelism 4294967295"),
        (changed("operators/2/inputs/0/from", json!(2)), "operator 'keyed'"),
        (changed("operators/2/inputs/0/from", json!(u64::MAX)), "operator 'keyed'"),
        (changed("operators/2/inputs/0/partitioning", json!("forward")), "operator 'keyed'"),
        (changed("operators/2/kind/process/states/0/ttl/duration", json!(0)), "operator 'keyed'"),
    ] {
        assert_refused(&[], &plan, &[], phrase);
    }
}

/// Frames that are well formed, so that their extreme contents reach the operators.
#[test]
fn random_but_well_formed_calls_never_panic_the_host() {
    let stored = json!({"codec": "json"});
    let window =
        |assigner, contents| plan(json!({"window": {"assigner": assigner, "contents": contents, "lateness": 3}}));
    let plans = [
        process(),
        window(json!({"sliding": {"size": 7, "slide": 3}}), json!({"aggregate": stored})),
        process(),
        window(json!({"session": {"gap": i64::MAX}}), json!({"rows": stored})),
    ];
    let mut finished = 0;
    for seed in 0..48 {
        let mut random = Rng::with_seed(seed);
        let mut time = || random.choice([i64::MIN, i64::MIN + 1, -1, 0, 5, i64::MAX - 1, i64::MAX]).unwrap();
        let mut script: Vec<_> =
            (0..4).map(|key| emit(POLL, &[key % 2][..key.min(1).into()], b"1", time(), time())).collect();
        let times = [time(), time(), time(), time()];
        script.push(report(POLL, HIGHEST, 0, 0, times[0], b""));
        for &time in &times[1..if (seed as usize).is_multiple_of(2) { 4 } else { 1 }] {
            let usual =
                [(0, 0), (0, 1), (1, 0), (1, 1), (2, 1), (3, 2), (4, 2), (5, 1), (7, 0), (9, 0), (10, 1), (13, 0)];
            let (op, port) =
                if random.u8(..8) > 0 { random.choice(usual).unwrap() } else { (random.u8(..15), random.u8(..4)) };
            script.push(report(
                RECORD,
                op,
                port,
                u32::from(random.u8(..8) == 0),
                time,
                &[0xff; 2][..random.usize(..3)],
            ));
            script.push(format!("{RECORD} scan 0 2 {} {}", random.u32(..2) * u32::MAX, frame(&[b"\xff", b"\0"])));
        }
        let backend = format!("-Dstate.backend.type={}", if seed % 8 < 4 { "hashmap" } else { "rocksdb" });
        let ran = puppet(&[&backend], &plans[seed as usize % plans.len()], &script).fed(b"");
        assert_no_panic(&ran, &(seed, &script));
        finished += u32::from(ran.code == Some(0));
    }
    assert!(finished >= 24, "only {finished} scripts got past the checks");
}
