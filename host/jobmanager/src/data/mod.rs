//! What the JobManager keeps in `jobmanager.data-dir` or `high-availability.storageDir`. Everything here blocks.

mod documents;
mod epoch;
mod packages;
mod record;
#[cfg(test)]
pub mod tests;

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use tidemill_config::Config;
use tidemill_election::Leadership;
use tidemill_storage::{Folder, Storage};

pub use documents::Documents;
pub use packages::{Code, Hold, Packages, Upload, hash};
pub use record::{End, Listed, Next, Record};

use crate::Error;
use epoch::Epoch;

const VERSION: u32 = 1;
const FORMAT: &str = "format";
const MAGIC: &str = "tidemill-jobmanager";
const SHARED_MAGIC: &str = "tidemill-high-availability";
/// The pauses between tries at a write.
const RETRIES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(500)];
/// S3 takes long over each request, and a new leader has a few hundred to make.
const REQUESTS_AT_ONCE: usize = 16;

/// The folder, in which no other JobManager can change anything meanwhile.
pub struct DataDir {
    pub folder: Folder,
    epoch: Option<Epoch>,
    _lock: Option<File>,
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
        check_format(&folder, MAGIC).map_err(refuse)?;
        Ok(Self { folder, epoch: None, _lock: Some(lock) })
    }

    /// Takes over what the last leader has left.
    pub fn inherit(storage: &Storage, config: &Config, leadership: Leadership) -> Result<Self, Error> {
        let folder = shared_folder(storage, config)?;
        let epoch = Epoch::begin(folder.clone(), leadership)?;
        Ok(Self { folder, epoch: Some(epoch), _lock: None })
    }

    /// Whether other JobManagers will lead after this one.
    pub fn is_shared(&self) -> bool {
        self.epoch.is_some()
    }

    pub fn delete_earlier_epochs(&self) {
        let deleted = self.epoch.iter().try_for_each(Epoch::delete_earlier);
        deleted.unwrap_or_else(|error| tracing::warn!("could not remove an earlier leader's files: {error}"));
    }
}

/// The highest epoch in which a JobManager of this cluster has led, or 0. Fails if this one could not. Blocks.
pub fn last_epoch(storage: &Storage, config: &Config) -> Result<u64, Error> {
    Ok(epoch::epochs(&shared_folder(storage, config)?)?.pop().unwrap_or(0))
}

fn shared_folder(storage: &Storage, config: &Config) -> Result<Folder, Error> {
    let dir = config.availability.storage_dir().map_err(Error::Config)?;
    let refuse = |why: String| Error::Internal(format!("cannot use high-availability.storageDir {dir}: {why}"));
    let folder = storage.folder(dir).map_err(|error| refuse(error.to_string()))?.child(config.cluster_id());
    check_format(&folder, SHARED_MAGIC).map_err(refuse).map(|()| folder)
}

fn check_format(folder: &Folder, magic: &str) -> Result<(), String> {
    let read = match folder.read(FORMAT) {
        Err(tidemill_storage::Error::NotFound(_)) => {
            return folder.write(FORMAT, format!("{magic} {VERSION}\n").into()).map_err(|error| error.to_string());
        }
        read => read.map_err(|error| error.to_string())?,
    };
    match String::from_utf8_lossy(&read).trim_end().strip_prefix(magic).map(|version| version.trim_start().parse()) {
        Some(Ok(1..=VERSION)) => Ok(()),
        Some(Ok(later)) => {
            Err(format!("it has format version {later}, and this release knows {VERSION}. Use a later one"))
        }
        _ => Err(format!("its file '{FORMAT}' is not a JobManager's. Give it a folder of its own")),
    }
}

/// A write that failed may have landed, and repeating it is the way to be sure.
pub fn with_retries<E>(write: impl Fn() -> Result<(), E>) -> Result<(), E> {
    RETRIES.into_iter().fold(write(), |written, pause| {
        written.or_else(|_| {
            std::thread::sleep(pause);
            write()
        })
    })
}

/// The results are in the order of the items.
fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    request: impl Fn(&T) -> tidemill_storage::Result<R> + Sync,
) -> tidemill_storage::Result<Vec<R>> {
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(REQUESTS_AT_ONCE).max(1));
        let threads: Vec<_> =
            shares.map(|share| scope.spawn(|| share.iter().map(&request).collect::<Vec<_>>())).collect();
        threads.into_iter().flat_map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

fn internal(error: impl ToString) -> Error {
    Error::Internal(error.to_string())
}
