//! YARN.

use super::kubernetes::label;
use super::{Key, Unset};
use crate::values::{duration, list, number, text};

const MOST_CORES: u32 = 1024;

pub const KEYS: &[Key] = &[
    Key {
        name: "yarn.resourcemanager.webapp.address",
        default: Unset::Means("None"),
        meaning: "The REST API of YARN's ResourceManager, as `HOST:PORT` or `https://HOST:PORT`. With standbys, all of \
                  them, separated by commas.",
        set: |config, _, value| list(value).map(|it| config.yarn.web_addresses = it),
    },
    Key {
        name: "yarn.resourcemanager.scheduler.address",
        default: Unset::Means("Port 8030 of those hosts"),
        meaning: "The `HOST:PORT` at which each hears from application masters.",
        set: |config, _, value| list(value).map(|it| config.yarn.scheduler_addresses = it),
    },
    Key {
        name: "yarn.staging-directory",
        default: Unset::Means("None"),
        meaning: "Where the binary and the job are left for the nodes: `webhdfs://HOST:PORT/PATH`, `swebhdfs://...`, or \
                  a folder that all of them have.",
        set: |config, _, value| text(value).map(|it| config.yarn.staging = Some(it)),
    },
    Key {
        name: "yarn.ship-files",
        default: Unset::Means("None"),
        meaning: "Files to put in each container's working folder, separated by commas.",
        set: |config, _, value| list(value).map(|it| config.yarn.ship_files = it.iter().map(Into::into).collect()),
    },
    Key {
        name: "yarn.cluster-id",
        default: Unset::Means("None"),
        meaning: "The name by which a JobManager outside YARN knows its TaskManagers there.",
        set: |config, _, value| label(value, 40).map(|it| config.yarn.cluster_id = Some(it)),
    },
    Key {
        name: "yarn.application.name",
        default: Unset::Means("`Tidemill session`, or the job's file or folder"),
        meaning: "The name of the JobManager's application.",
        set: |config, _, value| text(value).map(|it| config.yarn.name = Some(it)),
    },
    Key {
        name: "yarn.application.queue",
        default: Unset::Value("default"),
        meaning: "The [queue](yarn.md#the-queue) of all the cluster's applications.",
        set: |config, _, value| text(value).map(|it| config.yarn.queue = it),
    },
    Key {
        name: "yarn.application-attempts",
        default: Unset::Means("1, or 2 with `high-availability.type`"),
        meaning: "How many failures of the JobManager end the cluster. YARN has a limit of its own, 2 by default.",
        set: |config, _, value| number(value, 1_000_000).map(|it| config.yarn.attempts = Some(it)),
    },
    Key {
        name: "yarn.application-attempt-failures-validity-interval",
        default: Unset::Value("10 s"),
        meaning: "For how long such a failure counts.",
        set: |config, _, value| duration(value, 1).map(|it| config.yarn.failure_validity = it),
    },
    Key {
        name: "yarn.appmaster.vcores",
        default: Unset::Value("1"),
        meaning: "The cores of the JobManager's container.",
        set: |config, _, value| number(value, MOST_CORES).map(|it| config.yarn.job_manager_cores = it),
    },
    Key {
        name: "yarn.containers.vcores",
        default: Unset::Means("One for each slot"),
        meaning: "The cores of a TaskManager's container.",
        set: |config, _, value| number(value, MOST_CORES).map(|it| config.yarn.task_manager_cores = Some(it)),
    },
];
