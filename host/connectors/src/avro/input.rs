//! The bytes of an Avro value. No length is believed before its bytes have been seen.

use arrow_buffer::i256;

use super::schema::{Id, Leaf, Shape, Shapes, Unit};
use crate::decode::{Flaw, Scalar, unzigzag, varint, write_string};

/// For a type that holds itself.
const MAX_DEPTH: usize = 200;
/// Nulls and empty records take no bytes, so a short message can claim to hold any number of them.
const VALUES_A_BYTE: usize = 16;
const FREE_VALUES: usize = 1 << 16;

pub struct Input<'a> {
    pub shapes: &'a Shapes,
    bytes: &'a [u8],
    values_left: usize,
}

#[cold]
fn broken(problem: &str) -> Flaw {
    Flaw::new(format!("the value {problem}. It is damaged, or was not written by the schema that it names"))
}

impl<'a> Input<'a> {
    pub fn new(shapes: &'a Shapes, bytes: &'a [u8]) -> Self {
        Self { shapes, bytes, values_left: FREE_VALUES + VALUES_A_BYTE * bytes.len() }
    }

    pub fn end(&self) -> Result<(), Flaw> {
        if self.bytes.is_empty() { Ok(()) } else { Err(broken("has bytes left over")) }
    }

    fn count_value(&mut self) -> Result<(), Flaw> {
        self.values_left = self.values_left.checked_sub(1).ok_or_else(|| broken("has too many empty parts"))?;
        Ok(())
    }

    fn long(&mut self) -> Result<i64, Flaw> {
        varint(&mut self.bytes).map(unzigzag).ok_or_else(|| broken("is cut short"))
    }

    fn bytes(&mut self, fixed: Option<usize>) -> Result<&'a [u8], Flaw> {
        let length = match fixed {
            Some(length) => length,
            None => self.long()?.try_into().map_err(|_| broken("has a negative length"))?,
        };
        self.bytes.split_off(..length).ok_or_else(|| broken("is cut short"))
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Flaw> {
        self.bytes(Some(N)).map(|bytes| std::array::from_fn(|at| bytes[at]))
    }

    pub fn string(&mut self) -> Result<&'a str, Flaw> {
        str::from_utf8(self.bytes(None)?).map_err(|_| broken("has a string that is not UTF-8"))
    }

    /// One of a union's branches or an enum's symbols.
    pub fn choice<'c, T>(&mut self, choices: &'c [T]) -> Result<&'c T, Flaw> {
        let chosen = usize::try_from(self.long()?).ok().and_then(|index| choices.get(index));
        chosen.ok_or_else(|| broken("chooses what its union or enum does not have"))
    }

    /// Has `read` take each element of an array or entry of a map, given its index. Returns how many there were.
    pub fn elements(&mut self, mut read: impl FnMut(&mut Self, usize) -> Result<(), Flaw>) -> Result<usize, Flaw> {
        let mut count = 0;
        loop {
            let block = self.long()?;
            match block {
                0 => return Ok(count),
                // The block's size in bytes follows.
                ..0 => _ = self.long()?,
                _ => {}
            }
            for _ in 0..block.unsigned_abs() {
                self.count_value()?;
                read(self, count)?;
                count += 1;
            }
        }
    }

    #[inline(always)]
    pub fn scalar(&mut self, leaf: Leaf, visit: impl FnOnce(Scalar<'_>) -> Result<(), Flaw>) -> Result<(), Flaw> {
        let unscaled;
        visit(match leaf {
            Leaf::Bool => match self.array()? {
                [byte @ (0 | 1)] => Scalar::Bool(byte == 1),
                _ => return Err(broken("has a boolean that is neither true nor false")),
            },
            Leaf::Int | Leaf::Long => Scalar::Int(self.long()?.into()),
            Leaf::Float => Scalar::Float(f32::from_le_bytes(self.array()?).into()),
            Leaf::Double => Scalar::Float(f64::from_le_bytes(self.array()?)),
            Leaf::String => Scalar::Text(self.string()?),
            Leaf::Bytes(size) => Scalar::Bytes(self.bytes(size)?),
            Leaf::Uuid(size) => {
                Scalar::Uuid(self.bytes(size)?.try_into().map_err(|_| broken("has a UUID of the wrong size"))?)
            }
            Leaf::Decimal(size, digits) => {
                unscaled = big_endian(self.bytes(size)?)?;
                Scalar::Decimal(&unscaled, digits.scale)
            }
            Leaf::Date => Scalar::Date(self.long()?),
            Leaf::Time(unit) => Scalar::Time(micros(self.long()?, unit)),
            Leaf::Timestamp(unit) => Scalar::Timestamp(micros(self.long()?, unit)),
        })
    }

    pub fn skip(&mut self, shape: Id, depth: usize) -> Result<(), Flaw> {
        match self.enter(shape, depth)? {
            Shape::Null => Ok(()),
            Shape::Leaf(Leaf::String) => self.bytes(None).map(drop),
            Shape::Leaf(Leaf::Decimal(size, _)) => self.bytes(*size).map(drop),
            Shape::Leaf(leaf) => self.scalar(*leaf, |_| Ok(())),
            Shape::Enum(symbols) => self.choice(symbols).map(drop),
            Shape::Array(element) => self.elements(|this, _| this.skip(*element, depth + 1)).map(drop),
            Shape::Map(value) => {
                self.elements(|this, _| this.bytes(None).and_then(|_| this.skip(*value, depth + 1))).map(drop)
            }
            Shape::Union(branches) => self.choice(branches).and_then(|branch| self.skip(*branch, depth + 1)),
            Shape::Record(members) => members.iter().try_for_each(|member| self.skip(member.shape, depth + 1)),
        }
    }

    fn enter(&mut self, shape: Id, depth: usize) -> Result<&'a Shape, Flaw> {
        if depth > MAX_DEPTH {
            return Err(Flaw::new(format!("the value is nested over {MAX_DEPTH} deep. Flatten it")));
        }
        self.count_value().map(|()| &self.shapes[shape])
    }

    /// A union is written as its value alone. Stops when `check` refuses what has been written.
    pub fn write_json(
        &mut self,
        shape: Id,
        depth: usize,
        to: &mut Vec<u8>,
        check: &dyn Fn(&[u8]) -> Result<(), Flaw>,
    ) -> Result<(), Flaw> {
        let start = |index: usize, name: Option<&str>, to: &mut Vec<u8>| {
            to.extend((index > 0).then_some(b','));
            if let Some(name) = name {
                write_string(name, to);
                to.push(b':');
            }
        };
        match self.enter(shape, depth)? {
            Shape::Null => to.extend_from_slice(b"null"),
            Shape::Leaf(leaf) => self.scalar(*leaf, |value| {
                value.write_json(to);
                Ok(())
            })?,
            Shape::Enum(symbols) => write_string(self.choice(symbols)?, to),
            Shape::Union(branches) => {
                self.choice(branches).and_then(|it| self.write_json(*it, depth + 1, to, check))?
            }
            Shape::Array(element) => {
                to.push(b'[');
                self.elements(|this, index| {
                    start(index, None, to);
                    this.write_json(*element, depth + 1, to, check)
                })?;
                to.push(b']');
            }
            Shape::Map(value) => {
                to.push(b'{');
                self.elements(|this, index| {
                    start(index, Some(this.string()?), to);
                    this.write_json(*value, depth + 1, to, check)
                })?;
                to.push(b'}');
            }
            Shape::Record(members) => {
                to.push(b'{');
                for (index, member) in members.iter().enumerate() {
                    start(index, Some(&member.name), to);
                    self.write_json(member.shape, depth + 1, to, check)?;
                }
                to.push(b'}');
            }
        }
        check(to)
    }
}

fn micros(number: i64, unit: Unit) -> i64 {
    match unit {
        Unit::Millis => number.saturating_mul(1000),
        Unit::Micros => number,
        Unit::Nanos => number.div_euclid(1000),
    }
}

fn big_endian(bytes: &[u8]) -> Result<i256, Flaw> {
    let mut wide = [if bytes.first().is_some_and(|&first| first >= 0x80) { 0xff } else { 0 }; 32];
    let start = wide.len().checked_sub(bytes.len()).ok_or_else(|| Flaw::new("the decimal takes over 32 bytes"))?;
    wide[start..].copy_from_slice(bytes);
    Ok(i256::from_be_bytes(wide))
}
