//! The audit log, and usage.

use super::*;

#[test]
fn the_audit_log_says_who_did_what_and_who_was_refused() {
    let shared = Shared::start(1, "");
    let (cluster, ann, bob) = (&shared.0, shared.add("ann", ""), shared.add("bob", ""));
    let job = ann.submit("");
    let path = format!("/jobs/{}", job.id);
    assert_eq!(ann.get(&path).0, 200);
    bob.command("cancel").arg(&job.id).fails_with(&["there is no job"]);
    bob.copy("", "--input {dir}/ann/in").fails_with(&[]);
    cluster.send(cluster.anonymous_request(Method::PATCH, &path).bearer_auth(&ann.token[..ann.token.len() - 1]));
    job.cancel();
    let id = ann.token.split('_').nth(1).unwrap();
    shared.manage(&format!("revoke ann {id}"));
    shared.manage("set bob --slots 1");
    bob.get("/jobs");

    let log = shared.audit();
    let count = |wanted: Value| {
        log.iter().filter(|it| wanted.as_object().unwrap().iter().all(|(key, value)| it[key] == *value)).count()
    };
    for wanted in [
        json!({"event": "tenant-added", "tenant": "ann"}),
        json!({"event": "request", "tenant": "ann", "token": id, "method": "POST", "status": 200, "jobs": [job.id]}),
        json!({"tenant": "bob", "method": "POST", "status": 403}),
        json!({"tenant": null, "method": "PATCH", "path": path, "status": 401}),
        json!({"tenant": "admin", "method": "PATCH", "path": path, "status": 202}),
        json!({"event": "token-revoked", "tenant": "ann", "token": id}),
        json!({"event": "tenant-changed", "tenant": "bob", "detail": "quotas"}),
        json!({"tenant": "bob", "status": 404, "detail": format!("there is no job {}", job.id)}),
    ] {
        assert_eq!(count(wanted.clone()), 1, "{wanted} in {log:#?}");
    }
    assert_eq!(count(json!({"method": "GET", "status": 200})), 0);
    assert!(log.iter().any(|entry| entry["package"].is_string() && entry["address"].is_string()));
    assert!(!(json!(log).to_string() + &cluster.server.log()).contains(&ann.token[20..50]));
}

#[test]
fn usage_outlasts_a_rescale_the_job_and_the_job_manager() {
    let mut shared =
        Shared::start(2, &format!("{CHECKPOINTS} execution.checkpointing.interval=100ms jobstore.max-capacity=1"));
    let (ann, bob) = (shared.add("ann", ""), shared.add("bob", ""));
    let own = |tenant: &Tenant<'_>| {
        let usage: Value = serde_json::from_str(&tenant.command("usage").arg("--json").succeeds().stdout).unwrap();
        let [only] = &usage["tenants"].as_array().unwrap()[..] else { panic!("{usage}") };
        assert_eq!(only["tenant"], tenant.name);
        only.clone()
    };
    let job = ann.submit("-p 1");
    job.runs_until("its first file to be counted", || ann.output() == ["ann"] && own(&ann)["bytes-read"] == 4);
    let running = own(&ann);
    assert_eq!(json!([running["jobs"], running["slots"]]), json!([1, 1]));
    for member in ["cpu-seconds", "memory-bytes", "bytes-written", "package-bytes", "checkpoint-bytes"] {
        assert!(
            running[member].as_f64().unwrap() > 0.0 && own(&bob)[member].as_f64() == Some(0.0),
            "{member}: {running}"
        );
    }
    ann.command("rescale").args(["-p", "2", &job.id]).succeeds();
    fs::write(shared.0.path("ann/in/second.txt"), "more\n").unwrap();
    job.runs_until("its second file", || ann.output() == ["ann", "more"]);
    job.cancel();
    bob.copy("", "--input {own}/in").succeeds();
    wait_until("her job to be forgotten", || ann.get("/jobs").1["jobs"] == json!([]));
    let ended = own(&ann);
    assert_eq!(
        json!([ended["bytes-read"], ended["memory-bytes"], ended["slots"], own(&bob)["bytes-read"]]),
        json!([9, 0, 0, 4])
    );
    assert!(
        ended["cpu-seconds"].as_f64() > running["cpu-seconds"].as_f64()
            && ended["memory-byte-seconds"].as_f64() > Some(0.0)
    );

    let table = shared.0.command("usage").succeeds().stdout;
    assert_eq!(
        Vec::from_iter(table.lines().map(|line| line.split(' ').next().unwrap())),
        ["TENANT", "admin", "ann", "bob"]
    );
    shared.0.server.kill();
    shared.0.restart();
    assert_eq!(shared.0.get("/usage")["tenants"][1], ended);
}
