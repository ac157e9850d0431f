//! Operator and broadcast state and a combiner's partials, which the guest hands over whole at each checkpoint.

use std::collections::BTreeMap;

use tidemill_budget::{Account, Reservation};
use tidemill_frame::BlobsBuf;
use tidemill_snapshot::read_runs;
use tidemill_state::run::{Cursor, Entry};
use tidemill_state::{MAX_KEY_BYTES, Partial, Partials};

use crate::Task;
use crate::chain::{Chain, NoState};
use crate::error::Result;
use crate::exchange::key_too_long;

#[derive(Debug)]
pub(crate) struct Lists {
    pub(super) operators: BTreeMap<usize, States>,
    /// By the window that they are meant for.
    pub(super) partials: BTreeMap<usize, Partials>,
    groups: u32,
    account: Account,
    memory: Reservation,
}

/// The elements of each of an operator's states.
pub(super) type States = BTreeMap<u8, BlobsBuf>;

impl Lists {
    pub(crate) fn new(groups: u32, account: &Account) -> Self {
        let (operators, partials) = Default::default();
        Self { operators, partials, groups, account: account.clone(), memory: account.reservation() }
    }

    pub(crate) fn add_partial(&mut self, window: usize, partial: Partial<'_>) -> Result<()> {
        if partial.key.len() > MAX_KEY_BYTES {
            return Err(key_too_long(partial.key));
        }
        Ok(self.partials.entry(window).or_insert_with(|| Partials::new(self.groups, &self.account)).add(partial)?)
    }

    pub(crate) fn add(&mut self, operator: usize, state: u8, element: &[u8]) -> Result<()> {
        let elements = self.operators.entry(operator).or_default().entry(state).or_default();
        let before = elements.footprint();
        elements.push(element);
        Ok(self.memory.grow(elements.footprint() - before)?)
    }
}

/// In a run, an element's group is its state's number and its key is its place.
pub(super) struct Elements<'a> {
    rest: Box<dyn Iterator<Item = (u8, u32, &'a [u8])> + 'a>,
    current: (u8, [u8; 4], &'a [u8]),
}

impl<'a> Elements<'a> {
    pub(super) fn new(states: &'a States) -> Self {
        let numbered = |(&state, elements): (&u8, &'a BlobsBuf)| {
            (0..).zip(elements.view().iter()).map(move |(place, element)| (state, place, element))
        };
        Self { rest: Box::new(states.iter().flat_map(numbered)), current: (0, [0; 4], &[]) }
    }
}

impl Cursor for Elements<'_> {
    fn advance(&mut self) -> tidemill_state::Result<bool> {
        let next = self.rest.next().map(|(state, place, element)| self.current = (state, place.to_be_bytes(), element));
        Ok(next.is_some())
    }

    fn entry(&self) -> Entry<'_> {
        Entry { group: self.current.0.into(), key: &self.current.1, value: Some(self.current.2) }
    }
}

pub(crate) fn restore_lists(task: &Task, chain: &mut Chain) -> Result<()> {
    let Some(restore) = &task.restore else { return Ok(()) };
    let files = task.storage.folder(&restore.files)?;
    for (&operator, list) in restore.operators.iter().flat_map(|(at, it)| it.lists.iter().map(move |list| (at, list))) {
        let state = u32::from(list.from);
        let (mut elements, mut place) = (read_runs(&files, std::slice::from_ref(&list.run), state..state + 1)?, 0);
        while elements.advance()? {
            if place % list.step == list.first {
                chain.steps.restore(operator, list.to, elements.entry().value.unwrap_or_default());
            }
            place += 1;
            if chain.steps.is_full() {
                chain.call(&mut NoState)?;
            }
        }
    }
    chain.call(&mut NoState).map(drop)
}
