//! Clusters that cannot start.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use rustix::process::Signal;

use super::daemons::{USER, shared};
use super::hosted::Hosted;
use crate::cluster::counting::SPREAD;
use crate::cluster::harness::Server;
use crate::support::{Running, job, tidemill};

#[test]
fn a_cluster_that_cannot_start_says_why_and_leaves_nothing() {
    let Some((yarn, _steady)) = shared() else { return };
    for (settings, phrase) in [
        ("yarn.application.queue=nowhere", "unknown queue: nowhere"),
        ("jobmanager.memory.process.size=1tb", "(jobmanager.memory.process.size, yarn.appmaster.vcores): YARN refused"),
        ("security.ssl.rest.enabled=true", "security.ssl.rest.enabled needs PEM files"),
        ("yarn.staging-directory=hdfs:///user/me", "Give it webhdfs://HOST:PORT/PATH"),
        ("yarn.ship-files={dir}/missing", "it is not a file"),
        ("yarn.ship-files={dir}/$(id)", "Name it with letters"),
        ("jobmanager.data-dir=data", "Make it absolute"),
    ] {
        let cluster = Hosted::new(yarn, settings);
        cluster.yarn("session").fails_with(&[phrase]);
        assert!(!cluster.has_staged_files(), "{settings}");
    }

    let cluster = Hosted::new(yarn, "");
    cluster.yarn("application").arg(job(SPREAD)).arg("-full").fails_with(&["unexpected argument '-f'"]);
    let mut repeated = cluster.yarn("application");
    repeated.arg("-Dyarn.application-attempts=2").arg(job(SPREAD)).fails_with(&["again from its start"]);
    cluster.yarn("stop").arg("../..").fails_with(&["is no cluster's id"]);
    assert!(!cluster.has_staged_files());
}

#[test]
fn a_start_that_is_interrupted_is_withdrawn() {
    let Some((yarn, _steady)) = shared() else { return };
    let _first = Hosted::session(yarn, "yarn.application.queue=single");
    let cluster = Hosted::new(yarn, "yarn.application.queue=single");
    let mut starting = Server::start("start", &mut cluster.yarn("session"));
    let id = starting.says("Submitted ").replace(" to YARN", "");
    assert!(starting.says("The JobManager waits").contains("maximum-am-resource-percent"));
    starting.signal(Signal::INT);
    assert_eq!(starting.ends().code(), Some(130));
    assert_eq!(yarn.application(&id)["state"], "KILLED");
    assert!(!cluster.has_staged_files());
}

#[test]
fn a_server_that_is_of_no_use_is_told_apart() {
    for (answer, body, phrase) in [
        ("401 Unauthorized\r\nWWW-Authenticate: Negotiate", "", "Kerberos, which Tidemill does not support"),
        ("200 OK", r#"{"clusterInfo": {"haState": "STANDBY"}}"#, "it stands by"),
        ("200 OK", r#"{"clusterInfo": {"haState": "INITIALIZING"}}"#, "it is starting"),
        ("200 OK", "<html>", "does not answer as YARN does"),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("-Dyarn.resourcemanager.webapp.address={}", listener.local_addr().unwrap());
        let server = thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().map(Result::unwrap).find(String::is_empty);
            write!(stream, "HTTP/1.1 {answer}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        });
        tidemill().args(["yarn", "session", &address]).env("HADOOP_USER_NAME", USER).fails_with(&[phrase]);
        server.join().unwrap();
    }
    let mut unconfigured = tidemill();
    unconfigured.args(["yarn", "session"]).env("HADOOP_USER_NAME", USER);
    unconfigured.fails_with(&["set yarn.resourcemanager.webapp.address"]);
}
