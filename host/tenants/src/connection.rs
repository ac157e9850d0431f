//! A named connection, as the file has it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tidemill_grants::Connection;

use crate::is_default;

/// One flat record, because only then does YAML give `linger.ms: 5` or a password of `007` as it was typed.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct NamedConnection {
    #[serde(rename = "type")]
    service: Service,
    #[serde(default, skip_serializing_if = "is_default")]
    properties: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    topics: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    schema_registry: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    url: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Service {
    Kafka,
    Postgres,
}

impl NamedConnection {
    pub(crate) fn granted(&self) -> Result<Connection> {
        let Self { service, properties, topics, schema_registry, url } = self.clone();
        match service {
            Service::Kafka => {
                ensure!(url.is_none(), "a Kafka connection has no url. Put bootstrap.servers among its properties");
                ensure!(properties.contains_key("bootstrap.servers"), "its properties need bootstrap.servers");
                ensure!(!topics.is_empty(), "it needs topics: names, prefixes that end in *, or \"*\" for all");
                Ok(Connection::Kafka { properties, topics, schema_registry })
            }
            Service::Postgres => {
                let has_more = !properties.is_empty() || !topics.is_empty() || schema_registry.is_some();
                ensure!(!has_more, "a PostgreSQL connection has only a url. Put its options there");
                Ok(Connection::Postgres {
                    url: url.context("it needs a url, such as postgres://USER:PASSWORD@HOST/DB")?,
                })
            }
        }
    }
}
