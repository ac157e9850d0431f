//! The departures example on real flights, and wordcount.

mod wordcount;

use std::fs::File;
use std::io::read_to_string;
use std::path::PathBuf;

use flate2::read::GzDecoder;

use crate::examples::{Language, assert_same, in_every_language, run_example};
use crate::support::{Running, root, sorted_lines, tidemill};

in_every_language!(the_year_equals_flinks, the_default_run_prints_the_week);

pub fn data(name: &str) -> PathBuf {
    root().join("tests/data").join(name)
}

fn unzipped(name: &str) -> String {
    read_to_string(GzDecoder::new(File::open(data(name)).unwrap())).unwrap()
}

pub fn flinks_hours() -> Vec<String> {
    sorted_lines(&unzipped("departures-2013.hourly.csv.gz"))
}

/// The rows whose hour had ended 60 minutes before the latest row ahead of them.
pub fn late_rows() -> Vec<String> {
    let mut late = Vec::new();
    let mut highest = 0;
    for row in unzipped("departures-2013.csv.gz").lines().skip(1) {
        let [scheduled, _, _, origin, _, delay, _] = row.split(',').collect::<Vec<_>>().try_into().unwrap();
        let minute = scheduled.parse::<jiff::Timestamp>().unwrap().as_second() / 60;
        if (minute / 60 + 1) * 60 <= highest - 60 {
            late.push(format!("{origin},{scheduled},{delay}"));
        }
        highest = highest.max(minute);
    }
    late.sort();
    late
}

fn the_year_equals_flinks(language: Language) {
    let (hourly, late) = (flinks_hours(), late_rows());
    assert_eq!((hourly.len(), late.len()), (19_481, 16_169));
    let settings = match language {
        Language::Rust => [1, 2, 3, 5].into_iter().flat_map(|n| [(n, true), (n, false)]).collect(),
        _ => vec![(1, false), (3, true)],
    };
    for (parallelism, combiner) in settings {
        let options = format!("-p {parallelism} -D pipeline.combiner.enabled={combiner}");
        let run = run_example(language, "departures", &options, &data("departures-2013.csv.gz"), "").unwrap();
        assert_same(&hourly, &run.lines("hourly"), &options);
        assert_same(&late, &run.lines("late"), &options);
    }
}

fn the_default_run_prints_the_week(language: Language) {
    let printed = sorted_lines(&tidemill().arg("run").arg(language.example("departures")).succeeds().stdout);
    // The week's file ends within a day, whose hours may lack flights that the year has.
    let is_whole_day = |line: &String| (1..=6).any(|day| line.contains(&format!(",2013-01-0{day}T")));
    let is_hour = |line: &String| line.split(',').count() == 6;
    let hours: Vec<String> = printed.into_iter().filter(is_hour).filter(is_whole_day).collect();
    assert_same(&flinks_hours().into_iter().filter(is_whole_day).collect::<Vec<_>>(), &hours, "the week");
}
