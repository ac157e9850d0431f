//! Where a source starts and ends, and what it makes of partitions that come and messages that go.

use serde_json::json;

use super::broker::{shared, unique};
use super::{background, checkpoints, dealt, numbers, relay};
use crate::cluster::harness::wait_until;
use crate::support::{Running, sorted_lines};

#[test]
fn a_source_starts_and_ends_at_a_time_or_goes_on_from_its_group() {
    let Some(broker) = shared() else { return };
    let (input, group) = (broker.topic(3), unique("group"));
    // The last partition stays empty.
    let timed = |(value, at): (String, u32)| json!({"partition": at % 2, "timestamp": 1000 * at, "value": value});
    broker.send(&input, numbers(1..11).into_iter().zip(1..).map(timed));
    let read = |args: &str| {
        let args = format!("--mode text --input {input} {args}");
        sorted_lines(&relay("-p 2", &broker.address, &args).succeeds().stdout)
    };
    assert_eq!(read("--start 2500 --end 99000"), numbers(3..11));
    assert_eq!(read("--start latest --end latest"), numbers(0..0));
    assert_eq!(read(&format!("--start committed --end 7000 --group {group}")), numbers(1..7));
    assert_eq!(broker.offsets(&group, &input)[..2], [3, 3]);
    assert_eq!(read(&format!("--start committed --end latest --group {group}")), numbers(7..11));
}

#[test]
fn a_job_that_starts_at_latest_and_restarts_before_its_first_record_skips_nothing() {
    let Some(broker) = shared() else { return };
    let ([input, output], group) = ([2, 1].map(|count| broker.topic(count)), unique("group"));
    let folder = tempfile::tempdir().unwrap();
    broker.send(&input, dealt(&numbers(0..10), 2));
    let options = format!("-p 2 {}", checkpoints(folder.path(), "100ms"));
    let args = format!("--mode text --input {input} --output {output} --start latest --group {group} --exactly-once");
    let mut job = background(&options, broker, &args);
    wait_until("a checkpoint", || broker.offsets(&group, &input) == [5, 5]);
    job.kill();

    broker.ask(json!({"do": "grow", "topic": input, "number": 4}));
    broker.send(&input, dealt(&numbers(10..30), 4));
    let _job = background(&format!("{options} -s {}", folder.path().display()), broker, &args);
    assert_eq!(broker.at_least(20, &output), numbers(10..30));
}

#[test]
fn a_restart_without_a_checkpoint_goes_back_to_what_latest_was_at_first() {
    let Some(broker) = shared() else { return };
    let (input, group, folder) = (broker.topic(1), unique("group"), tempfile::tempdir().unwrap());
    broker.send(&input, [json!({"value": "old, and not an order"})]);
    let restarts = "-Drestart-strategy.type=fixed-delay -Drestart-strategy.fixed-delay.attempts=2";
    let options = format!("-p 1 {restarts} -Drest.port=0 {}", checkpoints(folder.path(), "1h"));
    let mut job =
        background(&options, broker, &format!("--mode orders --input {input} --start latest --group {group}"));
    // The job has been submitted by then.
    job.says("REST: http://");
    wait_until("the job to fail", || {
        broker.send(&input, [json!({"value": "new, and not an order"})]);
        job.log().contains("new, and")
    });
    // An attempt that looked up "latest" again would wait for ever.
    assert_eq!(job.ends().code(), Some(1));
    assert!(!job.log().contains("old, and"), "{}", job.log());
}

#[test]
fn partitions_and_topics_that_appear_are_read_once_from_their_start_through_a_rescale() {
    let Some(broker) = shared() else { return };
    let (stem, output, folder) = (unique("events"), broker.topic(1), tempfile::tempdir().unwrap());
    let first = broker.create(&format!("{stem}.a"), 1);
    let args = format!("--mode text --input ~{stem}\\.[a-z] --output {output} --discovery 200 --exactly-once");
    let mut job = background(&format!("-p 3 {}", checkpoints(folder.path(), "200ms")), broker, &args);
    broker.send(&first, dealt(&numbers(0..5), 1));
    broker.at_least(5, &output);

    broker.ask(json!({"do": "grow", "topic": first, "number": 5}));
    broker.send(&first, dealt(&numbers(5..20), 5));
    broker.send(&broker.create(&format!("{stem}.a-not-matched"), 1), dealt(&numbers(90..95), 1));
    broker.send(&broker.create(&format!("{stem}.b"), 4), dealt(&numbers(20..40), 4));
    broker.at_least(40, &output);
    job.kill();

    let options = format!("-p 2 {} -s {}", checkpoints(folder.path(), "200ms"), folder.path().display());
    let _job = background(&options, broker, &args);
    broker.send(&broker.create(&format!("{stem}.c"), 6), dealt(&numbers(40..70), 6));
    assert_eq!(broker.at_least(70, &output), numbers(0..70));
}

#[test]
fn a_saved_offset_that_has_aged_out_fails_the_job_by_its_gap_unless_it_may_skip() {
    let Some(broker) = shared() else { return };
    let ([input, output], group) = ([1, 1].map(|count| broker.topic(count)), unique("group"));
    let folder = tempfile::tempdir().unwrap();
    broker.send(&input, dealt(&numbers(0..5), 1));
    let options = format!("-p 1 -Drestart-strategy.type=none {}", checkpoints(folder.path(), "100ms"));
    let args = format!("--mode text --input {input} --output {output} --group {group}");
    let mut job = background(&options, broker, &args);
    wait_until("a checkpoint", || broker.offsets(&group, &input) == [5]);
    job.kill();

    broker.send(&input, dealt(&numbers(5..20), 1));
    broker.ask(json!({"do": "trim", "topic": input, "number": 12}));
    let (options, gap) = (format!("{options} -s {}", folder.path().display()), "the offsets 5 to 11 were deleted");
    relay(&options, &broker.address, &args).fails_with(&[&format!("topic {input}, partition 0"), gap, "skip missing"]);
    let mut job = background(&options, broker, &format!("{args} --skip-missing"));
    job.says(gap);
    assert_eq!(broker.at_least(13, &output), [numbers(0..5), numbers(12..20)].concat());
}

#[test]
fn partitions_that_end_in_a_marker_or_a_gap_are_finished_and_have_no_lag() {
    let Some(broker) = shared() else { return };
    let (input, compacted, folder) = (broker.topic(2), unique("compacted"), tempfile::tempdir().unwrap());
    broker.send_in_transaction(&input, dealt(&numbers(0..6), 2), "commit");
    broker.send_in_transaction(&input, dealt(&numbers(50..53), 1), "abort");
    let config = json!({"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"});
    broker.ask(json!({"do": "create", "topic": compacted, "number": 1, "config": config}));
    let keyed = |key: &str, timestamp: u32, value: &str| json!({"key": key, "timestamp": timestamp, "value": value});
    // The end falls in the gap that the messages under "b" leave.
    let messages = [("a", 1000, "0000006"), ("b", 1001, "gone"), ("b", 1002, "gone"), ("b", 9000, "after the end")];
    broker.send(&compacted, messages.map(|(key, timestamp, value)| keyed(key, timestamp, value)));
    broker.send(&compacted, [keyed("c", 99_000, "after the end")]);
    wait_until("compaction", || broker.values(&compacted).len() == 3);

    let (bounded, endless) = (unique("group"), unique("group"));
    let read = |args: String| sorted_lines(&relay("-p 2", &broker.address, &args).succeeds().stdout);
    assert_eq!(read(format!("--mode text --input {input} --end latest --group {bounded}")), numbers(0..6));
    assert_eq!(broker.offsets(&bounded, &input), broker.ends(&input));
    assert_eq!(read(format!("--mode text --input {compacted} --end 5000")), numbers(6..7));

    let args = format!("--mode text --input {input},{compacted} --group {endless}");
    let _job = background(&format!("-p 2 {}", checkpoints(folder.path(), "100ms")), broker, &args);
    wait_until("no lag", || [&input, &compacted].iter().all(|it| broker.offsets(&endless, it) == broker.ends(it)));
}
