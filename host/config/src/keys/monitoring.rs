//! Metrics and logs.

use tracing::level_filters::LevelFilter;

use super::{Key, Unset};
use crate::values::{choice, within};

const LEVELS: &[(&str, LevelFilter)] = &[
    ("DEBUG", LevelFilter::DEBUG),
    ("INFO", LevelFilter::INFO),
    ("WARN", LevelFilter::WARN),
    ("ERROR", LevelFilter::ERROR),
    ("OFF", LevelFilter::OFF),
];

pub const KEYS: &[Key] = &[
    Key {
        name: "metrics.reporter.prom.port",
        default: Unset::Means("None"),
        meaning: "The port on which a TaskManager serves `/metrics`, at `taskmanager.bind-host`. With 0, any that is \
                  free. The JobManager's are on `rest.port`.",
        set: |config, _, value| within(value, 0, u16::MAX).map(|it| config.metrics_port = Some(it)),
    },
    Key {
        name: "env.log.level",
        default: Unset::Value("INFO"),
        meaning: "The least that a server logs: `DEBUG`, `INFO`, `WARN`, `ERROR` or `OFF`.",
        set: |config, _, value| choice(value, LEVELS).map(|it| config.log_level = Some(it)),
    },
    Key {
        name: "env.log.format",
        default: Unset::Value("text"),
        meaning: "`text`, or `json` for an object on each line.",
        set: |config, _, value| choice(value, &[("text", false), ("json", true)]).map(|it| config.logs_json = it),
    },
];
