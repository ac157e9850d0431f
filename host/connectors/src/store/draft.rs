//! Output files that readers do not see until they are published: hidden files, or hidden objects.
//!
//! A multipart upload could be left pending until the commit, and spare the copy. But MinIO destroys an upload whose
//! client is killed while completing it, and a lifecycle rule would abort those that a savepoint still needs.

use std::collections::HashSet;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tidemill_storage::{Disk, Storage, split_s3};

use super::s3::{Object, Upload};
use super::{check_granted, found, local, local_path};
use crate::Result;

/// Well below the 5 GB that S3 can copy in one request, so that a commit does not take long.
const FULL_OBJECT_BYTES: u64 = 1 << 30;
const STRETCH_BYTES: u64 = 4 << 20;

/// Where one job's sink writes.
pub struct OutputFolder {
    storage: Storage,
    /// Without a slash at its end.
    location: String,
    job_id: String,
}

/// All that anyone needs to publish or discard a draft. Checkpoints keep it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Staged {
    /// Where it will be published.
    pub location: String,
    size: u64,
    draft: Hidden,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Hidden {
    File(PathBuf),
    Object(String),
}

pub struct Draft {
    staged: Staged,
    body: Body,
}

enum Body {
    File(File, Disk),
    Upload(Upload),
}

impl OutputFolder {
    pub fn new(storage: &Storage, path: &str, job_id: &str) -> Result<Self> {
        check_granted(storage, path)?;
        let location =
            if split_s3(path).is_some() { path.into() } else { local::absolute(local_path(path)?.as_ref())? };
        let location = if location == "/" { location } else { location.trim_end_matches('/').into() };
        Ok(Self { storage: storage.clone(), location, job_id: job_id.into() })
    }

    pub fn location(&self) -> &str {
        &self.location
    }

    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    fn is_local(&self) -> bool {
        split_s3(&self.location).is_none()
    }

    /// Makes the folder, so that it outlasts a crash.
    pub fn make(&self) -> io::Result<()> {
        if self.is_local() {
            let disk = self.storage.disk();
            disk.create_dir_all(self.location.as_ref())?;
            for folder in Path::new(&self.location).ancestors().skip(1) {
                // One that cannot be synced, such as another user's or a read-only root, was not made just now.
                _ = disk.sync(folder);
            }
        }
        Ok(())
    }

    fn draft_suffix(&self) -> String {
        format!(".{}.inprogress", self.job_id)
    }

    fn hidden_prefix(&self) -> String {
        format!("{}/_inprogress/{}", self.location, self.job_id)
    }

    /// `subfolder` is empty or ends in a slash. Drafts all lie in one place, where a sweep need not search for them.
    pub fn draft(&self, subfolder: &str, name: &str) -> io::Result<Draft> {
        let location = format!("{}/{subfolder}{name}", self.location);
        if self.is_local() {
            let path = Path::new(&self.location).join(format!(".{name}{}", self.draft_suffix()));
            let disk = self.storage.disk();
            let body = Body::File(disk.create_new(&path)?, disk);
            return Ok(Draft { staged: Staged { location, size: 0, draft: Hidden::File(path) }, body });
        }
        let hidden = format!("{}/{name}.inprogress", self.hidden_prefix());
        let body = Body::Upload(Upload::new(Object::at(&self.storage, &hidden)?));
        Ok(Draft { staged: Staged { location, size: 0, draft: Hidden::Object(hidden) }, body })
    }

    /// Discards the job's drafts, but for those in `keep`.
    pub fn sweep(&self, keep: &[Staged]) -> io::Result<()> {
        // Names are unique, whereas a folder has many spellings.
        let keep: HashSet<&str> = keep.iter().filter_map(|staged| staged.location.rsplit('/').next()).collect();
        if self.is_local() {
            let (disk, suffix) = (self.storage.disk(), self.draft_suffix());
            for path in found(disk.children(self.location.as_ref()))?.into_iter().flatten() {
                let name = path.file_name().and_then(|name| name.to_str()?.strip_prefix('.')?.strip_suffix(&suffix));
                if name.is_some_and(|name| !keep.contains(name)) {
                    found(disk.remove_file(&path))?;
                }
            }
            return Ok(());
        }
        let is_litter = |name: &str| name.strip_suffix(".inprogress").is_some_and(|name| !keep.contains(name));
        let litter = Object::at(&self.storage, &self.hidden_prefix())?.below(is_litter)?;
        litter.iter().try_for_each(|draft| Object::at(&self.storage, &draft.location)?.delete())
    }
}

impl Draft {
    /// Enough to discard it, but not to publish it.
    pub fn staged(&self) -> &Staged {
        &self.staged
    }

    pub fn footprint(&self) -> usize {
        if let Body::Upload(upload) = &self.body { upload.footprint() } else { 0 }
    }

    pub fn is_full(&self) -> bool {
        matches!(self.body, Body::Upload(_)) && self.staged.size >= FULL_OBJECT_BYTES
    }

    /// Makes the draft outlast a crash.
    pub fn seal(self) -> io::Result<Staged> {
        match self.body {
            Body::File(file, disk) => {
                file.sync_all()?;
                if let Hidden::File(path) = &self.staged.draft {
                    path.parent().map_or(Ok(()), |folder| disk.sync(folder))?;
                }
            }
            Body::Upload(upload) => upload.finish()?,
        }
        Ok(self.staged)
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.body {
            Body::File(file, _) => {
                file.write_all(bytes)?;
                start_writing_out(file, self.staged.size..self.staged.size + bytes.len() as u64);
            }
            Body::Upload(upload) => upload.write(bytes)?,
        }
        self.staged.size += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Gets the disk going on each whole stretch that `written` completes, so that sealing does not wait for all of them.
fn start_writing_out(file: &File, written: Range<u64>) {
    let [start, end] = [written.start, written.end].map(|offset| offset - offset % STRETCH_BYTES);
    #[cfg(target_os = "linux")]
    if let Some(length) = std::num::NonZero::new(end - start) {
        // Linux starts to write pages of which it is told this, and keeps them until that is done.
        _ = rustix::fs::fadvise(file, start, Some(length), rustix::fs::Advice::DontNeed);
    }
}

impl Staged {
    /// Changes nothing if that has been done, or is being done by someone else.
    pub fn publish(&self, storage: &Storage) -> io::Result<()> {
        match &self.draft {
            Hidden::File(draft) => self.rename(&storage.disk(), draft),
            Hidden::Object(draft) => self.copy(storage, draft),
        }
    }

    fn copy(&self, storage: &Storage, draft: &str) -> io::Result<()> {
        let (hidden, published) = (Object::at(storage, draft)?, Object::at(storage, &self.location)?);
        if published.size()? != Some(self.size) {
            let size = hidden.size()?;
            size.map_or(Ok(()), |size| self.check_size(draft, size))?;
            if size.is_none() || found(hidden.copy_to(&published))?.is_none() {
                self.recognise(published.size()?, draft)?;
            }
        }
        // The output is safe. A draft that stays is hidden, and the next sweep takes it.
        _ = hidden.delete();
        Ok(())
    }

    fn check_size(&self, draft: impl Display, size: u64) -> io::Result<()> {
        if size == self.size {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "its unfinished file {draft} has {size} bytes, and should have {}. \
             Put it back as it was, or restore an earlier checkpoint",
            self.size
        )))
    }

    fn rename(&self, disk: &Disk, draft: &Path) -> io::Result<()> {
        let published = Path::new(&self.location);
        let is_inside = |folder: &&Path| draft.parent().is_some_and(|top| folder.starts_with(top));
        let sync_folders = || published.ancestors().skip(1).take_while(is_inside).try_for_each(|it| disk.sync(it));
        if let Some(size) = found(disk.facts(draft))?.map(|facts| facts.size) {
            self.check_size(draft.display(), size)?;
            if let Some(folder) = published.parent().filter(|folder| !disk.is_folder(folder)) {
                disk.create_dir_all(folder)?;
                sync_folders()?;
            }
            if found(disk.rename(draft, published))?.is_some() {
                return sync_folders();
            }
        }
        let size = found(disk.facts(published))?.map(|facts| facts.size);
        self.recognise(size, draft.display())?;
        // Whoever renamed it may not have lived to do this.
        sync_folders()
    }

    /// Judges by the size of the `published` file whether a draft that is no longer there has become it.
    fn recognise(&self, published: Option<u64>, draft: impl Display) -> io::Result<()> {
        let problem = match published {
            // No part is empty, so an empty file is the remedy that is named below.
            Some(size) if size == self.size || size == 0 => return Ok(()),
            Some(size) => format!("the file that is there has {size} bytes rather than {}", self.size),
            None => "the file is not there, so its records are lost unless it was published and then moved".into(),
        };
        Err(io::Error::other(format!(
            "its unfinished file {draft} has vanished, and {problem}. \
             Restore an earlier checkpoint, or put an empty file in its place to go on without it"
        )))
    }

    /// Leaves a published file alone.
    pub fn discard(&self, storage: &Storage) -> io::Result<()> {
        match &self.draft {
            Hidden::File(draft) => found(storage.disk().remove_file(draft)).map(drop),
            Hidden::Object(draft) => Object::at(storage, draft)?.delete(),
        }
    }
}
