//! Sends messages through a queue of bounded size.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rdkafka::producer::{BaseProducer, Producer as _, PurgeConfig};

use crate::kafka::client::{self, CLOSING_TIME, Closing, Listener, Trouble};
use crate::kafka::cluster::{Cluster, DELIVERY_TIMEOUT, MAX_MESSAGE_BYTES};
use crate::kafka::message::Outgoing;
use crate::kafka::native::Sender;
use crate::{Cancelled, Error};

/// What librdkafka keeps for each message that it has queued, beside its bytes.
const BYTES_A_MESSAGE: usize = 256;
/// A wait ends when the queue is empty, and at the latest after this long, to look for room, errors and cancellation.
const LONGEST_WAIT: Duration = Duration::from_millis(20);
const DEFAULTS: [(&str, &str); 2] = [("linger.ms", "5"), ("batch.size", "1000000")];

pub struct Producer {
    sender: Sender,
    cancelled: Cancelled,
    pub in_transaction: AtomicBool,
}

/// The most that a producer's queue holds, in a slot with this budget.
pub fn queue_bytes(budget: usize, cluster: &Cluster) -> usize {
    (budget / 16).min(32 << 20).max(2 * cluster.max_message_bytes + (2 << 10))
}

impl Producer {
    pub fn new(
        cluster: &Cluster,
        topic: &str,
        transactional_id: Option<&str>,
        queue_bytes: usize,
        cancelled: Cancelled,
    ) -> Result<Closing<Self>, Trouble> {
        let mut config = cluster.config(&DEFAULTS);
        config
            .set("acks", "all")
            .set("enable.idempotence", "true")
            // Leaves messages without keys to our partitioner too.
            .set("sticky.partitioning.linger.ms", "0")
            .set("delivery.report.only.error", "true")
            .set(MAX_MESSAGE_BYTES, cluster.max_message_bytes.to_string())
            .set("queue.buffering.max.kbytes", ((queue_bytes / 2) >> 10).to_string())
            .set("queue.buffering.max.messages", (queue_bytes / 2 / BYTES_A_MESSAGE).to_string());
        match transactional_id {
            // Its messages time out with their transaction.
            Some(id) => config.set("transactional.id", id),
            None => config.set(DELIVERY_TIMEOUT, cluster.delivery_timeout.as_millis().to_string()),
        };
        let sender = Sender::new(client::create(&config)?, topic)?;
        Ok(Closing::new(Self { sender, cancelled, in_transaction: AtomicBool::new(false) }))
    }

    pub fn client(&self) -> &BaseProducer<Listener> {
        self.sender.client()
    }

    /// Waits while the queue is full.
    #[inline]
    pub fn send(&self, message: &Outgoing<'_>) -> Result<(), Trouble> {
        self.until_taken(|| self.sender.try_send(message))
    }

    /// The same for several, in order.
    pub fn send_all(&self, messages: &[Outgoing<'_>]) -> Result<(), Trouble> {
        let is_bare = |message: &Outgoing<'_>| message.headers.is_empty() && message.timestamp == 0;
        self.sender.move_on();
        for mut alike in messages.chunk_by(|one, next| is_bare(one) && is_bare(next)) {
            match alike {
                [alone] => self.send(alone)?,
                _ => self.until_taken(|| {
                    alike = &alike[self.sender.try_send_bare(alike)?..];
                    Ok(alike.is_empty())
                })?,
            }
        }
        Ok(())
    }

    pub fn is_idle(&self) -> bool {
        self.client().in_flight_count() == 0
    }

    pub fn wait_until_idle(&self, at_most: Duration) {
        if !self.is_idle() {
            self.sender.flush(at_most);
        }
    }

    #[inline]
    fn until_taken(&self, mut offer: impl FnMut() -> Result<bool, Trouble>) -> Result<(), Trouble> {
        while !offer().map_err(|trouble| self.check().err().unwrap_or(trouble))? {
            self.sender.flush(LONGEST_WAIT);
            self.check()?;
        }
        Ok(())
    }

    /// Waits until the brokers have acknowledged all that was sent.
    pub fn flush(&self) -> Result<(), Trouble> {
        // A message that has failed counts as queued until that has been heard.
        while !self.sender.flush(LONGEST_WAIT) {
            self.check()?;
        }
        self.check()
    }

    /// Fails if a message could not be delivered, or the task has been cancelled.
    pub fn check(&self) -> Result<(), Trouble> {
        if (self.cancelled)() {
            return Err(Error::Cancelled.into());
        }
        self.client().poll(Duration::ZERO);
        self.client().context().check()
    }
}

impl Drop for Producer {
    /// A transaction that is left open holds up every committed reader until it times out.
    fn drop(&mut self) {
        if self.in_transaction.load(Relaxed) {
            self.client().purge(PurgeConfig::default().queue());
            _ = self.client().flush(CLOSING_TIME);
            _ = self.client().abort_transaction(CLOSING_TIME);
        }
    }
}
