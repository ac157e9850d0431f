//! What a job's plan and settings ask for.

use tidemill_grants::{Denied, Grants};
use tidemill_graph::plan::{
    Database, KafkaCluster, Kind, Lookup, Service, Sink, SinkConnector, Source, SourceConnector,
};

use crate::planning::Launch;

pub enum Need<'a> {
    Location(&'a str),
    /// A location that it adds to for as long as it runs.
    Output(&'a str),
    StandardInput,
    HttpHost(String, u16),
    Connection(&'a str),
    OwnConnection,
}

impl Need<'_> {
    pub fn check(&self, grants: &Grants) -> Result<(), Denied> {
        match *self {
            Self::Location(location) | Self::Output(location) => grants.check_location(location),
            Self::StandardInput => grants.check_pipe("standard input"),
            Self::HttpHost(ref host, port) => grants.check_http_host(host, port),
            Self::OwnConnection => grants.check_own_connection(),
            Self::Connection(name) => grants.connection(name).map(drop),
        }
    }
}

/// Each with the operator or the key that asks for it.
pub fn needs(launch: &Launch) -> Vec<(String, Need<'_>)> {
    let operators = launch.spec.graph.job.operators.iter();
    let of_operators = operators.flat_map(|it| {
        let asked = need(&it.kind).into_iter().chain(has_own_registry(&it.kind).then_some(Need::OwnConnection));
        asked.map(|need| (format!("operator '{}'", it.name), need))
    });
    let checkpoints =
        launch.config.checkpoint_dir.iter().map(|dir| ("execution.checkpointing.dir".into(), Need::Output(dir)));
    let savepoints = launch.config.savepoint_dir.iter();
    let savepoints = savepoints.map(|dir| ("execution.checkpointing.savepoint-dir".into(), Need::Location(dir)));
    of_operators.chain(checkpoints).chain(savepoints).collect()
}

fn need(kind: &Kind) -> Option<Need<'_>> {
    match kind {
        Kind::Source(source) => match &source.connector {
            SourceConnector::Files { path, .. } => Some(Need::Location(path)),
            SourceConnector::Stdin {} => Some(Need::StandardInput),
            SourceConnector::Kafka(kafka) => Some(brokers(&kafka.cluster)),
        },
        Kind::Sink(sink) => match &sink.connector {
            SinkConnector::Files { path, .. } => Some(Need::Output(path)),
            SinkConnector::Postgres(upsert) => Some(server(&upsert.database)),
            SinkConnector::Kafka(kafka) => Some(brokers(&kafka.cluster)),
            SinkConnector::Print {} => None,
        },
        Kind::Lookup(Lookup { service, .. }) => match service {
            Service::Http { url, .. } => {
                tidemill_connectors::http_host(url).map(|(host, port)| Need::HttpHost(host, port))
            }
            Service::Postgres { database, .. } => Some(server(database)),
        },
        _ => None,
    }
}

fn brokers(cluster: &KafkaCluster) -> Need<'_> {
    cluster.connection.as_deref().map_or(Need::OwnConnection, Need::Connection)
}

fn server(database: &Database) -> Need<'_> {
    match database {
        Database::Connection(name) => Need::Connection(name),
        Database::Url(_) => Need::OwnConnection,
    }
}

/// It may go with a named connection.
fn has_own_registry(kind: &Kind) -> bool {
    match kind {
        Kind::Source(Source { connector: SourceConnector::Kafka(kafka), .. }) => {
            kafka.cluster.schema_registry.is_some()
        }
        Kind::Sink(Sink { connector: SinkConnector::Kafka(kafka), .. }) => kafka.cluster.schema_registry.is_some(),
        _ => false,
    }
}
