//! Working folders that do not outlive a killed process for long.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use tempfile::TempDir;

const PREFIX: &str = "tidemill-state-";
const LOCK: &str = "in-use";

/// Removes the working folders whose process has gone.
pub(super) fn sweep(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_ours = entry.file_name().to_str().is_some_and(|name| name.starts_with(PREFIX));
        if is_ours && File::open(entry.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok()) {
            // It may be another user's, or another task may be removing it too.
            _ = fs::remove_dir_all(entry.path());
        }
    }
}

/// Is removed when dropped, or else by a [`sweep`].
pub(super) struct ScratchFolder {
    folder: TempDir,
    _lock: File,
}

impl ScratchFolder {
    pub(super) fn new(parent: &Path) -> io::Result<Self> {
        fs::create_dir_all(parent)?;
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent)?;
        // The lock is held before it has the name that others look for.
        let lock = tempfile::NamedTempFile::new_in(&folder)?;
        lock.as_file().lock()?;
        Ok(Self { _lock: lock.persist(folder.path().join(LOCK))?, folder })
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_folders_whose_owner_is_gone_are_removed() {
        let parent = tempfile::tempdir().unwrap();
        let live = ScratchFolder::new(parent.path()).unwrap();
        let ScratchFolder { folder, _lock: lock } = ScratchFolder::new(parent.path()).unwrap();
        let orphan = folder.keep();
        drop(lock);
        sweep(parent.path());
        assert!(live.path().exists() && !orphan.exists());
    }
}
