//! The loop of a task that reads from other tasks.

mod valve;

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use crate::Task;
use crate::chain::Chain;
use crate::error::Result;
use crate::exchange::{Gate, Message};
use crate::mailbox::Mailbox;
use crate::operators::Head;
use valve::{Status, Valve};

/// Returns when all inputs have ended and all event-time timers have fired.
pub(crate) fn consume(task: &Task, chain: &mut Chain, head: impl Head) -> Result<()> {
    let mut input = Input::new(task, chain, head);
    input.await_declarations()?;
    while input.channels.iter().any(|channel| !channel.ended) {
        input.mailbox.check_cancelled()?;
        let next_timer = input.head.fire_processing_timers(input.chain)?;
        match input.next_message() {
            Some((channel, message)) => {
                input.receive(channel, message)?;
                input.chain.flush_if_old()?;
            }
            None => input.rest(next_timer)?,
        }
    }
    input.catch_up()
}

struct Input<'a, H> {
    head: H,
    chain: &'a mut Chain,
    gate: Arc<Gate>,
    channels: Vec<Channel>,
    valve: Valve,
    watermark: i64,
    last_record: Instant,
    mailbox: Arc<Mailbox>,
    waker: Waker,
}

struct Channel {
    port: u8,
    /// A first message that had records, and so had to wait for the other channels' declarations.
    held: Option<Message>,
    ended: bool,
}

impl<'a, H: Head> Input<'a, H> {
    fn new(task: &Task, chain: &'a mut Chain, head: H) -> Self {
        let inputs = &task.exchange.graph().head(task.vertex).inputs;
        let edges = || task.exchange.channels(task.vertex, task.subtask);
        // Rules without event time must not stop the time of the stream that they apply to.
        let any_timed = edges().any(|edge| edge.timed);
        let has_a_say = edges().map(|edge| edge.timed || !any_timed || !inputs[edge.input].is_broadcast_port());
        Self {
            head,
            chain,
            gate: task.exchange.gate(task.vertex, task.subtask),
            channels: edges().map(|edge| Channel { port: inputs[edge.input].port, held: None, ended: false }).collect(),
            valve: Valve::new(has_a_say),
            watermark: i64::MIN,
            last_record: Instant::now(),
            mailbox: task.control.0.clone(),
            waker: task.control.0.clone().into(),
        }
    }

    /// Which rows are late must not depend on how soon a sender without a split says so.
    fn await_declarations(&mut self) -> Result<()> {
        let mut awaited = vec![true; self.channels.len()];
        for _ in 0..awaited.len() {
            let (channel, message) = loop {
                match self.gate.take(|channel| awaited[channel], &self.waker) {
                    Some(taken) => break taken,
                    None => self.mailbox.wait(None)?,
                }
            };
            awaited[channel] = false;
            match &message {
                Message::Batch(batch) if batch.records.len() > 0 => self.channels[channel].held = Some(message),
                _ => self.note(channel, &message),
            }
        }
        if self.channels.iter().any(|channel| !channel.ended) {
            self.catch_up()?;
            self.chain.flush()?;
        }
        Ok(())
    }

    fn next_message(&mut self) -> Option<(usize, Message)> {
        let loading = self.head.awaits_broadcast() && self.channels.iter().any(|it| it.port == 1 && !it.ended);
        let wanted = |channel: &Channel| !loading || channel.port == 1;
        match self.channels.iter().position(|channel| channel.held.is_some() && wanted(channel)) {
            Some(index) => Some((index, self.channels[index].held.take()?)),
            None => self.gate.take(|index| wanted(&self.channels[index]), &self.waker),
        }
    }

    fn receive(&mut self, channel: usize, message: Message) -> Result<()> {
        if let Message::Batch(batch) = &message
            && batch.records.len() > 0
        {
            self.last_record = Instant::now();
            self.chain.clocks.iter_mut().for_each(|clock| clock.idle = false);
            self.chain.metrics.records_in += batch.records.len() as u64;
            let (port, ceiling) = (self.channels[channel].port, self.valve.ceiling(channel));
            self.head.records(self.chain, port, &batch.records, &mut self.watermark, ceiling)?;
        }
        self.note(channel, &message);
        drop(message);
        self.catch_up()
    }

    fn note(&mut self, channel: usize, message: &Message) {
        match message {
            Message::Batch(batch) => {
                self.valve.update(channel, if batch.idle { Status::Idle } else { Status::Active }, batch.watermark);
            }
            Message::End => {
                self.channels[channel].ended = true;
                self.valve.update(channel, Status::Out, i64::MIN);
            }
        }
    }

    /// Takes up the valve's watermark, and runs all the steps so far.
    fn catch_up(&mut self) -> Result<()> {
        let watermark = self.valve.watermark();
        if watermark > self.watermark {
            self.watermark = watermark;
            self.head.advance(self.chain, watermark)?;
        }
        self.chain.idle = self.valve.is_idle();
        self.head.run_steps(self.chain)
    }

    /// Only called with nothing to read, so time lost to backpressure never makes a clock idle.
    fn rest(&mut self, mut deadline: Option<Instant>) -> Result<()> {
        for clock in &mut self.chain.clocks {
            let silence = clock.rule.idle_after.map(|millis| Duration::from_millis(millis.max(0) as u64));
            let Some(idle_at) = silence.and_then(|silence| self.last_record.checked_add(silence)) else { continue };
            clock.idle = idle_at <= Instant::now();
            if !clock.idle {
                deadline = Some(deadline.map_or(idle_at, |other| other.min(idle_at)));
            }
        }
        self.chain.flush()?;
        self.mailbox.wait(deadline)
    }
}
