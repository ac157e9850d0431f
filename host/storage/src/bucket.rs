//! The objects of one bucket, as far as a job's grants reach.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::aws::AmazonS3;
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt};
use tidemill_grants::Grants;
use tokio::runtime::Handle;

use crate::{Fence, Listed};

#[derive(Clone)]
pub struct Bucket {
    pub client: Arc<AmazonS3>,
    pub name: Arc<str>,
    pub runtime: Handle,
    pub grants: Arc<Grants>,
    pub fence: Fence,
}

/// The client's own form would show its credentials.
impl std::fmt::Debug for Bucket {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "s3://{}", self.name)
    }
}

impl Bucket {
    pub fn location(&self, key: &Path) -> String {
        format!("s3://{}/{key}", self.name)
    }

    /// `None` if it is larger than `most`.
    pub fn read(&self, key: &Path, most: u64) -> io::Result<Option<Bytes>> {
        self.ask(key, async {
            let object = self.client.get(key).await?;
            if object.meta.size > most { Ok(None) } else { object.bytes().await.map(Some) }
        })
    }

    pub fn read_range(&self, key: &Path, range: Range<u64>) -> io::Result<Bytes> {
        self.ask(key, self.client.get_range(key, range))
    }

    pub fn size(&self, key: &Path) -> io::Result<u64> {
        Ok(self.ask(key, self.client.head(key))?.size)
    }

    pub fn write(&self, key: &Path, contents: Vec<u8>) -> io::Result<()> {
        self.ask(key, self.client.put(key, contents.into())).map(drop)
    }

    pub fn begin(&self, key: Path) -> io::Result<Multipart> {
        let upload = self.ask(&key, self.client.put_multipart(&key))?;
        Ok(Multipart { bucket: self.clone(), key, upload, is_finished: false })
    }

    pub fn delete(&self, key: &Path) -> io::Result<()> {
        self.ask(key, self.client.delete(key))
    }

    pub fn list(&self, prefix: &Path) -> io::Result<Listed> {
        let listing = self.ask(prefix, self.client.list_with_delimiter(Some(prefix)))?;
        let name = |path: &Path| path.filename().map(str::to_owned);
        Ok(Listed {
            files: listing.objects.iter().filter_map(|object| name(&object.location)).collect(),
            folders: listing.common_prefixes.iter().filter_map(name).collect(),
        })
    }

    pub fn total_size(&self, prefix: &Path) -> io::Result<u64> {
        self.ask(prefix, async {
            self.client.list(Some(prefix)).try_fold(0, |total, object| async move { Ok(total + object.size) }).await
        })
    }

    /// Nothing is sent unless `key` has been granted.
    fn ask<T>(&self, key: &Path, request: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
        self.grants.check_location(&self.location(key)).map_err(io::Error::other)?;
        self.fence.check()?;
        self.runtime.block_on(request).map_err(|error| match error {
            object_store::Error::NotFound { source, .. } => io::Error::new(ErrorKind::NotFound, source),
            object_store::Error::Generic { source, .. } => io::Error::other(source),
            other => io::Error::other(other),
        })
    }
}

/// Dropping it before [`Self::finish`] discards it.
pub struct Multipart {
    bucket: Bucket,
    key: Path,
    upload: Box<dyn MultipartUpload>,
    is_finished: bool,
}

impl Multipart {
    pub fn append(&mut self, part: Vec<u8>) -> io::Result<()> {
        self.bucket.ask(&self.key, async { self.upload.put_part(part.into()).await })
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.bucket.ask(&self.key, self.upload.complete())?;
        self.is_finished = true;
        Ok(())
    }
}

impl Drop for Multipart {
    fn drop(&mut self) {
        if !self.is_finished {
            // The error that led here is the one to report.
            _ = self.bucket.ask(&self.key, self.upload.abort());
        }
    }
}
