//! A real Apache Kafka broker on loopback ports, and Kafka's own Java clients. `tests/setup/kafka.sh` installs them.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};

use crate::cluster::harness::wait_for;
use crate::support::root;

/// Everybody's on the secure listener. `plain` logs in with PLAIN, and `scram` with either kind of SCRAM.
pub const PASSWORD: &str = "test-secret";

pub struct Broker {
    pub address: String,
    /// With TLS, SASL and ACLs.
    pub secure_address: String,
    folder: PathBuf,
    process: Mutex<(Child, BufReader<ChildStdout>)>,
}

/// The one that tests share, which ends with this process. `None` without Kafka, and the test should then return.
pub fn shared() -> Option<&'static Broker> {
    static SHARED: LazyLock<Option<Broker>> = LazyLock::new(|| Broker::start(""));
    SHARED.as_ref()
}

/// A name that no other test has, and that starts no other name.
pub fn unique(stem: &str) -> String {
    static NAMES: AtomicU32 = AtomicU32::new(100);
    format!("{stem}-{}", NAMES.fetch_add(1, Relaxed))
}

pub fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

fn launch(folder: &std::path::Path, address: &str) -> (Child, BufReader<ChildStdout>) {
    let mut java = Command::new("java");
    java.args(["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]);
    java.args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp"])
        .arg(std::env::var_os("TIDEMILL_KAFKA").unwrap());
    java.arg("Broker").arg(folder).arg(address);
    for bits in [256, 512] {
        java.arg("--add-scram").arg(format!("SCRAM-SHA-{bits}=[name=scram,password={PASSWORD}]"));
    }
    java.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(folder.join("log")).unwrap());
    let mut child = java.spawn().unwrap();
    let answers = BufReader::new(child.stdout.take().unwrap());
    (child, answers)
}

impl Broker {
    /// One of a test's own, with these lines added to its settings. In CI a missing Kafka is a failure.
    pub fn start(settings: &str) -> Option<Self> {
        if std::env::var_os("TIDEMILL_KAFKA").is_none() {
            assert!(std::env::var_os("CI").is_none(), "TIDEMILL_KAFKA is not set. Source tests/setup/kafka.sh");
            // The harness would swallow eprintln.
            std::io::stderr().write_all(b"skipping tests of Kafka: source tests/setup/kafka.sh\n").unwrap();
            return None;
        }
        let folder = tempfile::Builder::new().prefix("tidemill-kafka-").tempdir().unwrap().keep();
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        fs::write(folder.join("ca.pem"), identity.cert.pem()).unwrap();
        fs::write(folder.join("key.pem"), identity.signing_key.serialize_pem() + &identity.cert.pem()).unwrap();
        let ([address, secure_address, controller], dir) = ([(); 3].map(|()| free_address()), folder.display());
        let (common, security) = ("org.apache.kafka.common.security", "listener.name.secure");
        let own = format!(
            "listeners=PLAIN://{address},SECURE://{secure_address},CONTROLLER://{controller}
            controller.quorum.voters=1@{controller}
            log.dirs={dir}/data
            ssl.keystore.type=PEM
            ssl.keystore.location={dir}/key.pem
            sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
            {security}.plain.sasl.jaas.config={common}.plain.PlainLoginModule required user_plain=\"{PASSWORD}\";
            {security}.scram-sha-256.sasl.jaas.config={common}.scram.ScramLoginModule required;
            {security}.scram-sha-512.sasl.jaas.config={common}.scram.ScramLoginModule required;
            authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
            super.users=User:ANONYMOUS
            transaction.abort.timed.out.transaction.cleanup.interval.ms=500
            log.cleaner.backoff.ms=500
            {settings}"
        );
        let base = fs::read_to_string(root().join("tests/kafka/server.properties")).unwrap();
        fs::write(folder.join("server.properties"), base + &own).unwrap();
        let broker = Self { process: Mutex::new(launch(&folder, &address)), address, secure_address, folder };
        broker.topic(1);
        Some(broker)
    }

    pub fn certificate(&self) -> PathBuf {
        self.folder.join("ca.pem")
    }

    fn process(&self) -> MutexGuard<'_, (Child, BufReader<ChildStdout>)> {
        self.process.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `kill -9`
    pub fn kill(&self) {
        let child = &mut self.process().0;
        _ = child.kill();
        _ = child.wait();
    }

    /// On the same ports and data.
    pub fn restart(&self) {
        *self.process() = launch(&self.folder, &self.address);
        self.topic(1);
    }

    /// See tests/kafka/Client.java.
    #[track_caller]
    pub fn ask(&self, request: Value) -> Value {
        let ((child, answers), mut line) = (&mut *self.process(), String::new());
        _ = writeln!(child.stdin.as_mut().unwrap(), "{request}");
        answers.read_line(&mut line).unwrap();
        assert!(!line.is_empty(), "the broker has ended:\n{}", fs::read_to_string(self.folder.join("log")).unwrap());
        let mut answer: Value = serde_json::from_str(&line).unwrap();
        assert!(answer["error"].is_null(), "{}: {answer}", request["do"]);
        answer["ok"].take()
    }

    pub fn create(&self, topic: &str, partitions: u32) -> String {
        self.ask(json!({"do": "create", "topic": topic, "number": partitions}));
        topic.into()
    }

    /// A new one.
    pub fn topic(&self, partitions: u32) -> String {
        self.create(&unique("topic"), partitions)
    }

    /// Each message may have a `partition`, `timestamp`, `key`, `value` and `headers`.
    pub fn send(&self, topic: &str, messages: impl IntoIterator<Item = Value>) {
        self.send_in_transaction(topic, messages, "");
    }

    pub fn send_in_transaction(&self, topic: &str, messages: impl IntoIterator<Item = Value>, ending: &str) {
        self.ask(json!({"do": "send", "topic": topic, "messages": Value::from_iter(messages), "name": ending}));
    }

    /// What the Java consumer sees in `read_committed` mode.
    pub fn read(&self, topic: &str) -> Vec<Value> {
        serde_json::from_value(self.ask(json!({"do": "read", "topic": topic}))).unwrap()
    }

    /// The same, as sorted values.
    pub fn values(&self, topic: &str) -> Vec<String> {
        let mut values = Vec::from_iter(self.read(topic).iter().map(|it| it["value"].as_str().unwrap().to_owned()));
        values.sort();
        values
    }

    #[track_caller]
    pub fn at_least(&self, count: usize, topic: &str) -> Vec<String> {
        wait_for(&format!("{count} messages in {topic}"), || Some(self.values(topic)).filter(|it| it.len() >= count))
    }

    /// Of each partition, past all that was written, committed or not.
    pub fn ends(&self, topic: &str) -> Vec<i64> {
        serde_json::from_value(self.ask(json!({"do": "ends", "topic": topic}))).unwrap()
    }

    /// Of each partition, or -1.
    pub fn offsets(&self, group: &str, topic: &str) -> Vec<i64> {
        serde_json::from_value(self.ask(json!({"do": "offsets", "name": group, "topic": topic}))).unwrap()
    }

    /// The transactional ids that start so, and the state of each.
    pub fn transactions(&self, prefix: &str) -> Vec<(String, String)> {
        let all = self.ask(json!({"do": "transactions"}));
        let ours = all.as_object().unwrap().iter().filter(|(id, _)| id.starts_with(prefix));
        ours.map(|(id, state)| (id.clone(), state.as_str().unwrap().to_owned())).collect()
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.kill();
        _ = fs::remove_dir_all(&self.folder);
    }
}
