//! What the JobManager keeps in `jobmanager.data-dir`. Everything here blocks.

mod packages;
mod record;

use std::fs::{File, TryLockError};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tidemill_storage::{Folder, Storage};

pub use packages::{Code, Hold, Packages, Upload, hash};
pub use record::{End, Listed, Next, Record};

use crate::Error;

const VERSION: u32 = 1;
const FORMAT: &str = "format";
const MAGIC: &str = "tidemill-jobmanager";

/// The folder, which no other JobManager on this machine can open meanwhile.
pub struct DataDir {
    pub folder: Folder,
    _lock: File,
}

impl DataDir {
    pub fn open(storage: &Storage, path: &Path) -> Result<Self, Error> {
        let refuse = |why: String| Error::Internal(format!("cannot use jobmanager.data-dir {}: {why}", path.display()));
        let lock =
            std::fs::create_dir_all(path).and_then(|()| File::open(path)).map_err(|it| refuse(it.to_string()))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                refuse("another JobManager is using it. Stop that one, or give each its own".into())
            }
            TryLockError::Error(cause) => refuse(cause.to_string()),
        })?;
        let folder = storage.folder(&path.to_string_lossy())?;
        match folder.read(FORMAT) {
            Err(tidemill_storage::Error::NotFound(_)) => folder.write(FORMAT, format!("{MAGIC} {VERSION}\n").into())?,
            read => {
                match String::from_utf8_lossy(&read?).trim_end().split_once(' ').map(|(name, it)| (name, it.parse())) {
                    Some((MAGIC, Ok(1..=VERSION))) => {}
                    Some((MAGIC, Ok(later))) => {
                        return Err(refuse(format!(
                            "it has format version {later}, and this release knows {VERSION}. Use a later one"
                        )));
                    }
                    _ => {
                        return Err(refuse(format!(
                            "its file '{FORMAT}' is not a JobManager's. Give it a folder of its own"
                        )));
                    }
                }
            }
        }
        Ok(Self { folder, _lock: lock })
    }
}

/// A folder of JSON documents. With no folder it keeps nothing.
#[derive(Clone)]
pub struct Documents(Option<Folder>);

impl Documents {
    pub fn new(data: Option<&DataDir>, name: &str) -> Self {
        Self(data.map(|data| data.folder.child(name)))
    }

    pub fn are_kept(&self) -> bool {
        self.0.is_some()
    }

    pub fn put(&self, name: &str, document: &impl Serialize) -> Result<(), Error> {
        let Some(folder) = &self.0 else { return Ok(()) };
        let json = serde_json::to_vec_pretty(document).map_err(internal)?;
        folder.write(&format!("{name}.json"), json).map_err(internal)
    }

    pub fn delete(&self, name: &str) -> Result<(), Error> {
        self.0.iter().try_for_each(|folder| folder.delete(&format!("{name}.json"))).map_err(internal)
    }

    /// One that cannot be read is reported and left in place. Also returns whether there was none such.
    pub fn all<T: DeserializeOwned>(&self) -> Result<(Vec<T>, bool), Error> {
        let Some(folder) = &self.0 else { return Ok((Vec::new(), true)) };
        folder.delete_unfinished(|_| true);
        let (mut documents, mut are_whole) = (Vec::new(), true);
        for name in folder.list()?.files.iter().filter(|name| name.ends_with(".json")) {
            match serde_json::from_slice(&folder.read(name)?) {
                Ok(document) => documents.push(document),
                Err(error) => {
                    tracing::error!(
                        "{} is damaged, and is left out: {error}. Mend or delete it",
                        folder.location_of(name)
                    );
                    are_whole = false;
                }
            }
        }
        Ok((documents, are_whole))
    }
}

fn internal(error: impl ToString) -> Error {
    Error::Internal(error.to_string())
}
