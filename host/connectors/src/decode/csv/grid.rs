//! Finds the cells of many plain rows at once, so that each column can then be read in a loop of its own.
//!
//! A row at a time, most of the work is mispredicted branches. This takes only rows that have the header's width, no
//! quotes and no carriage return, and leaves any other to be read alone.

use std::ops::Range;

use super::mask::{self, BLOCK};

/// Of the text that is taken at once. With its ends, it fits the fastest cache.
pub const MAX_BYTES: usize = 16 << 10;
/// A cell may be read this far past its start, whatever its length.
pub const OVERHANG: usize = 16;
/// For each byte, the places of the bits that are set in it.
static PLACES: [[u16; 8]; 256] = {
    let (mut places, mut byte) = ([[0; 8]; 256], 0);
    while byte < places.len() {
        let (mut left, mut count) = (byte, 0);
        while left != 0 {
            places[byte][count] = left.trailing_zeros() as u16;
            (left, count) = (left & (left - 1), count + 1);
        }
        byte += 1;
    }
    places
};

#[derive(Default)]
pub struct Ends(Vec<u16>);

#[derive(Clone, Copy)]
pub struct Grid<'a> {
    pub text: &'a [u8],
    /// The place of the delimiter or line end before each cell, and after the last.
    ends: &'a [u16],
    width: usize,
}

impl Ends {
    /// Of the rows that `text` starts with, at most `max_rows`.
    pub fn find<'a>(&'a mut self, text: &'a [u8], delimiter: u8, width: usize, max_rows: usize) -> Grid<'a> {
        let scanned = &text[..text.len().saturating_sub(OVERHANG).min(MAX_BYTES)];
        self.0.resize(self.0.len().max(1 + scanned.len() + 8), u16::MAX);
        let (cells, lines) = scan(scanned, delimiter, max_rows, &mut self.0[1..]);

        let ends_line = |cell: usize| text[usize::from(self.0[1 + cell])] == b'\n';
        let rows = match lines == cells / width && (1..=lines).all(|row| ends_line(row * width - 1)) {
            true => lines,
            false => (0..cells).take_while(|&cell| ends_line(cell) == (cell + 1).is_multiple_of(width)).count() / width,
        };
        Grid { text, ends: &self.0, width }.first(rows.min(max_rows))
    }

    pub fn footprint(&self) -> usize {
        self.0.capacity() * size_of::<u16>()
    }
}

impl Grid<'_> {
    pub fn rows(self) -> usize {
        self.ends.len().saturating_sub(1) / self.width
    }

    pub fn first(self, rows: usize) -> Self {
        Self { ends: &self.ends[..=rows * self.width], ..self }
    }

    /// Where one column's cells lie in the text.
    #[inline(always)]
    pub fn column(self, column: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
        self.spans(column, 1)
    }

    /// Without their line ends.
    #[inline(always)]
    pub fn lines(self) -> impl ExactSizeIterator<Item = Range<usize>> {
        self.spans(0, self.width)
    }

    #[inline(always)]
    fn spans(self, first: usize, cells: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
        (0..self.rows()).map(move |row| {
            let cell = row * self.width + first;
            usize::from(self.ends[cell].wrapping_add(1))..usize::from(self.ends[cell + cells])
        })
    }
}

/// Notes where cells end, up to the first quote or carriage return. Returns how many do, and how many of those end a line.
#[allow(unsafe_code)]
fn scan(text: &[u8], delimiter: u8, max_lines: usize, ends: &mut [u16]) -> (usize, usize) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("popcnt") {
        #[target_feature(enable = "avx2,bmi1,popcnt")]
        fn wide(text: &[u8], delimiter: u8, max_lines: usize, ends: &mut [u16]) -> (usize, usize) {
            scan_by(text, max_lines, ends, |block| {
                [
                    mask::wide_matches(block, [delimiter]),
                    mask::wide_matches(block, *b"\n"),
                    mask::wide_matches(block, *b"\"\r"),
                ]
            })
        }
        // SAFETY: the processor has those features.
        return unsafe { wide(text, delimiter, max_lines, ends) };
    }
    scan_by(text, max_lines, ends, |block| {
        [mask::matches(block, [delimiter]), mask::matches(block, *b"\n"), mask::matches(block, *b"\"\r")]
    })
}

#[inline(always)]
fn scan_by(
    text: &[u8],
    max_lines: usize,
    ends: &mut [u16],
    masks: impl Fn(&[u8; BLOCK]) -> [u64; 3],
) -> (usize, usize) {
    let (mut cells, mut lines) = (0, 0);
    for (index, block) in text.as_chunks().0.iter().enumerate() {
        let [delimiters, line_ends, stops] = masks(block);
        let before_stop = stops.wrapping_sub(1) & !stops;
        let (room, mut count) = (&mut ends[cells..][..BLOCK + 8], 0);
        // All eight places are written, and the next byte's overwrite those that are not needed. That takes no branch.
        for (found, first) in ((delimiters | line_ends) & before_stop).to_le_bytes().into_iter().zip((0..).step_by(8)) {
            let places = PLACES[usize::from(found)].map(|place| place + (index * BLOCK + first) as u16);
            room[count % BLOCK..][..8].copy_from_slice(&places);
            count += found.count_ones() as usize;
        }
        cells += count;
        lines += (line_ends & before_stop).count_ones() as usize;
        if stops != 0 || lines >= max_lines {
            break;
        }
    }
    (cells, lines)
}
