//! Finds the end of a CSV row and its cells.
//!
//! Unlike a lenient parser it notices a quote that was left open, which would otherwise swallow the rows after it.

use memchr::{memchr, memchr2_iter, memchr3};

use super::mask::{BLOCK, matches};
use crate::decode::{Framed, Span, line, line_ending_at};

/// Bounds what a row of nothing but delimiters costs.
const MAX_CELLS: usize = 1 << 16;
const TOO_MANY: &str = "the row has more than 65536 fields. Check the delimiter and the line ends";
const UNCLOSED: &str = "a quote is not closed. Close it, and write a quote inside a quoted field as \"\"";
const AFTER_QUOTE: &str = "text follows a closing quote. Write a quote inside a quoted field as \"\"";

/// The cells of the row that was last split.
#[derive(Default)]
pub struct Cells {
    /// Each cell starts one byte after the end of the one before.
    ends: Vec<u32>,
    /// The cells without their quotes and padding, if the row is copied.
    unquoted: Vec<u8>,
    is_copied: bool,
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    text: &'a [u8],
    ends: &'a [u32],
}

impl Cells {
    /// With `trim`, spaces round a cell that has no quotes are dropped.
    #[inline(always)]
    pub fn split(&mut self, text: &[u8], ended: bool, delimiter: u8, trim: bool) -> Framed {
        let plain = if trim { None } else { self.split_plain(text, delimiter) };
        self.is_copied = plain.is_none();
        match plain {
            Some(length) => line_ending_at(text, length, ended).map_or(Framed::Incomplete, Framed::Record),
            None => self.split_any(text, ended, delimiter, trim).unwrap_or(Framed::Incomplete),
        }
    }

    /// The length of a row without quotes. It declines any other, and one that ends within a block of the text's end.
    #[inline(always)]
    fn split_plain(&mut self, text: &[u8], delimiter: u8) -> Option<usize> {
        self.ends.clear();
        let mut start = 0;
        while self.ends.len() < MAX_CELLS - BLOCK {
            let block = text[start..].first_chunk()?;
            let stops = matches(block, [b'\n', b'\r', b'"']);
            let up_to_first_stop = stops ^ stops.wrapping_sub(1);
            let mut ends = (matches(block, [delimiter]) | stops) & up_to_first_stop;
            while ends != 0 {
                self.ends.push(start as u32 + ends.trailing_zeros());
                ends &= ends - 1;
            }
            if stops != 0 {
                let length = start + stops.trailing_zeros() as usize;
                return (text[length] != b'"').then_some(length);
            }
            start += BLOCK;
        }
        None
    }

    /// `None` if the row is incomplete.
    fn split_any(&mut self, text: &[u8], ended: bool, delimiter: u8, trim: bool) -> Option<Framed> {
        let first_line = line(text, ended)?;
        let after_spaces = |at: usize| at + text[at..].iter().take_while(|&&it| it == b' ' && it != delimiter).count();
        let ends_cell = |byte: u8| byte == delimiter || byte == b'\n' || byte == b'\r';
        self.ends.clear();
        self.unquoted.clear();
        let mut at = 0;
        loop {
            let start = after_spaces(at);
            if text.get(start) == Some(&b'"') {
                let Some(end) = self.unquote(text, start + 1) else {
                    return ended.then_some(Framed::Broken(UNCLOSED));
                };
                at = after_spaces(end);
                if text.get(at).is_some_and(|&byte| !ends_cell(byte)) {
                    // On a later line, that quote more likely opened a cell of its own.
                    return Some(Framed::Broken(if at > first_line.length { UNCLOSED } else { AFTER_QUOTE }));
                }
            } else {
                let end = memchr3(delimiter, b'\n', b'\r', &text[at..]).map_or(text.len(), |length| at + length);
                self.unquoted.extend_from_slice(if trim { text[at..end].trim_ascii() } else { &text[at..end] });
                at = end;
            }
            self.ends.push(self.unquoted.len() as u32);
            self.unquoted.push(delimiter);
            if text.get(at) != Some(&delimiter) {
                break;
            }
            if self.ends.len() == MAX_CELLS {
                return Some(Framed::Broken(TOO_MANY));
            }
            at += 1;
        }
        let span = line_ending_at(text, at, ended)?;
        let inner = &text[first_line.length..at];
        let line_ends = memchr2_iter(b'\n', b'\r', inner).filter(|&at| !inner[at..].starts_with(b"\r\n"));
        Some(Framed::Record(Span { lines: span.lines + line_ends.count() as u64, ..span }))
    }

    /// Copies a quoted cell's contents, which start at `at`. Returns the place after its closing quote.
    fn unquote(&mut self, text: &[u8], mut at: usize) -> Option<usize> {
        loop {
            let quote = at + memchr(b'"', &text[at..])?;
            self.unquoted.extend_from_slice(&text[at..quote]);
            if text.get(quote + 1) != Some(&b'"') {
                return Some(quote + 1);
            }
            self.unquoted.push(b'"');
            at = quote + 2;
        }
    }

    /// `text` starts as it did when it was split.
    #[inline(always)]
    pub fn row<'a>(&'a self, text: &'a [u8]) -> Row<'a> {
        Row { text: if self.is_copied { &self.unquoted } else { text }, ends: &self.ends }
    }

    pub fn footprint(&self) -> usize {
        self.ends.capacity() * size_of::<u32>() + self.unquoted.capacity()
    }
}

impl<'a> Row<'a> {
    /// At least one.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline(always)]
    pub fn cell(&self, index: usize) -> &'a [u8] {
        let start = if index == 0 { 0 } else { self.ends[index - 1] + 1 };
        &self.text[start as usize..self.ends[index] as usize]
    }

    pub fn cells(self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.len()).map(move |index| self.cell(index))
    }

    #[inline(always)]
    pub fn is_blank(&self) -> bool {
        self.cell(0).first().is_none_or(|&byte| byte <= b' ') && self.filled_len() == 0
    }

    /// The number of cells, not counting blank ones at the end.
    pub fn filled_len(&self) -> usize {
        (0..self.len()).rfind(|&index| !self.cell(index).iter().all(u8::is_ascii_whitespace)).map_or(0, |last| last + 1)
    }
}
