//! Asks a `Deserialize` implementation one question about one place in its type.
//!
//! The deserializer walks straight down a path, offering nothing else, so what the type makes of one field never
//! hides another. Answers go through a cell, since user code may swallow or rewrap errors.

use std::cell::Cell;
use std::fmt::{self, Display};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::marker::PhantomData;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::trace::Type;
use crate::Timestamp;

/// One step into a type. Options and newtypes are passed through without one.
#[derive(Clone)]
pub enum Move {
    /// To the element that follows these.
    Element(Vec<Value>),
    Key,
    /// To the value of this key or field.
    Value(String),
}

pub enum Question<'a> {
    Shape,
    Accepts(&'a Value),
    /// Which field of the struct does this name mean?
    Identify(&'a str),
    /// Which field does the struct complain of, when given this one twice?
    Twice(&'a str, &'a Value),
    /// Does the struct insist on more fields than these first ones?
    Prefix(&'a [Value]),
}

pub enum Answer {
    Shape { shape: Shape, optional: bool, rust_type: &'static str },
    Accepted,
    Identity(u64),
    Stopped(Stop),
}

pub enum Shape {
    Leaf(Type),
    List,
    Map,
    Tuple(usize),
    Struct(&'static [&'static str]),
    Enum(&'static [&'static str]),
}

#[derive(Debug)]
pub enum Stop {
    Duplicate(&'static str),
    TooFew(usize),
    Other,
}

impl Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for Stop {}

impl de::Error for Stop {
    fn custom<T: Display>(_: T) -> Self {
        Self::Other
    }

    fn duplicate_field(name: &'static str) -> Self {
        Self::Duplicate(name)
    }

    fn invalid_length(length: usize, _: &dyn de::Expected) -> Self {
        Self::TooFew(length)
    }
}

pub fn ask<T: DeserializeOwned>(path: &[Move], question: &Question) -> Option<Answer> {
    let answer = Cell::new(None);
    let _ = Probe { path, question, answer: &answer, optional: false, wrappers: 0 }.enter(PhantomData::<T>);
    answer.take()
}

/// More options and newtypes in a row than this are a type that holds only itself.
const MAX_WRAPPERS: u8 = 16;

#[derive(Clone, Copy)]
struct Probe<'a> {
    path: &'a [Move],
    question: &'a Question<'a>,
    answer: &'a Cell<Option<Answer>>,
    optional: bool,
    wrappers: u8,
}

impl Probe<'_> {
    fn reply<T>(self, answer: Option<Answer>) -> Result<T, Stop> {
        self.answer.set(answer);
        Err(Stop::Other)
    }

    fn enter<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Stop> {
        match (self.path, self.question) {
            ([], Question::Accepts(sample)) => self.reply(feed(seed, sample).ok().map(|_| Answer::Accepted)),
            _ => seed.deserialize(self),
        }
    }

    fn found<T>(self, shape: Shape) -> Result<T, Stop> {
        let answer = Answer::Shape { shape, optional: self.optional, rust_type: std::any::type_name::<T>() };
        self.reply(self.path.is_empty().then_some(answer))
    }

    fn container<'de, V: Visitor<'de>>(self, shape: Shape, visitor: V) -> Result<V::Value, Stop> {
        let inner = Self { path: self.path.get(1..).unwrap_or_default(), optional: false, wrappers: 0, ..self };
        let stopped = |result: Result<_, Stop>| self.reply(result.err().map(Answer::Stopped));
        match (self.path.first(), self.question) {
            (Some(Move::Element(earlier)), _) => visitor.visit_seq(Elements(earlier, Some(inner))),
            (Some(Move::Key), _) => visitor.visit_map(Entries::Key(inner)),
            (Some(Move::Value(key)), _) => visitor.visit_map(Entries::Value(key, inner)),
            (None, Question::Identify(name)) => visitor.visit_map(Entries::Identify(name, inner)),
            (None, Question::Twice(name, sample)) => stopped(visitor.visit_map(Entries::Repeat(name, sample, 2))),
            (None, Question::Prefix(samples)) => stopped(visitor.visit_seq(Elements(samples, None))),
            (None, _) => self.found(shape),
        }
    }
}

fn feed<'de, S: DeserializeSeed<'de>>(seed: S, sample: &Value) -> Result<S::Value, Stop> {
    seed.deserialize(sample.clone()).map_err(|_| Stop::Other)
}

macro_rules! leaves {
    ($($($method:ident)+ => $leaf:expr,)*) => {$($(
        fn $method<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Stop> {
            self.found(Shape::Leaf($leaf))
        }
    )+)*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Stop;

    leaves! {
        deserialize_bool => Type::Bool,
        deserialize_i8 => Type::Int { bits: 8, signed: true },
        deserialize_i16 => Type::Int { bits: 16, signed: true },
        deserialize_i32 => Type::Int { bits: 32, signed: true },
        deserialize_i64 => Type::Int { bits: 64, signed: true },
        deserialize_u8 => Type::Int { bits: 8, signed: false },
        deserialize_u16 => Type::Int { bits: 16, signed: false },
        deserialize_u32 => Type::Int { bits: 32, signed: false },
        deserialize_u64 => Type::Int { bits: 64, signed: false },
        deserialize_f32 deserialize_f64 => Type::Float,
        deserialize_char deserialize_str deserialize_string => Type::String,
        deserialize_bytes deserialize_byte_buf => Type::Bytes,
        deserialize_any deserialize_i128 deserialize_u128 deserialize_unit => Type::Any,
        deserialize_identifier deserialize_ignored_any => Type::Any,
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_any(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_some(Self { optional: true, ..self })
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, Stop> {
        match name {
            Timestamp::NAME => self.found(Shape::Leaf(Type::Timestamp)),
            crate::Bytes::NAME => self.found(Shape::Leaf(Type::Bytes)),
            _ if self.wrappers == MAX_WRAPPERS => self.deserialize_any(visitor),
            _ => visitor.visit_newtype_struct(Self { wrappers: self.wrappers + 1, ..self }),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        self.container(Shape::List, visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Stop> {
        self.container(Shape::Tuple(length), visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, length: usize, visitor: V) -> Result<V::Value, Stop> {
        self.container(Shape::Tuple(length), visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        self.container(Shape::Map, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, names: Names, visitor: V) -> Result<V::Value, Stop> {
        self.container(Shape::Struct(names), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, names: Names, _: V) -> Result<V::Value, Stop> {
        self.found(Shape::Enum(names))
    }
}

type Names = &'static [&'static str];

/// Some samples, and then perhaps a probe.
struct Elements<'a>(&'a [Value], Option<Probe<'a>>);

impl<'de> SeqAccess<'de> for Elements<'_> {
    type Error = Stop;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Stop> {
        match self.0.split_off_first() {
            Some(sample) => feed(seed, sample).map(Some),
            None => self.1.take().map(|probe| probe.enter(seed)).transpose(),
        }
    }
}

enum Entries<'a> {
    Key(Probe<'a>),
    Value(&'a str, Probe<'a>),
    Identify(&'a str, Probe<'a>),
    Repeat(&'a str, &'a Value, u8),
    Done,
}

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = Stop;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Stop> {
        match *self {
            Self::Done | Self::Repeat(_, _, 0) => Ok(None),
            Self::Key(probe) => probe.enter(seed).map(Some),
            Self::Value(name, _) | Self::Repeat(name, ..) => seed.deserialize(StrDeserializer::new(name)).map(Some),
            Self::Identify(name, probe) => {
                // The derive reads a field's name into an enum without data, whose variant a field's aliases share.
                let field = seed.deserialize(StrDeserializer::new(name))?;
                let identity = BuildHasherDefault::<DefaultHasher>::new().hash_one(std::mem::discriminant(&field));
                probe.reply((size_of_val(&field) <= 2).then_some(Answer::Identity(identity)))
            }
        }
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Stop> {
        match std::mem::replace(self, Self::Done) {
            Self::Value(_, probe) => probe.enter(seed),
            Self::Repeat(name, sample, times) => {
                *self = Self::Repeat(name, sample, times.saturating_sub(1));
                feed(seed, sample)
            }
            _ => Err(Stop::Other),
        }
    }
}
