//! `tidemill kubernetes`

use std::fs;
use std::process::Command;

use super::kubelet::Kubelet;
use super::{chart, client, names, restricted_namespace, submit};
use crate::cluster::counting::SPREAD;
use crate::cluster::harness::{Server, wait_until};
use crate::control_plane::Namespace;
use crate::minio::Bucket;
use crate::support::{Running, job, part_lines, tidemill};

const ALL: &str = "deployments,pods,services,configmaps,secrets,serviceaccounts,roles,rolebindings \
                   -l app.kubernetes.io/name=tidemill";
const OPEN: &str =
    "kubernetes.cluster-id=words kubernetes.container.image.ref=tidemill security.allow-unauthenticated=true";

fn kubernetes(namespace: &Namespace, verb: &str, settings: &str) -> Command {
    let mut command = tidemill();
    command.args(["kubernetes", verb, "-Dclient.timeout=3min"]);
    command.arg(format!("-Dkubernetes.config.file={}", namespace.kubeconfig.display()));
    command.args(settings.split_whitespace().map(|setting| format!("-D{setting}")));
    command
}

/// Returns its exit code and all that it printed.
#[track_caller]
fn run_beside(kubelet: &mut Kubelet, command: &mut Command) -> (Option<i32>, String) {
    let mut running = Server::start("the command", command);
    kubelet.until("the command to end", |_| !running.is_alive());
    (running.ends().code(), running.log())
}

#[test]
fn one_command_starts_a_session_cluster_and_one_removes_it() {
    let (Some(namespace), shared) = (restricted_namespace(), tempfile::tempdir().unwrap()) else { return };
    let (mut kubelet, dir) = (Kubelet::new(&namespace), shared.path().display());
    let tenants = format!("security.tenants-file={dir}/tenants.yaml");
    let mut add = tidemill();
    add.env("TIDEMILL_SECURITY_TENANTS_FILE", format!("{dir}/tenants.yaml")).args(["tenant", "add", "team", "--path"]);
    let token = add.arg(shared.path()).succeeds().stdout.trim().to_owned();
    let settings = format!(
        "kubernetes.cluster-id=words kubernetes.container.image.ref=tidemill {tenants} taskmanager.numberOfTaskSlots=2 \
         security.internal.secret=hunter2-and-then-some-more"
    );
    let (code, printed) = run_beside(&mut kubelet, &mut kubernetes(&namespace, "session", &settings));
    let expected = format!("Cluster: words\nREST: http://words-rest.{}:8081\n", namespace.name);
    assert!(code == Some(0) && printed.starts_with(&expected), "{printed}");
    kubernetes(&namespace, "session", &settings).fails_with(&["there is a Deployment words already"]);

    let (rest, out) = (kubelet.rest(), shared.path().join("out"));
    client("list", &rest).fails_with(&["token"]);
    let mut run = client("run", &rest);
    run.env("TIDEMILL_REST_TOKEN", token);
    submit(run, shared.path(), SPREAD, &format!("--output {} --rate 100 count", out.display()));
    kubelet.until("output", |_| !part_lines(&out).is_empty());
    let (workers, readable) =
        (kubelet.running("taskmanager"), namespace.get("deployments,pods,configmaps").to_string());
    assert!(workers.len() == 1 && !readable.contains("hunter2") && !readable.contains("blake3:"), "{readable}");
    assert!(
        !kubelet.pods[&workers[0]].manifest.to_string().contains("words-files"),
        "a TaskManager can read the tenants"
    );

    let (code, printed) = run_beside(&mut kubelet, kubernetes(&namespace, "stop", "").arg("words"));
    assert_eq!((code, printed.as_str()), (Some(0), "Removed the cluster words\n"));
    assert!(names(&namespace, "pods").is_empty());
    wait_until("all its objects to go", || names(&namespace, ALL).is_empty());
    kubernetes(&namespace, "stop", "").arg("words").fails_with(&["there is no cluster words"]);
}

#[test]
fn one_command_runs_an_application_whose_cluster_then_removes_itself() {
    let (Some(namespace), Some(bucket)) = (restricted_namespace(), Bucket::new()) else { return };
    let mut kubelet = Kubelet::new(&namespace);
    bucket.put("in/$$(HOME).txt", "to be or not to be\n");
    let s3 = bucket.env().map(|(variable, value)| match variable {
        "AWS_ACCESS_KEY_ID" => format!("s3.access-key={value}"),
        "AWS_SECRET_ACCESS_KEY" => format!("s3.secret-key={value}"),
        "AWS_REGION" => format!("s3.region={value}"),
        _ => format!("s3.endpoint={value}"),
    });
    let settings = format!("{OPEN} {} execution.checkpointing.dir={}", s3.join(" "), bucket.url("checkpoints"));
    let mut command = kubernetes(&namespace, "application", &settings);
    command.args(["-p", "2"]).arg(job("examples/wordcount"));
    command.args(["--input", &bucket.url("in/$$(HOME).txt"), "--output", &bucket.url("out")]);
    let (code, printed) = run_beside(&mut kubelet, &mut command);
    assert!(code == Some(0) && printed.starts_with("Cluster: words\n"), "{printed}");

    kubelet.until("its pods to go", |it| it.pods.len() >= 3 && it.pods.values().all(|pod| pod.is_deleted));
    wait_until("all its objects to go", || names(&namespace, ALL).is_empty());
    assert_eq!(bucket.part_lines("out"), ["be,2", "not,1", "or,1", "to,2"]);
    assert_eq!(names(&namespace, "events --field-selector reason=ApplicationFinished").len(), 1);
}

#[test]
fn a_cluster_that_cannot_start_says_why_and_leaves_nothing() {
    let (Some(namespace), shared) = (restricted_namespace(), tempfile::tempdir().unwrap()) else { return };
    let template = shared.path().join("pod.yaml");
    fs::write(&template, "spec: {containers: [{name: tidemill, imagePullPolicy: Sometimes}]}").unwrap();
    for (settings, complaint) in [
        (String::new(), "Set kubernetes.cluster-id"),
        ("kubernetes.cluster-id=1st".into(), "with a letter first"),
        ("kubernetes.cluster-id=words".into(), "Set security.tenants-file"),
        (
            "kubernetes.cluster-id=words security.allow-unauthenticated=true".into(),
            "Set kubernetes.container.image.ref",
        ),
        (format!("{OPEN} kubernetes.jobmanager.replicas=2"), "Set high-availability.type"),
        (format!("{OPEN} security.tenants-file=missing.yaml"), "cannot read missing.yaml"),
        (format!("{OPEN} kubernetes.pod-template-file.jobmanager={}", template.display()), "\"Sometimes\""),
    ] {
        kubernetes(&namespace, "session", &settings).fails_with(&[complaint]);
    }
    let mut application = kubernetes(&namespace, "application", OPEN);
    application.arg(job("examples/wordcount")).fails_with(&["Set kubernetes.artifacts.local-upload-target"]);

    let mut kubelet = Kubelet::new(&namespace);
    let (code, printed) =
        run_beside(&mut kubelet, kubernetes(&namespace, "application", OPEN).arg("local:///opt/none.wasm"));
    assert!(
        code == Some(1) && printed.contains("did not start: it exited with 1") && printed.contains("/opt/none.wasm"),
        "{printed}"
    );
    wait_until("all its objects to go", || names(&namespace, ALL).is_empty());
}

#[test]
fn the_command_grants_what_the_chart_does_and_leaves_the_charts_cluster_alone() {
    let (Some(namespace), shared) = (restricted_namespace(), tempfile::tempdir().unwrap()) else { return };
    let values =
        "highAvailability.enabled=true,highAvailability.storageDir=/ha,security.tlsSecret=tls,security.tenantsSecret=t";
    let Some(()) = chart::install(&namespace, shared.path(), values) else { return };
    let settings =
        format!("{OPEN} high-availability.type=kubernetes high-availability.storageDir=/ha client.timeout=1ms");
    kubernetes(&namespace, "session", &settings)
        .fails_with(&["not ready after client.timeout", "kubernetes stop words"]);
    let rules = |name: &str| namespace.get(&format!("role {name}"))["rules"].to_string().replace(name, "ID");
    assert_eq!(rules("words"), rules("flights"));
    kubernetes(&namespace, "stop", "").arg("flights").fails_with(&["helm uninstall"]);
}
