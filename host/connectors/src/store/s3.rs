//! Listing, reading and writing objects.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Buf;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3;
use object_store::path::Path;
use object_store::{GetOptions, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt, PutPayloadMut};
use tidemill_storage::{Storage, split_s3};
use tokio::runtime::Handle;

use super::{AskedFor, Bytes, Entry, Home, IfNone, InputFile, WILDCARDS, found, invalid_glob, is_hidden, lost};
use crate::{Error, Result};

/// The HTTP client's buffer, and the chunk in hand.
pub const READ_AHEAD_BYTES: usize = 1 << 20;
/// The least that S3 takes for a part other than the last.
const PART_BYTES: usize = 5 << 20;
/// Tidying up must not hold up a job that is ending, even if S3 is out of reach.
const TIDYING_TIME: Duration = Duration::from_secs(5);

/// A key or a prefix in a bucket.
#[derive(Clone)]
pub struct Object {
    bucket: Arc<AmazonS3>,
    bucket_name: String,
    key: Path,
    runtime: Handle,
}

fn io_error(error: object_store::Error) -> io::Error {
    match error {
        object_store::Error::NotFound { source, .. } => io::Error::new(ErrorKind::NotFound, source),
        object_store::Error::Generic { source, .. } => io::Error::other(source),
        other => io::Error::other(other),
    }
}

impl Object {
    pub fn at(storage: &Storage, location: &str) -> io::Result<Self> {
        let named = split_s3(location).filter(|(bucket, _)| !bucket.is_empty());
        let (bucket, key) = named.ok_or_else(|| io::Error::other("it names no bucket. Give s3://BUCKET/..."))?;
        Ok(Self {
            bucket: storage.bucket_of(location).map_err(io::Error::other)?,
            bucket_name: bucket.into(),
            key: Path::parse(key).map_err(io::Error::other)?,
            runtime: storage.runtime().clone(),
        })
    }

    fn wait<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
        self.runtime.block_on(request).map_err(io_error)
    }

    fn tidy(&self, request: impl Future<Output = object_store::Result<()>>) -> io::Result<()> {
        let answer = self.runtime.block_on(async { tokio::time::timeout(TIDYING_TIME, request).await })?;
        found(answer.map_err(io_error)).map(drop)
    }

    fn entry(&self, object: ObjectMeta) -> Entry {
        let location = format!("s3://{}/{}", self.bucket_name, object.location);
        Entry { location, size: Some(object.size), modified: None, home: Home::Bucket { etag: object.e_tag } }
    }

    pub fn head(&self) -> io::Result<Option<Entry>> {
        Ok(found(self.wait(self.bucket.head(&self.key)))?.map(|object| self.entry(object)))
    }

    /// The objects at any depth below this prefix whose keys, without it, are `wanted`.
    pub fn below(&self, wanted: impl Fn(&str) -> bool) -> io::Result<Vec<Entry>> {
        let is_wanted = |object: &ObjectMeta| {
            let rest = object.location.as_ref().strip_prefix(self.key.as_ref());
            std::future::ready(rest.is_some_and(|rest| wanted(rest.trim_start_matches('/'))))
        };
        self.wait(self.bucket.list(Some(&self.key)).try_filter(is_wanted).map_ok(|it| self.entry(it)).try_collect())
    }

    pub fn size(&self) -> io::Result<Option<u64>> {
        Ok(self.head()?.and_then(|entry| entry.size))
    }

    /// Within one bucket, and on the server.
    pub fn copy_to(&self, target: &Self) -> io::Result<()> {
        // The target's key was granted in the target's bucket only.
        if target.bucket_name != self.bucket_name {
            return Err(io::Error::other("its unfinished file is in another bucket"));
        }
        self.wait(self.bucket.copy(&self.key, &target.key))
    }

    pub fn delete(&self) -> io::Result<()> {
        self.tidy(self.bucket.delete(&self.key))
    }
}

/// Writes an object, holding at most one part of it. Dropping it before it is finished discards what was sent.
pub struct Upload {
    object: Object,
    unsent: PutPayloadMut,
    /// `None` as long as all fits in one request.
    multipart: Option<Box<dyn MultipartUpload>>,
}

impl Upload {
    pub fn new(object: Object) -> Self {
        Self { object, unsent: PutPayloadMut::new(), multipart: None }
    }

    pub fn footprint(&self) -> usize {
        self.unsent.content_length()
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.unsent.extend_from_slice(bytes);
        if self.unsent.content_length() < PART_BYTES {
            return Ok(());
        }
        let (object, part) = (&self.object, std::mem::take(&mut self.unsent).freeze());
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            none => none.insert(object.wait(object.bucket.put_multipart(&object.key))?),
        };
        object.wait(async { multipart.put_part(part).await })
    }

    pub fn finish(mut self) -> io::Result<()> {
        let (object, rest) = (&self.object, std::mem::take(&mut self.unsent).freeze());
        let Some(multipart) = &mut self.multipart else {
            return object.wait(object.bucket.put(&object.key, rest)).map(drop);
        };
        if rest.content_length() > 0 {
            object.wait(async { multipart.put_part(rest).await })?;
        }
        // If the reply is lost, the client's second try finds the upload gone. The name is this upload's alone.
        if let Err(error) = object.wait(multipart.complete())
            && object.head()?.is_none()
        {
            return Err(error);
        }
        self.multipart = None;
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(multipart) = &mut self.multipart {
            // The error that led here is the one to report.
            _ = self.object.tidy(multipart.abort());
        }
    }
}

pub fn list(storage: &Storage, location: &str, if_none: IfNone) -> Result<Vec<Entry>> {
    let failed = |error| Error::Failed(format!("cannot list {location}: {error}"));
    let object = Object::at(storage, location).map_err(failed)?;
    if !location.ends_with('/')
        && !object.key.as_ref().is_empty()
        && let Some(entry) = object.head().map_err(failed)?.filter(|entry| entry.size != Some(0))
    {
        return Ok(vec![entry]);
    }
    let mut entries = object.below(|rest| !rest.split('/').any(is_hidden)).map_err(failed)?;
    let key = object.key.as_ref();
    if let Some(wildcard) = key.find(WILDCARDS).filter(|_| entries.is_empty()) {
        let (prefix, pattern) = key.split_at(key[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
        let matches = matcher(pattern).map_err(|error| invalid_glob(location, &error))?;
        let prefix = Object::at(storage, &format!("s3://{}/{prefix}", object.bucket_name));
        entries = prefix.and_then(|prefix| prefix.below(matches)).map_err(failed)?;
    }
    if entries.is_empty() && if_none == IfNone::Fail && object.head().ok().flatten().is_none() {
        return Err(Error::Failed(format!("no object is at, below or matched by {location}. Check the location")));
    }
    // Consoles make empty objects to stand for folders, and they have no records anyway.
    entries.retain(|entry| entry.size != Some(0));
    Ok(entries)
}

/// As on a disk, a glob that matches a folder stands for what is in it and not hidden.
fn matcher(glob: &str) -> std::result::Result<impl Fn(&str) -> bool, glob::PatternError> {
    let (pattern, asked_for) = (glob::Pattern::new(glob)?, AskedFor::new(glob));
    let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    Ok(move |key: &str| {
        let ends = key.match_indices('/').map(|(slash, _)| slash).chain([key.len()]);
        ends.map(|end| key.split_at(end)).any(|(matched, inside)| {
            pattern.matches_with(matched, options) && asked_for.allows(matched) && !inside.split('/').any(is_hidden)
        })
    })
}

pub fn read(storage: &Storage, file: &InputFile, range: Range<u64>) -> io::Result<Bytes> {
    Ok(Box::new(Download {
        object: Object::at(storage, &file.path)?,
        etag: file.fingerprint.clone(),
        wanted: range.start..range.end.min(file.size),
        body: None,
        chunk: bytes::Bytes::new(),
    }))
}

/// One response that is taken as it is needed, so no more is read ahead than the connection holds.
struct Download {
    object: Object,
    etag: Option<String>,
    /// What is yet to be received.
    wanted: Range<u64>,
    body: Option<BoxStream<'static, object_store::Result<bytes::Bytes>>>,
    chunk: bytes::Bytes,
}

impl Download {
    async fn next_chunk(&mut self) -> object_store::Result<Option<bytes::Bytes>> {
        if let Some(body) = &mut self.body
            && let Some(Ok(chunk)) = body.next().await
        {
            return Ok(Some(chunk));
        }
        // The client retries only early in a response, and a server drops one that backpressure leaves idle.
        let range = Some(self.wanted.clone().into());
        let options = GetOptions { range, if_match: self.etag.clone(), ..GetOptions::default() };
        let response = self.object.bucket.get_opts(&self.object.key, options).await?;
        self.body.insert(response.into_stream()).try_next().await
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() && !self.wanted.is_empty() {
            self.chunk = match self.object.runtime.clone().block_on(self.next_chunk()) {
                Ok(chunk) => chunk.ok_or_else(|| io::Error::other("the server sent none of it"))?,
                Err(object_store::Error::NotFound { .. }) => return Err(lost("has gone")),
                Err(object_store::Error::Precondition { .. }) => return Err(lost("has changed")),
                Err(error) => return Err(io_error(error)),
            };
            self.wanted.start += self.chunk.len() as u64;
        }
        (&mut self.chunk).reader().read(buffer)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_glob_matches_keys_as_it_would_files() {
        let keys = ["a.csv", "b.txt", "d/a.csv", "d/e/a.csv", "d/.a.csv", "_d/a.csv"];
        let matched = |glob| {
            let matches = super::matcher(glob).unwrap();
            keys.into_iter().filter(|key| matches(key)).collect::<Vec<_>>()
        };
        assert_eq!(matched("*.csv"), ["a.csv"]);
        assert_eq!(matched("**/*.csv"), ["a.csv", "d/a.csv", "d/e/a.csv"]);
        assert_eq!(matched("[d]"), ["d/a.csv", "d/e/a.csv"]);
        assert_eq!(matched("_*/*"), ["_d/a.csv"]);
    }
}
