//! Which partitions a source reads, and from where to where.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};
use regex_lite::Regex;
use tidemill_graph::plan::{KafkaOffset, KafkaSource};

use super::position::Place;
use crate::bad_record::shown;
use crate::kafka::client::{self, Consumer, Trouble, ask};
use crate::kafka::cluster::Cluster;
use crate::{Error, Result};

/// The number of each topic's partitions.
pub type Listing = BTreeMap<String, i32>;

pub enum Subscription {
    Topics(Vec<String>),
    Pattern(Regex),
}

impl Subscription {
    pub fn new(spec: &KafkaSource, cluster: &Cluster) -> Result<Self> {
        let Some(pattern) = &spec.pattern else {
            spec.topics.iter().try_for_each(|topic| cluster.check_topic(topic))?;
            return Ok(Self::Topics(spec.topics.clone()));
        };
        let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
        let invalid = |error| format!("the pattern {} is not a regular expression: {error}. Mend it", shown(pattern));
        whole.map(Self::Pattern).map_err(|error| Error::Failed(invalid(error)))
    }

    /// A pattern passes over Kafka's own topics, and those that the job has not been granted.
    pub fn has(&self, topic: &str, cluster: &Cluster) -> bool {
        cluster.grants(topic)
            && match self {
                Self::Topics(topics) => topics.iter().any(|named| named == topic),
                Self::Pattern(pattern) => !topic.starts_with("__") && pattern.is_match(topic),
            }
    }
}

/// Of one topic, which must exist, or of all.
pub fn look(consumer: &Consumer, topic: Option<&str>, timeout: Duration) -> std::result::Result<Listing, Trouble> {
    let mut listing = Listing::new();
    for found in consumer.fetch_metadata(topic, timeout)?.topics() {
        match found.error() {
            None => _ = listing.insert(found.name().into(), found.partitions().len() as i32),
            Some(error) if topic.is_some() => return Err(Code::from(error).into()),
            Some(_) => {}
        }
    }
    Ok(listing)
}

/// As [`look`], but waits for the brokers.
pub fn find(consumer: &Consumer, cluster: &Cluster, topic: Option<&str>) -> Result<Listing> {
    let action = topic.map_or_else(|| "list the topics".into(), |topic| format!("find the topic {topic}"));
    ask(consumer, cluster.api_timeout, |timeout| look(consumer, topic, timeout))
        .map_err(|it| it.explain(&action, cluster))
}

/// Looks up every offset now, so that a restart before the first checkpoint begins at the same place.
pub fn first_places(
    spec: &KafkaSource,
    subscription: &Subscription,
    cluster: &Cluster,
) -> Result<(Listing, Vec<Place>)> {
    let failed = |trouble: Trouble| trouble.explain("look up the offsets", cluster);
    let group = spec.group.as_deref().filter(|_| spec.start == KafkaOffset::Committed);
    let consumer = client::consumer(cluster, group).map_err(|it| it.explain("make a client", cluster))?;
    let listing = match subscription {
        Subscription::Topics(topics) => {
            let each = topics.iter().map(|topic| find(&consumer, cluster, Some(topic)));
            each.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect()
        }
        Subscription::Pattern(_) => {
            let mut all = find(&consumer, cluster, None)?;
            all.retain(|topic, _| subscription.has(topic, cluster));
            all
        }
    };
    let mut places = Vec::new();
    for (topic, &count) in &listing {
        places.extend((0..count).map(|partition| Place { topic: topic.clone(), partition, offset: None, end: None }));
    }
    if places.is_empty() && spec.end.is_some() {
        let pattern = shown(spec.pattern.as_deref().unwrap_or_default());
        return Err(Error::Failed(format!("no topic that the job may read matches {pattern}. Mend the pattern")));
    }
    if !places.is_empty() {
        let resolve = |at| resolve(&consumer, cluster, &places, at).map_err(failed);
        let (starts, ends) = (resolve(spec.start)?, resolve(spec.end.unwrap_or(KafkaOffset::Earliest))?);
        for ((place, start), end) in places.iter_mut().zip(starts).zip(ends) {
            (place.offset, place.end) = (start, end);
        }
    }
    Ok((listing, places))
}

/// `None` is the earliest.
fn resolve(
    consumer: &Consumer,
    cluster: &Cluster,
    places: &[Place],
    at: KafkaOffset,
) -> std::result::Result<Vec<Option<i64>>, Trouble> {
    let query = |time: Option<Offset>| {
        ask(consumer, cluster.api_timeout, |timeout| {
            let mut list = TopicPartitionList::new();
            for place in places {
                list.add_partition(&place.topic, place.partition).set_offset(time.unwrap_or(Offset::Invalid))?;
            }
            let found = match time {
                Some(_) => consumer.offsets_for_times(list, timeout)?,
                None => consumer.committed_offsets(list, timeout)?,
            };
            let mut offsets = BTreeMap::new();
            for each in found.elements() {
                each.error()?;
                offsets
                    .insert((each.topic().to_owned(), each.partition()), each.offset().to_raw().filter(|&it| it >= 0));
            }
            let offset_of = |place: &Place| offsets.get(&(place.topic.clone(), place.partition)).copied().flatten();
            let offsets: Vec<_> = places.iter().map(offset_of).collect();
            if time == Some(Offset::End) && offsets.contains(&None) {
                return Err(Code::LeaderNotAvailable.into());
            }
            Ok(offsets)
        })
    };
    match at {
        KafkaOffset::Earliest => Ok(vec![None; places.len()]),
        KafkaOffset::Latest => query(Some(Offset::End)),
        KafkaOffset::Committed => query(None),
        KafkaOffset::Timestamp(millis) => {
            // In this order, a message that arrives in between is not passed over.
            let (latest, timed) = (query(Some(Offset::End))?, query(Some(Offset::Offset(millis)))?);
            Ok(timed.into_iter().zip(latest).map(|(timed, latest)| timed.or(latest)).collect())
        }
    }
}
