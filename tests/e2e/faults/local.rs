//! Each fault at each call that a job makes to its checkpoint and output folders, from its start to its end.

use std::collections::BTreeSet;

use super::shim::{self, Call, Tally};
use crate::examples::assert_same;
use crate::recovery::{Site, was_killed};
use crate::support::Running;

/// The first checkpoint makes the folders, the second removes the first, and the third is the final one.
const JOB: Tally = Tally { rounds: 3 };
const RESTARTING: &str = "-p 1 -Drestart-strategy.type=fixed-delay -Drestart-strategy.fixed-delay.attempts=1 \
                          -Drestart-strategy.fixed-delay.delay=1ms";
const CHANGES: &[&str] = &["mkdir", "create", "write", "rename", "link", "unlink", "rmdir"];

#[test]
fn a_kill_after_each_change() {
    walk("kill-after", CHANGES);
}

/// Other threads may be at any point then.
#[test]
fn a_kill_before_each_file_gets_its_name_or_goes() {
    walk("kill-before", &["rename", "link", "unlink"]);
}

#[test]
fn a_kill_within_each_write() {
    walk("torn", &["write"]);
}

#[test]
fn a_disk_that_fills_up() {
    walk("full", &["mkdir", "create", "write"]);
}

#[test]
fn a_disk_that_is_full_for_a_moment() {
    walk("full-once", &["mkdir", "create", "write"]);
}

#[test]
fn an_io_error() {
    walk("io-error", &["sync", "rename", "link", "unlink"]);
}

#[test]
fn a_short_write() {
    walk("short", &["write"]);
}

#[test]
fn a_write_that_silently_truncates() {
    walk("truncated", &["write"]);
}

#[test]
fn a_success_that_is_reported_as_failure() {
    walk("denied", &["write", "rename", "link", "unlink"]);
}

/// Makes every call of these kinds go wrong, each in a run of its own.
fn walk(fault: &str, kinds: &[&str]) {
    let mut site = Site::new();
    JOB.resume_under_shim(&site, RESTARTING).succeeds();
    site.assert_finished(&JOB.expected(), "without a fault");
    let calls = shim::log(&site).calls;
    let steps: BTreeSet<String> = calls.iter().filter(|call| kinds.contains(&&*call.kind)).map(step).collect();

    let mut struck = Vec::new();
    for step in steps {
        // A busy machine adds checkpoints, so the number of calls is only known once they have run out.
        let times = (1..=20).take_while(|&nth| strikes(fault, &step, nth)).count();
        struck.push((step, times));
    }
    println!("{fault} struck {} times", struck.iter().map(|(_, times)| times).sum::<usize>());
    for file in [".run", "_metadata", "part-"] {
        let times: usize = struck.iter().filter(|(step, _)| step.contains(file)).map(|(_, times)| times).sum();
        assert!(times as u64 >= JOB.rounds, "{fault} struck {file} only {times} times: {struck:?}");
    }
}

/// A pattern that matches the same call in any run: the parts of its path that vary are wildcards.
fn step(call: &Call) -> String {
    let mut pattern = format!("{}\t", call.kind);
    for word in call.path.to_str().unwrap().split_inclusive(|c: char| !c.is_ascii_alphanumeric()) {
        let stem = word.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        let varies = stem.contains(|c: char| c.is_ascii_digit());
        pattern += &if varies { format!("+([[:alnum:]]){}", &word[stem.len()..]) } else { word.into() };
    }
    pattern
}

/// Returns false if the job did not make the call that often.
fn strikes(fault: &str, step: &str, nth: usize) -> bool {
    let (mut site, expected) = (Site::new(), JOB.expected());
    let mut command = JOB.resume_under_shim(&site, RESTARTING);
    let mut process = site.start(command.env("FAULT", fault).env("FAULT_STEP", step).env("FAULT_NTH", nth.to_string()));
    process.runs_until(|_| (site.consume(), false).1);
    let (status, stderr, log) = (process.end(), process.stderr(), shim::log(&site));
    let what = format!("{fault} at call {nth} of {step:?}, which gave {status}:\n{stderr}");
    site.assert_published_within(&expected, &what);
    if status.success() {
        assert_same(&expected, &site.published_lines(), &what);
    }
    let Some(fired_at) = log.fired_at else {
        assert!(status.success(), "{what}");
        return false;
    };

    let names_a_file = stderr.contains(site.durable().to_str().unwrap());
    match fault {
        "kill-before" | "kill-after" | "torn" => assert!(was_killed(status), "{what}"),
        "short" => assert!(status.success() && !stderr.contains("estart"), "{what}"),
        "full" => assert!(status.success() || status.code() == Some(1) && stderr.contains("os error 28"), "{what}"),
        _ => assert!(status.success() || status.code() == Some(1) && names_a_file, "{what}"),
    }

    // Even a job that has finished must be able to go on from its last checkpoint, and publish nothing again.
    let resumed = JOB.resume(&site, "-p 2 -Drestart-strategy.type=none").fed(b"");
    let what = format!("{what}\nand then:\n{}", resumed.stderr);
    if resumed.code == Some(0) {
        site.assert_finished(&expected, &what);
    } else {
        let damaged = log.calls[fired_at].path.file_name().unwrap().to_str().unwrap().split('#').next().unwrap();
        assert!(fault == "truncated" && resumed.code == Some(1) && resumed.stderr.contains(damaged), "{what}");
        site.assert_published_within(&expected, &what);
    }
    true
}
