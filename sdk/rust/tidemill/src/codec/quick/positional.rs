//! Values without names or types: numbers at their full width, and a `u32` for each length and variant.
//!
//! Only the package that wrote them reads them, and they are never stored.

use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

use super::{Format, Group, Name, Written};
use crate::codec::{Error, text_of};

pub struct Positional;

#[inline(always)]
fn count(to: &mut Vec<u8>, count: usize) {
    to.extend_from_slice(&(count as u32).to_le_bytes());
}

impl Format for Positional {
    const IS_NAMED: bool = false;

    #[inline(always)]
    fn boolean(to: &mut Vec<u8>, value: bool) {
        to.push(value.into());
    }

    #[inline(always)]
    fn signed(to: &mut Vec<u8>, value: i64, width: usize) {
        Self::unsigned(to, value as u64, width);
    }

    #[inline(always)]
    fn unsigned(to: &mut Vec<u8>, value: u64, width: usize) {
        to.extend_from_slice(&value.to_le_bytes()[..width]);
    }

    #[inline(always)]
    fn single(to: &mut Vec<u8>, value: f32) {
        to.extend_from_slice(&value.to_le_bytes());
    }

    #[inline(always)]
    fn double(to: &mut Vec<u8>, value: f64) {
        to.extend_from_slice(&value.to_le_bytes());
    }

    #[inline(always)]
    fn text(to: &mut Vec<u8>, value: &str) {
        _ = Self::bytes(to, value.as_bytes());
    }

    #[inline(always)]
    fn bytes(to: &mut Vec<u8>, value: &[u8]) -> Written {
        count(to, value.len());
        to.extend_from_slice(value);
        Ok(())
    }

    #[inline(always)]
    fn none(to: &mut Vec<u8>) {
        to.push(0);
    }

    #[inline(always)]
    fn some(to: &mut Vec<u8>) {
        to.push(1);
    }

    #[inline(always)]
    fn unit_variant(to: &mut Vec<u8>, number: u32, _: Name) {
        count(to, number as usize);
    }

    #[inline(always)]
    fn open_variant(to: &mut Vec<u8>, number: u32, _: Name) {
        count(to, number as usize);
    }

    #[inline(always)]
    fn open(to: &mut Vec<u8>, group: Group, length: usize) -> Written {
        if matches!(group, Group::List | Group::Map) {
            count(to, length);
        }
        Ok(())
    }

    #[inline(always)]
    fn member(_: &mut Vec<u8>, _: bool, _: Option<Name>) {}
}

/// The value must take all the bytes.
#[inline(always)]
pub fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    let mut reader = Reader(bytes);
    let value = T::deserialize(&mut reader)?;
    if reader.0.is_empty() { Ok(value) } else { Err(misfit()) }
}

#[cold]
fn misfit() -> Error {
    Error::new("it does not read what it writes")
}

struct Reader<'de>(&'de [u8]);

impl<'de> Reader<'de> {
    #[inline(always)]
    fn take<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let Some((bytes, rest)) = self.0.split_first_chunk() else { return Err(misfit()) };
        self.0 = rest;
        Ok(*bytes)
    }

    #[inline(always)]
    fn count(&mut self) -> Result<usize, Error> {
        Ok(u32::from_le_bytes(self.take()?) as usize)
    }

    #[inline(always)]
    fn blob(&mut self) -> Result<&'de [u8], Error> {
        let length = self.count()?;
        self.0.split_off(..length).ok_or_else(misfit)
    }

    #[inline(always)]
    fn members(&mut self, left: usize) -> Members<'_, 'de> {
        Members { reader: self, left }
    }

    #[inline(always)]
    fn counted(&mut self) -> Result<Members<'_, 'de>, Error> {
        self.count().map(|count| self.members(count))
    }
}

macro_rules! methods {
    ($reader:ident, $visitor:ident: $($method:ident($($argument:tt: $type:ty),*) $body:expr;)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* $visitor: V) -> Result<V::Value, Error> {
            let $reader = self;
            $body
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Reader<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(misfit())
    }

    #[inline(always)]
    fn is_human_readable(&self) -> bool {
        false
    }

    methods! { reader, visitor:
        deserialize_bool() visitor.visit_bool(reader.take()? != [0]);
        deserialize_i8() visitor.visit_i8(i8::from_le_bytes(reader.take()?));
        deserialize_i16() visitor.visit_i16(i16::from_le_bytes(reader.take()?));
        deserialize_i32() visitor.visit_i32(i32::from_le_bytes(reader.take()?));
        deserialize_i64() visitor.visit_i64(i64::from_le_bytes(reader.take()?));
        deserialize_u8() visitor.visit_u8(u8::from_le_bytes(reader.take()?));
        deserialize_u16() visitor.visit_u16(u16::from_le_bytes(reader.take()?));
        deserialize_u32() visitor.visit_u32(u32::from_le_bytes(reader.take()?));
        deserialize_u64() visitor.visit_u64(u64::from_le_bytes(reader.take()?));
        deserialize_f32() visitor.visit_f32(f32::from_le_bytes(reader.take()?));
        deserialize_f64() visitor.visit_f64(f64::from_le_bytes(reader.take()?));
        deserialize_char() reader.deserialize_str(visitor);
        deserialize_str() visitor.visit_borrowed_str(text_of(reader.blob()?)?);
        deserialize_string() reader.deserialize_str(visitor);
        deserialize_bytes() visitor.visit_borrowed_bytes(reader.blob()?);
        deserialize_byte_buf() reader.deserialize_bytes(visitor);
        deserialize_option() if reader.take()? == [0] { visitor.visit_none() } else { visitor.visit_some(reader) };
        deserialize_newtype_struct(_: Name) visitor.visit_newtype_struct(reader);
        deserialize_seq() visitor.visit_seq(reader.counted()?);
        deserialize_map() visitor.visit_map(reader.counted()?);
        deserialize_tuple(length: usize) visitor.visit_seq(reader.members(length));
        deserialize_tuple_struct(_: Name, length: usize) visitor.visit_seq(reader.members(length));
        deserialize_struct(_: Name, fields: &'static [Name]) visitor.visit_seq(reader.members(fields.len()));
        deserialize_enum(_: Name, _: &'static [Name]) visitor.visit_enum(reader);
    }

    serde::forward_to_deserialize_any! { unit unit_struct identifier ignored_any }
}

struct Members<'a, 'de> {
    reader: &'a mut Reader<'de>,
    left: usize,
}

impl<'de> de::SeqAccess<'de> for Members<'_, 'de> {
    type Error = Error;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        seed.deserialize(&mut *self.reader).map(Some)
    }

    #[inline(always)]
    fn next_element<T: de::Deserialize<'de>>(&mut self) -> Result<Option<T>, Error> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        T::deserialize(&mut *self.reader).map(Some)
    }

    #[inline(always)]
    fn size_hint(&self) -> Option<usize> {
        Some(self.left)
    }
}

impl<'de> de::MapAccess<'de> for Members<'_, 'de> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(&mut *self.reader)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.left)
    }
}

impl<'de> de::EnumAccess<'de> for &mut Reader<'de> {
    type Error = Error;
    type Variant = Self;

    #[inline(always)]
    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        let number = u32::from_le_bytes(self.take()?);
        seed.deserialize(number.into_deserializer()).map(|variant| (variant, self))
    }
}

impl<'de> de::VariantAccess<'de> for &mut Reader<'de> {
    type Error = Error;

    #[inline(always)]
    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    #[inline(always)]
    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }

    methods! { reader, visitor:
        tuple_variant(length: usize) visitor.visit_seq(reader.members(length));
        struct_variant(fields: &'static [Name]) visitor.visit_seq(reader.members(fields.len()));
    }
}
