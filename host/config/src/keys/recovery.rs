//! A job's checkpoints and restarts.

use super::{Key, Unset};
use crate::recovery::Strategy;
use crate::values::{choice, duration, flag, number, text, within};

const STRATEGIES: &[(&str, Strategy)] = &[
    ("none", Strategy::None),
    ("disable", Strategy::None),
    ("fixed-delay", Strategy::FixedDelay),
    ("exponential-delay", Strategy::ExponentialDelay),
];
const RETENTIONS: &[(&str, bool)] = &[("RETAIN_ON_CANCELLATION", false), ("DELETE_ON_CANCELLATION", true)];

pub const KEYS: &[Key] = &[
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
        name: "execution.checkpointing.externalized-checkpoint-retention",
        default: Unset::Value("RETAIN_ON_CANCELLATION"),
        meaning: "With `DELETE_ON_CANCELLATION`, the checkpoints of a job that is cancelled are removed.",
        set: |config, _, value| choice(value, RETENTIONS).map(|it| config.deletes_on_cancel = it),
    },
    Key {
        name: "execution.state-recovery.path",
        default: Unset::Means("None"),
        meaning: "The savepoint, checkpoint or checkpoint folder to start from. `-s` sets it too.",
        set: |config, _, value| text(value).map(|it| config.restore_from = Some(it)),
    },
    Key {
        name: "execution.state-recovery.ignore-unclaimed-state",
        default: Unset::Value("false"),
        meaning: "Whether to drop saved state that the job has no place for. `-n` sets it too.",
        set: |config, _, value| flag(value).map(|it| config.drops_unclaimed_state = it),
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
        default: Unset::Means("No limit, but 3 in an embedded run that sets no `restart-strategy.type`"),
        meaning: "The most restarts in a row.",
        set: |config, _, value| within(value, 0, u32::MAX).map(|it| config.backoff.attempts = Some(it)),
    },
];
