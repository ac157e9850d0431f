//! Reads one partition.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::task::Waker;
use std::time::Duration;

use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;
use tidemill_budget::Reservation;

use super::position::{Place, Position};
use super::records::{BATCH_BYTES, Records};
use super::{BYTES_A_MESSAGE, Reading, Shared};
use crate::kafka::client::Trouble;
use crate::kafka::native::Fetcher;
use crate::source::warn;
use crate::{BadRecord, Error, Read, Result, SourceBatch, Split, SplitReader};

/// The task stands still for this question, which follows an answer from the same broker.
const RANGE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Partition {
    place: Place,
    /// `None` while it is started again, and if there was never anything to read.
    fetcher: Option<Fetcher>,
    /// How many of the fetcher's messages have been looked at. They stay until the next read.
    done: usize,
    /// Those of them that gave the last batch's records.
    good: Vec<usize>,
    /// What to say when the queue is empty.
    lull: Read,
    mean_size: usize,
    mirrored: Option<Arc<AtomicI64>>,
    queued: Reservation,
    shared: Arc<Shared>,
    reading: Arc<Reading>,
    waker: Waker,
}

impl Partition {
    /// One that is not `wanted` ends at once.
    pub fn open(place: Place, wanted: bool, shared: Arc<Shared>, reading: Arc<Reading>, waker: Waker) -> Result<Self> {
        let mirrored = reading.mirror.as_ref().filter(|_| wanted).map(|mirror| mirror.lock().follow(&place));
        let (queued, lull) = (reading.account.reservation(), Read::Fetching);
        let mut partition = Self {
            place,
            fetcher: None,
            done: 0,
            good: Vec::new(),
            lull,
            mean_size: 0,
            mirrored,
            queued,
            shared,
            reading,
            waker,
        };
        if wanted && !partition.place.has_ended() {
            partition.start()?;
        }
        Ok(partition)
    }

    fn start(&mut self) -> Result<()> {
        (self.fetcher, self.done, self.lull) = (None, 0, Read::Fetching);
        let Place { topic, partition, offset, .. } = &self.place;
        let started = Fetcher::start(self.reading.consumer.clone(), topic, *partition, *offset, self.waker.clone());
        self.fetcher = Some(started.map_err(|trouble| self.failure(trouble))?);
        Ok(())
    }

    fn failure(&self, trouble: Trouble) -> Error {
        trouble.explain(&format!("read {}", self.place), &self.shared.cluster)
    }

    fn gather(&mut self, max_records: usize, records: &mut Records, bad: &mut Vec<BadRecord>) -> Result<Read> {
        let Some(fetcher) = &mut self.fetcher else { return Ok(Read::End) };
        fetcher.refill(std::mem::take(&mut self.done), max_records);
        let (mut bytes, mut bad_bytes, mut trouble) = (0, 0, None);
        for fetched in fetcher.taken().iter().take(max_records) {
            if self.place.has_ended() || records.size() + bad_bytes >= BATCH_BYTES {
                break;
            }
            let (offset, end) = (fetched.offset(), self.place.end.unwrap_or(i64::MAX));
            match fetched.news() {
                None if offset >= end => self.place.offset = Some(end),
                None => {
                    let size = fetched.key().map_or(0, <[u8]>::len) + fetched.value().map_or(0, <[u8]>::len);
                    match records.add(&self.place, fetched)? {
                        None => self.good.push(self.done),
                        Some(record) => {
                            bad_bytes += size_of::<BadRecord>() + record.error.len() + record.raw.len() + size;
                            bad.push(record);
                        }
                    }
                    (self.place.offset, self.lull, bytes) = (Some(offset + 1), Read::Fetching, bytes + size);
                }
                // This moves past transaction markers, aborted messages and what compaction has removed.
                Some(Code::PartitionEOF) => (self.place.offset, self.lull) = (Some(offset.min(end)), Read::Pending),
                Some(_) if self.done > 0 => break,
                Some(code) => {
                    trouble = Some((code, String::from_utf8_lossy(fetched.value().unwrap_or_default()).into_owned()));
                    self.done += 1;
                    break;
                }
            }
            self.done += 1;
        }
        self.mean_size = bytes.checked_div(self.good.len() + bad.len()).unwrap_or(self.mean_size);
        self.queued.resize(fetcher.held() * (BYTES_A_MESSAGE + self.mean_size))?;
        let is_drained = self.done == fetcher.taken().len() && self.done < max_records;
        match trouble {
            Some((code, reason)) => self.get_over(code, reason).map(|()| Read::More),
            None if self.place.has_ended() => Ok(Read::End),
            None => Ok(if is_drained { self.lull } else { Read::More }),
        }
    }

    fn get_over(&mut self, code: Code, reason: String) -> Result<()> {
        const REMEDY: &str = "To go on without those messages, have the source skip missing offsets";
        let (place, skips) = (&self.place, self.shared.spec.skip_missing_offsets);
        let (loss, restart) = match (code, place.offset) {
            (Code::AutoOffsetReset, None) => return self.start(),
            (Code::AutoOffsetReset, Some(offset)) => {
                let range = self.reading.consumer.fetch_watermarks(&place.topic, place.partition, RANGE_TIMEOUT);
                let (first, end) = range.map_err(|error| self.failure(error.into()))?;
                let gap = if offset < first {
                    format!("the offsets {offset} to {} were deleted before they were read", first - 1)
                } else {
                    format!("the job is at offset {offset}, but it was made anew or cut short, and now ends at {end}")
                };
                (gap, Some(first))
            }
            (Code::UnknownTopic | Code::UnknownPartition | Code::UnknownTopicOrPartition, _) => {
                ("it no longer exists".into(), None)
            }
            _ => {
                // The client gets over the others by itself.
                let trouble = Trouble::Kafka(code, reason);
                return if trouble.lasts() { Err(self.failure(trouble)) } else { Ok(()) };
            }
        };
        if !skips {
            return Err(Error::Failed(format!("{place}: {loss}. {REMEDY}")));
        }
        warn(&format!("{place}: {loss}"));
        match restart {
            Some(first) => self.place.offset = Some(first),
            // It is read again if it comes back.
            None if self.place.end.is_none() => self.lull = Read::Idle,
            None => self.place.offset = self.place.end,
        }
        if restart.is_some() { self.start() } else { Ok(()) }
    }
}

impl SplitReader for Partition {
    fn read(&mut self, max_records: usize, batch: &mut SourceBatch) -> Result<Read> {
        self.good.clear();
        batch.bad.clear();
        self.shared.listen(&self.reading.consumer)?;
        let reading = self.reading.clone();
        let (records, memory) = &mut *reading.records.lock();
        let read = self.gather(max_records, records, &mut batch.bad)?;
        batch.records = records.take_frame(&mut batch.typed, memory)?;
        if let Some((mirrored, offset)) = self.mirrored.as_ref().zip(self.place.offset) {
            mirrored.store(offset, Relaxed);
        }
        Ok(read)
    }

    fn reject(&mut self, index: usize, field: Option<String>, error: String) -> Result<Option<BadRecord>> {
        let message =
            self.good.get(index).zip(self.fetcher.as_ref()).and_then(|(&at, fetcher)| fetcher.taken().get(at));
        Ok(message.map(|message| self.reading.records.lock().0.describe(&self.place, message, field, error)))
    }

    fn remaining(&self) -> Split {
        Position::Partition(self.place.clone()).split()
    }

    fn bytes_left(&self) -> Option<u64> {
        None
    }

    fn seeks(&self) -> bool {
        true
    }
}
