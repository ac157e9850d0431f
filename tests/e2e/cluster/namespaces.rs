//! A real partition: a TaskManager has a network namespace of its own, and its cable is pulled.
//!
//! The test runs itself again in new user and network namespaces, so it needs no privilege and leaves the machine's
//! network alone.

use std::env;
use std::process::Command;

use super::counting::{Counting, SPREAD};
use super::failover::{IMPATIENT, assert_failed_with};
use super::harness::{Cluster, Server};
use crate::support::{Running, job, root};

const INSIDE: &str = "TIDEMILL_TEST_IN_NAMESPACE";
const NEAR: &str = "192.0.2.1";
const FAR: &str = "192.0.2.2";

fn in_new_namespaces() -> Command {
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net"]);
    command
}

fn shell(script: &str) {
    Command::new("sh").args(["-ec", script]).succeeds();
}

#[test]
fn a_task_manager_whose_cable_is_pulled_is_replaced_and_serves_again_later() {
    if env::var_os(INSIDE).is_some() {
        return pull_the_cable();
    }
    let trial = in_new_namespaces().args("ip link add near type veth peer name far".split(' ')).output();
    if !trial.as_ref().is_ok_and(|it| it.status.success()) {
        assert!(env::var_os("CI").is_none(), "network namespaces cannot be made: {trial:?}");
        return eprintln!("skipped, since network namespaces cannot be made: {trial:?}");
    }
    // Out there, no registry can be reached.
    job(SPREAD);
    let test = std::thread::current().name().unwrap().to_owned();
    let ran = in_new_namespaces().arg(env::current_exe().unwrap()).args(["--exact", &test]).env(INSIDE, "1").fed(b"");
    assert!(ran.stdout.contains("test result: ok. 1 passed"), "{}{}", ran.stdout, ran.stderr);
}

fn pull_the_cable() {
    let mut island =
        Server::start("the island", Command::new("unshare").args(["--net", "sh", "-c", "echo made; exec sleep 1d"]));
    island.says("made");
    let enter = format!("nsenter --net --target {}", island.pid());
    shell(&format!(
        "ip link set lo up; ip link add near type veth peer name far netns {}
         ip address add {NEAR}/24 dev near; ip link set near up
         {enter} ip address add {FAR}/24 dev far; {enter} ip link set far up",
        island.pid()
    ));

    let hosts = format!("jobmanager.bind-host={NEAR} taskmanager.bind-host={NEAR}");
    let cluster = Cluster::start(&format!("{IMPATIENT} {hosts} security.internal.secret={:032x}", fastrand::u128(..)));
    let _a = cluster.task_manager("a", 1, "");
    let (b, mut there) =
        (cluster.task_manager_command("b", 1, &format!("taskmanager.bind-host={FAR}")), Command::new("nsenter"));
    there.args(enter.split(' ').skip(1)).arg(b.get_program()).args(b.get_args()).current_dir(root());
    let mut b = cluster.registered(Server::start("b", &mut there));
    let counting = Counting::start(&cluster, "-p 2", "count");
    let mut spare = cluster.task_manager("spare", 1, "");

    shell("ip link set near down");
    counting.moves_to(&["a", "spare"]);
    assert_failed_with(&counting.job, &["heartbeat.timeout"]);
    b.says("lost the JobManager");

    shell("ip link set near up");
    let _b = cluster.registered(b);
    spare.kill();
    counting.moves_to(&["a", "b"]);
    counting.stop_and_check();
}
