//! Avro as a format of values, with the registry that the job may use.

use tidemill_graph::plan::{self, SinkConnector, Type};

use super::cluster::Cluster;
use super::value::{ValueDecoder, ValueEncoder};
use crate::avro::{Decoder, Encoder, Registry};
use crate::bad_record::shown;
use crate::decode::{Columns, Flaw, Schema};
use crate::{Error, Result};

fn registry(options: &plan::Avro, cluster: &Cluster) -> Result<Registry> {
    options.retry.check().map_err(|problem| Error::Failed(format!("the schema registry's client {problem}")))?;
    let none = || Error::Failed(format!("Avro needs a schema registry, and {} has none. Give its URL", cluster.name));
    Registry::new(cluster.schema_registry.as_ref().ok_or_else(none)?, options.retry, cluster.runtime.clone())
}

pub fn decoder(options: &plan::Avro, record: &Type, limit: usize, cluster: &Cluster) -> Result<Decoder> {
    if *options != (plan::Avro { retry: options.retry, ..Default::default() }) {
        return Err(Error::Failed(
            "an Avro source takes each message's schema from the registry. Remove the sink's options".into(),
        ));
    }
    Decoder::new(record, registry(options, cluster)?, limit)
}

pub fn encoder(options: &plan::Avro, sink: &plan::Sink, topic: &str, cluster: &Cluster) -> Result<Encoder> {
    let are_whole = matches!(&sink.connector, SinkConnector::Kafka(kafka) if kafka.messages);
    let record = sink.record.as_ref().map(|it| plan::message_value(it).filter(|_| are_whole).unwrap_or(it));
    let record = record.filter(|record| **record != Type::Any);
    let record =
        record.ok_or_else(|| Error::Failed("an Avro sink needs the type of its values. Give it one".into()))?;
    let subject = options.subject.clone().unwrap_or_else(|| format!("{topic}-value"));
    // With a connection's credentials, a job could otherwise change the schemas of other teams' topics.
    if !cluster.grants(&subject) && !subject.strip_suffix("-value").is_some_and(|topic| cluster.grants(topic)) {
        let (name, subject) = (&cluster.name, shown(&subject));
        return Err(Error::Failed(format!(
            "{name} does not grant the subject {subject}. Ask the cluster's admin for it"
        )));
    }
    Encoder::new(record, sink.codec, options, subject, registry(options, cluster)?)
}

impl ValueDecoder for Decoder {
    fn schema(&self) -> &Schema {
        self.schema()
    }

    fn decode(&mut self, _: &str, value: &[u8], columns: &mut Columns) -> Result<std::result::Result<(), Flaw>> {
        self.decode(value, columns)
    }

    fn footprint(&self) -> usize {
        self.footprint()
    }
}

impl ValueEncoder for Encoder {
    fn encode(&mut self, record: &[u8], to: &mut Vec<u8>) -> Result<()> {
        self.encode(record, to)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use tidemill_grants::{Connection, Grants};
    use tidemill_storage::Storage;

    use super::*;

    #[test]
    fn a_job_gets_only_the_registry_and_the_subjects_that_it_is_granted() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let connection = Connection::Kafka {
            properties: Default::default(),
            topics: vec!["ours".into(), "team.*".into()],
            schema_registry: Some("http://127.0.0.1:1".into()),
        };
        let grants =
            Grants { connections: [("bus".into(), connection)].into(), own_connections: false, ..Grants::all() };
        let storage = Storage::new(Default::default(), runtime.handle().clone()).restricted(grants.into());
        let make = |cluster: Value, subject: Option<&str>| {
            let connector = json!({"kafka": {"cluster": cluster, "topic": "ours"}});
            let sink = json!({"connector": connector, "format": {"avro": {}}, "codec": "json", "type": "string"});
            let options = plan::Avro { subject: subject.map(Into::into), ..Default::default() };
            let cluster = Cluster::new(&serde_json::from_value(cluster).unwrap(), &storage)?;
            encoder(&options, &serde_json::from_value(sink).unwrap(), "ours", &cluster).map(drop)
        };
        let refusal = |cluster, subject| make(cluster, subject).unwrap_err().to_string();
        let named = json!({"connection": "bus"});
        make(named.clone(), None).unwrap();
        make(named.clone(), Some("team.Order")).unwrap();
        assert!(refusal(named, Some("theirs-value")).contains("does not grant the subject"));
        let own = json!({"connection": "bus", "schema-registry": "http://127.0.0.1:2"});
        assert!(refusal(own, None).contains("cannot name a server itself"));
    }
}
