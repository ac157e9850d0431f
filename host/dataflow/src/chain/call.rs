//! Serves what a guest asks of the host during one call.

use tidemill_protocol::Metrics;
use tidemill_sandbox::{ImportResult, Imports, Scan};

use super::outputs::Outputs;
use super::report::{self, Entry};
use super::{Change, Clock, Emitted, SplitNews};
use crate::checkpoint::Lists;
use crate::error::{Error, Result};
use crate::mailbox::Mailbox;

const MAX_REASON_BYTES: usize = 1024;
const MAX_POSITION_BYTES: usize = 1 << 20;
/// The host stores each change with its cell's key, so a small report can make it hold a great deal.
const ENTRIES_A_CHARGE: usize = 64;

/// The state of a chain's head, as the guest reaches it. By default there is none.
pub(crate) trait Access: Send {
    fn change(&mut self, _cell: u32, _change: Change<'_>) -> Result<()> {
        Err(no_state())
    }

    /// Follows each report, and each part of a long one.
    fn changed(&mut self) -> Result<()> {
        Ok(())
    }

    fn get(&mut self, _cell: u32, _state: u8, _key: &[u8], _now: i64) -> Result<Option<Vec<u8>>> {
        Err(no_state())
    }

    fn scan(&mut self, _scan: Scan<'_>) -> Result<Vec<u8>> {
        Err(no_state())
    }

    fn more_rows(&mut self) -> Result<Vec<u8>> {
        Err(no_state())
    }
}

fn no_state() -> Error {
    Error::malformed("it used state that the operator does not have")
}

pub(crate) struct NoState;

impl Access for NoState {}

/// What the guest reported for the caller to act on.
#[derive(Debug, Default)]
pub(crate) struct Reply {
    /// The call's processing time.
    pub(crate) now: i64,
    pub(crate) split: Option<Polled>,
    pub(crate) rejected: Vec<Rejected>,
    pub(crate) broadcast_loaded: bool,
    pub(crate) holds_changes: bool,
}

#[derive(Debug)]
pub(crate) struct Polled {
    pub(crate) news: SplitNews,
    pub(crate) records: u32,
    pub(crate) position: String,
}

#[derive(Debug)]
pub(crate) struct Rejected {
    pub(crate) record: usize,
    pub(crate) field: Option<String>,
    pub(crate) reason: String,
}

pub(super) struct Call<'a> {
    pub(super) operators: &'a [usize],
    pub(super) outputs: &'a mut Outputs,
    pub(super) clocks: &'a mut [Clock],
    pub(super) metrics: &'a mut Metrics,
    pub(super) mailbox: &'a Mailbox,
    /// How many records the typed frame has.
    pub(super) rejectable: usize,
    pub(super) state: &'a mut dyn Access,
    /// Only at a checkpoint.
    pub(super) lists: Option<&'a mut Lists>,
    pub(super) reply: Reply,
}

impl Call<'_> {
    fn apply(&mut self, entry: Entry<'_>) -> Result<()> {
        match entry {
            Entry::Change { cell, change } => self.state.change(cell, change).map_err(|it| it.at(self.operators[0]))?,
            Entry::Highest { clock, timestamp } => {
                let clock = self.clocks.get_mut(clock as usize).ok_or_else(|| Error::malformed("no such clock"))?;
                clock.highest = clock.highest.max(timestamp);
                clock.catch_up();
            }
            Entry::Ahead { records } => self.metrics.far_future = self.metrics.far_future.saturating_add(records),
            Entry::Split { position, .. } if position.len() > MAX_POSITION_BYTES => {
                let message = "a split's position is over 1 MiB. Keep in it only what says where to go on";
                return Err(Error::failed(message).at(self.operators[0]));
            }
            Entry::Split { news, records, position } => {
                self.reply.split = Some(Polled { news, records, position: text(position, MAX_POSITION_BYTES) });
            }
            Entry::Reject { record, field, reason } => {
                if record as usize >= self.rejectable || self.reply.rejected.len() >= self.rejectable {
                    return Err(Error::malformed("it rejected a record that it was not given"));
                }
                let field = (!field.is_empty()).then(|| text(field, MAX_REASON_BYTES));
                let reason = text(reason, MAX_REASON_BYTES);
                self.reply.rejected.push(Rejected { record: record as usize, field, reason });
            }
            Entry::State { operator, state, element } => match &mut self.lists {
                Some(lists) if self.operators.contains(&operator) => {
                    lists.add(operator, state, element).map_err(|error| error.at(operator))?;
                }
                _ => return Err(Error::malformed("it reported an operator's state that was not asked for")),
            },
            Entry::Partial { output, partial } => match (&mut self.lists, self.outputs.iter().nth(output)) {
                (Some(lists), Some(to)) if to.combine => lists.add_partial(to.operator, partial)?,
                _ => return Err(Error::malformed("it reported a partial aggregate that was not asked for")),
            },
            Entry::Metric(update) => update.apply_to(&mut self.mailbox.gauges.details.lock().metrics)?,
            Entry::Holding => self.reply.holds_changes = true,
            Entry::Ready => self.reply.broadcast_loaded = true,
        }
        Ok(())
    }
}

fn text(bytes: &[u8], limit: usize) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(limit)]).into_owned()
}

impl Imports for Call<'_> {
    fn emit(&mut self, output: u32, frame: &[u8]) -> ImportResult<()> {
        self.outputs.send(output, &Emitted::parse(frame)?, self.metrics)?;
        // One call may go on emitting for as long as it likes.
        self.mailbox.gauges.publish(self.metrics);
        Ok(())
    }

    fn report(&mut self, frame: &[u8]) -> ImportResult<()> {
        let mut applied = 0_usize;
        report::read(frame, |entry| {
            self.apply(entry)?;
            applied += 1;
            if !applied.is_multiple_of(ENTRIES_A_CHARGE) {
                return Ok(());
            }
            self.mailbox.give_way().and_then(|()| self.state.changed())
        })?;
        Ok(self.state.changed()?)
    }

    fn get(&mut self, cell: u32, state: u8, key: &[u8], now: i64) -> ImportResult<Option<Vec<u8>>> {
        Ok(self.state.get(cell, state, key, now)?)
    }

    fn scan(&mut self, scan: Scan<'_>) -> ImportResult<Vec<u8>> {
        Ok(self.state.scan(scan)?)
    }

    fn more_rows(&mut self) -> ImportResult<Vec<u8>> {
        Ok(self.state.more_rows()?)
    }
}
