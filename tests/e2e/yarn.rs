//! Clusters on a real YARN.

mod daemons;
mod hosted;
mod outside;
mod refusals;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::cluster::counting::counted;
use crate::cluster::harness::{wait_for, wait_until};
use crate::control_plane::{Etcd, free_port};
use crate::support::Running;
use daemons::{USER, Yarn, shared};
use hosted::Hosted;

/// Waits until the cluster has just one TaskManager and that runs. Returns its application's id.
#[track_caller]
fn only_task_manager(yarn: &Yarn, cluster: &str) -> String {
    wait_for("a TaskManager to run", || match &yarn.live_task_managers(cluster)[..] {
        [id] if yarn.application(id)["state"] == "RUNNING" => Some(id.clone()),
        _ => None,
    })
}

/// Stops the cluster's only job with a savepoint.
fn stop_job(cluster: &Hosted) {
    let listed = cluster.command("list").succeeds().stdout;
    let id = listed.split_whitespace().find(|it| it.len() == 32 && it.bytes().all(|it| it.is_ascii_hexdigit()));
    cluster.command("stop").arg("-p").arg(cluster.path("savepoints")).arg(id.unwrap()).succeeds();
}

#[test]
fn a_session_starts_with_one_command_gets_task_managers_for_a_job_and_stops_with_another() {
    let Some((yarn, _steady)) = shared() else { return };
    let secret = "8f4c1b7e0d2a49c6b3e5f7a9c1d3e5f7";
    let staging = format!("yarn.staging-directory={}", yarn.hdfs("/user/a%20session"));
    let cluster = Hosted::session(yarn, &format!("{staging} security.internal.secret={secret}"));
    assert!(yarn.task_managers(&cluster.id).is_empty());
    assert_eq!((yarn.hdfs_entries("/user/a%20session"), cluster.report()["user"].take()), (1, USER.into()));

    cluster.run("-p 2", "--records 3000 count").succeeds();
    assert_eq!(counted(&cluster.path("counted")), [3000, 3000]);
    let task_managers = yarn.live_task_managers(&cluster.id);
    assert_eq!(task_managers.len(), 2);

    for id in task_managers.iter().chain([&cluster.id]) {
        let shown = format!("{} {} {:?}", yarn.logs(id), yarn.application(id), yarn.processes(id));
        assert!(shown.contains("export CONTAINER_ID") && shown.contains("--config") && !shown.contains(secret));
    }

    assert!(cluster.yarn("stop").arg(&cluster.id).succeeds().stderr.contains("Stopped"));
    assert!(yarn.live_task_managers(&cluster.id).is_empty());
    assert_eq!(cluster.ended()["state"], "KILLED");
    assert_eq!(yarn.hdfs_entries("/user/a%20session"), 0);
}

#[test]
fn an_application_takes_any_text_as_text_and_leaves_nothing_but_its_output() {
    let Some((yarn, _steady)) = shared() else { return };
    let output = "it's \"$HOME\" `id` $(id); {{USER}} <LOG_DIR> <CPS> \\ é";
    let cluster = Hosted::application(yarn, "parallelism.default=2", output, "--records 3000 count");
    let report = cluster.ended();
    assert_eq!((&report["finalStatus"], &report["name"]), (&"SUCCEEDED".into(), &"spread".into()), "{report}");
    assert_eq!(counted(&cluster.path(output)), [3000, 3000]);
    assert_eq!(yarn.task_managers(&cluster.id).len(), 2);
    assert!(!cluster.has_staged_files());
}

#[test]
fn an_application_whose_job_fails_says_why_and_is_not_run_again() {
    let Some((yarn, _steady)) = shared() else { return };
    let settings = "restart-strategy.type=none yarn.application-attempts=2 jobmanager.data-dir={dir}/data";
    let cluster = Hosted::application(yarn, settings, "counted", "fail");
    let report = cluster.ended();
    assert_eq!(report["finalStatus"], "FAILED");
    assert!(report["diagnostics"].as_str().unwrap().contains("it is SystemTime"), "{report}");
    assert!(report["amContainerLogs"].as_str().unwrap().contains("_01_000001"), "{report}");
    assert!(!cluster.has_staged_files());
}

/// The first JobManager's container is lost, and the job is stopped once the second has resumed it.
fn outlives_its_job_manager(yarn: &'static Yarn, settings: &str) {
    let mut cluster = Hosted::application(yarn, settings, "counted", "--rate 2000 count");
    cluster.publishes();
    let first = cluster.report()["amRPCAddress"].take();
    yarn.crash(&cluster.id, "yarn container");
    let is_another = |it: &Value| it["state"] == "RUNNING" && it["amRPCAddress"] != first;
    let report = wait_for("another JobManager", || Some(cluster.report()).filter(is_another));
    cluster.rest = report["amRPCAddress"].as_str().unwrap().into();
    // The first may be what the old TaskManager was publishing.
    cluster.publishes();
    cluster.publishes();
    stop_job(&cluster);
    assert_eq!(cluster.ended()["finalStatus"], "SUCCEEDED");
    assert_eq!(counted(&cluster.path("counted")).len(), 2);
    assert!(!cluster.has_staged_files());
}

#[test]
fn a_second_attempt_resumes_an_application_from_its_data_folder() {
    let Some((yarn, _steady)) = shared() else { return };
    outlives_its_job_manager(yarn, "yarn.application-attempts=2 jobmanager.data-dir={dir}/data");
}

#[test]
fn a_second_attempt_resumes_an_application_with_high_availability() {
    let (Some((yarn, _steady)), Some(etcd)) = (shared(), Etcd::start()) else { return };
    let election = format!("high-availability.type=etcd high-availability.etcd.endpoints=http://{}", etcd.address);
    outlives_its_job_manager(yarn, &format!("{election} high-availability.storageDir={{dir}}/availability"));
}

#[test]
fn task_managers_end_when_their_job_manager_is_killed_behind_its_back() {
    let Some((yarn, _steady)) = shared() else { return };
    let cluster = Hosted::session(yarn, "slotmanager.number-of-slots.min=1");
    let task_manager = only_task_manager(yarn, &cluster.id);
    yarn.kill(&cluster.id);
    assert_eq!(yarn.ended(&task_manager)["diagnostics"], "its JobManager has ended");
    cluster.ended();

    assert!(cluster.has_staged_files());
    assert!(cluster.yarn("stop").arg(&cluster.id).succeeds().stderr.contains("Nothing of"));
    assert!(!cluster.has_staged_files());
}

#[test]
fn a_shipped_file_is_in_the_working_folder() {
    let Some((yarn, _steady)) = shared() else { return };
    let folder = tempfile::tempdir().unwrap();
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let [certificate, key] = ["rest.pem", "rest.key"].map(|name| folder.path().join(name));
    fs::write(&certificate, identity.cert.pem()).unwrap();
    fs::write(&key, identity.signing_key.serialize_pem()).unwrap();
    fs::set_permissions(&key, fs::Permissions::from_mode(0o600)).unwrap();
    let tls = "security.ssl.rest.enabled=true security.ssl.rest.certificate=rest.pem security.ssl.rest.key=rest.key";
    let cluster = Hosted::session(yarn, &format!("{tls} yarn.ship-files={},{}", certificate.display(), key.display()));
    assert!(cluster.rest.starts_with("https://localhost:"), "{}", cluster.rest);
    cluster.command("list").arg(format!("-Dsecurity.ssl.rest.ca={}", certificate.display())).succeeds();

    let staged = fs::read_dir(cluster.path(&format!("staging/tidemill-{USER}-{}", cluster.id))).unwrap();
    assert_eq!(
        staged.filter(|it| it.as_ref().unwrap().metadata().unwrap().permissions().mode() & 0o77 == 0).count(),
        1
    );
}

#[test]
fn a_job_is_told_when_the_queue_has_no_room_for_masters() {
    let Some((yarn, _steady)) = shared() else { return };
    let cluster = Hosted::session(yarn, "yarn.application.queue=narrow");
    cluster.run("-d", "count").succeeds();
    wait_until("the reason", || cluster.command("list").succeeds().stdout.contains("maximum-am-resource-percent"));
    cluster.yarn("stop").arg(&cluster.id).succeeds();
    assert!(yarn.live_task_managers(&cluster.id).is_empty());
}

#[test]
fn a_cluster_outlives_the_expiry_of_masters_and_of_their_tokens_and_a_restart_of_yarn() {
    // In tests/yarn/site.xml, a silent master has 15 s. The key changes every 46 s, and the old one is good for 23 more.
    const FIRST_TOKEN_MILLIS: u64 = 72_000;
    let Some((yarn, steady)) = shared() else { return };
    // The first address of each kind has nobody, like a ResourceManager that is down.
    let nobody = format!("127.0.0.1:{}", free_port());
    let addresses = yarn.settings().replace('=', &format!("={nobody},"));
    let cluster = Hosted::session(yarn, &format!("{addresses} slotmanager.number-of-slots.min=1"));
    let task_manager = only_task_manager(yarn, &cluster.id);
    let processes = || [&cluster.id, &task_manager].map(|id| yarn.processes(id));
    let before = processes();
    loop {
        let report = yarn.application(&task_manager);
        assert_eq!(report["state"], "RUNNING", "{report}");
        if report["elapsedTime"].as_u64().unwrap() > FIRST_TOKEN_MILLIS {
            break;
        }
        std::thread::sleep(std::time::Duration::from_secs(2));
    }

    drop(steady);
    yarn.restart_resource_manager();
    for id in [&cluster.id, &task_manager] {
        wait_until("its master to register again", || yarn.application(id)["state"] == "RUNNING");
    }
    assert_eq!(processes(), before);
    cluster.run("-p 2", "--records 100 count").succeeds();
    assert_eq!(counted(&cluster.path("counted")), [100, 100]);
    assert_eq!(yarn.task_managers(&cluster.id).len(), 2);
}
