//! Reads records from the columns of a typed frame.

use std::cell::Cell;
use std::ops::Range;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{Deserialize, DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::Error;
use super::trace::Type;
use crate::Timestamp;
use crate::runtime::frame::{Blobs, Columns, Ends, Words};

#[repr(u8)]
pub enum Column<'a> {
    Bool(&'a [u8]),
    Signed(Words<'a>),
    Unsigned(Words<'a>),
    Float(Words<'a>),
    Timestamp(Words<'a>),
    Text(Texts<'a>),
    Bytes(Blobs<'a>),
    Json(Blobs<'a>),
    Optional(&'a [u8], Box<Column<'a>>),
    List(Ends<'a>, Box<Column<'a>>),
    Map(Ends<'a>, Box<[Column<'a>; 2]>),
    Tuple(Vec<Column<'a>>),
    /// Giving the fields by place is far quicker than by name. A derived type takes its default for one that is left out.
    Record {
        fields: Vec<Field<'a>>,
        by_place: Cell<bool>,
    },
}

pub struct Field<'a> {
    name: &'static str,
    given: Option<&'a [u8]>,
    values: Column<'a>,
}

impl Field<'_> {
    #[inline(always)]
    fn is_given(&self, row: usize) -> bool {
        self.given.is_none_or(|given| given[row] != 0)
    }
}

pub struct Texts<'a>(Ends<'a>, &'a str);

impl<'a> Texts<'a> {
    #[inline(always)]
    fn get(&self, row: usize) -> &'a str {
        &self.1[self.0.range(row)]
    }
}

impl<'a> Column<'a> {
    #[allow(unsafe_code)]
    pub fn new(of: &Type, columns: &mut Columns<'a>) -> Self {
        match of {
            Type::Bool => Self::Bool(columns.bytes()),
            Type::Int { signed: true, .. } => Self::Signed(columns.words()),
            Type::Int { signed: false, .. } => Self::Unsigned(columns.words()),
            Type::Float => Self::Float(columns.words()),
            Type::Timestamp => Self::Timestamp(columns.words()),
            Type::String | Type::Enum(_) => {
                // SAFETY: the host checks that such a column is UTF-8.
                Self::Text(Texts(columns.ends(), unsafe { str::from_utf8_unchecked(columns.bytes()) }))
            }
            Type::Bytes => Self::Bytes(columns.blobs()),
            Type::Any => Self::Json(columns.blobs()),
            Type::Optional(inner) => Self::Optional(columns.bytes(), Box::new(Self::new(inner, columns))),
            Type::List(inner) => Self::List(columns.ends(), Box::new(Self::new(inner, columns))),
            Type::Map(inner) => {
                Self::Map(columns.ends(), Box::new([Self::new(&Type::String, columns), Self::new(inner, columns)]))
            }
            Type::Tuple(members) => Self::Tuple(members.iter().map(|member| Self::new(member, columns)).collect()),
            Type::Record(fields) => Self::Record {
                by_place: Cell::new(true),
                fields: (fields.iter())
                    .map(|field| Field {
                        name: field.name,
                        given: field.default.then(|| columns.bytes()),
                        values: Self::new(&field.value, columns),
                    })
                    .collect(),
            },
        }
    }

    #[inline(always)]
    pub fn read<T: DeserializeOwned>(&self, row: usize) -> Result<T, Error> {
        loop {
            match T::deserialize(At(self, row)) {
                Ok(value) => return Ok(value),
                Err(_) if self.go_by_name() => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// For a type that has defaults of its own making. Returns whether that changes anything.
    #[cold]
    fn go_by_name(&self) -> bool {
        let any = |columns: &mut dyn Iterator<Item = &Self>| columns.filter(|it| it.go_by_name()).count() > 0;
        match self {
            Self::Optional(_, inner) | Self::List(_, inner) => inner.go_by_name(),
            Self::Map(_, entries) => entries[1].go_by_name(),
            Self::Tuple(members) => any(&mut members.iter()),
            Self::Record { fields, by_place } => {
                let has_defaults = fields.iter().any(|field| field.given.is_some());
                any(&mut fields.iter().map(|field| &field.values)) | (has_defaults && by_place.replace(false))
            }
            _ => false,
        }
    }
}

/// One element of a column.
#[derive(Clone, Copy)]
struct At<'de>(&'de Column<'de>, usize);

/// Runs a `Deserializer` method on an element that is JSON.
macro_rules! from_json {
    ($blobs:expr, $row:expr, $method:ident($($argument:expr),*)) => {
        serde_json::Deserializer::from_slice($blobs.get($row)).$method($($argument),*).map_err(Error::new)
    };
}

/// Keeps what is rare from making the usual case too large to inline.
#[inline(never)]
fn out_of_line<T>(rare: impl FnOnce() -> T) -> T {
    rare()
}

/// Methods that take the expected column at once, leaving the rest out of line.
macro_rules! expecting {
    ($($($method:ident)+: $column:pat => |$visitor:ident, $row:ident| $visit:expr,)*) => {$($(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, $visitor: V) -> Result<V::Value, Error> {
            match self {
                At($column, $row) => $visit,
                _ => self.deserialize_any($visitor),
            }
        }
    )+)*};
}

impl<'de> Deserializer<'de> for At<'de> {
    type Error = Error;

    #[inline(never)]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let row = self.1;
        match self.0 {
            Column::Bool(values) => visitor.visit_bool(values[row] != 0),
            Column::Signed(values) => visitor.visit_i64(values.get(row)),
            Column::Unsigned(values) => visitor.visit_u64(values.get(row) as u64),
            Column::Float(values) => visitor.visit_f64(f64::from_bits(values.get(row) as u64)),
            Column::Timestamp(micros) => visitor.visit_i64(micros.get(row).div_euclid(1000)),
            Column::Text(values) => visitor.visit_borrowed_str(values.get(row)),
            Column::Bytes(values) => visitor.visit_borrowed_bytes(values.get(row)),
            Column::Json(values) => from_json!(values, row, deserialize_any(visitor)),
            Column::Optional(..) => self.deserialize_option(visitor),
            Column::List(ends, elements) => visitor.visit_seq(Elements(elements, ends.range(row))),
            Column::Map(ends, entries) => visitor.visit_map(Entries(entries, ends.range(row))),
            Column::Tuple(members) => visitor.visit_seq(Members(members, row)),
            Column::Record { fields, .. } => visitor.visit_map(Fields(fields, row)),
        }
    }

    expecting! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64:
            Column::Signed(values) => |visitor, row| visitor.visit_i64(values.get(row)),
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64:
            Column::Unsigned(values) => |visitor, row| visitor.visit_u64(values.get(row) as u64),
        deserialize_i128: Column::Json(values) => |visitor, row| from_json!(values, row, deserialize_i128(visitor)),
        deserialize_u128: Column::Json(values) => |visitor, row| from_json!(values, row, deserialize_u128(visitor)),
        deserialize_str deserialize_string:
            Column::Text(values) => |visitor, row| visitor.visit_borrowed_str(values.get(row)),
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            At(Column::Optional(present, _), row) if present[row] == 0 => visitor.visit_none(),
            At(Column::Optional(_, values), row) => visitor.visit_some(At(values, row)),
            _ => out_of_line(|| match self {
                At(Column::Json(values), row) => from_json!(values, row, deserialize_option(visitor)),
                _ => visitor.visit_some(self),
            }),
        }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Error> {
        match self {
            At(Column::Timestamp(micros), row) if name == Timestamp::NAME => {
                visitor.visit_i64(micros.get(row).div_euclid(1000))
            }
            _ => out_of_line(|| match self {
                At(Column::Json(values), row) => from_json!(values, row, deserialize_newtype_struct(name, visitor)),
                _ => visitor.visit_newtype_struct(self),
            }),
        }
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        match self {
            At(Column::Record { fields, by_place }, row) if by_place.get() => {
                let mut fields = Fields(fields, row);
                let value = visitor.visit_seq(&mut fields)?;
                if fields.0.is_empty() { Ok(value) } else { Err(Error::new("the type does not read all its fields")) }
            }
            _ => self.deserialize_any(visitor),
        }
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self {
            At(Column::Text(values), row) => visitor.visit_enum(BorrowedStrDeserializer::new(values.get(row))),
            _ => out_of_line(|| match self {
                At(Column::Json(values), row) => from_json!(values, row, deserialize_enum(name, variants, visitor)),
                _ => self.deserialize_any(visitor),
            }),
        }
    }

    serde::forward_to_deserialize_any! {
        bool f32 f64 char bytes byte_buf unit unit_struct seq tuple tuple_struct map identifier ignored_any
    }
}

struct Elements<'de>(&'de Column<'de>, Range<usize>);

impl<'de> SeqAccess<'de> for Elements<'de> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.1.next().map(|row| seed.deserialize(At(self.0, row))).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.1.len())
    }
}

struct Entries<'de>(&'de [Column<'de>; 2], Range<usize>);

impl<'de> MapAccess<'de> for Entries<'de> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.1.next().map(|row| seed.deserialize(At(&self.0[0], row))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(At(&self.0[1], self.1.start - 1))
    }
}

struct Members<'de>(&'de [Column<'de>], usize);

impl<'de> SeqAccess<'de> for Members<'de> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.0.split_off_first().map(|member| seed.deserialize(At(member, self.1))).transpose()
    }
}

struct Fields<'de>(&'de [Field<'de>], usize);

impl<'de> SeqAccess<'de> for Fields<'de> {
    type Error = Error;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some(field) = self.0.split_off_first().filter(|field| field.is_given(self.1)) else { return Ok(None) };
        seed.deserialize(At(&field.values, self.1)).map(Some).map_err(|error| error.within(field.name))
    }

    // The default goes through a function that is not inlined.
    #[inline(always)]
    fn next_element<T: Deserialize<'de>>(&mut self) -> Result<Option<T>, Error> {
        let Some(field) = self.0.split_off_first().filter(|field| field.is_given(self.1)) else { return Ok(None) };
        T::deserialize(At(&field.values, self.1)).map(Some).map_err(|error| error.within(field.name))
    }
}

impl<'de> MapAccess<'de> for Fields<'de> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let absent = self.0.iter().take_while(|field| !field.is_given(self.1)).count();
        self.0 = &self.0[absent..];
        self.0.first().map(|field| seed.deserialize(BorrowedStrDeserializer::new(field.name))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.next_element_seed(seed)?.ok_or_else(|| Error::new("a value was asked for before its field"))
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;
    use crate::codec::trace;
    use crate::runtime::frame::pack;

    #[derive(Debug, Default, PartialEq, Deserialize)]
    #[serde(default)]
    struct Derived {
        first: i64,
        second: i64,
    }

    /// Stops at the first place that is empty, as a visitor written by hand may.
    #[derive(Debug, PartialEq)]
    struct ByHand(Derived);

    impl<'de> Deserialize<'de> for ByHand {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            deserializer.deserialize_struct("ByHand", &["first", "second"], ByHand(Derived::default()))
        }
    }

    impl<'de> Visitor<'de> for ByHand {
        type Value = Self;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("two numbers")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut places: A) -> Result<Self, A::Error> {
            let Some(first) = places.next_element()? else { return Ok(self) };
            Ok(Self(Derived { first, second: places.next_element()?.unwrap_or_default() }))
        }

        fn visit_map<A: MapAccess<'de>>(self, names: A) -> Result<Self, A::Error> {
            Derived::deserialize(serde::de::value::MapAccessDeserializer::new(names)).map(Self)
        }
    }

    #[test]
    fn a_field_after_one_that_is_left_out_is_still_read() {
        let (mut frame, word) = (Vec::new(), |number: i64| number.to_le_bytes().to_vec());
        pack(&mut frame, &mut [&mut vec![0], &mut word(0), &mut vec![1], &mut word(7)]);
        let column = Column::new(&trace::type_of::<Derived>(), &mut Columns::of(&frame));
        assert_eq!(column.read::<Derived>(0).unwrap(), Derived { first: 0, second: 7 });
        assert_eq!(column.read::<ByHand>(0).unwrap(), ByHand(Derived { first: 0, second: 7 }));
    }
}
