//! What a client is told of a job, whether it comes by REST or is in this process.

use std::time::Duration;

use tidemill_protocol::Outcome;

use super::{JobHandle, LogPage};
use crate::{Error, JobStatus};

/// Well within the time after which a log gives up its attached reader.
const ATTACHED_WAIT: Duration = Duration::from_secs(4);

impl JobHandle {
    pub fn check_cancel(&self) -> Result<(), Error> {
        match self.report().status {
            JobStatus::Finishing | JobStatus::Ended(Outcome::Finished | Outcome::Failed(_)) => {
                Err(Error::Conflict("it is too late to cancel the job, which has reached its end".into()))
            }
            _ => Ok(()),
        }
    }

    pub fn check_suspend(&self) -> Result<(), Error> {
        let missing = "the job has no execution.checkpointing.dir, so it cannot be suspended. Stop it with a savepoint";
        self.checkpoint_folder().map(drop).ok_or_else(|| Error::Conflict(missing.into()))
    }

    /// The folder in which to make a savepoint.
    pub fn savepoint_dir(&self, given: Option<String>) -> Result<String, Error> {
        let missing = "this needs a folder for a savepoint, and the job has no execution.checkpointing.savepoint-dir";
        given.or_else(|| self.config().savepoint_dir).ok_or_else(|| Error::Invalid(missing.into()))
    }

    /// Waits for a page that is not empty, for `patience` at most. Also returns whether it is the last.
    pub async fn follow_log(&self, from: u64, is_attached: bool, patience: Duration) -> (LogPage, bool) {
        let read = || {
            let (has_ended, page) = (self.report().has_ended(), self.read_log(from, is_attached));
            let is_last = has_ended && self.read_log(page.next, false).entries.is_empty();
            (page, is_last)
        };
        let (page, is_last) = read();
        if is_last || !page.entries.is_empty() {
            return (page, is_last);
        }
        let patience = if is_attached { patience.min(ATTACHED_WAIT) } else { patience };
        _ = tokio::time::timeout(patience, self.log_has_more(page.next)).await;
        read()
    }
}
