//! The table of configuration keys.

use tidemill_graph::MAX_PARALLELISM;

use super::Config;
use super::values::{Parsed, duration, flag, number, size, text};

pub struct Key {
    /// If it ends in `<id>`, any text may stand there.
    pub name: &'static str,
    pub default: Unset,
    #[cfg_attr(not(test), expect(dead_code, reason = "a test keeps the manual in step with it"))]
    pub meaning: &'static str,
    /// Takes the text for `<id>`, and the value.
    pub set: fn(&mut Config, &str, &str) -> Parsed<()>,
}

/// What holds when a key is not set.
pub enum Unset {
    Value(&'static str),
    Means(#[cfg_attr(not(test), expect(dead_code, reason = "a test keeps the manual in step with it"))] &'static str),
}

impl Key {
    /// The text for `<id>`, which is empty for a key without one.
    pub fn matches<'a>(&self, name: &'a str) -> Option<&'a str> {
        match self.name.strip_suffix("<id>") {
            Some(prefix) => name.strip_prefix(prefix).filter(|id| !id.is_empty()),
            None => (name == self.name).then_some(""),
        }
    }
}

pub const KEYS: &[Key] = &[
    Key {
        name: "parallelism.default",
        default: Unset::Means("The number of cores"),
        meaning: "The parallelism of operators for which the job states none. `-p` sets it too.",
        set: |config, _, value| number(value, MAX_PARALLELISM).map(|it| config.parallelism = Some(it)),
    },
    Key {
        name: "pipeline.max-parallelism",
        default: Unset::Value("128"),
        meaning: "The number of key groups, and so the highest parallelism, unless the job states it. At most 32768.",
        set: |config, _, value| number(value, MAX_PARALLELISM).map(|it| config.max_parallelism = it),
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
        name: "pipeline.combiner",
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
        name: "taskmanager.memory.managed.size",
        default: Unset::Means("512 MiB for each slot"),
        meaning: "The memory that the slots share equally. A slot's share caps its guests and all that the host holds \
                  for them; nothing is allocated in advance.",
        set: |config, _, value| size(value).map(|it| config.managed_memory = Some(it)),
    },
    Key {
        name: "taskmanager.numberOfTaskSlots",
        default: Unset::Means("As many as the job needs"),
        meaning: "The number of slots. An embedded run makes more if its job needs them.",
        set: |config, _, value| number(value, MAX_PARALLELISM).map(|it| config.slots = Some(it)),
    },
    Key {
        name: "heartbeat.interval",
        default: Unset::Value("200 ms"),
        meaning: "How often the JobManager and a TaskManager check on each other. Progress is updated as often.",
        set: |config, _, value| duration(value, 1).map(|it| config.heartbeat_interval = it),
    },
    Key {
        name: "heartbeat.timeout",
        default: Unset::Value("8 s"),
        meaning: "How long one waits for the other before it gives it up for lost. Time for which the waiting process \
                  was itself suspended does not count.",
        set: |config, _, value| duration(value, 1).map(|it| config.heartbeat_timeout = it),
    },
];
