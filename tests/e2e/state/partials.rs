//! A busy combiner keeps its partial aggregates through a checkpoint, which holds a copy of them.

use std::collections::BTreeMap;

use crate::examples::{Language, assert_same};
use crate::stateful::{HASHMAP, Job, ROCKSDB, entries, inspect, listing, scenario};
use crate::support::Running;

pub const COUNT: i64 = 120_000;

fn counts() -> Job {
    scenario(Language::Rust, "counts").args(&format!("--count {COUNT} --splits 2"))
}

pub fn expected() -> Vec<String> {
    let mut counts = BTreeMap::<String, u64>::new();
    for number in 0..COUNT {
        let (key, start) = (number / 2 % 3000, number - number % 50_000);
        *counts.entry(format!("{key} from {start}")).or_default() += 1;
        *counts.entry(format!("{key} in all")).or_default() += 1;
    }
    let mut lines: Vec<_> = counts.iter().map(|(what, count)| format!("{what}: {count}")).collect();
    lines.sort();
    lines
}

#[test]
fn each_counts_once_at_any_parallelism_on_either_backend() {
    let mut stop = counts().options("-p 2").pause_at(20_000, 2).stop("");
    assert_eq!(entries(&listing(&stop.savepoint), "partial"), 2 * 2 * 3000);
    let dump = inspect(&stop.savepoint, "--dump --operator in-all").succeeds().stdout;
    let count = |line: &str| serde_json::from_str::<serde_json::Value>(line).unwrap()["value"].as_i64().unwrap();
    assert_eq!(dump.lines().map(count).sum::<i64>(), 20_000);

    // Each later snapshot has both aggregates and partials for a key, and the first has a window fire in between.
    let mut printed = stop.printed.clone();
    for (options, pause) in [
        (format!("-p 3 {ROCKSDB}"), 70_000),
        (format!("-p 1 {HASHMAP} -D pipeline.max-parallelism=7"), 90_000),
        (format!("-p 1 {ROCKSDB}"), 99_000),
    ] {
        stop = counts().options(&options).from(&stop.savepoint).pause_at(pause, 2).stop("");
        let listing = listing(&stop.savepoint);
        assert!(entries(&listing, "partial") >= 3000 && entries(&listing, "aggregate") >= 3000, "{listing}");
        printed.extend(stop.printed.clone());
    }
    printed.extend(counts().options("-p 2 -D pipeline.combiner.enabled=false").from(&stop.savepoint).finish());
    printed.sort();
    assert_same(&expected(), &printed, "the counts");
}

#[test]
fn a_combiner_that_has_fallen_quiet_is_emptied_so_that_it_is_not_uploaded_again_and_again() {
    let mut live = counts().options("-p 2").pause_at(20_000, 2);
    let held = [live.checkpoint(), live.checkpoint()].map(|it| ["partial", "aggregate"].map(|kind| entries(&it, kind)));
    assert_eq!(held, [[12_000, 0], [0, 6000]]);
}
