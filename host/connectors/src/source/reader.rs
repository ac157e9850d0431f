//! Reads a split's records into batches, for any format whose records end at line ends.

use std::task::Waker;

use tidemill_budget::{Account, Reservation};

use super::position::Position;
use super::window::Window;
use crate::decode::{Columns, Decoded, Decoder, Flaw, Framed, Span, line};
use crate::{BadRecord, Read, Result, SourceBatch, Split, SplitReader};

/// A batch ends once it has taken this much input, or has made this much of it.
const BATCH_BYTES: usize = 240 << 10;
/// How much of an overlong record a dead letter holds.
const EXCERPT_BYTES: usize = 1 << 10;

pub struct Reader<D> {
    decoder: D,
    window: Window,
    /// Where the reader was opened.
    opened: Position,
    /// The number of the line that holds `opened.first_offset`, once an error has needed it.
    first_line: Option<u64>,
    columns: Columns,
    /// The good records of the last batch, which stay in the window until the next.
    places: Vec<Place>,
    memory: Reservation,
    account: Account,
}

#[derive(Clone, Copy)]
struct Place {
    offset: u64,
    length: usize,
    lines: u64,
}

enum Step {
    Moved,
    Bad(Place, Flaw),
    NeedsInput,
}

impl<D: Decoder> Reader<D> {
    pub fn new(decoder: D, window: Window, opened: Position, account: &Account) -> Self {
        Self {
            columns: decoder.schema().columns(),
            decoder,
            window,
            first_line: (opened.first_offset == 0).then_some(1),
            opened,
            places: Vec::new(),
            memory: account.reservation(),
            account: account.clone(),
        }
    }

    fn gather(&mut self, max_records: usize, bad: &mut Vec<BadRecord>) -> Result<Read> {
        self.window.top_up()?;
        let end = self.opened.end.unwrap_or(u64::MAX);
        let enough_input = self.window.offset() + BATCH_BYTES as u64;
        let mut bad_bytes = 0;
        loop {
            if self.window.offset() >= end || self.window.is_finished() {
                self.decoder.finish().map_err(|problem| self.opened.origin.failure(&problem))?;
                return Ok(Read::End);
            }
            let records = self.places.len() + bad.len();
            if records >= max_records
                || self.window.offset() >= enough_input
                || self.columns.size() + bad_bytes >= BATCH_BYTES
            {
                return Ok(Read::More);
            }
            match self.step(max_records - bad.len(), end.min(enough_input), BATCH_BYTES - bad_bytes)? {
                Step::Moved => {}
                Step::Bad(place, flaw) => {
                    let record = self.describe(place, flaw.field(), flaw.into_problem())?;
                    bad_bytes += size_of::<BadRecord>() + record.source.len() + record.error.len() + record.raw.len();
                    bad.push(record);
                }
                Step::NeedsInput if self.places.len() + bad.len() > 0 => return Ok(Read::More),
                Step::NeedsInput if self.window.fill()? => {}
                Step::NeedsInput => return Ok(Read::Pending),
            }
        }
    }

    /// Moves on, but not once the batch has `records` good ones or `bytes` in its columns, or has reached `offset`.
    fn step(&mut self, records: usize, offset: u64, bytes: usize) -> Result<Step> {
        if self.window.mid_line {
            return Ok(if self.window.skip_line() { Step::Moved } else { Step::NeedsInput });
        }
        if !self.decoder.is_ready() {
            let moved = read_preamble(&mut self.decoder, &mut self.window, &self.opened)?;
            return Ok(if moved { Step::Moved } else { Step::NeedsInput });
        }
        while self.places.len() < records
            && self.window.offset() < offset
            && self.columns.size() < bytes
            && !self.window.is_finished()
        {
            if self.decoder.wants_many() && self.take_many(records, offset) {
                continue;
            }
            let (ahead, ended) = self.window.ahead();
            let span = match self.decoder.frame(ahead, ended) {
                Framed::Record(span) if span.length <= self.window.limit => span,
                Framed::Incomplete if !self.window.is_full() => return Ok(Step::NeedsInput),
                Framed::Broken(problem) => return Ok(self.refuse_line(Some(problem))),
                Framed::Record(_) | Framed::Incomplete => return Ok(self.refuse_line(None)),
            };
            let (offset, length, lines) = (self.window.offset(), span.length, self.window.lines);
            let decoded = if self.window.is_utf8(length) {
                self.decoder.decode(self.window.text(offset, length), &mut self.columns)
            } else {
                Err(Flaw::new("the text is not valid UTF-8. Save the file as UTF-8"))
            };
            self.window.advance(span);
            if let Ok(Decoded::Record) = decoded {
                self.places.push(Place { offset, length, lines });
                continue;
            }
            self.decoder.schema().root.truncate(&mut self.columns, self.places.len());
            if let Err(flaw) = decoded {
                return Ok(Step::Bad(Place { offset, length, lines }, flaw));
            }
        }
        Ok(Step::Moved)
    }

    /// Returns whether it has taken any.
    fn take_many(&mut self, records: usize, end: u64) -> bool {
        let (start, before, text) = (self.window.offset(), self.places.len(), self.window.checked());
        let text = &text[..text.len().min(usize::try_from(end - start).unwrap_or(usize::MAX))];
        let (mut offset, mut lines) = (start, self.window.lines);
        self.decoder.decode_many(text, records - before, &mut self.columns, |length| {
            self.places.push(Place { offset, length, lines });
            (offset, lines) = (offset + length as u64 + 1, lines + 1);
        });
        self.decoder.schema().root.truncate(&mut self.columns, self.places.len());
        let next = (offset - start) as usize;
        self.window.advance(Span { length: next, next, lines: lines - self.window.lines });
        next > 0
    }

    /// Gives up on a record whose end cannot be found. Only its first line is lost, and is skipped after the report,
    /// so that a line without end is refused at once.
    #[cold]
    fn refuse_line(&mut self, problem: Option<&str>) -> Step {
        let ((ahead, ended), limit) = (self.window.ahead(), self.window.limit);
        let first_line = line(ahead, ended).map(|span| span.length).filter(|&length| length <= limit);
        let problem = match (first_line, problem) {
            (Some(_), Some(problem)) => problem.to_owned(),
            (Some(_), None) => format!(
                "a quote is not closed within the limit of {limit} bytes for a record. \
                 Close the quote, or raise max-record-bytes"
            ),
            (None, _) => format!("the record is longer than the limit of {limit} bytes. Raise max-record-bytes"),
        };
        let length = first_line.unwrap_or(limit.min(EXCERPT_BYTES));
        self.window.mid_line = true;
        Step::Bad(Place { offset: self.window.offset(), length, lines: self.window.lines }, Flaw::new(problem))
    }

    fn describe(&mut self, place: Place, field: Option<String>, error: String) -> Result<BadRecord> {
        let first_line = match self.first_line {
            Some(line) => line,
            None => *self.first_line.insert(self.count_to_first_line()?),
        };
        let raw = String::from_utf8_lossy(self.window.text(place.offset, place.length)).into_owned();
        Ok(BadRecord {
            source: self.opened.origin.name().into(),
            line: first_line + place.lines,
            field,
            error,
            raw,
            message: None,
        })
    }

    fn count_to_first_line(&self) -> Result<u64> {
        let start = Position::start(self.opened.origin.clone());
        let mut window = Window::open(&self.window.storage, &start, self.window.limit, &self.account, Waker::noop())?;
        let mut line = 1;
        while window.offset() <= self.opened.first_offset && !window.is_finished() {
            line = window.lines + 1;
            if !window.skip_line() {
                window.fill()?;
            }
        }
        Ok(line)
    }
}

/// Passes a row that comes before the records to the decoder. False if that needs more input.
pub fn read_preamble(decoder: &mut impl Decoder, window: &mut Window, position: &Position) -> Result<bool> {
    let (ahead, ended) = window.ahead();
    match decoder.preamble(ahead, ended).map_err(|problem| position.origin.failure(&problem))? {
        Some(span) => window.advance(span),
        None if window.is_full() => {
            return Err(position.origin.failure(&format!(
                "line {}, where the header should be, is longer than the limit of {} bytes or has a quote that is \
                 not closed. Check that the file is CSV, or raise max-record-bytes",
                window.lines + 1,
                window.limit
            )));
        }
        None => return Ok(false),
    }
    Ok(true)
}

impl<D: Decoder> SplitReader for Reader<D> {
    fn read(&mut self, max_records: usize, batch: &mut SourceBatch) -> Result<Read> {
        self.places.clear();
        batch.bad.clear();
        let read = self.gather(max_records, &mut batch.bad)?;
        batch.records = self.places.len();
        self.columns.take_frame(&mut batch.typed, 2 * BATCH_BYTES);
        let places = self.places.capacity() * size_of::<Place>();
        self.memory.resize(self.columns.footprint() + self.decoder.footprint() + places + batch.typed.len())?;
        Ok(read)
    }

    fn reject(&mut self, index: usize, field: Option<String>, error: String) -> Result<Option<BadRecord>> {
        self.places.get(index).copied().map(|place| self.describe(place, field, error)).transpose()
    }

    fn remaining(&self) -> Split {
        let mut position = self.opened.clone();
        position.offset = self.window.offset();
        position.mid_line = self.window.mid_line;
        position.lines = self.window.lines;
        position.header = self.decoder.header();
        position.split(if self.window.is_finished() { u64::MAX } else { self.window.stored_bytes() })
    }

    fn seeks(&self) -> bool {
        self.window.seeks()
    }
}
