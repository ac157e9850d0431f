//! Avro values in Confluent's wire format: see docs/avro.md.
//!
//! The Avro library parses schemas. The bytes are read and written here, straight to and from the job's type and within
//! limits for each record: the library would build a tree of values first, and has one limit for the whole process.

mod derive;
mod input;
mod read;
mod registry;
mod schema;
#[cfg(test)]
mod tests;
mod write;

use std::num::NonZeroUsize;

use lru::LruCache;
use tidemill_graph::plan::{self, Codec, Type};

use self::read::Resolved;
pub use self::registry::Registry;
use self::schema::Shapes;
use self::write::Put;
use crate::bad_record::shown;
use crate::decode::{Ceiling, Columns, Flaw, Schema};
use crate::encode::ValueReader;
use crate::encode::decimal::with_decimals;
use crate::{Error, Result};

pub const ONLY_KAFKA: &str = "Avro is a format of Kafka's messages only. For files, choose Parquet";

const MAGIC: u8 = 0;
const CACHED_SCHEMAS: NonZeroUsize = NonZeroUsize::new(256).unwrap();
const CACHED_BYTES: usize = 8 << 20;

pub struct Decoder {
    schema: Schema,
    registry: Registry,
    /// A writer's schema that does not fit the job's type is kept too, as the reason.
    resolved: LruCache<u32, std::result::Result<Resolved, Flaw>>,
    footprint: usize,
    /// The most that a record may take once it is decoded.
    limit: usize,
}

impl Decoder {
    pub fn new(record: &Type, registry: Registry, limit: usize) -> Result<Self> {
        let schema = Schema::new(record).map_err(Error::Failed)?;
        Ok(Self { schema, registry, resolved: LruCache::new(CACHED_SCHEMAS), footprint: 0, limit })
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    pub fn footprint(&self) -> usize {
        self.footprint
    }

    /// A flaw is the message's fault, and an error is the registry's.
    pub fn decode(&mut self, value: &[u8], columns: &mut Columns) -> Result<std::result::Result<(), Flaw>> {
        let Some((&[MAGIC, a, b, c, d], body)) = value.split_first_chunk() else {
            return Ok(Err(Flaw::new(
                "the value does not start with a zero byte and a schema's id, as Confluent's Avro does",
            )));
        };
        let (id, ceiling) = (u32::from_be_bytes([a, b, c, d]), Ceiling::new(columns, self.limit));
        if !self.resolved.contains(&id) {
            self.fetch(id)?;
        }
        Ok(match self.resolved.get(&id) {
            Some(Ok(resolved)) => resolved.push(&self.schema.root, body, columns, ceiling),
            Some(Err(flaw)) => Err(flaw.clone()),
            None => Err(Flaw::new(format!("{} has no schema with the id {id}", self.registry.name))),
        })
    }

    /// That there is no such schema is not kept, because the registry may yet learn of it.
    fn fetch(&mut self, id: u32) -> Result<()> {
        let Some(stored) = self.registry.by_id(id)? else { return Ok(()) };
        let shapes = stored.shapes(false).map_err(|problem| Flaw::new(format!("the writer's schema {id} {problem}")));
        let resolved = shapes.and_then(|shapes| Resolved::new(shapes, id, &self.schema.root));
        let footprint = |it: &std::result::Result<Resolved, Flaw>| it.as_ref().map_or(0, Resolved::footprint);
        self.footprint += footprint(&resolved);
        while (self.footprint > CACHED_BYTES || self.resolved.len() == CACHED_SCHEMAS.get())
            && let Some((_, oldest)) = self.resolved.pop_lru()
        {
            self.footprint -= footprint(&oldest);
        }
        self.resolved.put(id, resolved);
        Ok(())
    }
}

pub struct Encoder {
    reader: ValueReader,
    registry: Registry,
    subject: String,
    /// The schema to register. `None` if the subject's latest is used.
    derived: Option<String>,
    /// The schema's id and the way to write by it, once the registry has been asked.
    put: Option<(u32, Put)>,
}

impl Encoder {
    /// Contacts no server.
    pub fn new(record: &Type, codec: Codec, options: &plan::Avro, subject: String, registry: Registry) -> Result<Self> {
        let record = with_decimals(record, &options.decimals).map_err(Error::Failed)?;
        let name = options.record_name.as_deref().unwrap_or("Record");
        let derived = (!options.latest_schema).then(|| derive::schema(&record, name, &options.decimals));
        let derived = derived.transpose().map_err(Error::Failed)?;
        Ok(Self { reader: ValueReader::new(record, codec), registry, subject, derived, put: None })
    }

    pub fn encode(&mut self, record: &[u8], to: &mut Vec<u8>) -> Result<()> {
        let (id, put) = match &self.put {
            Some(put) => put,
            None => self.put.insert(self.settle()?),
        };
        to.push(MAGIC);
        to.extend_from_slice(&id.to_be_bytes());
        let written = self.reader.read(record).and_then(|datum| put.write(&datum, to));
        written.map_err(|flaw| Error::Failed(format!("cannot write a record: {flaw}")))
    }

    fn settle(&self) -> Result<(u32, Put)> {
        let (id, shapes) = match &self.derived {
            Some(schema) => (self.registry.register(&self.subject, schema)?, Shapes::parse(schema, &[], true)),
            None => self.registry.latest(&self.subject).map(|(id, stored)| (id, stored.shapes(true)))?,
        };
        let schema = format!("the schema {id} of the subject {}", shown(&self.subject));
        let shapes = shapes.map_err(|problem| Error::Failed(format!("{schema} {problem}")))?;
        let put = Put::new(&shapes, self.reader.record());
        Ok((id, put.map_err(|flaw| Error::Failed(format!("the records do not fit {schema}: {flaw}")))?))
    }
}
