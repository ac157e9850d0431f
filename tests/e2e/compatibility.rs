//! What the first release made still works, and what a later one makes is refused by name. See docs/compatibility.md.

mod names;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::cluster::harness::Cluster;
use crate::examples::assert_same;
use crate::lookups::service::Service;
use crate::recovery::files_under;
use crate::state::{everything, partials};
use crate::stateful::{HASHMAP, Job, ROCKSDB, entries, listing};
use crate::support::{Running, part_lines, root, run, sorted_lines, tidemill};

const KEPT_JOB: &str = "tests/fixtures/first-release/job.wasm";

fn kept(scenario: &str) -> Job {
    Job::at(KEPT_JOB).args(&format!("--scenario {scenario}"))
}

fn kept_savepoint(name: &str) -> PathBuf {
    root().join("tests/fixtures/first-release").join(name)
}

#[test]
fn the_kept_job_is_stopped_and_goes_on_with_every_kind_of_state() {
    let first = kept("everything").options("-p 2").options(ROCKSDB).stop_at(30);
    let rest = kept("everything").options("-p 3").from(&first.savepoint).finish();
    assert_same(&everything::model(), &[first.printed.clone(), rest].concat(), "the kept job");
}

#[test]
fn the_kept_job_restores_its_kept_savepoints() {
    everything::assert_restores(&kept("everything"), &kept_savepoint("everything"));

    let savepoint = kept_savepoint("counts");
    assert_eq!(entries(&listing(&savepoint), "partial"), 2 * 2 * 3000);
    for options in [format!("-p 3 {HASHMAP}"), format!("-p 1 {ROCKSDB}")] {
        let counts = kept("counts").args(&format!("--count {} --splits 2", partials::COUNT));
        assert_same(&partials::expected(), &counts.options(&options).from(&savepoint).finish(), &options);
    }
}

#[test]
fn the_kept_job_reads_writes_and_looks_up() {
    let (folder, service) = (tempfile::tempdir().unwrap(), Service::start());
    let order = |id: u32, second: u32, item: &str| {
        json!({"id": id, "at": format!("2024-01-31T09:30:0{second}Z"), "item": item, "status": "Shipped", "paid": true,
            "weight": 1.5, "tags": ["a"], "counts": {"é": -2}, "shelf": [1, -3], "photo": "AAH/"})
    };
    let orders = [order(1, 0, "tea"), order(2, 5, "missing"), order(3, 1, "forbidden")];
    let mut bad = order(4, 6, "tea");
    bad["shelf"][0] = json!(256);
    let input = String::from_iter(orders.iter().chain([&bad]).map(|order| format!("{order}\n")));
    fs::write(folder.path().join("orders.jsonl"), input.replacen("\"item\"", "\"article\"", 1)).unwrap();

    let job = kept("orders").args(&format!("--folder {} --service {}", folder.path().display(), service.url()));
    let expected = "bad 4 shelf[0]
late 3
second 2024-01-31T09:30:00Z true 1
second 2024-01-31T09:30:05Z true 1
thing 1 Some((\"tea\", 1))
thing 2 None
thing 3 Refused Some(\"403\")";
    assert_eq!(job.options("-p 2").finish(), sorted_lines(expected));
    assert!(service.seen().iter().any(|seen| seen.line == "GET /things/tea?id=1 HTTP/1.1"));

    let written = part_lines(folder.path().join("json"));
    assert_eq!(Vec::from_iter(written.iter().map(|line| line.parse::<Value>().unwrap())), orders);
    let row = r#"1,2024-01-31T09:30:00Z,tea,Shipped,true,1.5,"[""a""]","{""é"":-2}","[1,-3]",AAH/"#;
    assert_eq!(part_lines(folder.path().join("csv"))[0], row);
    let parts = files_under(&folder.path().join("parquet"));
    let rows = String::from_iter(parts.iter().map(|part| crate::formats::parquet_lines(part).unwrap()));
    assert_eq!(
        sorted_lines(&rows),
        [r#"{_1: 1, _2: "tea"}"#, r#"{_1: 2, _2: "missing"}"#, r#"{_1: 3, _2: "forbidden"}"#]
    );
}

#[test]
fn the_kept_job_pages_fails_and_plans_as_it_did() {
    assert_eq!(kept("pages").args("--count 100000").finish(), [(0..100_000_i64).sum::<i64>().to_string()]);
    kept("panic").command("run").fails_with(&["operator 'check'", "13 is unlucky", "boundary.rs"]);
    kept("spin").options("-D sandbox.call-timeout=1s").command("run").fails_with(&["operator 'check'", "computed"]);
    kept("unknown").command("run").fails_with(&["there is no scenario 'unknown'"]);
    assert!(kept("servers").args("--help").command("run").succeeds().stdout.contains("--pause-at"));
    let plan = kept("servers").options("-p 2").command("plan").succeeds().stdout;
    assert!(plan.contains("3 slots") && plan.contains("@database"), "{plan}");
}

#[test]
fn the_kept_job_reports_its_own_metrics_on_a_cluster() {
    let cluster = Cluster::in_one_process(1, "");
    let job = cluster.submit("-p 1", KEPT_JOB, "--scenario metrics --count 100");
    job.reaches("FINISHED");
    let metrics = job.get("/tasks")["vertices"][1]["subtasks"][0]["metrics"].take();
    let named = |name: &str| metrics.as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
    assert_eq!(["sum", "latest"].map(|name| named(name)["value"].as_f64()), [Some(4950.0), Some(-99.0)]);
    assert_eq!(named("sizes")["buckets"][0]["count"], 11);
}

#[test]
fn a_job_of_a_later_contract_is_refused_by_its_version_or_its_import() {
    for (ours, theirs, phrases) in [
        ("tidemill:job/guest@1.0.0", "tidemill:job/guest@2.0.0", &["version 2.0.0", "has 1.0.0"][..]),
        ("tidemill:job/whereabouts@", "tidemill:job/hereafter-x@", &["does not provide", "tidemill:job/hereafter-x"]),
    ] {
        let mut component = fs::read(root().join(KEPT_JOB)).unwrap();
        while let Some(place) = component.windows(ours.len()).position(|bytes| bytes == ours.as_bytes()) {
            component[place..][..ours.len()].copy_from_slice(theirs.as_bytes());
        }
        let file = tempfile::Builder::new().suffix(".wasm").tempfile().unwrap();
        fs::write(&file, component).unwrap();
        tidemill().arg("plan").arg(file.path()).fails_with(phrases);
    }
}

#[test]
fn a_plan_with_a_member_of_a_later_sdk_is_refused_with_both_versions() {
    let own = env!("CARGO_PKG_VERSION");
    let refusal = |version: &str| {
        let plan = json!({"version": 1, "sdk": {"language": "rust", "version": version}, "jobs": [{"novelty": 1}]});
        run(&[], "tests/jobs/puppet").arg(plan.to_string()).fails_with(&["novelty"]).stderr
    };
    assert!(refusal("999.0.0-rc.1").contains(&format!("SDK version 999.0.0, and this Tidemill is {own}")));
    assert!(!refusal(own).contains("too old"));
}
