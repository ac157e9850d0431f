//! A bad job hurts only itself.

use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use rustix::process::Signal;
use serde_json::Value;

use crate::cluster::harness::{Cluster, Job, Server, wait_for, wait_until};
use crate::departures::{data, flinks_hours, late_rows};
use crate::examples::assert_same;
use crate::support::{BINARY, Running, job, part_lines, run, tidemill};

const MISBEHAVE: &str = "examples/misbehave";
const UNRULY: &str = "tests/jobs/unruly";
const SLOT_MIB: u64 = 64;
/// What docs/isolation.md allows beyond the configured memory, with two slots in use.
const OVERHEAD_MIB: u64 = 96 + 2 * 16;
const ONCE: &str = "-Drestart-strategy.type=none";

/// Over all of the job's tasks.
fn total(job: &Job, metric: &str) -> f64 {
    let of = |vertex: &Value| {
        let all = job.get(&format!("/vertices/{}/subtasks/metrics?get={metric}", vertex["id"].as_str().unwrap()));
        all[0]["sum"].as_f64().unwrap()
    };
    job.get("")["vertices"].as_array().unwrap().iter().map(of).sum()
}

fn free_slots(cluster: &Cluster) -> u64 {
    cluster.get("/overview")["slots-available"].as_u64().unwrap()
}

/// It lasts some eleven seconds, and would restart after a failure.
fn departures(cluster: &Cluster) -> Job<'_> {
    let args = format!("--input {} --output {{dir}}/out --rate 30000", data("departures-2013.csv.gz").display());
    let job = cluster.submit("-Drestart-strategy.type=fixed-delay", "examples/departures", &args);
    job.runs();
    job
}

fn assert_exact(departures: &Job) {
    departures.reaches("FINISHED");
    assert_eq!(departures.failures(), [""; 0]);
    let output = departures.cluster.path("out");
    assert_same(&flinks_hours(), &part_lines(output.join("hourly")), "hourly");
    assert_same(&late_rows(), &part_lines(output.join("late")), "late");
    fs::remove_dir_all(output).unwrap();
    let [sent, received] = ["numBytesOut", "numBytesIn"].map(|metric| total(departures, metric));
    assert!(sent > 0.0 && sent == received, "{sent} bytes were sent, and {received} received");
}

fn peak_rss_mib(server: &Server) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<u64>().unwrap() >> 10
}

#[test]
fn departures_is_exact_beside_every_kind_of_bad_job() {
    let memory = format!("taskmanager.memory.managed.size={}mb taskmanager.disk.size=32mb", 2 * SLOT_MIB);
    let cluster = Cluster::in_one_process(2, &format!("{memory} sandbox.call-timeout=2s"));
    let mut neighbour = departures(&cluster);

    let budget = format!("memory budget of {SLOT_MIB} MiB");
    let bad_jobs: [(&str, &str, &str, &[&str]); 12] = [
        (MISBEHAVE, "", "--mode hog", &["operator 'hog'", &budget]),
        (MISBEHAVE, "", "--mode spin", &["operator 'spin'", "computed for 2s"]),
        (MISBEHAVE, "", "--mode sleep", &["operator 'sleep'", "slept for 2s"]),
        (MISBEHAVE, "", "--mode panic", &["operator 'panic'", "13 is unlucky"]),
        (MISBEHAVE, "", "--mode flood", &[]),
        (UNRULY, "", "overflow", &["operator 'overflow'", "overflowed its stack"]),
        (UNRULY, "", "timers", &["operator 'timers'", &budget]),
        (UNRULY, "", "windows", &["operator 'windows'", &budget]),
        (UNRULY, "", "hoard", &["operator 'hoard'", &budget]),
        (UNRULY, "-Dstate.backend.type=rocksdb", "hoard", &["operator 'hoard'", "disk budget of 16 MiB"]),
        (UNRULY, "", "crowd 8", &[]),
        (UNRULY, "", "crowd 400", &[&budget]),
    ];
    for (path, options, args, cause) in bad_jobs {
        if neighbour.state() == "FINISHED" {
            assert_exact(&neighbour);
            neighbour = departures(&cluster);
        }
        let bad = cluster.submit(&format!("{ONCE} {options}"), path, args);
        if cause.is_empty() {
            bad.runs_until("it to be held back", || {
                total(&bad, "accumulateBackPressuredTimeMs") + total(&bad, "cpuTimeMs") > 3000.0
            });
            assert!((1.0..=(SLOT_MIB << 20) as f64).contains(&total(&bad, "memoryBytes")), "{args}");
            bad.cancel();
        } else {
            bad.reaches("FAILED");
            let failure = bad.failures().remove(0);
            assert!(cause.iter().all(|phrase| failure.contains(phrase)), "{args}: {failure}");
        }
        wait_until("its slot to be free", || free_slots(&cluster) == 1 + u64::from(neighbour.state() == "FINISHED"));
    }

    assert_exact(&neighbour);
    let peak = peak_rss_mib(&cluster.server);
    assert!(peak <= 2 * SLOT_MIB + OVERHEAD_MIB, "the process took {peak} MiB");
}

/// A ratio of CPU times, so the machine's load does not matter. Without shares it would be at least 4.
#[test]
fn more_tasks_get_a_slot_no_more_of_the_cpu() {
    let (cluster, cores) = (Cluster::in_one_process(2, ""), thread::available_parallelism().unwrap().get().min(32));
    let jobs = [cores, 4 * cores + 8].map(|tasks| cluster.submit("", UNRULY, &format!("crowd {tasks}")));
    jobs.iter().for_each(Job::runs);
    let used = || jobs.each_ref().map(|job| total(job, "cpuTimeMs"));
    let before = used();
    let [few, many] = wait_for("the jobs to compute", || {
        thread::sleep(Duration::from_secs(1));
        let now = used();
        Some([now[0] - before[0], now[1] - before[1]]).filter(|[few, many]| few + many > 4000.0)
    });
    assert!(many < 2.0 * few && few < 2.0 * many, "the few tasks got {few} ms, and the many {many} ms");
    jobs.iter().for_each(Job::cancel);
}

#[test]
fn a_job_cannot_raise_its_timeout_and_cancel_does_not_wait_for_it() {
    let cluster = Cluster::in_one_process(1, "sandbox.call-timeout=1h task.cancellation.timeout=1h");
    cluster.run("-Dsandbox.call-timeout=2h", MISBEHAVE, "--mode spin").fails_with(&["belongs to the cluster"]);
    for mode in ["spin", "sleep"] {
        let stuck = cluster.submit("", MISBEHAVE, &format!("--mode {mode}"));
        stuck.runs_until("it to be stuck", || total(&stuck, "accumulateBusyTimeMs") > 300.0);
        stuck.cancel();
        wait_until("its slot to be free", || free_slots(&cluster) == 1);
    }
}

#[test]
fn backpressure_does_not_count_against_the_timeout() {
    // The sender's one call lasts 3 s. Each of the receiver's lasts 0.8 s at most.
    run(&["-Dsandbox.call-timeout=1500ms"], UNRULY).args(["backpressure", "40"]).succeeds();
}

#[test]
fn a_suspension_does_not_count_against_the_timeout() {
    let mut napping = Server::start("naps", run(&["-Dsandbox.call-timeout=1500ms"], UNRULY).args(["naps", "100"]));
    napping.says("nap 1");
    napping.signal(Signal::STOP);
    thread::sleep(Duration::from_millis(2500));
    napping.signal(Signal::CONT);
    assert!(napping.ends().success());
}

#[test]
fn main_is_limited_in_time_and_output() {
    for mode in ["spin-in-main", "sleep-in-main"] {
        run(&["-Dsandbox.call-timeout=300ms"], UNRULY).arg(mode).fails_with(&["main did not return within 300ms"]);
    }
    let printed = run(&[], UNRULY).arg("chatty-main").succeeds().stderr;
    assert!(printed.len() < 300 << 10 && printed.contains("The rest is left out"), "{} bytes", printed.len());
}

#[test]
fn a_compiler_that_takes_too_long_is_stopped() {
    let (mut command, cache) = (tidemill(), tempfile::tempdir().unwrap());
    command.args(["run", "-Dsandbox.compile-timeout=1ms"]).arg(job(UNRULY)).env("TIDEMILL_CACHE_DIR", cache.path());
    command.fails_with(&["took over 1ms", "sandbox.compile-timeout"]);
    assert_eq!(fs::read_dir(cache.path().join("compiled")).unwrap().count(), 0);
}

#[test]
fn in_a_restricted_address_space_all_slots_start_or_the_refusal_says_why() {
    // Four instances would reserve 16 GiB if nothing were done.
    let limit_mib = 3072 + 512 * thread::available_parallelism().unwrap().get();
    let limited = || {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("ulimit -v {} && exec \"$0\" \"$@\"", limit_mib << 10), BINARY]);
        shell
    };
    let mut refused = limited();
    refused.args(["cluster", "-Drest.port=0", "-Djobmanager.rpc.port=0", "-Dtaskmanager.numberOfTaskSlots=64"]);
    refused.fails_with(&[&format!("address space is limited to {limit_mib} MiB"), "ulimit -v"]);

    let settings = "taskmanager.numberOfTaskSlots=2 taskmanager.memory.managed.size=256mb";
    let cluster = Cluster::launch("cluster", settings, |command, _| {
        let mut shell = limited();
        shell.args(command.get_args());
        *command = shell;
    });
    let jobs = [0; 2].map(|_| cluster.submit("", UNRULY, "crowd 8"));
    jobs.iter().for_each(Job::runs);
    jobs[0].cancel();
    let hog = cluster.submit(ONCE, UNRULY, "hoard");
    hog.reaches("FAILED");
    assert!(hog.failures()[0].contains("memory budget of 128 MiB"), "{:?}", hog.failures());
}
