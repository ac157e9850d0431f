//! TaskManagers that the JobManager starts as processes.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use crate::cluster::counting::{CHECKPOINTS, Counting, SPREAD};
use crate::cluster::harness::{Cluster, configured, wait_for, wait_until};
use crate::departures::{data, flinks_hours, late_rows};
use crate::examples::assert_same;
use crate::support::{Running, job, part_lines};

const PROVIDER: &str = "resourcemanager.provider=process resourcemanager.taskmanager-timeout=1s";

/// Those that the JobManager has started, in order.
fn children(cluster: &Cluster) -> Vec<i32> {
    cluster.server.log().lines().filter_map(|line| line.split_once(" is process ")?.1.parse().ok()).collect()
}

fn is_running(pid: i32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

fn registered(cluster: &Cluster) -> usize {
    cluster.get("/taskmanagers")["taskmanagers"].as_array().unwrap().len()
}

#[test]
fn a_job_gets_processes_survives_the_loss_of_one_and_gives_them_back() {
    let secret = "a-secret-of-more-than-24-characters";
    let cluster = Cluster::start(&format!("{PROVIDER} security.internal.secret={secret}"));
    assert_eq!(registered(&cluster), 0);
    let args = format!("--input {} --output {{dir}}/out --rate 40000", data("departures-2013.csv.gz").display());
    let job = cluster.submit(&format!("-p 2 {CHECKPOINTS}"), "examples/departures", &args);
    let (hourly, published) = (flinks_hours(), || part_lines(cluster.path("out/hourly")).len());
    job.runs_until("output", || published() > 0);
    let first = children(&cluster)[0];
    assert!(!fs::read_to_string(format!("/proc/{first}/cmdline")).unwrap().contains(secret));
    kill_process(Pid::from_raw(first).unwrap(), Signal::KILL).unwrap();
    assert!(published() < hourly.len(), "the job had ended");

    job.reaches("FINISHED");
    assert_same(&hourly, &part_lines(cluster.path("out/hourly")), "hourly");
    assert_same(&late_rows(), &part_lines(cluster.path("out/late")), "late");
    wait_until("the processes to end", || registered(&cluster) == 0 && !children(&cluster).into_iter().any(is_running));
    assert_eq!(children(&cluster).len(), 3);
}

#[test]
fn a_rescale_gets_more_up_to_the_maximum_and_none_outlives_its_job_manager() {
    let mut cluster =
        Cluster::start(&format!("{PROVIDER} slotmanager.number-of-slots.max=3 jobmanager.data-dir={{dir}}/data"));
    let counting = Counting::start(&cluster, "-p 2", "count");
    let id = counting.job.id.clone();
    cluster.command("rescale").args(["-p", "4", &id]).fails_with(&["would need 4 slots, and can have 3"]);
    cluster.command("rescale").args(["-p", "3", &id]).succeeds();
    counting.goes_on();
    assert_eq!(counting.job.task_managers().len(), 3);

    let waiting = cluster.submit("-p 1", SPREAD, "--output {dir}/other --rate 10 count");
    let reason =
        wait_for("the reason", || waiting.get("")["waiting"].as_str().filter(|it| it.contains(';')).map(str::to_owned));
    assert_eq!(reason, "it needs 1 slot, and 0 are free; slotmanager.number-of-slots.max allows the provider only 3");
    waiting.cancel();

    cluster.server.kill();
    wait_until("the processes to end", || !children(&cluster).into_iter().any(is_running));
    cluster.restart();
    Counting::of(cluster.job(&id)).stop_and_check();
}

#[test]
fn a_job_is_told_why_its_task_managers_do_not_come() {
    // They refuse to listen beyond loopback without a secret, and exit.
    let cluster = Cluster::start(&format!("{PROVIDER} taskmanager.bind-host=0.0.0.0"));
    cluster.submit("-p 2", SPREAD, "--output {dir}/out --rate 10 count");
    wait_until("the reason", || {
        let listed = cluster.command("list").succeeds().stdout;
        listed.contains("2 TaskManagers are being started, and the last try failed: it exited with 1")
    });
}

#[test]
fn an_application_needs_no_other_command() {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in.txt"), folder.path().join("out"));
    fs::write(&input, "to be or not to be\n").unwrap();
    let mut command =
        configured("application", &format!("{PROVIDER} rest.port=0 jobmanager.rpc.port=0 parallelism.default=2"));
    // Its output closes only when the TaskManagers have ended too.
    command.arg(job("examples/wordcount")).arg("--input").arg(input).arg("--output").arg(&output).succeeds();
    assert_eq!(part_lines(output), ["be,2", "not,1", "or,1", "to,2"]);
}

#[test]
fn limits_that_fit_no_task_manager_are_refused() {
    let settings =
        "rest.port=0 jobmanager.rpc.port=0 taskmanager.numberOfTaskSlots=4 slotmanager.number-of-slots.max=3";
    configured("jobmanager", &format!("{PROVIDER} {settings}"))
        .fails_with(&["no room for whole TaskManagers of 4 slots"]);
}
