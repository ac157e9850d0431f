//! A job with every kind of state: its kept savepoints, and what `inspect` shows of it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::examples::{Language, assert_same, in_every_language};
use crate::stateful::{HASHMAP, Job, ROCKSDB, entries, inspect, joined, listing, scenario};
use crate::support::{Running, root, sorted_lines};

in_every_language!(the_kept_savepoint_restores, every_kind_of_state_moves_and_is_shown);

/// All that the `everything` scenario prints, but for its processing-time timers.
pub fn model() -> Vec<String> {
    let mut lines: Vec<_> = (0..60).step_by(10).map(|number| format!("held {number}")).collect();
    for rest in 0..3 {
        let (key, numbers): (_, Vec<i64>) = (format!("k{rest}"), (rest..60).step_by(3).collect());
        let within =
            |start: i64, size: i64| numbers.iter().copied().filter(move |it| (start..start + size).contains(it));
        for &number in &numbers {
            let sum = within(0, number + 1).sum::<i64>() * (rest + 2);
            let last = if number < 3 { "-".to_owned() } else { format!("é{}", number - 3) };
            let tens: BTreeMap<_, _> = within(0, number + 1).map(|it| (it / 10, it)).collect();
            let recent = joined(within(number - 11, 12));
            lines.push(format!("ledger {number} {sum} {last} {recent} {}", joined(tens.values())));
            lines.push(format!("timer {key} {}", number + 7));
            let odds = |start, size| within(start, size).filter(|odd| number % 2 == 0 && odd % 2 == 1);
            lines.extend(odds(number, 10).map(|odd| format!("near {number} {odd}")));
            lines.extend(odds(number / 16 * 16, 16).map(|odd| format!("pair {number} {odd}")));
        }
        lines.extend((0..60).step_by(16).map(|start| format!("tumbling {key} {start} {}", within(start, 16).count())));
        lines.extend((-10..60).step_by(10).map(|start| format!("sliding {key} {start} {}", joined(within(start, 20)))));
        lines.extend(numbers.chunks(4).map(|four| format!("four {key} {}", four.iter().sum::<i64>())));
        for session in [0, 20, 40].map(|start| within(start, 14).collect::<Vec<_>>()) {
            lines.push(format!("session {key} {} {} {}", session[0], session[session.len() - 1] + 3, session.len()));
        }
    }
    lines
}

fn the_kept_savepoint_restores(language: Language) {
    let folder = root().join("tests/fixtures/savepoints").join(match language {
        Language::Rust => "rust",
        Language::Python => "python",
        Language::TypeScript => "typescript",
    });
    assert_restores(&scenario(language, "everything"), &folder);
}

/// `folder` is a savepoint after 30 records, with what had been printed by then.
pub fn assert_restores(job: &Job, folder: &Path) {
    let before = sorted_lines(&fs::read_to_string(folder.join("printed.txt")).unwrap());
    // Its processing-time timers are long overdue.
    let expected = [model(), (0..3).map(|key| format!("alarm k{key}")).collect()].concat();
    for options in [format!("-p 3 {HASHMAP}"), format!("-p 1 {ROCKSDB}")] {
        let rest = job.options(&options).from(folder).finish();
        assert_same(&expected, &[before.clone(), rest].concat(), &options);
    }
}

fn every_kind_of_state_moves_and_is_shown(language: Language) {
    let job = scenario(language, "everything");
    let first = job.options("-p 2").options(ROCKSDB).stop_at(30);
    let rest = job.options("-p 1 -D pipeline.max-parallelism=7").from(&first.savepoint).finish();
    assert_same(&model(), &[first.printed.clone(), rest].concat(), "with other key groups");

    let listed = listing(&first.savepoint);
    let dumped = inspect(&first.savepoint, "--dump").succeeds().stdout;
    let mut dumped: Vec<Value> = dumped.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    dumped.iter_mut().for_each(|line| assert!(line.as_object_mut().unwrap().remove("subtask").is_some()));
    for line in [
        json!({"operator": "numbers", "kind": "split", "value": {"next": 30, "step": 1}}),
        json!({"operator": "ledger", "kind": "broadcast", "state": "factors", "value": ["k1", 3]}),
        json!({"operator": "ledger", "kind": "value", "state": "total", "key": "k0", "value": {"sum": 270, "last": "é27"}}),
        json!({"operator": "ledger", "kind": "list", "state": "recent", "key": "k1", "written": 28, "value": 28}),
        json!({"operator": "ledger", "kind": "map", "state": "tens", "key": "k2", "map-key": ["ten", 1], "value": 17}),
        json!({"operator": "ledger", "kind": "event-timer", "key": "k2", "time": 36}),
        json!({"operator": "tumbling", "kind": "aggregate", "key": "k1", "window": [16, 32], "value": 5}),
        json!({"operator": "tumbling", "kind": "event-timer", "key": "k1", "window": [16, 32], "time": 31}),
        json!({"operator": "sessions", "kind": "session", "key": "k2", "window": [20, 32], "session": 20}),
        json!({"operator": "sessions", "kind": "aggregate", "key": "k2", "session": 20, "value": 4}),
        json!({"operator": "fours", "kind": "count", "key": "k0", "value": 10}),
        json!({"operator": "fours", "kind": "aggregate", "key": "k0", "window": [8, 12], "value": 51}),
        json!({"operator": "sliding", "kind": "row", "key": "k1", "time": 13, "value": 13}),
        json!({"operator": "near", "kind": "left-row", "key": "k1", "time": 28, "value": 28}),
        json!({"operator": "pairs", "kind": "right-row", "key": "k2", "time": 17, "value": 17}),
        json!({"operator": "hold", "kind": "operator", "state": "held", "value": 20}),
    ] {
        assert!(dumped.contains(&line), "no {line} in:\n{}", joined(dumped.iter().map(|it| format!("{it}\n"))));
    }
    let counts = [("value", 3), ("map", 9), ("broadcast", 6), ("operator", 3), ("processing-timer", 3), ("row", 20)];
    for (kind, count) in counts {
        let lines = dumped.iter().filter(|line| line["kind"] == kind).count() as u64;
        assert_eq!((lines, entries(&listed, kind)), (count, count), "{kind}");
    }

    let text = inspect(&first.savepoint, "").succeeds().stdout;
    let codec = if language == Language::Rust { "msgpack" } else { "json" };
    for phrase in [
        "numbers: job-source x2, 1 split left",
        "ledger: process x2, keyed by string, ",
        "    value 'total': 3 items, ",
        &format!(", last: string?}} as {codec}\n"),
        "TTL 10ms in event time",
    ] {
        assert!(text.contains(phrase), "no {phrase:?} in:\n{text}");
    }
    assert_eq!(inspect(&first.savepoint, "--dump --operator hold").succeeds().stdout.lines().count(), 3);
    inspect(&first.savepoint, "--operator held").fails_with(&["no operator 'held'", "hold"]);

    let files = fs::read_dir(&first.savepoint).unwrap().map(|file| file.unwrap().path());
    let run = files.filter(|path| path.extension().is_some_and(|it| it == "run")).max().unwrap();
    let mut bytes = fs::read(&run).unwrap();
    bytes[20] ^= 1;
    fs::write(&run, bytes).unwrap();
    inspect(&first.savepoint, "--dump").fails_with(&[run.file_name().unwrap().to_str().unwrap(), "damaged"]);
}
