//! The command line, against a cluster.

use std::fs;
use std::io::Read;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::cluster::counting::{CHECKPOINTS, SPREAD, counted};
use crate::cluster::harness::{Cluster, Server, wait_until};
use crate::support::{Ran, Running, job, sorted_lines, tidemill};

const WORDCOUNT: &str = "examples/wordcount";
const SUBMITTED: &str = "Job has been submitted with JobID ";
const ENDLESS: &str = "--output {dir}/out --rate 500 count";

fn json_of(ran: Ran) -> Value {
    serde_json::from_str(&ran.stdout).unwrap()
}

#[test]
fn an_attached_run_shows_prints_errors_and_help_and_leaves_no_upload() {
    let cluster = Cluster::in_one_process(2, "");
    fs::write(cluster.path("in.txt"), "to be or\nnot to be\n").unwrap();
    let ran = cluster.run("-p 2", WORDCOUNT, "--input {dir}/in.txt").succeeds();
    assert_eq!(sorted_lines(&ran.stdout), ["be,2", "not,1", "or,1", "to,2"]);
    assert!(ran.stderr.ends_with(" s: 2 records read, 4 written, 0 late, 0 skipped\n"), "{}", ran.stderr);
    let id = &ran.stderr.split_once(SUBMITTED).unwrap().1[..32];
    assert_eq!(cluster.command("logs").arg(id).succeeds().stdout, ran.stdout);
    let lines = cluster.command("logs").args(["-f", "--json", id]).succeeds().stdout;
    let entries = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(entries.map(|entry| entry["text"].as_str().unwrap().to_owned()).collect::<String>(), ran.stdout);

    cluster.run("", SPREAD, "--output {dir}/out fail").fails_with(&["failed after", "error: ", "it is SystemTime"]);
    cluster.run("", WORDCOUNT, "--input {dir}/absent.txt").fails_with(&["absent.txt"]);
    cluster.run("-Dtaskmanager.numberOfTaskSlots=9", WORDCOUNT, "").fails_with(&["belongs to the cluster"]);
    cluster.run("-Dparalelism.default=9", WORDCOUNT, "").fails_with(&["nearest one is parallelism.default"]);
    assert!(cluster.run("", WORDCOUNT, "--help").succeeds().stdout.contains("--input"));
    let [here, there] = [&[][..], &["-m", &cluster.rest]].map(|options| {
        tidemill()
            .args(["plan", "-p2"])
            .args(options)
            .arg(job(SPREAD))
            .arg("--output")
            .arg(cluster.path("out"))
            .arg("count")
            .succeeds()
    });
    assert_eq!(here.stdout, there.stdout);
    assert_eq!(cluster.get("/jars")["files"], json!([]));
}

#[test]
fn a_large_output_arrives_whole_though_its_reader_pauses() {
    let cluster = Cluster::in_one_process(1, "");
    let rows: String = (0..80_000).map(|id| format!("{id},a,2020-01-01T00:00:00Z,1\n")).collect();
    fs::write(cluster.path("in.csv"), format!("id,name,at,score\n{rows}")).unwrap();
    let mut command = cluster.run("", "tests/jobs/copy", "--input {dir}/in.csv");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    // Longer than a job waits for a reader that it does not hear from.
    std::thread::sleep(Duration::from_secs(12));
    let ran = Ran::from(child.wait_with_output().unwrap());
    let id_of = |line| serde_json::from_str::<Value>(line).unwrap()["id"].as_u64().unwrap();
    assert!(ran.code == Some(0) && ran.stdout.len() > 3 << 20, "{}", ran.stderr);
    assert!(format!("{{{}", ran.stdout).lines().map(id_of).eq(0..80_000), "{}", ran.stderr);
}

#[test]
fn a_waiting_job_says_why_and_ctrl_c_says_what_became_of_it() {
    let cluster = Cluster::in_one_process(1, "");
    let mut attached = Server::start("run", &mut cluster.run("-p 3", SPREAD, ENDLESS));
    let job = cluster.job(&attached.says(SUBMITTED));
    wait_until("the reason", || attached.log().contains("spread is waiting: it needs 3 slots, and 1 is free"));
    attached.signal(Signal::INT);
    assert_eq!(attached.ends().code(), Some(130));
    assert!(attached.log().contains(&format!("Job {} goes on", job.id)), "{}", attached.log());
    let listed = cluster.command("list").succeeds().stdout;
    assert!(listed.ends_with("spread (CREATED), waiting: it needs 3 slots, and 1 is free\n"), "{listed}");
    assert_eq!(json_of(cluster.command("list").args(["-r", "--json"]).succeeds()), json!({"jobs": []}));
    assert_eq!(json_of(cluster.command("cancel").args(["--json", &job.id]).succeeds()), json!({"id": job.id}));
    job.reaches("CANCELED");

    let mut attached = Server::start("run", &mut cluster.run("-sae", SPREAD, ENDLESS));
    let job = cluster.job(&attached.says(SUBMITTED));
    job.runs();
    attached.signal(Signal::TERM);
    assert_eq!(attached.ends().code(), Some(143));
    assert!(attached.log().contains("spread was cancelled after"), "{}", attached.log());
    job.reaches("CANCELED");
}

#[test]
fn a_detached_job_is_steered_from_another_folder_with_relative_paths() {
    let cluster = Cluster::in_one_process(2, "");
    let (host, port) = cluster.rest.split_once(':').unwrap();
    let command = |line: &str| {
        let mut command = tidemill();
        command.current_dir(cluster.path("")).env("TIDEMILL_REST_ADDRESS", host).env("TIDEMILL_REST_PORT", port);
        command.args(line.split(' '));
        command
    };
    let start = |options: &str| {
        let mut run = command(&format!("run -d --json -Dexecution.checkpointing.dir=checkpoints {options}"));
        run.arg(job(SPREAD)).arg("--output").arg(cluster.path("out")).args(["--rate", "500", "count"]);
        let job = cluster.job(json_of(run.succeeds())["jobs"][0]["id"].as_str().unwrap());
        job.runs_until("some records", || job.get("/progress")["records-written"].as_u64() > Some(100));
        job
    };
    let first = start("-p1");
    assert_eq!(json_of(command(&format!("checkpoint -full --json {}", first.id)).succeeds())["checkpoint"], 1);
    assert!(cluster.path("checkpoints").join(&first.id).is_dir());
    let request = json_of(command(&format!("savepoint -detached --json {} saved", first.id)).succeeds());
    let taken = first.get(&format!("/savepoints/{}?wait=60000", request["request-id"].as_str().unwrap()));
    command("savepoint -d").arg(taken["operation"]["location"].as_str().unwrap()).succeeds();
    let stopped = json_of(command(&format!("stop -type native --json -p saved {}", first.id)).succeeds());
    assert_eq!(fs::read_dir(cluster.path("saved")).unwrap().count(), 1);
    let before = counted(&cluster.path("out"));

    let savepoint = stopped["savepoint"].as_str().unwrap().rsplit_once('/').unwrap().1;
    let second = start(&format!("-p2 -s saved/{savepoint}"));
    command(&format!("cancel -s saved {}", second.id)).succeeds();
    assert!(counted(&cluster.path("out")).iter().sum::<u64>() > before.iter().sum::<u64>() + 100);
    let listed = json_of(command("list -a --json").succeeds());
    assert_eq!((&listed["jobs"][1]["id"], &listed["jobs"][1]["state"]), (&json!(second.id), &json!("FINISHED")));
}

#[test]
fn an_attached_run_rides_out_a_restart_of_the_job_manager_if_that_keeps_its_jobs() {
    let mut cluster = Cluster::in_one_process(2, "jobmanager.data-dir={dir}/data");
    let mut attached = Server::start("run", &mut cluster.run(CHECKPOINTS, SPREAD, ENDLESS));
    let id = attached.says(SUBMITTED);
    cluster.job(&id).checkpoints();
    cluster.server.kill();
    attached.says("Waiting for the JobManager");
    cluster.restart();
    attached.says("Resuming spread from");
    cluster.job(&id).checkpoints();
    cluster.command("stop").arg("-p").arg(cluster.path("saved")).arg(&id).succeeds();
    assert!(attached.ends().success() && attached.log().contains("spread stopped after"), "{}", attached.log());
    assert_eq!(counted(&cluster.path("out")).len(), 2);

    let mut cluster = Cluster::in_one_process(2, "");
    let mut attached = Server::start("run", &mut cluster.run("", SPREAD, ENDLESS));
    let mut impatient = Server::start("run", &mut cluster.run("-Dclient.timeout=1s", SPREAD, ENDLESS));
    _ = (attached.says(SUBMITTED), impatient.says(SUBMITTED));
    cluster.server.kill();
    assert!(impatient.ends().code() == Some(1) && impatient.log().contains("no answer from"), "{}", impatient.log());
    cluster.restart();
    assert!(attached.ends().code() == Some(1) && attached.log().contains("jobmanager.data-dir"), "{}", attached.log());
}

#[test]
fn commands_that_need_a_cluster_say_so_and_shells_get_completions() {
    crate::support::run(&["-d"], WORDCOUNT).fails_with(&["-m HOST:PORT"]);
    tidemill().args(["list", "-m", "not a host"]).fails_with(&["is not HOST:PORT"]);
    for shell in ["bash", "zsh", "fish"] {
        assert!(tidemill().args(["completions", shell]).succeeds().stdout.contains("savepoint-path"));
    }
}
