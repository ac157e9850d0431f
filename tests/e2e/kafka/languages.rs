//! What each SDK has of its own: whole messages, dead letters, and the example.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::broker::{Broker, shared};
use super::{RELAY, checkpoints};
use crate::examples::{Language, assert_same, in_every_language};
use crate::support::{Running, root, run};

in_every_language!(
    whole_messages_pass_through_and_land_where_java_puts_them,
    dead_letters_hold_the_message_as_it_was,
    the_example_gives_each_hour_once
);

/// The Python and TypeScript jobs always end at the latest offsets.
fn relay(language: Language, broker: &Broker, args: &str) -> Command {
    let (path, end) = match language {
        Language::Rust => (RELAY.to_owned(), &["--end", "latest"][..]),
        Language::Python => (format!("{RELAY}/python"), &[][..]),
        Language::TypeScript => (format!("{RELAY}/ts"), &[][..]),
    };
    let mut command = run(&["-p", "2"], &path);
    command.args(["--brokers", &broker.address]).args(end).args(args.split_whitespace());
    command
}

fn by_timestamp(mut messages: Vec<Value>) -> Vec<Value> {
    messages.sort_by_key(|message| message["timestamp"].as_i64());
    messages
}

fn whole_messages_pass_through_and_land_where_java_puts_them(language: Language) {
    let Some(broker) = shared() else { return };
    let [input, output] = [7, 7].map(|count| broker.topic(count));
    let every_byte = String::from_iter((0..=255).map(char::from));
    let mut messages = vec![
        json!({"key": every_byte, "value": every_byte, "headers": [["a", every_byte], ["é", ""], ["a", "again"]]}),
        json!({"key": "a tombstone", "value": null}),
        json!({"key": "", "value": ""}),
        json!({"key": null, "value": "no key"}),
    ];
    messages.extend((0..60).map(|number| json!({"key": "k".repeat(number % 9) + &number.to_string(), "value": "v"})));
    messages.iter_mut().zip(1_700_000_000_001_i64..).for_each(|(message, millis)| message["timestamp"] = millis.into());
    broker.send(&input, messages);
    relay(language, broker, &format!("--mode messages --input ~{input}|nothing --output {output}")).succeeds();

    let (mut expected, mut offsets) = (broker.read(&input), [0; 7]);
    for message in &mut expected {
        let partition = message["partition"].as_u64().unwrap() as usize;
        message["headers"]
            .as_array_mut()
            .unwrap()
            .push(json!(["from", format!("{input}/{partition}/{}", offsets[partition])]));
        offsets[partition] += 1;
    }
    let (mut expected, written) = (by_timestamp(expected), by_timestamp(broker.read(&output)));
    // Without a key it may go anywhere.
    expected[3]["partition"] = written[3]["partition"].clone();
    assert_eq!(written, expected);
}

fn dead_letters_hold_the_message_as_it_was(language: Language) {
    let Some(broker) = shared() else { return };
    let [input, output, bad] = [2, 1, 1].map(|count| broker.topic(count));
    let values =
        [r#"{"id":1,"item":"a;b"}"#, "\u{ff}\u{0}not UTF-8", "{\n  \"id\": 2,\n  \"item\": \"c\"\n}", r#"{"id":3}"#];
    broker
        .send(&input, values.map(|value| json!({"partition": 1, "key": "k", "value": value, "headers": [["h", "x"]]})));
    relay(language, broker, &format!("--mode orders --input {input} --output {output} --dead-letters {bad}"))
        .succeeds();

    assert_eq!(broker.values(&output), ["1;\"a;b\"", "2;c"]);
    let letters = broker.read(&bad);
    assert_eq!(letters.len(), 2);
    for (letter, (offset, error)) in letters.iter().zip([(1, "utf-8"), (3, "missing")]) {
        assert_eq!((&letter["key"], &letter["value"]), (&json!("k"), &json!(values[offset])));
        let headers = letter["headers"].as_array().unwrap();
        assert_eq!(headers[..2], [json!(["h", "x"]), json!(["from", format!("{input}/1/{offset}")])]);
        assert!(headers[2][1].as_str().unwrap().to_lowercase().contains(error), "{letter}");
    }
}

/// Puts a week of departures in a new topic, and returns that and the hours that they make.
pub fn departures(broker: &Broker) -> (String, Vec<String>) {
    let (topic, week) =
        (broker.topic(4), fs::read_to_string(root().join("examples/departures/data/week.csv")).unwrap());
    broker.send(&topic, super::dealt(&Vec::from_iter(week.lines().skip(1).map(String::from)), 4));
    let mut hours = BTreeMap::<_, [i64; 3]>::new();
    for row in week.lines().skip(1).map(|line| Vec::from_iter(line.split(','))) {
        let ([flights, cancelled, total], delay) =
            (hours.entry((row[3], &row[0][..13])).or_default(), row[5].parse().ok());
        (*flights, *cancelled, *total) =
            (*flights + 1, *cancelled + i64::from(delay.is_none()), *total + delay.unwrap_or(0));
    }
    let line = |((origin, hour), [flights, cancelled, total]): ((&str, &str), [i64; 3])| {
        let counts = format!(r#""flights":{flights},"cancelled":{cancelled},"total_delay":{total}"#);
        format!(r#"{origin} {{"window_start":"{hour}:00:00Z",{counts}}}"#)
    };
    (topic, hours.into_iter().map(line).collect())
}

pub fn hours(broker: &Broker, topic: &str) -> Vec<String> {
    let line = |it: &Value| format!("{} {}", it["key"].as_str().unwrap(), it["value"].as_str().unwrap());
    let mut lines = Vec::from_iter(broker.read(topic).iter().map(line));
    lines.sort();
    lines
}

/// With this lag no flight is late.
pub const EXAMPLE_ARGS: &str = "--lag-minutes 1500 --bounded";

fn the_example_gives_each_hour_once(language: Language) {
    let Some(broker) = shared() else { return };
    let ((input, expected), output, folder) = (departures(broker), broker.topic(3), tempfile::tempdir().unwrap());
    let options = format!("-p 2 {}", checkpoints(folder.path(), "200ms"));
    let mut job = run(&Vec::from_iter(options.split(' ')), &language.example("kafka"));
    job.args(["--brokers", &broker.address, "--input", &input, "--output", &output]).args(EXAMPLE_ARGS.split(' '));
    job.succeeds();
    broker.at_least(expected.len(), &output);
    assert_same(&expected, &hours(broker, &output), "the hours");
}
