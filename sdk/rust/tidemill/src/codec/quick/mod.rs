//! Writes the usual values in any of three formats, with code that is inlined into each type's own.
//!
//! In WebAssembly a call costs more than writing a field does, and general serializers make several for each. This one
//! declines what is rare, and leaves that to them.

mod json;
mod msgpack;
mod positional;
#[cfg(test)]
mod tests;

use std::fmt::Error as Declined;
use std::marker::PhantomData;

pub use json::Json;
pub use msgpack::Msgpack;
pub use positional::{Positional, read as read_positional};
use serde::ser::{self, Serialize, Serializer};

type Written = Result<(), Declined>;

/// Appends the value, or else nothing. Returns whether it did.
#[inline(always)]
pub fn write<F: Format>(value: &impl Serialize, to: &mut Vec<u8>) -> bool {
    let start = to.len();
    value.serialize(Writer::<F>(to, PhantomData)).inspect_err(|_| to.truncate(start)).is_ok()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Group {
    List,
    Tuple,
    Struct,
    Map,
}

pub trait Format {
    /// Whether it names fields and variants.
    const IS_NAMED: bool;

    fn boolean(to: &mut Vec<u8>, value: bool);
    /// `width` is that of its type, in bytes.
    fn signed(to: &mut Vec<u8>, value: i64, width: usize);
    fn unsigned(to: &mut Vec<u8>, value: u64, width: usize);
    fn single(to: &mut Vec<u8>, value: f32);
    fn double(to: &mut Vec<u8>, value: f64);
    fn text(to: &mut Vec<u8>, value: &str);
    fn bytes(to: &mut Vec<u8>, value: &[u8]) -> Written;
    fn none(to: &mut Vec<u8>);
    fn some(_: &mut Vec<u8>) {}
    fn unit_variant(to: &mut Vec<u8>, number: u32, name: &'static str);
    fn open_variant(to: &mut Vec<u8>, number: u32, name: &'static str);
    fn close_variant(_: &mut Vec<u8>) {}
    fn open(to: &mut Vec<u8>, group: Group, length: usize) -> Written;
    /// Comes before each member. Those of a struct have a name.
    fn member(to: &mut Vec<u8>, is_first: bool, name: Option<&'static str>);
    fn close(_: &mut Vec<u8>, _: Group) {}
}

struct Writer<'a, F>(&'a mut Vec<u8>, PhantomData<F>);

struct Members<'a, F> {
    to: &'a mut Vec<u8>,
    group: Group,
    is_first: bool,
    in_variant: bool,
    format: PhantomData<F>,
}

impl<'a, F: Format> Writer<'a, F> {
    #[inline(always)]
    fn open(
        self,
        group: Group,
        length: usize,
        variant: Option<(u32, &'static str)>,
    ) -> Result<Members<'a, F>, Declined> {
        if let Some((number, name)) = variant {
            F::open_variant(self.0, number, name);
        }
        F::open(self.0, group, length)?;
        Ok(Members { to: self.0, group, is_first: true, in_variant: variant.is_some(), format: PhantomData })
    }
}

/// By such names, types ask a serializer for something of its own.
#[inline(always)]
fn ordinary(name: &str) -> Written {
    if name.starts_with(['$', '_']) { Err(Declined) } else { Ok(()) }
}

macro_rules! methods {
    ($writer:ident -> $output:ty: $($method:ident $(<$value:ident>)? ($($argument:tt: $type:ty),*) $body:expr;)*) => {$(
        #[inline(always)]
        fn $method $(<$value: Serialize + ?Sized>)? (self, $($argument: $type),*) -> Result<$output, Declined> {
            let $writer = self;
            $body
        }
    )*};
}

macro_rules! scalars {
    ($($method:ident($type:ty) $write:ident $($width:literal)?,)*) => {$(
        #[inline(always)]
        fn $method(self, value: $type) -> Written {
            F::$write(self.0, value.into() $(, $width)?);
            Ok(())
        }
    )*};
}

type Name = &'static str;

impl<'a, F: Format> Serializer for Writer<'a, F> {
    type Ok = ();
    type Error = Declined;
    type SerializeSeq = Members<'a, F>;
    type SerializeTuple = Members<'a, F>;
    type SerializeTupleStruct = Members<'a, F>;
    type SerializeTupleVariant = Members<'a, F>;
    type SerializeMap = Members<'a, F>;
    type SerializeStruct = Members<'a, F>;
    type SerializeStructVariant = Members<'a, F>;

    #[inline(always)]
    fn is_human_readable(&self) -> bool {
        F::IS_NAMED
    }

    scalars! {
        serialize_i8(i8) signed 1, serialize_i16(i16) signed 2, serialize_i32(i32) signed 4, serialize_i64(i64) signed 8,
        serialize_u8(u8) unsigned 1, serialize_u16(u16) unsigned 2, serialize_u32(u32) unsigned 4,
        serialize_u64(u64) unsigned 8, serialize_f32(f32) single, serialize_f64(f64) double,
        serialize_bool(bool) boolean, serialize_str(&str) text,
    }

    methods! { writer -> ():
        serialize_char(value: char) writer.serialize_str(value.encode_utf8(&mut [0; 4]));
        serialize_bytes(value: &[u8]) F::bytes(writer.0, value);
        serialize_none() { F::none(writer.0); Ok(()) };
        serialize_some<T>(value: &T) { F::some(writer.0); value.serialize(writer) };
        serialize_unit() if F::IS_NAMED { writer.serialize_none() } else { Err(Declined) };
        serialize_unit_struct(_: Name) { let _ = writer; Err(Declined) };
        serialize_unit_variant(_: Name, number: u32, name: Name) { F::unit_variant(writer.0, number, name); Ok(()) };
        serialize_newtype_struct<T>(name: Name, value: &T) { ordinary(name)?; value.serialize(writer) };
        serialize_newtype_variant<T>(_: Name, number: u32, name: Name, value: &T) {
            F::open_variant(writer.0, number, name);
            value.serialize(Writer::<F>(writer.0, PhantomData)).map(|()| F::close_variant(writer.0))
        };
    }

    methods! { writer -> Members<'a, F>:
        serialize_seq(length: Option<usize>) writer.open(Group::List, length.ok_or(Declined)?, None);
        serialize_map(length: Option<usize>) writer.open(Group::Map, length.ok_or(Declined)?, None);
        serialize_tuple(length: usize) writer.open(Group::Tuple, length, None);
        serialize_tuple_struct(_: Name, length: usize) writer.open(Group::Tuple, length, None);
        serialize_struct(name: Name, length: usize) { ordinary(name)?; writer.open(Group::Struct, length, None) };
        serialize_tuple_variant(_: Name, number: u32, name: Name, length: usize)
            writer.open(Group::Tuple, length, Some((number, name)));
        serialize_struct_variant(_: Name, number: u32, name: Name, length: usize)
            writer.open(Group::Struct, length, Some((number, name)));
    }
}

macro_rules! members {
    ($($container:ident { $($method:ident($($name:ident)?))* $(, $skip:ident)? })*) => {$(
        impl<F: Format> ser::$container for Members<'_, F> {
            type Ok = ();
            type Error = Declined;

            $(#[inline(always)]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: Name,)? value: &T) -> Written {
                F::member(self.to, std::mem::take(&mut self.is_first), None$(.or(Some($name)))?);
                value.serialize(Writer::<F>(self.to, PhantomData))
            })*

            $(#[inline(always)]
            fn $skip(&mut self, _: Name) -> Written {
                if F::IS_NAMED { Ok(()) } else { Err(Declined) }
            })?

            #[inline(always)]
            fn end(self) -> Written {
                F::close(self.to, self.group);
                if self.in_variant {
                    F::close_variant(self.to);
                }
                Ok(())
            }
        }
    )*};
}

members! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(name), skip_field }
    SerializeStructVariant { serialize_field(name), skip_field }
}
