//! CSV rows as records, tuples, lists, maps or lone values.

mod cells;
mod column;
mod grid;
mod header;
pub mod mask;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use self::cells::{Cells, Row};
use self::grid::{Ends, Grid};
use self::header::{Header, Search};
pub use self::header::{HeaderState, same_name};
use super::schema::{Kind, Schema};
use super::{Columns, Decoded, Decoder, Flaw, Framed, Span, json};
use crate::bad_record::{listed, shown};

/// Those that follow a try at many rows which gave few.
const ROWS_ALONE: usize = 64;

#[derive(Clone)]
pub struct Options {
    schema: Arc<Schema>,
    delimiter: Option<u8>,
    has_header: bool,
}

impl Options {
    pub fn new(schema: Arc<Schema>, delimiter: Option<char>, header: Option<bool>) -> Result<Self, String> {
        let has_header = header.unwrap_or(true);
        match &schema.root.kind {
            Kind::Map(_) if !has_header => {
                Err("CSV without a header has no keys for a map. Read a list, a tuple or a record".into())
            }
            Kind::Optional(inner) if inner.is_nested() => {
                Err("a whole CSV row cannot be optional. Make its fields optional instead".into())
            }
            _ => Ok(Self { delimiter: delimiter.map(delimiter_byte).transpose()?, schema, has_header }),
        }
    }
}

pub fn delimiter_byte(delimiter: char) -> Result<u8, String> {
    if delimiter.is_ascii() && !matches!(delimiter, '"' | '\n' | '\r') {
        return Ok(delimiter as u8);
    }
    Err(format!("{delimiter:?} cannot be a CSV delimiter. Use an ASCII character other than a quote or a line end"))
}

pub struct Csv {
    options: Options,
    /// `None` once the header has been found.
    search: Option<Search>,
    header: Header,
    /// How many cells a row has, if that is fixed.
    width: Option<usize>,
    /// The column of each of a record's fields.
    field_columns: Vec<Option<usize>>,
    cells: Cells,
    ends: Ends,
    /// How many more rows are read one by one, since reading many at once did not pay.
    rows_alone: usize,
}

impl Csv {
    pub fn new(options: Options, state: Option<HeaderState>) -> Result<Self, String> {
        let (header, cells, ends) = Default::default();
        let mut csv =
            Self { options, search: None, header, width: None, field_columns: Vec::new(), cells, ends, rows_alone: 0 };
        match state {
            None => csv.search = Some(Search::default()),
            Some(HeaderState::Searching(search)) => csv.search = Some(search),
            Some(HeaderState::Found(header)) => csv.adopt(header)?,
        }
        Ok(csv)
    }

    fn adopt(&mut self, header: Header) -> Result<(), String> {
        let names = &header.names;
        let named = (!names.is_empty()).then_some(names.len());
        let exactly = |width: usize| match named {
            Some(found) if found != width => Err(format!(
                "the job's type takes {width} of a row's fields, but the header has {found}: {}. \
                 Read a record, which takes columns by name",
                listed(names)
            )),
            _ => Ok(Some(width)),
        };
        self.width = match &self.options.schema.root.kind {
            Kind::Record(fields) if named.is_some() => {
                self.field_columns = header::columns_of(fields, names)?;
                named
            }
            Kind::Record(fields) => {
                self.field_columns = (0..fields.len()).map(Some).collect();
                Some(fields.len())
            }
            Kind::Map(_) | Kind::Any => {
                let mut seen = HashSet::new();
                if let Some(name) = names.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
                    return Err(format!("the header has the column {} twice. Rename or remove one", shown(name)));
                }
                named
            }
            Kind::List(_) => named,
            Kind::Tuple(members) => exactly(members.len())?,
            _ => exactly(1)?,
        };
        (self.header, self.search) = (header, None);
        Ok(())
    }

    #[inline(always)]
    fn push(&self, row: Row<'_>, columns: &mut Columns) -> Result<(), Flaw> {
        let width = self.width.unwrap_or(row.len());
        if row.len() != width && (row.len() < width || row.filled_len() > width) {
            return Err(self.wrong_width(row.len(), width));
        }
        let Kind::Record(fields) = &self.options.schema.root.kind else {
            return self.push_unnamed(row, width, columns);
        };
        for (field, column) in fields.iter().zip(&self.field_columns) {
            match *column {
                Some(column) => field.push_text(row.cell(column), columns)?,
                None => field.push_absent(columns),
            }
        }
        Ok(())
    }

    /// Adds a row to a type that does not name its columns.
    fn push_unnamed(&self, row: Row<'_>, width: usize, columns: &mut Columns) -> Result<(), Flaw> {
        let (root, names) = (&self.options.schema.root, &self.header.names);
        let locate = |flaw: Flaw, index: usize| match names.get(index) {
            Some(name) => flaw.in_field(name),
            None => flaw.in_element(index),
        };
        let mut cells = row.cells().take(width).enumerate();
        match &root.kind {
            Kind::Tuple(members) => cells.try_for_each(|(index, cell)| {
                members[index].push_text(cell, columns).map_err(|flaw| locate(flaw, index))
            })?,
            Kind::List(element) | Kind::Map(element) => {
                for (index, cell) in cells {
                    if let (Kind::Map(_), Some(name)) = (&root.kind, names.get(index)) {
                        columns.push_blob(root.column + 1, name.as_bytes());
                    }
                    element.push_text(cell, columns).map_err(|flaw| locate(flaw, index))?;
                }
                columns.push_end(root.column, width);
            }
            Kind::Any => columns.push_blob_with(root.column, |to| {
                to.push(if names.is_empty() { b'[' } else { b'{' });
                for (index, cell) in cells {
                    if index > 0 {
                        to.push(b',');
                    }
                    if let Some(name) = names.get(index) {
                        json::write_string(name, to);
                        to.push(b':');
                    }
                    json::write_string(&String::from_utf8_lossy(cell), to);
                }
                to.push(if names.is_empty() { b']' } else { b'}' });
            }),
            _ => root.push_text(row.cell(0), columns).map_err(|flaw| locate(flaw, 0))?,
        }
        Ok(())
    }

    #[cold]
    fn wrong_width(&self, found: usize, width: usize) -> Flaw {
        let (delimiter, names) = (char::from(self.header.delimiter), &self.header.names);
        let standard = if names.is_empty() { "the job's type" } else { "the header" };
        let remedy = if found > width {
            format!("Put quotes round a value that holds {delimiter:?}")
        } else {
            format!("Give every field, even an empty one, with {delimiter:?} between them")
        };
        let plural = if found == 1 { "" } else { "s" };
        let flaw = Flaw::new(format!("the row has {found} field{plural}, but {standard} has {width}. {remedy}"));
        match names.get(found) {
            Some(first_missing) => flaw.in_field(first_missing),
            None => flaw,
        }
    }

    #[cold]
    fn repeats_header(&self, row: Row<'_>) -> bool {
        let names = &self.header.names;
        // Joined files keep their byte order marks, which hide the first name's quotes.
        let same =
            |(name, cell): (&String, _)| header::same_name(name, &String::from_utf8_lossy(cell).replace('"', ""));
        row.filled_len() == names.len() && names.iter().zip(row.cells()).all(same)
    }

    /// A quick test that spares nearly every row the full one. A lone column's value may well be its name.
    #[inline(always)]
    fn may_repeat_header(&self, row: Row<'_>) -> bool {
        let [_, .., last] = &self.header.names[..] else { return false };
        row.len() >= self.header.names.len()
            && row.cell(self.header.names.len() - 1).eq_ignore_ascii_case(last.as_bytes())
    }
}

/// How many rows come before the first that may be blank or the header again.
fn ordinary_rows(grid: Grid<'_>, header: &Header) -> usize {
    let is_filled = |line: &Range<usize>| grid.text[line.clone()].iter().any(|&it| it > b' ' && it != header.delimiter);
    let filled = grid.lines().take_while(is_filled).count();
    let Some(last) = header.names.last() else { return filled };
    let cells = grid.first(filled).column(header.names.len() - 1);
    cells.take_while(|cell| !grid.text[cell.clone()].eq_ignore_ascii_case(last.as_bytes())).count()
}

impl Decoder for Csv {
    fn schema(&self) -> &Schema {
        &self.options.schema
    }

    #[inline(always)]
    fn frame(&mut self, text: &[u8], ended: bool) -> Framed {
        self.cells.split(text, ended, self.header.delimiter, self.header.padded)
    }

    #[inline(always)]
    fn decode(&mut self, record: &[u8], columns: &mut Columns) -> Result<Decoded, Flaw> {
        let row = self.cells.row(record);
        // Quotes are the only way to write a lone empty value.
        let is_blank = row.is_blank() && !(self.width == Some(1) && record.starts_with(b"\""));
        if is_blank || (self.may_repeat_header(row) && self.repeats_header(row)) {
            return Ok(Decoded::Nothing);
        }
        match self.push(row, columns) {
            Ok(()) => Ok(Decoded::Record),
            Err(_) if self.options.has_header && self.repeats_header(row) => Ok(Decoded::Nothing),
            Err(flaw) => Err(flaw),
        }
    }

    #[inline(always)]
    fn wants_many(&mut self) -> bool {
        self.rows_alone = self.rows_alone.saturating_sub(1);
        self.rows_alone == 0 && !self.header.padded && matches!(self.options.schema.root.kind, Kind::Record(_))
    }

    fn decode_many(&mut self, text: &[u8], most: usize, columns: &mut Columns, mut each: impl FnMut(usize)) {
        let (Kind::Record(fields), Some(width @ 1..)) = (&self.options.schema.root.kind, self.width) else { return };
        let found = self.ends.find(text, self.header.delimiter, width, most);
        let mut grid = found.first(ordinary_rows(found, &self.header));
        for (field, &place) in fields.iter().zip(&self.field_columns) {
            match place {
                Some(place) => grid = grid.first(column::push(field, grid, place, columns)),
                None => (0..grid.rows()).for_each(|_| field.push_absent(columns)),
            }
        }
        grid.lines().for_each(|line| each(line.len()));
        let taken = grid.lines().last().map_or(0, |line| line.end);
        if grid.rows() < most && taken < grid::MAX_BYTES / 8 && text.len() >= grid::MAX_BYTES / 4 {
            self.rows_alone = ROWS_ALONE;
        }
    }

    #[inline(always)]
    fn is_ready(&self) -> bool {
        self.search.is_none()
    }

    fn preamble(&mut self, text: &[u8], ended: bool) -> Result<Option<Span>, String> {
        let Some(search) = &mut self.search else { return Ok(Some(Span::default())) };
        let Some((span, header)) = search.step(&self.options, text, ended)? else { return Ok(None) };
        if let Some(header) = header {
            self.adopt(header)?;
        }
        Ok(Some(span))
    }

    fn finish(&self) -> Result<(), String> {
        match (&self.search, &self.options.schema.root.kind) {
            (Some(search), Kind::Record(fields)) => search.give_up(fields),
            _ => Ok(()),
        }
    }

    fn header(&self) -> Option<HeaderState> {
        Some(match &self.search {
            Some(search) => HeaderState::Searching(search.clone()),
            None => HeaderState::Found(self.header.clone()),
        })
    }

    fn footprint(&self) -> usize {
        self.cells.footprint()
            + self.ends.footprint()
            + self.header.names.iter().map(|name| size_of::<String>() + name.len()).sum::<usize>()
    }
}
