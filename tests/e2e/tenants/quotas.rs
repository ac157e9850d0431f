//! Quotas, and whose turn it is.

use super::*;

#[track_caller]
fn assert_waits(job: &Job<'_>, reason: &str) {
    wait_until(reason, || job.get("")["waiting"].as_str().is_some_and(|it| it.contains(reason)));
    assert_eq!(job.state(), "CREATED");
}

#[test]
fn a_job_over_the_slot_or_job_quota_waits_with_the_reason() {
    let shared = Shared::start(4, "");
    let ann = shared.add("ann", "--slots 2");
    let (first, second) = (ann.submit("-p 1"), ann.submit("-p 2"));
    first.runs();
    assert_waits(&second, "holds 1 of a quota of 2 slots");
    assert!(ann.command("list").succeeds().stdout.contains("a quota of 2 slots"));
    shared.manage("set ann --slots unlimited --jobs 2");
    second.runs();

    let third = ann.submit("-p 1");
    assert_waits(&third, "quota of 2 running jobs");
    first.cancel();
    third.runs();
}

#[test]
fn a_free_slot_goes_to_the_tenant_that_holds_fewest() {
    let shared = Shared::start(2, "");
    let (ann, bob) = (shared.add("ann", ""), shared.add("bob", ""));
    let hers = [(); 3].map(|()| ann.submit("-p 1"));
    let his = bob.submit("-p 1");
    assert_waits(&his, "0 are free");
    hers[0].cancel();
    his.runs();
    assert_waits(&hers[2], "0 are free");
}

#[test]
fn a_reserved_task_manager_runs_only_its_tenants_jobs() {
    let shared = Shared::start(0, "");
    let (ann, bob) = (shared.add("ann", ""), shared.add("bob", ""));
    let _reserved = shared.0.task_manager("hers", 2, "taskmanager.tenant=ann");
    let (his, hers) = (bob.submit("-p 1"), ann.submit("-p 1"));
    hers.runs();
    assert_waits(&his, "0 are free");
    assert_eq!([ann.get("/taskmanagers/hers").0, bob.get("/taskmanagers/hers").0], [200, 404]);
    let _common = shared.0.task_manager("common", 1, "");
    his.runs();
    assert_eq!([hers.task_managers(), his.task_managers()], [["hers"], ["common"]]);
}

#[test]
fn package_storage_counts_uploads_and_what_jobs_still_run() {
    let shared = Shared::start(1, "");
    let room = format!("--package-storage {}", fs::metadata(job(COPY)).unwrap().len() * 3 / 2);
    let (ann, bob) = (shared.add("ann", &room), shared.add("bob", &room));
    let (uploaded, (status, refusal)) = (ann.upload().1, ann.upload());
    assert!(status == 403 && refusal.to_string().contains("package-storage quota"), "{refusal}");
    assert_eq!(bob.upload().0, 200);

    shared.0.succeeds(ann.request(Method::DELETE, uploaded["filename"].as_str().unwrap()));
    let running = ann.submit("-p 1");
    assert_eq!((&ann.get("/jars").1["files"], ann.upload().0), (&json!([]), 403));
    running.cancel();
    assert_eq!(ann.upload().0, 200);
}

#[test]
fn a_tenant_over_its_checkpoint_storage_is_stopped_until_it_makes_room() {
    let shared = Shared::start(
        2,
        &format!("{CHECKPOINTS} execution.checkpointing.interval=100ms security.storage-check.interval=100ms"),
    );
    let (ann, bob) = (shared.add("ann", "--checkpoint-storage 1mb"), shared.add("bob", "--checkpoint-storage 1mb"));
    let (hers, his) = (ann.submit("-p 1"), bob.submit("-p 1"));
    let savepoint = ann.savepoint(&hers);
    hers.checkpoints();
    shared.manage("set ann --checkpoint-storage 100");
    assert_fails_for(&hers, "over its checkpoint-storage quota of 100");
    ann.copy("", "--input {own}/in").fails_with(&["checkpoint-storage quota"]);
    let elsewhere = ann.submit("-p 1 -Dexecution.checkpointing.dir={own}/checkpoints");
    elsewhere.checkpoints();
    ann.command("savepoint").arg(&elsewhere.id).fails_with(&["checkpoint-storage quota"]);
    his.checkpoints();
    bob.command("savepoint")
        .arg("-d")
        .arg(shared.0.path("checkpoints/bob").join(&his.id))
        .fails_with(&["still running"]);
    his.cancel();

    ann.command("savepoint").args(["-d", &savepoint]).succeeds();
    ann.command("savepoint").arg("-d").arg(shared.0.path("checkpoints/ann").join(&hers.id)).succeeds();
    assert_eq!(ann.get("/usage").1["tenants"][0]["checkpoint-bytes"], 0);
    shared.manage("set ann --checkpoint-storage 100kb");
    ann.copy("", "--input {own}/in").succeeds();
}
