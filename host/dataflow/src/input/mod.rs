//! Feeds a chain from other tasks, and lines up their barriers.

mod valve;

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use tidemill_graph::Subtask;
use tidemill_protocol::Holder;
use tidemill_snapshot::Part;
use tidemill_state::Delta;

use crate::batch_size::BatchSize;
use crate::chain::Chain;
use crate::error::Result;
use crate::exchange::{Batch, Intake, Message};
use crate::mailbox::Orders;
use crate::operators::{self, Head};
use crate::task::{Feed, Step};
use crate::{CheckpointOrder, Task, TaskEvent};
use valve::{Status, Valve};

pub(crate) struct Input<'a, H> {
    task: &'a Task,
    head: H,
    intake: Intake,
    channels: Vec<Channel>,
    /// By channel. Empty without event time.
    senders: Vec<Subtask>,
    valve: Valve,
    watermark: i64,
    /// The checkpoint whose barrier has come on some channels, and since when.
    aligning: Option<(Arc<CheckpointOrder>, Instant)>,
    /// Barriers up to this number no longer count.
    passed: u64,
    batch_size: BatchSize,
    last_record: Instant,
    waker: Waker,
}

struct Channel {
    port: u8,
    state: ChannelState,
    /// A first message that was no mere declaration, and so has to wait for the other channels'.
    held: Option<Message>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ChannelState {
    Undeclared,
    Open,
    AtBarrier,
    Ended,
}

impl<H: Head> Feed for Input<'_, H> {
    fn step(&mut self, chain: &mut Chain, orders: &Orders, _taken: u64) -> Result<Step> {
        if self.any(ChannelState::Undeclared) {
            return self.take_declaration(chain).map(|()| Step::Continue);
        }
        self.give_up_to(orders.aborted);
        if !self.any(ChannelState::Open) {
            self.head.let_go(chain)?;
            let Some((order, since)) = self.aligning.clone() else { return self.catch_up(chain).map(|()| Step::Ended) };
            self.give_up_to(order.number);
            return Ok(Step::Checkpoint(order, since.elapsed()));
        }
        if self.head.holds_records() {
            self.last_record = Instant::now();
        }
        let next_timer = self.head.tend(chain)?;
        match self.next_message() {
            Some((channel, message)) => self.receive(chain, channel, message).and_then(|()| chain.flush_if_old())?,
            None => self.rest(chain, next_timer)?,
        }
        Ok(Step::Continue)
    }

    fn snapshot(&mut self, chain: &mut Chain, part: &mut Part) -> Result<Option<Delta>> {
        part.watermark.get_or_insert(self.watermark);
        operators::snapshot(chain, &mut self.head, part)
    }
}

impl<'a, H: Head> Input<'a, H> {
    pub(crate) fn open(task: &'a Task, chain: &mut Chain, mut head: H) -> Result<Self> {
        let inputs = &task.exchange.graph().head(task.vertex).inputs;
        let edges = || task.exchange.channels(task.vertex, task.subtask);
        // Rules without event time must not stop the time of the stream that they apply to.
        let any_timed = edges().any(|edge| edge.timed);
        let has_a_say = edges().map(|edge| edge.timed || !any_timed || !inputs[edge.input].is_broadcast_port());
        let channel = |port| Channel { port, state: ChannelState::Undeclared, held: None };
        Ok(Self {
            watermark: operators::restore(task, chain, &mut head)?,
            task,
            head,
            intake: Intake::open(task),
            channels: edges().map(|edge| channel(inputs[edge.input].port)).collect(),
            senders: task.exchange.senders(task.vertex, task.subtask).filter(|_| any_timed).collect(),
            valve: Valve::new(has_a_say),
            aligning: None,
            passed: 0,
            batch_size: BatchSize::new(task.settings.batch_records, edges().count()),
            last_record: Instant::now(),
            waker: task.control.0.clone().into(),
        })
    }

    fn any(&self, state: ChannelState) -> bool {
        self.channels.iter().any(|channel| channel.state == state)
    }

    /// Which rows are late must not depend on how soon a sender without a split says so.
    fn take_declaration(&mut self, chain: &mut Chain) -> Result<()> {
        let undeclared = |index: usize| self.channels[index].state == ChannelState::Undeclared;
        let Some((index, message)) = self.intake.take(undeclared, &self.waker) else {
            return self.task.control.0.wait(None);
        };
        self.channels[index].state = ChannelState::Open;
        match message {
            Message::Batch(batch) if batch.records.len() == 0 => self.note_watermark(index, &batch),
            Message::End => self.note_end(index),
            other => self.channels[index].held = Some(other),
        }
        if !self.any(ChannelState::Undeclared) && self.any(ChannelState::Open) {
            self.catch_up(chain)?;
            chain.flush()?;
        }
        Ok(())
    }

    fn is_loading_broadcast(&self) -> bool {
        self.head.awaits_broadcast() && self.channels.iter().any(|it| it.port == 1 && it.state != ChannelState::Ended)
    }

    fn next_message(&mut self) -> Option<(usize, Message)> {
        let loading = self.is_loading_broadcast();
        let wanted = |channel: &Channel| channel.state == ChannelState::Open && (!loading || channel.port == 1);
        match self.channels.iter().position(|channel| channel.held.is_some() && wanted(channel)) {
            Some(index) => Some((index, self.channels[index].held.take()?)),
            None => self.intake.take(|index| wanted(&self.channels[index]), &self.waker),
        }
    }

    fn receive(&mut self, chain: &mut Chain, channel: usize, message: Message) -> Result<()> {
        match message {
            Message::Batch(batch) => self.process(chain, channel, &batch),
            Message::Barrier(order) => {
                self.align(channel, order);
                Ok(())
            }
            Message::End => {
                self.note_end(channel);
                self.catch_up(chain)
            }
        }
    }

    fn process(&mut self, chain: &mut Chain, channel: usize, batch: &Batch) -> Result<()> {
        let (began, count) = (Instant::now(), batch.records.len());
        if count > 0 {
            self.last_record = began;
            chain.clocks.iter_mut().for_each(|clock| clock.idle = false);
            chain.metrics.records_in += count as u64;
            chain.metrics.bytes_in += (batch.records.values.data().len() + batch.records.keys.data().len()) as u64;
            let (port, ceiling) = (self.channels[channel].port, self.valve.ceiling(channel));
            self.head.records(chain, port, &batch.records, &mut self.watermark, ceiling)?;
        }
        self.note_watermark(channel, batch);
        self.catch_up(chain)?;
        self.batch_size.observe(count, began.elapsed());
        self.intake.ask_for_batches_of(self.batch_size.records());
        Ok(())
    }

    fn align(&mut self, channel: usize, order: Arc<CheckpointOrder>) {
        let number = order.number;
        // A later barrier means that the earlier checkpoints have been given up.
        self.give_up_to(number - 1);
        if number <= self.passed {
            return;
        }
        if self.is_loading_broadcast() {
            // The other input's barrier is behind records that cannot be read yet.
            self.passed = number;
            let reason = format!("'{}' is still waiting for its broadcast input to load", self.task.vertex().name);
            return (self.task.events)(TaskEvent::Declined { number, reason });
        }
        self.aligning.get_or_insert_with(|| (order, Instant::now()));
        self.channels[channel].state = ChannelState::AtBarrier;
    }

    fn give_up_to(&mut self, number: u64) {
        self.passed = self.passed.max(number);
        if self.aligning.take_if(|(order, _)| order.number <= number).is_some() {
            let waiting = self.channels.iter_mut().filter(|channel| channel.state == ChannelState::AtBarrier);
            waiting.for_each(|channel| channel.state = ChannelState::Open);
        }
    }

    fn note_watermark(&mut self, channel: usize, batch: &Batch) {
        self.valve.update(channel, if batch.idle { Status::Idle } else { Status::Active }, batch.watermark);
    }

    fn note_end(&mut self, channel: usize) {
        self.channels[channel].state = ChannelState::Ended;
        self.valve.update(channel, Status::Out, i64::MIN);
    }

    /// Takes up the valve's watermark, and runs all the steps so far.
    fn catch_up(&mut self, chain: &mut Chain) -> Result<()> {
        let holder = self.valve.holder().and_then(|channel| self.senders.get(channel));
        self.task.control.0.gauges.wait_for_watermark_of(holder.copied().map(Holder::Input));
        let watermark = self.valve.watermark();
        if watermark > self.watermark {
            self.watermark = watermark;
            self.head.advance(chain, watermark)?;
        }
        self.note_idleness(chain);
        self.head.run_steps(chain)
    }

    fn note_idleness(&self, chain: &mut Chain) {
        chain.idle = self.valve.is_idle() && !self.head.holds_records();
    }

    /// Only called with nothing to read, so time lost to backpressure never makes a clock idle.
    fn rest(&mut self, chain: &mut Chain, mut deadline: Option<Instant>) -> Result<()> {
        for clock in chain.clocks.iter_mut().filter(|_| self.aligning.is_none() && !self.head.holds_records()) {
            let silence = clock.rule.idle_after.map(|millis| Duration::from_millis(millis.max(0) as u64));
            let Some(idle_at) = silence.and_then(|silence| self.last_record.checked_add(silence)) else { continue };
            clock.idle = idle_at <= Instant::now();
            if !clock.idle {
                deadline = Some(deadline.map_or(idle_at, |other| other.min(idle_at)));
            }
        }
        self.note_idleness(chain);
        chain.flush()?;
        self.task.control.0.wait(deadline)
    }
}
