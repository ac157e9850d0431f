//! A TaskManager that has yet to compile a job's package.

use std::time::Duration;
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process};

use super::counting::SPREAD;
use super::harness::{Cluster, Server, wait_for};

/// The compiler that this process has started.
fn compiler_of(parent: u32) -> Option<Pid> {
    fs::read_dir("/proc").unwrap().flatten().find_map(|process| {
        let read = |name: &str| fs::read_to_string(process.path().join(name)).ok();
        let is_child = read("status")?.contains(&format!("\nPPid:\t{parent}\n"));
        let pid = Pid::from_raw(process.file_name().to_str()?.parse().ok()?)?;
        (is_child && read("cmdline")?.contains(tidemill_client::COMPILE_ARGUMENT)).then_some(pid)
    })
}

#[test]
fn a_package_is_compiled_once_for_all_slots_and_restarts_and_heartbeats_go_on_meanwhile() {
    let cluster = Cluster::start("heartbeat.timeout=5s");
    let restarts = "-Drestart-strategy.type=fixed-delay -Drestart-strategy.fixed-delay.attempts=2";
    let options = format!("-p 4 {restarts} -Drestart-strategy.fixed-delay.delay=10ms");
    let job = cluster.submit(&options, SPREAD, "--output {dir}/unused fail");
    let mut command = cluster.task_manager_command("a", 4, "");
    let worker = Server::start("a", command.env("TIDEMILL_CACHE_DIR", cluster.path("empty-cache")));

    // It stands for a package that takes longer to compile than the heartbeat's timeout.
    let compiler = wait_for("the compiler", || compiler_of(worker.pid()));
    kill_process(compiler, Signal::STOP).unwrap();
    thread::sleep(Duration::from_secs(7));
    kill_process(compiler, Signal::CONT).unwrap();

    job.reaches("FAILED");
    let failures = job.failures();
    assert!(failures.len() >= 3 && failures.iter().all(|it| it.contains("it is SystemTime")), "{failures:#?}");
    assert_eq!(worker.log().matches("compiling the package").count(), 1);
}
