//! Takes apart the commonest kind of JSON, several times as fast as a whole parser: one object of plain values.
//!
//! It declines whatever else it meets, valid or not. What it finds goes to the same visitor as the parser's values do.

use serde::de::value::Error;
use serde::de::{DeserializeSeed, Deserializer, Visitor};

use super::{Member, Target, missing};
use crate::decode::scalar::eight_digits;
use crate::decode::schema::{Field, Kind, Node};
use crate::decode::{Columns, Flaw};

const MAX_FIELDS: usize = 32;
/// So many cannot overflow.
const MAX_DIGITS: usize = 18;

#[derive(Clone, Copy)]
enum Token<'a> {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(&'a str),
}

/// A field's name with its quotes and colon, to be compared at once.
#[derive(Clone, Copy)]
pub struct Label {
    bytes: u128,
    mask: u128,
    length: usize,
}

impl Label {
    /// One that is too long matches nothing.
    fn of(field: &Field) -> Self {
        let (text, mut bytes) = (format!("\"{}\":", field.name), [0; 16]);
        let Some(start) = bytes.get_mut(..text.len()) else { return Self { bytes: 1, mask: 0, length: 0 } };
        start.copy_from_slice(text.as_bytes());
        Self { bytes: u128::from_le_bytes(bytes), mask: u128::MAX >> (8 * (16 - text.len())), length: text.len() }
    }
}

/// One for each field, if its objects can be of that kind.
pub fn labels(root: &Node) -> Option<Vec<Label>> {
    fn is_plain(node: &Node) -> bool {
        match &node.kind {
            Kind::Optional(inner) => is_plain(inner),
            // Those two take their text as it was written.
            kind => !matches!(kind, Kind::Any | Kind::Decimal) && !node.is_nested(),
        }
    }
    let Kind::Record(fields) = &root.kind else { return None };
    let is_simple =
        |field: &Field| field.aliases.is_empty() && !field.name.bytes().any(ends_text) && is_plain(&field.value);
    (fields.len() <= MAX_FIELDS && fields.iter().all(is_simple)).then(|| fields.iter().map(Label::of).collect())
}

/// `None` if it declines, and then it has added nothing.
#[inline]
pub fn push(fields: &[Field], labels: &[Label], text: &str, columns: &mut Columns) -> Option<Result<(), Flaw>> {
    let mut tokens = [None; MAX_FIELDS];
    Input { text, at: 0 }.object(fields, labels, &mut tokens)?;
    let mut target = Target { columns, flaw: None };
    for (field, token) in fields.iter().zip(&tokens) {
        match *token {
            Some(token) => {
                if let Err(error) = (Member { field, target: &mut target }).deserialize(token) {
                    return Some(Err(target
                        .flaw
                        .unwrap_or_else(|| Flaw::new(error.to_string()))
                        .in_field(&field.name)));
                }
            }
            None if field.is_required() => return Some(Err(missing(field))),
            None => field.push_absent(target.columns),
        }
    }
    Some(Ok(()))
}

#[inline(always)]
fn ends_text(byte: u8) -> bool {
    byte < b' ' || byte == b'"' || byte == b'\\'
}

struct Input<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Input<'a> {
    #[inline(always)]
    fn object(
        mut self,
        fields: &[Field],
        labels: &[Label],
        tokens: &mut [Option<Token<'a>>; MAX_FIELDS],
    ) -> Option<()> {
        self.take(b'{')?;
        let mut likeliest = 0;
        loop {
            let index = match labels.get(likeliest).and_then(|label| self.take_label(label)) {
                Some(()) => Some(likeliest),
                None => {
                    let name = self.take(b'"').and_then(|()| self.text())?;
                    self.take(b':')?;
                    (likeliest..fields.len()).chain(0..likeliest).find(|&index| fields[index].name == name)
                }
            };
            let token = self.value()?;
            if let Some(index) = index {
                tokens[index].replace(token).is_none().then_some(())?;
                likeliest = index + 1;
            }
            if self.take(b',').is_none() {
                self.take(b'}')?;
                return self.rest().iter().all(|&byte| byte == b' ').then_some(());
            }
        }
    }

    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// The next byte that is not a space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn take(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.at += 1)
    }

    #[inline(always)]
    fn take_label(&mut self, label: &Label) -> Option<()> {
        self.peek()?;
        let next = match self.rest().first_chunk() {
            Some(&next) => u128::from_le_bytes(next),
            None => u128::from_le_bytes(*self.text.as_bytes().last_chunk()?) >> (8 * (16 - self.rest().len())),
        };
        (next & label.mask == label.bytes).then(|| self.at += label.length)
    }

    /// What follows an opening quote.
    #[inline(always)]
    fn text(&mut self) -> Option<&'a str> {
        let (start, each) = (self.at, |byte| u64::from_le_bytes([byte; 8]));
        while let Some(&word) = self.rest().first_chunk() {
            let word = u64::from_le_bytes(word);
            let below = |word: u64, bound| word.wrapping_sub(each(bound)) & !word & each(0x80);
            let ends = below(word, b' ') | below(word ^ each(b'"'), 1) | below(word ^ each(b'\\'), 1);
            self.at += ends.trailing_zeros() as usize / 8;
            if ends != 0 {
                break;
            }
        }
        self.at += self.rest().iter().position(|&byte| ends_text(byte))? + 1;
        self.text.get(start..self.at - 1).filter(|_| self.text.as_bytes()[self.at - 1] == b'"')
    }

    #[inline(always)]
    fn value(&mut self) -> Option<Token<'a>> {
        let (word, token) = match self.peek()? {
            b'"' => return self.take(b'"').and_then(|()| self.text()).map(Token::Text),
            b't' => ("true", Token::Bool(true)),
            b'f' => ("false", Token::Bool(false)),
            b'n' => ("null", Token::Null),
            _ => return self.number(),
        };
        self.rest().starts_with(word.as_bytes()).then(|| self.at += word.len()).map(|()| token)
    }

    /// Without an exponent.
    #[inline(always)]
    fn number(&mut self) -> Option<Token<'a>> {
        let (start, negative) = (self.at, self.rest().starts_with(b"-"));
        self.at += usize::from(negative);
        let (starts_with_zero, (magnitude, length)) = (self.rest().starts_with(b"0"), self.digits()?);
        if starts_with_zero && length > 1 {
            return None;
        }
        if self.rest().starts_with(b".") {
            self.at += 1;
            self.digits()?;
            return self.text[start..self.at].parse().ok().map(Token::Float);
        }
        // To the parser, -0 is a float.
        (!negative || magnitude > 0).then_some(Token::Integer(if negative { -magnitude } else { magnitude }))
    }

    #[inline(always)]
    fn digits(&mut self) -> Option<(i64, usize)> {
        let (mut number, mut length) = (0_i64, 0);
        while let Some(eight) = self.rest()[length..].first_chunk().and_then(|&it| eight_digits(it)) {
            (number, length) = (number.wrapping_mul(100_000_000).wrapping_add(eight), length + 8);
        }
        for digit in self.rest()[length..].iter().take_while(|byte| byte.is_ascii_digit()) {
            (number, length) = (number.wrapping_mul(10).wrapping_add((digit - b'0').into()), length + 1);
        }
        self.at += length;
        (1..=MAX_DIGITS).contains(&length).then_some((number, length))
    }
}

impl<'de> Deserializer<'de> for Token<'de> {
    type Error = Error;

    #[inline(always)]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Null => visitor.visit_unit(),
            Self::Bool(value) => visitor.visit_bool(value),
            Self::Integer(number) => visitor.visit_i64(number),
            Self::Float(number) => visitor.visit_f64(number),
            Self::Text(text) => visitor.visit_str(text),
        }
    }

    #[inline(always)]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if let Self::Null = self { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::decode::Schema;

    #[test]
    fn it_gives_what_the_parser_does_or_declines() {
        let record = json!({"record": [
            {"name": "n", "type": {"int": {"bits": 32}}},
            {"name": "name", "type": {"optional": "string"}, "default": true},
            {"name": "a rather long name", "type": "float", "default": true},
            {"name": "x", "type": "float", "default": true},
            {"name": "at", "type": {"optional": "timestamp"}},
            {"name": "ok", "type": "bool", "default": true}]});
        let schema = Schema::new(&serde_json::from_value(record).unwrap()).unwrap();
        let Kind::Record(fields) = &schema.root.kind else { unreachable!() };
        let labels = labels(&schema.root).unwrap();
        let values = [
            "7",
            "-12",
            "0",
            "-0",
            "01",
            "2.0",
            "0.1",
            "1.",
            "1e3",
            "-",
            "99999999999",
            "99999999999999999999",
            "null",
            "true",
            "fals",
            "[]",
            "\"\"",
            "\"8\"",
            "\"a long text, with é in it\"",
            "\"a\\nb\"",
            "\"a\tb\"",
            "\"2024-01-31T09:30:00Z\"",
        ];
        let (mut random, mut taken) = (fastrand::Rng::with_seed(1), [0; 2]);
        for _ in 0..40_000 {
            let mut members = vec![format!("\"n\":{}", random.i8(..))];
            for _ in 0..random.usize(..4) {
                let name = random.choice(["name", "x", "at", "ok", "n", "na", "names", "a rather long name"]).unwrap();
                members.push(format!(
                    "\"{name}\"{}{}",
                    random.choice([":", " : "]).unwrap(),
                    random.choice(values).unwrap()
                ));
            }
            random.shuffle(&mut members);
            let mut text = format!("{{{}}}", members[random.usize(..8) / 7..].join(", "));
            if random.u8(..8) == 0 {
                text.insert(
                    text.floor_char_boundary(random.usize(..=text.len())),
                    random.choice(",\"} x".chars().collect::<Vec<_>>()).unwrap(),
                );
            }
            let (mut ours, mut parsers) = (schema.columns(), schema.columns());
            let Some(outcome) = push(fields, &labels, &text, &mut ours) else { continue };
            assert_eq!(
                outcome.is_ok(),
                super::super::push(&schema.root, text.as_bytes(), &mut parsers).is_ok(),
                "{text}"
            );
            assert!(outcome.is_err() || ours.slices().eq(parsers.slices()), "{text}");
            taken[usize::from(outcome.is_ok())] += 1;
        }
        assert!(taken.iter().all(|&count| count > 2_000), "{taken:?}");
    }
}
