//! What a file holds, cut down to what the job's type names.

mod push;

use std::sync::Arc;

use arrow_schema::{DataType, FieldRef};
use parquet::schema::types::ColumnDescPtr;

pub use self::push::Target;
use super::leaf;
use crate::decode::schema::{Field, Kind, Node};
use crate::decode::{Flaw, Sort, match_fields};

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
