//! Whether the options of a Kafka source or sink go together.

use super::{Check, name};
use crate::plan::{Codec, Delivery, KafkaCluster, KafkaOffset, KafkaSink, KafkaSource, Type, message_value};

const MAX_TOPICS: usize = 1_000;
const MAX_TOPIC_BYTES: usize = 249;
const MAX_PATTERN_BYTES: usize = 4 << 10;
const LEAST_DISCOVERY_INTERVAL: i64 = 100;

pub fn source(source: &KafkaSource, record: &Type) -> Check {
    cluster(&source.cluster)?;
    require!(source.topics.is_empty() == source.pattern.is_some(), "needs either topics or a pattern. Give one");
    let count = source.topics.len();
    require!(count <= MAX_TOPICS, "names {count} topics, and at most {MAX_TOPICS} are allowed. Use a pattern");
    source.topics.iter().try_for_each(|it| kafka_name("topic", it))?;
    let bytes = source.pattern.as_ref().map_or(0, String::len);
    require!(bytes <= MAX_PATTERN_BYTES, "has a pattern of {bytes} bytes. Use at most {MAX_PATTERN_BYTES}");
    name("a group with a name", source.group.as_deref())?;
    require!(
        source.start != KafkaOffset::Committed || source.group.is_some(),
        "starts at the committed offsets, but has no group. Name one"
    );
    require!(
        !matches!(source.end, Some(KafkaOffset::Earliest | KafkaOffset::Committed)),
        "can end only at the latest offsets or at a time. Choose one of those"
    );
    for offset in [Some(source.start), source.end] {
        if let Some(KafkaOffset::Timestamp(millis)) = offset {
            require!(millis >= 0, "starts or ends before 1970, where Kafka has no timestamps. Choose a later time");
        }
    }
    if let Some(interval) = source.discovery_interval {
        require!(source.end.is_none(), "has an end, so it discovers no partitions. Remove its discovery interval");
        require!(
            interval >= LEAST_DISCOVERY_INTERVAL,
            "has a discovery interval of {interval} ms. Make it at least {LEAST_DISCOVERY_INTERVAL}"
        );
    }
    require!(
        !source.messages || message_value(record).is_some(),
        "reads whole messages, but its type is not that of a message. Use the SDK's"
    );
    Ok(())
}

pub fn sink(sink: &KafkaSink, codec: Codec) -> Check {
    cluster(&sink.cluster)?;
    kafka_name("topic", &sink.topic)?;
    require!(!sink.messages || codec == Codec::Json, "writes whole messages, which need the json codec. Use that");
    let Some(prefix) = &sink.transactional_id_prefix else { return Ok(()) };
    require!(
        sink.delivery == Delivery::ExactlyOnce,
        "has a prefix for transactional ids, but no transactions. Write exactly once, or remove the prefix"
    );
    kafka_name("prefix", prefix)
}

fn cluster(cluster: &KafkaCluster) -> Check {
    require!(
        cluster.connection.is_some() != cluster.brokers.is_some(),
        "needs either brokers or a named connection. Give one"
    );
    require!(cluster.brokers.as_ref().is_none_or(|it| !it.trim().is_empty()), "has no brokers. Give HOST:PORT");
    name("a connection with a name", cluster.connection.as_deref())
}

fn kafka_name(what: &str, name: &str) -> Check {
    let bytes = name.len();
    require!((1..=MAX_TOPIC_BYTES).contains(&bytes), "has a {what} of {bytes} bytes. Use from 1 to {MAX_TOPIC_BYTES}");
    require!(
        name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)),
        "has the {what} {name:?}. Use only ASCII letters, digits, '.', '_' and '-'"
    );
    Ok(())
}
