//! Reads one column of a grid into a field. Where all its cells are of the usual kind, that takes almost no branch.

use std::ops::Range;

use super::grid::{Grid, OVERHANG};
use crate::decode::scalar::digits_as_number;
use crate::decode::schema::{Field, Kind, Node};
use crate::decode::{Columns, time};

/// With more, one comparison after another is quicker than all at once.
const MAX_NAMES: usize = 8;

/// Returns how many rows it has added, which are those before the first bad one. It may add a part of that too.
pub fn push(field: &Field, grid: Grid<'_>, column: usize, columns: &mut Columns) -> usize {
    if push_usual(field, grid, column, columns) {
        return grid.rows();
    }
    grid.column(column).take_while(|cell| field.push_text(&grid.text[cell.clone()], columns).is_ok()).count()
}

/// Adds all the cells, or none.
fn push_usual(field: &Field, grid: Grid<'_>, column: usize, columns: &mut Columns) -> bool {
    let (optional, node) = match &field.value.kind {
        Kind::Optional(inner) => (Some(field.value.column), &**inner),
        _ => (None, &field.value),
    };
    let (text, cells, may_be_empty) = (grid.text, || grid.column(column), !field.is_required());
    let is_usual = match &node.kind {
        Kind::Int(range) => {
            let allowed = range.least.max(i64::MIN.into()) as i64..=range.greatest.min(i64::MAX.into()) as i64;
            push_numbers(node, cells(), may_be_empty, columns, |cell| {
                let (number, is_one) = integer(text, cell);
                (number, is_one & (*allowed.start() <= number) & (number <= *allowed.end()))
            })
        }
        Kind::Timestamp => push_numbers(node, cells(), may_be_empty, columns, |cell| {
            let micros = match cell.len() {
                ..=OVERHANG => Some(integer(text, cell)).filter(|it| it.1).and_then(|it| time::usual_millis(it.0)),
                _ => time::usual_timestamp(&text[cell]),
            };
            (micros.unwrap_or(0), micros.is_some())
        }),
        Kind::String => push_strings(node, text, cells(), columns),
        Kind::Enum(names) => {
            are_among(names, text, cells(), may_be_empty) && push_strings(node, text, cells(), columns)
        }
        _ => false,
    };
    for flags in field.given.into_iter().chain(optional).filter(|_| is_usual) {
        columns.extend(flags, |flags| flags.extend(cells().map(|cell| u8::from(cell.start != cell.end))));
    }
    is_usual
}

/// `read` also says whether the cell is such a number. For an empty one it gives 0.
#[inline(always)]
fn push_numbers(
    node: &Node,
    cells: impl ExactSizeIterator<Item = Range<usize>>,
    may_be_empty: bool,
    columns: &mut Columns,
    read: impl Fn(Range<usize>) -> (i64, bool),
) -> bool {
    columns.extend(node.column, |numbers| {
        let (start, mut all_are) = (numbers.len(), true);
        numbers.resize(start + 8 * cells.len(), 0);
        for (place, cell) in numbers[start..].as_chunks_mut().0.iter_mut().zip(cells) {
            let is_absent = may_be_empty & (cell.start == cell.end);
            let (number, is_one) = read(cell);
            *place = number.to_le_bytes();
            all_are &= is_one | is_absent;
        }
        if !all_are {
            numbers.truncate(start);
        }
        all_are
    })
}

/// Up to sixteen digits, with or without a minus. Also says whether the cell is that.
#[inline(always)]
fn integer(text: &[u8], cell: Range<usize>) -> (i64, bool) {
    let negative = (text[cell.start] == b'-') & (cell.start != cell.end);
    let start = cell.start + usize::from(negative);
    let (length, words) = (cell.end - start, &text[start..][..OVERHANG]);
    let word = |at: usize| u64::from_le_bytes(words[at..][..8].try_into().expect("it has eight bytes"));
    let (magnitude, are_digits) = match length {
        ..=8 => digits_as_number(word(0), length),
        9..=OVERHANG => {
            let (high, low) = (digits_as_number(word(0), length - 8), digits_as_number(word(length - 8), 8));
            (high.0.wrapping_mul(100_000_000).wrapping_add(low.0), high.1 & low.1)
        }
        _ => (0, false),
    };
    (if negative { magnitude.wrapping_neg() } else { magnitude }, are_digits & (length > 0))
}

#[inline(always)]
fn start_of(text: &[u8], cell: &Range<usize>) -> [u8; OVERHANG] {
    *text[cell.start..].first_chunk().expect("the grid ends before the text does")
}

fn are_among(names: &[String], text: &[u8], cells: impl Iterator<Item = Range<usize>>, may_be_empty: bool) -> bool {
    const LONGEST: usize = OVERHANG - 1;
    let stamp = |start: [u8; OVERHANG], length: usize| {
        let length = length.min(OVERHANG);
        u128::from_le_bytes(start) & !(u128::MAX << (8 * length.min(LONGEST))) | (length as u128) << (8 * LONGEST)
    };
    let (mut stamps, mut count) = ([0; MAX_NAMES + 1], usize::from(may_be_empty));
    // A blank cell may stand for an absent value.
    for name in names.iter().filter(|name| name.len() <= LONGEST && !name.trim().is_empty()).take(MAX_NAMES) {
        stamps[count] = stamp(std::array::from_fn(|at| name.as_bytes().get(at).copied().unwrap_or(0)), name.len());
        count += 1;
    }
    cells.fold(true, |all, cell| {
        let found = stamp(start_of(text, &cell), cell.len());
        all & stamps[..count].iter().fold(false, |any, &known| any | (known == found))
    })
}

fn push_strings(
    node: &Node,
    text: &[u8],
    cells: impl ExactSizeIterator<Item = Range<usize>>,
    columns: &mut Columns,
) -> bool {
    columns.push_blobs_with(node.column, cells, |cell, data| {
        if cell.end - cell.start <= OVERHANG {
            // A copy of a fixed length is one instruction.
            let end = data.len() + (cell.end - cell.start);
            data.extend_from_slice(&start_of(text, &cell));
            data.truncate(end);
        } else {
            data.extend_from_slice(&text[cell]);
        }
    });
    true
}
