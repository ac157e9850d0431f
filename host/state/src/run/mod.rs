//! Runs: the checksummed files of sorted entries that snapshots are made of. See docs/stored-formats.md.

mod merge;
mod reader;

use std::io::Write;

use serde::{Deserialize, Serialize};

pub use merge::Merge;
pub use reader::{RunFile, RunReader};

use crate::Result;

const MAGIC: &[u8; 8] = b"TMRUN\0\0\x01";
const BLOCK_BYTES: usize = 64 << 10;
const ENTRY_HEADER: usize = 12;
const DELETED: u32 = u32::MAX;

/// Entries are ordered by group and then by key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub group: u32,
    pub key: &'a [u8],
    /// `None` deletes what an older run holds.
    pub value: Option<&'a [u8]>,
}

pub trait Cursor {
    /// Moves to the next entry, or at first to the first. Returns false if there is none.
    fn advance(&mut self) -> Result<bool>;

    /// Only after `advance` has returned true.
    fn entry(&self) -> Entry<'_>;
}

impl Cursor for Box<dyn Cursor + '_> {
    fn advance(&mut self) -> Result<bool> {
        (**self).advance()
    }

    fn entry(&self) -> Entry<'_> {
        (**self).entry()
    }
}

/// What must be kept elsewhere to read a run and to know that it is whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub bytes: u64,
    pub blocks: u32,
    /// Of the index, which holds each block's.
    pub checksum: u32,
    pub values: u64,
    pub deletions: u64,
}

/// Deletions can be left out of a run that has no older one beneath it.
pub fn write(entries: &mut dyn Cursor, to: &mut dyn Write, keep_deletions: bool) -> Result<Summary> {
    let mut writer = Writer { to, summary: Summary::default(), block: Vec::new(), groups: (0, 0), index: Vec::new() };
    writer.put(MAGIC)?;
    while entries.advance()? {
        let entry = entries.entry();
        if keep_deletions || entry.value.is_some() {
            writer.add(entry)?;
        }
    }
    writer.finish()
}

struct Writer<'a> {
    to: &'a mut dyn Write,
    summary: Summary,
    block: Vec<u8>,
    /// The block's first and last.
    groups: (u32, u32),
    index: Vec<u8>,
}

impl Writer<'_> {
    fn add(&mut self, Entry { group, key, value }: Entry<'_>) -> Result<()> {
        self.groups = (if self.block.is_empty() { group } else { self.groups.0 }, group);
        *if value.is_some() { &mut self.summary.values } else { &mut self.summary.deletions } += 1;
        let header = [group, key.len() as u32, value.map_or(DELETED, |value| value.len() as u32)];
        self.block.extend_from_slice(header.map(u32::to_le_bytes).as_flattened());
        self.block.extend_from_slice(key);
        self.block.extend_from_slice(value.unwrap_or_default());
        if self.block.len() >= BLOCK_BYTES { self.end_block() } else { Ok(()) }
    }

    fn end_block(&mut self) -> Result<()> {
        tidemill_budget::cpu::take_turn();
        let line = [self.block.len() as u32, crc32fast::hash(&self.block), self.groups.0, self.groups.1];
        self.index.extend_from_slice(line.map(u32::to_le_bytes).as_flattened());
        self.summary.blocks += 1;
        let mut block = std::mem::take(&mut self.block);
        self.put(&block)?;
        block.clear();
        self.block = block;
        Ok(())
    }

    fn finish(mut self) -> Result<Summary> {
        if !self.block.is_empty() {
            self.end_block()?;
        }
        let index = std::mem::take(&mut self.index);
        self.put(&index)?;
        self.to.flush()?;
        Ok(Summary { checksum: crc32fast::hash(&index), ..self.summary })
    }

    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.summary.bytes += bytes.len() as u64;
        Ok(self.to.write_all(bytes)?)
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    struct Listed<'a>(std::slice::Iter<'a, Entry<'a>>, Option<Entry<'a>>);

    impl Cursor for Listed<'_> {
        fn advance(&mut self) -> Result<bool> {
            self.1 = self.0.next().copied();
            Ok(self.1.is_some())
        }

        fn entry(&self) -> Entry<'_> {
            self.1.unwrap()
        }
    }

    impl RunFile for Vec<u8> {
        fn name(&self) -> String {
            "the-run".into()
        }

        fn size(&self) -> std::io::Result<u64> {
            Ok(self.len() as u64)
        }

        fn read(&self, range: Range<u64>) -> std::io::Result<Vec<u8>> {
            Ok(self[range.start as usize..range.end as usize].to_vec())
        }
    }

    fn groups_in(file: Vec<u8>, summary: &Summary, groups: Range<u32>) -> Result<Vec<u32>> {
        let (mut reader, mut found) = (RunReader::open(file, summary, groups)?, Vec::new());
        while reader.advance()? {
            found.push(reader.entry().group);
        }
        Ok(found)
    }

    fn run(count: u32, value: &[u8]) -> (Vec<u8>, Summary) {
        let entries: Vec<_> = (0..count).map(|group| Entry { group, key: b"k", value: Some(value) }).collect();
        let mut file = Vec::new();
        let summary = write(&mut Listed(entries.iter(), None), &mut file, true).unwrap();
        (file, summary)
    }

    #[test]
    fn a_range_of_groups_is_read_across_blocks() {
        let (file, summary) = run(300, &[7; 10_000]);
        for groups in [0..300, 0..1, 41..207, 299..400, 300..301] {
            let expected: Vec<_> = groups.clone().filter(|&group| group < 300).collect();
            assert_eq!(groups_in(file.clone(), &summary, groups).unwrap(), expected);
        }
    }

    #[test]
    fn any_flipped_bit_or_lost_byte_is_reported_with_the_files_name() {
        let (file, summary) = run(3, b"value");
        for place in 0..file.len() {
            let mut flipped = file.clone();
            flipped[place] ^= 1;
            for damaged in [flipped, file[..place].to_vec()] {
                let error = groups_in(damaged, &summary, 0..3).unwrap_err().to_string();
                assert!(error.starts_with("the-run is damaged"), "{error}");
            }
        }
    }
}
