//! What tasks report, a job's own metrics, flame graphs and logs.

pub mod prometheus;

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};

use crate::cluster::harness::{Cluster, Job, wait_for};
use prometheus::Page;

const STATEFUL: &str = "tests/jobs/stateful";
/// Its metrics stay as they are after the numbers below 3,000.
const PAUSED: &str = "--scenario metrics --count 5000 --pause-at 3000";

/// Waits until the job's vertices, as `/tasks` gives them, are as wanted.
#[track_caller]
fn vertices_when(job: &Job<'_>, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let mut vertices = Value::Null;
    job.runs_until(what, || {
        vertices = job.get("/tasks")["vertices"].take();
        holds(&vertices)
    });
    vertices
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[test]
fn a_job_in_any_language_has_counters_gauges_and_histograms() {
    let cluster = Cluster::start("");
    let _worker = cluster.task_manager("worker", 1, "");
    let sum = 2999.0 * 3000.0 / 2.0;
    let buckets = json!([{"le": 10.0, "count": 11}, {"le": 2000.0, "count": 2001}]);
    let expected = json!([
        {"name": "latest", "type": "gauge", "value": -2999.0},
        {"name": "numbers", "type": "counter", "value": 3000.0},
        {"name": "sizes", "type": "histogram", "count": 3000, "sum": sum, "buckets": buckets},
        {"name": "sum", "type": "counter", "value": sum},
    ]);
    for language in ["", "/python", "/ts"] {
        let job = cluster.submit("-p1", &format!("{STATEFUL}{language}"), PAUSED);
        let own = |vertices: &Value, vertex: usize| vertices[vertex]["subtasks"][0]["metrics"].clone();
        let vertices = vertices_when(&job, "all to be counted", |it| own(it, 1)[1]["value"] == 3000.0);
        assert_eq!([own(&vertices, 0), own(&vertices, 1)], [json!([]), expected.clone()], "{language}");

        let (page, id) = (Page::of(&cluster), format!("job_id=\"{}\"", job.id));
        assert_eq!(page.value("user_total", &[&id, "name=\"sum\""]), Some(sum));
        assert_eq!(page.value("user_value", &[&id, "name=\"latest\""]), Some(-2999.0));
        assert_eq!(page.value("user_observed_bucket", &[&id, "name=\"sizes\"", "le=\"2000\""]), Some(2001.0));
        let by_flinks_route = format!("/vertices/{}/metrics?get=0.user.numbers", vertices[1]["id"].as_str().unwrap());
        assert_eq!(job.get(&by_flinks_route), json!([{"id": "0.user.numbers", "value": "3000"}]));
        job.cancel();
    }

    let job = cluster.submit("-p1", STATEFUL, "--scenario metrics --count 3000");
    job.reaches("FINISHED");
    assert_eq!(job.get("/tasks")["vertices"][1]["subtasks"][0]["metrics"], expected);
}

#[test]
fn the_watermark_is_traced_to_the_file_that_holds_it_back() {
    let cluster = Cluster::in_one_process(2, "");
    fs::create_dir(cluster.path("in")).unwrap();
    for (name, year) in [("ahead", 2020), ("behind", 2013)] {
        let rows = format!("EWR,{year}-01-01T10:00:00Z,1\n").repeat(100_000);
        fs::write(cluster.path(&format!("in/{name}.csv")), format!("origin,scheduled,delay\n{rows}")).unwrap();
    }
    let job = cluster.submit("-p2", "examples/departures", "--input {dir}/in --output {dir}/out --rate 100");
    let follow = |vertices: &Value| {
        let holder = &vertices[1]["subtasks"][0]["watermark-held-by"];
        let source = &vertices[0]["subtasks"][holder["subtask"].as_u64()? as usize];
        assert_eq!(holder["vertex"], vertices[0]["id"]);
        source["watermark-held-by"]["split"].as_str().map(str::to_owned)
    };
    vertices_when(&job, "the file that is behind to be named", |vertices| {
        let has_time = vertices[1]["subtasks"][0]["watermark"].is_i64();
        has_time && follow(vertices).is_some_and(|path| path.ends_with("in/behind.csv"))
    });
}

#[test]
fn a_task_that_waits_is_idle_and_tells_its_slot_and_its_checkpoints() {
    let settings = "execution.checkpointing.dir={dir}/checkpoints taskmanager.memory.managed.size=192mb";
    let cluster = Cluster::in_one_process(3, settings);
    let job = cluster.submit("-p1 -Dpipeline.name=waits", STATEFUL, PAUSED);
    let vertices = vertices_when(&job, "the last task to be idle", |vertices| {
        let task = &vertices[1]["subtasks"][0];
        task["totals"]["records-in"] == 3000 && task["idle"] == 1.0
    });
    let [source, last] = [0, 1].map(|vertex| &vertices[vertex]["subtasks"][0]);
    assert_eq!([&source["totals"]["records-read"], &source["totals"]["records-out"]], [3000, 3000]);
    assert!(
        number(&source["totals"]["bytes-out"]) > 3000.0 && source["totals"]["bytes-out"] == last["totals"]["bytes-in"]
    );
    assert_eq!([&last["per-second"]["records-in"], &last["busy"], &last["backpressured"]], [0.0; 3]);
    assert_eq!((&last["watermark"], &last["checkpoint"]), (&json!(2998), &Value::Null));

    let slots = cluster.get("/slots")["taskmanagers"][0]["slots"].take();
    let held = &slots[last["slot"].as_u64().unwrap() as usize];
    assert_eq!([&held["state"], &held["job-id"], &held["job-name"]], ["ALLOCATED", &job.id, "waits"]);
    assert_eq!(held["memory-limit-bytes"], 64 << 20);
    assert!(
        (number(&last["memory-bytes"]) + 1.0..number(&held["memory-limit-bytes"]))
            .contains(&number(&held["memory-bytes"]))
    );
    assert_eq!(slots.as_array().unwrap().iter().filter(|slot| slot["state"] == "FREE").count(), 2);

    cluster.succeeds(cluster.request(Method::POST, &format!("/jobs/{}/checkpoints", job.id)));
    vertices_when(&job, "a checkpoint", |vertices| vertices[1]["subtasks"][0]["checkpoint"]["id"] == 1);
}

#[test]
fn a_flame_graph_names_the_function_that_keeps_a_task_busy() {
    fn samples_in(flame: &Value, function: &str) -> f64 {
        let below = flame["children"].as_array().unwrap().iter().map(|child| samples_in(child, function));
        if flame["name"] == function { number(&flame["value"]) } else { below.sum() }
    }
    let cluster = Cluster::start("");
    let _worker = cluster.task_manager("worker", 1, "");
    let job = cluster.submit("-p1", STATEFUL, "--scenario grind --count 999999999");
    let vertices = vertices_when(&job, "backpressure", |vertices| {
        let share = |vertex: usize, of: &str| number(&vertices[vertex]["subtasks"][0][of]);
        share(0, "backpressured") > 0.5 && share(1, "busy") > 0.5 && share(1, "cpu-cores") > 0.0
    });
    let ask = |query: &str| {
        let path = format!("/jobs/{}/vertices/{}/flamegraph?{query}", job.id, vertices[1]["id"].as_str().unwrap());
        cluster.send(cluster.request(Method::GET, &path))
    };
    let root = wait_for("enough samples", || {
        let (status, mut graph) = ask("subtaskindex=0&duration=1000");
        assert!(status == 200 && graph["endTimestamp"].is_i64(), "{graph}");
        Some(graph["data"].take()).filter(|root| number(&root["value"]) >= 10.0)
    });
    assert!(
        root["name"] == "root" && samples_in(&root, "stateful::metrics::mill") > number(&root["value"]) / 2.0,
        "{root}"
    );

    assert_eq!([ask("duration=30001").0, ask("duration=0").0, ask("subtaskindex=1").0], [400, 400, 404]);
    job.cancel();
    assert_eq!(ask("").0, 409);
}

#[test]
fn a_log_in_json_has_the_job_and_the_task_as_fields() {
    let cluster = Cluster::start("restart-strategy.type=none");
    let mut worker = cluster.task_manager("worker", 1, "env.log.format=json env.log.level=debug");
    fs::write(cluster.path("bad.csv"), "origin,scheduled,delay\nEWR,soon,1\n").unwrap();
    let job = cluster.submit("-p1", "examples/departures", "--input {dir}/bad.csv");
    worker.says("a task has failed");
    let log = worker.log();
    let whole = log[..log.rfind('\n').unwrap()].lines();
    let lines = Vec::from_iter(whole.map(|line| serde_json::from_str::<Value>(line).expect(line)));
    let about = |message: &str| lines.iter().find(|line| line["message"] == message).unwrap();
    let (started, failed) = (about("a task starts"), about("a task has failed"));
    assert_eq!([&started["level"], &failed["level"], &failed["job"]], ["DEBUG", "WARN", &job.id]);
    assert!(failed["subtask"] == 0 && failed["task"].is_string() && failed["timestamp"].is_string(), "{failed}");
    assert!(failed["cause"].as_str().unwrap().contains("bad.csv"), "{failed}");
}
