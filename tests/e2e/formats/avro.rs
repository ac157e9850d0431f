//! Avro that fastavro has written or has to read, on a real broker and a real registry.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};

use super::registry::{API, Registry};
use super::{Peers, json_lines, orders_job};
use crate::examples::Language;
use crate::kafka::broker::{self, Broker};
use crate::support::{Running, run};

struct Services {
    peers: Peers,
    broker: &'static Broker,
    registry: Arc<Registry>,
}

/// One test, so that the registry starts once.
#[test]
fn messages_are_read_and_written() {
    let (Some(peers), Some(broker), Some(registry)) =
        (Peers::new("avro_peers.py"), broker::shared(), Registry::shared())
    else {
        return;
    };
    let services = Services { peers, broker, registry };
    let orders = services.topic_of("write_orders");
    services.the_latest_schema_is_written_by(&orders);
    services.what_does_not_fit_is_named();
    services.an_outage_is_retried_and_makes_no_record_bad(&orders);
    for language in [Language::Rust, Language::Python, Language::TypeScript] {
        services.orders_pass_through_unchanged(language, &orders);
    }
}

impl Services {
    fn peer(&self, function: &str, subject: &str) -> Command {
        let mut command = self.peers.call(function);
        command.args([&self.registry.url(), subject]);
        command
    }

    fn topic_of(&self, function: &str) -> String {
        let topic = self.broker.topic(1);
        let values: Vec<String> = serde_json::from_str(&self.peer(function, &topic).succeeds().stdout).unwrap();
        self.broker.send(&topic, values.into_iter().map(|value| json!({"value": value})));
        topic
    }

    fn job(&self, language: Language, registry: &str, input: &str) -> Command {
        let mut command = run(&["-p", "1", "-Drestart-strategy.type=none"], orders_job(language));
        command.args(["--brokers", &self.broker.address, "--registry", registry, "--input", input]);
        command
    }

    /// Gives the name and the version of the topic's schema, and the values of the fields that orders lack.
    #[track_caller]
    fn check(&self, job: &mut Command, output: &str) -> String {
        let printed = job.args(["--output", output]).succeeds().stdout;
        let given = json!({"printed": printed, "values": self.broker.values(output)});
        let checked = self.peer("check_orders", &format!("{output}-value")).fed(given.to_string().as_bytes());
        assert_eq!(checked.code, Some(0), "{}", checked.stderr);
        checked.stdout.trim().into()
    }

    fn orders_pass_through_unchanged(&self, language: Language, orders: &str) {
        let output = self.broker.topic(2);
        assert_eq!(self.check(&mut self.job(language, &self.registry.url(), orders), &output), "shop.Copy 1");
        // Python and TypeScript write whole messages.
        let has_key = |message: &Value| message["key"].is_string();
        assert!(self.broker.read(&output).iter().all(|message| has_key(message) == (language != Language::Rust)));
    }

    fn the_latest_schema_is_written_by(&self, orders: &str) {
        let job = || self.job(Language::Rust, &self.registry.url(), orders);
        let [output, narrow, unknown] = [(); 3].map(|()| self.broker.topic(1));
        self.peer("register_ours", &format!("{output}-value")).succeeds();
        job().args(["--output", &output]).fails_with(&["would not register the records' schema", "409"]);
        assert_eq!(self.check(job().arg("--latest-schema"), &output), r#"shop.Theirs 1 ["web", {"day": 1.5}]"#);

        self.peer("register_ours", &format!("{narrow}-value")).arg("paid").succeeds();
        job().args(["--latest-schema", "--output", &narrow]).fails_with(&["field paid: it is not in the schema"]);
        job().args(["--latest-schema", "--output", &unknown]).fails_with(&["version latest of the subject", "404"]);
    }

    fn what_does_not_fit_is_named(&self) {
        let topic = self.topic_of("write_misfits");
        let job = || self.job(Language::Rust, &self.registry.url(), &topic);
        job().fails_with(&["offset 1, field address.zip: the job expects an integer, but the writer's schema"]);

        let printed = json_lines(&job().arg("--dead-letters").succeeds().stdout);
        let (bad, good): (Vec<_>, Vec<_>) = printed.iter().partition(|it| it.get("raw").is_some());
        assert_eq!((good.len(), bad.len()), (2, 7));
        assert_eq!(good[0], good[1]);
        let wanted = [
            (Some("address.zip"), "holds strings"),
            (Some("day"), "it is not in the writer's schema"),
            (Some("status"), "found \"LOST\""),
            (None, "has no schema with the id 987654"),
            (None, "does not start with a zero byte"),
            (bad[5]["field"].as_str(), "is cut short"),
            (None, "has bytes left over"),
        ];
        for (letter, (field, error)) in bad.iter().zip(wanted) {
            assert!(letter["field"].as_str() == field && letter["error"].as_str().unwrap().contains(error), "{letter}");
        }
    }

    fn an_outage_is_retried_and_makes_no_record_bad(&self, orders: &str) {
        let job = |registry: String| {
            let mut job = self.job(Language::Rust, &registry, orders);
            job.arg("--dead-letters");
            job
        };
        let (front, requests) = self.registry.flaky(3);
        self.check(&mut job(format!("http://me:p%40ss@{front}{API}")), &self.broker.topic(1));
        // Three schemas, one that is referred to, and the sink's: each is asked for until it comes, and never again.
        assert_eq!(requests.load(Relaxed), 5 * 3);

        let (down, _) = self.registry.flaky(usize::MAX);
        for (registry, complaint) in [
            (format!("http://me:p%40ss@{down}{API}"), "answered 503 Service Unavailable (the last of 4 attempts)"),
            (format!("http://me:p%40st@{down}{API}"), "401 Unauthorized"),
            (format!("{}/elsewhere", self.registry.url()), "Check its URL"),
        ] {
            let ran = job(registry).fails_with(&[complaint]);
            assert!(ran.stdout.is_empty() && !ran.stderr.contains("p%40s") && !ran.stderr.contains("p@s"), "{ran:?}");
        }
    }
}
