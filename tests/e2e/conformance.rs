//! Every case in `tests/conformance/cases` gives Flink's answer.

use std::fs;
use std::path::PathBuf;

use crate::examples::{Language, difference, in_every_language, run_example};
use crate::support::{root, sorted_lines};

in_every_language!(gives_flinks_answers_at_parallelism_1, gives_flinks_answers_at_parallelism_3);

pub struct Case {
    pub folder: PathBuf,
    pub args: String,
    pub expected: Vec<String>,
}

pub fn cases() -> Vec<Case> {
    let folders = fs::read_dir(root().join("tests/conformance/cases")).unwrap();
    let cases: Vec<Case> = folders
        .map(|entry| {
            let folder = entry.unwrap().path();
            let read = |name| fs::read_to_string(folder.join(name)).unwrap();
            Case { args: read("args"), expected: sorted_lines(&read("expected.txt")), folder }
        })
        .collect();
    assert!(!cases.is_empty());
    cases
}

fn gives_flinks_answers_at_parallelism_1(language: Language) {
    check_every_case(language, "-p 1");
}

fn gives_flinks_answers_at_parallelism_3(language: Language) {
    check_every_case(language, "-p 3");
}

fn check_every_case(language: Language, options: &str) {
    let failures: Vec<String> = cases()
        .iter()
        .filter_map(|case| {
            let run = run_example(language, "semantics", options, &case.folder.join("input.csv"), &case.args);
            let problem = run.map_or_else(Some, |run| difference(&case.expected, &run.lines("")))?;
            Some(format!("{}: {problem}", case.folder.display()))
        })
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}
