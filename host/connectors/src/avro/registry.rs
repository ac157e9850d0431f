//! A client of a schema registry that has Confluent's REST API. Every call blocks.

use std::collections::HashSet;
use std::time::Duration;

use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, StatusCode, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tidemill_graph::plan::Retry;
use tokio::runtime::Handle;
use url::Url;

use super::schema::Shapes;
use crate::bad_record::{printable, shown};
use crate::failure::{FailureKind, Fault, Patience, with_causes};
use crate::{Error, Result};

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const TIMEOUT: Duration = Duration::from_secs(10);
/// The task can do nothing else meanwhile, not even stop. A longer outage is for the restart strategy.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// For an answer, and for a schema together with those that it refers to.
const MAX_BYTES: usize = 4 << 20;
const MAX_REFERENCES: usize = 100;
const NO_SUCH_SCHEMA: u32 = 40403;

pub struct Registry {
    /// For messages. It holds no secret.
    pub name: String,
    base: Url,
    client: Client,
    retry: Retry,
    runtime: Handle,
}

/// A schema, with all that it refers to.
pub struct Stored {
    language: String,
    text: String,
    references: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    id: Option<u32>,
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
struct Reference {
    subject: String,
    version: i32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Refusal {
    #[serde(skip)]
    status: StatusCode,
    error_code: u32,
    message: String,
}

impl Stored {
    /// The error is the rest of a sentence about the schema.
    pub fn shapes(&self, keep_defaults: bool) -> std::result::Result<Shapes, String> {
        if self.language != "AVRO" {
            return Err(format!("is in {}, not Avro", shown(&self.language)));
        }
        Shapes::parse(&self.text, &self.references, keep_defaults)
    }
}

impl Registry {
    /// A user and a password in `url` are sent as basic authentication. Contacts no server.
    pub fn new(url: &str, retry: Retry, runtime: Handle) -> Result<Self> {
        let base = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            Error::Failed(
                "the schema registry's URL is not valid. Write it as https://[USER:PASSWORD@]HOST[:PORT]".into(),
            )
        })?;
        let mut builder = Client::builder().no_proxy().redirect(redirect::Policy::none()).pool_max_idle_per_host(0);
        if base.scheme() == "http" {
            // The machine may have no certificates, and none is needed.
            builder = builder.tls_certs_only([]);
        }
        let client = builder.build().map_err(|error| Error::Failed(with_causes(&error)))?;
        Ok(Self {
            name: format!("the schema registry at {}", base.origin().ascii_serialization()),
            base,
            client,
            retry,
            runtime,
        })
    }

    /// `None` only if the registry itself says that it has no such schema.
    pub fn by_id(&self, id: u32) -> Result<Option<Stored>> {
        match self.call(&["schemas", "ids", &id.to_string()], None)? {
            Ok(version) => self.with_references(version).map(Some),
            Err(refusal) if refusal.error_code == NO_SUCH_SCHEMA => Ok(None),
            Err(refusal) => Err(self.refused(&format!("give the schema {id}"), &refusal)),
        }
    }

    pub fn latest(&self, subject: &str) -> Result<(u32, Stored)> {
        let version = self.version(subject, "latest")?;
        let id = version.id.ok_or_else(|| Error::Failed(format!("{} gave a schema without its id", self.name)))?;
        Ok((id, self.with_references(version)?))
    }

    /// A schema that the subject has already keeps its id.
    pub fn register(&self, subject: &str, schema: &str) -> Result<u32> {
        #[derive(Deserialize)]
        struct Registered {
            id: u32,
        }
        let answer = self.call(&["subjects", subject, "versions"], Some(&json!({"schema": schema}).to_string()))?;
        let refused =
            |refusal| self.refused(&format!("register the records' schema under {}", shown(subject)), &refusal);
        answer.map(|Registered { id }| id).map_err(refused)
    }

    fn version(&self, subject: &str, version: &str) -> Result<Version> {
        let refused =
            |refusal| self.refused(&format!("give version {version} of the subject {}", shown(subject)), &refusal);
        self.call(&["subjects", subject, "versions", version], None)?.map_err(refused)
    }

    fn with_references(&self, root: Version) -> Result<Stored> {
        let (mut pending, mut seen) = (root.references.unwrap_or_default(), HashSet::new());
        let language = root.schema_type.unwrap_or_else(|| "AVRO".into());
        let mut stored = Stored { language, text: root.schema, references: Vec::new() };
        while let Some(reference) = pending.pop() {
            if !seen.insert(reference.clone()) {
                continue;
            }
            let version = self.version(&reference.subject, &reference.version.to_string())?;
            pending.extend(version.references.unwrap_or_default());
            stored.references.push(version.schema);
            if seen.len() > MAX_REFERENCES || stored.references.iter().map(String::len).sum::<usize>() > MAX_BYTES {
                let limits = format!("over {MAX_REFERENCES} others, or to over {} MiB of them", MAX_BYTES >> 20);
                return Err(Error::Failed(format!("a schema in {} refers to {limits}. Simplify it", self.name)));
            }
        }
        Ok(stored)
    }

    fn refused(&self, action: &str, refusal: &Refusal) -> Error {
        let remedy = match refusal.status.as_u16() {
            401 | 403 => "Check the user and the password in its URL, and their rights",
            409 => "Make the type compatible with the subject's schemas, or write by the latest of them",
            _ => "Check its URL and the subject",
        };
        let (status, message) = (refusal.status, printable(&refusal.message, 500));
        Error::Failed(format!("{} would not {action}: {status} ({message}). {remedy}", self.name))
    }

    /// Posts `body`, if there is one. What may pass is retried.
    fn call<T: DeserializeOwned>(&self, path: &[&str], body: Option<&str>) -> Result<std::result::Result<T, Refusal>> {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(path);
        let attempts =
            Patience { timeout: TIMEOUT, retry: self.retry }.persist(&self.name, || self.attempt(&url, body));
        let answer = self.runtime.block_on(async { tokio::time::timeout(LONGEST_WAIT, attempts).await });
        let (status, answer) =
            answer.map_err(|_| Error::Failed(format!("{} has been down for {LONGEST_WAIT:?}", self.name)))??;
        if !status.is_success() {
            return Ok(Err(Refusal { status, ..serde_json::from_slice(&answer).unwrap_or_default() }));
        }
        let foreign =
            |error| Error::Failed(format!("{} does not answer as one does ({error}). Check its URL", self.name));
        serde_json::from_slice(&answer).map(Ok).map_err(foreign)
    }

    async fn attempt(&self, url: &Url, body: Option<&str>) -> std::result::Result<(StatusCode, Vec<u8>), Fault> {
        let broken = |error: reqwest::Error| {
            FailureKind::Unavailable.fault(format!("cannot reach {}: {}", self.name, with_causes(&error.without_url())))
        };
        let request = match body {
            Some(body) => self.client.post(url.clone()).header(CONTENT_TYPE, MEDIA_TYPE).body(body.to_owned()),
            None => self.client.get(url.clone()),
        };
        let mut response =
            request.header(ACCEPT, format!("{MEDIA_TYPE}, application/json")).send().await.map_err(broken)?;
        let (status, mut answer) = (response.status(), Vec::new());
        if status.is_server_error() || matches!(status.as_u16(), 408 | 429) {
            return Err(FailureKind::Unavailable.fault(format!("{} answered {status}", self.name)));
        }
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            answer.extend_from_slice(&chunk);
            if answer.len() > MAX_BYTES {
                return Err(FailureKind::BadAnswer.fault(format!(
                    "{} answered with over {} MiB",
                    self.name,
                    MAX_BYTES >> 20
                )));
            }
        }
        Ok((status, answer))
    }
}
