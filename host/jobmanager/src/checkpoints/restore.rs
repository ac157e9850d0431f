//! The snapshot that a job begins from. Everything here blocks.

use tidemill_graph::JobGraph;
use tidemill_protocol::JobId;
use tidemill_snapshot::{Assignment, Snapshot, SnapshotKind};
use tidemill_storage::{Folder, Storage};

use super::Latest;
use super::shelf::Claim;
use crate::Error;

pub struct Restore {
    pub snapshot: Snapshot,
    drop_unmatched: bool,
    /// Says which job was picked, if there was a choice.
    choice: Option<String>,
    /// The id and the folder of the job that this one goes on as.
    pub(crate) takeover: Option<(JobId, Claim)>,
}

impl Restore {
    /// Takes over the snapshot's job if the snapshot is that job's latest checkpoint and lies in `checkpoint_dir`.
    pub fn find(
        storage: &Storage,
        location: &str,
        drop_unmatched: bool,
        checkpoint_dir: Option<&str>,
        latest: &Latest,
    ) -> Result<Self, Error> {
        let (mut snapshot, mut takeover) = (Snapshot::find(storage, location)?, None);
        let job_folder = snapshot.folder.parent();
        let (holder, given) = (job_folder.parent().location(), storage.folder(location)?);
        let checkpoint_dir = checkpoint_dir.map(|dir| storage.folder(dir)).transpose()?;
        if snapshot.metadata.kind == SnapshotKind::Checkpoint
            && checkpoint_dir.is_some_and(|dir| dir.location() == holder)
            && job_folder.name() == snapshot.metadata.job_id
            && let Ok(id) = job_folder.name().parse()
        {
            let claim = Claim::with(job_folder.clone(), latest)?;
            // The job may have taken another checkpoint before it let go of its folder.
            snapshot = Snapshot::find(storage, location)?;
            let is_latest = Snapshot::latest(&job_folder)?.is_some_and(|it| it.location() == snapshot.location());
            takeover = is_latest.then_some((id, claim));
        }
        let jobs = if given.location() == holder { given.list()?.folders.len() } else { 1 };
        let (name, id) = (&snapshot.metadata.job_name, &snapshot.metadata.job_id);
        let choice = (jobs > 1)
            .then(|| format!("{holder} holds {jobs} jobs, and the latest to take a checkpoint is {name} ({id})"));
        Ok(Self { snapshot, drop_unmatched, choice, takeover })
    }

    /// The latest checkpoint in a job's own folder, if it has any.
    pub fn own(job: JobId, folder: Folder, latest: &Latest) -> Result<Option<Self>, Error> {
        let claim = Claim::with(folder, latest)?;
        latest.complete(job, &claim.folder)?;
        let latest = Snapshot::latest(&claim.folder)?;
        Ok(latest.map(|snapshot| Self { snapshot, drop_unmatched: false, choice: None, takeover: Some((job, claim)) }))
    }

    /// Checks that the snapshot is whole and that the job can take over its state.
    pub fn assign(&self, graph: &JobGraph) -> Result<Assignment, Error> {
        let mut assignment = Assignment::new(&self.snapshot, graph, self.drop_unmatched)?;
        self.snapshot.check_files()?;
        assignment.notes.splice(..0, self.choice.clone());
        Ok(assignment)
    }
}
