//! An Avro schema with its names resolved, so that a part refers to another by its place.

use std::collections::HashMap;

use apache_avro::Schema;
use apache_avro::schema::{InnerDecimalSchema, UuidSchema};
use serde_json::Value;
use tidemill_graph::plan::Digits;

use crate::bad_record::{printable, shown};
use crate::decode::{Flaw, Sort};

/// Unions of records can make the ways through a schema far more than its parts.
const MAX_STEPS: usize = 50_000;
/// What a schema takes in memory, for each byte of its text.
const GROWTH: usize = 4;

pub type Id = usize;

pub struct Shapes {
    shapes: Vec<Shape>,
    pub root: Id,
    pub footprint: usize,
}

pub enum Shape {
    Null,
    Leaf(Leaf),
    Enum(Vec<String>),
    Array(Id),
    Map(Id),
    Union(Vec<Id>),
    Record(Vec<Member>),
}

pub struct Member {
    pub name: String,
    pub shape: Id,
    pub default: Option<Value>,
}

/// An `Option<usize>` is the size of a `fixed`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leaf {
    Bool,
    Int,
    Long,
    Float,
    Double,
    String,
    Bytes(Option<usize>),
    Uuid(Option<usize>),
    Decimal(Option<usize>, Digits),
    Date,
    Time(Unit),
    Timestamp(Unit),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Millis,
    Micros,
    Nanos,
}

impl Leaf {
    pub fn sort(self) -> Sort {
        match self {
            Self::Bool => Sort::Bool,
            Self::Int | Self::Long => Sort::Int,
            Self::Float | Self::Double => Sort::Float,
            Self::String => Sort::Text,
            Self::Bytes(_) => Sort::Bytes,
            Self::Uuid(_) => Sort::Uuid,
            Self::Decimal(..) => Sort::Decimal,
            Self::Date => Sort::Date,
            Self::Time(_) => Sort::Time,
            Self::Timestamp(_) => Sort::Timestamp,
        }
    }
}

impl Shape {
    /// Completes "it holds ...".
    pub fn plural(&self) -> &'static str {
        match self {
            Self::Null => "nothing but null",
            Self::Leaf(leaf) => leaf.sort().plural(),
            Self::Enum(_) => "an enum",
            Self::Array(_) => "arrays",
            Self::Map(_) => "maps",
            Self::Union(_) => "a union of other types",
            Self::Record(_) => "records",
        }
    }
}

impl std::ops::Index<Id> for Shapes {
    type Output = Shape;

    fn index(&self, id: Id) -> &Shape {
        &self.shapes[id]
    }
}

impl Shapes {
    /// The error is the rest of a sentence about the schema. A reader has no use for a writer's defaults, and
    /// registries accept wrong ones, so they are kept only if asked for.
    pub fn parse(text: &str, references: &[String], keep_defaults: bool) -> Result<Self, String> {
        let invalid =
            |error: &dyn std::fmt::Display| format!("is not valid Avro: {}", printable(&error.to_string(), 300));
        let prepare = |text: &str| {
            let mut json: Value = serde_json::from_str(text).map_err(|error| invalid(&error))?;
            if !keep_defaults {
                remove_defaults(&mut json);
            }
            Ok::<_, String>(json.to_string())
        };
        let footprint = GROWTH * (text.len() + references.iter().map(String::len).sum::<usize>());
        let references = references.iter().map(|text| prepare(text)).collect::<Result<Vec<_>, _>>()?;
        let (root, others) =
            Schema::parse_str_with_list(&prepare(text)?, references).map_err(|error| invalid(&error))?;

        let mut builder = Builder::default();
        others.iter().for_each(|other| _ = builder.add(other));
        let root = builder.add(&root);
        if let Some((name, _)) = builder.names.iter().filter(|(_, id)| builder.shapes[**id].is_none()).min() {
            return Err(format!("uses the type {}, which it does not define", shown(name)));
        }
        Ok(Self { shapes: builder.shapes.into_iter().flatten().collect(), root, footprint })
    }
}

fn remove_defaults(json: &mut Value) {
    match json {
        Value::Array(elements) => elements.iter_mut().for_each(remove_defaults),
        Value::Object(members) => {
            members.remove("default");
            members.values_mut().for_each(remove_defaults);
        }
        _ => {}
    }
}

#[derive(Default)]
struct Builder {
    /// `None` for a name that has been used but not yet defined.
    shapes: Vec<Option<Shape>>,
    names: HashMap<String, Id>,
}

impl Builder {
    fn add(&mut self, schema: &Schema) -> Id {
        let next = self.shapes.len();
        let id = schema.name().map_or(next, |name| *self.names.entry(name.fullname(None)).or_insert(next));
        if id == next {
            self.shapes.push(None);
        }
        let shape = match schema {
            Schema::Ref { .. } => return id,
            Schema::Null => Shape::Null,
            Schema::Enum(it) => Shape::Enum(it.symbols.clone()),
            Schema::Array(it) => Shape::Array(self.add(&it.items)),
            Schema::Map(it) => Shape::Map(self.add(&it.types)),
            Schema::Union(it) => Shape::Union(it.variants().iter().map(|variant| self.add(variant)).collect()),
            Schema::Record(it) => Shape::Record(
                (it.fields.iter())
                    .map(|it| Member {
                        name: it.name.clone(),
                        shape: self.add(&it.schema),
                        default: it.default.clone(),
                    })
                    .collect(),
            ),
            Schema::Boolean => Shape::Leaf(Leaf::Bool),
            Schema::Int => Shape::Leaf(Leaf::Int),
            Schema::Long => Shape::Leaf(Leaf::Long),
            Schema::Float => Shape::Leaf(Leaf::Float),
            Schema::Double => Shape::Leaf(Leaf::Double),
            Schema::String | Schema::Uuid(UuidSchema::String) => Shape::Leaf(Leaf::String),
            Schema::Bytes | Schema::BigDecimal => Shape::Leaf(Leaf::Bytes(None)),
            Schema::Fixed(it) | Schema::Duration(it) => Shape::Leaf(Leaf::Bytes(Some(it.size))),
            Schema::Uuid(UuidSchema::Bytes) => Shape::Leaf(Leaf::Uuid(None)),
            Schema::Uuid(UuidSchema::Fixed(it)) => Shape::Leaf(Leaf::Uuid(Some(it.size))),
            Schema::Decimal(it) => {
                let size = if let InnerDecimalSchema::Fixed(fixed) = &it.inner { Some(fixed.size) } else { None };
                let precision = usize::from(it.precision).try_into().unwrap_or(u8::MAX);
                Shape::Leaf(
                    it.scale
                        .try_into()
                        .map_or(Leaf::Bytes(size), |scale| Leaf::Decimal(size, Digits { precision, scale })),
                )
            }
            Schema::Date => Shape::Leaf(Leaf::Date),
            Schema::TimeMillis => Shape::Leaf(Leaf::Time(Unit::Millis)),
            Schema::TimeMicros => Shape::Leaf(Leaf::Time(Unit::Micros)),
            Schema::TimestampMillis | Schema::LocalTimestampMillis => Shape::Leaf(Leaf::Timestamp(Unit::Millis)),
            Schema::TimestampMicros | Schema::LocalTimestampMicros => Shape::Leaf(Leaf::Timestamp(Unit::Micros)),
            Schema::TimestampNanos | Schema::LocalTimestampNanos => Shape::Leaf(Leaf::Timestamp(Unit::Nanos)),
        };
        self.shapes[id] = Some(shape);
        id
    }
}

/// Counts the work of matching a schema to a type.
#[derive(Default)]
pub struct Steps(pub usize);

impl Steps {
    pub fn take(&mut self, steps: usize) -> Result<(), Flaw> {
        self.0 += steps;
        if self.0 > MAX_STEPS {
            return Err(Flaw::new(format!(
                "matching it to the schema takes over {MAX_STEPS} steps. Simplify its unions"
            )));
        }
        Ok(())
    }
}
