//! The channels to one other TaskManager: their credit, and what is due to be written. No I/O.

use std::collections::{HashMap, VecDeque};
use std::mem::replace;
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use parking_lot::Mutex;
use tidemill_budget::Reservation;
use tokio::sync::{Notify, watch};

use crate::wire::{Credit, Frame};
use crate::{ChannelId, Message, Owner, Receiver, Wanted};

#[derive(Default)]
pub(crate) struct Link {
    /// Known once a channel has been opened.
    pub(crate) address: OnceLock<String>,
    state: Mutex<State>,
    pub(crate) has_work: Notify,
    /// Counts the connections that the peer has made. Only the latest is served.
    pub(crate) calls: watch::Sender<u64>,
    /// Held while a connection is served, so that it is over before the next begins.
    pub(crate) turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    ends: HashMap<ChannelId, End>,
    /// The channels with something to write, which take turns. One that is no longer among the ends is closed.
    due: VecDeque<ChannelId>,
    connected: bool,
    /// Whether this side has a task that dials the peer and serves the connection.
    dialling: bool,
}

pub(crate) struct End {
    role: Role,
    /// Whether the other end has been heard from.
    met: bool,
    /// Whether it has outlived a connection.
    spared: bool,
    is_due: bool,
}

enum Role {
    Sending(Sending),
    Receiving(Receiving),
}

struct Sending {
    owner: Arc<dyn Owner>,
    credit: Option<Credit>,
    sent: u64,
    queue: VecDeque<Message>,
    blocked: Option<Waker>,
}

struct Receiving {
    receiver: Arc<dyn Receiver>,
    credit: Credit,
    received: u64,
}

impl End {
    pub(crate) fn sending(owner: Arc<dyn Owner>) -> Self {
        Self::new(Role::Sending(Sending { owner, credit: None, sent: 0, queue: VecDeque::new(), blocked: None }))
    }

    pub(crate) fn receiving(receiver: Arc<dyn Receiver>, credit: Credit) -> Self {
        Self::new(Role::Receiving(Receiving { receiver, credit, received: 0 }))
    }

    fn new(role: Role) -> Self {
        Self { role, met: false, spared: false, is_due: false }
    }

    fn fail(self, cause: String) {
        match self.role {
            Role::Sending(sending) => sending.owner.fail(cause),
            Role::Receiving(receiving) => receiving.receiver.fail(cause),
        }
    }
}

impl State {
    fn make_due(&mut self, id: ChannelId) {
        if self.connected
            && let Some(end) = self.ends.get_mut(&id)
            && !replace(&mut end.is_due, true)
        {
            match end.role {
                Role::Sending(_) => self.due.push_back(id),
                // Credit is small, and the peer may be waiting for it.
                Role::Receiving(_) => self.due.push_front(id),
            }
        }
    }

    fn sending(&mut self, id: ChannelId) -> Option<&mut Sending> {
        if let Role::Sending(sending) = &mut self.ends.get_mut(&id)?.role { Some(sending) } else { None }
    }

    /// Of a frame that has come.
    fn receiving(&mut self, id: ChannelId) -> Option<&mut Receiving> {
        let End { role: Role::Receiving(receiving), met, .. } = self.ends.get_mut(&id)? else { return None };
        *met = true;
        Some(receiving)
    }
}

/// What tasks do.
impl Link {
    /// Returns whether this side should begin to dial, given that it is the one that `dials`.
    pub(crate) fn open(&self, id: ChannelId, end: End, dials: bool) -> bool {
        self.change(|state| {
            state.ends.insert(id, end);
            state.make_due(id);
            dials && !replace(&mut state.dialling, true)
        })
    }

    pub(crate) fn ready(&self, id: ChannelId, for_batch: bool, sender: &Waker) -> Option<Wanted> {
        let mut state = self.state.lock();
        let sending = state.sending(id)?;
        let credit = sending.credit.filter(|credit| !for_batch || sending.sent < credit.batches);
        sending.blocked = credit.is_none().then(|| sender.clone());
        Some(credit?.wanted)
    }

    /// Leaves the connection asleep while fewer than `company` messages wait, and there is credit for more.
    pub(crate) fn send(&self, id: ChannelId, message: Message, company: usize) {
        let mut state = self.state.lock();
        let Some(sending) = state.sending(id) else { return };
        sending.sent += u64::from(matches!(message, Message::Batch(_)));
        sending.queue.push_back(message);
        let can_wait = sending.queue.len() < company && sending.credit.is_some_and(|it| sending.sent < it.batches);
        state.make_due(id);
        drop(state);
        if !can_wait {
            self.has_work.notify_one();
        }
    }

    pub(crate) fn grant(&self, id: ChannelId, batches: usize, records: usize) {
        self.change(|state| {
            if let Some(Receiving { credit, .. }) = state.receiving(id) {
                (credit.batches, credit.wanted.records) = (credit.batches + batches as u64, records);
                state.make_due(id);
            }
        });
    }

    /// Tells the other end, so that it does not fail if the connection goes later.
    pub(crate) fn close(&self, id: ChannelId) -> Option<End> {
        self.change(|state| {
            state.make_due(id);
            state.ends.remove(&id)
        })
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.has_work.notify_one();
        result
    }
}

/// What a connection does.
impl Link {
    pub(crate) fn connect(&self) {
        let mut state = self.state.lock();
        state.connected = true;
        for id in Vec::from_iter(state.ends.keys().copied()) {
            state.make_due(id);
        }
    }

    /// Fails the channels. Returns whether any is left for another connection.
    ///
    /// A channel that was opened on a connection that had already died has lost nothing, and is spared once.
    pub(crate) fn disconnect(&self, cause: &str) -> bool {
        let mut state = self.state.lock();
        let was_connected = state.connected;
        let verb = if was_connected { "lost the connection to" } else { "cannot connect to" };
        let failed = state.ends.extract_if(|_, end| {
            end.is_due = false;
            !was_connected || end.met || replace(&mut end.spared, true)
        });
        let failed: Vec<_> = failed.collect();
        let any_left = !state.ends.is_empty();
        (state.connected, state.due) = (false, VecDeque::new());
        state.dialling &= any_left;
        drop(state);
        failed.into_iter().for_each(|(_, end)| end.fail(format!("{verb} {}: {cause}", self.name())));
        any_left
    }

    pub(crate) fn next_frame(&self) -> Option<Frame> {
        let mut state = self.state.lock();
        loop {
            let id = state.due.pop_front()?;
            let Some(end) = state.ends.get_mut(&id) else { return Some(Frame::Close(id)) };
            end.is_due = false;
            match &mut end.role {
                Role::Receiving(receiving) => return Some(Frame::Credit(id, receiving.credit)),
                Role::Sending(Sending { credit: None, .. }) => return Some(Frame::Ask(id)),
                Role::Sending(Sending { queue, .. }) => {
                    let Some(message) = queue.pop_front() else { continue };
                    if !queue.is_empty() {
                        state.make_due(id);
                    }
                    return Some(Frame::Message(id, message));
                }
            }
        }
    }

    /// The memory for a batch that is arriving, unless it is to be skipped.
    pub(crate) fn admit(&self, id: ChannelId, bytes: usize) -> Option<Reservation> {
        let mut state = self.state.lock();
        let receiving = state.receiving(id)?;
        receiving.received += 1;
        let memory = if receiving.received > receiving.credit.batches {
            Err(self.blame("it sent a batch without credit"))
        } else {
            receiving.receiver.account().reserve(bytes).map_err(|over_budget| over_budget.to_string())
        };
        drop(state);
        memory.map_err(|cause| self.fail(id, cause)).ok()
    }

    pub(crate) fn take(&self, frame: Frame) {
        match frame {
            Frame::Ping => {}
            Frame::Ask(id) => self.change(|state| {
                if state.receiving(id).is_some() {
                    state.make_due(id);
                }
            }),
            Frame::Credit(id, credit) => self.take_credit(id, credit),
            Frame::Message(id, message) => self.take_message(id, message),
            Frame::Close(id) => drop(self.state.lock().ends.remove(&id)),
        }
    }

    fn take_credit(&self, id: ChannelId, credit: Credit) {
        let mut state = self.state.lock();
        let Some(End { role: Role::Sending(sending), met, .. }) = state.ends.get_mut(&id) else { return };
        (*met, sending.credit) = (true, Some(credit));
        let blocked = sending.blocked.take();
        drop(state);
        if let Some(sender) = blocked {
            sender.wake();
        }
    }

    fn take_message(&self, id: ChannelId, message: Message) {
        let Some(receiver) = self.state.lock().receiving(id).map(|it| it.receiver.clone()) else { return };
        if matches!(message, Message::End) {
            // Until the outlet hears this, it cannot know that its end has arrived, and still needs the connection.
            self.close(id);
        }
        if let Err(problem) = receiver.receive(message) {
            self.fail(id, self.blame(&problem));
        }
    }

    fn fail(&self, id: ChannelId, cause: String) {
        if let Some(end) = self.close(id) {
            end.fail(cause);
        }
    }

    fn blame(&self, problem: &str) -> String {
        format!("{} broke the protocol: {problem}", self.name())
    }

    pub(crate) fn name(&self) -> String {
        self.address.get().map_or("a TaskManager".to_owned(), |address| format!("the TaskManager at {address}"))
    }
}
