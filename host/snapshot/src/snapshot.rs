//! A snapshot where it is stored.
//!
//! ```text
//! CHECKPOINT-DIR/JOB-ID/chk-7/_metadata     SAVEPOINT/_metadata
//! CHECKPOINT-DIR/JOB-ID/shared/*.run        SAVEPOINT/*.run
//! ```

use tidemill_state::run::Cursor;
use tidemill_storage::{Folder, Storage};

use crate::{Error, Metadata, Result, Run, SnapshotKind, read_runs, write_run};

/// Written last: a snapshot exists once this does.
pub const METADATA: &str = "_metadata";
/// Follows a checkpoint's metadata, so that losing that is told from a crash before it was written.
const COMPLETED: &str = "_completed";
pub const SHARED: &str = "shared";
const CHECKPOINT_PREFIX: &str = "chk-";

pub fn checkpoint_folder(job_folder: &Folder, number: u64) -> Folder {
    job_folder.child(&format!("{CHECKPOINT_PREFIX}{number}"))
}

pub fn checkpoint_number(folder_name: &str) -> Option<u64> {
    folder_name.strip_prefix(CHECKPOINT_PREFIX)?.parse().ok()
}

#[derive(Clone, Debug)]
pub struct Snapshot {
    /// The one that holds the metadata.
    pub folder: Folder,
    pub metadata: Metadata,
}

impl Snapshot {
    /// `location` is a snapshot, its metadata, or a job's or all jobs' checkpoint folder, whose latest is taken.
    ///
    /// If that one is damaged this fails: an earlier one would repeat output that has been published.
    pub fn find(storage: &Storage, location: &str) -> Result<Self> {
        let folder = storage.folder(location)?;
        let folder = if folder.name() == METADATA { folder.parent() } else { folder };
        if let Some(snapshot) = Self::at(&folder)?.map_or_else(|| Self::latest(&folder), |it| Ok(Some(it)))? {
            return Ok(snapshot);
        }
        let jobs = folder.list()?.folders;
        let latest = jobs.iter().map(|job| Self::latest(&folder.child(job))).collect::<Result<Vec<_>>>()?;
        let latest = latest.into_iter().flatten().max_by_key(|it| (it.metadata.taken_at, it.metadata.number));
        latest.ok_or_else(|| Error::Missing(folder.location()))
    }

    /// The snapshot that is in just this folder, if there is one.
    pub fn at(folder: &Folder) -> Result<Option<Self>> {
        match folder.read(METADATA) {
            Ok(bytes) => {
                let metadata = Metadata::decode(&bytes, folder.location_of(METADATA))?;
                Ok(Some(Self { folder: folder.clone(), metadata }))
            }
            Err(tidemill_storage::Error::NotFound(file)) => {
                let files = folder.list()?.files;
                let has = |name| files.iter().any(|file| file == name);
                if has(COMPLETED) && !has(METADATA) {
                    let problem = "it is missing, although its checkpoint completed".into();
                    return Err(tidemill_state::Error::Damaged { file, problem }.into());
                }
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// A job's latest completed checkpoint.
    pub fn latest(job_folder: &Folder) -> Result<Option<Self>> {
        let mut numbers: Vec<u64> = job_folder.list()?.folders.iter().filter_map(|it| checkpoint_number(it)).collect();
        numbers.sort_unstable();
        numbers.iter().rev().find_map(|&it| Self::at(&checkpoint_folder(job_folder, it)).transpose()).transpose()
    }

    pub fn location(&self) -> String {
        self.folder.location()
    }

    /// The folder that holds its runs.
    pub fn files(&self) -> Folder {
        match self.metadata.kind {
            SnapshotKind::Checkpoint => self.folder.parent().child(SHARED),
            SnapshotKind::Savepoint => self.folder.clone(),
        }
    }

    /// Makes the snapshot count. Its runs must be durable already. Repeating this changes nothing.
    pub fn write(&self) -> Result<()> {
        self.folder.write(METADATA, self.metadata.encode())?;
        if self.metadata.kind == SnapshotKind::Checkpoint {
            self.folder.write(COMPLETED, Vec::new())?;
        }
        Ok(())
    }

    /// Checks that each run is there, with its size and index. Blocks are checked when they are read.
    pub fn check_files(&self) -> Result<()> {
        let files = self.files();
        self.metadata.files().try_for_each(|run| read_runs(&files, std::slice::from_ref(run), 0..0).map(drop))
    }

    /// Reads every byte.
    pub fn verify(&self) -> Result<()> {
        for run in self.metadata.files() {
            let mut entries = read_runs(&self.files(), std::slice::from_ref(run), 0..u32::MAX)?;
            while entries.advance()? {}
        }
        Ok(())
    }

    /// Copies it into a savepoint that stands alone, with one run for each subtask.
    pub fn export(&self, to: &Folder) -> Result<Self> {
        let (files, mut metadata) = (self.files(), Metadata { kind: SnapshotKind::Savepoint, ..self.metadata.clone() });
        let copy = |runs: &[Run]| {
            write_run(to, Run::new_name(self.metadata.number), &mut read_runs(&files, runs, 0..u32::MAX)?, false)
        };
        for part in metadata.operators.iter_mut().flat_map(|operator| &mut operator.subtasks) {
            part.runs = copy(&part.runs)?.into_iter().collect();
            for run in std::mem::take(&mut part.partials) {
                part.partials.extend(copy(&[run])?);
            }
            part.lists = copy(part.lists.as_slice())?;
            for run in &part.held {
                to.write(&run.name, files.read(&run.name)?.into())?;
            }
        }
        let savepoint = Self { folder: to.clone(), metadata };
        savepoint.write().map(|()| savepoint)
    }

    /// Deletes a savepoint's files and no others. Of a checkpoint, whose runs are shared, deletes only the metadata.
    pub fn dispose(&self) -> Result<()> {
        // First, so that what a crash leaves is not taken for a snapshot, or for a damaged one.
        self.folder.delete(COMPLETED)?;
        self.folder.delete(METADATA)?;
        if self.metadata.kind == SnapshotKind::Savepoint {
            self.metadata.files().try_for_each(|run| self.folder.delete(&run.name))?;
        }
        self.folder.delete_if_empty();
        Ok(())
    }
}
