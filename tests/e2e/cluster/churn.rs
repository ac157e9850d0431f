//! A thousand jobs come and go, and leave nothing behind.

use std::{fs, thread};

use reqwest::Method;
use reqwest::multipart::{Form, Part};
use serde_json::json;

use super::counting::SPREAD;
use super::harness::{Cluster, Server, wait_until};
use crate::support::job;

const CLIENTS: usize = 4;
/// Room for the allocator, which keeps some of what is freed. A job that left 20 KiB behind would be over it.
const SLACK_KIB: usize = 16 << 10;
/// Room for the threads that are pooled for a while.
const SLACK_THREADS: usize = 4;

#[derive(Clone, Copy, Debug)]
struct Footprint {
    rss_kib: usize,
    threads: usize,
    descriptors: usize,
}

fn footprint(server: &Server) -> Footprint {
    let count = |folder: &str| fs::read_dir(format!("/proc/{}/{folder}", server.pid())).unwrap().count();
    let status = fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let rss = status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap();
    Footprint { rss_kib: rss.parse().unwrap(), threads: count("task"), descriptors: count("fd") }
}

/// Files and folders.
fn entries(folder: &std::path::Path) -> usize {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| 1 + entries(&entry.path())).sum()
}

/// Every other job is cancelled at once, so that the cancellation races its deployment.
fn churn(cluster: &Cluster, jar: &str, jobs: usize) {
    let request = json!({
        "parallelism": 2,
        "programArgsList": ["--output", cluster.path("out"), "--rate", "1000", "count"],
        "flinkConfiguration": {
            "execution.checkpointing.dir": cluster.path("checkpoints"),
            "execution.checkpointing.interval": "10ms",
            "execution.checkpointing.externalized-checkpoint-retention": "DELETE_ON_CANCELLATION",
        },
    });
    let client = || {
        for number in 0..jobs / CLIENTS {
            let accepted = cluster.succeeds(cluster.request(Method::POST, &format!("/jars/{jar}/run")).json(&request));
            let job = cluster.job(accepted["jobid"].as_str().unwrap());
            if number % 2 == 0 {
                job.runs();
            }
            job.cancel();
        }
    };
    thread::scope(|scope| (0..CLIENTS).for_each(|_| _ = scope.spawn(client)));
    wait_until("all slots to be free", || cluster.get("/overview")["slots-available"] == 2 * CLIENTS);
}

#[test]
fn a_thousand_jobs_leave_memory_threads_descriptors_and_disk_as_they_were() {
    let cluster = Cluster::start("jobmanager.data-dir={dir}/data jobstore.max-capacity=100");
    let [a, b] = ["a", "b"].map(|name| cluster.task_manager(name, CLIENTS as u32, ""));
    let form = Form::new().part("jarfile", Part::bytes(fs::read(job(SPREAD)).unwrap()).file_name("spread.wasm"));
    let uploaded = cluster.succeeds(cluster.request(Method::POST, "/jars/upload").multipart(form));
    let jar = uploaded["filename"].as_str().unwrap().rsplit('/').next().unwrap();
    let footprints = || [&cluster.server, &a, &b].map(footprint);
    let on_disk = || ["data", "checkpoints", "tmp"].map(|folder| entries(&cluster.path(folder)));

    churn(&cluster, jar, 200);
    let (before, disk_before) = (footprints(), on_disk());
    churn(&cluster, jar, 800);
    println!("after 200 jobs: {before:?} {disk_before:?}\nafter 1,000: {:?} {:?}", footprints(), on_disk());
    wait_until("threads and descriptors to be as they were", || {
        let is_back = |(now, then): (&Footprint, &Footprint)| {
            now.threads <= then.threads + SLACK_THREADS && now.descriptors <= then.descriptors
        };
        footprints().iter().zip(&before).all(is_back)
    });
    wait_until("the disk to be as it was", || on_disk().iter().zip(&disk_before).all(|(now, then)| now <= then));
    assert!(footprints().iter().zip(&before).all(|(now, then)| now.rss_kib <= then.rss_kib + SLACK_KIB));
}
