//! The REST API, beside Flink's and its own OpenAPI document.

mod shapes;

use std::cell::RefCell;
use std::{env, fs};

use reqwest::multipart::{Form, Part};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::cluster::counting::SPREAD;
use crate::cluster::harness::{Cluster, Job, wait_for, wait_until};
use crate::support::{Running, job, root};
use shapes::{is_as_documented, unlike_flinks};

/// A cluster whose every answer is checked against its document.
struct Api {
    cluster: Cluster,
    document: Value,
    differences: RefCell<Vec<String>>,
}

impl Api {
    fn new(slots: u32, settings: &str) -> Self {
        let cluster = Cluster::in_one_process(slots, settings);
        Self { document: cluster.get("/openapi.json"), cluster, differences: RefCell::default() }
    }

    #[track_caller]
    fn send(&self, method: &str, path: &str, finish: impl FnOnce(RequestBuilder) -> RequestBuilder) -> (u16, Value) {
        let request = self.cluster.request(method.parse().unwrap(), &format!("/v1{path}"));
        let (status, answer) = self.cluster.send(finish(request));
        assert!(is_as_documented(&self.document, method, path, status, &answer), "{method} {path}: {status} {answer}");
        (status, answer)
    }

    #[track_caller]
    fn call(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        self.send(method, path, |request| request.json(&body))
    }

    /// Notes how the answer differs from the recording.
    #[track_caller]
    fn like(&self, name: &str, (status, answer): (u16, Value)) -> Value {
        let recorded = recording(name);
        assert_eq!(status, recorded["status"], "{name}: {answer}");
        self.differences.borrow_mut().extend(unlike_flinks(&recorded["response"], &answer, &format!(".{name}")));
        answer
    }

    /// Each is the name of a recording, and the rest of the path.
    #[track_caller]
    fn gets(&self, prefix: &str, routes: &[(&str, &str)]) {
        routes
            .iter()
            .for_each(|(name, rest)| _ = self.like(name, self.call("GET", &format!("{prefix}{rest}"), json!({}))));
    }

    #[track_caller]
    fn upload(&self, bytes: Vec<u8>) -> (u16, Value) {
        let form = Form::new().part("jarfile", Part::bytes(bytes).file_name("../spread.wasm"));
        self.send("POST", "/jars/upload", |request| request.multipart(form))
    }

    /// The path of an upload of `spread`.
    fn jar(&self) -> String {
        let uploaded = self.like("jars-upload", self.upload(fs::read(job(SPREAD)).unwrap()));
        format!("/jars/{}", text(&uploaded["filename"]).rsplit('/').next().unwrap())
    }

    fn run_body(&self, mode: &str) -> Value {
        let settings = json!({
            "execution.checkpointing.dir": self.cluster.path("checkpoints"),
            "restart-strategy.type": "none",
        });
        let args = json!(["--output", self.cluster.path("out"), "--rate", "500", mode]);
        json!({"entryClass": "Demo", "parallelism": 2, "programArgsList": args, "flinkConfiguration": settings})
    }

    fn run(&self, jar: &str, body: Value) -> Job<'_> {
        self.cluster.job(text(&self.like("jars-run", self.call("POST", &format!("{jar}/run"), body))["jobid"]))
    }

    /// Posts to `path`, and returns the answer that says how that ended.
    fn operate(&self, trigger: &str, path: &str, body: Value) -> (u16, Value) {
        let id = self.like(trigger, self.call("POST", path, body))["request-id"].clone();
        let status = || self.call("GET", &format!("{path}/{}?wait=1000", text(&id)), json!({}));
        wait_for("an operation", || Some(status()).filter(|(_, it)| it["status"]["id"] == "COMPLETED"))
    }

    #[track_caller]
    fn assert_like_flink(&self) {
        assert_eq!(self.differences.take(), [""; 0]);
    }
}

fn recording(name: &str) -> Value {
    serde_json::from_slice(&fs::read(root().join(format!("tests/data/flink-rest/{name}.json"))).unwrap()).unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// With `UPDATE_MANUAL=1` it rewrites the file.
#[test]
fn the_manual_has_the_served_document() {
    let (served, path) = (Cluster::start("").get("/openapi.json"), root().join("docs/openapi.json"));
    if env::var_os("UPDATE_MANUAL").is_some() {
        fs::write(&path, format!("{served:#}\n")).unwrap();
    }
    let kept: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    assert!(kept == served, "run this test with UPDATE_MANUAL=1");
}

#[test]
fn a_running_job_is_described_and_steered_as_in_flink() {
    let api = Api::new(3, "taskmanager.resource-id=worker s3.secret-key=hunter2");
    let jar = api.jar();
    api.like("jars-plan", api.call("POST", &format!("{jar}/plan"), api.run_body("count")));
    let job = api.run(&jar, api.run_body("count"));
    let (path, details) = (format!("/jobs/{}", job.id), job.get(""));
    job.runs_until("records to cross", || job.get("")["vertices"][1]["metrics"]["read-records"].as_u64() > Some(0));
    let (keyed, application) = (text(&details["vertices"][1]["id"]), text(&details["application-id"]));

    let taken = api.operate("checkpoint-trigger", &format!("{path}/checkpoints"), json!({"checkpointType": "FULL"}));
    let number = api.like("checkpoint-status-success", taken)["operation"]["checkpointId"].clone();
    let save = |dir| api.operate("savepoint-trigger", &format!("{path}/savepoints"), json!({"target-directory": dir}));
    api.like("savepoint-status-success", save(api.cluster.path("savepoints")));
    fs::write(api.cluster.path("file"), "").unwrap();
    api.like("savepoint-status-failure", save(api.cluster.path("file")));
    wait_until("the report to have them", || job.get("/checkpoints")["counts"]["completed"] == 2);

    api.gets("", &[("config", "/config"), ("overview", "/overview"), ("jobs", "/jobs"), ("jars-list", "/jars")]);
    api.gets("", &[("jobs-overview", "/jobs/overview"), ("applications-overview", "/applications/overview")]);
    api.gets("/taskmanagers", &[("taskmanagers", ""), ("taskmanager", "/worker")]);
    api.gets(
        "/jobmanager",
        &[("jobmanager-config", "/config"), ("jobmanager-metrics-get", "/metrics?get=numRunningJobs")],
    );
    assert!(!api.cluster.get("/jobmanager/config").to_string().contains("hunter2"));
    api.gets(
        &format!("/applications/{application}"),
        &[
            ("application", ""),
            ("application-exceptions", "/exceptions"),
            ("application-jobmanager-config", "/jobmanager/config"),
        ],
    );
    api.gets(
        &path,
        &[
            ("job", ""),
            ("job-status", "/status"),
            ("job-plan", "/plan"),
            ("job-config", "/config"),
            ("job-accumulators", "/accumulators"),
            ("job-execution-result-in-progress", "/execution-result"),
            ("job-metrics-list", "/metrics"),
            ("job-metrics-get", "/metrics?get=numberOfCompletedCheckpoints"),
            ("checkpoints", "/checkpoints"),
            ("checkpoints-config", "/checkpoints/config"),
            ("checkpoint-details", &format!("/checkpoints/details/{number}")),
            ("checkpoint-subtasks", &format!("/checkpoints/details/{number}/subtasks/{keyed}")),
            ("resource-requirements-get", "/resource-requirements"),
        ],
    );
    api.gets(
        &format!("{path}/vertices/{keyed}"),
        &[
            ("vertex", ""),
            ("vertex-backpressure", "/backpressure"),
            ("vertex-metrics-list", "/metrics"),
            ("vertex-metrics-get", "/metrics?get=0.busyTimeMsPerSecond,noSuchMetric"),
            ("vertex-subtasks-metrics-list", "/subtasks/metrics"),
            ("vertex-subtasks-metrics-get", "/subtasks/metrics?get=numRecordsIn"),
        ],
    );
    let rate = || job.get(&format!("/vertices/{keyed}/subtasks/metrics?get=numRecordsInPerSecond"))[0]["sum"].as_f64();
    wait_until("the rate to be about the source's", || rate().is_some_and(|rate| (400.0..600.0).contains(&rate)));

    let bounds = json!({keyed: {"parallelism": {"lowerBound": 1, "upperBound": 4}}});
    api.like("resource-requirements-put", api.call("PUT", &format!("{path}/resource-requirements"), bounds));
    job.runs_until("the slots that there are to be used", || job.get("")["vertices"][1]["parallelism"] == 3);
    wait_until("the rescale to end", || job.get("/rescales/overview")["rescalesCounts"]["completed"] == 1);
    api.gets(&path, &[("job-rescales-overview", "/rescales/overview")]);
    assert_eq!(job.get("")["vertices"][0]["parallelism"], 2);

    let second =
        api.like("jars-run-application", api.call("POST", &format!("{jar}/run-application"), api.run_body("count")));
    let second = format!("/applications/{}", text(&second["applicationid"]));
    let waiting = api.cluster.job(text(&api.cluster.get(&second)["jobs"][0]["jid"]));
    wait_until("it to say why it waits", || waiting.get("")["waiting"] == "it needs 2 slots, and 0 are free");
    api.gets(&format!("/jobs/{}", waiting.id), &[("job-waiting-for-slots", "")]);
    api.like("application-cancel", api.call("POST", &format!("{second}/cancel"), json!({})));
    waiting.reaches("CANCELED");
    assert_eq!(api.cluster.get(&second)["status"], "CANCELED");

    api.like("jars-delete", api.call("DELETE", &jar, json!({})));
    api.like("job-cancel", api.call("PATCH", &format!("{path}?mode=cancel"), json!({})));
    assert_eq!(api.call("GET", &format!("{path}/progress?wait=60000"), json!({})).1["state"], "CANCELED");
    api.like("job-cancel-again", api.call("PATCH", &path, json!({})));
    api.gets(&path, &[("job-execution-result-canceled", "/execution-result")]);
    api.assert_like_flink();
}

#[test]
fn failures_watermarks_and_backpressure_are_told() {
    let api = Api::new(5, "");
    let jar = api.jar();
    let failing = api.run(&jar, api.run_body("fail"));
    failing.reaches("FAILED");
    let path = format!("/jobs/{}", failing.id);
    api.gets(&path, &[("job-exceptions", "/exceptions"), ("job-execution-result-failed", "/execution-result")]);
    assert!(failing.failures()[0].contains("it is SystemTime"));
    assert_eq!(api.call("PATCH", &path, json!({})).0, 409);

    let input = root().join("examples/departures/data/week.csv");
    let timed = api.cluster.submit("", "examples/departures", &format!("--input {} --rate 50", input.display()));
    let watermarks = format!("/vertices/{}/watermarks", text(&timed.get("")["vertices"][1]["id"]));
    timed.runs_until("a watermark", || {
        timed.get(&watermarks)[0]["value"].as_str().is_some_and(|it| it.starts_with("13"))
    });
    api.gets(&format!("/jobs/{}", timed.id), &[("vertex-watermarks", &watermarks)]);
    api.assert_like_flink();

    let slow = api.cluster.submit("", SPREAD, "--output {dir}/none slow");
    let backpressure = format!("/vertices/{}/backpressure", text(&slow.get("")["vertices"][0]["id"]));
    slow.runs_until("high backpressure", || slow.get(&backpressure)["backpressureLevel"] == "high");
}

#[test]
fn refusals_are_one_sentence_with_a_fitting_status() {
    let api = Api::new(2, "rest.server.max-content-length=8mb");
    let (jar, zeros) = (api.jar(), "0".repeat(32));
    let job = api.run(&jar, json!({"programArgsList": ["--output", api.cluster.path("out"), "--rate", "1", "count"]}));
    let (run, path) = (format!("{jar}/run"), format!("/jobs/{}", job.id));
    let vertex = text(&job.get("")["vertices"][0]["id"]).to_owned();
    let with = |name: &str, value: Value| {
        let mut body = api.run_body("count");
        body[name] = value;
        body
    };
    let bounds = |lower: u32, upper: u32| json!({&vertex: {"parallelism": {"lowerBound": lower, "upperBound": upper}}});
    let none = json!({});
    for (method, path, body, status, phrase) in [
        ("POST", "/jobs".into(), none.clone(), 400, "Java plan"),
        ("GET", format!("/jobs/{zeros}/status"), none.clone(), 404, "there is no job"),
        ("GET", "/jobs/%ff".into(), none.clone(), 400, "UTF-8"),
        ("GET", format!("/applications/{zeros}"), none.clone(), 404, "there is no application"),
        ("GET", "/taskmanagers/nobody".into(), none.clone(), 404, "there is no TaskManager"),
        ("GET", format!("{path}/vertices/{zeros}"), none.clone(), 404, "has no vertex"),
        ("GET", format!("{path}/checkpoints/details/7"), none.clone(), 404, "checkpoint 7"),
        ("GET", format!("{path}/checkpoints/details/seven"), none.clone(), 400, "seven"),
        ("GET", format!("{path}/checkpoints/config"), none.clone(), 404, "Checkpointing has not been enabled"),
        ("GET", format!("{path}/log?wait=long"), none.clone(), 400, "wait"),
        ("GET", format!("{path}/log?from=start"), none.clone(), 400, "an earlier page"),
        ("POST", format!("{path}/suspend"), none.clone(), 409, "execution.checkpointing.dir"),
        ("POST", format!("{path}/savepoints"), none.clone(), 400, "savepoint-dir"),
        ("POST", format!("{path}/rescales"), none.clone(), 400, "parallelism"),
        ("PUT", format!("{path}/resource-requirements"), bounds(3, 2), 400, "the lower one first"),
        ("PUT", format!("{path}/resource-requirements"), bounds(9, 9), 409, "would need 9 slots"),
        ("POST", "/jars/upload".into(), none.clone(), 400, "multipart"),
        ("POST", "/jars/nothing/run".into(), none.clone(), 404, "no uploaded package"),
        ("POST", run.clone(), none.clone(), 400, "Usage: spread"),
        ("POST", run.clone(), with("jobId", json!(job.id)), 400, "already"),
        ("POST", run.clone(), with("parallelism", json!(0)), 400, "parallelism.default"),
        ("POST", run.clone(), with("savepointPath", json!(api.cluster.path("gone"))), 400, "there is no savepoint"),
        ("POST", run.clone(), with("flinkConfiguration", json!({"rest.port": "1"})), 400, "belongs to the cluster"),
        ("POST", run.clone(), json!({"programArgsList": ["x".repeat(2 << 20)]}), 413, "limit"),
    ] {
        let answer = api.call(method, &path, body);
        assert!(answer.0 == status && text(&answer.1["errors"][0]).contains(phrase), "{path}: {answer:?}");
    }
    for (bytes, status, phrase) in [(5, 400, "not WebAssembly"), (40 << 20, 413, "rest.server.max-content-length")] {
        let answer = api.upload(vec![0; bytes]);
        assert!(answer.0 == status && text(&answer.1["errors"][0]).contains(phrase), "{answer:?}");
    }
    assert_eq!(api.cluster.get("/jars")["files"].as_array().unwrap().len(), 1);
    assert!(text(&api.call("POST", &format!("{run}?programArg=--help"), none).1["help"]).contains("--splits"));
}

#[test]
fn only_a_session_cluster_takes_jobs() {
    let endless = |command: &mut std::process::Command, dir: &str| {
        command.arg(job(SPREAD)).args(["--output", &format!("{dir}/out"), "--rate", "1", "count"]);
    };
    let application = Cluster::launch("application", "", endless);
    application.run("-d", SPREAD, "--output {dir}/more count").fails_with(&["runs only its own package"]);
    assert_eq!(application.succeeds(application.request(Method::GET, "/jars"))["files"], json!([]));

    let folder = tempfile::tempdir().unwrap();
    let mut command = crate::support::tidemill();
    endless(command.args(["run", "-Drest.port=0"]), folder.path().to_str().unwrap());
    let mut embedded = crate::cluster::harness::Server::start("run", &mut command);
    let address = embedded.says("REST: http://");
    crate::support::run(&["-m", &address], SPREAD).fails_with(&["an embedded run takes no packages"]);
}
