//! Jobs that read and write a real Kafka broker. What they wrote is read by Kafka's own Java consumer.

pub mod broker;
mod exactly_once;
mod languages;
mod offsets;
mod outages;
mod security;
mod time;

use std::ops::Range;
use std::process::Command;

use serde_json::{Value, json};

use crate::cluster::harness::Server;
use crate::support::{Running, run};
use broker::{Broker, shared, unique};

const RELAY: &str = "tests/jobs/kafka";

/// `tidemill run OPTIONS` of the job that has every option as an argument. Both are parted by spaces.
fn relay(options: &str, brokers: &str, args: &str) -> Command {
    let mut command = run(&Vec::from_iter(options.split_whitespace()), RELAY);
    command.args(["--brokers", brokers]).args(args.split_whitespace());
    command
}

fn background(options: &str, broker: &Broker, args: &str) -> Server {
    Server::start("the job", &mut relay(options, &broker.address, args))
}

fn checkpoints(folder: impl AsRef<std::path::Path>, interval: &str) -> String {
    let folder = folder.as_ref().display();
    format!("-Dexecution.checkpointing.dir={folder} -Dexecution.checkpointing.interval={interval}")
}

/// Values that sort as their numbers do.
fn numbers(range: Range<u32>) -> Vec<String> {
    range.map(|number| format!("{number:07}")).collect()
}

/// The values, dealt to the partitions in turn.
fn dealt(values: &[String], partitions: usize) -> Vec<Value> {
    values.iter().enumerate().map(|(index, value)| json!({"partition": index % partitions, "value": value})).collect()
}

#[test]
fn a_bad_message_fails_the_job_by_its_place_or_is_skipped() {
    let Some(broker) = shared() else { return };
    let input = broker.topic(2);
    let values = [json!(r#"{"id":1,"item":"a"}"#), json!(r#"{"id":"two","item":"b"}"#), json!(""), Value::Null];
    broker.send(&input, values.map(|value| json!({"partition": 1, "value": value})));
    let args = format!("--mode orders --input {input} --end latest");

    let place = format!("topic {input}, partition 1, offset 1, field id");
    relay("-p 1", &broker.address, &args).fails_with(&[&place, "found \"two\""]);
    let ran = relay("-p 1", &broker.address, &args).arg("--skip-bad").succeeds();
    assert_eq!(ran.stdout, "{\"id\":1,\"item\":\"a\"}\n");
    assert!(ran.stderr.contains("3 skipped"), "{}", ran.stderr);
}

#[test]
fn messages_without_keys_spread_over_all_partitions_and_keep_their_order_in_each() {
    let Some(broker) = shared() else { return };
    let ([input, output], values) = ([1, 3].map(|count| broker.topic(count)), numbers(0..4_000));
    broker.send(&input, dealt(&values, 1));
    // Each checkpoint ends a round.
    let folder = tempfile::tempdir().unwrap();
    let options = format!("-p 1 {}", checkpoints(&folder, "20ms"));
    let args = format!("--mode text --input {input} --output {output} --end latest --rate 1000");
    relay(&options, &broker.address, &args).succeeds();

    let mut partitions = [const { Vec::new() }; 3];
    for message in broker.read(&output) {
        partitions[message["partition"].as_u64().unwrap() as usize].push(message["value"].as_str().unwrap().to_owned());
    }
    assert!(partitions.iter().all(|values| !values.is_empty() && values.is_sorted()));
    let mut all = partitions.concat();
    all.sort();
    assert_eq!(all, values);
}

#[test]
fn what_cannot_work_is_refused_before_the_job_reads() {
    let Some(broker) = shared() else { return };
    let (topic, missing) = (broker.topic(1), unique("missing"));
    for (args, phrases) in [
        (format!("--input {missing}"), &[&*missing, "Create the topic"][..]),
        (format!("--input {topic} --output {missing}"), &[&*missing, "Create the topic"]),
        (format!("--input ~{missing}.* --end latest"), &["no topic", "Mend the pattern"]),
        ("--input ~(".into(), &["not a regular expression"]),
        ("--input a/b".into(), &["\"a/b\"", "only ASCII letters"]),
        (format!("--input {topic} --start committed"), &["has no group"]),
        (format!("--input {topic} --end earliest"), &["can end only"]),
        (format!("--input {topic} --output {topic} --property linger.ms=soon"), &["linger.ms"]),
        (format!("--input {topic} --output {topic} --exactly-once"), &["execution.checkpointing.dir"]),
    ] {
        relay("-p 1", &broker.address, &format!("--mode text {args}")).fails_with(phrases);
    }
    let nobody = broker::free_address();
    let args = format!("--mode text --input {topic} --property default.api.timeout.ms=2000");
    relay("-p 1", &nobody, &args).fails_with(&[&nobody, "Connection refused", "Check that the brokers are up"]);
}

#[test]
fn a_message_that_is_too_large_fails_the_job_and_names_the_limit() {
    let Some(broker) = shared() else { return };
    let (input, small) = (broker.topic(1), unique("small"));
    broker.ask(json!({"do": "create", "topic": small, "number": 1, "config": {"max.message.bytes": "2000"}}));
    broker.send(&input, [json!({"value": "x".repeat(5000)})]);
    let args = format!("--mode text --input {input} --end latest --output {small}");
    relay("-p 1", &broker.address, &args).fails_with(&[&small, "the topic's max.message.bytes"]);
    let mut limited = relay("-p 1", &broker.address, &args);
    limited.arg("--property=message.max.bytes=3000").fails_with(&["message.max.bytes is 3000"]);
}

#[test]
fn a_backlog_larger_than_the_slot_passes_through_it_compressed_or_not() {
    let Some(broker) = shared() else { return };
    let ([input, packed, output], folder) = ([8, 8, 1].map(|count| broker.topic(count)), tempfile::tempdir().unwrap());
    let values = Vec::from_iter(numbers(0..5000).into_iter().map(|number| number + &"x".repeat(8000)));
    broker.send(&input, dealt(&values, 8));
    let options = format!("-p 1 -Dtaskmanager.memory.managed.size=32mb {}", checkpoints(folder.path(), "1h"));
    let args = format!("--mode text --end latest --input {input} --output {packed} --exactly-once");
    relay(&options, &broker.address, &args).arg("--property=compression.type=zstd").succeeds();
    let args = format!("--mode text --end latest --input {packed} --output {output}");
    relay("-p 1", &broker.address, &args).succeeds();
    assert!(broker.values(&output) == values);
}
