//! Values written as text: a CSV cell, a line, or a JSON string.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::de::IgnoredAny;

use super::schema::{IntRange, Kind, Node};
use super::{Columns, Flaw, json, time};
use crate::bad_record::{listed, shown};

/// The width of the integers that a JavaScript number holds exactly.
const JAVASCRIPT_BITS: u8 = 54;

impl Node {
    /// Spaces are a value only to a string.
    #[inline(always)]
    pub fn is_blank(&self, text: &[u8]) -> bool {
        text.is_empty() || (text[0] <= b' ' && text.trim_ascii().is_empty() && !self.is_string())
    }

    fn is_string(&self) -> bool {
        match &self.kind {
            Kind::Optional(inner) => inner.is_string(),
            kind => matches!(kind, Kind::String),
        }
    }

    /// `text` is UTF-8. The commonest types are kept apart from the rest so that they inline into a row's loop.
    #[inline(always)]
    pub fn push_text(&self, text: &[u8], columns: &mut Columns) -> Result<(), Flaw> {
        let mut node = self;
        while let Kind::Optional(inner) = &node.kind {
            if inner.is_blank(text) {
                node.push_absent(columns);
                return Ok(());
            }
            columns.push(node.column, [1]);
            node = inner;
        }
        match &node.kind {
            Kind::String => columns.push_blob(node.column, text),
            Kind::Int(range) => match short_integer(text) {
                Some(number) => columns.push(node.column, range.check(number.into())?),
                None => return node.push_rare_text(text, columns),
            },
            Kind::Timestamp => match time::usual_timestamp(text).or_else(|| time::usual_millis(short_integer(text)?)) {
                Some(micros) => columns.push(node.column, micros.to_le_bytes()),
                None => return node.push_rare_text(text, columns),
            },
            Kind::Enum(names)
                if names.iter().any(|name| name.len() == text.len() && name.bytes().eq(text.iter().copied())) =>
            {
                columns.push_blob(node.column, text);
            }
            _ => return node.push_rare_text(text, columns),
        }
        Ok(())
    }

    fn push_rare_text(&self, text: &[u8], columns: &mut Columns) -> Result<(), Flaw> {
        let whole = str::from_utf8(text).map_err(|error| Flaw::new(error.to_string()))?;
        let (text, column) = (whole.trim(), self.column);
        match &self.kind {
            Kind::Any if text.starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(text).is_ok() => {
                columns.push_blob(column, text.as_bytes());
            }
            Kind::Any => columns.push_blob_with(column, |json| json::write_string(whole, json)),
            Kind::Bytes => {
                let bytes = BASE64.decode(text).map_err(|_| self.mismatch(text, ""))?;
                columns.push_blob(column, &bytes);
            }
            Kind::Enum(names) => match names.iter().find(|name| *name == whole || *name == text) {
                Some(name) => columns.push_blob(column, name.as_bytes()),
                None => return Err(Flaw::new(format!("expected one of {}, found {}", listed(names), shown(text)))),
            },
            _ if text.is_empty() => {
                let expected = self.expected();
                return Err(Flaw::new(format!("expected {expected}, found nothing. Fill it in, or make it optional")));
            }
            // The typographer's minus, which comes with numbers copied from a page.
            Kind::Int(_) | Kind::Float | Kind::Decimal if text.starts_with('\u{2212}') => {
                self.push_rare_text(text.replacen('\u{2212}', "-", 1).as_bytes(), columns)?;
            }
            Kind::Bool => columns.push(column, [boolean(text).ok_or_else(|| self.mismatch(text, ""))?.into()]),
            Kind::Int(range) => columns.push(column, range.check(integer(text).ok_or_else(|| self.no_number(text))?)?),
            Kind::Float => columns.push(column, float(text).ok_or_else(|| self.no_number(text))?.to_le_bytes()),
            Kind::Decimal if is_decimal(text) => columns.push_blob(column, text.as_bytes()),
            Kind::Decimal => return Err(self.no_number(text)),
            Kind::Timestamp => columns.push(column, time::timestamp(text)?.to_le_bytes()),
            Kind::Date => columns.push(column, time::date(text)?.to_le_bytes()),
            _ => json::push(self, text.as_bytes(), columns)?,
        }
        Ok(())
    }

    fn mismatch(&self, text: &str, remedy: &str) -> Flaw {
        Flaw::new(format!("expected {}, found {}{remedy}", self.expected(), shown(text)))
    }

    fn no_number(&self, text: &str) -> Flaw {
        let digits: String = text.chars().filter(|&it| !it.is_whitespace() && !",.'’_".contains(it)).collect();
        let remedy = if ["na", "n/a", "null", "none", "\\n", "-"].iter().any(|it| text.eq_ignore_ascii_case(it)) {
            ". Leave a missing value empty, in an optional field"
        } else if matches!(self.kind, Kind::Int(_)) && is_decimal(text) {
            ". Write it in plain digits, with no thousands separator, or read it as a float"
        } else if digits != text && is_decimal(&digits) {
            ". Write numbers with a decimal point, not a decimal comma, and with no thousands separator"
        } else {
            ""
        };
        self.mismatch(text, remedy)
    }
}

impl IntRange {
    pub fn new(bits: u8, signed: bool) -> Result<Self, String> {
        if !(1..=64).contains(&bits) {
            return Err(format!("an integer has from 1 to 64 bits, not {bits}"));
        }
        let least = if signed { -(1 << (bits - 1)) } else { 0 };
        Ok(Self { least, greatest: least + (1 << bits) - 1, bits })
    }

    /// The number as its column holds it.
    #[inline(always)]
    pub fn check(&self, number: i128) -> Result<[u8; 8], Flaw> {
        if (self.least..=self.greatest).contains(&number) {
            Ok((number as u64).to_le_bytes())
        } else {
            Err(self.exceeded_by(number))
        }
    }

    #[cold]
    pub fn exceeded_by(&self, number: impl std::fmt::Display) -> Flaw {
        let remedy = match self.bits {
            JAVASCRIPT_BITS => "A JavaScript number would round it: use bigint",
            64 => "Read it as a decimal or a string",
            _ => "Use a wider type",
        };
        Flaw::new(format!("{number} is outside the range {} to {}. {remedy}", self.least, self.greatest))
    }
}

/// Digits that cannot overflow, with or without a minus.
#[inline(always)]
fn short_integer(text: &[u8]) -> Option<i64> {
    let negative = *text.first()? == b'-';
    let digits = &text[usize::from(negative)..];
    if !(1..=18).contains(&digits.len()) {
        return None;
    }
    let (eights, rest) = digits.as_chunks();
    let start = eights.iter().try_fold(0, |number, &eight| Some(number * 100_000_000 + eight_digits(eight)?))?;
    let magnitude = rest
        .iter()
        .try_fold(start, |number: i64, digit| digit.is_ascii_digit().then(|| number * 10 + i64::from(digit - b'0')))?;
    Some(if negative { -magnitude } else { magnitude })
}

#[inline(always)]
pub(super) fn eight_digits(text: [u8; 8]) -> Option<i64> {
    let (number, are_digits) = digits_as_number(u64::from_le_bytes(text), 8);
    are_digits.then_some(number)
}

/// Reads the first `count` bytes of a little-endian word, and says whether they are digits.
///
/// Each step joins neighbouring numbers in the word: digits, then pairs of them, then fours.
#[inline(always)]
pub(super) fn digits_as_number(word: u64, count: usize) -> (i64, bool) {
    let each = |byte| u64::from_le_bytes([byte; 8]);
    let digits = (word ^ each(b'0')).unbounded_shl(64 - 8 * count as u32);
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    (
        (fours.wrapping_mul(10_000 << 32 | 1) >> 32) as i64,
        (digits.wrapping_add(each(0x7f - 9)) | digits) & each(0x80) == 0,
    )
}

/// Takes the `7.0` of a data frame too, but not `7.000`, which is seven thousand in much of the world.
fn integer(text: &str) -> Option<i128> {
    text.strip_suffix(".0").or_else(|| text.strip_suffix(".00")).unwrap_or(text).parse().ok()
}

fn float(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite() || !is_decimal(text))
}

/// A float's spelling, without the words for infinity and NaN.
pub fn is_decimal(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit()) && text.parse::<f64>().is_ok()
}

fn boolean(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 4]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    let yes = is_among(["true", "t", "yes", "1"]);
    (yes || is_among(["false", "f", "no", "0"])).then_some(yes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_integer_is_what_the_standard_library_reads() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut text: Vec<u8> = (0..random.usize(1..=18)).map(|_| random.u8(b'0'..=b'9')).collect();
            let place = random.usize(..2 * text.len());
            text.get_mut(place).into_iter().for_each(|byte| *byte = random.choice(*b"-/: \x00\xb5\xff").unwrap());
            assert_eq!(short_integer(&text), str::from_utf8(&text).ok().and_then(|text| text.parse().ok()));
        }
    }
}
