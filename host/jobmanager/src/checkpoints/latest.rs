//! With high availability, a checkpoint's metadata goes into the leader's own folder before it goes into the job's.
//!
//! Only the first write can be fenced. The second may land at any time, but it then holds what every later leader has
//! inherited and has written there itself. Everything here blocks.

use tidemill_protocol::JobId;
use tidemill_snapshot::{Metadata, Snapshot, checkpoint_folder};
use tidemill_storage::Folder;

use crate::Error;
use crate::data::{DataDir, Documents};

/// The metadata of each job's latest checkpoint. By default it keeps none.
#[derive(Clone, Default)]
pub struct Latest(Documents);

impl Latest {
    pub fn new(data: Option<&DataDir>) -> Self {
        Self(Documents::new(data.filter(|data| data.is_shared()), "checkpoints"))
    }

    pub fn is_kept(&self) -> bool {
        self.0.are_kept()
    }

    pub fn record(&self, job_folder: &Folder, metadata: &Metadata) -> Result<(), Error> {
        if self.is_kept() { self.0.write(job_folder.name(), &metadata.encode()) } else { Ok(()) }
    }

    /// Fails if a later leader may have missed a snapshot that has just been written.
    pub fn confirm(&self) -> Result<(), Error> {
        self.0.confirm()
    }

    /// Makes the second write, if an earlier leader did not come to it.
    pub fn complete(&self, job: JobId, job_folder: &Folder) -> Result<(), Error> {
        let Some((bytes, location)) = self.0.read(&job.to_string())? else { return Ok(()) };
        let metadata = Metadata::decode(&bytes, location)?;
        if Snapshot::latest(job_folder)?.is_none_or(|stored| stored.metadata.number < metadata.number) {
            super::shelf::write(&Snapshot { folder: checkpoint_folder(job_folder, metadata.number), metadata })?;
        }
        Ok(())
    }

    pub fn has(&self, job: JobId) -> Result<bool, Error> {
        Ok(self.0.read(&job.to_string())?.is_some())
    }

    pub fn forget(&self, job: JobId) -> Result<(), Error> {
        self.0.remove(&job.to_string())
    }
}
