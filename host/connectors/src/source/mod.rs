//! Files, pipes and standard input as a [`Source`].

mod cut;
mod input;
mod pipe;
mod position;
mod reader;
mod window;

use std::task::Waker;

use tidemill_budget::Account;
use tidemill_graph::plan::{self, SourceConnector};

use self::position::{Origin, Position};
use self::reader::Reader;
use self::window::Window;
use crate::decode::{Csv, Decoder, Format, JsonLines, Text};
use crate::{Error, Result, Source, Split, SplitReader, store};

const DEFAULT_RECORD_LIMIT: u64 = 1 << 20;
const GREATEST_RECORD_LIMIT: u64 = 16 << 20;

/// Touches no file. Refuses a format that cannot give the source's type.
pub fn source(spec: &plan::Source) -> Result<Box<dyn Source>> {
    let limit = spec.max_record_bytes.unwrap_or(DEFAULT_RECORD_LIMIT);
    if !(1..=GREATEST_RECORD_LIMIT).contains(&limit) {
        return Err(Error::Failed(format!(
            "max-record-bytes is {limit}, but must be from 1 to {GREATEST_RECORD_LIMIT} (16 MiB)"
        )));
    }
    let format = Format::new(&spec.format, &spec.record).map_err(Error::Failed)?;
    Ok(Box::new(LineSource { connector: spec.connector.clone(), format, limit: limit as usize }))
}

struct LineSource {
    connector: SourceConnector,
    format: Format,
    limit: usize,
}

impl Source for LineSource {
    fn splits(&self, readers: u32) -> Result<Vec<Split>> {
        let SourceConnector::Files { path } = &self.connector else {
            return Ok(vec![Position::start(Origin::Stdin).unread()]);
        };
        let entries = store::list(path)?;
        let share = entries.iter().filter_map(|entry| entry.size).sum::<u64>().div_ceil(readers.max(1).into());
        let mut splits = Vec::new();
        for store::Entry { path, size } in entries {
            match size {
                Some(size) => splits.extend(cut::file(self, path, size, share)?.iter().map(Position::unread)),
                None => splits.push(Position::start(Origin::Pipe { path }).unread()),
            }
        }
        Ok(splits)
    }

    fn open(&self, position: &str, memory: &Account, waker: &Waker) -> Result<Box<dyn SplitReader>> {
        let position = Position::parse(position)?;
        let header = position.header.clone();
        match &self.format {
            Format::Csv(options) => {
                let csv = Csv::new(options.clone(), header).map_err(|error| position.origin.failure(&error))?;
                self.reader(csv, position, memory, waker)
            }
            Format::JsonLines(schema) => self.reader(JsonLines(schema.clone()), position, memory, waker),
            Format::Text(schema) => self.reader(Text(schema.clone()), position, memory, waker),
        }
    }
}

impl LineSource {
    fn reader(
        &self,
        decoder: impl Decoder + 'static,
        position: Position,
        memory: &Account,
        waker: &Waker,
    ) -> Result<Box<dyn SplitReader>> {
        let window = Window::open(&position, self.limit, memory, waker)?;
        Ok(Box::new(Reader::new(decoder, window, position, memory)))
    }
}
