//! MessagePack, byte for byte as `rmp_serde` writes it with fields by name.

use super::{Format, Group, Written};

pub struct Msgpack;

#[inline(always)]
fn marked<const N: usize>(to: &mut Vec<u8>, marker: u8, bytes: [u8; N]) {
    to.push(marker);
    to.extend_from_slice(&bytes);
}

/// `wide` is the marker of a length of two bytes. That of four follows it.
#[inline(never)]
fn long(to: &mut Vec<u8>, wide: u8, length: usize) {
    match u16::try_from(length) {
        Ok(length) => marked(to, wide, length.to_be_bytes()),
        Err(_) => marked(to, wide + 1, (length as u32).to_be_bytes()),
    }
}

impl Format for Msgpack {
    const IS_NAMED: bool = true;

    #[inline(always)]
    fn boolean(to: &mut Vec<u8>, value: bool) {
        to.push(0xc2 + u8::from(value));
    }

    #[inline]
    fn signed(to: &mut Vec<u8>, value: i64, width: usize) {
        match value {
            0.. => Self::unsigned(to, value as u64, width),
            -0x20.. => to.push(value as u8),
            -0x80.. => marked(to, 0xd0, [value as u8]),
            -0x8000.. => marked(to, 0xd1, (value as i16).to_be_bytes()),
            -0x8000_0000.. => marked(to, 0xd2, (value as i32).to_be_bytes()),
            _ => marked(to, 0xd3, value.to_be_bytes()),
        }
    }

    #[inline]
    fn unsigned(to: &mut Vec<u8>, value: u64, _: usize) {
        match u32::try_from(value) {
            Ok(small @ ..0x80) => to.push(small as u8),
            Ok(value) => {
                // Whether it takes 1, 2 or 4 bytes is hard to predict, so that is not a branch.
                let size = u32::from(value > 0xff) + u32::from(value > 0xffff);
                let [a, b, c, d] = (value << (32 - (8 << size))).to_be_bytes();
                let end = to.len() + 1 + (1 << size);
                to.extend_from_slice(&[0xcc + size as u8, a, b, c, d]);
                to.truncate(end);
            }
            Err(_) => marked(to, 0xcf, value.to_be_bytes()),
        }
    }

    #[inline]
    fn single(to: &mut Vec<u8>, value: f32) {
        marked(to, 0xca, value.to_be_bytes());
    }

    #[inline]
    fn double(to: &mut Vec<u8>, value: f64) {
        marked(to, 0xcb, value.to_be_bytes());
    }

    #[inline(always)]
    fn text(to: &mut Vec<u8>, value: &str) {
        match value.len() {
            length @ ..0x20 => to.push(0xa0 | length as u8),
            length @ ..0x100 => to.extend_from_slice(&[0xd9, length as u8]),
            length => long(to, 0xda, length),
        }
        to.extend_from_slice(value.as_bytes());
    }

    fn bytes(to: &mut Vec<u8>, value: &[u8]) -> Written {
        match u8::try_from(value.len()) {
            Ok(length) => marked(to, 0xc4, [length]),
            Err(_) => long(to, 0xc5, value.len()),
        }
        to.extend_from_slice(value);
        Ok(())
    }

    #[inline(always)]
    fn none(to: &mut Vec<u8>) {
        to.push(0xc0);
    }

    #[inline(always)]
    fn unit_variant(to: &mut Vec<u8>, _: u32, name: &'static str) {
        Self::text(to, name);
    }

    #[inline(always)]
    fn open_variant(to: &mut Vec<u8>, _: u32, name: &'static str) {
        to.push(0x81);
        Self::text(to, name);
    }

    #[inline(always)]
    fn open(to: &mut Vec<u8>, group: Group, length: usize) -> Written {
        let (short, wide) = if matches!(group, Group::Struct | Group::Map) { (0x80, 0xde) } else { (0x90, 0xdc) };
        if length < 0x10 {
            to.push(short | length as u8)
        } else {
            long(to, wide, length)
        }
        Ok(())
    }

    #[inline(always)]
    fn member(to: &mut Vec<u8>, _: bool, name: Option<&'static str>) {
        if let Some(name) = name {
            Self::text(to, name);
        }
    }
}
