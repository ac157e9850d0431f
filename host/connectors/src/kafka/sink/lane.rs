//! A lane: one transactional id, and the marker that says how far its output has been written.
//!
//! A lane's parts are numbered, and each is written in one transaction together with its number, which is the marker.
//! A producer reads the marker only after it has fenced all those before it, and the next one fences it in turn. So
//! however many writers have a part, and in whatever order they wake, it is written once.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer as _;
use rdkafka::{Offset, TopicPartitionList};

use super::producer::Producer;
use crate::kafka::client::{self, Closing, Consumer, Trouble, ask};
use crate::kafka::cluster::Cluster;
use crate::{Cancelled, Error, Result};

/// How long another job, which may still be running, is given to write its own part before it is fenced.
const COURTESY: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(500);

type Attempt<T> = std::result::Result<T, Trouble>;

/// The marker is the offset of the topic's partition 0 in the consumer group that is named as the id is.
pub struct Lane {
    id: String,
    topic: String,
    cluster: Arc<Cluster>,
    queue_bytes: usize,
    cancelled: Cancelled,
    session: Option<Session>,
    group: Closing<Consumer>,
}

struct Session {
    producer: Closing<Producer>,
    marker: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Written,
    /// Nothing was written: the marker is gone, or is not that of the part before.
    Unknown(Option<i64>),
}

impl Lane {
    pub fn new(id: &str, topic: &str, cluster: Arc<Cluster>, queue_bytes: usize, cancelled: Cancelled) -> Result<Self> {
        let group = client::consumer(&cluster, Some(id)).map_err(|it| it.explain("make a client", &cluster))?;
        Ok(Self { id: id.into(), topic: topic.into(), cluster, queue_bytes, cancelled, session: None, group })
    }

    /// Writes the marker anew, so that it exists and will not expire soon, and returns it.
    pub fn renew(&mut self) -> Result<i64> {
        self.persist(|lane, session| {
            // One that has expired starts again above any number that it had.
            let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64);
            let marker = session.marker.unwrap_or(now);
            lane.transact(session, marker, |_| Ok(())).map(|()| marker)
        })
    }

    /// Has `send` write the part with this number, unless it has been written already.
    pub fn write(&mut self, number: i64, send: impl Fn(&Producer) -> Attempt<()>) -> Result<Outcome> {
        self.persist(|lane, session| match session.marker {
            Some(marker) if marker >= number => Ok(Outcome::Written),
            Some(marker) if marker + 1 == number => lane.transact(session, number, &send).map(|()| Outcome::Written),
            marker => Ok(Outcome::Unknown(marker)),
        })
    }

    /// Whether the job that owns the lane has written this part, or does so soon. Fences nobody.
    pub fn is_written_by_owner(&self, number: i64) -> bool {
        let (mut seen, mut since) = (None, Instant::now());
        // Once this writer has the lane, there is nobody left to wait for.
        while self.session.is_none() && since.elapsed() < COURTESY && !(self.cancelled)() {
            match self.marker(COURTESY) {
                Ok(Some(marker)) if marker >= number => return true,
                Ok(None) => break,
                Ok(marker) if marker != seen => (seen, since) = (marker, Instant::now()),
                _ => {}
            }
            std::thread::sleep(PAUSE);
        }
        false
    }

    /// Tries until the delivery timeout. After any trouble it starts over, since a commit may have taken effect.
    fn persist<T>(&mut self, attempt: impl Fn(&Self, &mut Session) -> Attempt<T>) -> Result<T> {
        let began = Instant::now();
        loop {
            let session = self.session.take().map_or_else(|| self.fence(), Ok);
            let outcome = session.and_then(|mut session| match attempt(self, &mut session) {
                Ok(value) => Ok((value, session)),
                Err(trouble) => Err(session.producer.client().context().detail(trouble)),
            });
            match outcome {
                Ok((value, session)) => {
                    self.session = Some(session);
                    return Ok(value);
                }
                Err(_) if (self.cancelled)() => return Err(Error::Cancelled),
                Err(trouble) if trouble.lasts() || began.elapsed() >= self.cluster.delivery_timeout => {
                    let action = format!("write to the topic {} with the transactional id {}", self.topic, self.id);
                    return Err(trouble.explain(&action, &self.cluster));
                }
                Err(_) => std::thread::sleep(PAUSE),
            }
        }
    }

    fn fence(&self) -> Attempt<Session> {
        let producer =
            Producer::new(&self.cluster, &self.topic, Some(&self.id), self.queue_bytes, self.cancelled.clone())?;
        init(&producer, self.cluster.api_timeout)?;
        Ok(Session { marker: self.marker(self.cluster.api_timeout)?, producer })
    }

    /// Waits for a transaction that is about to change it.
    fn marker(&self, limit: Duration) -> Attempt<Option<i64>> {
        ask(&self.group, limit, |timeout| {
            let found = self.group.committed_offsets(self.list(Offset::Invalid)?, timeout)?;
            let marker = found.find_partition(&self.topic, 0).ok_or(Code::Fail)?;
            marker.error()?;
            Ok(marker.offset().to_raw().filter(|&offset| offset >= 0))
        })
    }

    fn transact(&self, session: &mut Session, marker: i64, send: impl Fn(&Producer) -> Attempt<()>) -> Attempt<()> {
        let (producer, timeout) = (&*session.producer, self.cluster.api_timeout);
        producer.client().begin_transaction()?;
        producer.in_transaction.store(true, Relaxed);
        send(producer)?;
        producer.flush()?;
        let group = self.group.group_metadata().ok_or(Code::Fail)?;
        producer.client().send_offsets_to_transaction(&self.list(Offset::Offset(marker))?, &group, timeout)?;
        producer.client().commit_transaction(timeout)?;
        producer.in_transaction.store(false, Relaxed);
        session.marker = Some(marker);
        Ok(())
    }

    fn list(&self, offset: Offset) -> Attempt<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        list.add_partition(&self.topic, 0).set_offset(offset)?;
        Ok(list)
    }
}

/// Fences the id's earlier producers, and ends the transaction that one has left open.
pub fn init(producer: &Producer, limit: Duration) -> Attempt<()> {
    let began = Instant::now();
    loop {
        // A call that has timed out is taken up by the next.
        let error = match producer.client().init_transactions(PAUSE) {
            Err(KafkaError::Transaction(error)) if error.is_retriable() && !Trouble::from(error.code()).lasts() => {
                error
            }
            outcome => return Ok(outcome?),
        };
        producer.check()?;
        if began.elapsed() >= limit {
            return Err(Trouble::Kafka(Code::OperationTimedOut, error.string()));
        }
    }
}
