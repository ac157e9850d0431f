//! The backend that keeps entries in RocksDB, whose caches and write buffers share one bounded amount of memory.

use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, DB, DBCompressionType, DBRawIterator, LogLevel, Options,
    ReadOptions, WriteBatch, WriteBufferManager, WriteOptions,
};

use super::scratch::ScratchFolder;
use super::{Backend, BackendOptions, Doomed, Memory, Visit};
use crate::layout::split_prefix;
use crate::{Error, Result};

/// Of the operator's memory. The rest is for recent entries, cells, timers, the guest and buffers.
const MEMORY_SHARE: usize = 4;
const MIN_MEMORY: usize = 1 << 20;
const MAX_OPEN_FILES: i32 = 256;
const BLOCK_BYTES: usize = 8 << 10;
/// The index has a key for each block, and stays a small part of the state only if a block holds several.
const LEAST_KEYS_A_BLOCK: usize = 4;
const KEYS_SHARING_A_PREFIX: i32 = 32;
const BLOOM_BITS_A_KEY: f64 = 10.0;
const BATCH_BYTES: usize = 64 << 10;

pub(super) struct Rocks {
    db: DB,
    writes: WriteOptions,
    memory: usize,
    cache: Cache,
    write_buffers: WriteBufferManager,
    block_bytes: usize,
    was_written: bool,
    /// After `db`, so that it is dropped after it.
    folder: ScratchFolder,
}

impl Rocks {
    pub(super) fn open(options: &BackendOptions) -> Result<Self> {
        let folder = ScratchFolder::new(&options.scratch).map_err(|error| Error::scratch(&options.scratch, error))?;
        let memory = share_of(options.memory);
        let cache = Cache::new_lru_cache(memory);
        let write_buffers =
            WriteBufferManager::new_write_buffer_manager_with_cache(2 * write_buffer(memory), false, cache.clone());
        let db = DB::open(&tuning(memory, &cache, &write_buffers), folder.path().join("db"));
        let db = db.map_err(|error| Error::scratch(folder.path(), error))?;
        let mut writes = WriteOptions::default();
        // After a crash the state comes from a checkpoint.
        writes.disable_wal(true);
        Ok(Self { db, writes, memory, cache, write_buffers, block_bytes: BLOCK_BYTES, was_written: false, folder })
    }

    fn check<T>(&self, result: std::result::Result<T, rocksdb::Error>) -> Result<T> {
        result.map_err(|error| Error::scratch(self.folder.path(), error))
    }

    /// Holds for the files that are written from now on.
    #[inline]
    fn fit_blocks_to(&mut self, key: &[u8]) -> Result<()> {
        if key.len() * LEAST_KEYS_A_BLOCK <= self.block_bytes {
            return Ok(());
        }
        self.block_bytes = (key.len() * LEAST_KEYS_A_BLOCK).next_power_of_two();
        let sizes = format!("{{block_size={};metadata_block_size={}}}", self.block_bytes, 2 * self.block_bytes);
        self.check(self.db.set_options(&[("block_based_table_factory", &sizes)]))
    }

    /// Writes the batch, and empties it, if it has grown to this size.
    fn write(&self, batch: &mut WriteBatch, least_bytes: usize) -> Result<()> {
        if batch.is_empty() || batch.size_in_bytes() < least_bytes {
            return Ok(());
        }
        self.check(self.db.write_opt(std::mem::take(batch), &self.writes))
    }

    fn range(&self, from: &[u8], to: &[u8]) -> DBRawIterator<'_> {
        let mut bounds = ReadOptions::default();
        bounds.set_iterate_lower_bound(from);
        bounds.set_iterate_upper_bound(to);
        self.db.raw_iterator_opt(bounds)
    }
}

fn share_of(operators_memory: usize) -> usize {
    (operators_memory / MEMORY_SHARE).max(MIN_MEMORY)
}

/// One is filled while another is flushed.
fn write_buffer(memory: usize) -> usize {
    memory / 3
}

fn tuning(memory: usize, cache: &Cache, write_buffers: &WriteBufferManager) -> Options {
    let mut tables = BlockBasedOptions::default();
    tables.set_block_cache(cache);
    tables.set_bloom_filter(BLOOM_BITS_A_KEY, false);
    // Indexes and filters grow with the state, so they too must be in the cache, in pieces that it can evict.
    tables.set_cache_index_and_filter_blocks(true);
    tables.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
    tables.set_partition_filters(true);
    // The top level is pinned, so it must stay small even where keys are long and alike.
    tables.set_pin_top_level_index_and_filter(true);
    tables.set_block_size(BLOCK_BYTES);
    tables.set_metadata_block_size(2 * BLOCK_BYTES);
    tables.set_index_block_restart_interval(KEYS_SHARING_A_PREFIX);

    let mut options = Options::default();
    options.create_if_missing(true);
    options.set_block_based_table_factory(&tables);
    options.set_write_buffer_manager(write_buffers);
    options.set_write_buffer_size(write_buffer(memory));
    options.set_memtable_whole_key_filtering(true);
    options.set_memtable_prefix_bloom_ratio(0.02);
    options.set_compression_type(DBCompressionType::Lz4);
    options.set_max_open_files(MAX_OPEN_FILES);
    options.set_log_level(LogLevel::Header);
    options.set_stats_dump_period_sec(0);
    options
}

impl Backend for Rocks {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.check(self.db.get_pinned(key))?.map(|value| value.to_vec()))
    }

    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.was_written = true;
        self.fit_blocks_to(key)?;
        self.check(self.db.put_opt(key, value, &self.writes))
    }

    fn take_all(&mut self, from: &mut Memory) -> Result<()> {
        let mut batch = WriteBatch::default();
        from.drain(|key, value| {
            self.was_written = true;
            self.fit_blocks_to(key)?;
            batch.put(key, value);
            self.write(&mut batch, BATCH_BYTES)
        })?;
        self.write(&mut batch, 0)
    }

    fn delete(&mut self, key: &[u8]) -> Result<()> {
        self.fit_blocks_to(key)?;
        self.check(self.db.delete_opt(key, &self.writes))
    }

    fn scan(&self, from: &[u8], to: &[u8], reverse: bool, visit: Visit<'_>) -> Result<bool> {
        let mut entries = self.range(from, to);
        if reverse {
            entries.seek_to_last()
        } else {
            entries.seek(from)
        }
        while let Some((key, value)) = entries.item() {
            if visit(split_prefix(key).1, value).is_break() {
                return Ok(true);
            }
            if reverse { entries.prev() } else { entries.next() }
        }
        self.check(entries.status()).map(|()| false)
    }

    fn visit_all(&self, visit: Visit<'_>) -> Result<bool> {
        let mut entries = self.db.raw_iterator();
        entries.seek_to_first();
        while let Some((key, value)) = entries.item() {
            if visit(key, value).is_break() {
                return Ok(true);
            }
            entries.next();
        }
        self.check(entries.status()).map(|()| false)
    }

    fn delete_where(&mut self, from: &[u8], to: &[u8], doomed: Doomed<'_>) -> Result<()> {
        let (mut entries, mut batch) = (self.range(from, to), WriteBatch::default());
        entries.seek(from);
        while let Some((key, value)) = entries.item() {
            if doomed(key, value)? {
                batch.delete(key);
                self.write(&mut batch, BATCH_BYTES)?;
            }
            entries.next();
        }
        self.check(entries.status())?;
        self.write(&mut batch, 0)
    }

    fn bytes_on_disk(&self) -> usize {
        self.db.property_int_value(c"rocksdb.total-sst-files-size").ok().flatten().unwrap_or(0) as usize
    }

    fn footprint(&self) -> usize {
        self.memory
    }

    fn is_known_to_be_empty(&self) -> bool {
        !self.was_written
    }

    fn shrink_to(&mut self, memory: usize) -> Result<()> {
        self.memory = share_of(memory);
        self.cache.set_capacity(self.memory);
        self.write_buffers.set_buffer_size(2 * write_buffer(self.memory));
        self.check(self.db.set_options(&[("write_buffer_size", &write_buffer(self.memory).to_string())]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::BackendKind;

    #[test]
    fn long_keys_that_are_alike_take_a_small_index_also_after_shrinking() {
        let scratch = tempfile::tempdir().unwrap();
        let options = BackendOptions { kind: BackendKind::RocksDb, scratch: scratch.path().into(), memory: 512 << 20 };
        let mut rocks = Rocks::open(&options).unwrap();
        rocks.shrink_to(384 << 20).unwrap();
        assert_eq!(rocks.footprint(), 96 << 20);

        let key = |number: u32| [&[7; 40_000][..], &number.to_be_bytes()].concat();
        (0..500).for_each(|number| rocks.put(&key(number), &number.to_le_bytes()).unwrap());
        rocks.db.flush().unwrap();
        assert_eq!(rocks.get(&key(123)).unwrap(), Some(123u32.to_le_bytes().to_vec()));
        let properties = rocks.db.property_value("rocksdb.aggregated-table-properties").unwrap().unwrap();
        let blocks = properties.split("; ").find_map(|it| it.strip_prefix("# data blocks=")).unwrap();
        assert!(blocks.parse::<u32>().unwrap() < 50, "{properties}");
    }
}
