//! Kafka, to read or write.

use serde_json::{Value, json};

use super::connector::sealed;
use crate::{Bytes, Connector, Message, Millis, Readable, Record, Retry, Timestamp, Writable};

/// A Kafka cluster. Its methods name topics and a format, and give a connector to read or write.
///
/// ```no_run
/// use tidemill::{Env, Kafka, Message, Offset};
///
/// #[tidemill::main]
/// fn main(env: &Env) {
///     let kafka = Kafka::brokers("localhost:9092");
///     env.read(kafka.text("names").start(Offset::Latest))
///         .map(|name| Message::new(name.len()).with_key(name))
///         .write(kafka.json("lengths").messages().exactly_once());
/// }
/// ```
#[derive(Clone)]
pub struct Kafka(Value);

/// What a source reads: a topic's name, several, or a [pattern](Self::pattern). A sink takes one name.
#[derive(Clone, Debug)]
pub struct Topics(&'static str, Value);

/// A place in each partition, which is looked up when a job without state is submitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Offset {
    /// That of the oldest message.
    Earliest,
    /// That of the next message to be written.
    Latest,
    /// The group's, or the earliest where it has none.
    Committed,
    /// That of the first message at or after this time.
    At(Timestamp),
}

impl Readable for Kafka {}
impl Writable for Kafka {}

impl sealed::Kind for Kafka {
    const NAME: &str = "kafka";
    const SOURCE_OPTIONS: &[&str] = &["pattern", "group", "start", "end", "discovery-interval", "skip-missing-offsets"];
    const SINK_OPTIONS: &[&str] = &["delivery", "transactional-id-prefix"];

    #[track_caller]
    fn sink_place(mut place: Value) -> Value {
        let topics = place.as_object_mut().and_then(|place| place.remove("topics")).unwrap_or_default();
        assert!(topics.as_array().is_some_and(|it| it.len() == 1), "a sink writes to one topic, not to {topics}");
        place["topic"] = topics[0].clone();
        place
    }
}

impl Kafka {
    /// At `HOST:PORT`, or several of those with commas between.
    pub fn brokers(addresses: impl Into<String>) -> Self {
        Self(json!({"brokers": addresses.into()}))
    }

    /// One that the job has been granted by name. Its address and credentials stay out of the job.
    pub fn connection(name: impl Into<String>) -> Self {
        Self(json!({"connection": name.into()}))
    }

    /// Sets a client property, such as `compression.type`.
    #[must_use]
    pub fn property(mut self, name: &str, value: impl ToString) -> Self {
        self.0["properties"][name] = json!(value.to_string());
        self
    }

    /// The URL of the schema registry for [Avro](Self::avro). By default that of the connection.
    #[must_use]
    pub fn schema_registry(mut self, url: impl Into<String>) -> Self {
        self.0["schema-registry"] = json!(url.into());
        self
    }

    /// Each value is Avro, in Confluent's wire format. A source resolves the writer's schema against `T`, and a sink
    /// registers a schema that it makes from `T`.
    pub fn avro<T: Record>(&self, topics: impl Into<Topics>) -> Connector<T, Self> {
        self.connector(topics.into(), "avro")
    }

    /// Each value is JSON.
    pub fn json<T: Record>(&self, topics: impl Into<Topics>) -> Connector<T, Self> {
        self.connector(topics.into(), "json-lines")
    }

    /// Each value is one row of CSV, with the fields of `T` in order.
    pub fn csv<T: Record>(&self, topics: impl Into<Topics>) -> Connector<T, Self> {
        self.connector(topics.into(), "csv")
    }

    /// Each value is UTF-8.
    pub fn text(&self, topics: impl Into<Topics>) -> Connector<String, Self> {
        self.connector(topics.into(), "text")
    }

    /// Each value as it is.
    pub fn bytes(&self, topics: impl Into<Topics>) -> Connector<Bytes, Self> {
        self.connector(topics.into(), "bytes")
    }

    fn connector<T: Record>(&self, Topics(member, topics): Topics, format: &'static str) -> Connector<T, Self> {
        Connector::new(json!({"cluster": self.0, member: topics}), format)
    }
}

impl Topics {
    /// The topics whose whole name matches a regular expression, also those that are made later.
    pub fn pattern(pattern: impl Into<String>) -> Self {
        Self("pattern", json!(pattern.into()))
    }
}

impl From<&str> for Topics {
    fn from(name: &str) -> Self {
        [name].into()
    }
}

impl From<&String> for Topics {
    fn from(name: &String) -> Self {
        [name].into()
    }
}

impl From<String> for Topics {
    fn from(name: String) -> Self {
        [name].into()
    }
}

impl<S: Into<String>, const N: usize> From<[S; N]> for Topics {
    fn from(names: [S; N]) -> Self {
        Vec::from(names).into()
    }
}

impl<S: Into<String>> From<Vec<S>> for Topics {
    fn from(names: Vec<S>) -> Self {
        Self("topics", names.into_iter().map(Into::<String>::into).collect())
    }
}

impl Offset {
    fn plan(self) -> Value {
        match self {
            Self::Earliest => json!("earliest"),
            Self::Latest => json!("latest"),
            Self::Committed => json!("committed"),
            Self::At(time) => json!({"timestamp": time.millis()}),
        }
    }
}

impl<T: Record> Connector<T, Kafka> {
    /// Reads or writes whole messages, with their keys, headers and timestamps, and not only their values.
    pub fn messages(self) -> Connector<Message<T>, Kafka> {
        self.with("messages", true).retyped()
    }

    /// The consumer group that a source tells its offsets at each checkpoint, for tools that show lag.
    pub fn group(self, name: impl Into<String>) -> Self {
        self.with("group", name.into())
    }

    /// Where a source begins. By default at the earliest offsets.
    pub fn start(self, at: Offset) -> Self {
        self.with("start", at.plan())
    }

    /// Has a source end before [`Offset::Latest`] or [`Offset::At`]. By default it never ends.
    pub fn end(self, before: Offset) -> Self {
        self.with("end", before.plan())
    }

    /// How often a source looks for new partitions and topics. By default every 30 s.
    pub fn discovery_interval(self, interval: impl Into<Millis>) -> Self {
        self.with("discovery-interval", interval.into().0)
    }

    /// Has a source go on when messages were deleted before it could read them. By default the job fails.
    pub fn skip_missing_offsets(self) -> Self {
        self.with("skip-missing-offsets", true)
    }

    /// Has a sink write each checkpoint's output in transactions once that is complete. By default it writes at once,
    /// and a restart may repeat messages.
    pub fn exactly_once(self) -> Self {
        self.with("delivery", "exactly-once")
    }

    /// What an exactly-once sink's transactional ids and groups start with. By default `tidemill`.
    pub fn transactional_id_prefix(self, prefix: impl Into<String>) -> Self {
        self.with("transactional-id-prefix", prefix.into())
    }

    /// The subject of an Avro sink's schema. By default `TOPIC-value`.
    #[track_caller]
    pub fn subject(self, subject: impl Into<String>) -> Self {
        self.format_option("avro", "subject", json!(subject.into()))
    }

    /// The full name of the record in an Avro sink's schema, such as `shop.Order`. By default `Record`.
    #[track_caller]
    pub fn record_name(self, name: impl Into<String>) -> Self {
        self.format_option("avro", "record-name", json!(name.into()))
    }

    /// Has an Avro sink write by its subject's latest schema, and register none.
    #[track_caller]
    pub fn latest_schema(self) -> Self {
        self.format_option("avro", "latest-schema", json!(true))
    }

    /// What an Avro source or sink does when the schema registry is down.
    #[track_caller]
    pub fn retry(self, retry: Retry) -> Self {
        self.format_option("avro", "retry", json!(retry))
    }

    fn with(mut self, option: &str, value: impl Into<Value>) -> Self {
        self.place[option] = value.into();
        self
    }
}
