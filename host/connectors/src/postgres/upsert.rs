//! The upsert sink. It has no state: all that came before a barrier is committed before the task answers it.

use std::ops::Range;
use std::time::Duration;

use tidemill_budget::{Reservation, cpu};
use tidemill_frame::{Blobs, BlobsBuf, Column};
use tidemill_graph::plan::{self, OnBadRecord, Type, Upsert};
use tidemill_storage::Storage;

use super::parameters::Parameter;
use super::rows::{self, Destination};
use super::table::Table;
use crate::bad_record::shown;
use crate::encode::ValueReader;
use crate::failure::{Fault, Patience};
use crate::reactor::Reactor;
use crate::{Cancelled, Confirm, Error, Result, SinkTask, SinkWriter};

const DEFAULT_BATCH_ROWS: u32 = 1_000;
const DEFAULT_TIMEOUT_MILLIS: i64 = 30_000;
const BATCH_BYTES: usize = 1 << 20;
/// A batch is also held as a parameter, and as the message that carries it.
const COPIES_IN_FLIGHT: usize = 2;
const CANCEL_CHECK: Duration = Duration::from_millis(50);

pub(crate) struct UpsertWriter {
    table: Table,
    reader: ValueReader,
    destinations: Vec<Destination>,
    patience: Patience,
    skips_bad_records: bool,
    skipped: u64,
    batch_rows: usize,
    /// The JSON of each row that has yet to be committed.
    rows: BlobsBuf,
    memory: Reservation,
    cancelled: Cancelled,
    confirm: Confirm,
    reactor: Reactor,
}

fn table(spec: &Upsert, sink: &plan::Sink, storage: &Storage) -> Result<(Table, Patience)> {
    let Some(Type::Record(fields)) = &sink.record else {
        return Err(Error::Failed("a table takes records with named fields".into()));
    };
    let patience = Patience::new(spec.timeout.unwrap_or(DEFAULT_TIMEOUT_MILLIS), spec.retry);
    Ok((Table::new(spec, fields.clone(), storage, patience.timeout)?, patience))
}

pub(crate) fn check_upsert(spec: &Upsert, sink: &plan::Sink, storage: &Storage) -> Result<()> {
    let (table, _) = table(spec, sink, storage)?;
    Reactor::start("check")?.block_on(Patience::AT_SUBMIT.persist(table.server_name(), || table.check()))?;
    Ok(())
}

/// Blocks until `work` is done or the task is cancelled.
fn await_work<T>(reactor: &Reactor, cancelled: &Cancelled, work: impl Future<Output = T>) -> Result<T> {
    let cancellation = async {
        while !cancelled() {
            tokio::time::sleep(CANCEL_CHECK).await;
        }
    };
    let either = async {
        tokio::select! {
            outcome = work => Ok(outcome),
            () = cancellation => Err(Error::Cancelled),
        }
    };
    cpu::away(|| reactor.block_on(either))
}

impl UpsertWriter {
    pub(crate) fn open(spec: &Upsert, sink: &plan::Sink, task: &SinkTask<'_>) -> Result<Self> {
        let ((table, patience), reactor) = (table(spec, sink, task.storage)?, Reactor::start("postgres")?);
        let checked = patience.persist(table.server_name(), || table.check());
        Ok(Self {
            destinations: await_work(&reactor, &task.cancelled, checked)??,
            reader: ValueReader::new(Type::Record(table.fields.clone()), sink.codec),
            table,
            patience,
            skips_bad_records: spec.on_bad_record == OnBadRecord::Skip,
            skipped: 0,
            batch_rows: spec.batch_rows.unwrap_or(DEFAULT_BATCH_ROWS) as usize,
            rows: BlobsBuf::default(),
            memory: task.memory.reservation(),
            cancelled: task.cancelled.clone(),
            confirm: task.confirm.clone(),
            reactor,
        })
    }

    fn persist<T, F: Future<Output = std::result::Result<T, Fault>>>(
        &self,
        attempt: impl FnMut() -> F,
    ) -> Result<std::result::Result<T, Fault>> {
        await_work(&self.reactor, &self.cancelled, self.patience.persist(self.table.server_name(), attempt))
    }

    fn refuse(&self, problem: impl std::fmt::Display) -> Error {
        let table = &self.table.name;
        Error::Failed(format!(
            "cannot write a record to {table}: {problem}. Mend it, or have the sink skip bad records"
        ))
    }

    /// The server refuses a whole batch for one row, which is then found by halving.
    fn commit_rows(&mut self, range: Range<usize>) -> Result<()> {
        let rows: Vec<_> = range.clone().map(|row| String::from_utf8_lossy(self.rows.view().at(row))).collect();
        let batch = Parameter(Some(format!("[{}]", rows.join(","))));
        let failure = match self.persist(|| self.table.write(&batch, &self.confirm))? {
            Err(Fault::Lasting(failure)) if failure.code.as_deref().is_some_and(is_about_data) => failure,
            outcome => return Ok(outcome?),
        };
        drop(batch);
        if range.len() > 1 {
            let middle = range.start.midpoint(range.end);
            return self.commit_rows(range.start..middle).and_then(|()| self.commit_rows(middle..range.end));
        }
        if self.skips_bad_records {
            self.skipped += 1;
            return Ok(());
        }
        let culprit = self.persist(|| self.table.culprit(self.rows.view().at(range.start)))?;
        Err(match culprit.ok().flatten() {
            Some(field) => self.refuse(format_args!("field {}: {}", shown(field), failure.message)),
            None => self.refuse(failure.message),
        })
    }
}

/// A value that a column does not take, a broken constraint, or a row too large for an index.
fn is_about_data(sqlstate: &str) -> bool {
    ["22", "23", "54"].iter().any(|class| sqlstate.starts_with(class))
}

impl SinkWriter for UpsertWriter {
    fn write(&mut self, values: Blobs<'_>, _timestamps: Column<'_, i64>) -> Result<()> {
        for value in values.iter() {
            let (before, mut written) = (self.rows.len(), Ok(()));
            self.rows.push_with(|json| {
                let record = self.reader.read(value);
                written = record.and_then(|it| rows::write(&it, &self.table.fields, &self.destinations, json));
            });
            if let Err(flaw) = written {
                self.rows.truncate(before);
                if !self.skips_bad_records {
                    return Err(self.refuse(flaw));
                }
                self.skipped += 1;
            }
            if self.rows.len() >= self.batch_rows || self.rows.data().len() >= BATCH_BYTES {
                self.flush()?;
            }
        }
        Ok(self.memory.resize(self.rows.footprint())?)
    }

    fn flush(&mut self) -> Result<()> {
        if !self.rows.is_empty() {
            self.memory.resize(self.rows.footprint() + COPIES_IN_FLIGHT * self.rows.data().len())?;
            self.commit_rows(0..self.rows.len())?;
            self.rows = BlobsBuf::default();
        }
        Ok(self.memory.resize(0)?)
    }

    fn prepare(&mut self) -> Result<Vec<String>> {
        self.flush().map(|()| Vec::new())
    }

    fn commit(&mut self, _prepared: &str) -> Result<()> {
        Ok(())
    }

    fn abort(&mut self, _prepared: &str) -> Result<()> {
        Ok(())
    }

    fn take_skipped(&mut self) -> u64 {
        std::mem::take(&mut self.skipped)
    }
}
