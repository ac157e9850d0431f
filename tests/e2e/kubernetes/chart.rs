//! Clusters that Helm installs.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::kubelet::Kubelet;
use super::{client, names, restricted_namespace, submit, the_job};
use crate::cluster::counting::{SPREAD, counted};
use crate::control_plane::Namespace;
use crate::departures::{data, flinks_hours, late_rows};
use crate::deploy::{CHART, tool};
use crate::examples::assert_same;
use crate::support::{Running, part_lines, root};

const TASK_MANAGERS: &str = "pods -l app.kubernetes.io/component=taskmanager";
/// So that no TaskManager is released while a new leader reads its jobs.
const PATIENT: &str = r"config.resourcemanager\.taskmanager-timeout=3min";

fn helm(namespace: &Namespace) -> Option<Command> {
    let mut helm = tool("helm")?;
    helm.env("KUBECONFIG", &namespace.kubeconfig);
    Some(helm)
}

/// Installs or upgrades the release `flights`, whose jobs may use `shared`.
#[track_caller]
pub fn install(namespace: &Namespace, shared: &Path, values: &str) -> Option<()> {
    let config = json!({
        "sandbox.paths": [shared, root()],
        "resourcemanager.start-worker.retry-interval": "200 ms",
        "resourcemanager.taskmanager-timeout": "3 s",
    });
    let mut helm = helm(namespace)?;
    helm.args(["upgrade", "--install", "flights", CHART, "--set-json", &format!("config={config}")]);
    helm.args(["--set", "security.allowUnauthenticated=true,taskManager.slots=1", "--set", values]).succeeds();
    Some(())
}

#[test]
fn a_job_gets_pods_survives_the_loss_of_one_and_gives_them_back() {
    let (Some(namespace), shared) = (restricted_namespace(), tempfile::tempdir().unwrap()) else { return };
    let Some(()) = install(&namespace, shared.path(), "taskManager.podSpec.nodeSelector.disk=fast") else { return };
    let mut kubelet = Kubelet::new(&namespace);
    let rest = kubelet.rest();
    assert!(names(&namespace, TASK_MANAGERS).is_empty());
    let account = format!("--as=system:serviceaccount:{}:flights", namespace.name);
    for deed in ["get secrets", "create pods --subresource=exec", "delete deployment/flights", "create leases"] {
        assert_eq!(namespace.kubectl().args(["auth", "can-i", &account]).args(deed.split(' ')).fed(b"").stdout, "no\n");
    }

    let (input, out) = (data("departures-2013.csv.gz"), shared.path().join("out"));
    let args = format!("--input {} --output {} --rate 40000", input.display(), out.display());
    submit(client("run", &rest), shared.path(), "examples/departures", &args);
    let (hourly, published) = (flinks_hours(), || part_lines(out.join("hourly")).len());
    kubelet.until("output", |_| published() > 0);
    let first = kubelet.running("taskmanager");
    let victim = kubelet.pods.get_mut(&first[0]).unwrap();
    victim.server.kill();
    assert!(first.len() == 2 && published() < hourly.len(), "the job had ended");
    let (metadata, spec) = (&victim.manifest["metadata"], &victim.manifest["spec"]);
    assert_eq!(metadata["ownerReferences"][0]["uid"], namespace.get("deployment flights")["metadata"]["uid"]);
    assert!(spec["nodeSelector"]["disk"] == "fast" && spec["automountServiceAccountToken"] == false, "{spec}");
    assert!(!spec.to_string().contains("INTERNAL_SECRET"), "{spec}");

    kubelet.until("the job to finish", |_| the_job(client("list", &rest))["state"] == "FINISHED");
    assert_same(&hourly, &part_lines(out.join("hourly")), "hourly");
    assert_same(&late_rows(), &part_lines(out.join("late")), "late");
    kubelet.until("the TaskManagers to end", |it| it.running("taskmanager").is_empty());
    assert!(names(&namespace, TASK_MANAGERS).is_empty());
    assert_eq!(kubelet.pods.keys().filter(|name| name.contains("taskmanager")).count(), 3);
}

#[test]
fn pods_are_adopted_after_a_failover_replaced_after_an_upgrade_and_removed_with_the_release() {
    let (Some(namespace), shared) = (restricted_namespace(), tempfile::tempdir().unwrap()) else { return };
    let values =
        format!("highAvailability.enabled=true,highAvailability.storageDir={}/ha,{PATIENT}", shared.path().display());
    let Some(()) = install(&namespace, shared.path(), &values) else { return };
    let (mut kubelet, out) = (Kubelet::new(&namespace), shared.path().join("out"));
    let args = format!("--output {} --rate 2000 count", out.display());
    let id = submit(client("run", &kubelet.rest()), shared.path(), SPREAD, &args);
    let goes_on = |kubelet: &mut Kubelet| {
        // What an earlier attempt had under way is published first.
        for _ in 0..3 {
            let before = part_lines(&out).len();
            kubelet.until("more output", |_| part_lines(&out).len() > before);
        }
    };
    goes_on(&mut kubelet);
    let first = kubelet.running("taskmanager");

    let leader = kubelet.pods.values_mut().find(|pod| pod.server.log().contains("asking the provider")).unwrap();
    leader.server.kill();
    kubelet.until("the TaskManagers to join another", |it| {
        first.iter().all(|name| it.pods[name].server.log().matches("joined the JobManager").count() > 1)
    });
    goes_on(&mut kubelet);
    assert_eq!((names(&namespace, TASK_MANAGERS), first.len()), (first.clone(), 2));

    let job_managers = kubelet.running("jobmanager");
    install(&namespace, shared.path(), &format!("{values},image.tag=next"));
    kubelet.until("all pods to be replaced", |it| {
        let running = [it.running("jobmanager"), it.running("taskmanager")].concat();
        running.len() == 4 && running.iter().all(|name| !first.contains(name) && !job_managers.contains(name))
    });
    goes_on(&mut kubelet);
    let mut images = kubelet
        .running("taskmanager")
        .into_iter()
        .map(|name| kubelet.pods[&name].manifest["spec"]["containers"][0]["image"].clone());
    assert!(images.all(|image| image == "tidemill:next"));
    client("stop", &kubelet.rest()).arg("-p").arg(shared.path().join("savepoints")).arg(&id).succeeds();
    assert_eq!(counted(&out).len(), 2);

    helm(&namespace).unwrap().args(["uninstall", "flights"]).succeeds();
    kubelet.until("the pods to go", |it| it.pods.values().all(|pod| pod.is_deleted));
}

#[test]
fn a_waiting_job_says_what_kubernetes_has_against_its_pods() {
    let (Some(namespace), shared) = (restricted_namespace(), tempfile::tempdir().unwrap()) else { return };
    let values =
        r"config.resourcemanager\.taskmanager-registration\.timeout=10s,taskManager.podSpec.serviceAccountName=later";
    let Some(()) = install(&namespace, shared.path(), values) else { return };
    let (mut kubelet, out) = (Kubelet::new(&namespace), shared.path().join("out"));
    let rest = kubelet.rest();
    submit(client("run", &rest), shared.path(), SPREAD, &format!("--output {} --rate 100 count", out.display()));
    let says = |phrase: &str| the_job(client("list", &rest))["waiting"].as_str().is_some_and(|it| it.contains(phrase));
    kubelet.until("the server's refusal", |_| says(r#"serviceaccount "later" not found"#));

    kubelet.refusal = Some("ImagePullBackOff");
    namespace.kubectl().args(["create", "serviceaccount", "later"]).succeeds();
    kubelet.until("the kubelet's reason", |_| says("one is held up: its pod waits (ImagePullBackOff)"));
    let stuck = names(&namespace, TASK_MANAGERS);
    kubelet.refusal = None;
    kubelet.until("output", |_| !part_lines(&out).is_empty());
    assert!(stuck.len() == 1 && !names(&namespace, TASK_MANAGERS).contains(&stuck[0]), "{stuck:?}");
}
