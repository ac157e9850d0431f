//! The provider of TaskManagers.

use super::{Key, Unset};
use crate::ProviderKind::{Kubernetes, Process, Yarn};
use crate::values::{choice, duration, number, size, within};

const MOST_SLOTS: u32 = 1_000_000;

pub const KEYS: &[Key] = &[
    Key {
        name: "resourcemanager.provider",
        default: Unset::Value("none"),
        meaning: "What the JobManager asks for TaskManagers when slots run short: `none`, `process`, `kubernetes` or \
                  `yarn`. Each has `taskmanager.numberOfTaskSlots` slots, or else one.",
        set: |config, _, value| {
            let kinds =
                [("none", None), ("process", Some(Process)), ("kubernetes", Some(Kubernetes)), ("yarn", Some(Yarn))];
            choice(value, &kinds).map(|it| config.provider.kind = it)
        },
    },
    Key {
        name: "slotmanager.number-of-slots.min",
        default: Unset::Value("0"),
        meaning: "How many slots the provider keeps, even if no job needs them.",
        set: |config, _, value| within(value, 0, MOST_SLOTS).map(|it| config.provider.min_slots = it),
    },
    Key {
        name: "slotmanager.number-of-slots.max",
        default: Unset::Means("No limit, but 64 with `process`"),
        meaning: "The most slots that it is asked for. Those of TaskManagers that you start do not count.",
        set: |config, _, value| number(value, MOST_SLOTS).map(|it| config.provider.max_slots = Some(it)),
    },
    Key {
        name: "resourcemanager.taskmanager-timeout",
        default: Unset::Value("30 s"),
        meaning: "How long one of its TaskManagers may be idle before it is given back.",
        set: |config, _, value| duration(value, 1).map(|it| config.provider.idle_timeout = it),
    },
    Key {
        name: "resourcemanager.taskmanager-registration.timeout",
        default: Unset::Value("5 min"),
        meaning: "How long one may take to join before it is replaced.",
        set: |config, _, value| duration(value, 1).map(|it| config.provider.registration_timeout = it),
    },
    Key {
        name: "resourcemanager.start-worker.retry-interval",
        default: Unset::Value("3 s"),
        meaning: "The wait after one has failed to start. It doubles with each failure in a row, up to 32 times this.",
        set: |config, _, value| duration(value, 1).map(|it| config.provider.retry_interval = it),
    },
    Key {
        name: "taskmanager.memory.process.size",
        default: Unset::Means("The managed memory and a tenth, and 512 MiB"),
        meaning: "The memory of a TaskManager's pod or container.",
        set: |config, _, value| size(value).map(|it| config.provider.task_manager_memory = Some(it)),
    },
    Key {
        name: "jobmanager.memory.process.size",
        default: Unset::Value("2gb"),
        meaning: "The memory of the JobManager's pod or container.",
        set: |config, _, value| size(value).map(|it| config.provider.job_manager_memory = it),
    },
];
