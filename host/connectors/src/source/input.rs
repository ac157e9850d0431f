//! From stored bytes to UTF-8 text.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::Waker;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use tidemill_storage::Storage;

use super::pipe::{self, Pipe};
use super::position::Origin;
use crate::store::{self, Bytes, InputFile};

/// The buffers and tables of gzip and of the decoder.
const UNPACKING_BYTES: usize = 96 << 10;

pub struct Input {
    /// Gives `WouldBlock` rather than wait.
    pub text: Bytes,
    /// How much of the file has been taken, if that is not the offset in the text. Such an input cannot seek.
    pub stored_bytes: Option<Arc<AtomicU64>>,
    pub footprint: usize,
}

pub fn open(storage: &Storage, origin: &Origin, offset: u64, waker: &Waker) -> io::Result<Input> {
    static STDIN_IS_TAKEN: AtomicBool = AtomicBool::new(false);
    if matches!(origin, Origin::Pipe { .. } | Origin::Stdin) {
        storage.grants().check_pipe(origin.name()).map_err(io::Error::other)?;
    }
    let piped = |pipe: Pipe| Input {
        text: Box::new(pipe),
        stored_bytes: Some(Arc::default()),
        footprint: pipe::FOOTPRINT + UNPACKING_BYTES,
    };
    match origin {
        Origin::File(file) => open_file(storage, file, offset),
        Origin::Pipe { path } => {
            let path = path.clone();
            Pipe::spawn(move || text(&path, store::open_pipe(&path)?), waker).map(piped)
        }
        Origin::Stdin if STDIN_IS_TAKEN.swap(true, Relaxed) => Err(io::Error::other(
            "what was read before the job restarted cannot be read again. Read a file, or do not restart the job",
        )),
        Origin::Stdin => Pipe::spawn(|| text("", Box::new(io::stdin())), waker).map(piped),
    }
}

fn open_file(storage: &Storage, file: &InputFile, offset: u64) -> io::Result<Input> {
    if let Some(start) = start_of_plain_text(storage, file)? {
        let text = file.read(storage, start.saturating_add(offset)..u64::MAX)?;
        return Ok(Input { text, stored_bytes: None, footprint: file.read_ahead() });
    }
    let taken = Arc::<AtomicU64>::default();
    let mut text = text(&file.path, Box::new(Counted(file.read(storage, 0..u64::MAX)?, taken.clone())))?;
    if io::copy(&mut text.by_ref().take(offset), &mut io::sink())? < offset {
        return Err(store::shrunk());
    }
    Ok(Input { text, stored_bytes: Some(taken), footprint: file.read_ahead() + UNPACKING_BYTES })
}

/// Where the text starts, if the file holds it byte for byte and so can be entered anywhere.
pub fn start_of_plain_text(storage: &Storage, file: &InputFile) -> io::Result<Option<u64>> {
    if is_gzip(&file.path) {
        return Ok(None);
    }
    let mut start = Vec::new();
    file.read(storage, 0..3)?.read_to_end(&mut start)?;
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
