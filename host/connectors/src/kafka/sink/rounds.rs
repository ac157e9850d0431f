//! Gives a producer its messages in rounds: those that come while one round is on its way wait, and make the next.
//!
//! An idempotent librdkafka has one request under way for each partition, and its thread spins for as long as a second
//! is ready behind that. A round is at most one request for each. It is also much cheaper to hand over together.

use std::time::Duration;

use tidemill_frame::BlobsBuf;

use super::producer::Producer;
use crate::kafka::client::{Closing, Trouble};
use crate::kafka::message::Outgoing;

/// Both are below what one request can hold.
const MAX_MESSAGES: usize = 8192;
const MAX_BYTES: usize = 512 << 10;
/// A distant broker gets the next round anyway, or its distance would set the pace.
const PATIENCE: Duration = Duration::from_millis(10);

pub struct Rounds {
    pub producer: Closing<Producer>,
    waiting: BlobsBuf,
    max_bytes: usize,
}

impl Rounds {
    pub fn new(producer: Closing<Producer>, queue_bytes: usize) -> Self {
        Self { producer, waiting: BlobsBuf::default(), max_bytes: MAX_BYTES.min(queue_bytes / 8) }
    }

    pub fn footprint(&self) -> usize {
        self.waiting.footprint()
    }

    #[inline]
    pub fn add(&mut self, message: &Outgoing<'_>) -> Result<(), Trouble> {
        self.waiting.push_with(|to| message.store(to));
        if self.waiting.len() < MAX_MESSAGES && self.waiting.data().len() < self.max_bytes {
            Ok(())
        } else {
            self.send()
        }
    }

    pub fn send_if_idle(&mut self) -> Result<(), Trouble> {
        if self.producer.is_idle() { self.send() } else { self.producer.check() }
    }

    /// Does not wait for this round to arrive.
    pub fn send(&mut self) -> Result<(), Trouble> {
        if !self.waiting.is_empty() {
            self.producer.wait_until_idle(PATIENCE);
            self.producer.send_all(&Vec::from_iter(self.waiting.view().iter().filter_map(Outgoing::load)))?;
            self.waiting.clear();
        }
        self.producer.check()
    }
}
