//! Finds a CSV file's header and delimiter, and the column of each field.

use serde::{Deserialize, Serialize};

use super::cells::Cells;
use super::{Options, delimiter_byte};
use crate::bad_record::{listed, shown};
use crate::decode::schema::{Field, Kind};
use crate::decode::{Framed, Span, line};

const DELIMITERS: [u8; 4] = *b",;\t|";
const MAX_TITLE_ROWS: u32 = 20;

/// Part of a split's position.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HeaderState {
    Searching(Search),
    Found(Header),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Header {
    pub delimiter: u8,
    /// Empty if the file has no header.
    pub names: Vec<String>,
    /// There are spaces round every delimiter, which are then no part of the values.
    pub padded: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Search {
    /// From Excel's `sep=` line.
    delimiter: Option<u8>,
    title_rows: u32,
    /// The most cells that a title row has filled. A header has more, or those rows were data under another header.
    widest_title: usize,
    /// The row most like a header so far, for the error if none is found.
    likeliest: Option<Vec<String>>,
}

/// A row as one delimiter splits it.
struct Reading {
    header: Header,
    span: Span,
    /// How many of the type's fields it names.
    matches: usize,
}

impl Reading {
    fn filled(&self) -> usize {
        self.header.names.iter().filter(|name| !name.is_empty()).count()
    }
}

impl Search {
    /// Looks at the next row. Returns what it took, and the header if it has been found; `None` if it needs more text.
    pub fn step(
        &mut self,
        options: &Options,
        text: &[u8],
        ended: bool,
    ) -> Result<Option<(Span, Option<Header>)>, String> {
        let Some(first_line) = line(text, ended) else { return Ok(None) };
        let first = String::from_utf8_lossy(&text[..first_line.length]);
        if let Some(delimiter) = declared_delimiter(&first) {
            self.delimiter = Some(delimiter);
            return Ok(Some((first_line, None)));
        }
        let chosen = options.delimiter.or(self.delimiter);
        if !options.has_header {
            return Ok(Some((
                Span::default(),
                Some(Header { delimiter: chosen.unwrap_or(b','), ..Header::default() }),
            )));
        }

        let kind = &options.schema.root.kind;
        let fields: &[Field] = if let Kind::Record(fields) = kind { fields } else { &[] };
        let is_table = options.schema.root.is_nested() || matches!(kind, Kind::Any);
        let delimiters = match &chosen {
            Some(delimiter) => std::slice::from_ref(delimiter),
            None if is_table => &DELIMITERS,
            None => &DELIMITERS[..1],
        };
        let (mut readings, mut problem) = (Vec::new(), "");
        let mut cells = Cells::default();
        for &delimiter in delimiters {
            match cells.split(text, ended, delimiter, false) {
                Framed::Record(span) => readings.push(read(&cells, text, span, delimiter, fields)),
                Framed::Incomplete => return Ok(None),
                Framed::Broken(cause) => problem = cause,
            }
        }
        if let Some(blank) = readings.iter().find(|reading| reading.filled() == 0) {
            return Ok(Some((blank.span, None)));
        }
        // The sort is stable, so a comma wins a tie.
        readings.sort_by_key(|reading| std::cmp::Reverse((reading.matches, reading.filled())));
        let mut readings = readings.into_iter();
        let Some(best) = readings.next() else {
            return Err(format!("the header {} cannot be read: {problem}", shown(&*first)));
        };
        if !fields.is_empty() {
            return self.judge(best, fields, first.starts_with('#')).map(Some);
        }
        if best.filled() > 1 && readings.next().is_some_and(|second| second.filled() == best.filled()) {
            return Err(format!("the header {} fits more than one delimiter. Set the delimiter", shown(&*first)));
        }
        Ok(Some((best.span, Some(best.header))))
    }

    /// Decides whether a row is a record type's header or a title above it.
    fn judge(&mut self, row: Reading, fields: &[Field], is_comment: bool) -> Result<(Span, Option<Header>), String> {
        let names = &row.header.names;
        let is_complete = row.matches > 0 && missing(fields, names).is_empty();
        if is_complete && row.filled() > self.widest_title {
            return Ok((row.span, Some(row.header)));
        }
        let rank = |names: &[String]| (count_matches(fields, names), names.len());
        if !is_complete && self.likeliest.as_ref().is_none_or(|likeliest| rank(names) > rank(likeliest)) {
            self.likeliest = Some(names.clone());
        }
        if !is_comment {
            self.title_rows += 1;
            self.widest_title = self.widest_title.max(row.filled());
        }
        // Do not keep a pipe waiting for more rows when this one is plainly the header.
        if is_complete || 2 * row.matches > fields.len() || self.title_rows > MAX_TITLE_ROWS {
            self.give_up(fields)?;
        }
        Ok((row.span, None))
    }

    /// Fails unless there has been nothing but blank rows.
    pub fn give_up(&self, fields: &[Field]) -> Result<(), String> {
        let Some(names) = &self.likeliest else { return Ok(()) };
        let mut missing = missing(fields, names);
        if missing.is_empty() {
            missing = fields.iter().map(|field| field.name.as_str()).collect();
        }
        let remedy = if names.iter().any(|name| name.contains(['\0', char::REPLACEMENT_CHARACTER])) {
            "The file is not UTF-8 text. Save it as CSV in UTF-8"
        } else if count_matches(fields, names) == 0 {
            "Start the file with a header that names the fields, or set the delimiter, or set header to false"
        } else {
            "Rename the column, or give the field an alias, or make it optional"
        };
        let plural = if missing.len() == 1 { "" } else { "s" };
        Err(format!("the header lacks the column{plural} {}. It has {}. {remedy}", listed(&missing), listed(names)))
    }
}

fn declared_delimiter(line: &str) -> Option<u8> {
    let (key, value) = line.trim_matches('"').split_at_checked(4)?;
    let delimiter = value.chars().next().filter(|&first| value.chars().all(|other| other == first))?;
    delimiter_byte(delimiter).ok().filter(|_| key.eq_ignore_ascii_case("sep="))
}

fn read(cells: &Cells, text: &[u8], span: Span, delimiter: u8, fields: &[Field]) -> Reading {
    let row = cells.row(text);
    let named = || row.cells().take(row.filled_len());
    let names: Vec<String> = named().map(|cell| String::from_utf8_lossy(cell).trim().to_owned()).collect();
    let padded = names.len() > 1 && named().skip(1).all(|cell| cell.starts_with(b" "));
    Reading { matches: count_matches(fields, &names), header: Header { delimiter, names, padded }, span }
}

/// Whether two names differ only in case, spaces, `-` and `_`.
pub fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|&it| !it.is_whitespace() && !"-_\u{feff}".contains(it)).flat_map(char::to_lowercase)
    }
    letters(a).eq(letters(b))
}

/// The columns that may be `field`'s. One that is spelled exactly as another field belongs to that one.
fn candidates<'a>(field: &'a Field, fields: &'a [Field], names: &'a [String]) -> impl Iterator<Item = usize> {
    (0..names.len()).filter(move |&column| {
        let name = &names[column];
        field.names().any(|known| same_name(known, name))
            && (field.names().any(|known| known == name) || fields.iter().all(|other| other.name != *name))
    })
}

fn count_matches(fields: &[Field], names: &[String]) -> usize {
    fields.iter().filter(|field| candidates(field, fields, names).next().is_some()).count()
}

fn missing<'a>(fields: &'a [Field], names: &[String]) -> Vec<&'a str> {
    let missing =
        fields.iter().filter(|field| field.is_required() && candidates(field, fields, names).next().is_none());
    missing.map(|field| field.name.as_str()).collect()
}

/// The column of each field.
pub fn columns_of(fields: &[Field], names: &[String]) -> Result<Vec<Option<usize>>, String> {
    let column_of = |field| {
        let mut candidates = candidates(field, fields, names);
        match (candidates.next(), candidates.next()) {
            (Some(first), Some(second)) => Err(format!(
                "columns {} ({}) and {} ({}) both match the field {}. Rename or remove one",
                first + 1,
                shown(&names[first]),
                second + 1,
                shown(&names[second]),
                field.name
            )),
            (None, _) if field.is_required() => {
                Err(format!("the header lacks the column {}. It has {}", shown(&field.name), listed(names)))
            }
            (column, _) => Ok(column),
        }
    };
    fields.iter().map(column_of).collect()
}
