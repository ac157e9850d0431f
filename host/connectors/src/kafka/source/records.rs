//! Makes a batch of records from messages. A subtask's partitions take turns with one of these.

use tidemill_budget::Reservation;

use super::position::Place;
use crate::decode::{Columns, Flaw};
use crate::kafka::message::{ENVELOPE_COLUMNS, Message, push_envelope};
use crate::kafka::native::Fetched;
use crate::kafka::value::ValueDecoder;
use crate::{BadRecord, Result};

/// A batch ends once it is this large.
pub const BATCH_BYTES: usize = 240 << 10;
/// How much of an overlong value a dead letter holds as text.
const EXCERPT_BYTES: usize = 1 << 10;

pub struct Records {
    decoder: Box<dyn ValueDecoder>,
    values: Columns,
    /// If the job reads whole messages.
    envelopes: Option<Columns>,
    takes_tombstones: bool,
    limit: usize,
    count: usize,
}

impl Records {
    pub fn new(decoder: Box<dyn ValueDecoder>, messages: bool, is_optional: bool, limit: usize) -> Self {
        let (values, envelopes) = (decoder.schema().columns(), messages.then(|| Columns::new(ENVELOPE_COLUMNS)));
        Self { decoder, values, envelopes, takes_tombstones: messages || is_optional, limit, count: 0 }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.values.size() + self.envelopes.as_ref().map_or(0, Columns::size)
    }

    /// Adds the message's record, or else describes it.
    #[inline]
    pub fn add(&mut self, place: &Place, message: &Fetched) -> Result<Option<BadRecord>> {
        let decoded = match message.value() {
            Some(value) if value.len() > self.limit => Err(Flaw::new(format!(
                "the value is longer than the limit of {} bytes. Raise max-record-bytes",
                self.limit
            ))),
            Some(value) => self.decoder.decode(&place.topic, value, &mut self.values)?,
            None if self.takes_tombstones => {
                self.decoder.schema().root.push_absent(&mut self.values);
                Ok(())
            }
            None => Err(Flaw::new("it is a tombstone, which has no value. Read whole messages, or an optional type")),
        };
        if let Err(flaw) = decoded {
            self.decoder.schema().root.truncate(&mut self.values, self.count);
            return Ok(Some(self.describe(place, message, flaw.field(), flaw.into_problem())));
        }
        if let Some(envelopes) = &mut self.envelopes {
            push_envelope(&place.topic, place.partition, message, envelopes);
        }
        self.count += 1;
        Ok(None)
    }

    #[cold]
    pub fn describe(&self, place: &Place, message: &Fetched, field: Option<String>, error: String) -> BadRecord {
        let value = message.value().unwrap_or_default();
        let text = if value.len() > self.limit { &value[..value.len().min(EXCERPT_BYTES)] } else { value };
        BadRecord {
            source: place.topic.clone(),
            line: message.offset() as u64,
            field,
            error,
            raw: String::from_utf8_lossy(text).into_owned(),
            message: Some(Box::new(Message::copy(&place.topic, place.partition, message))),
        }
    }

    /// Moves the records to a typed frame, and returns their number.
    pub fn take_frame(&mut self, frame: &mut Vec<u8>, memory: &mut Reservation) -> Result<usize> {
        if self.count > 0 {
            let columns = self.envelopes.iter().chain([&self.values]);
            tidemill_frame::write(frame, &columns.clone().flat_map(Columns::slices).collect::<Vec<_>>());
            memory.resize(columns.map(Columns::footprint).sum::<usize>() + frame.len() + self.decoder.footprint())?;
            self.envelopes.iter_mut().chain([&mut self.values]).for_each(|columns| columns.clear(2 * BATCH_BYTES));
        }
        Ok(std::mem::take(&mut self.count))
    }
}
