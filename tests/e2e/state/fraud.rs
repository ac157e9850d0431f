//! The fraud example, against a plain model.

use std::fs;

use jiff::Timestamp;

use crate::examples::{Language, assert_same, in_every_language};
use crate::stateful::{Job, ROCKSDB, entries, listing};
use crate::support::{Running, root};

in_every_language!(
    alerts_match_the_model,
    the_rules_survive_a_stop_and_a_rescale,
    no_checkpoint_falls_between_the_initial_rules
);

fn data(name: &str) -> String {
    fs::read_to_string(root().join("examples/fraud/data").join(name)).unwrap()
}

fn model(rules: &str) -> Vec<String> {
    fn table(text: &str) -> Vec<Vec<&str>> {
        text.lines().skip(1).map(|line| line.split(',').collect()).collect()
    }
    let number = |text: &str| text.parse::<i64>().unwrap();
    let second = |text: &str| text.parse::<Timestamp>().unwrap().as_second();
    let (payments, mut alerts) = (data("transactions.csv"), Vec::new());
    let payments = table(&payments);
    for rule in table(rules) {
        let [name, category, minutes, limit, _] = rule[..] else { panic!("{rule:?}") };
        let covered: Vec<_> = payments.iter().filter(|it| category.is_empty() || it[2] == category).collect();
        for (place, payment) in covered.iter().enumerate() {
            let (at, account) = (payment[0], payment[1]);
            let is_near = |it: &&&Vec<&str>| it[1] == account && second(at) - second(it[0]) < 60 * number(minutes);
            let earlier: Vec<_> = covered[..place].iter().filter(is_near).map(|it| number(it[3])).collect();
            let before: i64 = earlier.iter().sum();
            let after = before + number(payment[3]);
            if (before..after).contains(&number(limit)) {
                alerts.push(format!("{account},{at},{name},{},{after}", earlier.len() + 1));
            }
        }
        assert!(alerts.iter().any(|alert| alert.contains(name)), "the data never breaks the rule {name}");
    }
    alerts
}

fn alerts_match_the_model(language: Language) {
    assert_same(&model(&data("rules.csv")), &Job::at(&language.example("fraud")).finish(), "with no arguments");
}

fn the_rules_survive_a_stop_and_a_rescale(language: Language) {
    let (job, expected) = (Job::at(&language.example("fraud")), model(&data("rules.csv")));
    let mut live = job.options("-p 2").args("--rate 60").start();
    live.until("there is an alert", |live| live.printed().pop());
    let first = live.stop("");
    assert!(first.printed.len() < expected.len(), "the stop came too late");
    // The rules' source has finished, so only the state has them.
    assert_eq!(entries(&listing(&first.savepoint), "broadcast"), 2 * 4);
    for options in ["-p 1".to_owned(), format!("-p 3 {ROCKSDB}")] {
        let rest = job.options(&options).from(&first.savepoint).finish();
        assert_same(&expected, &[first.printed.clone(), rest].concat(), &options);
    }
}

fn no_checkpoint_falls_between_the_initial_rules(language: Language) {
    let rules = data("rules.csv");
    let (expected, (early, last)) = (model(&rules), rules.split_at(rules.find("big-day").unwrap()));
    let mut live = Job::at(&language.example("fraud")).options("-p 2").args("--rules /dev/stdin").start();
    live.feed(early);
    live.feed("big-day,,1,1,false\n");
    live.order("checkpoint").fails_with(&["waiting for its broadcast input"]);
    assert_same(&[], &live.printed(), "before the last rule");

    // It replaces the rule of its name, and lets the transactions in though the rules have not ended.
    live.feed(last);
    live.until("all alerts are out", |live| (live.printed().len() >= expected.len()).then_some(()));
    assert_eq!(entries(&live.checkpoint(), "broadcast"), 2 * 4);
    assert_same(&expected, &live.finish(), "after a declined checkpoint");
}
