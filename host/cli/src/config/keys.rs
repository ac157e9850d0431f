//! The table of configuration keys.

use tidemill_graph::MAX_PARALLELISM;
use tidemill_state::BackendKind;

use super::values::{Parsed, choice, duration, flag, number, size, text, within};
use super::{Config, Strategy};

const BACKENDS: &[(&str, BackendKind)] = &[("hashmap", BackendKind::HashMap), ("rocksdb", BackendKind::RocksDb)];
const STRATEGIES: &[(&str, Strategy)] = &[
    ("none", Strategy::None),
    ("disable", Strategy::None),
    ("fixed-delay", Strategy::FixedDelay),
    ("exponential-delay", Strategy::ExponentialDelay),
];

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
        name: "execution.checkpointing.dir",
        default: Unset::Means("None"),
        meaning: "The folder or `s3://` location for checkpoints. With it, a job takes one on demand, at Ctrl-C and \
                  at its end.",
        set: |config, _, value| text(value).map(|it| config.checkpoint_dir = Some(it)),
    },
    Key {
        name: "execution.checkpointing.interval",
        default: Unset::Means("None"),
        meaning: "The time from the start of one periodic checkpoint to the start of the next.",
        set: |config, _, value| duration(value, 1).map(|it| config.timing.interval = Some(it)),
    },
    Key {
        name: "execution.checkpointing.min-pause",
        default: Unset::Value("0 s"),
        meaning: "The least time from the end of a checkpoint to the start of the next periodic one.",
        set: |config, _, value| duration(value, 0).map(|it| config.timing.min_pause = it),
    },
    Key {
        name: "execution.checkpointing.timeout",
        default: Unset::Value("10 min"),
        meaning: "How long tasks get to answer a checkpoint or a savepoint. A checkpoint that takes longer is a \
                  failure of the job.",
        set: |config, _, value| duration(value, 1).map(|it| config.timing.timeout = it),
    },
    Key {
        name: "execution.checkpointing.num-retained",
        default: Unset::Value("1"),
        meaning: "How many completed checkpoints are kept.",
        set: |config, _, value| number(value, 10_000).map(|it| config.retained = it),
    },
    Key {
        name: "execution.checkpointing.savepoint-dir",
        default: Unset::Means("None"),
        meaning: "Where savepoints go when the request names no place.",
        set: |config, _, value| text(value).map(|it| config.savepoint_dir = Some(it)),
    },
    Key {
        name: "state.backend.type",
        default: Unset::Value("hashmap"),
        meaning: "Where keyed state is kept while the job runs: `hashmap` in memory, or `rocksdb` on disk.",
        set: |config, _, value| choice(value, BACKENDS).map(|it| config.backend = it),
    },
    Key {
        name: "io.tmp.dirs",
        default: Unset::Means("The system's temporary folder"),
        meaning: "The folders for working files, such as those of `rocksdb`, separated by commas or colons.",
        set: |config, _, value| text(value).map(|it| config.scratch = it.split([',', ':']).map(Into::into).collect()),
    },
    Key {
        name: "restart-strategy.type",
        default: Unset::Means("With checkpoints `exponential-delay`, else `none`"),
        meaning: "What follows a failure: `none`, `fixed-delay` or `exponential-delay`.",
        set: |config, _, value| choice(value, STRATEGIES).map(|it| config.strategy = Some(it)),
    },
    Key {
        name: "restart-strategy.fixed-delay.attempts",
        default: Unset::Value("1"),
        meaning: "The most restarts in the life of the job.",
        set: |config, _, value| within(value, 0, u32::MAX).map(|it| config.fixed_attempts = it),
    },
    Key {
        name: "restart-strategy.fixed-delay.delay",
        default: Unset::Value("1 s"),
        meaning: "The wait before each restart.",
        set: |config, _, value| duration(value, 0).map(|it| config.fixed_delay = it),
    },
    Key {
        name: "restart-strategy.exponential-delay.initial-backoff",
        default: Unset::Value("1 s"),
        meaning: "The wait before the first restart.",
        set: |config, _, value| duration(value, 1).map(|it| config.backoff.initial = it),
    },
    Key {
        name: "restart-strategy.exponential-delay.backoff-multiplier",
        default: Unset::Value("1.5"),
        meaning: "What the wait is multiplied by after each failure.",
        set: |config, _, value| within(value, 1.0, 1000.0).map(|it| config.backoff.multiplier = it),
    },
    Key {
        name: "restart-strategy.exponential-delay.max-backoff",
        default: Unset::Value("1 min"),
        meaning: "The longest wait.",
        set: |config, _, value| duration(value, 1).map(|it| config.backoff.max = it),
    },
    Key {
        name: "restart-strategy.exponential-delay.jitter-factor",
        default: Unset::Value("0.1"),
        meaning: "The share of a wait that may be added or taken away at random.",
        set: |config, _, value| within(value, 0.0, 1.0).map(|it| config.backoff.jitter = it),
    },
    Key {
        name: "restart-strategy.exponential-delay.reset-backoff-threshold",
        default: Unset::Value("1 h"),
        meaning: "How long the job must run for its next failure to count as the first.",
        set: |config, _, value| duration(value, 1).map(|it| config.backoff.reset_after = it),
    },
    Key {
        name: "restart-strategy.exponential-delay.attempts-before-reset-backoff",
        default: Unset::Means("No limit if `restart-strategy.type` is set, else 3"),
        meaning: "The most restarts in a row.",
        set: |config, _, value| within(value, 0, u32::MAX).map(|it| config.backoff.attempts = Some(it)),
    },
    Key {
        name: "s3.endpoint",
        default: Unset::Means("`AWS_ENDPOINT`, or Amazon's"),
        meaning: "The URL of the S3 service.",
        set: |config, _, value| text(value).map(|it| config.s3.endpoint = Some(it)),
    },
    Key {
        name: "s3.region",
        default: Unset::Means("`AWS_REGION`, or `us-east-1`"),
        meaning: "The region of the buckets.",
        set: |config, _, value| text(value).map(|it| config.s3.region = Some(it)),
    },
    Key {
        name: "s3.access-key",
        default: Unset::Means("`AWS_ACCESS_KEY_ID`"),
        meaning: "The id of the key for S3.",
        set: |config, _, value| text(value).map(|it| config.s3.access_key = Some(it)),
    },
    Key {
        name: "s3.secret-key",
        default: Unset::Means("`AWS_SECRET_ACCESS_KEY`"),
        meaning: "Its secret. Other users of the machine can read a command line, so prefer the variable or a file.",
        set: |config, _, value| text(value).map(|it| config.s3.secret_key = Some(it)),
    },
    Key {
        name: "s3.path.style.access",
        default: Unset::Value("false"),
        meaning: "Whether the bucket is named in the path and not in the host. With an endpoint of your own it \
                  always is.",
        set: |config, _, value| flag(value).map(|it| config.s3.path_style = it),
    },
    Key {
        name: "rest.port",
        default: Unset::Means("None"),
        meaning: "The port of 127.0.0.1 on which a run serves the REST API. With 0, any that is free.",
        set: |config, _, value| within(value, 0, u16::MAX).map(|it| config.rest_port = Some(it)),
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
