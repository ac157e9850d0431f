//! Clusters that several tenants share.

mod grants;
pub mod links;
mod metrics;
mod quotas;
mod records;
mod routes;

use std::fs;
use std::path::Path;
use std::process::Command;

use reqwest::multipart::{Form, Part};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::cluster::harness::{Cluster, Job, wait_until};
use crate::support::{Running, job, part_lines, tidemill};

const COPY: &str = "tests/jobs/copy";
const CHECKPOINTS: &str =
    "execution.checkpointing.dir={dir}/checkpoints execution.checkpointing.savepoint-dir={dir}/savepoints";

/// A cluster with tenants. Its own requests and commands are an admin's.
struct Shared(Cluster);

/// One who has been granted the folder of its name, in which `in/first.txt` holds its name.
struct Tenant<'a> {
    cluster: &'a Cluster,
    name: &'static str,
    token: String,
}

/// `tidemill tenant WORDS`, where `{dir}` stands for the folder that has the file.
fn manage(dir: &Path, words: &str) -> Command {
    let mut command = tidemill();
    command.arg("tenant").env("TIDEMILL_SECURITY_TENANTS_FILE", dir.join("tenants.yaml"));
    command.args(words.split_whitespace().map(|word| word.replace("{dir}", dir.to_str().unwrap())));
    command
}

impl Shared {
    /// With no slots it has no TaskManager.
    fn start(slots: u32, settings: &str) -> Self {
        let (verb, slots) = (
            if slots == 0 { "jobmanager" } else { "cluster" },
            format!("taskmanager.numberOfTaskSlots={}", slots.max(1)),
        );
        let settings =
            format!("security.tenants-file={{dir}}/tenants.yaml jobmanager.data-dir={{dir}}/data {slots} {settings}");
        let mut token = None;
        let mut cluster = Cluster::launch(verb, &settings, |_, dir| {
            token = Some(manage(dir.as_ref(), "add admin --role admin").succeeds().stdout.trim().into());
        });
        cluster.token = token;
        Self(cluster)
    }

    #[track_caller]
    fn manage(&self, words: &str) -> String {
        manage(self.0.path("tenants.yaml").parent().unwrap(), words).succeeds().stdout.trim().into()
    }

    fn add(&self, name: &'static str, options: &str) -> Tenant<'_> {
        fs::create_dir_all(self.0.path(name).join("in")).unwrap();
        fs::write(self.0.path(name).join("in/first.txt"), format!("{name}\n")).unwrap();
        Tenant { cluster: &self.0, name, token: self.manage(&format!("add {name} --path {{dir}}/{name} {options}")) }
    }

    fn audit(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.0.path("data/audit.jsonl")).unwrap();
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl<'a> Tenant<'a> {
    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.cluster.anonymous_request(method, path).bearer_auth(&self.token)
    }

    fn get(&self, path: &str) -> (u16, Value) {
        self.cluster.send(self.request(Method::GET, path))
    }

    fn post(&self, path: &str, body: Value) -> (u16, Value) {
        self.cluster.send(self.request(Method::POST, path).json(&body))
    }

    fn upload(&self) -> (u16, Value) {
        let form = Form::new().part("jarfile", Part::bytes(fs::read(job(COPY)).unwrap()).file_name("copy.wasm"));
        self.cluster.send(self.request(Method::POST, "/jars/upload").multipart(form))
    }

    fn command(&self, verb: &str) -> Command {
        let mut command = self.cluster.command(verb);
        command.env("TIDEMILL_REST_TOKEN", &self.token);
        command
    }

    /// Copies lines of text. `{own}` stands for its folder.
    fn copy(&self, options: &str, args: &str) -> Command {
        let [options, args] = [options, args].map(|it| it.replace("{own}", &format!("{{dir}}/{}", self.name)));
        let mut command = self.cluster.run(&options, COPY, &format!("--from text --to text {args}"));
        command.env("TIDEMILL_REST_TOKEN", &self.token);
        command
    }

    /// A job that copies `in` to `out` without end.
    #[track_caller]
    fn submit(&self, options: &str) -> Job<'a> {
        let printed =
            self.copy(&format!("-d {options}"), "--input {own}/in --watch 50 --output {own}/out").succeeds().stdout;
        self.cluster.job(printed.split_whitespace().last().unwrap())
    }

    /// Returns its location.
    #[track_caller]
    fn savepoint(&self, job: &Job<'_>) -> String {
        job.runs();
        let printed = self.command("savepoint").arg(&job.id).succeeds().stdout;
        printed.split_whitespace().last().unwrap().into()
    }

    fn output(&self) -> Vec<String> {
        part_lines(self.cluster.path(self.name).join("out"))
    }
}

#[track_caller]
fn assert_fails_for(job: &Job<'_>, cause: &str) {
    job.reaches("FAILED");
    assert!(job.failures().last().unwrap().contains(cause), "{:?}", job.failures());
}

#[test]
fn the_command_keeps_a_file_that_holds_no_token() {
    let dir = tempfile::tempdir().unwrap();
    let manage = |words: &str| manage(dir.path(), words);
    let listed = || serde_json::from_str::<Value>(&manage("list --json").succeeds().stdout).unwrap()["tenants"].take();
    manage("list").fails_with(&["tidemill tenant add"]);
    let token = manage("add a --slots 2 --package-storage 1mb --path /data").succeeds().stdout;
    fs::write(dir.path().join("db.yaml"), "type: postgres\nurl: postgres://a:hunter2@db/a").unwrap();
    manage("grant a --path s3://lake/a --http-host api:443 --connection db={dir}/db.yaml").succeeds();
    manage("set a --slots unlimited --jobs 3").succeeds();
    manage("withdraw a --path /data/").succeeds();
    let tenant = listed()[0].take();
    assert_eq!(
        tenant["quotas"],
        json!({"slots": null, "jobs": 3, "package-storage": 1 << 20, "checkpoint-storage": null})
    );
    assert_eq!([&tenant["paths"], &tenant["connections"]], [&json!(["s3://lake/a"]), &json!(["db"])]);
    let shown = manage("list").succeeds().stdout;
    assert!(shown.contains("api:443") && !shown.contains("hunter2") && !shown.contains("blake3"), "{shown}");

    let file = || fs::read_to_string(dir.path().join("tenants.yaml")).unwrap();
    let before = file();
    assert!(!before.contains(token.trim().rsplit('_').next().unwrap()));
    manage("add a").fails_with(&["already"]);
    manage("add ../a").fails_with(&["cannot be the name"]);
    manage("grant a --path data").fails_with(&["absolute folder"]);
    manage("token b").fails_with(&["no tenant \"b\". The file has a"]);
    manage("revoke a 0").fails_with(&["no token with that id"]);
    assert_eq!(file(), before);
    manage("remove a").succeeds();
    assert_eq!(listed(), json!([]));
}

#[test]
fn the_file_is_reloaded_and_a_broken_edit_changes_nothing() {
    let shared = Shared::start(1, "");
    let ann = shared.add("ann", "");
    let job = ann.submit("");
    assert_eq!(ann.get("/jobmanager/config").0, 403);
    shared.manage("set ann --role admin");
    assert_eq!(ann.get("/jobmanager/config").0, 200);

    let (file, good) = (shared.0.path("tenants.yaml"), fs::read_to_string(shared.0.path("tenants.yaml")).unwrap());
    fs::write(&file, good.replace("role:", "roll:")).unwrap();
    assert_eq!(ann.get("/jobmanager/config").0, 200);
    wait_until("the edit to be reported", || shared.0.server.log().contains("unknown field `roll`"));
    job.runs();

    fs::write(&file, good).unwrap();
    shared.manage("remove ann");
    ann.command("list").fails_with(&["has been revoked"]);
    assert_fails_for(&job, "its tenant ann has been removed");
}
