//! Who may speak to a process, and what its jobs may reach.

use std::net::ToSocketAddrs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tidemill_protocol::security::Security;

use crate::Config;

#[derive(Clone, Default)]
pub struct SecurityOptions {
    pub paths: Option<Vec<String>>,
    pub http_hosts: Option<Vec<String>>,
    pub tenants_file: Option<PathBuf>,
    pub audit_log: Option<PathBuf>,
    pub storage_check_interval: Duration,
    pub allows_unauthenticated: bool,
    pub rest: Tls,
    pub(crate) internal: Tls,
    pub(crate) secret: Option<String>,
}

#[derive(Clone, Default)]
pub struct Tls {
    pub is_enabled: bool,
    pub(crate) certificate: Option<PathBuf>,
    pub(crate) key: Option<PathBuf>,
    pub ca: Option<PathBuf>,
}

/// What a process may listen for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listener {
    Rest,
    Rpc,
    Data,
    /// A TaskManager's.
    Metrics,
}

impl Config {
    /// For the links between processes. Reads the certificates.
    pub fn internal_security(&self) -> Result<Security> {
        let SecurityOptions { internal, secret, .. } = &self.security;
        match (internal.identity("internal")?, secret) {
            (None, None) => Ok(Security::default()),
            (None, Some(secret)) => Security::from_secret(secret).context("cannot use security.internal.secret"),
            (Some((certificate, key)), None) => {
                let ca =
                    internal.ca.as_ref().context("security.ssl.internal.enabled needs security.ssl.internal.ca too")?;
                Security::from_pem(certificate, key, ca).context("cannot use the files of security.ssl.internal")
            }
            (Some(_), Some(_)) => bail!("set security.internal.secret or security.ssl.internal.enabled, and not both"),
        }
    }

    /// For the REST server. Reads the certificates.
    pub fn rest_security(&self) -> Result<Security> {
        let Some((certificate, key)) = self.security.rest.identity("rest")? else { return Ok(Security::default()) };
        Security::for_server(certificate, key).context("cannot use the files of security.ssl.rest")
    }

    /// Refuses to let strangers on other machines in, unless told to. Returns a warning about a lesser risk.
    pub fn check_listener(&self, listener: Listener) -> Result<Option<String>> {
        let options = &self.security;
        let internal = options.internal.is_enabled || options.secret.is_some();
        let between_processes = "security.internal.secret or security.ssl.internal.enabled";
        let (key, host, is_authenticated, remedy) = match listener {
            Listener::Rest => {
                ("rest.bind-address", &self.rest_bind_address, options.tenants_file.is_some(), "security.tenants-file")
            }
            Listener::Rpc => ("jobmanager.bind-host", &self.rpc_bind_host, internal, between_processes),
            Listener::Data => ("taskmanager.bind-host", &self.data_bind_host, internal, between_processes),
            Listener::Metrics => (
                "taskmanager.bind-host, for metrics.reporter.prom.port,",
                &self.data_bind_host,
                options.tenants_file.is_some(),
                "security.tenants-file",
            ),
        };
        let mut addresses =
            (host.as_str(), 0).to_socket_addrs().with_context(|| format!("{key} cannot be {host:?}"))?;
        let is_open = addresses.any(|address| !address.ip().to_canonical().is_loopback());
        ensure!(
            !is_open || is_authenticated || options.allows_unauthenticated,
            "{key} is {host}, where other machines could reach it without authentication. Set {remedy} or, on a network \
             that you trust, security.allow-unauthenticated=true"
        );
        Ok(match listener {
            Listener::Rest | Listener::Metrics if is_open && is_authenticated && !options.rest.is_enabled => {
                Some("tokens cross the network in clear. Set security.ssl.rest.enabled, unless a proxy adds TLS".into())
            }
            Listener::Rpc if !is_authenticated && options.tenants_file.is_some() => Some(format!(
                "whoever can reach jobmanager.rpc.port can join, and be sent any tenant's job. Set {remedy}"
            )),
            _ => None,
        })
    }
}

impl Tls {
    /// That of a server.
    pub fn scheme(&self) -> &'static str {
        if self.is_enabled { "https" } else { "http" }
    }

    /// The certificate and its key, if it is enabled. A server that has them and is not has surely been set up wrongly.
    fn identity(&self, side: &str) -> Result<Option<(&Path, &Path)>> {
        let prefix = format!("security.ssl.{side}");
        match (self.is_enabled, &self.certificate, &self.key) {
            (true, Some(certificate), Some(key)) => Ok(Some((certificate, key))),
            (true, ..) => bail!("{prefix}.enabled needs PEM files in {prefix}.certificate and {prefix}.key"),
            (false, None, None) => Ok(None),
            (false, ..) => {
                bail!("{prefix} has a certificate or a key, but is off. Set {prefix}.enabled=true, or remove them")
            }
        }
    }
}
