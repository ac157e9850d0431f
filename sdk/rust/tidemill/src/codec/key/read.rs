use std::borrow::Cow;

use serde::de::{DeserializeSeed, Deserializer, IntoDeserializer, SeqAccess, Visitor};

use super::{BYTES, ESCAPE, FALSE, NULL, STRING, TRUE, TUPLE, ZERO};
use crate::codec::{Error, text_of};

pub struct Reader<'de> {
    pub bytes: &'de [u8],
}

fn malformed() -> Error {
    Error::new("its bytes are not a key of this type")
}

impl<'de> Reader<'de> {
    #[inline]
    fn take(&mut self, length: usize) -> Result<&'de [u8], Error> {
        self.bytes.split_off(..length).ok_or_else(malformed)
    }

    #[inline]
    fn skip(&mut self, byte: u8) -> bool {
        self.bytes.first() == Some(&byte) && self.take(1).is_ok()
    }

    #[inline]
    fn until_null(&mut self) -> Result<&'de [u8], Error> {
        let length = self.bytes.iter().position(|&byte| byte == NULL).ok_or_else(malformed)?;
        Ok(&self.take(length + 1)?[..length])
    }

    #[inline]
    fn unescaped(&mut self) -> Result<Cow<'de, [u8]>, Error> {
        let mut content = Cow::Borrowed(self.until_null()?);
        while self.skip(ESCAPE) {
            content.to_mut().push(NULL);
            content.to_mut().extend_from_slice(self.until_null()?);
        }
        Ok(content)
    }

    #[inline]
    fn digits(&mut self, length: u8, flip: u8) -> Result<u64, Error> {
        Ok(self.take(length.into())?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte ^ flip)))
    }
}

impl<'de> Deserializer<'de> for &mut Reader<'de> {
    type Error = Error;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.take(1)?[0] {
            STRING => visitor.visit_str(text_of(&self.unescaped()?)?),
            BYTES => visitor.visit_bytes(&self.unescaped()?),
            NULL => {
                self.skip(ESCAPE);
                visitor.visit_unit()
            }
            TUPLE => {
                let value = visitor.visit_seq(&mut *self)?;
                if self.skip(NULL) { Ok(value) } else { Err(malformed()) }
            }
            code @ (FALSE | TRUE) => visitor.visit_bool(code == TRUE),
            code if code.abs_diff(ZERO) > 8 => Err(malformed()),
            code @ ZERO.. => visitor.visit_u64(self.digits(code - ZERO, 0)?),
            code => visitor.visit_i64((self.digits(ZERO - code, 0xff)? as i64).wrapping_neg()),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if !self.skip(NULL) {
            return visitor.visit_some(self);
        }
        self.skip(ESCAPE);
        visitor.visit_none()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        visitor.visit_enum(<String as serde::Deserialize>::deserialize(self)?.into_deserializer())
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct seq
        tuple tuple_struct map struct identifier ignored_any
    }
}

impl<'de> SeqAccess<'de> for Reader<'de> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        match self.bytes {
            [NULL, rest @ ..] if rest.first() != Some(&ESCAPE) => Ok(None),
            _ => seed.deserialize(self).map(Some),
        }
    }
}
