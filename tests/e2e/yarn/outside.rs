//! A JobManager outside YARN that takes its TaskManagers from there.

use super::daemons::{USER, Yarn, shared};
use super::only_task_manager;
use crate::cluster::counting::Counting;
use crate::cluster::harness::{Cluster, wait_until};

fn start(yarn: &Yarn, name: &str, settings: &str) -> Cluster {
    let own = format!("resourcemanager.provider=yarn yarn.cluster-id={name} yarn.staging-directory={{dir}}/staging");
    let settings = format!("{} {own} resourcemanager.start-worker.retry-interval=200ms {settings}", yarn.settings());
    Cluster::launch("jobmanager", &settings, |command, _| _ = command.env("HADOOP_USER_NAME", USER))
}

#[test]
fn a_job_gets_task_managers_survives_their_loss_and_gives_them_back() {
    let Some((yarn, _steady)) = shared() else { return };
    let cluster = start(yarn, "losses", "resourcemanager.taskmanager-timeout=2s");
    assert!(yarn.task_managers("losses").is_empty());
    let counting = Counting::start(&cluster, "-p 2", "count");
    let first = yarn.live_task_managers("losses");
    assert_eq!(first.len(), 2);

    for (index, id) in first.iter().enumerate() {
        let name = yarn.application(id)["name"].as_str().unwrap().to_owned();
        assert!(counting.job.task_managers().contains(&name));
        if index == 0 {
            yarn.crash(id, "taskmanager --config")
        } else {
            yarn.kill(id)
        }
        counting.job.runs_until("it to be replaced", || !counting.job.task_managers().contains(&name));
        counting.goes_on();
    }
    counting.stop_and_check();

    wait_until("the TaskManagers to be released", || yarn.live_task_managers("losses").is_empty());
    let all = yarn.task_managers("losses");
    assert!(all.len() >= 4, "{all:?}");
    all.iter().for_each(|it| _ = yarn.ended(it["id"].as_str().unwrap()));
}

#[test]
fn the_next_job_manager_adopts_a_task_manager() {
    let Some((yarn, _steady)) = shared() else { return };
    let mut cluster = start(yarn, "adopted", "slotmanager.number-of-slots.min=1");
    let id = only_task_manager(yarn, "adopted");
    let name = yarn.application(&id)["name"].as_str().unwrap().to_owned();
    wait_until("it to join", || cluster.listed(&name).is_some());
    cluster.server.kill();

    // Only a JobManager that knows it for one of its provider's would give it back.
    let _next = start(
        yarn,
        "adopted",
        &format!(
            "jobmanager.rpc.port={} resourcemanager.taskmanager-timeout=1s",
            cluster.rpc.rsplit(':').next().unwrap()
        ),
    );
    assert_eq!(yarn.ended(&id)["state"], "KILLED");
    assert_eq!(yarn.task_managers("adopted").len(), 1);
}

#[test]
fn a_task_manager_that_no_job_manager_comes_back_for_ends() {
    let Some((yarn, _steady)) = shared() else { return };
    let mut cluster = start(yarn, "orphaned", "slotmanager.number-of-slots.min=1 taskmanager.registration.timeout=5s");
    cluster.server.says("has joined");
    let id = only_task_manager(yarn, "orphaned");
    cluster.server.kill();
    let report = yarn.ended(&id);
    assert!(report["diagnostics"].as_str().unwrap().contains("taskmanager.registration.timeout"), "{report}");
}

#[test]
fn a_task_manager_that_cannot_start_says_why() {
    let Some((yarn, _steady)) = shared() else { return };
    let settings = "slotmanager.number-of-slots.min=1 resourcemanager.start-worker.retry-interval=1h";
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = format!("taskmanager.bind-host=127.0.0.1 taskmanager.data.port={}", taken.local_addr().unwrap().port());
    start(yarn, "hopeless", &format!("{settings} {port}"))
        .server
        .says("Free that port, or change taskmanager.data.port");

    let mut greedy = start(yarn, "greedy", &format!("{settings} taskmanager.memory.process.size=1tb"));
    greedy.server.says("Requested more memory than configured max");
}
