//! Output files that readers do not see until they are published: hidden files on a disk, multipart uploads on S3.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use object_store::PutPayloadMut;
use serde::{Deserialize, Serialize};
use tidemill_storage::{Storage, split_s3};

use super::s3::Object;
use super::{found, local, local_path};
use crate::Result;

/// The least that S3 takes for a part other than the last.
const PART_BYTES: usize = 5 << 20;
/// S3 allows 10,000, but checkpoints list them all.
const MAX_PARTS: usize = 1_000;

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
    /// `note` is a small hidden object that holds this, so that the job's uploads can be found.
    Upload {
        id: String,
        parts: Vec<String>,
        note: String,
    },
}

pub struct Draft {
    staged: Staged,
    body: Body,
}

enum Body {
    File(File),
    Upload { object: Object, unsent: PutPayloadMut },
}

impl OutputFolder {
    pub fn new(storage: &Storage, path: &str, job_id: &str) -> Result<Self> {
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
            fs::create_dir_all(&self.location)?;
            for folder in Path::new(&self.location).ancestors().skip(1) {
                // One that cannot be synced, such as another user's or a read-only root, was not made just now.
                _ = sync(folder);
            }
        }
        Ok(())
    }

    fn draft_suffix(&self) -> String {
        format!(".{}.inprogress", self.job_id)
    }

    fn notes(&self) -> String {
        format!("{}/_inprogress/{}", self.location, self.job_id)
    }

    /// `subfolder` is empty or ends in a slash. Drafts all lie at the top, where a sweep need not search for them.
    pub fn draft(&self, subfolder: &str, name: &str) -> io::Result<Draft> {
        let location = format!("{}/{subfolder}{name}", self.location);
        if self.is_local() {
            let path = Path::new(&self.location).join(format!(".{name}{}", self.draft_suffix()));
            let body = Body::File(File::create_new(&path)?);
            return Ok(Draft { staged: Staged { location, size: 0, draft: Hidden::File(path) }, body });
        }
        let (object, note) = (Object::at(&self.storage, &location)?, format!("{}/{name}", self.notes()));
        let (note_object, id) = (Object::at(&self.storage, &note)?, object.begin_upload()?);
        let staged = Staged { location, size: 0, draft: Hidden::Upload { id, parts: Vec::new(), note } };
        note_object.put(serde_json::to_vec(&staged)?).inspect_err(|_| _ = staged.discard(&self.storage))?;
        Ok(Draft { staged, body: Body::Upload { object, unsent: PutPayloadMut::new() } })
    }

    /// Discards the job's drafts, but for those in `keep`.
    pub fn sweep(&self, keep: &[Staged]) -> io::Result<()> {
        // Names are unique, whereas a folder has many spellings.
        let keep: HashSet<&str> = keep.iter().filter_map(|staged| staged.location.rsplit('/').next()).collect();
        if self.is_local() {
            let suffix = self.draft_suffix();
            for entry in found(fs::read_dir(&self.location))?.into_iter().flatten() {
                let path = entry?.path();
                let name = path.file_name().and_then(|name| name.to_str()?.strip_prefix('.')?.strip_suffix(&suffix));
                if name.is_some_and(|name| !keep.contains(name)) {
                    found(fs::remove_file(&path))?;
                }
            }
            return Ok(());
        }
        for note in Object::at(&self.storage, &self.notes())?.below(|name| !keep.contains(name))? {
            if let Some(json) = found(Object::at(&self.storage, &note.location)?.get())? {
                serde_json::from_slice::<Staged>(&json)?.discard(&self.storage)?;
            }
        }
        Ok(())
    }
}

fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

impl Draft {
    /// Enough to discard it, but not to publish it.
    pub fn staged(&self) -> &Staged {
        &self.staged
    }

    pub fn footprint(&self) -> usize {
        if let Body::Upload { unsent, .. } = &self.body { unsent.content_length() } else { 0 }
    }

    pub fn is_full(&self) -> bool {
        matches!(&self.staged.draft, Hidden::Upload { parts, .. } if parts.len() >= MAX_PARTS)
    }

    fn send_part(&mut self, least_bytes: usize) -> io::Result<()> {
        if let (Body::Upload { object, unsent }, Hidden::Upload { id, parts, .. }) =
            (&mut self.body, &mut self.staged.draft)
            && unsent.content_length() >= least_bytes
        {
            parts.push(object.upload_part(id, parts.len(), std::mem::take(unsent).freeze())?);
        }
        Ok(())
    }

    /// Makes the draft outlast a crash.
    pub fn seal(mut self) -> io::Result<Staged> {
        self.send_part(1)?;
        if let (Body::File(file), Hidden::File(path)) = (&self.body, &self.staged.draft) {
            file.sync_all()?;
            // Now a restart can still write it again, which it cannot once a checkpoint counts on it.
            let (size, written) = (file.metadata()?.len(), self.staged.size);
            if size != written {
                return Err(io::Error::other(format!("{} has {size} bytes of the {written} written", path.display())));
            }
            path.parent().map_or(Ok(()), sync)?;
        }
        Ok(self.staged)
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.body {
            Body::File(file) => file.write_all(bytes)?,
            Body::Upload { unsent, .. } => unsent.extend_from_slice(bytes),
        }
        self.staged.size += bytes.len() as u64;
        self.send_part(PART_BYTES).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Staged {
    /// Changes nothing if that has been done, or is being done by someone else.
    pub fn publish(&self, storage: &Storage) -> io::Result<()> {
        match &self.draft {
            Hidden::File(draft) => self.rename(draft),
            Hidden::Upload { id, parts, note } => {
                let object = Object::at(storage, &self.location)?;
                if let Err(error) = object.complete_upload(id, parts) {
                    let published = object.head()?.and_then(|entry| entry.size);
                    if published.is_none() && error.kind() != ErrorKind::NotFound {
                        return Err(error);
                    }
                    self.recognise(published, &format!("its upload {id}"))?;
                }
                // The output is safe. A note that stays is hidden, and the next sweep takes it.
                _ = Object::at(storage, note).and_then(|note| note.delete());
                Ok(())
            }
        }
    }

    fn rename(&self, draft: &Path) -> io::Result<()> {
        let published = Path::new(&self.location);
        let is_inside = |folder: &&Path| draft.parent().is_some_and(|top| folder.starts_with(top));
        let sync_folders = || published.ancestors().skip(1).take_while(is_inside).try_for_each(sync);
        if let Some(size) = found(fs::metadata(draft))?.map(|metadata| metadata.len()) {
            if size != self.size {
                return Err(io::Error::other(format!(
                    "its unfinished file {} has {size} bytes, and should have {}. \
                     Put it back as it was, or restore an earlier checkpoint",
                    draft.display(),
                    self.size
                )));
            }
            if let Some(folder) = published.parent().filter(|folder| !folder.is_dir()) {
                fs::create_dir_all(folder)?;
                sync_folders()?;
            }
            if found(fs::rename(draft, published))?.is_some() {
                return sync_folders();
            }
        }
        let size = found(fs::metadata(published))?.map(|metadata| metadata.len());
        self.recognise(size, &format!("its unfinished file {}", draft.display()))?;
        // Whoever renamed it may not have lived to do this.
        sync_folders()
    }

    /// Judges by the size of the `published` file whether a draft that is no longer there has become it.
    fn recognise(&self, published: Option<u64>, draft: &str) -> io::Result<()> {
        let problem = match published {
            // No part is empty, so an empty file is the remedy that is named below.
            Some(size) if size == self.size || size == 0 => return Ok(()),
            Some(size) => format!("the file that is there has {size} bytes rather than {}", self.size),
            None => "the file is not there, so its records are lost unless it was published and then moved".into(),
        };
        Err(io::Error::other(format!(
            "{draft} has vanished, and {problem}. \
             Restore an earlier checkpoint, or put an empty file in its place to go on without it"
        )))
    }

    /// Leaves a published file alone.
    pub fn discard(&self, storage: &Storage) -> io::Result<()> {
        match &self.draft {
            Hidden::File(draft) => found(fs::remove_file(draft)).map(drop),
            Hidden::Upload { id, note, .. } => {
                Object::at(storage, &self.location)?.abort_upload(id)?;
                Object::at(storage, note)?.delete()
            }
        }
    }
}
