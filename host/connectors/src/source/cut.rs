//! Cuts a large file into ranges that together give what one reader would.
//!
//! A range holds the records that start in it. Its reader enters one byte early and skips to the next line, so a cut
//! may fall anywhere except inside a CSV record of several lines.

use std::task::Waker;

use memchr::{memchr, memrchr2};
use tidemill_budget::Budget;

use super::position::{Origin, Position};
use super::reader::read_preamble;
use super::window::Window;
use super::{FileSource, input};
use crate::Result;
use crate::decode::{Csv, Decoder, Format, Framed, Span};
use crate::store::{self, InputFile};

/// Less than this is not worth a reader of its own. The crate's tests cut everywhere.
const LEAST_RANGE_BYTES: u64 = if cfg!(test) { 1 } else { 1 << 20 };

/// `share` is how many bytes each reader should get.
pub fn file(source: &FileSource, file: &InputFile, share: u64) -> Result<Vec<Position>> {
    let (size, unreadable) = (file.size, |error| store::unreadable(&file.path, &error));
    let ranges = size.div_ceil(share.max(1)).min(size / LEAST_RANGE_BYTES);
    let whole = Position::start(Origin::File(file.clone()));
    if ranges < 2 || input::start_of_plain_text(&source.storage, file).map_err(unreadable)?.is_none() {
        return Ok(vec![whole]);
    }
    // The last bytes are left alone because the text may be shorter than the file by a byte order mark.
    let mut cuts: Vec<u64> = (1..ranges).map(|range| size / ranges * range).filter(|cut| cut + 3 < size).collect();
    let mut header = None;
    if let Format::Csv(options) = &source.format {
        let mut csv = Csv::new(options.clone(), None).map_err(|error| whole.origin.failure(&error))?;
        // No slot is at hand, and the window is bounded by the limit on a record.
        let memory = Budget::new(usize::MAX).account("cutting a file");
        let mut window = Window::open(&source.storage, &whole, source.limit, &memory, Waker::noop())?;
        while !csv.is_ready() {
            if window.is_finished() {
                return Ok(vec![whole]);
            }
            if !read_preamble(&mut csv, &mut window, &whole)? {
                window.fill()?;
            }
        }
        for cut in &mut cuts {
            *cut = next_safe_cut(&mut csv, &mut window, *cut)?;
        }
        cuts.dedup();
        header = csv.header();
    }

    let mut positions = vec![whole.clone()];
    for cut in cuts {
        positions.last_mut().expect("there is a first range").end = Some(cut);
        let mut range = whole.clone();
        (range.offset, range.first_offset, range.mid_line, range.header) = (cut - 1, cut - 1, true, header.clone());
        positions.push(range);
    }
    Ok(positions)
}

/// The start of the first record at or after `wanted`. It follows the reader's rules, but only where there are quotes.
fn next_safe_cut(csv: &mut Csv, window: &mut Window, wanted: u64) -> Result<u64> {
    while (window.offset() < wanted || window.mid_line) && !window.is_finished() {
        if window.mid_line {
            if !window.skip_line() {
                window.fill()?;
            }
            continue;
        }
        let (ahead, ended) = window.ahead();
        let near = &ahead[..ahead.len().min(usize::try_from(wanted - window.offset()).unwrap_or(usize::MAX))];
        let unquoted = &near[..memchr(b'"', near).unwrap_or(near.len())];
        // The last byte is left out because it may be the first half of a CRLF.
        if let Some(line_end) = memrchr2(b'\n', b'\r', &unquoted[..unquoted.len().saturating_sub(1)]) {
            let next = line_end + if unquoted[line_end..].starts_with(b"\r\n") { 2 } else { 1 };
            window.advance(Span { length: line_end, next, lines: 0 });
            continue;
        }
        match csv.frame(ahead, ended) {
            Framed::Record(span) if span.length <= window.limit => window.advance(span),
            Framed::Incomplete if !window.is_full() => _ = window.fill()?,
            _ => window.mid_line = true,
        }
    }
    Ok(window.offset())
}
