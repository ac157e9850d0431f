//! Clusters on a real Kubernetes API. Each JobManager has only the rights of its Role, and each pod must meet the
//! `restricted` Pod Security Standard.

mod chart;
mod commands;
mod container;
mod kubelet;

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::control_plane::Namespace;
use crate::support::{Running, job, tidemill};
use container::{items, text};

const CHECKPOINTS: &str = "-Dexecution.checkpointing.interval=100ms \
                           -Drestart-strategy.exponential-delay.initial-backoff=100ms";

fn restricted_namespace() -> Option<Namespace> {
    let namespace = Namespace::new()?;
    let label = "pod-security.kubernetes.io/enforce=restricted";
    namespace.kubectl().args(["label", "namespace", &namespace.name, label]).succeeds();
    Some(namespace)
}

/// `what` is as for `kubectl get`.
fn names(namespace: &Namespace, what: &str) -> Vec<String> {
    items(&namespace.get(what)["items"]).iter().map(|it| text(&it["metadata"]["name"]).to_owned()).collect()
}

/// `tidemill VERB -m ADDRESS`
fn client(verb: &str, rest: &str) -> Command {
    let mut command = tidemill();
    command.args([verb, "-m", rest]).env("NO_PROXY", "*");
    command
}

/// Returns the job's id. Its checkpoints go to a folder in `shared`.
#[track_caller]
fn submit(mut run: Command, shared: &Path, path: &str, args: &str) -> String {
    run.args(["-d", "-p", "2"]).args(CHECKPOINTS.split_whitespace());
    run.arg(format!("-Dexecution.checkpointing.dir={}/checkpoints", shared.display()));
    let printed = run.arg(job(path)).args(args.split_whitespace()).succeeds().stdout;
    printed.split_whitespace().last().unwrap().to_owned()
}

/// What `tidemill list` says of the only job. Null while no JobManager answers.
fn the_job(mut list: Command) -> Value {
    let listed: Value = serde_json::from_str(&list.args(["-a", "--json"]).fed(b"").stdout).unwrap_or_default();
    assert_ne!(listed["jobs"][0]["state"], "FAILED");
    listed["jobs"][0].clone()
}
