//! What a job may reach, at submit and while it runs.

use std::net::TcpListener;
use std::os::unix::fs::symlink;

use super::*;
use crate::minio::Bucket;

const NOT_GRANTED: &str = "has not been granted";
const LEADS_OUT: &str = "leads out of the granted folder";

#[test]
fn a_plan_that_asks_for_more_than_its_folders_is_refused() {
    let shared = Shared::start(1, CHECKPOINTS);
    let (ann, _) = (shared.add("ann", ""), shared.add("bob", ""));
    let at = |name| shared.0.path(name);
    symlink("../bob", at("ann/link")).unwrap();
    Command::new("mkfifo").arg(at("ann/pipe")).succeeds();
    for (options, args, phrases) in [
        ("", "--input {dir}/bob/in --output {dir}/ann-2", &["bob/in: it may use only", "ann-2: it may use"][..]),
        ("", "--input {dir}/*/in/first.txt", &[NOT_GRANTED]),
        ("", "--input {own}/../bob/in", &["has .. in it"]),
        ("", "--input {own}/link/in", &[LEADS_OUT]),
        ("", "--input {own}/l*/in/*.txt", &[LEADS_OUT]),
        ("", "--input {own}/link/in --watch 50", &[LEADS_OUT]),
        ("", "--input {own}/in --output {own}/link/out", &[LEADS_OUT]),
        ("", "--input README.md", &["Give the absolute path"]),
        ("", "--input -", &["standard input", "without a cluster"]),
        ("", "--input {own}/pipe", &["a pipe or a device"]),
        ("-Dpipeline.replace-source.input={dir}/bob/in", "--input {own}/in", &[NOT_GRANTED]),
        ("-Dpipeline.replace-sink.output={dir}/bob/out", "--input {own}/in", &[NOT_GRANTED]),
        ("-Dexecution.checkpointing.dir={dir}/checkpoints/bob", "--input {own}/in", &[NOT_GRANTED]),
        ("-Dexecution.checkpointing.dir={own}/link/kept", "--input {own}/in", &[LEADS_OUT]),
        ("-Dexecution.checkpointing.savepoint-dir={dir}/bob", "--input {own}/in", &[NOT_GRANTED]),
        ("-s {dir}/checkpoints", "--input {own}/in", &[NOT_GRANTED]),
        ("-s {own}/link", "--input {own}/in", &[LEADS_OUT]),
    ] {
        ann.copy(options, args).fails_with(phrases);
    }
    let run = format!("{}/run", ann.upload().1["filename"].as_str().unwrap());
    let (status, refusal) = ann.post(&run, json!({"flinkConfiguration": {"sandbox.paths": "/"}}));
    assert!(status == 400 && refusal.to_string().contains("belongs to the cluster"), "{refusal}");
    assert_eq!(shared.0.get("/jobs")["jobs"], json!([]));
    ann.copy("", "--input {own}/i*/*.txt --output {own}/out").succeeds();
    assert_eq!(ann.output(), ["ann"]);

    let job = ann.submit("");
    job.runs();
    ann.command("savepoint").arg(&job.id).arg(at("bob")).fails_with(&[NOT_GRANTED]);
    ann.command("savepoint").arg(&job.id).arg(at("ann/link")).fails_with(&[LEADS_OUT]);
    assert_eq!(fs::read_dir(at("bob")).unwrap().count(), 1);
}

#[test]
fn a_folder_that_is_swapped_for_a_link_after_submit_leads_nowhere() {
    let shared = Shared::start(1, "");
    let (ann, _) = (shared.add("ann", ""), shared.add("bob", ""));
    let at = |name| shared.0.path(name);
    fs::write(at("bob/in/second.txt"), "bob's secret\n").unwrap();
    symlink("in", at("ann/current")).unwrap();
    let printed = ann.copy("-d", "--input {own}/current --watch 50").succeeds().stdout;
    let job = shared.0.job(printed.split_whitespace().last().unwrap());
    job.runs_until("its first line", || job.get("/log").to_string().contains("ann\\n"));
    symlink("../bob/in", at("ann/next")).unwrap();
    fs::rename(at("ann/next"), at("ann/current")).unwrap();
    assert_fails_for(&job, LEADS_OUT);
    assert!(!job.get("/log").to_string().contains("secret"));
}

#[test]
fn a_tenant_restores_from_its_own_share_but_a_snapshot_grants_nothing() {
    let shared = Shared::start(1, &format!("{CHECKPOINTS} execution.checkpointing.interval=100ms"));
    let (ann, bob) = (shared.add("ann", ""), shared.add("bob", ""));
    let at = |name| shared.0.path(name);
    let job = ann.submit("");
    job.runs_until("its output", || ann.output() == ["ann"]);
    let savepoint = ann.savepoint(&job);
    assert!(Path::new(&savepoint).starts_with(at("savepoints/ann")) && at("checkpoints/ann").join(&job.id).exists());
    job.cancel();
    fs::write(at("ann/in/second.txt"), "more\n").unwrap();
    let job = ann.submit("-s {dir}/checkpoints/ann");
    job.runs_until("more output", || ann.output() == ["ann", "more"]);
    job.cancel();

    // His plan names only his own files, and the position in her savepoint watches hers.
    fs::rename(&savepoint, at("bob/found")).unwrap();
    assert_fails_for(&bob.submit("-s {own}/found -Drestart-strategy.type=none"), NOT_GRANTED);
    assert!(bob.output().is_empty());
}

#[test]
fn withdrawing_a_path_ends_or_restarts_the_jobs_that_could_use_it() {
    let shared = Shared::start(3, &format!("{CHECKPOINTS} execution.checkpointing.interval=100ms"));
    let ann = shared.add("ann", "--path {dir}/extra");
    let first = ann.submit("");
    first.runs_until("its output", || ann.output() == ["ann"]);
    let savepoint = ann.savepoint(&first);
    first.cancel();
    let restored = ann.submit(&format!("-s {savepoint}"));
    let [user, other] =
        ["{dir}/extra", "{own}/other"].map(|it| ann.submit(&format!("-Dpipeline.replace-sink.output={it}")));
    [&restored, &user, &other].iter().for_each(|job| job.runs());

    shared.manage("withdraw ann --path {dir}/extra");
    assert_fails_for(&user, "a grant that it uses has been withdrawn");
    restored.runs_until("its restart", || restored.get("/log").to_string().matches("Resuming").count() == 2);
    fs::write(shared.0.path("ann/in/second.txt"), "more\n").unwrap();
    restored.runs_until("more output", || ann.output() == ["ann", "more"]);
    other.checkpoints();
    let events = shared.audit().into_iter().filter(|entry| entry["event"].as_str().unwrap().starts_with("job-"));
    let mut events: Vec<_> = events.map(|entry| format!("{} {}", entry["event"], entry["jobs"][0])).collect();
    events.sort();
    assert_eq!(events, [format!("\"job-ended\" {:?}", user.id), format!("\"job-restarted\" {:?}", restored.id)]);
    ann.command("savepoint").arg(&other.id).arg(shared.0.path("extra")).fails_with(&[NOT_GRANTED]);
}

#[test]
fn a_cluster_without_tenants_grants_only_sandbox_paths() {
    let cluster = Cluster::in_one_process(1, "sandbox.paths=");
    cluster.run("", COPY, "--input {dir}/in").fails_with(&["no folder at all", "set sandbox.paths"]);
}

#[test]
fn a_prefix_on_s3_is_granted_in_whole_parts() {
    let Some(bucket) = Bucket::new() else { return };
    let grant = format!("sandbox.paths={} taskmanager.numberOfTaskSlots=1", bucket.url("team"));
    let cluster = Cluster::launch("cluster", &grant, |command, _| _ = command.envs(bucket.env()));
    ["team/in/a.txt", "teams/in/a.txt"].iter().for_each(|key| bucket.put(key, format!("{key}\n")));
    let copy = |options: &str, input, output| {
        let args = format!("--from text --to text --input {} --output {}", bucket.url(input), bucket.url(output));
        cluster.run(options, COPY, &args)
    };
    for (input, output) in
        [("teams/in", "team/out"), ("team*/in", "team/out"), ("team/../teams", "team/out"), ("team/in", "teams")]
    {
        copy("", input, output).fails_with(&[NOT_GRANTED]);
    }
    let keeping = |key| format!("-Dexecution.checkpointing.dir={}", bucket.url(key));
    copy(&keeping("teams/kept"), "team/in", "team/out").fails_with(&[NOT_GRANTED]);
    copy(&keeping("team/kept"), "team/*/*.txt", "team/out").succeeds();
    assert_eq!((bucket.part_lines("team/out"), bucket.objects("teams/").len()), (vec!["team/in/a.txt".to_owned()], 1));
}

#[test]
fn servers_are_reached_only_as_granted() {
    let shared = Shared::start(1, "sandbox.call-timeout=1h");
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let address = server.local_addr().unwrap();
    let kafka =
        format!("type: kafka\ntopics: [mine]\nproperties: {{bootstrap.servers: '{address}', sasl.password: hunter2}}");
    fs::write(shared.0.path("kafka.yaml"), kafka).unwrap();
    let ann = shared.add("ann", "--connection events={dir}/kafka.yaml --http-host 127.0.0.1:1");
    let run = |kind: Value| {
        let source = json!({"name": "source", "kind": {"job-source": {"splits": ["0"]}}});
        let operators = json!([source, {"name": "asker", "inputs": [{"from": 0}], "kind": kind}]);
        let plan =
            json!({"version": 1, "sdk": {"language": "none", "version": "0"}, "jobs": [{"operators": operators}]});
        let mut command = ann.command("run");
        // Its source sleeps when it is polled.
        command.arg("-d").arg(job("tests/jobs/puppet")).args([&plan.to_string(), "0/13 sleep"]);
        command
    };
    let to_kafka = |cluster: Value, topic: &str| json!({"sink": {"connector": {"kafka": {"cluster": cluster, "topic": topic}}, "format": {"text": {}}, "codec": "text"}});
    let lookup = |service: Value| json!({"lookup": {"service": service, "type": "string"}});
    let query = |database: Value| lookup(json!({"postgres": {"database": database, "query": "select 1"}}));
    let get = |url: String| lookup(json!({"http": {"url": url, "format": "raw"}}));
    for (kind, phrase) in [
        (to_kafka(json!({"brokers": address}), "mine"), "cannot name a server itself"),
        (to_kafka(json!({"connection": "other"}), "mine"), "a connection named 'other'"),
        (to_kafka(json!({"connection": "events"}), "theirs"), "does not grant the topic"),
        (query(json!({"url": format!("postgres://me:hunter2@{address}/db")})), "cannot name a server itself"),
        (query(json!({"connection": "db"})), "a connection named 'db'"),
        (get(format!("http://{address}/")), "http-hosts"),
    ] {
        assert!(!run(kind).fails_with(&[phrase]).stderr.contains("hunter2"));
    }
    assert!(server.accept().is_err() && !shared.0.server.log().contains("hunter2"));

    shared.manage(&format!("grant ann --http-host {address}"));
    let printed = run(get(format!("http://{address}/"))).succeeds().stdout;
    let job = shared.0.job(printed.split_whitespace().last().unwrap());
    job.runs();
    shared.manage(&format!("withdraw ann --http-host {address}"));
    assert_fails_for(&job, "a grant that it uses has been withdrawn");
}
