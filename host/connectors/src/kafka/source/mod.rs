//! Topics as a [`Source`]. Each partition is a split, and a subtask fetches all of its own with one client.

mod mirror;
mod partition;
mod position;
mod records;
mod topics;
mod watch;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Waker;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::consumer::Consumer as _;
use tidemill_budget::{Account, Reservation};
use tidemill_graph::plan::{self, KafkaSource, Type};
use tidemill_storage::Storage;

use self::mirror::Mirror;
use self::partition::Partition;
use self::position::{Position, Watch};
use self::records::Records;
use self::topics::Subscription;
pub(super) use self::topics::find;
use self::watch::Watcher;
use super::client::{self, Closing, Consumer};
use super::cluster::Cluster;
use super::value;
use crate::source::warn;
use crate::{Error, Milestone, Result, Source, Split, SplitReader};

const DEFAULT_DISCOVERY_INTERVAL: Duration = Duration::from_secs(30);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);
/// What librdkafka keeps for each message that it has fetched, beside its bytes.
const BYTES_A_MESSAGE: usize = 448;
/// The partitions of a subtask share this part of the slot's budget.
const BUDGET_SHARE: usize = 4;
/// A broker answers a fetch for quiet partitions only after this long, and a busy one whose queue was full when it was
/// sent has to wait too.
const DEFAULTS: [(&str, &str); 1] = [("fetch.wait.max.ms", "50")];

/// Contacts no broker. `limit` is for the bytes of a value.
pub fn source(source: &plan::Source, spec: &KafkaSource, limit: usize, storage: &Storage) -> Result<Box<dyn Source>> {
    let cluster = Cluster::new(&spec.cluster, storage)?;
    let not_a_message = || Error::Failed("the source's type is not that of a message".into());
    let record =
        if spec.messages { plan::message_value(&source.record).ok_or_else(not_a_message)? } else { &source.record };
    let decoder = value::decoder(&source.format, record, limit, &cluster)?;
    let records = Records::new(decoder, spec.messages, matches!(record, Type::Optional(_)), limit);
    let millis = spec.discovery_interval.map(i64::unsigned_abs);
    let shared = Arc::new(Shared {
        subscription: Subscription::new(spec, &cluster)?,
        discovery_interval: millis.map_or(DEFAULT_DISCOVERY_INTERVAL, Duration::from_millis),
        spec: spec.clone(),
        cluster,
        has_news: Arc::default(),
        warned: Mutex::new(None),
    });
    Ok(Box::new(Topics { shared, records: Mutex::new(Some(records)), reading: Mutex::new(None), splits: 1 }))
}

struct Topics {
    shared: Arc<Shared>,
    /// Until the first split is opened.
    records: Mutex<Option<Records>>,
    reading: Mutex<Option<Arc<Reading>>>,
    splits: usize,
}

struct Shared {
    spec: KafkaSource,
    cluster: Cluster,
    subscription: Subscription,
    discovery_interval: Duration,
    /// Whether the client has something to report.
    has_news: Arc<AtomicBool>,
    warned: Mutex<Option<Instant>>,
}

/// What a subtask's open splits share.
struct Reading {
    consumer: Arc<Closing<Consumer>>,
    records: Mutex<(Records, Reservation)>,
    mirror: Option<Mutex<Mirror>>,
    account: Account,
}

impl Shared {
    /// Fails if a broker has refused the client. One that is down is waited for.
    fn listen(&self, consumer: &Consumer) -> Result<()> {
        if !self.has_news.swap(false, SeqCst) {
            return Ok(());
        }
        client::listen(consumer).map_err(|trouble| trouble.explain("read", &self.cluster))?;
        let mut warned = self.warned.lock();
        let is_due = warned.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL);
        if let Some(trouble) = consumer.context().take_latest().filter(|_| is_due) {
            *warned = Some(Instant::now());
            warn(&format!("waiting for {}: {trouble}", self.cluster.name));
        }
        Ok(())
    }
}

impl Topics {
    fn reading(&self, memory: &Account, waker: &Waker) -> Result<Arc<Reading>> {
        let mut reading = self.reading.lock();
        if let Some(reading) = &*reading {
            return Ok(reading.clone());
        }
        let records = self.records.lock().take().ok_or_else(|| Error::Failed("the source could not start".into()))?;
        let mirror = self.shared.spec.group.clone().map(|group| Mirror::start(group, self.shared.clone()));
        let opened = Reading {
            consumer: Arc::new(Closing::new(self.consumer(memory.budget().limit(), waker.clone())?)),
            records: Mutex::new((records, memory.reservation())),
            mirror: mirror.transpose()?.map(Mutex::new),
            account: memory.clone(),
        };
        Ok(reading.insert(Arc::new(opened)).clone())
    }

    /// A partition is fetched while its queue is below both limits, so it holds at most one fetch more than those.
    fn consumer(&self, budget: usize, waker: Waker) -> Result<Consumer> {
        let allowance = budget / BUDGET_SHARE / self.splits;
        // Small messages take many times their size, and more so if they were compressed.
        let fetch_bytes = (allowance / 16).clamp(16 << 10, 1 << 20);
        let messages = (allowance / 4 / BYTES_A_MESSAGE).clamp(256, 16 << 10);
        let mut config = self.shared.cluster.config(&DEFAULTS);
        config
            .set("max.partition.fetch.bytes", fetch_bytes.to_string())
            .set("queued.max.messages.kbytes", (fetch_bytes >> 9).to_string())
            .set("queued.min.messages", messages.to_string())
            .set("fetch.max.bytes", (budget / BUDGET_SHARE / 4).clamp(1 << 20, 32 << 20).to_string())
            .set("fetch.queue.backoff.ms", "10")
            .set("auto.offset.reset", "error")
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("enable.partition.eof", "true");
        let made = client::create::<Consumer>(&config);
        let mut consumer = made.map_err(|trouble| trouble.explain("make a client", &self.shared.cluster))?;
        let has_news = self.shared.has_news.clone();
        consumer.set_nonempty_callback(move || {
            has_news.store(true, SeqCst);
            waker.wake_by_ref();
        });
        // What was reported before now has made no call.
        self.shared.has_news.store(true, SeqCst);
        Ok(consumer)
    }
}

impl Source for Topics {
    fn splits(&self, readers: u32) -> Result<Vec<Split>> {
        let Shared { spec, subscription, cluster, .. } = &*self.shared;
        let (known, places) = topics::first_places(spec, subscription, cluster)?;
        let shares = NonZeroU32::new(readers).unwrap_or(NonZeroU32::MIN);
        let watch = |share| Position::Watch(Watch { share, shares, known: known.clone() });
        let watches = (0..shares.get()).filter(|_| spec.end.is_none()).map(watch);
        Ok(places.into_iter().map(Position::Partition).chain(watches).map(|position| position.split()).collect())
    }

    fn open(&self, position: &str, memory: &Account, waker: &Waker) -> Result<Box<dyn SplitReader>> {
        let (shared, reading) = (self.shared.clone(), self.reading(memory, waker)?);
        Ok(match Position::parse(position)? {
            Position::Watch(watch) => Box::new(Watcher::open(watch, shared, reading.consumer.clone(), waker.clone())?),
            Position::Partition(place) => {
                // A snapshot may name a topic that the job no longer reads, or was never granted.
                let wanted = shared.subscription.has(&place.topic, &shared.cluster);
                if !wanted {
                    warn(&format!(
                        "{place} is no longer read, since the job does not name it or has not been granted it"
                    ));
                }
                Box::new(Partition::open(place, wanted, shared, reading, waker.clone())?)
            }
        })
    }

    fn watch_interval(&self, position: &str) -> Option<Duration> {
        matches!(Position::parse(position), Ok(Position::Watch(_))).then_some(self.shared.discovery_interval)
    }

    fn is_live(&self) -> bool {
        true
    }

    fn expect_splits(&mut self, count: usize) {
        self.splits = count.max(1);
    }

    fn hear(&mut self, milestone: Milestone) {
        if let Some(mirror) = self.reading.get_mut().as_ref().and_then(|reading| reading.mirror.as_ref()) {
            mirror.lock().hear(milestone);
        }
    }
}
