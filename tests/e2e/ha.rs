//! Several JobManagers, with a real etcd or a real Kubernetes API to elect their leader.

mod access;
mod failover;
mod recovery;

use reqwest::Method;

use crate::cluster::harness::{Cluster, Server, configured, wait_until};
use crate::control_plane::{Etcd, free_port};

const STORAGE: &str = "high-availability.storageDir={dir}/ha";

fn by_etcd(etcd: &Etcd) -> String {
    format!("high-availability.type=etcd high-availability.etcd.endpoints={}", etcd.address)
}

/// A JobManager that starts again as a standby is then found where it was.
fn own_ports() -> String {
    format!("rest.port={} jobmanager.rpc.port={}", free_port(), free_port())
}

/// The leader, and a standby that is ready.
fn pair(settings: &str) -> (Cluster, Cluster) {
    let leader = Cluster::start(&format!("{STORAGE} {settings} {}", own_ports()));
    leads(&leader);
    let standby = leader.beside(&own_ports(), |_, _| ());
    stands_by(&standby);
    (leader, standby)
}

/// Whether it says that it leads, if it is ready. It may be starting again, and not answer.
fn readiness(manager: &Cluster) -> Option<bool> {
    let (_, answer) = manager.try_to_send(manager.anonymous_request(Method::GET, "/readyz")).ok()?;
    answer["leader"].as_bool()
}

#[track_caller]
fn leads(manager: &Cluster) {
    wait_until("a JobManager to lead", || readiness(manager) == Some(true));
}

#[track_caller]
fn stands_by(manager: &Cluster) {
    wait_until("a JobManager to stand by", || readiness(manager) == Some(false));
}

/// One that has no settings but these.
fn task_manager(name: &str, slots: u32, settings: &str) -> Server {
    let own = format!("taskmanager.resource-id={name} taskmanager.numberOfTaskSlots={slots}");
    Server::start(name, &mut configured("taskmanager", &format!("{own} {settings}")))
}
