//! Which cluster a job talks to, with which properties, and which of its topics the job may use.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use tidemill_grants::Connection;
use tidemill_graph::plan::KafkaCluster;
use tidemill_storage::Storage;

use crate::bad_record::shown;
use crate::{Error, Result};

/// The Java client's name for how long a request for metadata, offsets or a transaction may take in all.
pub const API_TIMEOUT: &str = "default.api.timeout.ms";
pub const DELIVERY_TIMEOUT: &str = "delivery.timeout.ms";
pub const MAX_MESSAGE_BYTES: &str = "message.max.bytes";

/// What any job may set. librdkafka also has properties that load libraries, run commands and lift limits on memory.
const TUNING: [&str; 16] = [
    "batch.size",
    "check.crcs",
    "client.id",
    "client.rack",
    "compression.level",
    "compression.type",
    API_TIMEOUT,
    DELIVERY_TIMEOUT,
    "fetch.min.bytes",
    "fetch.wait.max.ms",
    "isolation.level",
    "linger.ms",
    MAX_MESSAGE_BYTES,
    "request.timeout.ms",
    "socket.keepalive.enable",
    "transaction.timeout.ms",
];
/// Only for a job's own brokers: on a named connection they could send its credentials in the clear.
const SECURITY: [&str; 12] = [
    "security.protocol",
    "sasl.mechanism",
    "sasl.username",
    "sasl.password",
    "ssl.ca.location",
    "ssl.ca.pem",
    "ssl.certificate.location",
    "ssl.certificate.pem",
    "ssl.key.location",
    "ssl.key.pem",
    "ssl.key.password",
    "ssl.endpoint.identification.algorithm",
];
const MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];
/// With both names of one property set, chance would decide which counts.
const ALIASES: [(&str, &str); 7] = [
    ("compression.codec", "compression.type"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("message.timeout.ms", DELIVERY_TIMEOUT),
    ("metadata.broker.list", "bootstrap.servers"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("request.required.acks", "acks"),
    ("sasl.mechanisms", "sasl.mechanism"),
];
const DEFAULTS: [(&str, &str); 5] = [
    ("client.id", "tidemill"),
    ("reconnect.backoff.max.ms", "1000"),
    ("socket.keepalive.enable", "true"),
    // When all brokers have been down, a client keeps those that it knew, and soon asks again who leads its partitions.
    ("metadata.recovery.strategy", "none"),
    ("topic.metadata.refresh.interval.ms", "10000"),
];
const MAX_PEM_BYTES: u64 = 1 << 20;

pub struct Cluster {
    /// For messages. It holds no secret.
    pub name: String,
    properties: BTreeMap<String, String>,
    /// Names, and prefixes that end in `*`. `None` grants all.
    topics: Option<Vec<String>>,
    /// Its URL, which may hold a password.
    pub schema_registry: Option<String>,
    pub runtime: tokio::runtime::Handle,
    pub api_timeout: Duration,
    pub delivery_timeout: Duration,
    pub max_message_bytes: usize,
}

impl Cluster {
    /// Refuses what the job has not been granted. Contacts no broker.
    pub fn new(spec: &KafkaCluster, storage: &Storage) -> Result<Self> {
        let denied = |denied: tidemill_grants::Denied| Error::Failed(denied.0);
        let mut registry = None;
        let (name, mut properties, topics) = match &spec.connection {
            Some(name) => {
                let Connection::Kafka { properties, topics, schema_registry } =
                    storage.grants().connection(name).map_err(denied)?
                else {
                    return Err(Error::Failed(format!("the connection '{name}' is not to Kafka. Name one that is")));
                };
                registry.clone_from(schema_registry);
                let properties = properties.iter().map(|(key, value)| (canonical(key).into(), value.clone()));
                (format!("the connection '{name}'"), properties.collect(), Some(topics.clone()))
            }
            None => {
                storage.grants().check_own_connection().map_err(denied)?;
                let brokers = spec.brokers.clone().unwrap_or_default();
                (format!("Kafka at {}", shown(&brokers)), BTreeMap::from([("bootstrap.servers".into(), brokers)]), None)
            }
        };
        if let Some(url) = &spec.schema_registry {
            storage.grants().check_own_connection().map_err(denied)?;
            registry = Some(url.expose().to_owned());
        }
        for (key, value) in &spec.properties {
            let (key, value) = admit(canonical(key), value, spec.connection.is_none(), storage)?;
            if properties.insert(key.clone(), value).is_some() {
                return Err(Error::Failed(format!("the property {key} is set already for {name}. Remove the job's")));
            }
        }
        let mut number = |key: &str, default: u64, most: u64| {
            let Some(text) = properties.remove(key) else { return Ok(default) };
            let number = text.parse().ok().filter(|number| (1000..=most).contains(number));
            number.ok_or_else(|| Error::Failed(format!("{key} is {}. Choose from 1000 to {most}", shown(&text))))
        };
        let api_timeout = Duration::from_millis(number(API_TIMEOUT, 30_000, 300_000)?);
        let delivery_timeout = Duration::from_millis(number(DELIVERY_TIMEOUT, 120_000, i32::MAX as u64)?);
        let max_message_bytes = number(MAX_MESSAGE_BYTES, 1_000_000, 16 << 20)? as usize;
        let (schema_registry, runtime) = (registry, storage.runtime().clone());
        Ok(Self {
            name,
            properties,
            topics,
            schema_registry,
            runtime,
            api_timeout,
            delivery_timeout,
            max_message_bytes,
        })
    }

    pub fn grants(&self, topic: &str) -> bool {
        let names_it = |it: &String| it.strip_suffix('*').map_or(it == topic, |prefix| topic.starts_with(prefix));
        self.topics.as_ref().is_none_or(|topics| topics.iter().any(names_it))
    }

    pub fn check_topic(&self, topic: &str) -> Result<()> {
        let name = &self.name;
        let denied = || format!("{name} does not grant the topic {}. Ask the cluster's admin for it", shown(topic));
        self.grants(topic).then_some(()).ok_or_else(|| Error::Failed(denied()))
    }

    /// What the job and its connection have set, over `defaults`. The caller then sets what neither may change.
    pub fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        let given = self.properties.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        for (key, value) in DEFAULTS.into_iter().chain(defaults.iter().copied()).chain(given) {
            config.set(key, value);
        }
        config.remove("group.id").remove("transactional.id");
        config.set("allow.auto.create.topics", "false").set("enable.metrics.push", "false");
        // Whatever matters also comes as an error.
        config.set("log_level", "0").set_log_level(RDKafkaLogLevel::Emerg);
        config
    }
}

fn canonical(key: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, name)| name)
}

/// A job's property, as the client is to be given it.
fn admit(key: &str, value: &str, own_brokers: bool, storage: &Storage) -> Result<(String, String)> {
    let refused = |why: String| Err(Error::Failed(format!("a job cannot set the Kafka property {}{why}", shown(key))));
    if SECURITY.contains(&key) && !own_brokers {
        return refused(" on a named connection. Ask the cluster's admin to set it there".into());
    }
    if !SECURITY.contains(&key) && !TUNING.contains(&key) {
        let security = if own_brokers { &SECURITY[..] } else { &[] };
        return refused(format!(". It may set {}", [&TUNING[..], security].concat().join(", ")));
    }
    if key == "sasl.mechanism" && !MECHANISMS.contains(&value) {
        return refused(format!(" to {}. Choose from {}", shown(value), MECHANISMS.join(", ")));
    }
    match key.strip_suffix(".location") {
        // Read here and not by the client, so that the job's grants apply.
        Some(stem) => Ok((format!("{stem}.pem"), read_pem(key, value, storage)?)),
        None => Ok((key.into(), value.into())),
    }
}

fn read_pem(key: &str, path: &str, storage: &Storage) -> Result<String> {
    let failed = |cause: &dyn std::fmt::Display| Error::Failed(format!("{key}: {cause}"));
    let (folder, name) = path.rsplit_once('/').unwrap_or((".", path));
    let folder = storage.folder(if folder.is_empty() { "/" } else { folder }).map_err(|error| failed(&error))?;
    if !(1..=MAX_PEM_BYTES).contains(&folder.size(name).map_err(|error| failed(&error))?) {
        return Err(failed(&format!("{path} is empty or over 1 MiB. Name a PEM file")));
    }
    let bytes = folder.read(name).map_err(|error| failed(&error))?;
    String::from_utf8(bytes.into()).map_err(|_| failed(&format!("{path} is not text. Name a PEM file")))
}
