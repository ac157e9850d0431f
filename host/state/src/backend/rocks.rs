//! The backend that keeps entries in RocksDB, whose caches and write buffers share one fixed amount of memory.

use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, DB, DBCompressionType, DBRawIterator, LogLevel, Options,
    ReadOptions, WriteBufferManager, WriteOptions,
};

use super::scratch::ScratchFolder;
use super::{Backend, BackendOptions, Visit};
use crate::{Error, Result};

/// Of the operator's memory. The rest is for cells, timers, the guest and buffers.
const MEMORY_SHARE: usize = 3;
const MIN_MEMORY: usize = 1 << 20;
const MAX_OPEN_FILES: i32 = 256;
const BLOCK_BYTES: usize = 8 << 10;
const KEYS_SHARING_A_PREFIX: i32 = 32;
const BLOOM_BITS_A_KEY: f64 = 10.0;

pub(super) struct Rocks {
    db: DB,
    writes: WriteOptions,
    memory: usize,
    /// After `db`, so that it is dropped after it.
    folder: ScratchFolder,
}

impl Rocks {
    pub(super) fn open(options: &BackendOptions) -> Result<Self> {
        let folder = ScratchFolder::new(&options.scratch).map_err(|error| Error::scratch(&options.scratch, error))?;
        let memory = (options.memory / MEMORY_SHARE).max(MIN_MEMORY);
        let db = DB::open(&tuning(memory), folder.path().join("db"));
        let db = db.map_err(|error| Error::scratch(folder.path(), error))?;
        let mut writes = WriteOptions::default();
        // After a crash the state comes from a checkpoint.
        writes.disable_wal(true);
        Ok(Self { db, writes, memory, folder })
    }

    fn check<T>(&self, result: std::result::Result<T, rocksdb::Error>) -> Result<T> {
        result.map_err(|error| Error::scratch(self.folder.path(), error))
    }

    fn range(&self, from: &[u8], to: &[u8]) -> DBRawIterator<'_> {
        let mut bounds = ReadOptions::default();
        bounds.set_iterate_lower_bound(from);
        bounds.set_iterate_upper_bound(to);
        self.db.raw_iterator_opt(bounds)
    }
}

fn tuning(memory: usize) -> Options {
    let cache = Cache::new_lru_cache(memory);
    let mut tables = BlockBasedOptions::default();
    tables.set_block_cache(&cache);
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
    options.set_write_buffer_manager(&WriteBufferManager::new_write_buffer_manager_with_cache(
        memory * 2 / 3,
        false,
        cache,
    ));
    options.set_write_buffer_size(memory / 3);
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
        self.check(self.db.put_opt(key, value, &self.writes))
    }

    fn delete(&mut self, key: &[u8]) -> Result<()> {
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
            if visit(key, value).is_break() {
                return Ok(true);
            }
            if reverse { entries.prev() } else { entries.next() }
        }
        self.check(entries.status()).map(|()| false)
    }

    fn delete_where(
        &mut self,
        from: &[u8],
        to: &[u8],
        doomed: &dyn Fn(&[u8]) -> bool,
        deleted: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut entries = self.range(from, to);
        entries.seek(from);
        while let Some((key, value)) = entries.item() {
            if doomed(value) {
                self.check(self.db.delete_opt(key, &self.writes))?;
                deleted(key)?;
            }
            entries.next();
        }
        self.check(entries.status())
    }

    fn footprint(&self) -> usize {
        self.memory
    }
}
