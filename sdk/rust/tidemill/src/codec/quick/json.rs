//! JSON, byte for byte as `serde_json` writes it.

use serde::Serialize;

use super::{Declined, Format, Group, Written};

pub struct Json;

#[inline(never)]
fn by_library(to: &mut Vec<u8>, value: impl Serialize) {
    serde_json::to_writer(to, &value).expect("a Vec takes every write");
}

#[inline(always)]
fn needs_escape(byte: u8) -> bool {
    (byte < b' ') | (byte == b'"') | (byte == b'\\')
}

/// Looks at eight bytes at a time.
#[inline]
fn is_plain(text: &[u8]) -> bool {
    let each = |byte| u64::from_le_bytes([byte; 8]);
    let below = |word: u64, bound| word.wrapping_sub(each(bound)) & !word;
    let escapes = |word: &[u8; 8]| {
        let word = u64::from_le_bytes(*word);
        (below(word, b' ') | below(word ^ each(b'"'), 1) | below(word ^ each(b'\\'), 1)) & each(0x80)
    };
    match text.last_chunk() {
        Some(last) => text.as_chunks().0.iter().fold(escapes(last), |found, word| found | escapes(word)) == 0,
        None => !text.iter().copied().any(needs_escape),
    }
}

#[inline(always)]
fn quoted(to: &mut Vec<u8>, text: &str, is_plain: bool) {
    if is_plain {
        to.push(b'"');
        to.extend_from_slice(text.as_bytes());
        to.push(b'"');
    } else {
        by_library(to, text);
    }
}

/// The compiler works out whether it is plain.
#[inline(always)]
fn constant(to: &mut Vec<u8>, name: &'static str) {
    quoted(to, name, !name.bytes().fold(false, |found, byte| found | needs_escape(byte)));
}

impl Format for Json {
    const IS_NAMED: bool = true;

    #[inline(always)]
    fn boolean(to: &mut Vec<u8>, value: bool) {
        if value { to.extend_from_slice(b"true") } else { to.extend_from_slice(b"false") }
    }

    #[inline]
    fn signed(to: &mut Vec<u8>, value: i64, _: usize) {
        to.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
    }

    #[inline]
    fn unsigned(to: &mut Vec<u8>, value: u64, _: usize) {
        to.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
    }

    fn single(to: &mut Vec<u8>, value: f32) {
        by_library(to, value);
    }

    fn double(to: &mut Vec<u8>, value: f64) {
        by_library(to, value);
    }

    #[inline]
    fn text(to: &mut Vec<u8>, value: &str) {
        quoted(to, value, is_plain(value.as_bytes()));
    }

    fn bytes(_: &mut Vec<u8>, _: &[u8]) -> Written {
        Err(Declined)
    }

    #[inline(always)]
    fn none(to: &mut Vec<u8>) {
        to.extend_from_slice(b"null");
    }

    #[inline(always)]
    fn unit_variant(to: &mut Vec<u8>, _: u32, name: &'static str) {
        constant(to, name);
    }

    #[inline(always)]
    fn open_variant(to: &mut Vec<u8>, _: u32, name: &'static str) {
        to.push(b'{');
        Self::member(to, true, Some(name));
    }

    #[inline(always)]
    fn close_variant(to: &mut Vec<u8>) {
        to.push(b'}');
    }

    #[inline(always)]
    fn open(to: &mut Vec<u8>, group: Group, _: usize) -> Written {
        to.push(if group == Group::Struct { b'{' } else { b'[' });
        // There are rules for which keys become strings, and how.
        if group == Group::Map { Err(Declined) } else { Ok(()) }
    }

    #[inline(always)]
    fn member(to: &mut Vec<u8>, is_first: bool, name: Option<&'static str>) {
        if !is_first {
            to.push(b',');
        }
        if let Some(name) = name {
            constant(to, name);
            to.push(b':');
        }
    }

    #[inline(always)]
    fn close(to: &mut Vec<u8>, group: Group) {
        to.push(if group == Group::Struct { b'}' } else { b']' });
    }
}
