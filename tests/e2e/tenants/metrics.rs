//! Each tenant is shown only its own metrics, by either process.

use super::*;
use crate::metrics::prometheus::{Page, scrape};

#[test]
fn a_tenant_scrapes_only_its_own_jobs() {
    let shared = Shared::start(0, "");
    let (cluster, ann, bob) = (&shared.0, shared.add("ann", ""), shared.add("bob", ""));
    let mut worker = cluster.task_manager("worker", 2, "metrics.reporter.prom.port=0 env.log.level=debug");
    let (hers, his) = (ann.submit("-p1"), bob.submit("-p1"));
    hers.runs();
    his.runs();
    assert!(worker.log().contains(&format!("job={} tenant=\"ann\"", hers.id)));

    for (request, series) in [
        (cluster.anonymous_request(Method::GET, "/metrics"), "job_state"),
        (scrape(&mut worker), "taskmanager_job_tasks"),
    ] {
        let bearing = |token: &str| request.try_clone().unwrap().bearer_auth(token);
        let [of_ann, of_admin] = [&ann.token, cluster.token.as_ref().unwrap()].map(|it| Page::at(cluster, bearing(it)));
        assert_eq!(of_ann.value(series, &["tenant=\"ann\"", &hers.id]), Some(1.0));
        assert!(!["bob", &his.id, "tidemill_process_"].iter().any(|it| of_ann.0.contains(it)), "{}", of_ann.0);
        assert!([&hers.id, &his.id, "tidemill_process_"].iter().all(|it| of_admin.0.contains(it)), "{}", of_admin.0);
        assert_eq!([cluster.send(bearing("unknown")).0, cluster.send(request).0], [401; 2]);
    }

    let slots = ann.get("/slots").1["taskmanagers"][0]["slots"].take();
    let shown = |slot: &Value| (slot["state"].clone(), slot["tenant"].clone(), slot["memory-bytes"].is_null());
    let held = json!("ALLOCATED");
    assert_eq!([shown(&slots[0]), shown(&slots[1])], [(held.clone(), json!("ann"), false), (held, Value::Null, true)]);

    his.cancel();
    assert!(cluster.server.log().contains(&format!("job={} tenant=\"bob\"", his.id)));
}
