//! The bytes of a row group's wanted columns, fetched as the library asks for them and counted against the slot.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use parquet::basic::Compression;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use tidemill_budget::{Account, Reservation};
use tidemill_storage::Storage;

use super::{damaged, decoding, thrift};
use crate::bad_record::shown;
use crate::store::{self, InputFile};
use crate::{Error, Result};

/// The least that is fetched at once from a disk.
const BLOCK_BYTES: usize = 64 << 10;
/// Holds a page's header, unless it has long statistics.
const HEADER_BYTES: usize = 1 << 10;
/// A column's decompressor, levels and keys.
const DECODER_BYTES: usize = 128 << 10;
/// What the library keeps for each entry of a dictionary, beside the page.
const ENTRY_BYTES: u64 = 16;

/// Clones share it.
#[derive(Clone)]
pub struct Chunks(Arc<Mutex<State>>);

struct State {
    storage: Storage,
    file: InputFile,
    /// In the order in which they are stored.
    chunks: Vec<Chunk>,
    failure: Option<Error>,
}

struct Chunk {
    place: Range<u64>,
    unpacked_bytes: u64,
    buffer: Bytes,
    buffer_start: u64,
    dictionary_bytes: usize,
    largest_page_bytes: usize,
    memory: Reservation,
}

impl Chunks {
    pub fn new(
        storage: &Storage,
        file: &InputFile,
        columns: &[&ColumnChunkMetaData],
        memory: &Account,
    ) -> Result<Self> {
        let mut chunks = Vec::new();
        for column in columns {
            let refusal = |problem| {
                Error::Failed(format!(
                    "cannot read {}: its column {} {problem}",
                    file.path,
                    shown(column.column_path().string())
                ))
            };
            if matches!(column.compression(), Compression::LZO | Compression::BROTLI(_)) {
                return Err(refusal("is compressed with Brotli or LZO. Write it with Snappy, Zstandard, gzip or LZ4"));
            }
            if column.file_path().is_some_and(|path| !path.is_empty()) {
                return Err(refusal("is in another file. Read the files that hold the data"));
            }
            let (start, length) = decoding(file, || Ok::<_, Error>(column.byte_range()))?;
            if start + length > file.size {
                return Err(damaged(file, "a column lies past its end"));
            }
            chunks.push(Chunk {
                place: start..start + length,
                unpacked_bytes: column.uncompressed_size().max(0) as u64,
                buffer: Bytes::new(),
                buffer_start: start,
                dictionary_bytes: 0,
                largest_page_bytes: 0,
                memory: memory.reserve(DECODER_BYTES)?,
            });
        }
        chunks.sort_by_key(|chunk| (chunk.place.start, chunk.place.end));
        Ok(Self(Arc::new(Mutex::new(State { storage: storage.clone(), file: file.clone(), chunks, failure: None }))))
    }

    /// Why the library was refused bytes, if it was. Its own errors keep only text.
    pub fn take_failure(&self) -> Option<Error> {
        self.0.lock().failure.take()
    }

    fn with<T>(&self, work: impl FnOnce(&mut State) -> Result<T>) -> io::Result<T> {
        let mut state = self.0.lock();
        work(&mut state).map_err(|error| {
            state.failure = Some(error);
            io::ErrorKind::Other.into()
        })
    }
}

impl State {
    fn chunk_at(&self, offset: u64) -> Result<usize> {
        let chunk = self.chunks.partition_point(|chunk| chunk.place.start <= offset).checked_sub(1);
        let chunk = chunk.filter(|&chunk| offset < self.chunks[chunk].place.end);
        chunk.ok_or_else(|| damaged(&self.file, "a page lies outside its column"))
    }

    /// Gives fewer bytes if the column ends sooner.
    fn fetch(&mut self, start: u64, length: usize) -> Result<Bytes> {
        let chunk = self.chunk_at(start)?;
        let (chunk, file) = (&mut self.chunks[chunk], &self.file);
        let left = (chunk.place.end - start) as usize;
        let length = length.min(left);
        let skipped =
            start.checked_sub(chunk.buffer_start).map(|it| it as usize).filter(|&it| it <= chunk.buffer.len());
        let held = skipped.map(|skipped| chunk.buffer.slice(skipped..)).unwrap_or_default();
        if held.len() >= length {
            return Ok(held.slice(..length));
        }
        let size = (length + HEADER_BYTES).max(BLOCK_BYTES).max(file.read_ahead()).min(left);
        chunk.charge(size)?;
        let mut buffer = Vec::with_capacity(size);
        buffer.extend_from_slice(&held);
        let stored = file.read(&self.storage, start + held.len() as u64..start + size as u64);
        match stored.and_then(|mut stored| stored.read_to_end(&mut buffer)) {
            Ok(_) if buffer.len() == size => {}
            Ok(_) => return Err(store::unreadable(&file.path, &store::shrunk())),
            Err(error) => return Err(store::unreadable(&file.path, &error)),
        }
        (chunk.buffer, chunk.buffer_start) = (buffer.into(), start);
        Ok(chunk.buffer.slice(..length))
    }

    /// Makes room for the page whose header this is, before the library unpacks it.
    fn admit(&mut self, start: u64, header: &[u8]) -> Result<()> {
        let chunk = self.chunk_at(start)?;
        let (chunk, claims) = (&mut self.chunks[chunk], thrift::page_claims(header));
        let bytes = claims.unpacked_bytes;
        if bytes > chunk.unpacked_bytes.min(i32::MAX as u64) || claims.dictionary_entries > Some(bytes * 8 + 1) {
            return Err(damaged(&self.file, "a page claims to be larger than it can be"));
        }
        match claims.dictionary_entries {
            Some(entries) => chunk.dictionary_bytes = (bytes + entries * ENTRY_BYTES) as usize,
            None => chunk.largest_page_bytes = chunk.largest_page_bytes.max(bytes as usize),
        }
        chunk.charge(chunk.buffer.len())
    }
}

impl Chunk {
    fn charge(&mut self, buffer_bytes: usize) -> Result<()> {
        Ok(self.memory.resize(DECODER_BYTES + buffer_bytes + self.dictionary_bytes + self.largest_page_bytes)?)
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.lock().file.size
    }
}

impl ChunkReader for Chunks {
    type T = PageHeader;

    fn get_read(&self, start: u64) -> parquet::errors::Result<PageHeader> {
        Ok(PageHeader { chunks: self.clone(), start, next: start, unread: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(if length == 0 { Bytes::new() } else { self.with(|state| state.fetch(start, length))? })
    }
}

/// The library reads nothing but the headers of pages in this way.
pub struct PageHeader {
    chunks: Chunks,
    start: u64,
    next: u64,
    unread: Bytes,
}

impl Read for PageHeader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() {
            self.unread = self.chunks.with(|state| state.fetch(self.next, HEADER_BYTES))?;
            if self.next == self.start {
                self.chunks.with(|state| state.admit(self.start, &self.unread))?;
            }
            self.next += self.unread.len() as u64;
        }
        (&mut self.unread).reader().read(buffer)
    }
}
