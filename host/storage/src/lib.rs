//! Durable files in a folder or on S3. Every call blocks, so none may be made from an async task.

mod bucket;
mod disk;
mod fence;
mod folder;
mod local;
mod upload;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{ClientOptions, RetryConfig};
use parking_lot::Mutex;
use tidemill_grants::{Denied, Grants};
use tokio::runtime::Handle;

use bucket::Bucket;
pub use disk::{Disk, Facts, FileKind};
pub use fence::Fence;
use folder::Store;
pub use folder::{Folder, Listed};
pub use upload::Upload;

/// A transfer may take any time, as long as it is never silent for longer than this.
const SILENCE: Duration = Duration::from_secs(60);
const RETRY_FOR: Duration = Duration::from_secs(60);
const DEFAULT_REGION: &str = "us-east-1";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} does not exist")]
    NotFound(String),
    #[error("cannot {action} {location}: {cause}")]
    Failed { action: &'static str, location: String, cause: String },
    #[error(transparent)]
    Denied(#[from] Denied),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    fn new(action: &'static str, location: impl Into<String>, cause: object_store::Error) -> Self {
        match cause {
            object_store::Error::Generic { source, .. } => Self::failed(action, location, source),
            other => Self::failed(action, location, other),
        }
    }

    fn failed(action: &'static str, location: impl Into<String>, cause: impl ToString) -> Self {
        Self::Failed { action, location: location.into(), cause: cause.to_string() }
    }
}

/// What is not given here is taken from the usual `AWS_` environment variables.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct S3Options {
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub access_key: Option<String>,
    pub secret_key: Option<String>,
    pub path_style: bool,
}

/// Opens locations. Clones share their connections.
#[derive(Clone)]
pub struct Storage {
    s3: Arc<S3Options>,
    buckets: Arc<Mutex<HashMap<String, Arc<AmazonS3>>>>,
    runtime: Handle,
    grants: Arc<Grants>,
    fence: Fence,
}

impl Storage {
    /// `runtime` needs a thread of its own, with I/O and timers enabled.
    pub fn new(s3: S3Options, runtime: Handle) -> Self {
        Self {
            s3: Arc::new(s3),
            buckets: Arc::default(),
            runtime,
            grants: Arc::new(Grants::all()),
            fence: Fence::default(),
        }
    }

    /// The same storage, as a job with these grants sees it.
    pub fn restricted(&self, grants: Arc<Grants>) -> Self {
        Self { grants, ..self.clone() }
    }

    /// The same storage, in which every call fails once the fence has closed.
    pub fn fenced(&self, fence: Fence) -> Self {
        Self { fence, ..self.clone() }
    }

    pub fn grants(&self) -> &Arc<Grants> {
        &self.grants
    }

    pub fn runtime(&self) -> &Handle {
        &self.runtime
    }

    /// This machine's files.
    pub fn disk(&self) -> Disk {
        Disk::new(self.grants.clone(), self.fence.clone())
    }

    /// `location` is a path, `file://PATH` or `s3://BUCKET/PREFIX`. It need not exist.
    pub fn folder(&self, location: &str) -> Result<Folder> {
        let invalid = |cause: &dyn ToString| Error::failed("use", location, cause.to_string());
        if let Some((name, prefix)) = split_s3(location) {
            let (client, name) = (self.bucket_of(location)?, name.into());
            let (grants, fence) = (self.grants.clone(), self.fence.clone());
            let bucket = Bucket { client, name, runtime: self.runtime.clone(), grants, fence };
            return Ok(Folder::new(Store::Bucket(bucket), Path::parse(prefix).map_err(|error| invalid(&error))?));
        }
        let local = location.strip_prefix("file://").or_else(|| location.strip_prefix("file:")).unwrap_or(location);
        if let Some((scheme, _)) = local.split_once("://") {
            return Err(invalid(&format!(
                "'{scheme}' is not a known kind of storage. Give a folder or s3://BUCKET/..."
            )));
        }
        // Under a grant, links are followed only as each file is opened, and only as far as the grant reaches.
        let path = match self.grants.root_of(local.as_ref())? {
            Some(_) => std::path::Path::new(local).components().collect(),
            None => resolve(local.as_ref()).map_err(|error| invalid(&error))?,
        };
        Ok(Folder::new(Store::Local(self.disk()), Path::from_absolute_path(path).map_err(|error| invalid(&error))?))
    }

    /// The client with which to reach an S3 location, and what is below it. It must be used for nothing else.
    pub fn bucket_of(&self, location: &str) -> Result<Arc<AmazonS3>> {
        let name = split_s3(location).map(|(name, _)| name).filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| Error::failed("use", location, "it names no bucket. Give s3://BUCKET/..."))?;
        self.grants.check_location(location)?;
        self.fence.check().map_err(|error| Error::failed("use", location, error))?;
        let mut buckets = self.buckets.lock();
        if let Some(bucket) = buckets.get(name) {
            return Ok(bucket.clone());
        }
        let bucket = self.s3.builder(name).build().map_err(|error| Error::new("use", format!("s3://{name}"), error))?;
        Ok(buckets.entry(name.into()).or_insert(Arc::new(bucket)).clone())
    }
}

/// The bucket and the key of an S3 location.
pub fn split_s3(location: &str) -> Option<(&str, &str)> {
    let rest = location.strip_prefix("s3://")?;
    Some(rest.split_once('/').unwrap_or((rest, "")))
}

/// One spelling for each folder, whether or not it exists yet.
fn resolve(path: &std::path::Path) -> std::io::Result<std::path::PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Err(error), Some((parent, name))) if error.kind() == std::io::ErrorKind::NotFound => {
            Ok(resolve(parent)?.join(name))
        }
        (resolved, _) => resolved,
    }
}

impl S3Options {
    fn builder(&self, bucket: &str) -> AmazonS3Builder {
        use object_store::aws::AmazonS3ConfigKey::{AccessKeyId, Endpoint, Region, SecretAccessKey};
        let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
        let given = [
            (Endpoint, &self.endpoint),
            (Region, &self.region),
            (AccessKeyId, &self.access_key),
            (SecretAccessKey, &self.secret_key),
        ];
        for (key, value) in given {
            if let Some(value) = value {
                builder = builder.with_config(key, value);
            }
        }
        let region = builder.get_config_value(&Region).unwrap_or_else(|| DEFAULT_REGION.into());
        let endpoint = builder.get_config_value(&Endpoint);
        let client = ClientOptions::new()
            .with_timeout_disabled()
            .with_read_timeout(SILENCE)
            .with_allow_http(endpoint.as_ref().is_some_and(|endpoint| endpoint.starts_with("http://")));
        builder
            .with_region(region)
            .with_virtual_hosted_style_request(!self.path_style && endpoint.is_none())
            .with_client_options(client)
            .with_retry(RetryConfig { retry_timeout: RETRY_FOR, ..RetryConfig::default() })
    }
}
