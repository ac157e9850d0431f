//! Rescaling and upgrading a job on a cluster, with exact output.

use serde_json::Value;

use crate::cluster::counting::{Counting, SPREAD, counted};
use crate::cluster::harness::{Cluster, Job};
use crate::support::{Running, job};

const SAVEPOINTS: &str = "execution.checkpointing.savepoint-dir={dir}/savepoints";

fn rescale(job: &Job, parallelism: usize) -> std::process::Command {
    let mut command = job.cluster.command("rescale");
    command.args(["-p", &parallelism.to_string(), &job.id]);
    command
}

/// `args` follow those that name the output.
fn upgrade(old: &Job, options: &str, args: &str) -> std::process::Command {
    let mut command = old.cluster.command("upgrade");
    command.args(options.split_whitespace()).arg(&old.id).arg(job(SPREAD));
    if !args.is_empty() {
        command.arg("--output").arg(old.cluster.path("counted")).args(args.split(' '));
    }
    command
}

#[test]
fn a_job_with_checkpoints_is_rescaled_up_and_down_but_not_beyond_the_slots() {
    let cluster = Cluster::start("");
    let _workers = ["a", "b"].map(|name| cluster.task_manager(name, 2, ""));
    let counting = Counting::start(&cluster, "-p 2", "count");
    for parallelism in [4, 1, 3] {
        rescale(&counting.job, parallelism).succeeds();
        assert_eq!(counting.job.subtasks().len(), 2 * parallelism);
        counting.goes_on();
    }
    rescale(&counting.job, 5).fails_with(&["would need 5 slots, and can have 4"]);
    rescale(&counting.job, 129).fails_with(&["pipeline.max-parallelism"]);
    assert_eq!((counting.job.subtasks().len(), counting.job.failures()), (6, vec![]));
    counting.stop_and_check();
}

#[test]
fn a_job_without_checkpoints_is_rescaled_through_a_savepoint() {
    let cluster = Cluster::in_one_process(4, "");
    let bare = cluster.submit("", SPREAD, "--output {dir}/bare --rate 10 count");
    bare.runs();
    rescale(&bare, 2).fails_with(&["execution.checkpointing.savepoint-dir"]);
    bare.cancel();

    let job = cluster.submit(&format!("-D{SAVEPOINTS}"), SPREAD, "--output {dir}/counted --rate 2000 count");
    let goes_on = || job.runs_until("records", || job.get("/progress")["records-written"].as_u64() > Some(500));
    for parallelism in [3, 2] {
        goes_on();
        rescale(&job, parallelism).succeeds();
        assert_eq!(job.subtasks().len(), 2 * parallelism);
    }
    goes_on();
    cluster.command("stop").arg(&job.id).succeeds();
    assert!(counted(&cluster.path("counted")).iter().sum::<u64>() > 1500);
}

#[test]
fn an_upgrade_is_refused_before_the_job_stops_or_goes_back_or_takes_over() {
    let cluster = Cluster::in_one_process(3, SAVEPOINTS);
    let first = Counting::start(&cluster, "-p 2", "count");
    upgrade(&first.job, "", "apart").fails_with(&["cannot take over the state", "'count'"]);
    upgrade(&first.job, "-p 4", "count").fails_with(&["would need 4 slots"]);
    first.goes_on();
    assert!(first.job.subtasks().iter().all(|subtask| subtask["attempt"] == 0));

    let said = upgrade(&first.job, "-n", "fail").fails_with(&["failed to start", "it is SystemTime"]).stderr;
    let second = Counting::of(cluster.job(said.split_once(" as job ").unwrap().1.trim_end()));
    second.goes_on();

    let said = upgrade(&second.job, "--json -p 3", "").succeeds().stdout;
    let third = Counting::of(cluster.job(serde_json::from_str::<Value>(&said).unwrap()["id"].as_str().unwrap()));
    assert_eq!((second.job.state().as_str(), third.job.subtasks().len()), ("FINISHED", 6));
    assert_eq!(cluster.get("/jars")["files"], serde_json::json!([]));
    third.stop_and_check();
}
