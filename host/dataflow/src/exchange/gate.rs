//! The receiving end of all of a task's input channels.

use std::collections::VecDeque;
use std::task::Waker;

use parking_lot::Mutex;

use super::Message;

/// Enough for sender and receiver to work at once, and few enough that little is in flight.
pub(super) const BATCHES_A_CHANNEL: usize = 4;

pub(crate) struct Gate(Mutex<Channels>);

struct Channels {
    channels: Vec<Channel>,
    /// Where the search for a message starts, so that no channel starves.
    turn: usize,
    receiver: Option<Waker>,
}

#[derive(Default)]
struct Channel {
    queue: VecDeque<Message>,
    blocked_sender: Option<Waker>,
}

impl Gate {
    pub(super) fn new(channels: usize) -> Self {
        let channels = (0..channels).map(|_| Channel::default()).collect();
        Self(Mutex::new(Channels { channels, turn: 0, receiver: None }))
    }

    /// Gives the message back if the channel is full, and wakes `sender` when it has room.
    pub(super) fn offer(&self, channel: usize, message: Message, sender: &Waker) -> Result<(), Message> {
        let mut gate = self.0.lock();
        let channel = &mut gate.channels[channel];
        if matches!(message, Message::Batch(_)) && channel.queue.len() >= BATCHES_A_CHANNEL {
            channel.blocked_sender = Some(sender.clone());
            return Err(message);
        }
        channel.queue.push_back(message);
        let receiver = gate.receiver.take();
        drop(gate);
        if let Some(receiver) = receiver {
            receiver.wake();
        }
        Ok(())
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
