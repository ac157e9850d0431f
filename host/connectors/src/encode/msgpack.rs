//! Values in the MessagePack codec, as JSON or as text. No length is believed before its bytes have been seen.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use rmp::Marker;

use super::{Part, Shape, utf8};
use crate::decode::{Flaw, write_string};

const MAX_DEPTH: usize = 128;

pub fn write_json(value: &[u8], to: &mut Vec<u8>) -> Result<(), String> {
    let mut input = Input(value);
    let item = input.next()?;
    input.json(item, 0, to)?;
    input.end()
}

/// A string as it is, and anything else as JSON.
pub fn write_text(value: &[u8], to: &mut Vec<u8>) -> Result<(), String> {
    let mut input = Input(value);
    match input.next()? {
        Item::String(text) => to.extend_from_slice(checked(text)?),
        item => input.json(item, 0, to)?,
    }
    input.end()
}

/// Gives `cell` the name and the text of each member, or of the value itself if it has none. Names may not be UTF-8.
#[inline(always)]
pub fn members(value: &[u8], scratch: &mut Vec<u8>, mut cell: impl FnMut(&[u8], &[u8])) -> Result<Shape, String> {
    let mut input = Input(value);
    let (shape, count) = match input.next()? {
        Item::Map(count) => (Shape::Named, count),
        Item::Array(count) => (Shape::Unnamed, count),
        _ => {
            input = Input(value);
            (Shape::Unnamed, 1)
        }
    };
    let (mut spelled_name, mut digits) = (Vec::new(), itoa::Buffer::new());
    for _ in 0..count {
        let name = match if shape == Shape::Named { input.next()? } else { Item::String(b"") } {
            Item::String(name) => name,
            other => input.text(other, &mut spelled_name)?,
        };
        let text = match input.next()? {
            Item::String(text) => checked(text)?,
            Item::Signed(number) => digits.format(number).as_bytes(),
            other => input.text(other, scratch)?,
        };
        cell(name, text);
    }
    input.end().map(|()| shape)
}

pub(super) fn part(value: &[u8]) -> Result<Part<'_>, String> {
    Ok(match Input(value).next()? {
        Item::Null => Part::Null,
        Item::Bool(value) => Part::Bool(value),
        Item::Signed(number) => Part::Int(number.into()),
        Item::Unsigned(number) => Part::Int(number.into()),
        // Widening it would turn 0.1 into 0.10000000149011612.
        Item::F32(number) => Part::Number(number.to_string().into()),
        Item::F64(number) => Part::Float(number),
        Item::String(text) => Part::Text(utf8(text)?.into()),
        Item::Bytes(bytes) => Part::Bytes(bytes),
        Item::Array(_) => Part::Array,
        Item::Map(_) => Part::Object,
    })
}

/// Visits each member of a map, or each element of an array under an empty name.
pub fn each<'a>(
    value: &'a [u8],
    mut visit: impl FnMut(Cow<'a, str>, &'a [u8]) -> Result<(), Flaw>,
) -> Result<(), Flaw> {
    let mut input = Input(value);
    let (is_map, count) = match input.next().map_err(Flaw::new)? {
        Item::Map(count) => (true, count),
        Item::Array(count) => (false, count),
        _ => (false, 0),
    };
    for _ in 0..count {
        let name = match if is_map { input.next().map_err(Flaw::new)? } else { Item::String(b"") } {
            Item::String(name) => utf8(name).map_err(Flaw::new)?,
            _ => return Err(Flaw::new(invalid("has a key that is not a string"))),
        };
        visit(name.into(), input.whole().map_err(Flaw::new)?)?;
    }
    input.end().map_err(Flaw::new)
}

#[inline(always)]
fn checked(text: &[u8]) -> Result<&[u8], String> {
    if text.is_ascii() { Ok(text) } else { utf8(text).map(str::as_bytes) }
}

#[cold]
fn invalid(problem: &str) -> String {
    format!("the job's SDK sent a MessagePack value that {problem}")
}

#[derive(Clone, Copy)]
enum Item<'a> {
    Null,
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    F32(f32),
    F64(f64),
    String(&'a [u8]),
    Bytes(&'a [u8]),
    Array(usize),
    Map(usize),
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    #[inline(always)]
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*bytes)
    }

    #[inline(always)]
    fn length<const N: usize>(&mut self) -> Option<usize> {
        Some(self.array::<N>()?.iter().fold(0, |length, &byte| length << 8 | usize::from(byte)))
    }

    #[inline(always)]
    fn blob<const N: usize>(&mut self) -> Option<&'a [u8]> {
        let length = self.length::<N>()?;
        self.0.split_off(..length)
    }

    #[inline(always)]
    fn next(&mut self) -> Result<Item<'a>, String> {
        self.item().ok_or_else(|| invalid("is cut short or has an extension type"))
    }

    #[inline(always)]
    fn item(&mut self) -> Option<Item<'a>> {
        Some(match Marker::from_u8(self.array::<1>()?[0]) {
            Marker::Null => Item::Null,
            Marker::False => Item::Bool(false),
            Marker::True => Item::Bool(true),
            Marker::FixPos(number) => Item::Signed(number.into()),
            Marker::FixNeg(number) => Item::Signed(number.into()),
            Marker::U8 => Item::Signed(u8::from_be_bytes(self.array()?).into()),
            Marker::U16 => Item::Signed(u16::from_be_bytes(self.array()?).into()),
            Marker::U32 => Item::Signed(u32::from_be_bytes(self.array()?).into()),
            Marker::U64 => Item::Unsigned(u64::from_be_bytes(self.array()?)),
            Marker::I8 => Item::Signed(i8::from_be_bytes(self.array()?).into()),
            Marker::I16 => Item::Signed(i16::from_be_bytes(self.array()?).into()),
            Marker::I32 => Item::Signed(i32::from_be_bytes(self.array()?).into()),
            Marker::I64 => Item::Signed(i64::from_be_bytes(self.array()?)),
            Marker::F32 => Item::F32(f32::from_be_bytes(self.array()?)),
            Marker::F64 => Item::F64(f64::from_be_bytes(self.array()?)),
            Marker::FixStr(length) => Item::String(self.0.split_off(..usize::from(length))?),
            Marker::Str8 => Item::String(self.blob::<1>()?),
            Marker::Str16 => Item::String(self.blob::<2>()?),
            Marker::Str32 => Item::String(self.blob::<4>()?),
            Marker::Bin8 => Item::Bytes(self.blob::<1>()?),
            Marker::Bin16 => Item::Bytes(self.blob::<2>()?),
            Marker::Bin32 => Item::Bytes(self.blob::<4>()?),
            Marker::FixArray(count) => Item::Array(count.into()),
            Marker::Array16 => Item::Array(self.length::<2>()?),
            Marker::Array32 => Item::Array(self.length::<4>()?),
            Marker::FixMap(count) => Item::Map(count.into()),
            Marker::Map16 => Item::Map(self.length::<2>()?),
            Marker::Map32 => Item::Map(self.length::<4>()?),
            _ => return None,
        })
    }

    /// Takes the next value, with all that it contains.
    fn whole(&mut self) -> Result<&'a [u8], String> {
        let (start, mut pending) = (self.0, 1_usize);
        while pending > 0 {
            pending = match self.next()? {
                Item::Array(count) => pending.saturating_add(count),
                Item::Map(count) => pending.saturating_add(2 * count),
                _ => pending,
            } - 1;
        }
        Ok(&start[..start.len() - self.0.len()])
    }

    fn end(&self) -> Result<(), String> {
        if self.0.is_empty() { Ok(()) } else { Err(invalid("has bytes left over")) }
    }

    /// The text of a CSV cell that is not a string.
    fn text<'s>(&mut self, item: Item<'a>, scratch: &'s mut Vec<u8>) -> Result<&'s [u8], String> {
        scratch.clear();
        match item {
            Item::Null => {}
            Item::Bytes(bytes) => scratch.extend_from_slice(BASE64.encode(bytes).as_bytes()),
            Item::F32(number) if !number.is_finite() => scratch.extend_from_slice(number.to_string().as_bytes()),
            Item::F64(number) if !number.is_finite() => scratch.extend_from_slice(number.to_string().as_bytes()),
            item => self.json(item, 1, scratch)?,
        }
        Ok(scratch)
    }

    fn json(&mut self, item: Item<'a>, depth: usize, to: &mut Vec<u8>) -> Result<(), String> {
        fn scalar(value: impl serde::Serialize, to: &mut Vec<u8>) {
            serde_json::to_writer(to, &value).expect("a Vec takes every write");
        }
        match item {
            Item::Null => scalar((), to),
            Item::Bool(value) => scalar(value, to),
            Item::Signed(number) => scalar(number, to),
            Item::Unsigned(number) => scalar(number, to),
            Item::F32(number) => scalar(number, to),
            Item::F64(number) => scalar(number, to),
            Item::String(text) => write_string(utf8(text)?, to),
            Item::Bytes(bytes) => write_string(&BASE64.encode(bytes), to),
            Item::Array(_) | Item::Map(_) if depth == MAX_DEPTH => {
                return Err(format!("it is nested more than {MAX_DEPTH} deep. Flatten it"));
            }
            Item::Array(count) | Item::Map(count) => {
                let is_map = matches!(item, Item::Map(_));
                to.push(if is_map { b'{' } else { b'[' });
                for index in 0..count {
                    if index > 0 {
                        to.push(b',');
                    }
                    if is_map {
                        self.json_key(to)?;
                    }
                    let value = self.next()?;
                    self.json(value, depth + 1, to)?;
                }
                to.push(if is_map { b'}' } else { b']' });
            }
        }
        Ok(())
    }

    fn json_key(&mut self, to: &mut Vec<u8>) -> Result<(), String> {
        match self.next()? {
            Item::Array(_) | Item::Map(_) => {
                return Err("JSON cannot have a tuple or a record as a map's key. Write a list of pairs".into());
            }
            key @ (Item::String(_) | Item::Bytes(_)) => self.json(key, 0, to)?,
            key => {
                to.push(b'"');
                self.json(key, 0, to)?;
                to.push(b'"');
            }
        }
        to.push(b':');
        Ok(())
    }
}
