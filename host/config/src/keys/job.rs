//! How a job is planned and run.

use tidemill_graph::MAX_PARALLELISM;
use tidemill_state::BackendKind;

use super::{Key, Unset};
use crate::values::{choice, duration, flag, number, text};

const BACKENDS: &[(&str, BackendKind)] = &[("hashmap", BackendKind::HashMap), ("rocksdb", BackendKind::RocksDb)];

pub const KEYS: &[Key] = &[
    Key {
        name: "parallelism.default",
        default: Unset::Means("The number of cores, or on a cluster 1"),
        meaning: "The parallelism of operators for which the job states none. `-p` sets it too.",
        set: |config, _, value| number(value, MAX_PARALLELISM).map(|it| config.parallelism = Some(it)),
    },
    Key {
        name: "pipeline.max-parallelism",
        default: Unset::Means("That of the restored snapshot, or 128"),
        meaning: "The number of key groups, and so the highest parallelism, unless the job states it. At most 32768.",
        set: |config, _, value| number(value, MAX_PARALLELISM).map(|it| config.max_parallelism = Some(it)),
    },
    Key {
        name: "pipeline.name",
        default: Unset::Means("The job's own, or that of its file or folder"),
        meaning: "The job's name.",
        set: |config, _, value| text(value).map(|it| config.name = Some(it)),
    },
    Key {
        name: "pipeline.operator-chaining.enabled",
        default: Unset::Value("true"),
        meaning: "Whether neighbouring operators may share a task. A source always keeps its event-time operator.",
        set: |config, _, value| flag(value).map(|it| config.chaining = it),
    },
    Key {
        name: "pipeline.combiner.enabled",
        default: Unset::Value("true"),
        meaning: "Whether rows may be aggregated before the shuffle, where that cannot change the result.",
        set: |config, _, value| flag(value).map(|it| config.combiner = it),
    },
    Key {
        name: "pipeline.replace-source.<id>",
        default: Unset::Means("None"),
        meaning: "A JSON Lines file that this source reads instead of its own input.",
        set: |config, id, value| text(value).map(|it| drop(config.replaced_sources.insert(id.to_owned(), it))),
    },
    Key {
        name: "pipeline.replace-sink.<id>",
        default: Unset::Means("None"),
        meaning: "A folder to which this sink writes JSON Lines instead of its own output.",
        set: |config, id, value| text(value).map(|it| drop(config.replaced_sinks.insert(id.to_owned(), it))),
    },
    Key {
        name: "execution.batch-size",
        default: Unset::Value("1024"),
        meaning: "The most records in a batch, from 1 to 65536. It changes speed and memory, and never a result.",
        set: |config, _, value| number(value, 65_536).map(|it| config.batch_size = it),
    },
    Key {
        name: "execution.buffer-timeout.interval",
        default: Unset::Value("100 ms"),
        meaning: "The longest that a record waits for its batch to fill before it is sent on.",
        set: |config, _, value| duration(value, 0).map(|it| config.buffer_timeout = it),
    },
    Key {
        name: "state.backend.type",
        default: Unset::Value("hashmap"),
        meaning: "Where keyed state is kept while the job runs: `hashmap` in memory, or `rocksdb` on disk.",
        set: |config, _, value| choice(value, BACKENDS).map(|it| config.backend = it),
    },
];
