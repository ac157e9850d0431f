//! examples/semantics agrees with a brute-force model on seeded random cases.

mod random;
mod rules;

use std::fmt::Write;
use std::ops::Range;
use std::{env, fs};

use crate::conformance;
use crate::examples::{Language, difference, in_every_language, run_example};
use crate::support::root;
use rules::Row;

const HEADER: &str = "stream,key,ts,value\n";

macro_rules! scenarios {
    ($($test:ident),*) => {
        $(fn $test(language: Language) {
            agrees_with_the_model(language, &stringify!($test).replace('_', "-"));
        })*
        pub const SCENARIOS: &[&str] = &[$(stringify!($test)),*];
        in_every_language!($($test,)* refuses_invalid_arguments);
    };
}

scenarios!(tumbling, sliding, session, two_stage, count, running, timeout, interval_join, window_join, co_process);

#[test]
fn the_model_gives_flinks_answers() {
    for case in conformance::cases() {
        let rows = parse(&fs::read_to_string(case.folder.join("input.csv")).unwrap());
        if let Some(problem) = difference(&case.expected, &rules::expected(&case.args, &rows)) {
            panic!("{}: {problem}", case.folder.display());
        }
    }
}

fn agrees_with_the_model(language: Language, scenario: &str) {
    let mut lines_compared = 0;
    for seed in seeds(language) {
        let case = random::case(scenario, seed);
        let folder = tempfile::tempdir().unwrap();
        let input = folder.path().join("input.csv");
        fs::write(&input, render(&case.rows)).unwrap();
        let expected = rules::expected(&case.args, &case.rows);
        lines_compared += expected.len();

        let options = format!("-p {} -D execution.batch-size={}", case.parallelism, case.batch_size);
        let run = run_example(language, "semantics", &options, &input, &case.args);
        if let Some(problem) = run.map_or_else(Some, |run| difference(&expected, &run.lines(""))) {
            let kept = folder.keep().join("expected.txt");
            fs::write(&kept, expected.join("\n") + "\n").unwrap();
            panic!(
                "seed {seed}: {problem}\ntidemill run {options} {} --input {} {}\nshould print {}",
                language.example("semantics"),
                input.display(),
                case.args,
                kept.display()
            );
        }
    }
    assert!(lines_compared > 0, "these seeds test nothing");
}

/// The input, the arguments without `--windows` and the sorted output of a case with thousands of rows.
pub fn large_case(scenario: &str, seed: u64) -> (String, String, Vec<String>) {
    let large = (seed * 100..).map(|seed| random::case(scenario, seed)).filter(|case| case.rows.len() > 1000);
    let mut solved = large.map(|case| (rules::expected(&case.args, &case.rows), case));
    let (expected, case) = solved.find(|(expected, _)| expected.len() > 100).unwrap();
    (render(&case.rows), case.args.split("--windows").next().unwrap().to_owned(), expected)
}

fn seeds(language: Language) -> Range<u64> {
    match env::var("TIDEMILL_SEEDS") {
        Ok(range) => {
            let (start, end) = range.split_once("..").expect("TIDEMILL_SEEDS should look like 100..900");
            start.parse().unwrap()..end.parse().unwrap()
        }
        Err(_) if language == Language::Rust => 0..40,
        Err(_) => 0..10,
    }
}

fn refuses_invalid_arguments(language: Language) {
    let input = root().join("tests/conformance/cases/tumbling-boundaries/input.csv");
    for (args, cause) in [
        ("--scenario tumbling --size 0", "size"),
        ("--scenario tumbling --size 10 --lag -1", "lag"),
        ("--scenario tumbling --size 10 --lateness -1", "lateness"),
        ("--scenario sliding --size 10 --slide 0", "slide"),
        ("--scenario session --gap 0", "gap"),
        ("--scenario count --size 0", "size"),
        ("--scenario window-join --size 0", "size"),
        ("--scenario interval-join --lower 3 --upper 2", "lower"),
        ("--scenario nonsense", "nonsense"),
    ] {
        let Err(error) = run_example(language, "semantics", "", &input, args) else { panic!("{args} was accepted") };
        assert!(error.contains(cause), "the error for {args} does not mention {cause}: {error}");
    }
}

fn parse(csv: &str) -> Vec<Row> {
    let rows = csv.strip_prefix(HEADER).unwrap().lines().map(|line| {
        let [stream, key, ts, value] = line.split(',').collect::<Vec<_>>().try_into().unwrap();
        Row { stream: stream.parse().unwrap(), key: key.into(), ts: ts.parse().unwrap(), value: value.parse().unwrap() }
    });
    rows.collect()
}

fn render(rows: &[Row]) -> String {
    let mut csv = HEADER.to_owned();
    for Row { stream, key, ts, value } in rows {
        writeln!(csv, "{stream},{key},{ts},{value}").unwrap();
    }
    csv
}
