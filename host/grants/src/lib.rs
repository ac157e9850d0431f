//! What a job may reach outside its sandbox.

mod paths;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use paths::{check_grantable, is_within};

/// A sentence that names what was missing, and who can grant it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Denied(pub String);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grants {
    /// Folders and `s3://` prefixes. `None` grants all.
    pub paths: Option<Vec<String>>,
    /// `HOST` or `HOST:PORT`. `None` grants all.
    pub http_hosts: Option<Vec<String>>,
    pub connections: BTreeMap<String, Connection>,
    /// Whether a job may name brokers, registries and databases itself.
    pub own_connections: bool,
}

/// An outside service that a job uses by name. Its credentials never reach the guest.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "kebab-case", tag = "type", deny_unknown_fields)]
pub enum Connection {
    Kafka {
        /// librdkafka's, with `bootstrap.servers` among them.
        properties: BTreeMap<String, String>,
        /// Names, or prefixes that end in `*`.
        topics: Vec<String>,
        /// Its URL, which may hold a user and a password.
        schema_registry: Option<String>,
    },
    Postgres {
        url: String,
    },
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Connection")
    }
}

impl Grants {
    /// For a job whose submitter runs the process too.
    pub fn all() -> Self {
        Self { paths: None, http_hosts: None, connections: BTreeMap::new(), own_connections: true }
    }

    pub fn connection(&self, name: &str) -> Result<&Connection, Denied> {
        self.connections.get(name).ok_or_else(|| {
            Denied(format!("the job has not been granted a connection named '{name}'. Ask the cluster's admin for it"))
        })
    }

    pub fn check_own_connection(&self) -> Result<(), Denied> {
        let denied = || Denied("on this cluster a job cannot name a server itself. Use a named connection".into());
        self.own_connections.then_some(()).ok_or_else(denied)
    }

    pub fn check_http_host(&self, host: &str, port: u16) -> Result<(), Denied> {
        let with_port = format!("{host}:{port}");
        let names_it = |granted: &String| [host, &with_port].iter().any(|it| granted.eq_ignore_ascii_case(it));
        let denied = || {
            Denied(format!(
                "the job has not been granted {with_port}. Ask the cluster's admin to set sandbox.http-hosts or, on a \
                 cluster with tenants, the tenant's http-hosts"
            ))
        };
        self.http_hosts.as_ref().is_none_or(|hosts| hosts.iter().any(names_it)).then_some(()).ok_or_else(denied)
    }
}

/// Refuses an entry of `http_hosts` that would match nothing. The error completes "Give ...".
pub fn check_grantable_host(entry: &str) -> Result<(), String> {
    let with_port = entry.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let host = with_port.map_or(entry, |(host, _)| host);
    let is_valid = match host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => !host.is_empty() && host.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it)),
    };
    is_valid.then_some(()).ok_or_else(|| "HOST or HOST:PORT, without a scheme, a path or wildcards".into())
}
