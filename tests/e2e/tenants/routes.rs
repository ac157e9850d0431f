//! Every route of the OpenAPI document, for those who should get nothing from it.

use super::*;

#[test]
fn no_route_serves_a_stranger_or_shows_another_tenants() {
    let shared = Shared::start(2, CHECKPOINTS);
    let (cluster, ann, bob) = (&shared.0, shared.add("ann", ""), shared.add("bob", ""));
    let revoked = shared.manage("token ann");
    let as_revoked = |method, path: &str| cluster.anonymous_request(method, path).bearer_auth(&revoked);
    cluster.succeeds(as_revoked(Method::GET, "/jobs"));
    shared.manage(&format!("revoke ann {}", revoked.split('_').nth(1).unwrap()));

    let job = ann.submit("-Dpipeline.name=ann's-secret-plan");
    let savepoint = ann.savepoint(&job);
    let text = |value: &Value| value.as_str().unwrap().rsplit('/').next().unwrap().to_owned();
    let jar = text(&ann.upload().1["filename"]);
    let application = text(&ann.get("/applications/overview").1["applications"][0]["id"]);
    let disposal =
        text(&ann.post("/savepoint-disposal", json!({"savepoint-path": ann.savepoint(&job)})).1["request-id"]);
    let hers = [("{job}", &job.id), ("{jar}", &jar), ("{application}", &application), ("{request}", &disposal)];
    let vertex = text(&job.get("")["vertices"][0]["id"]);
    let worker = text(&cluster.get("/taskmanagers")["taskmanagers"][0]["id"]);
    let common = [("{vertex}", vertex.as_str()), ("{checkpoint}", "1"), ("{taskmanager}", worker.as_str())];
    let nobodys = "0123456789abcdef".repeat(2);

    let (document, mut walked) = (cluster.get("/openapi.json"), 0);
    for (template, item) in document["paths"].as_object().unwrap() {
        if ["/healthz", "/readyz"].contains(&template.as_str()) {
            assert_eq!(cluster.send(cluster.anonymous_request(Method::GET, template)), (200, json!({"leader": true})));
            continue;
        }
        let template = common.iter().fold(template.clone(), |path, (name, id)| path.replace(name, id));
        let real = hers.iter().fold(template.clone(), |path, (name, id)| path.replace(name, id));
        let made_up = hers.iter().fold(template.clone(), |path, (name, _)| path.replace(name, &nobodys));
        assert!(!real.contains('{'), "give {real} a value in this test");
        let body = if real.ends_with("requirements") {
            json!({})
        } else {
            json!({"parallelism": 2, "jarId": jar, "savepoint-path": savepoint})
        };
        let methods = item.as_object().unwrap().keys().filter(|key| *key != "parameters");
        for (method, version) in methods.flat_map(|method| ["", "/v1"].map(|version| (method, version))) {
            let method: Method = method.to_uppercase().parse().unwrap();
            let (real, made_up, what) =
                (format!("{version}{real}"), format!("{version}{made_up}"), format!("{method} {template}"));
            for stranger in [cluster.anonymous_request(method.clone(), &real), as_revoked(method.clone(), &real)] {
                assert_eq!(cluster.send(stranger.json(&body)).0, 401, "{what}");
            }
            let ask = |tenant: &Tenant<'_>, path: &str| cluster.send(tenant.request(method.clone(), path).json(&body));
            let (status, answer) = ask(&bob, &real);
            if real == made_up {
                let secrets: [&str; 5] = [&job.id, &jar, &application, "secret-plan", "\"ann\""];
                assert!(!secrets.iter().any(|secret| answer.to_string().contains(secret)), "{what}: {answer}");
            } else {
                let disguised =
                    hers.iter().fold(answer.to_string(), |answer, (_, id)| answer.replace(id.as_str(), &nobodys));
                assert_eq!((status, disguised), (404, ask(&bob, &made_up).1.to_string()), "{what}");
                if method == Method::GET {
                    assert_ne!(ask(&ann, &real).1, answer, "{what} does not know it for its owner either");
                }
            }
            walked += 1;
        }
    }
    assert!(walked > 100, "{walked}");
    assert_eq!(cluster.send(cluster.anonymous_request(Method::GET, "/nowhere")).0, 401);

    // Nor can what is hers be named in a request about what is his.
    let own = bob.submit("");
    assert_eq!(bob.post(&format!("/jobs/{}/upgrades", own.id), json!({"jarId": jar})).0, 404);
    bob.copy(&format!("-s {savepoint}"), "--input {own}/in").fails_with(&["has not been granted"]);
    bob.command("savepoint").args(["-d", &savepoint]).fails_with(&["has not been granted"]);
    assert_eq!(
        (&bob.get("/overview").1["jobs-running"], &cluster.get("/overview")["jobs-running"]),
        (&json!(1), &json!(2))
    );

    job.runs();
    assert_eq!(ann.get("/jars").1["files"][0]["id"], jar);
    assert!(job.failures().is_empty() && Path::new(&savepoint).join("_metadata").exists());
    cluster.command("savepoint").args(["-d", &savepoint]).succeeds();
    assert!(!Path::new(&savepoint).exists());
}

#[test]
fn a_web_page_cannot_drive_a_server_without_tenants() {
    let cluster = Cluster::start("");
    let status = |headers: &[(&str, &str)]| {
        let request = cluster.request(Method::GET, "/jobs");
        cluster.send(headers.iter().fold(request, |request, &(name, value)| request.header(name, value))).0
    };
    assert_eq!(status(&[("origin", &format!("http://{}", cluster.rest))]), 200);
    assert_eq!([status(&[("host", "localhost:1")]), status(&[("host", "[::1]:1")])], [200; 2]);
    for origin in ["https://example.com", "null", "http://127.0.0.1:1"] {
        assert_eq!(status(&[("origin", origin)]), 403, "{origin}");
    }
    for host in ["example.com", "localhost.example.com", "127.0.0.1.example.com:8081"] {
        assert_eq!(status(&[("host", host), ("origin", &format!("http://{host}"))]), 403, "{host}");
    }
}
