//! examples/wordcount agrees with a plain count.

use std::collections::HashMap;
use std::fs;

use crate::examples::{Language, assert_same, run_example};

fn check(text: &str, settings: &[&str]) {
    let mut counts: HashMap<String, u64> = HashMap::new();
    for word in text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
        *counts.entry(word.to_ascii_lowercase()).or_default() += 1;
    }
    let mut expected: Vec<String> = counts.iter().map(|(word, count)| format!("{word},{count}")).collect();
    expected.sort();

    let folder = tempfile::tempdir().unwrap();
    let input = folder.path().join("text.txt");
    fs::write(&input, text).unwrap();
    for options in settings {
        let run = run_example(Language::Rust, "wordcount", options, &input, "").unwrap();
        assert_same(&expected, &run.lines(""), options);
    }
}

mod rust {
    use super::check;

    #[test]
    fn counts_runs_of_ascii_letters_and_digits() {
        let text = "To be, or NOT to_be: 2b||!2B\r\n\n  naïve 東京 \u{212a}elvin\t\"don't\"\nno newline at the end";
        check(text, &["-p 1", "-p 3", "-p 3 -D pipeline.combiner.enabled=false"]);
        check("", &["-p 2"]);
    }

    /// It also has more distinct words than a combiner holds.
    #[test]
    fn counts_a_file_that_is_read_in_parallel() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut text = String::new();
        while text.len() < 16 << 20 {
            let vocabulary = if rng.bool() { 100 } else { 1_000_000 };
            text += &format!("Word{}", rng.u32(..vocabulary));
            text += rng.choice([" ", " ", ", ", " — ", "\n", "\r\n"]).unwrap();
        }
        check(&text, &["-p 1", "-p 3", "-p 2 -D pipeline.combiner.enabled=false"]);
    }
}
