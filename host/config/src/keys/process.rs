//! The JobManager and the TaskManagers.

use tidemill_graph::MAX_PARALLELISM;

use super::{Key, Unset};
use crate::values::{duration, flag, list, number, size, text, within};

pub const KEYS: &[Key] = &[
    Key {
        name: "jobmanager.rpc.address",
        default: Unset::Value("localhost"),
        meaning: "Where TaskManagers find the JobManager: a host, or several `HOST:PORT` separated by commas, any \
                  of which may be a standby.",
        set: |config, _, value| list(value).map(|it| config.rpc_addresses = it),
    },
    Key {
        name: "jobmanager.rpc.port",
        default: Unset::Value("6123"),
        meaning: "The port on which the JobManager listens for TaskManagers. With 0, any that is free.",
        set: |config, _, value| within(value, 0, u16::MAX).map(|it| config.rpc_port = it),
    },
    Key {
        name: "jobmanager.bind-host",
        default: Unset::Value("127.0.0.1"),
        meaning: "The address on which it listens for them.",
        set: |config, _, value| text(value).map(|it| config.rpc_bind_host = it),
    },
    Key {
        name: "jobmanager.data-dir",
        default: Unset::Means("None"),
        meaning: "The folder in which the JobManager keeps packages and jobs, to resume them when it starts again.",
        set: |config, _, value| text(value).map(|it| config.data_dir = Some(it.into())),
    },
    Key {
        name: "jobstore.max-capacity",
        default: Unset::Value("200"),
        meaning: "How many jobs that have ended the JobManager remembers.",
        set: |config, _, value| number(value, 1_000_000).map(|it| config.remembered_jobs = it),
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
        default: Unset::Means("The number of cores"),
        meaning: "The number of slots. An embedded run makes as many as its jobs need, or this many if that is more.",
        set: |config, _, value| number(value, MAX_PARALLELISM).map(|it| config.slots = Some(it)),
    },
    Key {
        name: "taskmanager.resource-id",
        default: Unset::Means("Its address and a random suffix"),
        meaning: "The TaskManager's name in the REST API and in messages.",
        set: |config, _, value| text(value).map(|it| config.resource_id = Some(it)),
    },
    Key {
        name: "taskmanager.bind-host",
        default: Unset::Value("127.0.0.1"),
        meaning: "The address on which a TaskManager listens for the others.",
        set: |config, _, value| text(value).map(|it| config.data_bind_host = it),
    },
    Key {
        name: "taskmanager.host",
        default: Unset::Means("The address that it listens on"),
        meaning: "The host by which the others reach it. It must be set if it listens on all addresses.",
        set: |config, _, value| text(value).map(|it| config.data_host = Some(it)),
    },
    Key {
        name: "taskmanager.data.port",
        default: Unset::Value("0"),
        meaning: "The port on which it listens for them. With 0, any that is free.",
        set: |config, _, value| within(value, 0, u16::MAX).map(|it| config.data_port = it),
    },
    Key {
        name: "taskmanager.tenant",
        default: Unset::Means("None"),
        meaning: "The only tenant whose jobs the TaskManager runs.",
        set: |config, _, value| text(value).map(|it| config.reserved_for = Some(it)),
    },
    Key {
        name: "taskmanager.drain-timeout",
        default: Unset::Value("25 s"),
        meaning: "How long a TaskManager that gets SIGTERM waits for its jobs to take a checkpoint and leave.",
        set: |config, _, value| duration(value, 0).map(|it| config.drain_timeout = it),
    },
    Key {
        name: "taskmanager.registration.timeout",
        default: Unset::Means("No limit, but 5 min on YARN"),
        meaning: "How long a TaskManager looks for a JobManager before it exits.",
        set: |config, _, value| duration(value, 1).map(|it| config.orphan_timeout = Some(it)),
    },
    Key {
        name: "task.cancellation.timeout",
        default: Unset::Value("10 s"),
        meaning: "How long a cancelled task may be stuck in a call to storage or a broker before the job goes on \
                  without it.",
        set: |config, _, value| duration(value, 1).map(|it| config.cancellation_timeout = it),
    },
    Key {
        name: "io.tmp.dirs",
        default: Unset::Means("The system's temporary folder"),
        meaning: "The folders for working files, such as those of `rocksdb`, separated by commas or colons.",
        set: |config, _, value| text(value).map(|it| config.scratch = it.split([',', ':']).map(Into::into).collect()),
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
        name: "heartbeat.interval",
        default: Unset::Value("200 ms"),
        meaning: "How often the JobManager and a TaskManager check on each other. Progress is updated as often.",
        set: |config, _, value| duration(value, 1).map(|it| config.heartbeats.interval = it),
    },
    Key {
        name: "heartbeat.timeout",
        default: Unset::Value("8 s"),
        meaning: "How long one waits for the other before it gives it up for lost. Time for which the waiting process \
                  was itself suspended does not count.",
        set: |config, _, value| duration(value, 1).map(|it| config.heartbeats.timeout = it),
    },
];
