//! A job that is killed again and again, and resumed with other settings each time, publishes exactly its output.
//!
//! `TIDEMILL_CRASH_SEED` chooses other cases, settings and delays.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use fastrand::Rng;

use crate::departures::{data, flinks_hours, late_rows};
use crate::examples::{Language, run_example};
use crate::model::{SCENARIOS, large_case};
use crate::recovery::{Site, parts};

const INTERVAL_MILLIS: u64 = 20;
/// How long a whole input takes while it is throttled.
const INPUT_SECONDS: f64 = 1.2;
const BACKENDS: [&str; 2] = ["hashmap", "rocksdb"];
const SMALL_SLOT_MIB: usize = 12;

fn seed() -> u64 {
    env::var("TIDEMILL_CRASH_SEED").map_or(0, |seed| seed.parse().unwrap())
}

#[test]
fn every_scenario_survives_in_rust() {
    let mut kills = Vec::new();
    for (number, scenario) in (0..).zip(SCENARIOS) {
        let scenario = &*scenario.replace('_', "-");
        let has_forms = matches!(scenario, "tumbling" | "sliding" | "session" | "two-stage" | "count");
        for (variant, form) in (0..).zip(["aggregate", "rows", "any-order"]).take(if has_forms { 3 } else { 1 }) {
            kills.extend(scenario_survives(Language::Rust, scenario, form, 100 * seed() + 3 * number + variant, 6));
        }
    }
    assert_mid_run(&kills, 100);
}

#[test]
fn scenarios_survive_in_python() {
    some_scenarios_survive(Language::Python);
}

#[test]
fn scenarios_survive_in_typescript() {
    some_scenarios_survive(Language::TypeScript);
}

fn some_scenarios_survive(language: Language) {
    let cases = [("session", "aggregate"), ("two-stage", "any-order"), ("timeout", "rows"), ("co-process", "rows")];
    let kills = (100 * seed()..).zip(cases).flat_map(|(seed, it)| scenario_survives(language, it.0, it.1, seed, 3));
    assert_mid_run(&kills.collect::<Vec<_>>(), 10);
}

fn scenario_survives(language: Language, scenario: &str, form: &str, seed: u64, kills: usize) -> Vec<Kill> {
    let (site, (csv, args, expected)) = (Site::new(), large_case(scenario, seed));
    let (input, rows) = write_input(&site, &csv);
    let job = Job { path: language.example("semantics"), input, rows, args: format!("{args} --windows {form}") };
    job.survives(site, &expected, seed, kills, |_| if language == Language::Rust { 64 } else { 256 })
}

#[test]
fn the_departures_year_survives() {
    let (hourly, late) = (flinks_hours(), late_rows());
    assert_eq!(late.len(), 16_169);
    let expected = [("hourly", hourly), ("late", late)].into_iter();
    let expected = expected.flat_map(|(folder, lines)| lines.into_iter().map(move |line| format!("{folder}/{line}")));
    let (expected, input) = (Vec::from_iter(expected), data("departures-2013.csv.gz"));
    let job = Job { path: Language::Rust.example("departures"), input, rows: 336_776, args: String::new() };
    let kills = (0..2).flat_map(|round| job.survives(Site::new(), &expected, 100 * seed() + round, 7, |_| 64));
    assert_mid_run(&kills.collect::<Vec<_>>(), 12);
}

/// Cells, timers, tallies and rows are evicted and spilled, since they cannot all be in the slot.
#[test]
fn state_larger_than_its_slot_survives() {
    const ROWS: i64 = 150_000;
    let (mut csv, mut rng, mut kills) = ("stream,key,ts,value\n".to_owned(), Rng::with_seed(seed()), Vec::new());
    for ts in 0..ROWS {
        let (stream, key) = (if rng.bool() { 'a' } else { 'b' }, rng.u32(..100_000));
        writeln!(csv, "{stream},key-{key},{},{}", ts - rng.i64(0..1000), rng.i8(..)).unwrap();
    }
    for (seed, args) in (100 * seed()..).zip([
        "--scenario timeout --timeout 100000 --lag 500",
        "--scenario session --gap 100000 --lag 500",
        "--scenario count --size 3 --slide 2 --windows rows",
        "--scenario interval-join --lower -90000 --upper 90000 --lag 1000",
    ]) {
        let site = Site::new();
        let (input, rows) = write_input(&site, &csv);
        let undisturbed = |options: &str| run_example(Language::Rust, "semantics", options, &input, args);
        let refusal = undisturbed(&format!("-p 1 -Dtaskmanager.memory.managed.size={SMALL_SLOT_MIB}mb"));
        assert!(refusal.is_err_and(|error| error.contains("rocksdb")), "{args} fits in a small slot");
        let expected = undisturbed("-p 2").unwrap().lines("");

        let job = Job { path: Language::Rust.example("semantics"), input, rows, args: args.into() };
        let slot_mib = |backend: &str| if backend == "rocksdb" { SMALL_SLOT_MIB } else { 256 };
        kills.extend(job.survives(site, &expected, seed, 5, slot_mib));
    }
    assert_mid_run(&kills, 16);
}

fn write_input(site: &Site, csv: &str) -> (PathBuf, usize) {
    fs::write(site.path("input.csv"), csv).unwrap();
    (site.path("input.csv"), csv.lines().count() - 1)
}

pub struct Job {
    pub path: String,
    pub input: PathBuf,
    pub rows: usize,
    pub args: String,
}

/// Of a process that was alive.
pub struct Kill {
    backend: &'static str,
    /// Whether it had taken a checkpoint of its own, and the latest had input still to read.
    mid_run: bool,
    after_output: bool,
}

impl Job {
    pub fn survives(
        &self,
        mut site: Site,
        expected: &[String],
        seed: u64,
        planned_kills: usize,
        slot_mib: impl Fn(&str) -> usize,
    ) -> Vec<Kill> {
        assert!(!expected.is_empty(), "{} tests nothing", self.args);
        let (rng, mut kills, mut story) = (&mut Rng::with_seed(seed), Vec::new(), format!("seed {seed}"));
        let first_backend = rng.usize(..2);
        for life in 0.. {
            // Two lives on each backend in turn, so that each resumes from both.
            let backend = BACKENDS[(first_backend + life / 2) % 2];
            let mut command = self.command(&site, rng, backend, slot_mib(backend));
            // The last kill comes at full speed, where it may meet the end of the input.
            if life < planned_kills {
                command.arg("--rate").arg((self.rows as f64 / INPUT_SECONDS).to_string());
            }
            write!(story, "\n{command:?}").unwrap();

            let (resumed_from, mut process) = (site.latest_checkpoint(), site.start(&mut command));
            // With no checkpoint to wait for, the kill falls in the start or the restore.
            let awaited = if life > planned_kills { u64::MAX } else { rng.choice([0, 1, 1, 2, 2, 3, 4, 5]).unwrap() };
            let is_alive = process.runs_until(|_| {
                site.consume();
                site.latest_checkpoint().saturating_sub(resumed_from) >= awaited
            });
            thread::sleep(Duration::from_micros(rng.u64(..2000 * INTERVAL_MILLIS)));
            if !(is_alive && process.kill()) {
                assert!(process.end().success(), "{story}\n{}", process.stderr());
                break;
            }
            site.assert_published_within(expected, &story);
            let latest = site.metadata_files().pop_last();
            let mid_run = latest.is_some_and(|(number, metadata)| number > resumed_from && has_input_ahead(&metadata));
            kills.push(Kill { backend, mid_run, after_output: !site.published_lines().is_empty() });
        }
        site.assert_finished(expected, &story);
        kills
    }

    fn command(&self, site: &Site, rng: &mut Rng, backend: &str, slot_mib: usize) -> Command {
        let parallelism = rng.usize(1..=4);
        let batch_size = rng.choice(if self.rows > 10_000 { [64, 100, 1024, 1024] } else { [1, 7, 64, 1024] }).unwrap();
        let options = format!(
            "-p {parallelism} -Dstate.backend.type={backend} -Dexecution.batch-size={batch_size} \
             -Dtaskmanager.memory.managed.size={}mb -Dexecution.checkpointing.interval={INTERVAL_MILLIS}ms \
             -Drestart-strategy.type=none",
            parallelism * slot_mib
        );
        let mut command = site.resume(&options, &self.path);
        command.arg("--input").arg(&self.input).args(self.args.split_whitespace());
        command
    }
}

fn has_input_ahead(metadata: &Path) -> bool {
    parts(metadata).iter().any(|part| part.get("splits").is_some())
}

#[track_caller]
pub fn assert_mid_run(kills: &[Kill], at_least: usize) {
    let mid_run = |backend| kills.iter().filter(|kill| kill.mid_run && kill.backend == backend).count();
    let (mid_run, after_output) = (BACKENDS.map(mid_run), kills.iter().filter(|kill| kill.after_output).count());
    let tally = format!("{} kills, {mid_run:?} mid-run on {BACKENDS:?}, {after_output} after some output", kills.len());
    println!("{tally}");
    assert!(kills.len() >= at_least && mid_run.iter().sum::<usize>() * 2 > kills.len(), "{tally}");
    assert!(mid_run.iter().all(|&count| count * 8 >= kills.len()) && after_output * 4 >= kills.len(), "{tally}");
}
