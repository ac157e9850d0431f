//! Checkpoints, savepoints and resuming, as an operator meets them.

mod live;
mod restarts;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;
use tidemill_state::BackendKind;

use crate::cluster::harness::wait_until;
use crate::support::{Running, job, part_lines, root, run, tidemill};
use live::Live;

const DEPARTURES: &str = "examples/departures";
const MISBEHAVE: &str = "examples/misbehave";
const FLIGHTS: u64 = 6099;
const OFTEN: &str = "-Dexecution.checkpointing.interval=50ms";
const REST: &str = "-Drest.port=0";

/// What `departures` publishes if nothing disturbs it.
static EXACT: LazyLock<[Vec<String>; 2]> = LazyLock::new(|| {
    let place = Place::new();
    place.departures(&["-p1"]).succeeds();
    assert!(place.output().iter().all(|lines| lines.len() > 100));
    place.output()
});

/// A folder for a job's output, checkpoints and savepoints.
struct Place(TempDir);

impl Place {
    fn new() -> Self {
        Self(tempfile::Builder::new().prefix("it's $here ").tempdir().unwrap())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().canonicalize().unwrap().join(name).to_str().unwrap().into()
    }

    /// The option that turns checkpoints on.
    fn dir(&self) -> String {
        format!("-Dexecution.checkpointing.dir={}", self.path("checkpoints"))
    }

    fn departures(&self, options: &[&str]) -> Command {
        let mut command = run(options, DEPARTURES);
        command.args(["--output", &self.path("out")]);
        command
    }

    /// Starts `departures` at a pace that takes it half a minute, and gives it time for some flights.
    fn start(&self, options: &[&str]) -> Live {
        let live = Live::start(self.departures(&[&[REST, "-p1"], options].concat()).args(["--rate", "200"]));
        wait_until("a running task", || {
            live.http("GET", "/jobs/overview", "").1["jobs"][0]["tasks"]["running"].as_u64() > Some(0)
        });
        std::thread::sleep(Duration::from_millis(700));
        live
    }

    fn output(&self) -> [Vec<String>; 2] {
        ["out/hourly", "out/late"].map(|folder| part_lines(self.path(folder)))
    }

    #[track_caller]
    fn assert_exact(&self) {
        assert!(self.output() == *EXACT, "{:?} lines", self.output().map(|lines| lines.len()));
    }

    #[track_caller]
    fn assert_begun(&self) {
        let hours = &self.output()[0];
        assert!((1..EXACT[0].len()).contains(&hours.len()), "{} hours", hours.len());
    }
}

fn names(folder: impl AsRef<Path>) -> BTreeSet<String> {
    fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

fn metadata(snapshot: &str) -> Value {
    serde_json::from_str(fs::read_to_string(format!("{snapshot}/_metadata")).unwrap().split_once('\n').unwrap().1)
        .unwrap()
}

/// The command that a run printed for resuming it, as a shell takes it.
fn advised(stderr: &str) -> Command {
    let mut shell = Command::new("sh");
    shell
        .current_dir(root())
        .args(["-c", stderr.lines().skip_while(|it| !it.starts_with("To resume")).nth(1).unwrap()]);
    shell
}

#[test]
fn a_stopped_job_goes_on_from_a_moved_savepoint_at_another_parallelism_and_backend() {
    for has_checkpoints in [true, false] {
        let (place, groups) = (Place::new(), "-Dpipeline.max-parallelism=10");
        let dir = place.dir();
        let live = place.start(&if has_checkpoints { vec![groups, &dir, OFTEN] } else { vec![groups] });
        let savepoint = live.save("stop", &["-p", &place.path("savepoints")]);
        assert!(savepoint.starts_with(&place.path(&format!("savepoints/savepoint-{}-", &live.id[..6]))), "{savepoint}");
        assert!(live.ends(Some(0)).contains("departures stopped after"));
        place.assert_begun();

        let moved = place.path("moved");
        fs::rename(savepoint, &moved).unwrap();
        _ = fs::remove_dir_all(place.path("checkpoints"));
        let plan = tidemill()
            .args(["plan", "--json", "-s", &moved])
            .arg(job(DEPARTURES))
            .args(["--output", &place.path("out")])
            .succeeds()
            .stdout;
        tidemill()
            .args(["plan", "-s", &moved])
            .arg(job(MISBEHAVE))
            .arg("--mode=hog")
            .fails_with(&["'hourly-delays'", "-n"]);
        let plan: Value = serde_json::from_str(&plan).unwrap();
        assert_eq!((&plan["jobs"][0]["max-parallelism"], &plan["restore"]["from"]), (&json!(10), &json!(moved)));

        let mut backend = "-Dstate.backend.type=rocksdb";
        if BackendKind::RocksDb.check_available().is_err() {
            place.departures(&[backend]).fails_with(&["rocksdb"]);
            backend = "-Dstate.backend.type=hashmap";
        }
        let files = names(&moved);
        place.departures(&["-s", &moved, "-p3", backend, &dir]).succeeds();
        place.assert_exact();
        assert_eq!(names(&moved), files);
    }
}

#[test]
fn without_checkpoints_a_savepoint_publishes_nothing_until_it_is_resumed() {
    let place = Place::new();
    let live = place.start(&[&format!("-Dexecution.checkpointing.savepoint-dir={}", place.path("savepoints"))]);
    live.command("checkpoint").fails_with(&["execution.checkpointing.dir"]);
    let savepoints = [live.save("savepoint", &[]), live.save("savepoint", &[])];
    assert!(
        tidemill()
            .args(["list", "-m", &live.address])
            .succeeds()
            .stdout
            .contains(&format!("{} : departures (RUNNING)", live.id))
    );
    live.command("cancel").succeeds();
    assert!(live.ends(Some(1)).contains("was cancelled"));
    assert!(place.output().iter().all(Vec::is_empty));
    place.departures(&["-s", &savepoints[1]]).succeeds();
    place.assert_exact();

    fs::write(format!("{}/notes.txt", savepoints[1]), "mine").unwrap();
    savepoints.iter().for_each(|savepoint| _ = tidemill().args(["savepoint", "-d", savepoint]).succeeds());
    assert!(!Path::new(&savepoints[0]).exists());
    assert_eq!(names(&savepoints[1]), ["notes.txt".to_owned()].into());
    tidemill().args(["savepoint", "-d", &savepoints[0]]).fails_with(&["there is no savepoint"]);
    place.departures(&["-s", &savepoints[0]]).fails_with(&["there is no savepoint or completed checkpoint"]);
}

#[test]
fn draining_fires_every_window() {
    let place = Place::new();
    let live = place.start(&[&place.dir()]);
    live.save("stop", &["--drain", "-p", &place.path("savepoints")]);
    let stderr = live.ends(Some(0));
    let read: u64 = stderr.split_once(" s: ").unwrap().1.split(' ').next().unwrap().replace(',', "").parse().unwrap();
    let [hours, late] = place.output();
    let counted: u64 = hours.iter().map(|hour| hour.split(',').nth(2).unwrap().parse::<u64>().unwrap()).sum();
    assert!((1..FLIGHTS).contains(&read) && counted + late.len() as u64 == read, "{counted} in hours: {stderr}");
}

#[test]
fn a_savepoint_that_fails_leaves_the_job_running() {
    for has_checkpoints in [true, false] {
        let place = Place::new();
        let (dir, file) = (place.dir(), place.path("file"));
        let live = place.start(&if has_checkpoints { vec![dir.as_str()] } else { vec![] });
        fs::write(&file, "").unwrap();
        live.command("savepoint").fails_with(&["execution.checkpointing.savepoint-dir"]);
        live.command("savepoint").arg(&file).fails_with(&["no savepoint was taken", &file]);
        live.command("stop").args(["-p", &file]).fails_with(&[&file]);
        live.command("stop").args(["-d", "-p", &file]).fails_with(&[&file]);
        let savepoint = live.save("stop", &["-p", &place.path("savepoints")]);
        live.ends(Some(0));
        place.departures(&["-s", &savepoint]).succeeds();
        place.assert_exact();
    }
}

#[test]
fn ctrl_c_publishes_and_prints_a_command_that_can_be_run_twice() {
    let place = Place::new();
    let mut command = place.departures(&[REST, "-p1", &place.dir(), "-Ds3.secret-key=hunter2"]);
    let live = Live::start(command.args(["--rate", "1500"]));
    wait_until("published output", || {
        live.command("checkpoint").succeeds().stdout.contains("completed") && !place.output()[0].is_empty()
    });
    let id = live.id.clone();
    live.signal(Signal::INT);
    let stderr = live.ends(Some(130));
    assert!(
        stderr.contains("stopped after") && stderr.contains("longest pause") && !stderr.contains("hunter2"),
        "{stderr}"
    );
    place.assert_begun();
    advised(&stderr).succeeds();
    assert!(advised(&stderr).succeeds().stderr.contains(": 0 records read"));
    place.assert_exact();
    assert_eq!(names(place.path("checkpoints")), [id].into());
}

#[test]
fn a_second_ctrl_c_does_not_wait_for_a_task_that_is_stuck() {
    let place = Place::new();
    let mut live = Live::start(run(&[REST, &place.dir()], MISBEHAVE).args(["--mode", "sleep"]));
    std::thread::sleep(Duration::from_secs(1));
    live.signal(Signal::TERM);
    live.says("Press Ctrl-C again");
    live.signal(Signal::INT);
    let stderr = live.ends(Some(130));
    assert!(stderr.contains("was cancelled") && !stderr.contains("To resume") && stderr.contains("no id"), "{stderr}");
}

#[test]
fn a_crash_after_a_savepoint_repeats_nothing_and_leaves_no_litter() {
    let place = Place::new();
    let options = [&place.dir(), OFTEN, "-Dexecution.checkpointing.num-retained=3"];
    let live = place.start(&options);
    let (checkpoints, job_folder) = (place.path("checkpoints"), place.path(&format!("checkpoints/{}", live.id)));
    live.completes(12);
    let resume = [&options[..], &["-s", &checkpoints]].concat();
    place.departures(&resume).fails_with(&["still running"]);
    let savepoint = live.save("savepoint", &[&place.path("savepoints")]);
    live.signal(Signal::KILL);
    live.ends(None);
    place.assert_begun();

    fs::create_dir(place.path("checkpoints/another-job")).unwrap();
    let stderr = place.departures(&resume).args(["--rate", "6000"]).succeeds().stderr;
    assert!(stderr.contains("holds 2 jobs") && stderr.contains(&format!("from {job_folder}/chk-")), "{stderr}");
    place.assert_exact();
    let kept: Vec<_> = names(&job_folder).into_iter().filter(|name| name != "shared").collect();
    let kept: Vec<_> = kept.iter().map(|name| metadata(&format!("{job_folder}/{name}"))).collect();
    assert!(kept.len() == 3 && kept.iter().all(|it| it["number"].as_u64() > metadata(&savepoint)["number"].as_u64()));
    let text = json!(kept).to_string();
    let named = text.split('"').filter(|word| word.ends_with(".run")).map(str::to_owned);
    assert_eq!(names(format!("{job_folder}/shared")), named.collect());
    assert!(names(place.path("out/hourly")).iter().all(|name| name.starts_with("part-")));

    // An earlier checkpoint starts another job, which leaves this one's files alone.
    let (before, first) = (names(&job_folder), kept.iter().filter_map(|it| it["number"].as_u64()).min().unwrap());
    let earlier = format!("{job_folder}/chk-{first}");
    tidemill().args(["savepoint", "-d", &earlier]).fails_with(&["is a checkpoint"]);
    place.departures(&[&place.dir(), "-s", &earlier]).succeeds();
    assert_eq!((names(&job_folder), names(&checkpoints).len()), (before, 3));
}

#[test]
fn checkpoints_go_on_after_one_source_has_finished() {
    let place = Place::new();
    let mut command = run(&[REST, &place.dir(), OFTEN], "tests/jobs/stateful");
    let mut live = Live::start(command.args(["--scenario", "everything", "--pause-at", "30"]));
    live.says("paused");
    live.completes(live.checkpoints()["counts"]["total"].as_u64().unwrap() + 3);
    let latest = &live.checkpoints()["latest"]["completed"];
    assert!(latest["state_size"].as_u64() > Some(0) && latest["max_pause_micros"].as_u64() > Some(0), "{latest}");
    let saved = metadata(&live.save("stop", &["-p", &place.path("savepoints")]));
    let finished = |id: &str| {
        let operator = saved["operators"].as_array().unwrap().iter().find(|it| it["id"] == id).unwrap();
        operator["subtasks"].as_array().unwrap().iter().all(|it| it["finished"] == true)
    };
    assert_eq!((finished("factors"), finished("numbers")), (true, false));
    live.ends(Some(0));
}

#[test]
fn the_api_refuses_in_one_sentence_and_does_a_repeated_request_once() {
    let place = Place::new();
    let live = place.start(&[&place.dir()]);
    let job = format!("/jobs/{}", live.id);
    for (method, path, body, status, phrase) in [
        ("GET", "/nope".to_owned(), "", 404, "no such route"),
        ("GET", "/jobs/nope/checkpoints".to_owned(), "", 400, "32 hex digits"),
        ("GET", format!("/v1/jobs/{}/checkpoints", "0".repeat(32)), "", 404, "there is no job"),
        ("GET", format!("{job}/savepoints/1"), "", 404, "has no request"),
        ("GET", format!("{job}/stop"), "", 405, "does not take GET"),
        ("POST", format!("{job}/stop"), r#"{"drain": 1}"#, 400, "expected a boolean"),
        ("PATCH", format!("{job}?mode=stop"), "", 400, "the only mode"),
    ] {
        let answer = live.http(method, &path, body);
        assert!(answer.0 == status && answer.1["errors"][0].as_str().unwrap().contains(phrase), "{path}: {answer:?}");
    }
    let (id, checkpoints) = ("a".repeat(32), format!("{job}/checkpoints"));
    for _ in 0..2 {
        assert_eq!(
            live.http("POST", &checkpoints, &json!({"triggerId": id}).to_string()),
            (202, json!({"request-id": id}))
        );
    }
    wait_until("the checkpoint", || {
        live.http("GET", &format!("{checkpoints}/{id}"), "").1["operation"]["checkpointId"] == 1
    });
    assert!(live.command("checkpoint").succeeds().stdout.starts_with("Checkpoint 2 "));
    let port = format!("-Drest.port={}", live.address.split_once(':').unwrap().1);
    place.departures(&[&port]).fails_with(&["cannot serve on rest.port"]);
}
