//! The sink's transactions. A quota on its client makes a commit so slow that a test can step in.

use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;
use tempfile::TempDir;

use super::broker::{Broker, shared, unique};
use super::{RELAY, background, checkpoints, dealt, numbers, relay};
use crate::cluster::harness::{Cluster, Server, wait_until};
use crate::support::Running;

/// A job that has completed its last checkpoint, and has sent a part of that one's output.
struct Committing {
    broker: &'static Broker,
    job: Server,
    /// Of its client and of its transactional ids.
    name: String,
    args: String,
    output: String,
    expected: Vec<String>,
    folder: TempDir,
}

impl Committing {
    fn start(broker: &'static Broker, more_args: &str) -> Self {
        let ([input, output], name) = ([3, 2].map(|count| broker.topic(count)), unique("sink"));
        let expected = Vec::from_iter(numbers(0..3000).into_iter().map(|number| number + &"x".repeat(1000)));
        broker.send(&input, dealt(&expected, 3));
        broker.ask(json!({"do": "throttle", "name": name, "number": 10_000}));
        let args = format!("--mode text --input {input} --end latest --output {output} --exactly-once --prefix {name}");
        let folder = tempfile::tempdir().unwrap();
        let options = format!("-p 3 {}", checkpoints(folder.path().join("checkpoints"), "1h"));
        let job = background(&options, broker, &format!("{args} --property client.id={name} {more_args}"));
        wait_until("a transaction to begin", || broker.ends(&output).iter().sum::<i64>() > 0);
        Self { broker, job, name, args, output, expected, folder }
    }

    fn checkpoints(&self) -> PathBuf {
        self.folder.path().join("checkpoints")
    }

    /// As the same job if `into` is "checkpoints", and otherwise as a new one.
    fn restore(&self, parallelism: u32, into: &str, args: &str) -> Command {
        let (from, into) = (self.checkpoints(), checkpoints(self.folder.path().join(into), "1h"));
        let options = format!("-p {parallelism} -Drestart-strategy.type=none -s {} {into}", from.display());
        relay(&options, &self.broker.address, args)
    }

    fn is_open(&self) -> bool {
        self.broker.transactions(&self.name).iter().any(|(_, state)| state == "Ongoing")
    }

    #[track_caller]
    fn assert_exact(&self) {
        let values = self.broker.at_least(self.expected.len(), &self.output);
        assert!(values == self.expected, "{} values in place of {}", values.len(), self.expected.len());
        assert!(!self.is_open(), "{:?}", self.broker.transactions(&self.name));
    }
}

#[test]
fn a_crash_between_checkpoint_and_commit_loses_and_repeats_nothing_even_on_fewer_subtasks() {
    let Some(broker) = shared() else { return };
    let mut it = Committing::start(broker, "");
    it.job.kill();
    assert!(it.is_open() && broker.values(&it.output).len() < it.expected.len());
    it.restore(2, "checkpoints", &it.args).succeeds();
    it.assert_exact();
    assert_eq!(broker.transactions(&it.name).len(), 3 + 1, "one id for each subtask there has been, and the check's");
}

#[test]
fn output_outlasts_the_transaction_timeout_and_a_second_restore_repeats_none() {
    let Some(broker) = shared() else { return };
    let mut it = Committing::start(broker, "--property transaction.timeout.ms=6000");
    it.job.kill();
    wait_until("the broker to abort the transactions", || !it.is_open());
    assert!(broker.values(&it.output).len() < it.expected.len());
    for into in ["first", "second"] {
        it.restore(3, into, &it.args).succeeds();
        it.assert_exact();
    }
}

#[test]
fn a_writer_that_wakes_after_its_successor_has_committed_repeats_nothing() {
    let Some(broker) = shared() else { return };
    let mut it = Committing::start(broker, "");
    it.job.signal(Signal::STOP);
    it.restore(4, "successor", &it.args).succeeds();
    it.assert_exact();

    broker.ask(json!({"do": "throttle", "name": it.name, "number": 0}));
    it.job.signal(Signal::CONT);
    assert!(it.job.ends().success());
    it.assert_exact();
}

#[test]
fn without_its_marker_a_restore_names_the_possible_loss_and_both_ways_out_work() {
    let Some(broker) = shared() else { return };
    let mut it = Committing::start(broker, "--property transaction.timeout.ms=6000");
    it.job.kill();
    wait_until("the broker to abort the transactions", || !it.is_open());
    for (id, _) in broker.transactions(&it.name).into_iter().filter(|(id, _)| !id.ends_with("check")) {
        broker.ask(json!({"do": "delete-group", "name": id}));
    }
    let before = broker.values(&it.output);
    it.restore(3, "refused", &it.args).fails_with(&["1000 messages", &it.output, "may be lost", "at-least-once", "-n"]);
    let options =
        format!("-n -s {} {}", it.checkpoints().display(), checkpoints(it.folder.path().join("without"), "1h"));
    relay(&options, &broker.address, &format!("{} --sink-id other", it.args)).succeeds();
    assert!(broker.values(&it.output) == before);

    it.restore(2, "again", it.args.split(" --exactly-once").next().unwrap()).succeeds();
    let mut values = broker.values(&it.output);
    values.dedup();
    assert!(values == it.expected);
}

#[test]
fn a_timeout_above_the_brokers_cap_is_refused_by_name() {
    let Some(broker) = shared() else { return };
    let (topic, folder) = (broker.topic(1), tempfile::tempdir().unwrap());
    let args = format!("--mode text --input {topic} --output {topic} --exactly-once");
    let mut job = relay(&checkpoints(folder.path(), "1s"), &broker.address, &args);
    job.arg("--property=transaction.timeout.ms=3600000");
    job.fails_with(&["transaction.timeout.ms", "transaction.max.timeout.ms"]);
}

#[test]
fn ids_stay_few_and_a_copy_from_a_savepoint_leaves_the_original_alone() {
    let Some(broker) = shared() else { return };
    let ([input, original, copied], name) = ([2, 2, 2].map(|count| broker.topic(count)), unique("sink"));
    let cluster = Cluster::in_one_process(4, "");
    let options = format!("-p 2 {}", checkpoints(cluster.path("checkpoints"), "50ms"));
    let args = |output: &str| {
        let sink = format!("--output {output} --exactly-once --prefix {name}");
        format!("--mode text --brokers {} --input {input} {sink}", broker.address)
    };
    let job = cluster.submit(&options, RELAY, &format!("{} --rate 300", args(&original)));
    broker.send(&input, dealt(&numbers(0..1500), 2));
    broker.at_least(300, &original);
    let said = cluster.command("savepoint").arg(&job.id).arg(cluster.path("savepoints")).succeeds().stdout;
    let moved = cluster.path("moved");
    std::fs::rename(said.trim_end().split_once("Path: ").unwrap().1, &moved).unwrap();
    let copy = cluster.submit(&format!("{options} -s {}", moved.display()), RELAY, &args(&copied));

    assert_eq!(broker.at_least(1500, &original), numbers(0..1500));
    wait_until("the copy to catch up", || broker.values(&copied).ends_with(&numbers(1498..1500)));
    let rest = broker.values(&copied);
    assert!(rest.len() <= 1200 && rest.is_sorted_by(|a, b| a < b), "{rest:?}");
    assert_eq!((job.failures(), copy.failures()), (vec![], vec![]));
    [&job, &copy].into_iter().for_each(|job| job.cancel());

    let ids = broker.transactions(&name);
    let of = |job: &str| ids.iter().filter(|(id, _)| id.starts_with(&format!("{name}-{job}-"))).count();
    assert_eq!((of(&job.id), of(&copy.id), ids.len()), (2, 2, 5), "{ids:?}");
    assert!(ids.iter().all(|(_, state)| state != "Ongoing"), "{ids:?}");
    let epochs = broker.ask(json!({"do": "epochs", "name": format!("{name}-{}", job.id)}));
    assert_eq!(epochs, json!([0, 0]), "the original's producers were never fenced");
}

#[test]
fn hundreds_of_checkpoints_and_a_scale_down_add_no_ids_and_leave_none_open() {
    let Some(broker) = shared() else { return };
    let ([input, output], name) = ([3, 2].map(|count| broker.topic(count)), unique("sink"));
    let cluster = Cluster::in_one_process(3, "");
    let options = format!("-p 3 {}", checkpoints(cluster.path("checkpoints"), "5ms"));
    let sink = format!("--output {output} --exactly-once --prefix {name}");
    let args = format!("--mode text --brokers {} --input {input} --rate 200 {sink}", broker.address);
    let job = cluster.submit(&options, RELAY, &args);
    let latest = || job.get("/checkpoints")["latest"]["completed"]["id"].as_u64().unwrap_or(0);

    for (stage, rescaled_to) in (1..).zip([None, Some("1"), Some("2")]) {
        if let Some(parallelism) = rescaled_to {
            cluster.command("rescale").args(["-p", parallelism, &job.id]).succeeds();
        }
        broker.send(&input, dealt(&numbers((stage - 1) * 300..stage * 300), 3));
        job.runs_until("a hundred more checkpoints", || latest() >= u64::from(stage) * 100);
        assert_eq!(broker.at_least(stage as usize * 300, &output), numbers(0..stage * 300));
        let ids = broker.transactions(&format!("{name}-{}-", job.id));
        assert!(ids.len() == 3 && ids.iter().all(|(_, state)| state != "Ongoing"), "{ids:?}");
    }
    assert_eq!(job.failures(), [""; 0]);
    assert_eq!(broker.transactions(&name).len(), 3 + 1, "the job's and the check's");
}

#[test]
fn a_cluster_refuses_the_sink_at_submit_if_the_job_has_no_checkpoint_folder() {
    let Some(broker) = shared() else { return };
    // Without a TaskManager, a job that was accepted would wait.
    let (cluster, topic) = (Cluster::start(""), broker.topic(1));
    let args = format!("--mode text --brokers {} --input {topic} --output {topic} --exactly-once", broker.address);
    cluster.run("-d", RELAY, &args).fails_with(&["Set execution.checkpointing.dir", "at least once"]);
    assert_eq!(cluster.get("/jobs")["jobs"], json!([]));
}
