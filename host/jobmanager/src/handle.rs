//! Watches and steers a job that has been submitted.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use tidemill_protocol::{JobId, JobSpec};
use tidemill_storage::Folder;
use tokio::sync::{oneshot, watch};

use crate::machine::{Event, Reply, Request};
use crate::shell::Command;
use crate::{JobManager, JobReport};

#[derive(Clone)]
pub struct JobHandle {
    pub id: JobId,
    pub spec: Arc<JobSpec>,
    pub submitted: SystemTime,
    /// Holds the job's checkpoints, if it takes any.
    pub checkpoint_folder: Option<String>,
    pub savepoint_dir: Option<String>,
    /// The last one has the status [`crate::JobStatus::Ended`].
    pub reports: watch::Receiver<JobReport>,
    pub(crate) manager: JobManager,
}

impl JobHandle {
    /// Too late once the job has begun to publish its output.
    pub fn cancel(&self) {
        self.manager.send(Command::Event(Event::Cancel(self.id)));
    }

    /// Ends a job that has a checkpoint folder with a checkpoint. Its reports tell how that went.
    pub fn suspend(&self) {
        self.manager.send(Command::Ask(self.id, Request::Suspend, oneshot::channel().0));
    }

    pub async fn checkpoint(&self) -> Reply {
        self.ask(Request::Checkpoint).await
    }

    /// Takes a savepoint in a new folder in `dir`.
    pub async fn savepoint(&self, dir: String) -> Reply {
        self.ask(Request::Savepoint(self.savepoint_folder(dir, false).await?)).await
    }

    /// Returns when the job has ended, or the savepoint has failed.
    pub async fn stop(&self, dir: String, drain: bool) -> Reply {
        // Draining cannot be undone, so a folder that cannot be written to must be found out first.
        self.ask(Request::Stop { folder: self.savepoint_folder(dir, drain).await?, drain }).await
    }

    async fn ask(&self, request: Request) -> Reply {
        let (asker, reply) = oneshot::channel();
        self.manager.send(Command::Ask(self.id, request, asker));
        reply.await.map_err(|_| "the JobManager has stopped")?
    }

    async fn savepoint_folder(&self, dir: String, try_it: bool) -> Result<String, String> {
        let name = format!("savepoint-{:.6}-{:012x}", self.id.to_string(), fastrand::u64(..1 << 48));
        let storage = self.manager.storage.clone();
        let find = move || -> tidemill_storage::Result<String> {
            let folder = storage.folder(&dir)?.child(&name);
            try_it.then(|| try_writing(&folder)).transpose()?;
            Ok(folder.location())
        };
        tokio::task::spawn_blocking(find).await.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
    }
}

fn try_writing(folder: &Folder) -> tidemill_storage::Result<()> {
    let tried = folder.write("_trial", vec![0]).and_then(|()| folder.delete("_trial"));
    folder.delete_if_empty();
    tried
}

pub(crate) fn epoch_millis(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}
