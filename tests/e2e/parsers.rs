//! Runs the checks of the fuzz targets on seeded mutations of good inputs.

#[path = "../../fuzz/src/lib.rs"]
mod checks;

use std::fs;
use std::panic::catch_unwind;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::root;

/// Both accepted and refused mutants must be common, or the check has seen little.
fn try_mutants(count: u64, check: fn(&[u8]) -> bool, good: &[Vec<u8>], mutate: fn(&mut Rng, &[u8]) -> Vec<u8>) {
    assert!(!good.is_empty() && good.iter().all(|input| check(input)));
    let accepted = (0..count).filter(|&seed| {
        let mut random = Rng::with_seed(seed);
        let mut input = random.choice(good).unwrap().clone();
        (0..random.usize(1..4)).for_each(|_| input = mutate(&mut random, &input));
        catch_unwind(|| check(&input)).unwrap_or_else(|_| panic!("seed {seed}: {}", input.escape_ascii()))
    });
    let accepted = accepted.count() as u64;
    assert!((count / 50..count - count / 50).contains(&accepted), "{accepted} of {count} were accepted");
}

fn change_bytes(random: &mut Rng, input: &[u8]) -> Vec<u8> {
    let (before, after) = input.split_at(random.usize(..=input.len()));
    let length = random.choice([0, 1, 8, input.len() as u32, u32::MAX / 2, u32::MAX]).unwrap().to_le_bytes();
    let (new, dropped): (&[u8], usize) = match random.u8(..6) {
        0 => (&[], after.len()),
        1 => (&[], 1),
        2 => (&length, 4),
        3 => (&[random.u8(..)], 1),
        // A byte from nearby is more likely to be in its place.
        _ => (&[after.get(random.usize(..3)).copied().unwrap_or(0)], 1),
    };
    [before, new, &after[dropped.min(after.len())..]].concat()
}

/// Keeps the syntax, so that the mutant gets past the JSON library to our own checks.
fn change_json(random: &mut Rng, input: &[u8]) -> Vec<u8> {
    let mut document: Value = serde_json::from_slice(input).unwrap();
    let mut place = &mut document;
    while random.u8(..12) > 0
        && (place.as_array().is_some_and(|it| !it.is_empty()) || place.as_object().is_some_and(|it| !it.is_empty()))
    {
        // The larger parts are chosen more often.
        let parts: Vec<&mut Value> = match place {
            Value::Array(items) => items.iter_mut().collect(),
            Value::Object(members) => members.values_mut().collect(),
            _ => unreachable!(),
        };
        place = parts.into_iter().max_by_key(|part| random.usize(..=part.to_string().len().min(40))).unwrap();
    }
    let numbers = [-1, 0, 1, 2, 3, 5, 7, 16, 255, 32_768, u32::MAX.into(), i64::MIN, i64::MAX];
    let words = ["", "forward", "hash", "rescale", "rebalance", "broadcast", "global", "json", "text", "map", "any"];
    match place {
        Value::Number(_) => *place = json!(random.choice(numbers)),
        Value::String(_) => *place = json!(random.choice(words)),
        Value::Array(items) if !items.is_empty() => match (random.bool(), random.usize(..items.len())) {
            (true, at) => items.push(items[at].clone()),
            (false, at) => _ = items.remove(at),
        },
        _ => *place = Value::Null,
    }
    document.to_string().into_bytes()
}

fn fixtures(suffix: &str) -> Vec<Vec<u8>> {
    let files = fs::read_dir(root().join("tests/fixtures/savepoints/rust")).unwrap().map(|file| file.unwrap().path());
    let mut files: Vec<_> = files.filter(|file| file.to_string_lossy().ends_with(suffix)).collect();
    files.sort();
    files.iter().map(|file| fs::read(file).unwrap()).collect()
}

#[test]
fn frames() {
    let mut frame = Vec::new();
    tidemill_frame::write(&mut frame, &[[1, 1, 4].map(u32::to_le_bytes).as_flattened(), b"abcd", &[7; 24]]);
    try_mutants(20_000, checks::frame, &[frame], change_bytes);
}

#[test]
fn plans() {
    let good = [fs::read(root().join("fuzz/seeds/plan/every-kind.json")).unwrap()];
    try_mutants(3000, checks::plan, &good, change_json);
    try_mutants(3000, checks::plan, &good, change_bytes);
}

#[test]
fn snapshot_metadata() {
    let file = fixtures("_metadata").remove(0);
    let json = [file.splitn(2, |&byte| byte == b'\n').nth(1).unwrap().to_vec()];
    try_mutants(300, checks::metadata, &json, change_json);
    try_mutants(1000, checks::metadata, &json, change_bytes);
}

#[test]
fn runs() {
    let files = fixtures(".run");
    let blocks = files.iter().map(|file| file[8..file.len() - 16].to_vec());
    try_mutants(20_000, checks::run, &blocks.chain(files.clone()).collect::<Vec<_>>(), change_bytes);
}
