//! A topic as a sink.
//!
//! At least once, messages are sent as they come, and a checkpoint waits for their acknowledgement. Exactly once, they
//! wait in the checkpoint, since librdkafka cannot take up a transaction that another process began.

mod encode;
mod lane;
mod parts;
mod producer;
mod rounds;
mod spool;

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode as Code;
use tidemill_budget::Reservation;
use tidemill_frame::{Blobs, Column};
use tidemill_graph::plan::{self, Delivery, KafkaSink};
use tidemill_snapshot::Run;
use tidemill_storage::{Folder, Storage};

use self::encode::Messages;
use self::lane::Outcome;
use self::parts::{Lanes, Part};
use self::producer::{Producer, queue_bytes};
use self::rounds::Rounds;
use self::spool::Spool;
use super::client::{self, Trouble};
use super::cluster::{API_TIMEOUT, Cluster};
use super::{source, value};
use crate::{Error, Result, SinkTask, SinkWriter};

const DEFAULT_PREFIX: &str = "tidemill";
/// A broker forgets a marker that has not been written for `offsets.retention.minutes`, by default a week.
const RENEW_AFTER: Duration = Duration::from_secs(3600);

/// Finds what would stop the sink: a grant, a property, the topic, or brokers that cannot run its transactions.
pub fn check_sink(sink: &plan::Sink, spec: &KafkaSink, storage: &Storage) -> Result<()> {
    let cluster = Cluster::new(&spec.cluster, storage)?;
    cluster.check_topic(&spec.topic)?;
    value::encoder(sink, &spec.topic, &cluster)?;
    let unusable = |trouble: Trouble| trouble.explain("make a client", &cluster);
    let id = (spec.delivery == Delivery::ExactlyOnce).then(|| format!("{}-check", prefix(spec)));
    let producer = Producer::new(&cluster, &spec.topic, id.as_deref(), queue_bytes(0, &cluster), Arc::new(|| false));
    let producer = producer.map_err(unusable)?;
    source::find(&*client::consumer(&cluster, None).map_err(unusable)?, &cluster, Some(&spec.topic))?;
    match id.map(|_| lane::init(&producer, cluster.api_timeout)) {
        Some(Err(Trouble::Kafka(Code::OperationTimedOut, reason))) => Err(Error::Failed(format!(
            "{} does not start transactions: {reason}. With fewer than three brokers, lower their \
             transaction.state.log.replication.factor and transaction.state.log.min.isr. If they are only slow, \
             raise {API_TIMEOUT}",
            cluster.name
        ))),
        Some(Err(trouble)) if trouble.lasts() => Err(trouble.explain("start transactions", &cluster)),
        // Being fenced by another job's check is proof enough.
        _ => Ok(()),
    }
}

fn prefix(spec: &KafkaSink) -> &str {
    spec.transactional_id_prefix.as_deref().unwrap_or(DEFAULT_PREFIX)
}

pub fn sink(sink: &plan::Sink, spec: &KafkaSink, task: SinkTask<'_>) -> Result<Box<dyn SinkWriter>> {
    let cluster = Arc::new(Cluster::new(&spec.cluster, task.storage)?);
    cluster.check_topic(&spec.topic)?;
    let messages =
        Messages::new(value::encoder(sink, &spec.topic, &cluster)?, spec.messages, cluster.max_message_bytes);
    let queue_bytes = queue_bytes(task.memory.budget().limit(), &cluster);
    let queue = task.memory.reserve(queue_bytes)?;
    let folder = |location: &str| task.storage.folder(location).map_err(|error| Error::Failed(error.to_string()));
    let route = match (spec.delivery, task.snapshots.shared) {
        (Delivery::AtLeastOnce, _) => {
            let producer = Producer::new(&cluster, &spec.topic, None, queue_bytes, task.cancelled.clone());
            Route::Direct(Rounds::new(
                producer.map_err(|trouble| trouble.explain("make a client", &cluster))?,
                queue_bytes,
            ))
        }
        (Delivery::ExactlyOnce, Some(shared)) => Route::Held(Held {
            spool: Spool::new(folder(shared)?, task.snapshots.restored_number + 1, task.memory),
            id: format!(
                "{}-{}-{:08x}-{}",
                prefix(spec),
                task.job_id,
                crc32fast::hash(task.operator.as_bytes()),
                task.subtask
            ),
            last: None,
            unwritten: 0,
        }),
        (Delivery::ExactlyOnce, None) => {
            return Err(Error::Failed(
                "exactly-once output waits in checkpoints, and the job takes none. Set execution.checkpointing.dir \
                 and execution.checkpointing.interval, or write at least once"
                    .into(),
            ));
        }
    };
    Ok(Box::new(Writer {
        topic: spec.topic.clone(),
        messages,
        route,
        restored: task.snapshots.restored.map(folder).transpose()?,
        lanes: Lanes { cluster, queue_bytes, cancelled: task.cancelled, job_id: task.job_id.into(), open: None },
        buffers: task.memory.reservation(),
        _queue: queue,
    }))
}

struct Writer {
    topic: String,
    messages: Messages,
    route: Route,
    /// Has the runs of the parts that the task began with, which are all written before it prepares any.
    restored: Option<Folder>,
    lanes: Lanes,
    buffers: Reservation,
    _queue: Reservation,
}

enum Route {
    Direct(Rounds),
    Held(Held),
}

struct Held {
    spool: Spool,
    id: String,
    /// The number of the last part that was prepared, and when the marker was last written.
    last: Option<(i64, Instant)>,
    /// How many of its own parts wait for their checkpoint.
    unwritten: usize,
}

impl Writer {
    fn failure(topic: &str, lanes: &Lanes) -> impl Fn(Trouble) -> Error {
        move |trouble| trouble.explain(&format!("write to the topic {topic}"), &lanes.cluster)
    }

    /// For a part that may or may not have been written.
    fn settle(&self, part: &Part, folder: &Folder, marker: Option<i64>) -> Result<()> {
        let Part { transactional_id: id, topic, number, run, .. } = part;
        if let (Route::Direct(Rounds { producer, .. }), true) = (&self.route, *topic == self.topic) {
            let sent = spool::replay(folder, run, |message| producer.send(message)).and_then(|()| producer.flush());
            return sent.map_err(Self::failure(topic, &self.lanes));
        }
        let found = marker.map_or_else(|| "has expired or was deleted".into(), |marker| format!("is {marker}"));
        Err(Error::Failed(format!(
            "{} messages for the topic {topic} may be lost: they are part {number}, but the marker in the consumer \
             group {id} {found}, so it is not known whether they were written. To write them, perhaps again, restore \
             once with at-least-once delivery. To go on without, give the sink another id and restore with -n",
            run.summary.values
        )))
    }
}

impl SinkWriter for Writer {
    fn write(&mut self, values: Blobs<'_>, _: Column<'_, i64>) -> Result<()> {
        for record in values.iter() {
            let message = self.messages.encode(record)?;
            match &mut self.route {
                Route::Direct(rounds) => rounds.add(&message).map_err(Self::failure(&self.topic, &self.lanes))?,
                Route::Held(held) => held.spool.add(&message)?,
            }
        }
        let Route::Direct(rounds) = &mut self.route else { return Ok(self.buffers.resize(self.messages.footprint())?) };
        self.buffers.resize(self.messages.footprint() + rounds.footprint())?;
        rounds.send_if_idle().map_err(Self::failure(&self.topic, &self.lanes))
    }

    fn flush(&mut self) -> Result<()> {
        let Route::Direct(rounds) = &mut self.route else { return Ok(()) };
        rounds.send().map_err(Self::failure(&self.topic, &self.lanes))
    }

    fn prepare(&mut self) -> Result<Vec<String>> {
        if self.restored.take().is_some() {
            self.lanes.open = None;
        }
        let held = match &mut self.route {
            Route::Direct(rounds) => {
                return rounds
                    .send()
                    .and_then(|()| rounds.producer.flush())
                    .map(|()| Vec::new())
                    .map_err(Self::failure(&self.topic, &self.lanes));
            }
            Route::Held(held) => held,
        };
        let runs = held.spool.take_runs()?;
        if runs.is_empty() {
            return Ok(Vec::new());
        }
        // No snapshot may hold a part before its lane has a marker, or a missing one could mean anything.
        let (last, marked) = match held.last.filter(|(_, marked)| held.unwritten > 0 || marked.elapsed() < RENEW_AFTER)
        {
            Some(last) => last,
            None => {
                self.lanes.open = None;
                (self.lanes.renew(&held.id, &self.topic)?, Instant::now())
            }
        };
        held.last = Some((last + runs.len() as i64, marked));
        held.unwritten += runs.len();
        Ok((last + 1..).zip(runs).map(|(number, run)| Part::describe(&held.id, &self.topic, number, run)).collect())
    }

    fn passed(&mut self, checkpoint: u64) {
        if let Route::Held(held) = &mut self.route {
            held.spool.checkpoint = checkpoint + 1;
        }
    }

    fn file_of(&self, prepared: &str) -> Option<Run> {
        Part::parse(prepared).ok().map(|part| part.run)
    }

    fn commit(&mut self, prepared: &str) -> Result<()> {
        let part = Part::parse(prepared)?;
        let folder = match (&self.restored, &mut self.route) {
            (Some(restored), _) => restored.clone(),
            (None, Route::Held(held)) => {
                held.unwritten = held.unwritten.saturating_sub(1);
                held.last = held.last.map(|(last, _)| (last, Instant::now()));
                held.spool.folder.clone()
            }
            (None, Route::Direct(_)) => unreachable!("it has prepared no part of its own"),
        };
        match self.lanes.write(&part, &folder)? {
            Outcome::Written => Ok(()),
            Outcome::Unknown(marker) => self.settle(&part, &folder, marker),
        }
    }

    /// Its run is swept with the litter of checkpoints.
    fn abort(&mut self, _prepared: &str) -> Result<()> {
        Ok(())
    }
}
