//! The receiving end of all of a task's input channels.

use std::collections::VecDeque;
use std::task::Waker;

use parking_lot::Mutex;

use super::Message;
use crate::batch_size::BatchSize;

/// Enough for sender and receiver to work at once, and few enough that little is in flight.
pub(super) const BATCHES_A_CHANNEL: usize = 4;

pub(crate) struct Gate(Mutex<Channels>);

struct Channels {
    channels: Vec<Channel>,
    /// Where the search for a message starts, so that no channel starves.
    turn: usize,
    receiver: Option<Waker>,
    batch_records: usize,
}

#[derive(Default)]
struct Channel {
    queue: VecDeque<Message>,
    blocked_sender: Option<Waker>,
}

impl Gate {
    pub(super) fn new(channels: usize) -> Self {
        let channels = (0..channels).map(|_| Channel::default()).collect();
        Self(Mutex::new(Channels { channels, turn: 0, receiver: None, batch_records: BatchSize::FIRST }))
    }

    pub(crate) fn ask_for_batches_of(&self, records: usize) {
        self.0.lock().batch_records = records;
    }

    /// Returns how many records the receiver wants in a batch.
    /// Gives the message back if the channel is full, and wakes `sender` when it has room.
    pub(super) fn offer(&self, channel: usize, message: Message, sender: &Waker) -> Result<usize, Message> {
        let mut gate = self.0.lock();
        let channel = &mut gate.channels[channel];
        if matches!(message, Message::Batch(_)) && channel.queue.len() >= BATCHES_A_CHANNEL {
            channel.blocked_sender = Some(sender.clone());
            return Err(message);
        }
        channel.queue.push_back(message);
        let (receiver, batch_records) = (gate.receiver.take(), gate.batch_records);
        drop(gate);
        if let Some(receiver) = receiver {
            receiver.wake();
        }
        Ok(batch_records)
    }

    /// Takes a message from a channel that is `wanted`. If there is none, wakes `receiver` when another comes.
    pub(crate) fn take(&self, wanted: impl Fn(usize) -> bool, receiver: &Waker) -> Option<(usize, Message)> {
        let mut gate = self.0.lock();
        let mut in_turn = (gate.turn..gate.channels.len()).chain(0..gate.turn);
        let Some(index) = in_turn.find(|&index| !gate.channels[index].queue.is_empty() && wanted(index)) else {
            gate.receiver = Some(receiver.clone());
            return None;
        };
        gate.turn = index + 1;
        let channel = &mut gate.channels[index];
        let (message, sender) = (channel.queue.pop_front()?, channel.blocked_sender.take());
        drop(gate);
        if let Some(sender) = sender {
            sender.wake();
        }
        Some((index, message))
    }
}
