use serde::ser::{self, Impossible, Serialize, Serializer};

use super::{BYTES, ESCAPE, FALSE, NULL, STRING, TRUE, TUPLE, ZERO};
use crate::codec::Error;

type Written = Result<(), Error>;

pub struct Writer<'a> {
    pub bytes: &'a mut Vec<u8>,
    pub nested: bool,
}

impl Writer<'_> {
    #[inline]
    fn escaped(self, code: u8, content: &[u8]) -> Written {
        self.bytes.push(code);
        let (start, mut has_null) = (self.bytes.len(), false);
        self.bytes.extend(content.iter().map(|&byte| {
            has_null |= byte == NULL;
            byte
        }));
        if has_null {
            self.bytes.truncate(start);
            for &byte in content {
                self.bytes.push(byte);
                self.bytes.extend((byte == NULL).then_some(ESCAPE));
            }
        }
        self.bytes.push(NULL);
        Ok(())
    }

    #[inline]
    fn integer(self, negative: bool, magnitude: u64) -> Written {
        let length = 8 - (magnitude.leading_zeros() / 8) as u8;
        let (code, digits) = if negative { (ZERO - length, !magnitude) } else { (ZERO + length, magnitude) };
        let end = self.bytes.len() + 1 + usize::from(length);
        self.bytes.push(code);
        // Writing all eight takes no loop.
        self.bytes.extend_from_slice(&digits.wrapping_shl(64 - 8 * u32::from(length)).to_be_bytes());
        self.bytes.truncate(end);
        Ok(())
    }

    #[inline]
    fn tuple(self) -> Result<Self, Error> {
        self.bytes.push(TUPLE);
        Ok(Self { nested: true, ..self })
    }
}

fn refuse<T>(what: &str) -> Result<T, Error> {
    Err(Error::new(format_args!("{what} cannot be part of a key; use strings, integers, or tuples of those")))
}

macro_rules! widen {
    ($wide:ident: $($method:ident($narrow:ty))*) => {$(
        #[inline]
        fn $method(self, value: $narrow) -> Written {
            self.$wide(value.into())
        }
    )*};
}

impl Serializer for Writer<'_> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeStruct = Self;
    type SerializeMap = Impossible<(), Error>;
    type SerializeTupleVariant = Impossible<(), Error>;
    type SerializeStructVariant = Impossible<(), Error>;

    widen!(serialize_i64: serialize_i8(i8) serialize_i16(i16) serialize_i32(i32));
    widen!(serialize_u64: serialize_u8(u8) serialize_u16(u16) serialize_u32(u32));
    widen!(serialize_f64: serialize_f32(f32));

    fn is_human_readable(&self) -> bool {
        false
    }

    fn serialize_bool(self, value: bool) -> Written {
        self.bytes.push(if value { TRUE } else { FALSE });
        Ok(())
    }

    #[inline]
    fn serialize_i64(self, value: i64) -> Written {
        self.integer(value < 0, value.unsigned_abs())
    }

    #[inline]
    fn serialize_u64(self, value: u64) -> Written {
        self.integer(false, value)
    }

    fn serialize_f64(self, _: f64) -> Written {
        refuse("a float")
    }

    fn serialize_char(self, value: char) -> Written {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Written {
        self.escaped(STRING, value.as_bytes())
    }

    fn serialize_bytes(self, value: &[u8]) -> Written {
        self.escaped(BYTES, value)
    }

    fn serialize_none(self) -> Written {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Written {
        self.bytes.push(NULL);
        self.bytes.extend(self.nested.then_some(ESCAPE));
        Ok(())
    }

    fn serialize_unit_struct(self, _: &'static str) -> Written {
        self.serialize_unit()
    }

    #[inline(always)]
    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Written {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Written {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, _: u32, _: &str, _: &T) -> Written {
        refuse("a variant with data")
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, _: &str, _: usize) -> Result<Impossible<(), Error>, Error> {
        refuse("a variant with data")
    }

    fn serialize_struct_variant(self, _: &str, _: u32, _: &str, _: usize) -> Result<Impossible<(), Error>, Error> {
        refuse("a variant with data")
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Impossible<(), Error>, Error> {
        refuse("a map")
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self, Error> {
        self.tuple()
    }

    #[inline(always)]
    fn serialize_tuple(self, _: usize) -> Result<Self, Error> {
        self.tuple()
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Self, Error> {
        self.tuple()
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self, Error> {
        self.tuple()
    }
}

macro_rules! members {
    ($($container:ident { $method:ident($($name:ty)?) $(, $skip:ident)? })*) => {$(
        impl ser::$container for Writer<'_> {
            type Ok = ();
            type Error = Error;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> Written {
                value.serialize(Writer { bytes: self.bytes, nested: true })
            }

            // A skipped field keeps its place, or the later ones would be read as it.
            $(fn $skip(&mut self, name: &'static str) -> Written {
                self.$method(name, &())
            })?

            #[inline]
            fn end(self) -> Written {
                self.bytes.push(NULL);
                Ok(())
            }
        }
    )*};
}

members! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeStruct { serialize_field(&'static str), skip_field }
}
