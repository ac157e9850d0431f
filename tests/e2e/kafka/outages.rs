//! Brokers that die, or cannot do what is asked. Each test has one of its own.

use std::time::{Duration, Instant};

use super::broker::Broker;
use super::languages::{EXAMPLE_ARGS, departures, hours};
use super::{RELAY, checkpoints, dealt, numbers, relay};
use crate::cluster::harness::{Cluster, wait_until};
use crate::examples::assert_same;
use crate::support::Running;

#[test]
fn each_hour_is_seen_once_when_task_managers_the_job_manager_and_the_broker_die_and_the_job_is_rescaled() {
    let Some(broker) = Broker::start("") else { return };
    let ((input, expected), output) = (departures(&broker), broker.topic(3));
    let mut cluster = Cluster::start("jobmanager.data-dir={dir}/data");
    let mut workers = ["a", "b"].map(|name| cluster.task_manager(name, 2, ""));
    let options = format!("-p 3 {}", checkpoints(cluster.path("checkpoints"), "300ms"));
    let args = format!("--brokers {} --input {input} --output {output} {EXAMPLE_ARGS} --rate 200", broker.address);
    let id = cluster.submit(&options, "examples/kafka", &args).id;
    let writes_more = |cluster: &Cluster| {
        let before = hours(&broker, &output).len();
        assert!(before < expected.len(), "the job had ended");
        cluster.job(&id).runs_until("more hours", || hours(&broker, &output).len() > before);
    };

    for (worker, successor) in workers.iter_mut().zip(["c", "d"]) {
        writes_more(&cluster);
        worker.kill();
        *worker = cluster.task_manager(successor, 2, "");
    }
    writes_more(&cluster);
    cluster.server.kill();
    cluster.restart();
    writes_more(&cluster);
    cluster.command("rescale").args(["-p", "2", &id]).succeeds();
    writes_more(&cluster);
    broker.kill();
    broker.restart();

    cluster.job(&id).reaches("FINISHED");
    broker.at_least(expected.len(), &output);
    assert_same(&expected, &hours(&broker, &output), "the hours");
    let ids = broker.transactions(&format!("tidemill-{id}"));
    assert!(ids.len() <= 3 && ids.iter().all(|(_, state)| state != "Ongoing"), "{ids:?}");
}

#[test]
fn jobs_that_are_cancelled_with_their_broker_down_free_their_slots() {
    let Some(broker) = Broker::start("") else { return };
    let [input, direct, held] = [1, 1, 1].map(|count| broker.topic(count));
    broker.send(&input, dealt(&numbers(0..20_000), 1));
    let cluster = Cluster::start("");
    let _worker = cluster.task_manager("a", 2, "");
    let options = format!("-p 1 {}", checkpoints(cluster.path("checkpoints"), "100ms"));
    let args = format!("--mode text --brokers {} --input {input} --group g --rate 50", broker.address);
    let sinks = [format!("--output {direct}"), format!("--output {held} --exactly-once")];
    let jobs = sinks.map(|sink| cluster.submit(&options, RELAY, &format!("{args} {sink}")));
    broker.at_least(1, &direct);
    broker.at_least(1, &held);
    broker.kill();

    for job in &jobs {
        // Its sink is then waiting for the broker, with messages that were fetched before.
        let completed = || job.get("/checkpoints")["counts"]["completed"].clone();
        wait_until("checkpoints to stall", || {
            let before = completed();
            std::thread::sleep(Duration::from_secs(1));
            completed() == before
        });
        let began = Instant::now();
        job.cancel();
        // Its client would have tried for two minutes.
        assert!(began.elapsed() < Duration::from_secs(25), "{:?}", began.elapsed());
    }
    wait_until("both slots to be free", || cluster.listed("a").unwrap()["freeSlots"] == 2);
}

#[test]
fn a_broker_that_cannot_run_transactions_is_refused_by_its_setting() {
    let Some(broker) = Broker::start("transaction.state.log.replication.factor=3") else { return };
    let (topic, folder) = (broker.topic(1), tempfile::tempdir().unwrap());
    let args = format!("--mode text --input {topic} --output {topic} --exactly-once");
    let mut job = relay(&checkpoints(folder.path(), "1s"), &broker.address, &args);
    job.arg("--property=default.api.timeout.ms=8000").fails_with(&["transaction.state.log.replication.factor"]);
}
