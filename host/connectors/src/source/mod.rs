//! Files, objects, pipes and standard input as a [`Source`].

mod cut;
mod input;
mod missing;
mod pipe;
mod position;
mod reader;
mod watch;
mod window;

use std::io::Write;
use std::num::NonZeroU32;
use std::task::Waker;
use std::time::Duration;

use tidemill_budget::Account;
use tidemill_graph::plan::{self, SourceConnector};
use tidemill_storage::Storage;

pub(crate) use self::position::{Origin, Position};
use self::reader::Reader;
use self::window::Window;
use crate::decode::{Csv, Decoder, Format, JsonLines, Text};
use crate::store::{self, IfNone, InputFile};
use crate::{Error, Result, Source, Split, SplitReader, parquet};

const DEFAULT_RECORD_LIMIT: u64 = 1 << 20;
const GREATEST_RECORD_LIMIT: u64 = 16 << 20;

/// Touches no file. Refuses a format that cannot give the source's type. The source's methods block.
pub fn source(spec: &plan::Source, storage: &Storage) -> Result<Box<dyn Source>> {
    let limit = spec.max_record_bytes.unwrap_or(DEFAULT_RECORD_LIMIT);
    if !(1..=GREATEST_RECORD_LIMIT).contains(&limit) {
        return Err(Error::Failed(format!(
            "max-record-bytes is {limit}, but must be from 1 to {GREATEST_RECORD_LIMIT} (16 MiB)"
        )));
    }
    if let SourceConnector::Kafka(topics) = &spec.connector {
        return crate::kafka::source(spec, topics, limit as usize, storage);
    }
    let format = Format::new(&spec.format, &spec.record).map_err(Error::Failed)?;
    if matches!((&format, &spec.connector), (Format::Parquet(_), SourceConnector::Stdin {})) {
        return Err(Origin::Stdin.failure(parquet::NO_PIPE));
    }
    let (connector, storage) = (spec.connector.clone(), storage.clone());
    Ok(Box::new(FileSource { connector, storage, format, limit: limit as usize }))
}

struct FileSource {
    connector: SourceConnector,
    storage: Storage,
    format: Format,
    limit: usize,
}

impl Source for FileSource {
    fn splits(&self, readers: u32) -> Result<Vec<Split>> {
        let SourceConnector::Files { path, watch_interval, .. } = &self.connector else {
            return Ok(vec![Position::start(Origin::Stdin).unread()]);
        };
        if watch_interval.is_some() {
            return watch::splits(&self.storage, path, NonZeroU32::new(readers).unwrap_or(NonZeroU32::MIN));
        }
        let entries = store::list(&self.storage, path, IfNone::Fail)?;
        let share = entries.iter().filter_map(|entry| entry.size).sum::<u64>().div_ceil(readers.max(1).into());
        let mut splits = Vec::new();
        for entry in entries {
            if entry.size.is_none() {
                splits.push(Position::start(Origin::Pipe { path: entry.location }).unread());
            } else if let Some(file) = InputFile::new(&entry)? {
                match self.format {
                    Format::Parquet(_) => splits.extend(parquet::Input::cut(&self.storage, &file, share)?),
                    _ => splits.extend(cut::file(self, &file, share)?.iter().map(Position::unread)),
                }
            }
        }
        Ok(splits)
    }

    fn open(&self, position: &str, memory: &Account, waker: &Waker) -> Result<Box<dyn SplitReader>> {
        if watch::is_watcher(position) {
            return watch::open(&self.storage, position, self.interval(), memory);
        }
        let position: Position = position::parse(position)?;
        match (&position.origin, &self.connector) {
            (Origin::File(file), SourceConnector::Files { skip_missing_files: true, .. }) => {
                missing::skip_if_lost(&self.storage, file, position.unread(), self.read(&position, memory, waker))
            }
            (Origin::Pipe { .. } | Origin::Stdin, _) if position.offset > 0 => {
                warn(&format!(
                    "{} cannot go back to the checkpoint, {} bytes in. All that arrives now is read as new input",
                    position.origin.name(),
                    position.offset
                ));
                self.read(&Position::start(position.origin), memory, waker)
            }
            _ => self.read(&position, memory, waker),
        }
    }

    fn watch_interval(&self, position: &str) -> Option<Duration> {
        self.interval().filter(|_| watch::is_watcher(position))
    }
}

impl FileSource {
    fn interval(&self) -> Option<Duration> {
        let SourceConnector::Files { watch_interval, .. } = self.connector else { return None };
        watch_interval.map(|millis| Duration::from_millis(millis.unsigned_abs()))
    }

    fn read(&self, position: &Position, memory: &Account, waker: &Waker) -> Result<Box<dyn SplitReader>> {
        match &self.format {
            Format::Csv(options) => {
                let csv = Csv::new(options.clone(), position.header.clone());
                self.reader(csv.map_err(|error| position.origin.failure(&error))?, position, memory, waker)
            }
            Format::JsonLines(schema) => self.reader(JsonLines::new(schema.clone()), position, memory, waker),
            Format::Parquet(input) => input.open(&self.storage, position, self.limit, memory),
            Format::Text(schema) => self.reader(Text(schema.clone()), position, memory, waker),
        }
    }

    fn reader(
        &self,
        decoder: impl Decoder + 'static,
        position: &Position,
        memory: &Account,
        waker: &Waker,
    ) -> Result<Box<dyn SplitReader>> {
        let window = Window::open(&self.storage, position, self.limit, memory, waker)?;
        Ok(Box::new(Reader::new(decoder, window, position.clone(), memory)))
    }
}

pub(crate) fn warn(message: &str) {
    // A closed standard error is no reason to fail the job.
    _ = writeln!(std::io::stderr(), "warning: {message}");
}
