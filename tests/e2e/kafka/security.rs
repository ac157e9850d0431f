//! TLS, SASL and ACLs, and what a job may and may not ask for.

use std::fs;

use serde_json::json;

use super::broker::{PASSWORD, shared, unique};
use super::{RELAY, checkpoints, dealt, numbers, relay};
use crate::cluster::harness::Cluster;
use crate::support::{Running, tidemill};

fn login(mechanism: &str, user: &str, password: &str) -> String {
    let sasl = format!("sasl.mechanism={mechanism} sasl.username={user} sasl.password={password}");
    String::from_iter(sasl.split(' ').chain(["security.protocol=sasl_ssl"]).map(|it| format!(" --property {it}")))
}

#[test]
fn each_mechanism_works_over_tls_with_just_the_acls_in_the_manual() {
    let Some(broker) = shared() else { return };
    let (input, trust) = (broker.topic(1), format!("--property ssl.ca.location={}", broker.certificate().display()));
    broker.send(&input, dealt(&numbers(0..10), 1));
    for (mechanism, user) in [("PLAIN", "plain"), ("SCRAM-SHA-256", "scram"), ("SCRAM-SHA-512", "scram")] {
        let (output, name, folder) = (broker.topic(1), unique("secure"), tempfile::tempdir().unwrap());
        let allow = |rules| broker.ask(json!({"do": "allow", "user": user, "rules": rules}));
        let args = format!("--mode text --input {input} --end latest --group {name} --output {output} {trust}");
        let args = args + &login(mechanism, user, PASSWORD);
        let options = format!("-p 1 {}", checkpoints(folder.path(), "1h"));
        let mut job = relay(&options, &broker.secure_address, &format!("{args} --exactly-once --prefix {name}"));

        allow(json!([["read", "topic", input], ["read", "group", name], ["write", "topic", output]]));
        job.fails_with(&["start transactions", "ACLs"]);
        let own = format!("{name}-*");
        allow(json!([["write", "transactional_id", own], ["read", "group", own], ["read", "topic", output]]));
        job.succeeds();
        assert_eq!(broker.at_least(10, &output), numbers(0..10));
        assert_eq!(broker.offsets(&name, &input), [10]);
    }
}

#[test]
fn a_wrong_password_and_an_unknown_certificate_are_named() {
    let Some(broker) = shared() else { return };
    let (args, ca) = (format!("--mode text --input {}", broker.topic(1)), broker.certificate());
    let wrong = format!("{args} --property ssl.ca.location={} {}", ca.display(), login("PLAIN", "plain", "not-this"));
    let ran = relay("-p 1", &broker.secure_address, &wrong).fails_with(&["Authentication failed", "sasl.password"]);
    assert!(!ran.stderr.contains("not-this"), "{}", ran.stderr);
    let untrusted = args + &login("PLAIN", "plain", PASSWORD);
    relay("-p 1", &broker.secure_address, &untrusted).fails_with(&["certificate verify failed", "ssl.ca.location"]);
}

#[test]
fn properties_that_load_run_or_lift_anything_are_refused() {
    let Some(broker) = shared() else { return };
    let args = format!("--mode text --input {} --end latest --property", broker.topic(1));
    for property in [
        "plugin.library.paths=nothing.so",
        "ssl.engine.location=nothing.so",
        "sasl.kerberos.kinit.cmd=true",
        "sasl.mechanisms=GSSAPI",
        "queued.max.messages.kbytes=2000000",
        "transactional.id=another",
    ] {
        relay("-p 1", &broker.address, &args).arg(property).fails_with(&["a job cannot set the Kafka property"]);
    }
}

#[test]
fn a_tenant_has_only_its_connection_its_topics_and_its_files() {
    let Some(broker) = shared() else { return };
    let (stem, folder) = (unique("team"), tempfile::tempdir().unwrap());
    let [ours, theirs, output] =
        ["ours.in", "theirs.in", "ours.out"].map(|it| broker.create(&format!("{stem}.{it}"), 1));
    broker.send(&ours, dealt(&numbers(0..3), 1));
    broker.send(&theirs, dealt(&numbers(7..9), 1));
    let (file, connection) = (folder.path().join("tenants.yaml"), folder.path().join("events.yaml"));
    let properties = json!({"bootstrap.servers": broker.address, "client.id": "team"});
    let events = json!({"type": "kafka", "properties": properties, "topics": [format!("{stem}.ours.*")]});
    fs::write(&connection, events.to_string()).unwrap();
    let add = |name: &str, grant: String| {
        let said = tidemill().args(["tenant", "add", name, &grant, "--file"]).arg(&file).succeeds().stdout;
        said.split_whitespace().find(|word| word.starts_with("tidemill_")).unwrap().to_owned()
    };
    let team = add("team", format!("--connection=events={}", connection.display()));
    let free = add("free", "--own-connections".into());
    let cluster = Cluster::in_one_process(2, &format!("security.tenants-file={}", file.display()));
    let submit = |token: &str, args: String| {
        let mut command = cluster.run("-p 1", RELAY, &format!("--mode text --end latest {args}"));
        command.env("TIDEMILL_REST_TOKEN", token);
        command
    };

    let granted = format!("--brokers @events --input {ours}");
    for (args, phrase) in [
        (format!("--brokers {} --input {ours}", broker.address), "Use a named connection"),
        (format!("--brokers @other --input {ours}"), "a connection named 'other'"),
        (format!("{granted},{theirs}"), "does not grant the topic"),
        (format!("{granted} --output {theirs}"), "does not grant the topic"),
        (format!("{granted} --property security.protocol=plaintext"), "on a named connection"),
        (format!("{granted} --property bootstrap.servers={}", broker.secure_address), "cannot set"),
        (format!("{granted} --property client.id=other"), "is set already"),
    ] {
        submit(&team, args).fails_with(&[phrase]);
    }
    let ca = format!("--property ssl.ca.location={}", broker.certificate().display());
    submit(&free, format!("--brokers {} --input {ours} {ca}", broker.address))
        .fails_with(&["ssl.ca.location", "granted"]);

    submit(&team, format!("--brokers @events --input ~{stem}.*in --output {output} --property linger.ms=0")).succeeds();
    assert_eq!(broker.values(&output), numbers(0..3));
}
