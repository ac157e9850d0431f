//! The two ends of a channel, as tasks hold them. Nothing here blocks.

use std::sync::Arc;
use std::task::Waker;

use tidemill_budget::{Account, Reservation};
use tidemill_graph::Subtask;
use tidemill_protocol::Attempt;

use crate::link::Link;

const MESSAGES_TOGETHER: usize = 4;

pub const COLUMNS: usize = 6;
pub const MAX_BARRIER_BYTES: usize = 8 << 10;

/// Names one channel of one attempt in the whole cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ChannelId(pub(crate) [u8; 36]);

impl ChannelId {
    /// `channel` is its number among the receiver's input channels.
    pub fn new(attempt: Attempt, receiver: Subtask, channel: usize) -> Self {
        let mut id = [0; 36];
        id[..16].copy_from_slice(&attempt.job.0);
        id[16..24].copy_from_slice(&attempt.number.to_be_bytes());
        let place = [receiver.vertex as u32, receiver.index, channel as u32].map(u32::to_be_bytes);
        id[24..].copy_from_slice(place.as_flattened());
        Self(id)
    }
}

#[derive(Debug)]
pub enum Message {
    /// Takes one credit.
    Batch(Box<Batch>),
    /// At most [`MAX_BARRIER_BYTES`].
    Barrier(Vec<u8>),
    End,
}

#[derive(Debug)]
pub struct Batch {
    /// Each is under 4 GiB. Only the tasks look inside.
    pub columns: [Vec<u8>; COLUMNS],
    pub watermark: i64,
    pub idle: bool,
    /// Of the sender's slot until the batch is written, and of the receiver's from before it is read.
    pub memory: Reservation,
}

/// The size of batch that a receiver asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wanted {
    pub records: usize,
    pub bytes: usize,
}

/// The task at one end of a channel. It is called on the network's threads, and must not block.
pub trait Owner: Send + Sync {
    /// The channel is of no more use.
    fn fail(&self, cause: String);
}

pub trait Receiver: Owner {
    /// What the batches that arrive count against.
    fn account(&self) -> &Account;

    /// The error says what is wrong with the message, and fails the channel.
    fn receive(&self, message: Message) -> Result<(), String>;
}

/// Closes the channel when dropped, and discards what has not been written.
pub(crate) struct Handle {
    pub(crate) link: Arc<Link>,
    pub(crate) id: ChannelId,
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.link.close(self.id);
    }
}

/// The sending end.
pub struct Outlet(pub(crate) Handle);

impl Outlet {
    /// Whether a message may be sent now: a batch on credit, and any other once the inlet has been heard from.
    /// If not, wakes `sender` when that may have changed. An outlet whose inlet has gone is never ready.
    pub fn ready(&self, for_batch: bool, sender: &Waker) -> Option<Wanted> {
        self.0.link.ready(self.0.id, for_batch, sender)
    }

    /// Follows [`Self::ready`].
    pub fn send(&self, message: Message) {
        self.0.link.send(self.0.id, message, 1);
    }

    /// The same, but it may wait for the next few, or for [`Self::flush`]. Waking the connection and the peer costs about
    /// as much as making a batch.
    pub fn send_with_next(&self, message: Message) {
        self.0.link.send(self.0.id, message, MESSAGES_TOGETHER);
    }

    pub fn flush(&self) {
        self.0.link.has_work.notify_one();
    }
}

/// The receiving end.
pub struct Inlet(pub(crate) Handle);

impl Inlet {
    /// Lets the outlet send so many more batches, of so many records.
    pub fn grant(&self, batches: usize, records: usize) {
        self.0.link.grant(self.0.id, batches, records);
    }
}
