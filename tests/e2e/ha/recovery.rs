//! What else outlasts a leader: applications, attached clients, uploads on S3, and the way back from an upgrade.

use std::fs;
use std::process::Command;

use reqwest::multipart::{Form, Part};
use rustix::process::Signal;
use serde_json::json;

use super::*;
use crate::cluster::counting::{CHECKPOINTS, Counting, SPREAD, counted};
use crate::cluster::harness::wait_for;
use crate::minio::Bucket;
use crate::recovery::files_under;
use crate::support::{job, part_lines, tidemill};

#[test]
fn an_application_goes_on_under_a_standby_and_every_job_manager_ends_with_it() {
    let Some(etcd) = Etcd::start() else { return };
    let settings = format!("{STORAGE} {} {}", by_etcd(&etcd), CHECKPOINTS.replace("-D", ""));
    let application = |command: &mut Command, dir: &str| {
        command.arg(job(SPREAD)).args(["--output", &format!("{dir}/counted"), "--rate", "2000", "count"]);
    };
    let mut first = Cluster::launch("application", &settings, application);
    leads(&first);
    let [mut second, mut third] = [(); 2].map(|()| first.beside("", application));
    let mut worker = first.task_manager("a", 1, "");
    let id = wait_for("the job", || first.get("/jobs")["jobs"][0]["id"].as_str().map(str::to_owned));
    Counting::of(first.job(&id)).goes_on();

    first.server.kill();
    wait_until("a leader", || [&second, &third].into_iter().any(|it| readiness(it) == Some(true)));
    let standby = if readiness(&second) == Some(true) { &third } else { &second };
    Counting::of(standby.job(&id)).goes_on();
    assert_eq!(standby.get("/jobs")["jobs"].as_array().unwrap().len(), 1);

    let stop = standby.request(Method::POST, &format!("/jobs/{id}/stop"));
    standby.succeeds(stop.json(&json!({"targetDirectory": standby.path("savepoints")})));
    assert!([&mut second.server, &mut third.server, &mut worker].into_iter().all(|it| it.ends().success()));
    assert_eq!(counted(&first.path("counted")).len(), 2);
}

#[test]
fn an_attached_client_leaves_a_frozen_leader_and_sees_its_job_finish() {
    let Some(etcd) = Etcd::start() else { return };
    let settings = format!("{STORAGE} {} taskmanager.numberOfTaskSlots=1", by_etcd(&etcd));
    let mut first = Cluster::launch("cluster", &settings, |_, _| ());
    leads(&first);
    let standby_port = free_port();
    let mut run = tidemill();
    run.args(["run", "-m", &format!("{},127.0.0.1:{standby_port}", first.rest)]);
    run.args(CHECKPOINTS.replace("{dir}/", first.path("").to_str().unwrap()).split_whitespace());
    run.arg(job(SPREAD)).arg("--output").arg(first.path("counted"));
    let mut client = Server::start("client", run.args(["--records", "4000", "--rate", "1000", "count"]));
    wait_until("output", || !part_lines(first.path("counted")).is_empty());

    first.server.signal(Signal::STOP);
    assert!(part_lines(first.path("counted")).len() < 8000, "the job had ended");
    let _second = first.beside(&format!("rest.port={standby_port}"), |_, _| ());
    assert!(client.ends().success());
    assert_eq!(counted(&first.path("counted")), [4000, 4000]);
}

#[test]
fn on_s3_a_leader_that_is_stopped_hands_over_its_jobs_and_uploads_at_once() {
    let Some((etcd, bucket)) = Etcd::start().zip(Bucket::new()) else { return };
    let s3 = ["endpoint", "region", "access-key", "secret-key"].into_iter().zip(bucket.env());
    let s3 = Vec::from_iter(s3.map(|(key, (_, value))| format!("s3.{key}={value}"))).join(" ");
    let (mut first, second) = pair(&format!(
        "{} {s3} high-availability.etcd.lease-duration=1h high-availability.storageDir={} \
         high-availability.cluster-id=/west execution.checkpointing.dir={} execution.checkpointing.interval=200ms",
        by_etcd(&etcd),
        bucket.url("ha"),
        bucket.url("checkpoints")
    ));
    let _worker = first.task_manager("a", 2, "");
    let id = first.submit("", SPREAD, "--output {dir}/counted --rate 2000 count").id;
    Counting::of(first.job(&id)).goes_on();
    let form = Form::new().part("jarfile", Part::bytes(fs::read(job(SPREAD)).unwrap()).file_name("spread.wasm"));
    let jar = first.succeeds(first.request(Method::POST, "/jars/upload").multipart(form))["filename"].take();

    first.server.signal(Signal::TERM);
    assert!(first.server.ends().success());
    leads(&second);
    let args = json!(["--output", second.path("later"), "--records", "10", "count"]);
    let run = second.request(Method::POST, &format!("{}/run", jar.as_str().unwrap()));
    let started = second.succeeds(run.json(&json!({"programArgsList": args})));
    second.job(started["jobid"].as_str().unwrap()).reaches("FINISHED");
    Counting::of(second.job(&id)).stop_and_check();
    wait_until("the first leader's folder to go", || bucket.objects("ha/west/epoch-1/").is_empty());
    assert!(bucket.text(&format!("ha/west/epoch-2/jobs/{id}.json")).contains("\"finished\""));
    assert_eq!(bucket.text("ha/west/format"), "tidemill-high-availability 1\n");
}

#[test]
fn an_upgrade_to_a_failing_package_is_taken_back_by_the_next_job_manager() {
    let mut cluster = Cluster::start("jobmanager.data-dir={dir}/data execution.checkpointing.savepoint-dir={dir}/sp");
    let _worker = cluster.task_manager("a", 1, "");
    let old = Counting::start(&cluster, "", "count").job.id;
    let mut upgrade = cluster.command("upgrade");
    upgrade.args(["-n", &old]).arg(job(SPREAD)).arg("--output").arg(cluster.path("counted")).arg("fail");
    let mut client = Server::start("client", &mut upgrade);
    // Without a pause, since the new job has only moments to live.
    while files_under(&cluster.path("data/jobs")).iter().filter(|it| it.extension().unwrap() == "json").count() < 2 {
        assert!(client.is_alive());
        std::thread::yield_now();
    }
    cluster.server.kill();
    cluster.restart();

    let jobs = || cluster.get("/jobs")["jobs"].as_array().unwrap().clone();
    let third = wait_for("a third job", || jobs().get(2).map(|it| it["id"].as_str().unwrap().to_owned()));
    Counting::of(cluster.job(&third)).stop_and_check();
    assert_eq!(Vec::from_iter(jobs().iter().map(|it| it["status"].clone())), ["FINISHED", "CANCELED", "FINISHED"]);
}
