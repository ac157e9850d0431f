//! The receiving end of all of a task's input channels.

use std::collections::VecDeque;
use std::task::Waker;

use parking_lot::Mutex;

use super::Message;
use crate::batch_size::BatchSize;

/// Enough for sender and receiver to work at once, and few enough that little is in flight.
pub(super) const BATCHES_A_CHANNEL: usize = 4;

pub(super) struct Gate(Mutex<Channels>);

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

impl Channel {
    /// Folds the message into the last one if that loses nothing, or else gives it back. So a receiver that is behind
    /// finds one watermark where many were sent, and barriers, which need no room, cannot pile up.
    fn fold(&mut self, message: Message) -> Option<Message> {
        match (self.queue.back_mut(), message) {
            (Some(Message::Batch(last)), Message::Batch(next)) if next.records.len() == 0 && next.idle == last.idle => {
                (last.watermark, last.sent) = (last.watermark.max(next.watermark), last.sent + next.sent);
            }
            // A checkpoint begins only when the one before has been given up, or this task has taken part in it.
            (Some(Message::Barrier(last)), Message::Barrier(next)) => *last = next,
            (_, message) => return Some(message),
        }
        None
    }
}

impl Gate {
    pub(super) fn new(channels: usize) -> Self {
        let channels = (0..channels).map(|_| Channel::default()).collect();
        Self(Mutex::new(Channels { channels, turn: 0, receiver: None, batch_records: BatchSize::FIRST }))
    }

    pub(super) fn ask_for_batches_of(&self, records: usize) {
        self.0.lock().batch_records = records;
    }

    /// Returns how many records the receiver wants in a batch.
    /// Gives the message back if the channel is full, and wakes `sender` when it has room.
    /// Without a sender to wake the channel is never full: that is for one which credit bounds.
    pub(super) fn offer(&self, channel: usize, message: Message, sender: Option<&Waker>) -> Result<usize, Message> {
        let mut gate = self.0.lock();
        let batch_records = gate.batch_records;
        let channel = &mut gate.channels[channel];
        let Some(message) = channel.fold(message) else { return Ok(batch_records) };
        if sender.is_some() && matches!(message, Message::Batch(_)) && channel.queue.len() >= BATCHES_A_CHANNEL {
            channel.blocked_sender = sender.cloned();
            return Err(message);
        }
        channel.queue.push_back(message);
        let receiver = gate.receiver.take();
        drop(gate);
        if let Some(receiver) = receiver {
            receiver.wake();
        }
        Ok(batch_records)
    }

    /// Takes a message from a channel that is `wanted`. If there is none, wakes `receiver` when another comes.
    pub(super) fn take(&self, wanted: impl Fn(usize) -> bool, receiver: &Waker) -> Option<(usize, Message)> {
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tidemill_budget::Budget;

    use super::*;
    use crate::CheckpointOrder;
    use crate::exchange::{Batch, Records};

    fn batch(count: usize, watermark: i64, idle: bool) -> Message {
        let (mut records, memory) = (Records::default(), Budget::new(0).account("nobody").reservation());
        (0..count).for_each(|_| _ = records.values.push(b""));
        Message::Batch(Box::new(Batch { records, watermark, idle, sent: 1, memory }))
    }

    fn barrier(number: u64) -> Message {
        Message::Barrier(Arc::new(CheckpointOrder { number, savepoint: None, stop: false }))
    }

    #[test]
    fn watermarks_and_barriers_fold_but_never_pass_each_other() {
        let gate = Gate::new(1);
        let watermarks = (2..=100).map(|watermark| batch(0, watermark, false));
        let rest = [batch(0, 100, true), barrier(1), barrier(2), batch(0, 101, true), barrier(3), Message::End];
        for message in [batch(3, 1, false)].into_iter().chain(watermarks).chain(rest) {
            assert!(gate.offer(0, message, Some(Waker::noop())).is_ok());
        }
        let taken = std::iter::from_fn(|| gate.take(|_| true, Waker::noop())).map(|(_, message)| match message {
            Message::Batch(it) => format!("{} records to {} for {}", it.records.len(), it.watermark, it.sent),
            Message::Barrier(order) => format!("barrier {}", order.number),
            Message::End => "end".into(),
        });
        assert_eq!(
            Vec::from_iter(taken).join(", "),
            "3 records to 100 for 100, 0 records to 100 for 1, barrier 2, 0 records to 101 for 1, barrier 3, end"
        );
    }
}
