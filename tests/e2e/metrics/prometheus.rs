//! `/metrics`, as Prometheus's own tool and the Grafana dashboard find it. `tests/setup/prometheus.sh` installs the tool.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};

use super::{PAUSED, STATEFUL};
use crate::cluster::harness::{Cluster, Server, configured};
use crate::support::{Running, root};

pub struct Page(pub String);

impl Page {
    pub fn of(cluster: &Cluster) -> Self {
        Self::at(cluster, cluster.request(Method::GET, "/metrics"))
    }

    pub fn at(cluster: &Cluster, request: RequestBuilder) -> Self {
        Self(cluster.succeeds(request).as_str().unwrap().into())
    }

    /// Of the first series of `tidemill_NAME` that has these labels.
    pub fn value(&self, name: &str, labels: &[&str]) -> Option<f64> {
        let is_meant = |line: &&str| line.split(['{', ' ']).next() == Some(&format!("tidemill_{name}"));
        let line = self.0.lines().filter(is_meant).find(|line| labels.iter().all(|label| line.contains(label)))?;
        line.rsplit(' ').next()?.parse().ok()
    }
}

/// A request for the metrics of a TaskManager that has a port for them.
pub fn scrape(task_manager: &mut Server) -> RequestBuilder {
    Client::builder().no_proxy().build().unwrap().get(task_manager.says("serving metrics at "))
}

fn names_in(text: &str) -> BTreeSet<&str> {
    text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').filter(|it| it.starts_with("tidemill_")).collect()
}

fn promtool() -> Option<Command> {
    let program = std::env::var_os("TIDEMILL_PROMTOOL");
    if program.is_none() {
        assert!(std::env::var_os("CI").is_none(), "TIDEMILL_PROMTOOL is not set. Source tests/setup/prometheus.sh");
        eprintln!("promtool's checks are skipped: source tests/setup/prometheus.sh");
    }
    program.map(Command::new)
}

#[test]
fn both_processes_satisfy_promtool_and_have_all_that_grafana_and_the_manual_name() {
    let cluster =
        Cluster::start("execution.checkpointing.dir={dir}/checkpoints execution.checkpointing.interval=100ms");
    let mut worker = cluster.task_manager("worker", 2, "metrics.reporter.prom.port=0");
    let job = cluster.submit(r#"-p1 -Dpipeline.name=a"},tenant="b\"#, STATEFUL, PAUSED);
    job.runs_until("the job's metrics", || Page::of(&cluster).value("user_total", &["numbers"]) == Some(3000.0));
    job.checkpoints();

    let (central, own) = (Page::of(&cluster), Page::at(&cluster, scrape(&mut worker)));
    let name = r#"job_name="a\"},tenant=\"b\\""#;
    assert_eq!(central.value("task_records_read_total", &[name, r#"subtask_index="0""#]), Some(3000.0));
    assert_eq!(central.value("task_watermark_timestamp_seconds", &[]), Some(2.998));
    assert_eq!(central.value("job_state", &[r#"state="RUNNING""#]), Some(1.0));
    assert_eq!(["cluster_slots", "cluster_free_slots"].map(|it| central.value(it, &[])), [Some(2.0), Some(1.0)]);
    assert_eq!(own.value("taskmanager_job_tasks", &[name]), Some(2.0));
    assert_eq!(own.value("taskmanager_connected", &[]), Some(1.0));
    assert!(
        own.value("taskmanager_job_memory_bytes", &[]) > Some(1e6) && own.value("process_threads", &[]) > Some(2.0)
    );

    let both = [&*central.0, &*own.0].concat();
    assert!(both.lines().all(|line| line.starts_with(['#']) || line.starts_with("tidemill_")));
    let read = |path: &str| fs::read_to_string(root().join(path)).unwrap();
    let (dashboard, manual, exported) =
        (read("deploy/grafana/tidemill.json"), read("docs/metrics.md"), names_in(&both));
    assert!(names_in(&dashboard).len() > 20);
    assert_eq!(&names_in(&dashboard) - &exported, BTreeSet::new(), "Grafana asks for these in vain");
    assert_eq!(&exported - &names_in(&manual), BTreeSet::new(), "the manual lacks these");
    let unseen = &names_in(&manual) - &exported;
    assert!(unseen.iter().all(|it| *it == "tidemill_" || it.contains("_lookup_")), "the manual invents {unseen:?}");

    let Some(mut check_rules) = promtool() else { return };
    for page in [central, own] {
        let ran = promtool().unwrap().args(["check", "metrics"]).fed(page.0.as_bytes());
        assert_eq!((ran.code, ran.stdout + &ran.stderr), (Some(0), String::new()));
    }
    let dashboard: Value = serde_json::from_str(&dashboard.replace("$__rate_interval", "1m")).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().filter_map(|it| it["targets"].as_array()).flatten();
    let rules = targets.enumerate().map(|(number, it)| json!({"record": format!("query{number}"), "expr": it["expr"]}));
    let file = cluster.path("rules.json");
    fs::write(&file, json!({"groups": [{"name": "grafana", "rules": Vec::from_iter(rules)}]}).to_string()).unwrap();
    check_rules.args(["check", "rules"]).arg(file).succeeds();
}

#[test]
fn a_task_manager_keeps_its_metrics_from_other_machines_and_from_web_pages() {
    let open = "metrics.reporter.prom.port=0 taskmanager.bind-host=0.0.0.0 taskmanager.host=127.0.0.1";
    let cluster = Cluster::start("");
    let secret = format!("jobmanager.rpc.address={} security.internal.secret={}", cluster.rpc, "s".repeat(32));
    configured("taskmanager", &format!("{open} {secret}"))
        .fails_with(&["metrics.reporter.prom.port", "security.tenants-file"]);

    let mut worker = cluster.task_manager("worker", 1, "metrics.reporter.prom.port=0");
    assert_eq!(cluster.send(scrape(&mut worker)).0, 200);
    assert_eq!(cluster.send(scrape(&mut worker).header("host", "example.com")).0, 403);
}
