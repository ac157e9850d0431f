//! Prepared parts, and writing them once their checkpoint is complete.

use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tidemill_snapshot::Run;
use tidemill_storage::Folder;

use super::lane::{Lane, Outcome};
use super::producer::Producer;
use super::spool;
use crate::kafka::client::{self, CLOSING_TIME};
use crate::kafka::cluster::Cluster;
use crate::{Cancelled, Error, Result};

const VERSION: u32 = 1;
const CANCEL_INTERVAL: Duration = Duration::from_millis(100);

/// Snapshots keep this, so a change to it needs a new version.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Part {
    version: u32,
    pub transactional_id: String,
    pub topic: String,
    /// One more than that of the part before it with this id and topic.
    pub number: i64,
    pub run: Run,
}

impl Part {
    pub fn describe(transactional_id: &str, topic: &str, number: i64, run: Run) -> String {
        let part =
            Self { version: VERSION, transactional_id: transactional_id.into(), topic: topic.into(), number, run };
        serde_json::to_string(&part).expect("a part is plain data")
    }

    pub fn parse(prepared: &str) -> Result<Self> {
        let part = serde_json::from_str::<Self>(prepared).ok();
        let is_sound = |it: &Self| it.version == VERSION && !it.topic.contains('\0') && !it.run.name.contains('/');
        let unreadable = "output for Kafka was saved by a later Tidemill, or is damaged. Upgrade";
        part.filter(is_sound).filter(|it| is_lane(&it.transactional_id)).ok_or_else(|| Error::Failed(unreadable.into()))
    }
}

/// A snapshot that was tampered with must not fence another program's producer.
fn is_lane(id: &str) -> bool {
    let is_hex = |text: &str, length| text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let parts: Vec<_> = id.rsplitn(4, '-').collect();
    matches!(parts[..], [subtask, sink, job, _] if subtask.parse::<u32>().is_ok() && is_hex(sink, 8) && is_hex(job, 32))
}

/// A subtask's lane, one at a time: those of the parts that it has taken over, and then its own.
pub struct Lanes {
    pub cluster: Arc<Cluster>,
    pub queue_bytes: usize,
    pub cancelled: Cancelled,
    pub job_id: String,
    /// With its id and its topic.
    pub open: Option<(String, String, Arc<Mutex<Lane>>)>,
}

impl Lanes {
    fn switch_to(&mut self, id: &str, topic: &str) -> Result<Arc<Mutex<Lane>>> {
        self.cluster.check_topic(topic)?;
        if let Some((.., lane)) = self.open.as_ref().filter(|open| open.0 == id && open.1 == topic) {
            return Ok(lane.clone());
        }
        let lane = Lane::new(id, topic, self.cluster.clone(), self.queue_bytes, self.cancelled.clone())?;
        Ok(self.open.insert((id.into(), topic.into(), Arc::new(Mutex::new(lane)))).2.clone())
    }

    pub fn renew(&mut self, id: &str, topic: &str) -> Result<i64> {
        let lane = self.switch_to(id, topic)?;
        self.unless_cancelled(move || lane.lock().renew())
    }

    /// `folder` has the part's run.
    pub fn write(&mut self, part: &Part, folder: &Folder) -> Result<Outcome> {
        let (lane, part, folder) = (self.switch_to(&part.transactional_id, &part.topic)?, part.clone(), folder.clone());
        let is_foreign = !part.transactional_id.contains(&self.job_id);
        self.unless_cancelled(move || {
            let mut lane = lane.lock();
            if is_foreign && lane.is_written_by_owner(part.number) {
                return Ok(Outcome::Written);
            }
            lane.write(part.number, |producer: &Producer| spool::replay(&folder, &part.run, |it| producer.send(it)))
        })
    }

    /// Works on another thread, since the calls of a transaction cannot be interrupted.
    fn unless_cancelled<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let (done, outcome) = channel();
        client::spawn("kafka-commit", move || _ = done.send(work()))?;
        while !(self.cancelled)() {
            match tidemill_budget::cpu::away(|| outcome.recv_timeout(CANCEL_INTERVAL)) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) => {}
                Err(_) => return Err(Error::Failed("a bug in Tidemill ended a transaction. Please report it".into())),
            }
        }
        // With the brokers up, that is enough to end the transaction one way or the other.
        _ = outcome.recv_timeout(CLOSING_TIME);
        Err(Error::Cancelled)
    }
}
