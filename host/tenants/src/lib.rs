//! The tenants file: who may use a cluster, and for what. See docs/tenants.md.

mod connection;
mod file;
mod live;
#[cfg(test)]
mod tests;
mod token;

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use tidemill_grants::{Grants, check_grantable, check_grantable_host};

pub use connection::NamedConnection;
pub use file::{edit, read, read_connection};
pub use live::LiveTenants;
pub use token::Token;

const VERSION: u32 = 1;
const LONGEST_NAME: usize = 63;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tenants {
    version: u32,
    pub tenants: BTreeMap<String, Tenant>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, default)]
pub struct Tenant {
    pub role: Role,
    #[serde(skip_serializing_if = "is_default")]
    pub quotas: Quotas,
    #[serde(skip_serializing_if = "is_default")]
    pub paths: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub http_hosts: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub own_connections: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub connections: BTreeMap<String, NamedConnection>,
    #[serde(skip_serializing_if = "is_default")]
    pub tokens: Vec<Token>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    #[default]
    User,
    /// Sees and controls all tenants' jobs, and the cluster itself.
    Admin,
}

/// `None` is no limit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, default)]
pub struct Quotas {
    #[serde(skip_serializing_if = "is_default")]
    pub slots: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub jobs: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub package_storage: Option<Size>,
    #[serde(skip_serializing_if = "is_default")]
    pub checkpoint_storage: Option<Size>,
}

/// A number of bytes, which keeps the spelling that it was given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Size {
    pub bytes: u64,
    spelling: String,
}

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(spelling: String) -> Result<Self, String> {
        let bytes =
            tidemill_config::size(&spelling).map_err(|wanted| format!("{spelling:?} is no size. Give {wanted}"))?;
        Ok(Self { bytes: bytes as u64, spelling })
    }
}

impl From<Size> for String {
    fn from(size: Size) -> Self {
        size.spelling
    }
}

impl std::fmt::Display for Size {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.spelling.fmt(formatter)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Default for Tenants {
    fn default() -> Self {
        Self { version: VERSION, tenants: BTreeMap::new() }
    }
}

impl Tenants {
    /// The tenant whose token this is, with its name, and the token's id.
    pub fn authenticate(&self, token: &str) -> Option<(&str, &Tenant, &str)> {
        let hash = Token::hash(token);
        self.tenants.iter().find_map(|(name, tenant)| {
            let token = tenant.tokens.iter().find(|token| token.has_hash(&hash))?;
            Some((name.as_str(), tenant, token.id.as_str()))
        })
    }

    fn check(&self) -> Result<()> {
        let mut hashes = HashSet::new();
        for (name, tenant) in &self.tenants {
            check_name(name)?;
            tenant.check().with_context(|| format!("tenants.{name}"))?;
            for token in &tenant.tokens {
                let (id, hash) = (&token.id, token.stored_hash().with_context(|| format!("tenants.{name}"))?);
                ensure!(
                    hashes.insert(hash),
                    "tenants.{name}: the token {id} is listed twice. Give each tenant its own"
                );
            }
        }
        Ok(())
    }
}

impl Tenant {
    pub fn grants(&self) -> Grants {
        // The file was refused if any was not valid.
        let connections = self.connections.iter().filter_map(|(name, it)| Some((name.clone(), it.granted().ok()?)));
        Grants {
            paths: Some(self.paths.clone()),
            http_hosts: Some(self.http_hosts.clone()),
            connections: connections.collect(),
            own_connections: self.own_connections,
        }
    }

    fn check(&self) -> Result<()> {
        for path in &self.paths {
            check_grantable(path).map_err(|wanted| anyhow!("paths cannot have {path:?}. Give {wanted}"))?;
        }
        for host in &self.http_hosts {
            check_grantable_host(host).map_err(|wanted| anyhow!("http-hosts has an entry that is not {wanted}"))?;
        }
        for (name, connection) in &self.connections {
            connection.granted().with_context(|| format!("connections.{name}"))?;
        }
        Ok(())
    }
}

/// A tenant's name is a folder's too, also where capitals are not told from small letters.
fn check_name(name: &str) -> Result<()> {
    let is_plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit();
    ensure!(
        name.starts_with(is_plain)
            && name.len() <= LONGEST_NAME
            && name.chars().all(|it| is_plain(it) || "-_".contains(it)),
        "{name:?} cannot be the name of a tenant. Use up to {LONGEST_NAME} of a-z, 0-9, - and _, with a letter or digit first"
    );
    Ok(())
}
