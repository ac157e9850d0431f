//! State that outgrows its slot.

use crate::examples::{Language, in_every_language};
use crate::stateful::{HASHMAP, ROCKSDB, listing, scenario};
use crate::support::Running;

in_every_language!(rows, list, values_and_aggregates);

/// `times` is how often the scenario counts each of its keys.
fn outgrows_its_slot(language: Language, shape: &str, times: i64) {
    // An interpreter takes its share of the slot in each of the two tasks.
    let (slot, state) = match language {
        Language::Rust => (24, 32),
        Language::Python => (128, 96),
        Language::TypeScript => (192, 160),
    };
    // Each of the 2 kB keys comes twice. Rows and list elements are kept both times, and a value holds its key again.
    let keys: i64 = (state << 20) / if shape == "timers" { 2000 } else { 4000 };
    let expected = [(times * keys * (keys - 1) / 2).to_string()];
    let job = scenario(language, "large").args(&format!("--shape {shape} --count {}", 2 * keys));
    let job = job.options(&format!("-p 1 -D taskmanager.memory.managed.size={slot}mb"));

    job.options(HASHMAP).command("run").fails_with(&["state.backend.type=rocksdb"]);
    let job = job.options(ROCKSDB);
    // With no checkpoints, the host keeps no journal. That is the same for every SDK.
    if language == Language::Rust {
        assert_eq!(job.finish(), expected);
    }
    let first = job.stop_at(2 * keys - 1000);
    assert!(listing(&first.savepoint)["bytes"].as_i64().unwrap() > (state << 20) * 7 / 8);
    assert_eq!(job.from(&first.savepoint).finish(), expected);
}

fn rows(language: Language) {
    outgrows_its_slot(language, "rows", 2);
}

fn list(language: Language) {
    outgrows_its_slot(language, "list", 2);
}

fn values_and_aggregates(language: Language) {
    outgrows_its_slot(language, "values", 1 + 2);
    outgrows_its_slot(language, "aggregates", 2);
}

// The host alone keeps timers and the bounds of sessions, so one SDK is enough.

#[test]
fn timers() {
    outgrows_its_slot(Language::Rust, "timers", 1);
}

#[test]
fn sessions() {
    outgrows_its_slot(Language::Rust, "sessions", 2);
}
