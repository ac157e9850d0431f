//! Deletes the checkpoints of a job that has ended, for an owner who has no other way into the cluster's storage.

use tidemill_protocol::JobId;
use tidemill_snapshot::{SHARED, checkpoint_number};
use tidemill_storage::Folder;

use super::shelf::{Claim, Shelf};
use crate::{Error, JobManager};

impl JobManager {
    /// Returns false, and does nothing, unless the folder is a job's checkpoint folder. Blocks.
    pub(crate) fn dispose_checkpoints(&self, folder: Folder) -> Result<bool, Error> {
        let Ok(id) = folder.name().parse::<JobId>() else { return Ok(false) };
        if !folder.list()?.folders.iter().any(|name| name == SHARED || checkpoint_number(name).is_some()) {
            return Ok(false);
        }
        // On S3, and between a job's attempts, there is no lock to find.
        if self.job(id).is_some_and(|job| !job.report().has_ended()) {
            return Err(Error::StillRunning(folder.location()));
        }
        Shelf::open(Claim::new(folder)?, 1)?.0.delete().map(|()| true)
    }
}
