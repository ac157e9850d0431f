//! High availability.

use std::time::Duration;

use super::{Key, Unset};
use crate::Election;
use crate::values::{Parsed, choice, duration, list, text};

const LONGEST_LEASE: Duration = Duration::from_secs(3600);
const LONGEST_ID: usize = 63;

pub const KEYS: &[Key] = &[
    Key {
        name: "high-availability.type",
        default: Unset::Value("none"),
        meaning: "What elects the leader among several JobManagers: `none`, `etcd` or `kubernetes`.",
        set: |config, _, value| {
            let kinds = [("none", None), ("etcd", Some(Election::Etcd)), ("kubernetes", Some(Election::Kubernetes))];
            choice(value, &kinds).map(|it| config.availability.election = it)
        },
    },
    Key {
        name: "high-availability.storageDir",
        default: Unset::Means("None"),
        meaning: "The shared folder or `s3://` location in which they keep packages and jobs, in place of \
                  `jobmanager.data-dir`.",
        set: |config, _, value| text(value).map(|it| config.availability.storage_dir = Some(it)),
    },
    Key {
        name: "high-availability.cluster-id",
        default: Unset::Means("`kubernetes.cluster-id`, or `default`"),
        meaning: "Tells apart the clusters that share an etcd, a namespace or that folder.",
        set: |config, _, value| cluster_id(value).map(|it| config.availability.cluster_id = Some(it)),
    },
    Key {
        name: "jobmanager.host",
        default: Unset::Means("The address that it listens on"),
        meaning: "The host by which TaskManagers and standbys reach this JobManager when it leads. It must be set if \
                  it listens on all addresses.",
        set: |config, _, value| text(value).map(|it| config.availability.host = Some(it)),
    },
    Key {
        name: "high-availability.etcd.endpoints",
        default: Unset::Means("None"),
        meaning: "The members of etcd, each as `HOST:PORT` or a URL, separated by commas.",
        set: |config, _, value| list(value).map(|it| config.availability.etcd.endpoints = it),
    },
    Key {
        name: "high-availability.etcd.user",
        default: Unset::Means("None"),
        meaning: "The user of etcd.",
        set: |config, _, value| text(value).map(|it| config.availability.etcd.user = Some(it)),
    },
    Key {
        name: "high-availability.etcd.password",
        default: Unset::Means("None"),
        meaning: "Its password. Other users of the machine can read a command line, so prefer the variable or a file.",
        set: |config, _, value| text(value).map(|it| config.availability.etcd.password = Some(it)),
    },
    Key {
        name: "high-availability.etcd.ca",
        default: Unset::Means("The system's authorities"),
        meaning: "A PEM file of the authorities that sign etcd's certificates. With it, `HOST:PORT` means TLS.",
        set: |config, _, value| text(value).map(|it| config.availability.etcd.ca = Some(it.into())),
    },
    Key {
        name: "high-availability.etcd.certificate",
        default: Unset::Means("None"),
        meaning: "A PEM file with the certificate to show to etcd.",
        set: |config, _, value| text(value).map(|it| config.availability.etcd.certificate = Some(it.into())),
    },
    Key {
        name: "high-availability.etcd.key",
        default: Unset::Means("None"),
        meaning: "A PEM file with its key.",
        set: |config, _, value| text(value).map(|it| config.availability.etcd.key = Some(it.into())),
    },
    Key {
        name: "high-availability.etcd.lease-duration",
        default: Unset::Value("6 s"),
        meaning: "How long a standby waits for a silent leader. A leader that cannot reach etcd for five sixths of \
                  this steps down.",
        set: |config, _, value| lease(value).map(|it| config.availability.etcd_lease = it),
    },
    Key {
        name: "high-availability.kubernetes.leader-election.lease-duration",
        default: Unset::Value("6 s"),
        meaning: "The same for a Lease of Kubernetes.",
        set: |config, _, value| lease(value).map(|it| config.availability.kubernetes_lease = it),
    },
];

fn lease(value: &str) -> Parsed<Duration> {
    Some(duration(value, 1000)?).filter(|&it| it <= LONGEST_LEASE).ok_or_else(|| "1 h at most".into())
}

/// It names a folder and a Lease. Flink's begin with a slash.
fn cluster_id(value: &str) -> Parsed<String> {
    let id = value.strip_prefix('/').unwrap_or(value);
    let is_plain = id.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || b"-_".contains(&it));
    let is_fit = is_plain && (1..=LONGEST_ID).contains(&id.len());
    is_fit.then(|| id.into()).ok_or_else(|| format!("up to {LONGEST_ID} lower-case letters, digits, - and _"))
}
