//! Fits a sink's record type to a schema, and writes values by the result.

use serde_json::Value;
use tidemill_graph::plan::{Field, Type};

use super::schema::{Id, Leaf, Member, Shape, Shapes, Steps, Unit};
use crate::bad_record::{listed, shown};
use crate::decode::{Flaw, is_decimal, same_name, time};
use crate::encode::decimal::unscaled;
use crate::encode::{Datum, expected};

const MAX_DEFAULT_DEPTH: usize = 32;
/// A schema may claim any size for a `fixed`.
const MAX_DECIMAL_BYTES: usize = 256;

/// How a part of the type fills a part of the schema.
pub enum Put {
    Leaf(Leaf),
    Enum(Vec<String>),
    /// The branch for null, if there is one, and that for all else.
    Union {
        null: Option<usize>,
        branch: usize,
        put: Box<Put>,
    },
    Array(Box<Put>),
    Map(Box<Put>),
    Record(Vec<Part>),
}

pub enum Part {
    Field {
        place: usize,
        name: String,
        put: Put,
    },
    /// The default of a field that the type lacks.
    Encoded(Vec<u8>),
}

impl Put {
    pub fn new(shapes: &Shapes, record: &Type) -> Result<Self, Flaw> {
        Fitter { shapes, steps: Steps::default() }.put(shapes.root, record)
    }

    pub fn write(&self, datum: &Datum<'_>, to: &mut Vec<u8>) -> Result<(), Flaw> {
        match (self, datum) {
            (Self::Union { null: Some(null), .. }, Datum::Null) => long(*null as i64, to),
            (_, Datum::Null) => return Err(Flaw::new("it is null, which the schema does not allow")),
            (Self::Union { branch, put, .. }, _) => {
                long(*branch as i64, to);
                put.write(datum, to)?;
            }
            (Self::Leaf(leaf), _) => scalar(*leaf, datum, to)?,
            (Self::Enum(symbols), Datum::String(text)) => symbol(symbols, text, to)?,
            (Self::Array(put), Datum::List(elements)) => block(elements.iter().enumerate(), to, |(at, it), to| {
                put.write(it, to).map_err(|flaw| flaw.in_element(at))
            })?,
            (Self::Map(put), Datum::Map(entries)) => block(entries.iter(), to, |(key, value), to| {
                bytes(key.as_bytes(), None, to)?;
                put.write(value, to).map_err(|flaw| flaw.in_field(key))
            })?,
            (Self::Record(parts), Datum::Record(datums)) => {
                for part in parts {
                    match part {
                        Part::Field { place, name, put } => {
                            put.write(&datums[*place], to).map_err(|it| it.in_field(name))?
                        }
                        Part::Encoded(default) => to.extend_from_slice(default),
                    }
                }
            }
            _ => return Err(unfit()),
        }
        Ok(())
    }
}

struct Fitter<'a> {
    shapes: &'a Shapes,
    steps: Steps,
}

impl Fitter<'_> {
    fn put(&mut self, id: Id, of: &Type) -> Result<Put, Flaw> {
        self.steps.take(1)?;
        let shapes = self.shapes;
        Ok(match (&shapes[id], of) {
            (_, Type::Optional(inner)) => self.put(id, inner)?,
            (Shape::Union(branches), _) => self.union(branches, of)?,
            (Shape::Leaf(leaf), _) if distance(of, *leaf).is_some() => Put::Leaf(*leaf),
            (Shape::Enum(symbols), Type::Enum(_) | Type::String) => Put::Enum(symbols.clone()),
            (Shape::Array(element), Type::List(of)) => Put::Array(Box::new(self.put(*element, of)?)),
            (Shape::Map(value), Type::Map(of)) => Put::Map(Box::new(self.put(*value, of)?)),
            (Shape::Record(members), Type::Tuple(of)) if members.len() == of.len() => {
                let parts = members
                    .iter()
                    .zip(of)
                    .enumerate()
                    .map(|(at, (member, of))| self.part(member, at, &member.name, of));
                Put::Record(parts.collect::<Result<_, _>>()?)
            }
            (Shape::Record(members), Type::Record(fields)) => self.record(members, fields)?,
            (shape, _) => {
                return Err(Flaw::new(format!(
                    "the job writes {}, but the schema holds {}",
                    expected(of),
                    shape.plural()
                )));
            }
        })
    }

    fn union(&mut self, branches: &[Id], of: &Type) -> Result<Put, Flaw> {
        let shape = |branch: usize| &self.shapes[branches[branch]];
        let null = (0..branches.len()).find(|&branch| matches!(shape(branch), Shape::Null));
        let mut others: Vec<_> = (0..branches.len()).filter(|&branch| Some(branch) != null).collect();
        others.sort_by_key(|&branch| if let Shape::Leaf(leaf) = shape(branch) { distance(of, *leaf) } else { Some(1) });
        let mut refusal = Flaw::new("the schema holds nothing but null");
        for branch in others {
            match self.put(branches[branch], of) {
                Ok(put) => return Ok(Put::Union { null, branch, put: Box::new(put) }),
                Err(flaw) => refusal = flaw,
            }
        }
        Err(refusal)
    }

    fn part(&mut self, member: &Member, place: usize, name: &str, of: &Type) -> Result<Part, Flaw> {
        Ok(Part::Field {
            place,
            name: name.into(),
            put: self.put(member.shape, of).map_err(|flaw| flaw.in_field(name))?,
        })
    }

    fn record(&mut self, members: &[Member], fields: &[Field]) -> Result<Put, Flaw> {
        self.steps.take(members.len() + fields.len())?;
        let mut places = vec![None; members.len()];
        for (place, field) in fields.iter().enumerate() {
            let find = |same: fn(&str, &str) -> bool| {
                let is_named =
                    |at: usize| [&field.name].into_iter().chain(&field.aliases).any(|it| same(it, &members[at].name));
                (0..members.len()).find(|&at| places[at].is_none() && is_named(at))
            };
            let at = find(|a, b| a == b).or_else(|| find(same_name)).ok_or_else(|| {
                let names = listed(&members.iter().map(|member| &member.name).collect::<Vec<_>>());
                Flaw::new(format!("it is not in the schema, which has {names}. Rename it, or leave it out"))
                    .in_field(&field.name)
            })?;
            places[at] = Some(place);
        }
        let parts = members.iter().zip(places).map(|(member, place)| match (place, &member.default) {
            (Some(place), _) => self.part(member, place, &fields[place].name, &fields[place].value),
            (None, Some(default)) => {
                let mut encoded = Vec::new();
                self.default(member.shape, default, 0, &mut encoded).map_err(|flaw| flaw.in_field(&member.name))?;
                Ok(Part::Encoded(encoded))
            }
            (None, None) => Err(Flaw::new("the records lack it, and it has no default. Add it").in_field(&member.name)),
        });
        parts.collect::<Result<_, _>>().map(Put::Record)
    }

    fn default(&mut self, id: Id, json: &Value, depth: usize, to: &mut Vec<u8>) -> Result<(), Flaw> {
        let invalid = || Flaw::new("its default is not of its type. Add the field to the records");
        self.steps.take(1)?;
        let (shapes, depth) =
            (self.shapes, Some(depth + 1).filter(|&depth| depth <= MAX_DEFAULT_DEPTH).ok_or_else(invalid)?);
        match (&shapes[id], json) {
            (Shape::Null, Value::Null) => {}
            (Shape::Union(branches), _) => {
                let start = to.len();
                let fits = branches.iter().zip(0..).any(|(&branch, index)| {
                    to.truncate(start);
                    long(index, to);
                    self.default(branch, json, depth, to).is_ok()
                });
                fits.then_some(()).ok_or_else(invalid)?;
            }
            (Shape::Enum(symbols), Value::String(text)) => symbol(symbols, text, to)?,
            (Shape::Leaf(Leaf::Bool), Value::Bool(value)) => to.push((*value).into()),
            (Shape::Leaf(Leaf::String), Value::String(text)) => bytes(text.as_bytes(), None, to)?,
            (Shape::Leaf(Leaf::Bytes(size) | Leaf::Uuid(size) | Leaf::Decimal(size, _)), Value::String(text)) => {
                bytes(&text.chars().map(|byte| byte as u8).collect::<Vec<_>>(), *size, to)?;
            }
            (Shape::Leaf(leaf @ (Leaf::Float | Leaf::Double)), Value::Number(number)) => {
                scalar(*leaf, &Datum::Float(number.as_f64().ok_or_else(invalid)?), to)?;
            }
            (Shape::Leaf(Leaf::Int | Leaf::Long | Leaf::Date | Leaf::Time(_) | Leaf::Timestamp(_)), _) => {
                long(json.as_i64().ok_or_else(invalid)?, to);
            }
            (Shape::Array(element), Value::Array(values)) => {
                block(values.iter(), to, |value, to| self.default(*element, value, depth, to))?;
            }
            (Shape::Map(of), Value::Object(entries)) => block(entries.iter(), to, |(key, value), to| {
                bytes(key.as_bytes(), None, to).and_then(|()| self.default(*of, value, depth, to))
            })?,
            (Shape::Record(members), Value::Object(values)) => {
                for member in members {
                    let value = values.get(&member.name).or(member.default.as_ref()).ok_or_else(invalid)?;
                    self.default(member.shape, value, depth, to)?;
                }
            }
            _ => return Err(invalid()),
        }
        Ok(())
    }
}

/// `None` if the type cannot fill it. Of a union's branches, the nearest is taken.
fn distance(of: &Type, leaf: Leaf) -> Option<u8> {
    match (of, leaf) {
        (Type::Bool, Leaf::Bool)
        | (Type::Int { .. }, Leaf::Long)
        | (Type::Float, Leaf::Double)
        | (Type::Decimal, Leaf::Decimal(..))
        | (Type::String | Type::Any, Leaf::String)
        | (Type::Bytes, Leaf::Bytes(_))
        | (Type::Timestamp, Leaf::Timestamp(_))
        | (Type::Date, Leaf::Date) => Some(0),
        (Type::Int { .. }, Leaf::Int) | (Type::Float, Leaf::Float) | (Type::Timestamp, Leaf::Long) => Some(1),
        (Type::Int { .. }, Leaf::Float | Leaf::Double)
        | (Type::Int { .. } | Type::Float | Type::String, Leaf::Decimal(..))
        | (Type::Enum(_) | Type::Decimal, Leaf::String)
        | (Type::String, Leaf::Uuid(_) | Leaf::Date | Leaf::Time(_) | Leaf::Timestamp(_)) => Some(2),
        _ => None,
    }
}

fn unfit() -> Flaw {
    Flaw::new("it is not of the schema's type")
}

fn scalar(leaf: Leaf, datum: &Datum<'_>, to: &mut Vec<u8>) -> Result<(), Flaw> {
    let refusal =
        |text: &str, wanted: &str| Flaw::new(format!("the schema holds {wanted}, which {} is not", shown(text)));
    match (leaf, datum) {
        (Leaf::Bool, Datum::Bool(value)) => to.push((*value).into()),
        (Leaf::Int | Leaf::Long, &Datum::Int(number)) => {
            let fitting = i64::try_from(number).ok().filter(|_| leaf == Leaf::Long || i32::try_from(number).is_ok());
            let name = if leaf == Leaf::Long { "a long" } else { "an int" };
            long(fitting.ok_or_else(|| Flaw::new(format!("{number} is outside the range of {name} in Avro")))?, to);
        }
        (Leaf::Float, &Datum::Float(number)) => to.extend_from_slice(&(number as f32).to_le_bytes()),
        (Leaf::Double, Datum::Float(number)) => to.extend_from_slice(&number.to_le_bytes()),
        (Leaf::Float | Leaf::Double, &Datum::Int(number)) => scalar(leaf, &Datum::Float(number as f64), to)?,
        (Leaf::String, Datum::String(text) | Datum::Decimal(text)) => bytes(text.as_bytes(), None, to)?,
        (Leaf::String, Datum::Json(text)) => bytes(text.as_bytes(), None, to)?,
        (Leaf::Bytes(size), Datum::Bytes(value)) => bytes(value, size, to)?,
        (Leaf::Uuid(size), Datum::String(text)) => {
            bytes(uuid::Uuid::try_parse(text).map_err(|_| refusal(text, "a UUID"))?.as_bytes(), size, to)?;
        }
        (Leaf::Decimal(..), Datum::Int(number)) => scalar(leaf, &Datum::String(number.to_string().into()), to)?,
        (Leaf::Decimal(..), Datum::Float(number)) => scalar(leaf, &Datum::String(number.to_string().into()), to)?,
        (Leaf::Decimal(..), Datum::String(text)) if !is_decimal(text) => return Err(refusal(text, "a decimal")),
        (Leaf::Decimal(size, digits), Datum::Decimal(text) | Datum::String(text)) => {
            let number = unscaled(text, digits)?;
            let least = (128 - (if number < 0 { !number } else { number }).leading_zeros() as usize) / 8 + 1;
            let length = size.filter(|&size| size <= MAX_DECIMAL_BYTES).unwrap_or(least).max(least);
            let wide: Vec<_> = (0..length).rev().map(|at| (number >> (8 * at).min(127)) as u8).collect();
            bytes(&wide, size, to)?;
        }
        (Leaf::Date, Datum::Date(days)) => long(*days, to),
        (Leaf::Date, Datum::String(text)) => long(time::date(text)?, to),
        (Leaf::Long, Datum::Timestamp(micros)) => instant(*micros, Unit::Millis, to)?,
        (Leaf::Timestamp(unit), Datum::Timestamp(micros)) => instant(*micros, unit, to)?,
        (Leaf::Timestamp(unit), Datum::String(text)) => instant(time::timestamp(text)?, unit, to)?,
        (Leaf::Time(unit), Datum::String(text)) => {
            let time: jiff::civil::Time = text.parse().map_err(|_| refusal(text, "a time of day"))?;
            instant(time.duration_since(jiff::civil::Time::midnight()).as_micros() as i64, unit, to)?;
        }
        _ => return Err(unfit()),
    }
    Ok(())
}

fn instant(micros: i64, unit: Unit, to: &mut Vec<u8>) -> Result<(), Flaw> {
    let number = match unit {
        Unit::Millis => Some(micros.div_euclid(1000)),
        Unit::Micros => Some(micros),
        Unit::Nanos => micros.checked_mul(1000),
    };
    long(number.ok_or_else(|| Flaw::new("it is outside the years 1678 to 2261, which nanoseconds can hold"))?, to);
    Ok(())
}

fn long(number: i64, to: &mut Vec<u8>) {
    let mut rest = ((number << 1) ^ (number >> 63)) as u64;
    while rest >= 0x80 {
        to.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    to.push(rest as u8);
}

fn bytes(value: &[u8], fixed: Option<usize>, to: &mut Vec<u8>) -> Result<(), Flaw> {
    match fixed {
        None => long(value.len() as i64, to),
        Some(size) if size == value.len() => {}
        Some(size) => return Err(Flaw::new(format!("it takes {} bytes, and the schema holds {size}", value.len()))),
    }
    to.extend_from_slice(value);
    Ok(())
}

fn symbol(symbols: &[String], text: &str, to: &mut Vec<u8>) -> Result<(), Flaw> {
    let index = symbols.iter().position(|symbol| symbol == text);
    long(
        index.ok_or_else(|| Flaw::new(format!("expected one of {}, found {}", listed(symbols), shown(text))))? as i64,
        to,
    );
    Ok(())
}

/// An array's elements or a map's entries.
fn block<T>(
    mut items: impl ExactSizeIterator<Item = T>,
    to: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>) -> Result<(), Flaw>,
) -> Result<(), Flaw> {
    if items.len() > 0 {
        long(items.len() as i64, to);
        items.try_for_each(|item| write(item, to))?;
    }
    long(0, to);
    Ok(())
}
