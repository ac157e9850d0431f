//! The leader, or what elects it, fails in the middle of two jobs, and their output is exact.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use rustix::process::Signal;
use serde_json::json;

use super::*;
use crate::cluster::counting::{CHECKPOINTS, Counting, SPREAD, counted};
use crate::control_plane::Namespace;
use crate::recovery::files_under;
use crate::support::{Running, part_lines};

/// With the default lease, from the fault until all tasks run again.
const PROMISED: Duration = Duration::from_secs(10);

/// Two jobs without an end, one that has finished, and one that was cancelled.
struct Jobs {
    running: [String; 2],
    ended: [(String, &'static str); 2],
    finished_output: Files,
    _workers: [Server; 2],
}

type Files = BTreeMap<PathBuf, SystemTime>;

fn files(cluster: &Cluster, folders: &[&str]) -> Files {
    let all = folders.iter().flat_map(|folder| files_under(&cluster.path(folder)));
    // A leader adds up what was used in its own time.
    let steady = all.filter(|file| !file.parent().unwrap().ends_with("usage"));
    steady.map(|file| (file.clone(), fs::metadata(file).unwrap().modified().unwrap())).collect()
}

impl Jobs {
    /// One TaskManager knows only the election, and the other only the JobManagers. All is asked of the standby.
    fn start(election: &str, leader: &Cluster, standby: &Cluster) -> Self {
        let addresses = format!("jobmanager.rpc.address={},{}", leader.rpc, standby.rpc);
        let workers = [task_manager("a", 2, election), task_manager("b", 2, &addresses)];
        let workers = workers.map(|worker| standby.registered(worker));
        let finished = standby.submit("-p 2", SPREAD, "--output {dir}/finished --records 1000 count");
        finished.reaches("FINISHED");
        let cancelled = standby.submit(CHECKPOINTS, SPREAD, "--output {dir}/cancelled --rate 10 count");
        cancelled.runs();
        cancelled.cancel();
        let apart = standby.submit(&format!("-p 2 {CHECKPOINTS}"), SPREAD, "--output {dir}/apart --rate 200 apart");
        apart.checkpoints();
        Self {
            running: [Counting::start(standby, "-p 2", "count").job.id, apart.id],
            ended: [(finished.id, "FINISHED"), (cancelled.id, "CANCELED")],
            finished_output: files(leader, &["finished"]),
            _workers: workers,
        }
    }

    #[track_caller]
    fn resume_on(&self, successor: &Cluster, fault: Instant) {
        leads(successor);
        self.running.iter().for_each(|id| successor.job(id).runs());
        eprintln!("the jobs ran again after {:.2?}", fault.elapsed());
        assert!(fault.elapsed() < PROMISED, "the jobs stood still for {:?}", fault.elapsed());
        for id in &self.running {
            assert!(successor.job(id).get("/checkpoints")["latest"]["restored"]["id"].as_u64() > Some(0));
        }
        self.go_on(successor);
    }

    #[track_caller]
    fn go_on(&self, manager: &Cluster) {
        Counting::of(manager.job(&self.running[0])).goes_on();
        let (apart, published) = (manager.job(&self.running[1]), || part_lines(manager.path("apart")).len());
        let before = published();
        apart.runs_until("more output", || published() > before);
        assert_eq!(self.running.each_ref().map(|id| manager.job(id).failures()), [[""; 0]; 2]);
    }

    #[track_caller]
    fn stop_and_check(&self, manager: &Cluster) {
        Counting::of(manager.job(&self.running[0])).stop_and_check();
        manager.command("stop").arg("-p").arg(manager.path("savepoints")).arg(&self.running[1]).succeeds();
        assert_eq!(counted(&manager.path("apart")).len(), 2);
        self.ended.iter().for_each(|(id, state)| assert_eq!(manager.job(id).state(), *state));
        assert_eq!(manager.get("/jobs")["jobs"].as_array().unwrap().len(), 4);
        assert_eq!(files(manager, &["finished"]), self.finished_output);
        assert_eq!(counted(&manager.path("finished")), [1000, 1000]);
    }
}

fn survive_a_killed_and_a_frozen_leader(election: &str) {
    let (mut first, mut second) = pair(election);
    let jobs = Jobs::start(election, &first, &second);

    let fault = Instant::now();
    first.server.kill();
    jobs.resume_on(&second, fault);
    first.restart();
    stands_by(&first);

    // It wakes with checkpoints under way, timers due, and an order to cancel.
    let (mut client, fault) = (TcpStream::connect(&second.rest).unwrap(), Instant::now());
    second.server.signal(Signal::STOP);
    jobs.resume_on(&first, fault);
    write!(client, "PATCH /jobs/{} HTTP/1.1\r\nHost: localhost\r\n\r\n", jobs.running[0]).unwrap();
    second.server.signal(Signal::CONT);
    second.server.says("lost the leadership of epoch 2");
    stands_by(&second);
    jobs.go_on(&second);

    // This time nobody else writes when it wakes, so any change would be its own.
    let fault = Instant::now();
    first.server.signal(Signal::STOP);
    jobs.resume_on(&second, fault);
    jobs.stop_and_check(&second);
    wait_until("what is no longer needed to go", || {
        let is_needless = |file: &PathBuf| file.extension().is_some_and(|it| it == "wasm");
        !second.path("ha/default/epoch-3").exists() && !files_under(&second.path("ha")).iter().any(is_needless)
    });
    let everything = || files(&second, &["ha", "checkpoints", "savepoints", "counted", "apart"]);
    let before = everything();
    first.server.signal(Signal::CONT);
    first.server.says("lost the leadership of epoch 3");
    stands_by(&first);
    assert_eq!(everything(), before);
}

#[test]
fn with_etcd_jobs_survive_a_killed_and_a_frozen_leader() {
    let Some(etcd) = Etcd::start() else { return };
    survive_a_killed_and_a_frozen_leader(&by_etcd(&etcd));
}

#[test]
fn with_kubernetes_jobs_survive_a_killed_and_a_frozen_leader() {
    let Some(namespace) = Namespace::new() else { return };
    for words in [
        "create serviceaccount jobmanager",
        "create role leader --verb=get,create,update --resource=leases",
        "create rolebinding leader --role=leader --serviceaccount=NAMESPACE:jobmanager",
    ] {
        namespace.kubectl().args(words.replace("NAMESPACE", &namespace.name).split(' ')).succeeds();
    }
    let file = namespace.kubeconfig_of("jobmanager");
    survive_a_killed_and_a_frozen_leader(&format!(
        "high-availability.type=kubernetes kubernetes.config.file={}",
        file.display()
    ));
    let lease = namespace.get("lease default-leader");
    assert_eq!(lease["spec"]["leaseTransitions"], 4);
    assert_eq!(lease["metadata"]["labels"]["app.kubernetes.io/instance"], "default");
}

#[test]
fn an_outage_of_etcd_loses_nothing_and_nor_does_the_loss_of_its_key() {
    let Some(mut etcd) = Etcd::start() else { return };
    let election = by_etcd(&etcd);
    let (mut first, mut second) = pair(&election);
    let jobs = Jobs::start(&election, &first, &second);

    etcd.server.kill();
    first.server.says("lost the leadership of epoch 1");
    first.server.says("cannot stand for leader");
    for manager in [&first, &second] {
        assert_eq!(manager.get("/healthz"), json!({"leader": false}));
        assert_eq!(manager.send(manager.request(Method::GET, "/readyz")).0, 503);
    }
    etcd.restart();
    // The standby has seen no renewal for longest, but either may win.
    wait_until("a leader", || [&first, &second].into_iter().any(|it| readiness(it) == Some(true)));
    jobs.go_on(&second);

    [&mut first, &mut second].into_iter().for_each(|manager| manager.server.kill());
    let deleted = etcd.etcdctl().args(["del", "/tidemill/default/leader"]).succeeds().stdout;
    assert_eq!(deleted.trim(), "1");
    first.restart();
    first.server.says("leading in epoch 3");
    jobs.go_on(&first);
    jobs.stop_and_check(&first);
}
