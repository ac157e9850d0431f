//! Who may do what.

use tidemill_grants::{check_grantable, check_grantable_host};

use super::{Key, Unset};
use crate::values::{Parsed, duration, flag, list, text};

/// Whoever connects sees a key that was made from it, and can try guesses at leisure.
const SHORTEST_SECRET: usize = 24;

pub const KEYS: &[Key] = &[
    Key {
        name: "sandbox.paths",
        default: Unset::Means("None, but all in an application cluster"),
        meaning: "The absolute folders and `s3://` prefixes that jobs on a cluster without tenants may use, separated by \
                  commas.",
        set: |config, _, value| grants(value, check_grantable).map(|it| config.security.paths = Some(it)),
    },
    Key {
        name: "sandbox.http-hosts",
        default: Unset::Means("None, but all in an application cluster without `sandbox.paths`"),
        meaning: "The hosts that they may send HTTP requests to, each as `HOST` or `HOST:PORT`.",
        set: |config, _, value| grants(value, check_grantable_host).map(|it| config.security.http_hosts = Some(it)),
    },
    Key {
        name: "security.tenants-file",
        default: Unset::Means("None"),
        meaning: "The file of [tenants](tenants.md). With one, every REST request needs a token.",
        set: |config, _, value| text(value).map(|it| config.security.tenants_file = Some(it.into())),
    },
    Key {
        name: "security.storage-check.interval",
        default: Unset::Value("30 s"),
        meaning: "How often the storage of a tenant with running jobs is measured against its `checkpoint-storage` quota.",
        set: |config, _, value| duration(value, 100).map(|it| config.security.storage_check_interval = it),
    },
    Key {
        name: "security.audit-log",
        default: Unset::Means("`audit.jsonl` in `jobmanager.data-dir`"),
        meaning: "The file to which the JobManager appends who did what.",
        set: |config, _, value| text(value).map(|it| config.security.audit_log = Some(it.into())),
    },
    Key {
        name: "security.allow-unauthenticated",
        default: Unset::Value("false"),
        meaning: "Whether a process may listen beyond loopback, and answer to any host name, without authentication.",
        set: |config, _, value| flag(value).map(|it| config.security.allows_unauthenticated = it),
    },
    Key {
        name: "security.ssl.rest.enabled",
        default: Unset::Value("false"),
        meaning: "Whether the REST API is served, and is spoken to, over TLS.",
        set: |config, _, value| flag(value).map(|it| config.security.rest.is_enabled = it),
    },
    Key {
        name: "security.ssl.rest.certificate",
        default: Unset::Means("None"),
        meaning: "A PEM file with the server's certificate, and after it any intermediate ones.",
        set: |config, _, value| text(value).map(|it| config.security.rest.certificate = Some(it.into())),
    },
    Key {
        name: "security.ssl.rest.key",
        default: Unset::Means("None"),
        meaning: "A PEM file with its private key.",
        set: |config, _, value| text(value).map(|it| config.security.rest.key = Some(it.into())),
    },
    Key {
        name: "security.ssl.rest.ca",
        default: Unset::Means("The system's authorities"),
        meaning: "A PEM file with the only authorities that a client trusts. A client that has one uses TLS.",
        set: |config, _, value| text(value).map(|it| config.security.rest.ca = Some(it.into())),
    },
    Key {
        name: "security.internal.secret",
        default: Unset::Means("None"),
        meaning: "A random text, the same in all of a cluster's processes, with which they authenticate and encrypt \
                  their links. Other users of the machine can read a command line, so prefer the variable or a file.",
        set: |config, _, value| {
            let wanted = || format!("{SHORTEST_SECRET} or more random characters, as from `openssl rand -hex 32`");
            let secret = Some(value.trim()).filter(|it| it.len() >= SHORTEST_SECRET).ok_or_else(wanted);
            secret.map(|it| config.security.secret = Some(it.into()))
        },
    },
    Key {
        name: "security.ssl.internal.enabled",
        default: Unset::Value("false"),
        meaning: "Whether they use mutual TLS with certificates of your own instead.",
        set: |config, _, value| flag(value).map(|it| config.security.internal.is_enabled = it),
    },
    Key {
        name: "security.ssl.internal.certificate",
        default: Unset::Means("None"),
        meaning: "A PEM file with this process's certificate, and after it any intermediate ones.",
        set: |config, _, value| text(value).map(|it| config.security.internal.certificate = Some(it.into())),
    },
    Key {
        name: "security.ssl.internal.key",
        default: Unset::Means("None"),
        meaning: "A PEM file with its private key.",
        set: |config, _, value| text(value).map(|it| config.security.internal.key = Some(it.into())),
    },
    Key {
        name: "security.ssl.internal.ca",
        default: Unset::Means("None"),
        meaning: "A PEM file with the cluster's own authority. Whoever has a certificate from it belongs to the cluster.",
        set: |config, _, value| text(value).map(|it| config.security.internal.ca = Some(it.into())),
    },
];

/// No text grants nothing.
fn grants(value: &str, check: fn(&str) -> Parsed<()>) -> Parsed<Vec<String>> {
    let entries = if value.trim().is_empty() { Vec::new() } else { list(value)? };
    let checked = entries.iter().try_for_each(|entry| check(entry));
    checked.map(|()| entries).map_err(|wanted| format!("a list in which each is {wanted}"))
}
