//! The columns of bytes that pass between host and guest: see "Frames" in docs/writing-an-sdk.md.
//!
//! Whatever is parsed here may come from a hostile guest, so every length is checked once, up front.

mod blobs;
mod column;

pub use blobs::{Blobs, BlobsBuf};
pub use column::{Column, ColumnBuf, Number};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the job's SDK broke the protocol: {0}")]
pub struct Malformed(pub String);

impl Malformed {
    pub fn new(problem: impl Into<String>) -> Self {
        Self(problem.into())
    }
}

/// Replaces the contents of `frame` with these columns.
pub fn write(frame: &mut Vec<u8>, columns: &[&[u8]]) {
    let pad = |frame: &mut Vec<u8>| frame.resize(frame.len().next_multiple_of(8), 0);
    frame.clear();
    frame.extend_from_slice(&(columns.len() as u32).to_le_bytes());
    for column in columns {
        frame.extend_from_slice(&(column.len() as u32).to_le_bytes());
    }
    pad(frame);
    for column in columns {
        frame.extend_from_slice(column);
        pad(frame);
    }
}

/// The first `N` columns of a frame. Those that it lacks are empty.
pub fn read<const N: usize>(frame: &[u8]) -> Result<[&[u8]; N], Malformed> {
    let cut_short = || Malformed::new("a frame is shorter than its header says");
    let (count, rest) = frame.split_first_chunk::<4>().ok_or_else(cut_short)?;
    let count = u32::from_le_bytes(*count) as usize;
    let lengths = Column::<u32>::parse(rest.get(..count * 4).ok_or_else(cut_short)?)?;
    let mut columns = [&frame[..0]; N];
    let mut end = 4 + count * 4;
    for (column, length) in columns.iter_mut().zip(lengths.iter()) {
        let start = end.next_multiple_of(8);
        end = start + length as usize;
        *column = frame.get(start..end).ok_or_else(cut_short)?;
    }
    Ok(columns)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_are_padded_and_missing_ones_are_empty() {
        let mut frame = Vec::new();
        write(&mut frame, &[b"abc", b"d"]);
        assert_eq!(frame, b"\x02\0\0\0\x03\0\0\0\x01\0\0\0\0\0\0\0abc\0\0\0\0\0d\0\0\0\0\0\0\0");
        assert_eq!(read(&frame), Ok([&b"abc"[..], b"d", b""]));
        assert_eq!(read(&frame), Ok([&b"abc"[..]]));
    }

    #[test]
    fn a_frame_cut_short_is_refused() {
        let mut frame = Vec::new();
        write(&mut frame, &[b"abc", b"12345678"]);
        for length in 0..frame.len() {
            assert!(read::<2>(&frame[..length]).is_err(), "{length}");
        }
        assert!(read::<2>(&u32::MAX.to_le_bytes()).is_err());
    }

    #[test]
    fn blobs_must_end_in_order_and_within_their_bytes() {
        let parse = |ends: &[u32]| {
            let ends: Vec<u8> = ends.iter().flat_map(|end| end.to_le_bytes()).collect();
            Blobs::parse(&ends, b"abc").map(|blobs| blobs.iter().map(<[u8]>::to_vec).collect::<Vec<_>>())
        };
        assert_eq!(parse(&[1, 1, 3]).unwrap(), [&b"a"[..], b"", b"bc"]);
        assert!(parse(&[2, 1, 3]).is_err());
        assert!(parse(&[1, 4]).is_err());
    }
}
