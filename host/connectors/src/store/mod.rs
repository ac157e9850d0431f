//! Every touch of a file, on this machine or on S3. A location is an absolute path or `s3://BUCKET/KEY`.

mod draft;
mod listing;
mod local;
mod s3;

use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use tidemill_storage::{Disk, Storage, split_s3};

pub use self::draft::{Draft, OutputFolder, Staged};
pub use self::local::open_pipe;
use crate::{Error, Result};

const WILDCARDS: [char; 3] = ['*', '?', '['];

pub type Bytes = Box<dyn Read + Send>;

pub struct Entry {
    pub location: String,
    /// `None` for a pipe or a device, which can be read only once and may keep its reader waiting.
    pub size: Option<u64>,
    /// `None` for an object, which is whole from the moment that it can be seen.
    pub modified: Option<SystemTime>,
    home: Home,
}

enum Home {
    Disk(Disk),
    Bucket { etag: Option<String> },
}

/// A file as it was when it was listed. It is part of a position.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InputFile {
    pub path: String,
    pub size: u64,
    /// An object's ETag, or a checksum of a file's two ends.
    fingerprint: Option<String>,
}

/// Whether to refuse a glob or a prefix that has nothing, as the likely slip that it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfNone {
    Fail,
    Wait,
}

/// The location of a job's file, folder or glob, which means the same in any working folder.
pub fn locate(path: &str) -> Result<String> {
    if split_s3(path).is_some() { Ok(path.into()) } else { local::locate(local_path(path)?) }
}

fn local_path(path: &str) -> Result<&str> {
    match path.split_once("://") {
        Some(("file", path)) => Ok(path),
        Some((scheme, _)) if scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()) => Err(Error::Failed(format!(
            "cannot use {path}: '{scheme}' is not a known kind of storage. Give a path or s3://BUCKET/..."
        ))),
        _ => Ok(path),
    }
}

fn check_granted(storage: &Storage, path: &str) -> Result<()> {
    storage.grants().check_location(path).map_err(|denied| Error::Failed(denied.0))
}

/// The files that the name of a file, the name of a folder or a glob stands for, in the order of their locations.
pub fn list(storage: &Storage, path: &str, if_none: IfNone) -> Result<Vec<Entry>> {
    check_granted(storage, path)?;
    let mut entries = match split_s3(path) {
        Some(_) => s3::list(storage, path, if_none)?,
        None => listing::list(&storage.disk(), local_path(path)?, if_none)?,
    };
    entries.sort_by(|a, b| a.location.cmp(&b.location));
    entries.dedup_by(|a, b| a.location == b.location);
    Ok(entries)
}

fn is_hidden(name: impl AsRef<std::ffi::OsStr>) -> bool {
    matches!(name.as_ref().as_encoded_bytes().first(), Some(b'.' | b'_'))
}

/// A hidden name counts only where a part of the glob that itself looks hidden asks for it.
struct AskedFor(Vec<glob::Pattern>);

impl AskedFor {
    fn new(glob: &str) -> Self {
        Self(glob.split('/').filter(|part| is_hidden(part)).filter_map(|part| glob::Pattern::new(part).ok()).collect())
    }

    fn allows(&self, path: &str) -> bool {
        path.split('/').all(|part| !is_hidden(part) || self.0.iter().any(|asked| asked.matches(part)))
    }
}

fn invalid_glob(glob: &str, error: &glob::PatternError) -> Error {
    Error::Failed(format!("{glob} is neither a file nor a valid glob: {}", error.msg))
}

impl InputFile {
    /// `None` if the file has gone since it was listed, or is a pipe.
    pub fn new(entry: &Entry) -> Result<Option<Self>> {
        let (path, Some(size)) = (entry.location.clone(), entry.size) else { return Ok(None) };
        let disk = match &entry.home {
            Home::Disk(disk) => disk,
            Home::Bucket { etag } => return Ok(Some(Self { path, size, fingerprint: etag.clone() })),
        };
        let fingerprint = disk.open(path.as_ref()).and_then(|mut file| local::fingerprint(&mut file, size));
        let fingerprint = found(fingerprint).map_err(|error| unreadable(&path, &error))?;
        Ok(fingerprint.is_some().then_some(Self { path, size, fingerprint }))
    }

    /// Opening or reading gives `NotFound` if the file is gone or has changed. `range` may reach past its end.
    pub fn read(&self, storage: &Storage, range: Range<u64>) -> io::Result<Bytes> {
        if split_s3(&self.path).is_some() {
            s3::read(storage, self, range)
        } else {
            local::read(&storage.disk(), self, range)
        }
    }

    /// The most memory that reading holds.
    pub fn read_ahead(&self) -> usize {
        if split_s3(&self.path).is_some() { s3::READ_AHEAD_BYTES } else { 0 }
    }

    pub fn is_lost(&self, storage: &Storage) -> bool {
        let first_byte = self.read(storage, 0..1).and_then(|mut bytes| bytes.read(&mut [0]));
        first_byte.is_err_and(|error| error.kind() == ErrorKind::NotFound)
    }
}

/// `None` for what is not there.
fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn lost(how: &str) -> io::Error {
    let remedy = "Put the earlier file back, or have the source skip missing files";
    io::Error::new(ErrorKind::NotFound, format!("it {how} since the job listed it. {remedy}"))
}

pub fn shrunk() -> io::Error {
    lost("has become shorter")
}

pub fn unreadable(location: &str, error: &io::Error) -> Error {
    Error::Failed(format!("cannot read {location}: {error}"))
}
