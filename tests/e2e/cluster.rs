//! Jobs on a JobManager and TaskManagers that are processes of their own.

mod churn;
mod compiling;
pub mod counting;
mod failover;
pub mod harness;
mod namespaces;
pub mod proxy;
mod versions;

use std::fs;

use serde_json::Value;

use crate::conformance::cases;
use crate::departures::{data, flinks_hours, late_rows};
use crate::examples::assert_same;
use crate::support::{Running, job, part_lines};
use counting::{Counting, SPREAD, counted};
use harness::{Cluster, Server, wait_until};

#[test]
fn the_departures_year_is_exact_across_three_task_managers() {
    let cluster = Cluster::start("");
    let _workers = ["a", "b", "c"].map(|name| cluster.task_manager(name, 2, ""));
    let (input, hourly, late) = (data("departures-2013.csv.gz"), flinks_hours(), late_rows());
    for (folder, options) in [("combined", "-p 3"), ("plain", "-p 5 -Dpipeline.combiner.enabled=false")] {
        let args = format!("--input {} --output {{dir}}/{folder}", input.display());
        let job = cluster.submit(options, "examples/departures", &args);
        job.reaches("FINISHED");
        assert_eq!(job.task_managers(), ["a", "b", "c"]);
        assert_same(&hourly, &part_lines(cluster.path(folder).join("hourly")), options);
        assert_same(&late, &part_lines(cluster.path(folder).join("late")), options);
    }
}

#[test]
fn every_conformance_case_is_exact_across_two_task_managers() {
    let cluster = Cluster::start("");
    let _workers = ["a", "b"].map(|name| cluster.task_manager(name, 2, ""));
    for (number, case) in cases().iter().enumerate() {
        let args = format!("--input {}/input.csv --output {{dir}}/{number} {}", case.folder.display(), case.args);
        let options = format!("-p 3 -Dexecution.batch-size={}", [1, 7, 1024][number % 3]);
        cluster.run(&options, "examples/semantics", &args).succeeds();
        assert_same(&case.expected, &part_lines(cluster.path(&number.to_string())), &args);
    }
}

#[test]
fn a_job_waits_for_slots_and_says_how_many_it_needs() {
    let cluster = Cluster::in_one_process(1, "");
    let job = cluster.submit("-p 3", SPREAD, "--output {dir}/out --records 500 count");
    wait_until("the reason", || job.get("")["waiting"] == "it needs 3 slots, and 1 is free");
    assert_eq!(job.state(), "CREATED");

    let _second = cluster.task_manager("b", 2, "");
    job.reaches("FINISHED");
    assert_eq!(counted(&cluster.path("out")), [500, 500]);
}

#[test]
fn slots_are_spread_evenly_and_each_pair_has_one_connection_that_a_slow_job_does_not_stall() {
    let cluster = Cluster::start("");
    let _workers = ["a", "b", "c"].map(|name| cluster.task_manager(name, 4, ""));
    let listed = |key: &str| ["a", "b", "c"].map(|name| cluster.listed(name).unwrap()[key].as_u64().unwrap());
    let slow = cluster.submit("-p 3", SPREAD, "--output {dir}/unused --splits 3 slow");
    let sent = || slow.get("")["vertices"][0]["metrics"]["write-records"].as_u64().unwrap();
    slow.runs_until("the slow job's channels to fill", || sent() > 200);
    assert_eq!(listed("freeSlots"), [3, 3, 3]);

    let steady = Counting::start(&cluster, "-p 6", "count");
    assert_eq!(listed("freeSlots"), [1, 1, 1]);
    let fast = cluster.submit("-p 3", SPREAD, "--output {dir}/fast --splits 3 --records 100000 count");
    fast.reaches("FINISHED");
    assert_eq!(fast.task_managers(), ["a", "b", "c"]);
    assert_eq!(counted(&cluster.path("fast")), [100_000; 3]);

    assert_eq!(listed("dataPort").map(connections_to).iter().sum::<usize>(), 3);
    // Its sources are not throttled, so only the lack of credit has held them back.
    assert!(sent() < 20_000 && slow.state() == "RUNNING" && slow.failures().is_empty(), "{}", sent());
    steady.stop_and_check();
}

/// Those that are established, and were accepted on this port of 127.0.0.1.
fn connections_to(port: u64) -> usize {
    let (table, local) = (fs::read_to_string("/proc/net/tcp").unwrap(), format!("0100007F:{port:04X}"));
    let rows = table.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    let peers = rows.filter(|row| row[1] == local && row[3] == "01").map(|row| row[2]);
    // The table is not a snapshot, and may repeat a row.
    std::collections::BTreeSet::from_iter(peers).len()
}

#[test]
fn an_application_cluster_ends_with_its_jobs_and_so_do_its_task_managers() {
    let mut cluster = Cluster::launch("application", "parallelism.default=2", |command, dir| {
        command.arg(job(SPREAD)).args(["--output", dir, "--records", "3000", "several"]);
    });
    let jobs = || cluster.get("/jobs/overview")["jobs"].as_array().map_or(0, Vec::len);
    wait_until("the application's jobs", || jobs() == 3);
    // The three take turns, since each needs a slot on both.
    let mut workers =
        [cluster.task_manager("a", 1, ""), Server::start("b", &mut cluster.task_manager_command("b", 1, ""))];
    assert!(cluster.server.ends().success());
    assert!(workers.iter_mut().all(|worker| worker.ends().success()));
    for folder in ["0", "1", "2"] {
        assert_eq!(counted(&cluster.path(folder)), [3000, 3000]);
    }
}

#[test]
fn a_job_that_always_fails_backs_off_and_shows_its_first_cause_while_another_goes_on() {
    let cluster = Cluster::start("");
    let _workers = ["a", "b"].map(|name| cluster.task_manager(name, 2, ""));
    let neighbour = Counting::start(&cluster, "-p 2", "count");
    let backoff = ["initial-backoff=10ms", "backoff-multiplier=1.25", "jitter-factor=0"];
    let backoff = backoff.map(|it| format!("-Drestart-strategy.exponential-delay.{it}")).join(" ");
    let options = format!("-p 2 -Drestart-strategy.type=exponential-delay {backoff}");
    let failing = cluster.submit(&options, SPREAD, "--output {dir}/unused fail");

    wait_until("a failure", || !failing.failures().is_empty());
    let first = failing.failures().remove(0);
    assert!(first.contains("it is SystemTime"), "{first}");
    wait_until("more restarts than the history holds", || failing.subtasks()[0]["attempt"].as_u64() >= Some(20));
    assert_eq!(failing.failures()[0], first);
    let entries = failing.get("/exceptions")["exceptionHistory"]["entries"].take();
    let time = |entry: &Value| entry["timestamp"].as_i64().unwrap();
    // At least the 19th wait, which is 10 ms times 1.25 to the 18th.
    assert!(time(&entries[0]) - time(&entries[1]) >= 555, "{entries}");

    failing.cancel();
    assert_eq!(neighbour.job.failures(), [""; 0]);
    neighbour.stop_and_check();
}
