//! Watermarks for each partition. The job counts the messages of each second, and reports those that are late.

use serde_json::{Value, json};

use super::broker::shared;
use super::{background, relay};
use crate::support::{Running, sorted_lines};

fn at(partition: u32, millis: i64) -> Value {
    json!({"partition": partition, "timestamp": millis, "value": ""})
}

fn seconds(counts: impl IntoIterator<Item = (i64, u32)>) -> Vec<String> {
    sorted_lines(&String::from_iter(counts.into_iter().map(|(second, count)| format!("{} {count}\n", second * 1000))))
}

#[test]
fn subtasks_without_a_partition_hold_no_window_back() {
    let Some(broker) = shared() else { return };
    let [input, output] = [1, 1].map(|count| broker.topic(count));
    broker.send(&input, [1000, 1500, 2000, 3000].map(|millis| at(0, millis)));
    let _job = background("-p 3", broker, &format!("--mode seconds --input {input} --output {output}"));
    assert_eq!(broker.at_least(2, &output), seconds([(1, 2), (2, 1)]));
}

#[test]
fn a_silent_partition_holds_windows_back_until_it_speaks_or_goes_idle() {
    let Some(broker) = shared() else { return };
    let [input, idling, waiting] = [2, 1, 1].map(|count| broker.topic(count));
    broker.send(&input, [1000, 2000, 3000].map(|millis| at(0, millis)));
    let _waits = background("-p 1", broker, &format!("--mode seconds --input {input} --output {waiting}"));
    let _idles =
        background("-p 2", broker, &format!("--mode seconds --input {input} --output {idling} --idle-after 300"));
    assert_eq!(broker.at_least(2, &idling), seconds([(1, 1), (2, 1)]));

    broker.send(&input, [1200, 3000].map(|millis| at(1, millis)));
    assert_eq!(broker.at_least(2, &waiting), seconds([(1, 2), (2, 1)]));
    assert_eq!(broker.at_least(3, &idling), ["1000 1", "2000 1", "late 1200"]);
}

/// The small slot makes each partition arrive in many fetches, between which its queue is empty.
#[test]
fn a_replay_of_uneven_partitions_by_a_slow_job_loses_nothing_to_idleness() {
    let Some(broker) = shared() else { return };
    let input = broker.topic(3);
    let mut messages = Vec::new();
    for (partition, step) in [(0, 2), (1, 50), (2, 1000)] {
        messages.extend((1000..61_000).step_by(step).map(|millis| at(partition, millis)));
    }
    messages[7000]["value"] = "slow".into();
    broker.send(&input, messages);
    let args = format!("--mode seconds --input {input} --end latest --idle-after 1 --slow 300");
    for options in ["-p 1 -Dtaskmanager.memory.managed.size=32mb", "-p 2"] {
        let ran = relay(options, &broker.address, &args).succeeds();
        assert_eq!(sorted_lines(&ran.stdout), seconds((1..61).map(|second| (second, 521))), "{options}");
    }
}

#[test]
fn a_timestamp_far_in_the_future_does_not_make_the_rest_late() {
    let Some(broker) = shared() else { return };
    let input = super::broker::unique("future");
    let config = json!({"message.timestamp.after.max.ms": i64::MAX.to_string()});
    broker.ask(json!({"do": "create", "topic": input, "number": 1, "config": config}));
    broker.send(&input, [1000, 9_000_000_000_000, 1500, 2000].map(|millis| at(0, millis)));
    let args = format!("--mode seconds --input {input} --end latest --max-ahead 60000");
    let ran = relay("-p 1", &broker.address, &args).succeeds();
    assert_eq!(sorted_lines(&ran.stdout), seconds([(1, 2), (2, 1), (9_000_000_000, 1)]));
    assert!(ran.stderr.contains("1 far-future timestamp"), "{}", ran.stderr);
}
