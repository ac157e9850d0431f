//! Tokens through a standby, a protected etcd, a leader from the past, and settings that cannot work.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use reqwest::multipart::{Form, Part};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::*;
use crate::support::{Running, tidemill};
use crate::tenants::links::certify;

#[test]
fn a_standby_forwards_tokens_refusals_and_the_clients_address() {
    let Some(etcd) = Etcd::start() else { return };
    let dir = tempfile::tempdir().unwrap();
    let tenants = dir.path().join("tenants.yaml");
    let mut add = tidemill();
    add.args(["tenant", "add", "ann"]).env("TIDEMILL_SECURITY_TENANTS_FILE", &tenants);
    let token = add.succeeds().stdout.trim().to_owned();
    let (leader, mut standby) = pair(&format!(
        "{} security.tenants-file={} security.internal.secret=4f1c9a7be03d48a6b52e97c1d0f3a865 \
         rest.server.max-content-length=8mb",
        by_etcd(&etcd),
        tenants.display()
    ));
    let upload = |standby: &Cluster, bytes: usize| {
        let form = Form::new().part("jarfile", Part::bytes(vec![0; bytes]).file_name("zeros.wasm"));
        standby.send(standby.request(Method::POST, "/v1/jars/upload").multipart(form)).0
    };
    assert_eq!(upload(&standby, 6 << 20), 401);
    standby.token = Some(token);
    assert_eq!([6 << 20, 12 << 20].map(|bytes| upload(&standby, bytes)), [400, 413]);
    assert_eq!(standby.get("/jobs"), json!({"jobs": []}));
    assert_eq!(standby.send(standby.request(Method::GET, "/jobmanager/config")).0, 403);

    let (mut client, mut answer) = (TcpStream::connect(&standby.rest).unwrap(), String::new());
    client.write_all(b"GET /jobs HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
    client.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 401") && answer.contains("www-authenticate: Bearer"), "{answer}");
    let audit = fs::read_to_string(leader.path("ha/default/audit.jsonl")).unwrap();
    let last: Value = serde_json::from_str(audit.lines().last().unwrap()).unwrap();
    assert_eq!(last["address"], client.local_addr().unwrap().to_string());
}

fn with_etcd(keys: &str) -> Cluster {
    let settings = Vec::from_iter(keys.split(' ').map(|key| format!("high-availability.etcd.{key}"))).join(" ");
    Cluster::start(&format!("{STORAGE} high-availability.type=etcd {settings}"))
}

#[test]
fn etcd_is_reached_with_a_password() {
    let Some(etcd) = Etcd::start() else { return };
    for words in [
        "user add root:root",
        "user grant-role root root",
        "user add tidemill:sesame",
        "role add leader",
        "role grant-permission leader readwrite /tidemill/default/leader",
        "user grant-role tidemill leader",
        "auth enable",
    ] {
        etcd.etcdctl().args(words.split(' ')).succeeds();
    }
    let login = |password| with_etcd(&format!("endpoints={} user=tidemill password={password}", etcd.address));
    login("barley").server.says("invalid user ID or password");
    let manager = login("sesame");
    leads(&manager);
    assert!(!format!("{} {}", manager.get("/jobmanager/config"), manager.server.log()).contains("sesame"));
}

#[test]
fn etcd_is_reached_with_certificates_past_a_member_that_is_frozen() {
    let dir = tempfile::tempdir().unwrap();
    certify(dir.path(), "etcd");
    let [ca, certificate, key] = ["-ca.pem", ".pem", ".key"].map(|it| format!("{}/etcd{it}", dir.path().display()));
    let options = format!("--client-cert-auth --trusted-ca-file={ca} --cert-file={certificate} --key-file={key}");
    let Some(etcd) = Etcd::launch("https", &Vec::from_iter(options.split(' ').map(str::to_owned))) else { return };
    let frozen = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoints = format!("endpoints={},{}", frozen.local_addr().unwrap(), etcd.address);
    leads(&with_etcd(&format!("{endpoints} ca={ca} certificate={certificate} key={key}")));
}

#[test]
fn a_task_manager_refuses_a_leader_of_an_earlier_epoch() {
    let Some(etcd) = Etcd::start() else { return };
    let (mut first, mut second) = pair(&by_etcd(&etcd));
    first.server.signal(Signal::TERM);
    leads(&second);
    let mut worker = second.registered(task_manager("a", 1, &format!("jobmanager.rpc.address={}", second.rpc)));

    // Another cluster's first leader stands in for one that has slept through the second epoch.
    second.server.kill();
    let past = second.beside("high-availability.cluster-id=past", |_, _| ());
    worker.says("it leads in epoch 1, and this TaskManager has served epoch 2");
    assert_eq!(past.get("/overview")["taskmanagers"], 0);
}

#[test]
fn settings_that_cannot_work_are_refused_at_the_start() {
    let Some(etcd) = Etcd::start() else { return };
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("ha-file"), "").unwrap();
    let (election, storage) = (by_etcd(&etcd), STORAGE.replace("{dir}", dir.path().to_str().unwrap()));
    for (settings, phrase) in [
        (election.clone(), "Set high-availability.storageDir"),
        (format!("{storage} high-availability.type=etcd"), "needs high-availability.etcd.endpoints"),
        (format!("{storage} high-availability.type=zookeeper"), "none or etcd or kubernetes"),
        (format!("{election} {storage}-file"), "cannot use high-availability.storageDir"),
        (format!("{election} {storage} high-availability.cluster-id=../x"), "lower-case letters"),
        (format!("{election} {storage} high-availability.etcd.user=ann"), "high-availability.etcd.password"),
        (format!("{election} {storage} security.tenants-file={}/none", dir.path().display()), "/none"),
    ] {
        configured("jobmanager", &format!("rest.port=0 jobmanager.rpc.port=0 {settings}")).fails_with(&[phrase]);
    }
}
