//! TLS for REST, the links between processes, and the refusal to listen.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::*;
use crate::cluster::harness::{Server, configured};

const SECRET: &str = "4f1c9a7be03d48a6b52e97c1d0f3a865";

/// Writes `NAME-ca.pem`, and a certificate for 127.0.0.1 in `NAME.pem` and `NAME.key`.
pub fn certify(dir: &Path, name: &str) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    let (authority, key) =
        (CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap(), KeyPair::generate().unwrap());
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
    for (suffix, pem) in [("-ca.pem", authority.pem()), (".pem", certificate.pem()), (".key", key.serialize_pem())] {
        fs::write(dir.join(format!("{name}{suffix}")), pem).unwrap();
    }
}

fn identity(side: &str, dir: &Path, name: &str) -> String {
    let (prefix, stem) = (format!("security.ssl.{side}"), dir.join(name).display().to_string());
    format!("{prefix}.enabled=true {prefix}.certificate={stem}.pem {prefix}.key={stem}.key")
}

#[test]
fn rest_is_served_over_tls() {
    let dir = tempfile::tempdir().unwrap();
    ["ours", "other"].iter().for_each(|name| certify(dir.path(), name));
    let settings = format!("rest.port=0 jobmanager.rpc.port=0 {}", identity("rest", dir.path(), "ours"));
    let mut server = Server::start("jobmanager", &mut configured("jobmanager", &settings));
    let address = server.says("REST: https://");
    let _silent = TcpStream::connect(&address).unwrap();
    let list = |address: &str, ca: &str| {
        let mut command = configured("list", &format!("security.ssl.rest.ca={}/{ca}-ca.pem", dir.path().display()));
        command.args(["-m", address]);
        command
    };
    list(&address, "ours").succeeds();
    list(&address, "other").fails_with(&["certificate"]);
    list(&address.replace("127.0.0.1", "localhost"), "ours").fails_with(&["certificate"]);
    tidemill().args(["list", "-m", &address]).fails_with(&[]);

    let wrong_key = format!("{settings} security.ssl.rest.key={}/other.key", dir.path().display());
    configured("jobmanager", &wrong_key).fails_with(&["security.ssl.rest", "the key is not that of"]);
    configured("jobmanager", &format!("{settings} security.ssl.rest.enabled=false")).fails_with(&["but is off"]);
}

/// Two members run a job that sends records from one to the other, and no stranger gets in.
fn assert_only_members_join(member: &str, strangers: &[String]) -> Cluster {
    let cluster = Cluster::start(member);
    for (index, settings) in strangers.iter().enumerate() {
        let refusals = || cluster.server.log().matches("refused a connection").count();
        let (name, before) = (format!("stranger-{index}"), refusals());
        let settings = format!("jobmanager.rpc.address={} taskmanager.resource-id={name} {settings}", cluster.rpc);
        let _stranger = Server::start(&name, &mut configured("taskmanager", &settings));
        wait_until("a stranger to be refused twice", || refusals() >= before + 2);
        assert_eq!(cluster.listed(&name), None);
    }
    let _members = ["a", "b"].map(|name| cluster.task_manager(name, 1, ""));
    fs::write(cluster.path("words"), "a b c d e f g h a\n").unwrap();
    cluster.run("-p 2", "examples/wordcount", "--input {dir}/words --output {dir}/out").succeeds();
    assert_eq!(part_lines(cluster.path("out")).join(" "), "a,2 b,1 c,1 d,1 e,1 f,1 g,1 h,1");
    cluster
}

#[test]
fn mutual_tls_lets_in_only_those_of_its_authority() {
    let dir = tempfile::tempdir().unwrap();
    ["ours", "other"].iter().for_each(|name| certify(dir.path(), name));
    let settings = |name, ca| {
        format!(
            "{} security.ssl.internal.ca={}/{ca}-ca.pem",
            identity("internal", dir.path(), name),
            dir.path().display()
        )
    };
    assert_only_members_join(
        &settings("ours", "ours"),
        &[settings("other", "ours"), settings("ours", "other"), String::new()],
    );
}

#[test]
fn a_secret_lets_in_only_those_who_have_it_and_is_never_sent_or_shown() {
    let secret = |text: &str| format!("security.internal.secret={text}");
    let cluster = assert_only_members_join(&secret(SECRET), &[secret(&SECRET.replace('4', "5")), String::new()]);

    let (relay, seen) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(Vec::new())));
    let through = format!("jobmanager.rpc.address={}", relay.local_addr().unwrap());
    let relayed = Server::start("relayed", &mut cluster.task_manager_command("relayed", 1, &through));
    let (near, far) = (relay.accept().unwrap().0, TcpStream::connect(&cluster.rpc).unwrap());
    for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
        let (seen, mut buffer) = (seen.clone(), [0; 4096]);
        thread::spawn(move || {
            while let Ok(count @ 1..) = from.read(&mut buffer) {
                seen.lock().unwrap().extend_from_slice(&buffer[..count]);
                _ = to.write_all(&buffer[..count]);
            }
        });
    }
    let relayed = cluster.registered(relayed);
    let wire = String::from_utf8_lossy(&seen.lock().unwrap()).into_owned();
    assert!(!wire.contains("relayed"), "the link is in clear");
    let shown = [wire, relayed.log(), cluster.server.log(), cluster.get("/jobmanager/config").to_string()];
    assert!(shown.iter().all(|text| !text.contains(SECRET)));
    assert!(!configured("taskmanager", &secret("hunter2")).fails_with(&["24 or more"]).stderr.contains("hunter2"));
}

/// Every port is one that this test holds, so nothing ever does listen beyond loopback.
#[test]
fn a_process_refuses_to_listen_beyond_loopback_before_it_binds() {
    let (dir, held) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = held.local_addr().unwrap().port();
    let ports = format!("rest.port={port} jobmanager.rpc.port={port} taskmanager.data.port={port}");
    manage(dir.path(), "add a").succeeds();
    let tenants = format!("security.tenants-file={}/tenants.yaml", dir.path().display());
    let secret = format!("security.internal.secret={SECRET}");
    for (verb, key, enough, not_enough) in [
        ("jobmanager", "rest.bind-address", &tenants, &secret),
        ("jobmanager", "jobmanager.bind-host", &secret, &tenants),
        ("taskmanager", "taskmanager.bind-host", &secret, &tenants),
        ("cluster", "rest.bind-address", &tenants, &secret),
    ] {
        let start = |more: &str| configured(verb, &format!("{ports} {key}=0.0.0.0 {more}"));
        start(not_enough).fails_with(&[key, "without authentication", enough.split('=').next().unwrap()]);
        start(enough).fails_with(&["cannot listen on port"]);
        start("security.allow-unauthenticated=true").fails_with(&["cannot listen on port"]);
    }
    let mut embedded = configured("run", &format!("rest.port={port} rest.bind-address=0.0.0.0"));
    embedded.arg(job(COPY)).args(["--input", "-"]).fails_with(&["without authentication"]);
}
