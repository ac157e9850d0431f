//! From stored bytes to UTF-8 text.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Waker;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::pipe::{self, Pipe};
use super::position::Origin;
use crate::store;

/// The buffers and tables of gzip and of the decoder.
const UNPACKING_BYTES: usize = 96 << 10;

pub type Bytes = Box<dyn Read + Send>;

pub struct Input {
    /// Gives `WouldBlock` rather than wait.
    pub text: Bytes,
    /// How much of the file has been taken, if that is not the offset in the text. Such an input cannot seek.
    pub stored_bytes: Option<Arc<AtomicU64>>,
    pub footprint: usize,
}

pub fn open(origin: &Origin, offset: u64, waker: &Waker) -> io::Result<Input> {
    let piped = |pipe: Pipe| Input {
        text: Box::new(pipe),
        stored_bytes: Some(Arc::default()),
        footprint: pipe::FOOTPRINT + UNPACKING_BYTES,
    };
    match origin {
        Origin::File { path, .. } => open_file(path, offset),
        _ if offset > 0 => Err(io::Error::other("a pipe cannot be read again from where it was left. Read a file")),
        Origin::Pipe { path } => {
            let path = path.clone();
            Pipe::spawn(move || text(&path, store::read_from(&path, 0)?), waker).map(piped)
        }
        Origin::Stdin => Pipe::spawn(|| text("", Box::new(io::stdin())), waker).map(piped),
    }
}

fn open_file(path: &str, offset: u64) -> io::Result<Input> {
    if let Some(start) = start_of_plain_text(path)? {
        return Ok(Input { text: store::read_from(path, start + offset)?, stored_bytes: None, footprint: 0 });
    }
    let taken = Arc::<AtomicU64>::default();
    let mut text = text(path, Box::new(Counted(store::read_from(path, 0)?, taken.clone())))?;
    if io::copy(&mut text.by_ref().take(offset), &mut io::sink())? < offset {
        return Err(store::shrunk());
    }
    Ok(Input { text, stored_bytes: Some(taken), footprint: UNPACKING_BYTES })
}

/// Where the text starts, if the file holds it byte for byte and so can be entered anywhere.
pub fn start_of_plain_text(path: &str) -> io::Result<Option<u64>> {
    if is_gzip(path) {
        return Ok(None);
    }
    let mut start = Vec::new();
    store::read_from(path, 0)?.take(3).read_to_end(&mut start)?;
    let (encoding, mark) = Encoding::for_bom(&start).unwrap_or((UTF_8, 0));
    Ok((encoding == UTF_8).then_some(mark as u64))
}

fn is_gzip(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, extension)| extension.eq_ignore_ascii_case("gz"))
}

fn text(path: &str, stored: Bytes) -> io::Result<Bytes> {
    let unpacked: Bytes = if is_gzip(path) { Box::new(Gunzip(MultiGzDecoder::new(stored))) } else { stored };
    let mut unpacked = BufReader::new(unpacked);
    // The decoder waits for three bytes, which would hold back a pipe's first line of one letter.
    if unpacked.fill_buf()?.ends_with(b"\n") && unpacked.buffer().len() < 3 {
        return Ok(Box::new(unpacked));
    }
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(unpacked)))
}

struct Gunzip(MultiGzDecoder<Bytes>);

impl Read for Gunzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => io::Error::other("the gzip data is truncated. Copy or download the file again"),
            ErrorKind::InvalidInput | ErrorKind::InvalidData => io::Error::other(format!(
                "it is damaged, or is not gzip ({error}). Copy the file again, or take .gz off its name"
            )),
            _ => error,
        })
    }
}

struct Counted(Bytes, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| _ = self.1.fetch_add(count as u64, Relaxed))
    }
}
