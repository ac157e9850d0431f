//! What a job may take, beside its slot's memory.

use super::{Key, Unset};
use crate::values::{duration, size};

pub const KEYS: &[Key] = &[
    Key {
        name: "sandbox.call-timeout",
        default: Unset::Value("60 s"),
        meaning: "How long a job's code may compute or sleep without finishing its batch or emitting anything. Time \
                  under backpressure, waiting for the CPU or suspended does not count.",
        set: |config, _, value| duration(value, 100).map(|it| config.sandbox.call_timeout = it),
    },
    Key {
        name: "sandbox.compile-timeout",
        default: Unset::Value("10 min"),
        meaning: "How long compiling a package to machine code may take.",
        set: |config, _, value| duration(value, 1).map(|it| config.sandbox.compile_timeout = it),
    },
    Key {
        name: "taskmanager.disk.size",
        default: Unset::Means("32 GiB for each slot, but no limit in an embedded run"),
        meaning: "The space in `io.tmp.dirs` that the slots share equally, for state on `rocksdb` and changes that wait \
                  for a checkpoint.",
        set: |config, _, value| size(value).map(|it| config.disk = Some(it)),
    },
];
