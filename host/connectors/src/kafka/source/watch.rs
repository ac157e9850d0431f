//! Finds the partitions and topics that appear while a job runs.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel, sync_channel};
use std::task::Waker;

use super::Shared;
use super::position::{Place, Position, Watch};
use super::topics::{Listing, Subscription, look};
use crate::kafka::client::{self, Closing, Consumer};
use crate::{BadRecord, Read, Result, SourceBatch, Split, SplitReader};

pub struct Watcher {
    watch: Watch,
    listings: Receiver<Listing>,
    discovered: Vec<Split>,
    shared: Arc<Shared>,
    consumer: Arc<Closing<Consumer>>,
    /// Dropping it ends the thread that looks.
    _looking: Sender<()>,
}

impl Watcher {
    pub fn open(mut watch: Watch, shared: Arc<Shared>, consumer: Arc<Closing<Consumer>>, waker: Waker) -> Result<Self> {
        // Their partitions end at a restore, so they are new if the job ever names them again.
        watch.known.retain(|topic, _| shared.subscription.has(topic, &shared.cluster));
        let ((found, listings), (_looking, stopped)) = (sync_channel(1), channel());
        let (source, client) = (shared.clone(), consumer.clone());
        client::spawn("kafka-discover", move || {
            loop {
                _ = found.try_send(list(&source, &client));
                waker.wake_by_ref();
                if stopped.recv_timeout(source.discovery_interval) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
            }
        })?;
        Ok(Self { watch, listings, discovered: Vec::new(), shared, consumer, _looking })
    }

    fn take_up(&mut self, listing: Listing) {
        let Watch { share, shares, known } = &mut self.watch;
        for (topic, count) in listing {
            let (first, known) = (crc32fast::hash(topic.as_bytes()), known.entry(topic.clone()).or_default());
            for partition in (*known..count).filter(|&it| first.wrapping_add(it as u32) % *shares == *share) {
                let place = Place { topic: topic.clone(), partition, offset: None, end: None };
                self.discovered.push(Position::Partition(place).split());
            }
            *known = count.max(*known);
        }
    }
}

/// What cannot be listed now is left for the next look.
fn list(source: &Shared, consumer: &Consumer) -> Listing {
    let look = |topic| look(consumer, topic, source.cluster.api_timeout).unwrap_or_default();
    match &source.subscription {
        Subscription::Topics(topics) if topics.len() == 1 => look(Some(&topics[0])),
        _ => look(None).into_iter().filter(|(topic, _)| source.subscription.has(topic, &source.cluster)).collect(),
    }
}

impl SplitReader for Watcher {
    fn read(&mut self, _max_records: usize, batch: &mut SourceBatch) -> Result<Read> {
        batch.records = 0;
        batch.bad.clear();
        self.shared.listen(&self.consumer)?;
        if let Ok(listing) = self.listings.try_recv() {
            self.take_up(listing);
        }
        Ok(Read::Idle)
    }

    fn reject(&mut self, _index: usize, _field: Option<String>, _error: String) -> Result<Option<BadRecord>> {
        Ok(None)
    }

    fn discovered(&mut self) -> Vec<Split> {
        std::mem::take(&mut self.discovered)
    }

    fn remaining(&self) -> Split {
        Position::Watch(self.watch.clone()).split()
    }

    fn bytes_left(&self) -> Option<u64> {
        None
    }

    fn seeks(&self) -> bool {
        true
    }
}
