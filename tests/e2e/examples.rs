//! Runs the same example in each language, and compares its output with what it should be.

use std::collections::BTreeMap;
use std::path::Path;

use tempfile::TempDir;

use crate::support::{Running, part_lines, run};

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Rust,
    Python,
    TypeScript,
}

impl Language {
    /// The example's folder, relative to the root of the repository.
    pub fn example(self, name: &str) -> String {
        match self {
            Self::Rust => format!("examples/{name}"),
            Self::Python => format!("examples/python/{name}"),
            Self::TypeScript => format!("examples/ts/{name}"),
        }
    }
}

/// Makes each function of a [`Language`] a test in the modules `rust`, `python` and `typescript`.
macro_rules! in_every_language {
    ($($test:ident),*) => {
        in_every_language!(@module rust, Rust, $($test),*);
        in_every_language!(@module python, Python, $($test),*);
        in_every_language!(@module typescript, TypeScript, $($test),*);
    };
    (@module $module:ident, $language:ident, $($test:ident),*) => {
        mod $module {
            $(#[test]
            fn $test() {
                super::$test($crate::examples::Language::$language);
            })*
        }
    };
}
pub(crate) use in_every_language;

/// What a finished job wrote.
pub struct Written(TempDir);

impl Written {
    /// The sorted lines in a folder under `--output`, or with `""` in that folder itself.
    pub fn lines(&self, folder: &str) -> Vec<String> {
        part_lines(self.0.path().join("output").join(folder))
    }
}

/// `options` are Tidemill's and `args` the job's, both parted by spaces. The error is what a failed run printed.
pub fn run_example(language: Language, name: &str, options: &str, input: &Path, args: &str) -> Result<Written, String> {
    let folder = tempfile::tempdir().unwrap();
    let mut command = run(&options.split_whitespace().collect::<Vec<_>>(), &language.example(name));
    command.arg("--input").arg(input).arg("--output").arg(folder.path().join("output")).args(args.split_whitespace());
    let ran = command.fed(b"");
    if ran.code == Some(0) { Ok(Written(folder)) } else { Err(ran.stderr) }
}

/// Describes the first few lines that one side has more often than the other.
pub fn difference(expected: &[String], actual: &[String]) -> Option<String> {
    let mut surplus: BTreeMap<&str, i64> = BTreeMap::new();
    for (lines, sign) in [(expected, -1), (actual, 1)] {
        lines.iter().for_each(|line| *surplus.entry(line).or_default() += sign);
    }
    surplus.retain(|_, count| *count != 0);
    let shown: Vec<String> = surplus.iter().take(10).map(|(line, count)| format!("  {count:+} {line}")).collect();
    (!shown.is_empty()).then(|| {
        format!(
            "{} lines differ, of {} expected (- missing, + surplus):\n{}",
            surplus.len(),
            expected.len(),
            shown.join("\n")
        )
    })
}

#[track_caller]
pub fn assert_same(expected: &[String], actual: &[String], what: &str) {
    if let Some(problem) = difference(expected, actual) {
        panic!("{what}: {problem}");
    }
}

#[test]
fn a_difference_counts_repeats_and_ignores_order() {
    let lines = |text: &str| text.split(' ').map(str::to_owned).collect::<Vec<_>>();
    assert_eq!(difference(&lines("a b a"), &lines("b a a")), None);
    assert!(difference(&lines("a b a"), &lines("a b c")).unwrap().ends_with("  -1 a\n  +1 c"));
}
