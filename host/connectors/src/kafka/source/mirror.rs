//! Tells a consumer group the offsets of each completed checkpoint, for tools that show lag. No restore reads them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::{Offset, TopicPartitionList};

use super::Shared;
use super::position::Place;
use crate::kafka::client::{self, Trouble};
use crate::source::warn;
use crate::{Milestone, Result};

/// Checkpoints that are neither complete nor known to have been given up.
const MOST_UNFINISHED: usize = 16;
/// How long a job that has finished waits for its last offsets to be taken.
const LAST_WORD: Duration = Duration::from_secs(10);

type Offsets = Vec<(String, i32, i64)>;

pub struct Mirror {
    /// Also of the partitions that have ended. An offset is negative until it is known.
    current: Vec<(String, i32, Arc<AtomicI64>)>,
    taken: VecDeque<(u64, Offsets)>,
    /// `None` once the job has finished.
    to_commit: Option<Sender<Offsets>>,
    thread_ended: Receiver<()>,
}

impl Mirror {
    pub fn start(group: String, source: Arc<Shared>) -> Result<Self> {
        let cluster = &source.cluster;
        let consumer = client::consumer(cluster, Some(&group)).map_err(|it| it.explain("make a client", cluster))?;
        let ((to_commit, offsets), (running, thread_ended)) = (channel::<Offsets>(), channel());
        client::spawn("kafka-offsets", move || {
            let mut has_warned = false;
            for next in &offsets {
                let committed = commit(&consumer, offsets.try_iter().last().unwrap_or(next));
                let trouble = client::listen(&consumer).and(committed).err();
                let is_news = !std::mem::replace(&mut has_warned, trouble.is_some());
                if let Some(trouble) = trouble.filter(|_| is_news) {
                    warn(
                        &trouble.explain(&format!("tell the group '{group}' its offsets"), &source.cluster).to_string(),
                    );
                }
            }
            drop(running);
        })?;
        Ok(Self { current: Vec::new(), taken: VecDeque::new(), to_commit: Some(to_commit), thread_ended })
    }

    /// The partition's reader keeps the number up to date.
    pub fn follow(&mut self, place: &Place) -> Arc<AtomicI64> {
        let offset = Arc::new(AtomicI64::new(place.offset.unwrap_or(-1)));
        self.current.push((place.topic.clone(), place.partition, offset.clone()));
        offset
    }

    pub fn hear(&mut self, milestone: Milestone) {
        match milestone {
            Milestone::Taken(number) => {
                self.taken.drain(..self.taken.len().saturating_sub(MOST_UNFINISHED));
                self.taken.push_back((number, self.offsets()));
            }
            Milestone::Completed(number) => {
                let due = self.taken.partition_point(|&(taken, _)| taken <= number);
                if let Some(((_, offsets), to_commit)) =
                    self.taken.drain(..due).next_back().zip(self.to_commit.as_ref())
                {
                    _ = to_commit.send(offsets);
                }
            }
            Milestone::Finished => {
                _ = self.to_commit.take().map(|to_commit| to_commit.send(self.offsets()));
                _ = self.thread_ended.recv_timeout(LAST_WORD);
            }
        }
    }

    fn offsets(&self) -> Offsets {
        let all =
            self.current.iter().map(|(topic, partition, offset)| (topic.clone(), *partition, offset.load(Relaxed)));
        all.filter(|&(.., offset)| offset >= 0).collect()
    }
}

fn commit(consumer: &client::Consumer, offsets: Offsets) -> std::result::Result<(), Trouble> {
    let mut list = TopicPartitionList::new();
    for (topic, partition, offset) in &offsets {
        list.add_partition(topic, *partition).set_offset(Offset::Offset(*offset))?;
    }
    if offsets.is_empty() { Ok(()) } else { Ok(consumer.commit(&list, CommitMode::Sync)?) }
}
