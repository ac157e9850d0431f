//! The way from a file's Arrow columns into a typed frame.

use std::ops::Range;

use arrow_array::Array;
use arrow_array::cast::AsArray;

use super::{Origin, Shape};
use crate::decode::schema::{Field, Kind, Node};
use crate::decode::{Ceiling, Columns, Flaw, write_string};
use crate::parquet::leaf;

impl Shape {
    /// Cuts `rows` into runs that are all present or all null.
    fn runs<'a>(
        &self,
        array: &'a dyn Array,
        mut rows: Range<usize>,
    ) -> impl Iterator<Item = (Range<usize>, bool)> + use<'a> {
        let (nulls, has_values) = (array.nulls(), !matches!(self, Self::Nulls(_)));
        std::iter::from_fn(move || {
            let start = rows.next()?;
            let is_present = has_values && nulls.is_none_or(|nulls| nulls.is_valid(start));
            let end = nulls.and_then(|nulls| rows.clone().find(|&row| nulls.is_valid(row) != is_present));
            rows.start = end.unwrap_or(rows.end);
            Some((start..rows.start, is_present))
        })
    }

    /// It has been [fitted](Self::fit) to `node`. After a flaw, the columns may hold a part of the rows.
    pub fn push(&self, node: &Node, array: &dyn Array, rows: Range<usize>, to: &mut Target<'_>) -> Result<(), Flaw> {
        self.runs(array, rows).try_for_each(|(run, is_present)| match is_present {
            true => self.push_present(node.mark_present(run.len(), to.columns), array, run, to),
            false => to.repeat(run.len(), |columns| node.push_null(columns)),
        })
    }

    fn push_field(
        &self,
        field: &Field,
        array: &dyn Array,
        rows: Range<usize>,
        to: &mut Target<'_>,
    ) -> Result<(), Flaw> {
        self.runs(array, rows).try_for_each(|(run, is_present)| {
            if !is_present {
                return to.repeat(run.len(), |columns| field.push_null(columns));
            }
            if field.has_default() {
                run.clone().for_each(|_| field.mark_given(to.columns));
            }
            self.push_present(field.value.mark_present(run.len(), to.columns), array, run, to)
        })
    }

    fn push_present(
        &self,
        node: &Node,
        array: &dyn Array,
        mut rows: Range<usize>,
        to: &mut Target<'_>,
    ) -> Result<(), Flaw> {
        match (self, &node.kind) {
            (_, Kind::Any) => rows.try_for_each(|row| {
                let mut json = Vec::new();
                self.write_json(array, row, &mut json, &|json| to.ceiling.check(to.columns, json.len()))?;
                to.columns.push_blob(node.column, &json);
                Ok(())
            }),
            (Self::Leaf(_, sort), _) => {
                let (columns, ceiling) = (&mut *to.columns, to.ceiling);
                leaf::each(
                    *sort,
                    array,
                    rows,
                    #[inline(always)]
                    |value| {
                        node.push_scalar(value, columns)?;
                        ceiling.check(columns, 0)
                    },
                )
            }
            (Self::List(element), Kind::List(wanted)) => {
                let list = array.as_list::<i32>();
                let elements = to.push_ends(node, &list.value_offsets()[rows.start..=rows.end]);
                if !to.locates {
                    return element.push(wanted, list.values(), elements, to);
                }
                elements.enumerate().try_for_each(|(index, at)| {
                    element.push(wanted, list.values(), at..at + 1, to).map_err(|flaw| flaw.in_element(index))
                })
            }
            (Self::Map(entry), Kind::Map(wanted)) => {
                let map = array.as_map();
                to.push_ends(node, &map.value_offsets()[rows.start..=rows.end]).try_for_each(|at| {
                    let key = entry[0].text(map.keys(), at)?;
                    to.columns.push_blob(node.column + 1, key.as_bytes());
                    entry[1].push(wanted, map.values(), at..at + 1, to).map_err(|flaw| flaw.in_field(&key))
                })
            }
            (Self::Struct(it), Kind::Tuple(wanted)) => {
                let members = it.members.iter().zip(wanted).zip(array.as_struct().columns());
                members.enumerate().try_for_each(|(index, (((_, member), wanted), array))| {
                    member.push(wanted, array, rows.clone(), to).map_err(|flaw| flaw.in_element(index))
                })
            }
            (Self::Struct(it), Kind::Record(fields)) => {
                fields.iter().zip(&it.origins).try_for_each(|(field, origin)| match *origin {
                    Origin::Member(at) => {
                        (it.members[at].1.push_field(field, array.as_struct().column(at), rows.clone(), to))
                            .map_err(|flaw| flaw.in_field(&field.name))
                    }
                    Origin::Folder(at) => {
                        to.repeat(rows.len(), |columns| field.push_text(it.folders[at].1.as_bytes(), columns))
                    }
                    Origin::Absent => to.repeat(rows.len(), |columns| {
                        field.push_absent(columns);
                        Ok(())
                    }),
                })
            }
            _ => Err(node.refuse("the file", "something else")),
        }
    }

    /// A map's key.
    fn text(&self, array: &dyn Array, row: usize) -> Result<String, Flaw> {
        let mut text = String::new();
        if let Self::Leaf(_, sort) = self {
            leaf::each(*sort, array, row..row + 1, |value| {
                text = value.text().into();
                Ok(())
            })?;
        }
        Ok(text)
    }

    /// Stops when `check` refuses what has been written.
    pub fn write_json(
        &self,
        array: &dyn Array,
        row: usize,
        to: &mut Vec<u8>,
        check: &dyn Fn(&[u8]) -> Result<(), Flaw>,
    ) -> Result<(), Flaw> {
        let within = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        let separate = |to: &mut Vec<u8>| {
            if !matches!(to.last(), Some(b'[' | b'{')) {
                to.push(b',');
            }
        };
        let name = |name: &str, to: &mut Vec<u8>| {
            separate(to);
            write_string(name, to);
            to.push(b':');
        };
        match self {
            Self::Leaf(_, sort) if array.is_valid(row) => leaf::each(*sort, array, row..row + 1, |value| {
                value.write_json(to);
                Ok(())
            })?,
            Self::List(element) if array.is_valid(row) => {
                to.push(b'[');
                for at in within(array.as_list::<i32>().value_offsets()) {
                    separate(to);
                    element.write_json(array.as_list::<i32>().values(), at, to, check)?;
                }
                to.push(b']');
            }
            Self::Map(entry) if array.is_valid(row) => {
                to.push(b'{');
                for at in within(array.as_map().value_offsets()) {
                    name(&entry[0].text(array.as_map().keys(), at)?, to);
                    entry[1].write_json(array.as_map().values(), at, to, check)?;
                }
                to.push(b'}');
            }
            Self::Struct(it) if array.is_valid(row) => {
                to.push(b'{');
                for ((member_name, member), array) in it.members.iter().zip(array.as_struct().columns()) {
                    name(member_name, to);
                    member.write_json(array, row, to, check)?;
                }
                for (folder, value) in &it.folders {
                    name(folder, to);
                    if value.is_empty() { to.extend_from_slice(b"null") } else { write_string(value, to) }
                }
                to.push(b'}');
            }
            _ => to.extend_from_slice(b"null"),
        }
        check(to)
    }
}

pub struct Target<'a> {
    pub columns: &'a mut Columns,
    pub ceiling: Ceiling,
    /// Whether to take a list's elements one by one, so that a flaw names the one to blame.
    pub locates: bool,
}

impl Target<'_> {
    fn repeat(&mut self, count: usize, push: impl Fn(&mut Columns) -> Result<(), Flaw>) -> Result<(), Flaw> {
        (0..count).try_for_each(|_| push(self.columns).and_then(|()| self.ceiling.check(self.columns, 0)))
    }

    /// Closes the lists or maps that have these offsets. Returns the places of their elements.
    fn push_ends(&mut self, node: &Node, offsets: &[i32]) -> Range<usize> {
        offsets.windows(2).for_each(|pair| self.columns.push_end(node.column, (pair[1] - pair[0]) as usize));
        offsets[0] as usize..offsets[offsets.len() - 1] as usize
    }
}
