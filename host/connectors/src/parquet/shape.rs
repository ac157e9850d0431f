//! What a file holds, cut down to what the job's type names, and the way from its Arrow columns into a typed frame.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_schema::{DataType, FieldRef};
use parquet::schema::types::ColumnDescPtr;

use super::leaf;
use crate::decode::schema::{Field, Kind, Node};
use crate::decode::{Ceiling, Columns, Flaw, Sort, match_fields, write_string};

pub enum Shape {
    /// With its place among the file's columns, as have the next two.
    Leaf(usize, Sort),
    /// A column of nothing but nulls, which has no type.
    Nulls(usize),
    Unsupported(usize, DataType),
    List(Box<Shape>),
    Map(Box<[Shape; 2]>),
    Struct(Struct),
}

#[derive(Default)]
pub struct Struct {
    members: Vec<(String, Shape)>,
    /// The names and values of the partition folders above the file.
    folders: Vec<(String, String)>,
    /// For each field of the job's record.
    origins: Vec<Origin>,
}

#[derive(Clone, Copy)]
enum Origin {
    Member(usize),
    Folder(usize),
    Absent,
}

impl Shape {
    /// Also gives the type to decode it as. `next` is the place of its first column.
    pub fn new(inferred: &DataType, columns: &[ColumnDescPtr], next: &mut usize) -> (Self, DataType) {
        let mut inner = |field: &FieldRef| {
            let (shape, decoded) = Self::new(field.data_type(), columns, next);
            (shape, Arc::new(field.as_ref().clone().with_data_type(decoded)))
        };
        match inferred {
            DataType::List(element) => {
                let (shape, element) = inner(element);
                (Self::List(Box::new(shape)), DataType::List(element))
            }
            DataType::Map(entry, sorted) => {
                let (Self::Struct(Struct { mut members, .. }), entry) = inner(entry) else {
                    unreachable!("a map's entries are structs")
                };
                (Self::Map(Box::new([members.remove(0).1, members.remove(0).1])), DataType::Map(entry, *sorted))
            }
            DataType::Struct(fields) => {
                let (shapes, decoded): (Vec<_>, Vec<_>) = fields.iter().map(inner).unzip();
                let members = fields.iter().map(|field| field.name().clone()).zip(shapes).collect();
                (Self::Struct(Struct { members, ..Struct::default() }), DataType::Struct(decoded.into()))
            }
            _ => {
                let column = std::mem::replace(next, *next + 1);
                match leaf::describe(inferred, &columns[column]) {
                    (Some(sort), decoded) => (Self::Leaf(column, sort), decoded),
                    (None, DataType::Null) => (Self::Nulls(column), DataType::Null),
                    (None, other) => (Self::Unsupported(column, other.clone()), other),
                }
            }
        }
    }

    /// A column of the same name comes first.
    pub fn add_folders(&mut self, mut folders: Vec<(String, String)>) {
        if let Self::Struct(it) = self {
            folders.retain(|(folder, _)| it.members.iter().all(|(member, _)| member != folder));
            it.folders = folders;
        }
    }

    /// Checks that it can fill `node`, and drops what that does not name.
    pub fn fit(&mut self, node: &Node) -> Result<(), Flaw> {
        let node = node.present();
        let held = match (self, &node.kind) {
            (Self::Nulls(_), _) => return Ok(()),
            (Self::Leaf(_, sort), _) if node.takes(*sort) => return Ok(()),
            (Self::List(element), Kind::Any) => return element.fit(node),
            (Self::List(element), Kind::List(wanted)) => return element.fit(wanted),
            (Self::Map(entry), Kind::Any | Kind::Map(_)) if !matches!(entry[0], Self::Leaf(..)) => {
                "maps with nested keys"
            }
            (Self::Map(entry), Kind::Any) => return entry[1].fit(node),
            (Self::Map(entry), Kind::Map(wanted)) => return entry[1].fit(wanted),
            (Self::Struct(it), Kind::Any) => {
                let mut members = it.members.iter_mut();
                return members.try_for_each(|(name, member)| member.fit(node).map_err(|flaw| flaw.in_field(name)));
            }
            (Self::Struct(it), Kind::Tuple(wanted)) if it.members.len() == wanted.len() => {
                let mut pairs = it.members.iter_mut().zip(wanted);
                return pairs.try_for_each(|((name, it), wanted)| it.fit(wanted).map_err(|flaw| flaw.in_field(name)));
            }
            (Self::Struct(it), Kind::Record(fields)) => return it.fit(fields),
            (Self::Struct(it), _) => &format!("structs of {} fields", it.members.len()),
            (Self::List(_), _) => "lists",
            (Self::Map(_), _) => "maps",
            (Self::Leaf(_, sort), _) => sort.plural(),
            (Self::Unsupported(_, of), _) => {
                return Err(Flaw::new(format!("the column's type, {of}, is not supported. Leave the field out")));
            }
        };
        Err(node.refuse("the file", held))
    }

    /// Adds the places of the file's columns that are left.
    pub fn list_columns(&self, to: &mut Vec<usize>) {
        match self {
            Self::Leaf(column, _) | Self::Nulls(column) | Self::Unsupported(column, _) => to.push(*column),
            Self::List(element) => element.list_columns(to),
            Self::Map(entry) => entry.iter().for_each(|half| half.list_columns(to)),
            Self::Struct(it) => it.members.iter().for_each(|(_, member)| member.list_columns(to)),
        }
    }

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

impl Struct {
    fn fit(&mut self, fields: &[Field]) -> Result<(), Flaw> {
        let names = self.members.iter().map(|(name, _)| name).chain(self.folders.iter().map(|(name, _)| name));
        let names: Vec<_> = names.map(String::as_str).collect();
        let places = match_fields(fields, &names)?;
        if let Some((field, _)) = fields.iter().zip(&places).find(|(field, at)| at.is_none() && field.is_required()) {
            return Err(field.missing_from("the file", &names));
        }
        let mut kept: Vec<_> = places.iter().flatten().copied().filter(|&at| at < self.members.len()).collect();
        kept.sort_unstable();
        for (field, place) in fields.iter().zip(places) {
            self.origins.push(match place.map(|at| (at, kept.binary_search(&at))) {
                Some((at, Ok(among_kept))) => {
                    self.members[at].1.fit(&field.value).map_err(|flaw| flaw.in_field(&field.name))?;
                    Origin::Member(among_kept)
                }
                Some((at, Err(_))) => Origin::Folder(at - self.members.len()),
                None => Origin::Absent,
            });
        }
        // Only a column can tell how many there are, and which are null.
        if kept.is_empty() {
            kept.push(0);
        }
        let members = std::mem::take(&mut self.members).into_iter().enumerate();
        self.members = members.filter(|(at, _)| kept.binary_search(at).is_ok()).map(|(_, member)| member).collect();
        Ok(())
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
