//! Reads a run, checking every byte before any is used.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::{Cursor, DELETED, ENTRY_HEADER, Entry, MAGIC, Summary};
use crate::{Error, Result};

const INDEX_LINE: usize = 16;

pub trait RunFile {
    /// For errors.
    fn name(&self) -> String;

    fn size(&self) -> io::Result<u64>;

    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>>;

    /// How much to ask for at once. At least a block is read.
    fn read_ahead(&self) -> u64 {
        0
    }
}

impl RunFile for Arc<File> {
    fn name(&self) -> String {
        "a working file".into()
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read_exact_at(&mut bytes, range.start).map(|()| bytes)
    }
}

pub struct RunReader<F> {
    file: F,
    groups: Range<u32>,
    /// The blocks yet to be read, which follow each other, with their checksums.
    blocks: VecDeque<(Range<u64>, u32)>,
    buffer: Vec<u8>,
    /// The current entry's group, and its places in the buffer.
    group: u32,
    key: Range<usize>,
    value: Option<Range<usize>>,
    next: usize,
}

impl<F: RunFile> RunReader<F> {
    /// Reads only the entries of `groups`.
    pub fn open(file: F, summary: &Summary, groups: Range<u32>) -> Result<Self> {
        let size = file.size()?;
        if size != summary.bytes {
            return Err(damaged(&file, format!("it has {size} bytes, and should have {}", summary.bytes)));
        }
        let index_start = size.checked_sub(u64::from(summary.blocks) * INDEX_LINE as u64);
        let index_start = index_start.filter(|&start| start >= MAGIC.len() as u64);
        let index_start = index_start.ok_or_else(|| damaged(&file, "it is too short for its index"))?;
        if file.read(0..MAGIC.len() as u64)? != MAGIC {
            return Err(damaged(&file, "it does not start as a file of state does"));
        }
        let index = if index_start < size { file.read(index_start..size)? } else { Vec::new() };
        if crc32fast::hash(&index) != summary.checksum {
            return Err(damaged(&file, "its index does not match its checksum"));
        }

        let (mut blocks, mut start) = (VecDeque::new(), MAGIC.len() as u64);
        for line in index.as_chunks::<INDEX_LINE>().0 {
            let [length, checksum, first, last] = numbers(line);
            let block = start..start + u64::from(length);
            start = block.end;
            if first < groups.end && last >= groups.start {
                blocks.push_back((block, checksum));
            }
        }
        if start != index_start {
            return Err(damaged(&file, "its blocks do not add up to its size"));
        }
        Ok(Self { file, groups, blocks, buffer: Vec::new(), group: 0, key: 0..0, value: None, next: 0 })
    }

    #[inline(never)]
    fn fill(&mut self) -> Result<bool> {
        tidemill_budget::cpu::take_turn();
        let Some(start) = self.blocks.front().map(|(block, _)| block.start) else { return Ok(false) };
        let count = self.blocks.partition_point(|(block, _)| block.end - start <= self.file.read_ahead()).max(1);
        self.buffer = self.file.read(start..self.blocks[count - 1].0.end)?;
        self.next = 0;
        for (block, checksum) in self.blocks.drain(..count) {
            let bytes = self.buffer.get((block.start - start) as usize..(block.end - start) as usize);
            if bytes.map(crc32fast::hash) != Some(checksum) {
                return Err(damaged(
                    &self.file,
                    format!("the block at byte {} does not match its checksum", block.start),
                ));
            }
        }
        Ok(true)
    }
}

impl<F: RunFile> Cursor for RunReader<F> {
    #[inline]
    fn advance(&mut self) -> Result<bool> {
        loop {
            if self.next == self.buffer.len() && !self.fill()? {
                return Ok(false);
            }
            let cut_short = || damaged(&self.file, "an entry runs past its block");
            let header = self.buffer[self.next..].first_chunk::<ENTRY_HEADER>().ok_or_else(cut_short)?;
            let [group, key_length, value_length] = numbers(header);
            let key = self.next + ENTRY_HEADER..self.next + ENTRY_HEADER + key_length as usize;
            let value = (value_length != DELETED).then(|| key.end..key.end + value_length as usize);
            let next = value.as_ref().unwrap_or(&key).end;
            if next > self.buffer.len() {
                return Err(cut_short());
            }
            (self.group, self.key, self.value, self.next) = (group, key, value, next);
            if self.groups.contains(&group) {
                return Ok(true);
            }
        }
    }

    #[inline]
    fn entry(&self) -> Entry<'_> {
        let value = self.value.clone().map(|value| &self.buffer[value]);
        Entry { group: self.group, key: &self.buffer[self.key.clone()], value }
    }
}

#[inline]
fn numbers<const N: usize>(bytes: &[u8]) -> [u32; N] {
    std::array::from_fn(|index| u32::from_le_bytes(bytes.as_chunks().0[index]))
}

fn damaged(file: &impl RunFile, problem: impl Into<String>) -> Error {
    Error::Damaged { file: file.name(), problem: problem.into() }
}
