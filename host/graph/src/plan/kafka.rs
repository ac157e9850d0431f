//! Kafka as a source and as a sink: see docs/kafka.md.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Field, Type};

/// Has either a `connection` or `brokers`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct KafkaCluster {
    /// The name of one that the job has been granted.
    pub connection: Option<String>,
    /// `HOST:PORT`, or several with commas between.
    pub brokers: Option<String>,
    /// Client properties, of those that a job may set.
    #[serde(default)]
    pub properties: BTreeMap<String, String>,
    /// For Avro. By default that of the connection.
    pub schema_registry: Option<super::PrivateUrl>,
}

/// Has either `topics` or a `pattern`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct KafkaSource {
    pub cluster: KafkaCluster,
    #[serde(default)]
    pub topics: Vec<String>,
    /// A regular expression for the whole of a topic's name.
    pub pattern: Option<String>,
    /// Whether the source's type is that of [whole messages](message_value), and not of their values.
    #[serde(default)]
    pub messages: bool,
    /// The consumer group that is told the offsets of each completed checkpoint.
    pub group: Option<String>,
    #[serde(default)]
    pub start: KafkaOffset,
    /// `latest` or a timestamp. Without it the source never ends.
    pub end: Option<KafkaOffset>,
    /// Between looks for new partitions and topics. By default 30 s.
    pub discovery_interval: Option<i64>,
    /// Whether to go on when messages were deleted before they could be read.
    #[serde(default)]
    pub skip_missing_offsets: bool,
}

/// A place in each partition, which is looked up when the job is submitted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum KafkaOffset {
    #[default]
    Earliest,
    Latest,
    /// The group's, or the earliest where it has none.
    Committed,
    /// That of the first message at or after this time.
    Timestamp(i64),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct KafkaSink {
    pub cluster: KafkaCluster,
    pub topic: String,
    /// Whether the records are whole messages, and not their values.
    #[serde(default)]
    pub messages: bool,
    #[serde(default)]
    pub delivery: Delivery,
    /// By default `tidemill`.
    pub transactional_id_prefix: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Delivery {
    #[default]
    AtLeastOnce,
    ExactlyOnce,
}

/// The type of the value, if `message` is the type of a whole message.
pub fn message_value(message: &Type) -> Option<&Type> {
    let Type::Record(fields) = message else { return None };
    let [topic, partition, offset, timestamp, key, headers, value] = &fields[..] else { return None };
    let is = |field: &Field, name: &str| field.name == name && !field.default;
    let header = Type::Tuple(vec![Type::String, Type::Bytes]);
    let fits = [(topic, "topic", Type::String), (timestamp, "timestamp", Type::Timestamp)]
        .into_iter()
        .chain([
            (key, "key", Type::Optional(Box::new(Type::Bytes))),
            (headers, "headers", Type::List(Box::new(header))),
        ])
        .all(|(field, name, of)| is(field, name) && field.value == of)
        && [(partition, "partition"), (offset, "offset")]
            .into_iter()
            .all(|(field, name)| is(field, name) && matches!(field.value, Type::Int { signed: true, .. }));
    match &value.value {
        Type::Optional(inner) if fits && is(value, "value") => Some(inner),
        _ => None,
    }
}
