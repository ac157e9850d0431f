//! Processes are killed, frozen and cut off in the middle of a job, and its output is exact.

use rustix::process::Signal;

use super::counting::{CHECKPOINTS, Counting, SPREAD, counted};
use super::harness::{Cluster, Job, Server, wait_until};
use super::proxy::Proxy;
use crate::departures::{data, flinks_hours, late_rows};
use crate::examples::assert_same;
use crate::recovery::files_under;
use crate::support::part_lines;

pub const IMPATIENT: &str = "heartbeat.timeout=2s";

#[track_caller]
pub fn assert_failed_with(job: &Job, phrases: &[&str]) {
    let failures = job.failures();
    assert!(failures.iter().any(|cause| phrases.iter().all(|phrase| cause.contains(phrase))), "{failures:?}");
}

#[test]
fn the_departures_year_survives_the_death_of_each_task_manager() {
    let cluster = Cluster::start("");
    let mut workers = ["a", "b"].map(|name| cluster.task_manager(name, 1, ""));
    let args = format!("--input {} --output {{dir}}/out --rate 40000", data("departures-2013.csv.gz").display());
    let job =
        cluster.submit(&format!("-p 2 -Dpipeline.combiner.enabled=false {CHECKPOINTS}"), "examples/departures", &args);
    let (hourly, published) = (flinks_hours(), || part_lines(cluster.path("out/hourly")).len());
    for (worker, successor) in workers.iter_mut().zip(["c", "d"]) {
        job.checkpoints();
        let before = published();
        job.runs_until("more output", || published() > before);
        worker.kill();
        assert!(published() < hourly.len(), "the job had ended");
        *worker = cluster.task_manager(successor, 1, "");
    }
    job.reaches("FINISHED");
    assert_eq!(job.task_managers(), ["c", "d"]);
    assert_same(&hourly, &part_lines(cluster.path("out/hourly")), "hourly");
    assert_same(&late_rows(), &part_lines(cluster.path("out/late")), "late");
}

#[test]
fn a_frozen_task_manager_is_replaced_and_fenced_and_then_serves_again() {
    let cluster = Cluster::start(IMPATIENT);
    let [_a, mut b] = ["a", "b"].map(|name| cluster.task_manager(name, 1, ""));
    let counting = Counting::start(&cluster, "-p 2", "count");
    let mut spare = cluster.task_manager("spare", 1, "");

    b.signal(Signal::STOP);
    counting.moves_to(&["a", "spare"]);
    assert_failed_with(&counting.job, &["heartbeat.timeout"]);
    assert!(cluster.listed("b").is_none());

    // Its tasks wake with old state and unpublished files, while their successors run.
    b.signal(Signal::CONT);
    let _b = cluster.registered(b);
    counting.moves_to(&["a", "spare"]);
    spare.kill();
    counting.moves_to(&["a", "b"]);
    counting.stop_and_check();
}

/// The others reach it only through the proxy, which has its port on another loopback address.
fn behind_proxy(cluster: &Cluster, name: &str, settings: &str) -> (Server, Proxy) {
    let server = cluster.task_manager(name, 1, &format!("taskmanager.host=127.0.0.2 {settings}"));
    let port = &cluster.listed(name).unwrap()["dataPort"];
    (server, Proxy::start(&format!("127.0.0.2:{port}"), format!("127.0.0.1:{port}")))
}

#[test]
fn a_task_manager_that_is_cut_off_is_replaced_and_serves_again_later() {
    let cluster = Cluster::start(IMPATIENT);
    let rpc = Proxy::start("127.0.0.1:0", cluster.rpc.clone());
    let (_a, to_a) = behind_proxy(&cluster, "a", "");
    let (mut b, to_b) = behind_proxy(&cluster, "b", &format!("jobmanager.rpc.address={}", rpc.address));
    let counting = Counting::start(&cluster, "-p 2", "count");
    let mut spare = cluster.task_manager("spare", 1, "");

    // Either of the two may be the one that called the other.
    [&rpc, &to_a, &to_b].into_iter().for_each(Proxy::cut);
    to_a.mend();
    counting.moves_to(&["a", "spare"]);
    assert_failed_with(&counting.job, &["heartbeat.timeout"]);
    b.says("lost the JobManager");

    [&rpc, &to_b].into_iter().for_each(Proxy::mend);
    let _b = cluster.registered(b);
    spare.kill();
    counting.moves_to(&["a", "b"]);
    counting.stop_and_check();
}

#[test]
fn a_cut_between_two_task_managers_is_named_and_the_job_goes_on_once_it_is_mended() {
    let cluster = Cluster::start(IMPATIENT);
    let [(_a, to_a), (_b, to_b)] = ["a", "b"].map(|name| behind_proxy(&cluster, name, ""));
    let counting = Counting::start(&cluster, "-p 2", "count");

    [&to_a, &to_b].into_iter().for_each(Proxy::cut);
    wait_until("a new connection to fail too", || {
        counting.job.failures().iter().any(|it| it.contains("cannot connect"))
    });
    assert_failed_with(&counting.job, &["lost the connection to the TaskManager at 127.0.0.2:", "silent for 2s"]);

    [&to_a, &to_b].into_iter().for_each(Proxy::mend);
    counting.moves_to(&["a", "b"]);
    counting.stop_and_check();
}

#[test]
fn only_the_region_that_lost_a_task_restarts() {
    let cluster = Cluster::start("");
    let [_a, mut b] = ["a", "b"].map(|name| cluster.task_manager(name, 1, ""));
    let counting = Counting::start(&cluster, "-p 2", "apart");
    let _spare = cluster.task_manager("spare", 1, "");
    let on = |name: &str| counting.job.subtasks().into_iter().find(|it| it["taskmanager-id"] == name).unwrap();
    let started = on("a")["start-time"].clone();

    b.kill();
    counting.moves_to(&["a", "spare"]);
    assert_failed_with(&counting.job, &["TaskManager b", "was lost"]);
    assert!(on("a")["attempt"] == 0 && on("a")["start-time"] == started && on("spare")["attempt"] == 1);
    counting.stop_and_check();
}

#[test]
fn sigterm_moves_a_job_away_without_a_failure() {
    let cluster = Cluster::start("taskmanager.drain-timeout=10min");
    let [_a, mut b] = ["a", "b"].map(|name| cluster.task_manager(name, 1, ""));
    let counting = Counting::start(&cluster, "-p 2 -Drestart-strategy.type=none", "count");
    let _spare = cluster.task_manager("spare", 1, "");

    b.signal(Signal::TERM);
    assert!(b.ends().success());
    counting.moves_to(&["a", "spare"]);
    assert_eq!(counting.job.failures(), [""; 0]);
    counting.stop_and_check();
}

#[test]
fn a_job_manager_that_was_killed_resumes_running_jobs_and_reruns_no_other() {
    let mut cluster = Cluster::start("jobmanager.data-dir={dir}/data");
    // A slot each, or the job would resume on whichever comes back first.
    let _workers = ["a", "b"].map(|name| cluster.task_manager(name, 1, ""));
    cluster.submit("-p 2", SPREAD, "--output {dir}/finished --records 1000 count").reaches("FINISHED");
    let cancelled = cluster.submit("-p 2", SPREAD, "--output {dir}/cancelled --rate 10 count");
    cancelled.runs();
    cancelled.cancel();
    let id = Counting::start(&cluster, "-p 2", "count").job.id;
    let finished = files_under(&cluster.path("finished"));

    for _ in 0..2 {
        cluster.server.kill();
        cluster.restart();
        let resumed = Counting::of(cluster.job(&id));
        resumed.moves_to(&["a", "b"]);
        assert!(resumed.job.get("/checkpoints")["latest"]["restored"]["id"].as_u64() > Some(0));
    }
    let jobs = cluster.get("/jobs")["jobs"].take();
    let has_ended = |status| status == "FINISHED" || status == "CANCELED";
    assert!(jobs.as_array().unwrap().iter().all(|job| job["id"] == id || has_ended(&job["status"])), "{jobs}");
    Counting::of(cluster.job(&id)).stop_and_check();
    assert_eq!(files_under(&cluster.path("finished")), finished);
    assert_eq!(counted(&cluster.path("finished")), [1000, 1000]);
}
