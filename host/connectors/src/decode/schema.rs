//! A plan's type, with the place of each of its parts among the columns of a typed frame.

use tidemill_graph::plan::Type;

use super::{Columns, Flaw};

pub struct Schema {
    pub root: Node,
    width: usize,
}

pub struct Node {
    /// The first of its columns.
    pub column: usize,
    pub kind: Kind,
}

pub enum Kind {
    Bool,
    Int(IntRange),
    Float,
    Timestamp,
    Date,
    String,
    Decimal,
    Enum(Vec<String>),
    Bytes,
    Any,
    Optional(Box<Node>),
    List(Box<Node>),
    /// The keys are the blobs that follow the ends.
    Map(Box<Node>),
    Tuple(Vec<Node>),
    Record(Vec<Field>),
}

pub struct IntRange {
    pub least: i128,
    pub greatest: i128,
    pub bits: u8,
}

pub struct Field {
    pub name: String,
    pub aliases: Vec<String>,
    /// The column that says whether the input gave it, if it has a default.
    pub given: Option<usize>,
    pub value: Node,
}

impl Schema {
    pub fn new(record: &Type) -> Result<Self, String> {
        let mut width = 0;
        let root = Node::new(record, &mut width)?;
        Ok(Self { root, width })
    }

    pub fn columns(&self) -> Columns {
        Columns::new(self.width)
    }
}

impl Node {
    fn new(of: &Type, width: &mut usize) -> Result<Self, String> {
        let column = *width;
        *width += match of {
            Type::Tuple(_) | Type::Record(_) => 0,
            Type::String | Type::Decimal | Type::Enum(_) | Type::Bytes | Type::Any => 2,
            Type::Map(_) => 3,
            _ => 1,
        };
        let kind = match of {
            Type::Bool => Kind::Bool,
            &Type::Int { bits, signed } => Kind::Int(IntRange::new(bits, signed)?),
            Type::Float => Kind::Float,
            Type::Timestamp => Kind::Timestamp,
            Type::Date => Kind::Date,
            Type::String => Kind::String,
            Type::Decimal => Kind::Decimal,
            Type::Enum(names) => Kind::Enum(names.clone()),
            Type::Bytes => Kind::Bytes,
            Type::Any => Kind::Any,
            Type::Optional(inner) => Kind::Optional(Box::new(Self::new(inner, width)?)),
            Type::List(inner) => Kind::List(Box::new(Self::new(inner, width)?)),
            Type::Map(inner) => Kind::Map(Box::new(Self::new(inner, width)?)),
            Type::Tuple(members) => {
                Kind::Tuple(members.iter().map(|member| Self::new(member, width)).collect::<Result<_, _>>()?)
            }
            Type::Record(fields) => {
                let fields = fields.iter().map(|field| {
                    let given = field.default.then_some(*width);
                    *width += usize::from(field.default);
                    let value = Self::new(&field.value, width)?;
                    Ok(Field { name: field.name.clone(), aliases: field.aliases.clone(), given, value })
                });
                Kind::Record(fields.collect::<Result<_, String>>()?)
            }
        };
        Ok(Self { column, kind })
    }

    pub fn is_nested(&self) -> bool {
        match &self.kind {
            Kind::Optional(inner) => inner.is_nested(),
            Kind::List(_) | Kind::Map(_) | Kind::Tuple(_) | Kind::Record(_) => true,
            _ => false,
        }
    }

    /// Completes "expected ...".
    pub fn expected(&self) -> &'static str {
        match &self.kind {
            Kind::Bool => "true or false",
            Kind::Int(_) => "an integer",
            Kind::Float | Kind::Decimal => "a number",
            Kind::Timestamp => "a timestamp",
            Kind::Date => "a date",
            Kind::String | Kind::Enum(_) => "a string",
            Kind::Bytes => "base64 text",
            Kind::Any => "a JSON value",
            Kind::Optional(inner) => inner.expected(),
            Kind::List(_) | Kind::Tuple(_) => "a JSON array",
            Kind::Map(_) | Kind::Record(_) => "a JSON object",
        }
    }

    /// Takes the place of an absent value.
    pub fn push_absent(&self, columns: &mut Columns) {
        match &self.kind {
            Kind::Bool => columns.push(self.column, [0]),
            Kind::Int(_) | Kind::Float | Kind::Timestamp | Kind::Date => columns.push(self.column, [0; 8]),
            Kind::String | Kind::Decimal | Kind::Enum(_) | Kind::Bytes | Kind::Any => {
                columns.push_blob(self.column, &[]);
            }
            Kind::Optional(inner) => {
                columns.push(self.column, [0]);
                inner.push_absent(columns);
            }
            Kind::List(_) | Kind::Map(_) => columns.push_end(self.column, 0),
            Kind::Tuple(members) => members.iter().for_each(|member| member.push_absent(columns)),
            Kind::Record(fields) => fields.iter().for_each(|field| field.push_absent(columns)),
        }
    }

    /// Keeps the first `count` values, and so undoes one that was left half done.
    pub fn truncate(&self, columns: &mut Columns, count: usize) {
        match &self.kind {
            Kind::Bool => columns.truncate(self.column, count),
            Kind::Int(_) | Kind::Float | Kind::Timestamp | Kind::Date => columns.truncate(self.column, 8 * count),
            Kind::String | Kind::Decimal | Kind::Enum(_) | Kind::Bytes | Kind::Any => {
                columns.truncate_blobs(self.column, count);
            }
            Kind::Optional(inner) => {
                columns.truncate(self.column, count);
                inner.truncate(columns, count);
            }
            Kind::List(element) => {
                let elements = columns.truncate_ends(self.column, count);
                element.truncate(columns, elements);
            }
            Kind::Map(value) => {
                let entries = columns.truncate_ends(self.column, count);
                columns.truncate_blobs(self.column + 1, entries);
                value.truncate(columns, entries);
            }
            Kind::Tuple(members) => members.iter().for_each(|member| member.truncate(columns, count)),
            Kind::Record(fields) => {
                for field in fields {
                    if let Some(given) = field.given {
                        columns.truncate(given, count);
                    }
                    field.value.truncate(columns, count);
                }
            }
        }
    }
}

impl Field {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.name).chain(&self.aliases).map(String::as_str)
    }

    #[inline(always)]
    pub fn has_default(&self) -> bool {
        self.given.is_some()
    }

    pub fn is_required(&self) -> bool {
        !self.has_default() && !matches!(self.value.kind, Kind::Optional(_))
    }

    /// Comes before the value.
    #[inline(always)]
    pub fn mark_given(&self, columns: &mut Columns) {
        if let Some(given) = self.given {
            columns.push(given, [1]);
        }
    }

    #[inline]
    pub fn push_absent(&self, columns: &mut Columns) {
        if let Some(given) = self.given {
            columns.push(given, [0]);
        }
        self.value.push_absent(columns);
    }

    /// Adds the text of a cell, where blank means absent if the field may be.
    #[inline(always)]
    pub fn push_text(&self, text: &[u8], columns: &mut Columns) -> Result<(), Flaw> {
        if self.has_default() && self.value.is_blank(text) {
            self.push_absent(columns);
            return Ok(());
        }
        self.mark_given(columns);
        self.value.push_text(text, columns).map_err(|flaw| flaw.in_field(&self.name))
    }
}
