//! Values as CSV rows. The first record that has names fixes the columns.

use std::collections::HashMap;

use tidemill_frame::BlobsBuf;
use tidemill_graph::plan::Codec;

use super::{Shape, members, utf8};
use crate::bad_record::{listed, shown};
use crate::decode::mask;

const MAX_NAMES: usize = 1 << 16;

pub struct Csv {
    style: Style,
    wants_header: bool,
    header: Vec<u8>,
    names: Option<Vec<Vec<u8>>>,
    column_of: HashMap<Vec<u8>, usize>,
    names_footprint: usize,
    scratch: Vec<u8>,
    /// Whether the last row needed any.
    had_quotes: bool,
}

struct Style {
    delimiter: u8,
    needs_quotes: Box<[bool; 256]>,
}

impl Csv {
    pub fn new(delimiter: u8, wants_header: bool) -> Self {
        let needs_quotes =
            Box::new(std::array::from_fn(|byte| [delimiter, b'"', b'\n', b'\r'].contains(&(byte as u8))));
        Self {
            style: Style { delimiter, needs_quotes },
            wants_header,
            header: Vec::new(),
            names: None,
            column_of: HashMap::new(),
            names_footprint: 0,
            scratch: Vec::new(),
            had_quotes: false,
        }
    }

    pub fn header(&self) -> &[u8] {
        &self.header
    }

    pub fn footprint(&self) -> usize {
        self.header.capacity() + self.names_footprint + self.scratch.capacity()
    }

    #[inline(always)]
    pub fn write(&mut self, value: &[u8], codec: Codec, to: &mut Vec<u8>) -> Result<(), String> {
        let start = to.len();
        // Most rows need no quotes, and one look at a whole row is quicker than one at each cell.
        let (mut shape, mut count, mut in_order) = self.write_cells(value, codec, to, self.had_quotes)?;
        let has_quotes = self.style.count_special(start, to) != count;
        if has_quotes && !self.had_quotes {
            to.truncate(start);
            (shape, count, in_order) = self.write_cells(value, codec, to, true)?;
        }
        self.had_quotes = has_quotes;
        let names = self.names.as_deref().unwrap_or_default();
        if shape == Shape::Named && !(in_order && count == names.len()) {
            to.truncate(start);
            self.line_up(value, codec, to)?;
        } else if shape == Shape::Unnamed && self.wants_header {
            return Err("it has no field names for the CSV header. Write records, or turn the header off".into());
        }
        end_row(start, to);
        Ok(())
    }

    /// Also returns how many they are, and whether their names are those of the first columns.
    #[inline(never)]
    fn write_cells(
        &mut self,
        value: &[u8],
        codec: Codec,
        to: &mut Vec<u8>,
        quote: bool,
    ) -> Result<(Shape, usize, bool), String> {
        let names = self.names.as_deref().unwrap_or_default();
        let (mut count, mut in_order) = (0, true);
        let shape = members(
            value,
            codec,
            &mut self.scratch,
            #[inline(always)]
            |name, text| {
                in_order = in_order && names.get(count).is_some_and(|expected| expected == name);
                count += 1;
                if quote {
                    self.style.write_cell(text, to);
                } else {
                    to.extend_from_slice(text);
                    to.push(self.style.delimiter);
                }
            },
        )?;
        Ok((shape, count, in_order))
    }

    /// Writes the first record, or one whose names are not the first's in the same order.
    fn line_up(&mut self, value: &[u8], codec: Codec, to: &mut Vec<u8>) -> Result<(), String> {
        let (mut names, mut texts, mut count) = (BlobsBuf::default(), BlobsBuf::default(), 0);
        members(value, codec, &mut self.scratch, |name, text| {
            count += 1;
            if count <= MAX_NAMES {
                names.push(name);
                texts.push(text);
            }
        })?;
        if count > MAX_NAMES {
            return Err(format!("it has more than {MAX_NAMES} fields. Write JSON Lines"));
        }
        names.view().iter().try_for_each(|name| utf8(name).map(drop))?;
        let columns = self.names.get_or_insert_with(|| {
            let columns: Vec<_> = names.view().iter().map(<[u8]>::to_vec).collect();
            self.column_of = columns.iter().cloned().zip(0..).collect();
            self.names_footprint = 2 * (names.data().len() + columns.len() * size_of::<(Vec<u8>, usize)>());
            if self.wants_header {
                columns.iter().for_each(|name| self.style.write_cell(name, &mut self.header));
                end_row(0, &mut self.header);
                self.header.push(b'\n');
            }
            columns
        });
        let mut row = vec![None; columns.len()];
        for (name, text) in names.view().iter().zip(texts.view().iter()) {
            let Some(&column) = self.column_of.get(name) else {
                return Err(format!(
                    "it has the field {}, but the first record fixed the CSV columns as {}. \
                     Give every record the same fields, or write JSON Lines",
                    shown(name),
                    listed(columns)
                ));
            };
            if row[column].replace(text).is_some() {
                return Err(format!("it has the field {} twice. Rename one", shown(name)));
            }
        }
        row.into_iter().for_each(|text| self.style.write_cell(text.unwrap_or_default(), to));
        Ok(())
    }
}

impl Style {
    /// How many delimiters, quotes and line ends there are from `start` on.
    #[inline(always)]
    fn count_special(&self, start: usize, text: &mut Vec<u8>) -> usize {
        let end = text.len();
        text.extend_from_slice(&[u8::MAX; mask::BLOCK - 1]);
        let special = |block| mask::matches(block, [self.delimiter, b'"', b'\n', b'\r']).count_ones() as usize;
        let count = text[start..].as_chunks().0.iter().map(special).sum();
        text.truncate(end);
        count
    }

    #[inline(always)]
    fn needs_quotes(&self, text: &[u8]) -> bool {
        // The compiler makes one comparison of vectors for each of these bytes.
        let in_lane = |lane: &[u8; 16]| {
            let special = |byte| (byte == self.delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r');
            lane.iter().fold(false, |found, &byte| found | special(byte))
        };
        match text.last_chunk() {
            Some(last) => text.as_chunks().0.iter().fold(in_lane(last), |found, lane| found | in_lane(lane)),
            None => text.iter().fold(false, |found, &byte| found | self.needs_quotes[usize::from(byte)]),
        }
    }

    /// Writes a delimiter after it.
    fn write_cell(&self, text: &[u8], to: &mut Vec<u8>) {
        if self.needs_quotes(text) {
            to.push(b'"');
            for piece in text.split_inclusive(|&byte| byte == b'"') {
                to.extend_from_slice(piece);
                to.extend(piece.last().filter(|&&byte| byte == b'"'));
            }
            to.push(b'"');
        } else {
            to.extend_from_slice(text);
        }
        to.push(self.delimiter);
    }
}

/// Takes off the last delimiter. A lone empty cell gets quotes, or readers would skip it as a blank line.
#[inline(always)]
fn end_row(start: usize, to: &mut Vec<u8>) {
    to.truncate(to.len().saturating_sub(1).max(start));
    if to.len() == start {
        to.extend_from_slice(b"\"\"");
    }
}
