//! Restores savepoints into changed jobs.

use std::path::Path;

use crate::examples::{Language, assert_same, in_every_language};
use crate::stateful::{Job, ROCKSDB, inspect, joined, listing, scenario};
use crate::support::{Running, sorted_lines};

in_every_language!(
    state_follows_ids_into_a_changed_job,
    fields_can_be_added_removed_widened_and_renamed,
    what_cannot_be_restored_is_refused_by_name,
    made_up_ids_last_until_a_name_changes
);

/// Where the first version is stopped: in the middle of the window from 0 to 40.
const STOP: i64 = 20;

/// What the `upgrade` scenario prints, given how it shows the record of each number.
fn model(show: impl Fn(i64) -> String) -> Vec<String> {
    let mut lines = Vec::new();
    for key in 0..3 {
        let within = |start: i64, end: i64| (start..end).filter(move |number| number % 3 == key);
        lines.push(format!("count {key} 20"));
        lines.push(format!("value {key} {}", show(key)));
        lines.push(format!("list {key} {}", joined(within(0, 60).map(&show))));
        lines.push(format!("map {key} {}", joined(within(0, 60).map(|it| format!("{it}={}", show(it))))));
        for (start, end) in [(0, 40), (40, 60)] {
            lines.push(format!("aggregate {key} {}", show(within(start, end).next().unwrap())));
            lines.push(format!("rows {key} {}", joined(within(start, end).map(&show))));
        }
    }
    lines
}

fn first_version() -> Vec<String> {
    model(|number| format!("{number}:old{number}"))
}

fn changed(job: &Job, changes: &str) -> Job {
    changes.split_whitespace().fold(job.clone(), |job, change| job.args("--change").args(change))
}

#[track_caller]
fn assert_refused(job: &Job, savepoint: &Path, phrases: &[&str]) {
    for verb in ["plan", "run"] {
        let ran = job.from(savepoint).args("--pause-at 0").command(verb).fails_with(phrases);
        assert!(!ran.stderr.contains("paused"), "the job ran: {}", ran.stderr);
    }
}

fn state_follows_ids_into_a_changed_job(language: Language) {
    let job = scenario(language, "upgrade");
    let first = job.options("-p 2").stop_at(STOP);
    assert!(!first.stderr.contains("no id"), "{}", first.stderr);

    let grown = changed(&job, "added new-count").options("-p 1 -D pipeline.operator-chaining.enabled=false");
    let grown = grown.from(&first.savepoint);
    let (plan, ran) = (grown.command("plan").succeeds(), grown.command("run").succeeds());
    let note = "operator 'new-count' is new";
    assert!(ran.stderr.contains(note) && (plan.stdout + &plan.stderr).contains(note), "{}", ran.stderr);
    let new = ["new-count 0 13", "new-count 1 13", "new-count 2 14"].map(str::to_owned);
    assert_same(&[&first_version()[..], &new].concat(), &sorted_lines(&ran.stdout), "with more operators");

    let shrunk = changed(&job, "no-count no-map").options("-p 2 -n").from(&first.savepoint).command("run").succeeds();
    assert!(shrunk.stderr.contains("'by-time', so that state is dropped"), "{}", shrunk.stderr);
    let mut expected = first_version();
    expected.retain(|line| !line.starts_with("count") && !line.starts_with("map"));
    assert_same(&expected, &sorted_lines(&shrunk.stdout), "with less state");
}

fn fields_can_be_added_removed_widened_and_renamed(language: Language) {
    let expected = model(|it| if it < STOP { format!("{it}:old{it}:7") } else { format!("{}:new{it}:1", it << 32) });
    let job = scenario(language, "upgrade");
    let first = job.options("-p 1").stop_at(STOP);
    let upgraded = changed(&job, "fields");
    assert_same(&expected, &upgraded.options("-p 2").from(&first.savepoint).finish(), "in the second version");

    // The next savepoint holds values of both versions.
    let second = upgraded.options("-p 1").options(ROCKSDB).from(&first.savepoint).stop_at(30);
    let rest = upgraded.options("-p 1").options(ROCKSDB).from(&second.savepoint).finish();
    assert_same(&expected, &rest, "after another stop");
    let dumped = inspect(&second.savepoint, "--dump --operator rows").succeeds().stdout;
    assert!(dumped.contains(r#""label":"old19""#) && dumped.contains(r#""name":"new20""#), "{dumped}");
    assert_refused(&changed(&job, "unaliased"), &second.savepoint, &["an earlier version", "'name'", "alias"]);
}

fn what_cannot_be_restored_is_refused_by_name(language: Language) {
    let job = scenario(language, "upgrade").options("-p 1");
    let first = job.stop_at(STOP);
    let sizes = ["the state 'first'", "the state 'all'", "the state 'by-time'"];
    let retyped = changed(&job, "retyped").options("-n").from(&first.savepoint).command("plan").fed(b"").stderr;
    assert!(sizes.iter().any(|state| retyped.contains(&format!("'keep': the field 'size' of {state}"))), "{retyped}");
    let refusals: [(_, &[_]); 4] = [
        ("retyped", &["'earliest': the field 'size' of its aggregate", "'rows': the field 'size' of its row"]),
        ("unaliased", &["'keep': the field 'name'", "is new", "alias"]),
        ("text-key window", &["'count': its key was int", "is now string", "'rows': its windows were"]),
        ("no-count no-map", &["'count' is not in the job", "'keep' no longer has the state 'by-time'", "-n"]),
    ];
    for (changes, phrases) in refusals {
        assert_refused(&changed(&job, changes), &first.savepoint, phrases);
    }
    assert_same(&first_version(), &job.from(&first.savepoint).finish(), "after the refusals");
}

fn made_up_ids_last_until_a_name_changes(language: Language) {
    let job = changed(&scenario(language, "upgrade"), "no-ids");
    let first = job.options("-p 2").stop_at(STOP);
    let warning = first.stderr.lines().find(|line| line.contains("no id")).expect(&first.stderr);
    assert!(first.stderr.contains("'keep'") && !warning.contains("numbers"), "{}", first.stderr);

    let listed = listing(&first.savepoint);
    let keep = listed["operators"].as_array().unwrap().iter().find(|it| it["name"] == "keep").unwrap();
    let id = keep["id"].as_str().unwrap();
    assert_refused(&changed(&job, "renamed"), &first.savepoint, &[&format!("'{id}' is not in the job")]);
    let rest = changed(&job, "added").options("-p 1").from(&first.savepoint).finish();
    assert_same(&first_version(), &rest, "with a new map");
}
