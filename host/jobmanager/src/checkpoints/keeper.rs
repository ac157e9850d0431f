//! Does one job's chores in storage. Everything here blocks.
//!
//! They are done in order, so nothing is removed while an export reads it, and no restart overtakes a write.

use std::collections::BTreeMap;
use std::sync::Arc;

use tidemill_graph::Subtask;
use tidemill_graph::plan::Kind;
use tidemill_protocol::{JobId, JobSpec};
use tidemill_snapshot::{Assignment, Metadata, OperatorState, Snapshot, SnapshotKind, TaskSnapshot, checkpoint_folder};
use tidemill_storage::Storage;

use super::Latest;
use super::shelf::{self, Shelf};
use crate::job::Log;
use crate::machine::{Chore, Done, Origin};
use crate::{Error, now_millis, planning};

pub struct Keeper {
    pub job: JobId,
    pub spec: Arc<JobSpec>,
    pub storage: Storage,
    pub latest: Latest,
    pub shelf: Option<Shelf>,
    /// Of the latest attempt.
    pub origin: Origin,
    pub log: Arc<Log>,
}

impl Keeper {
    /// Tells how it went as soon as that is known, and may tidy up afterwards.
    pub fn perform(&mut self, chore: Chore, seal: impl FnOnce() -> Result<(), Error>, tell: impl Fn(Done)) {
        match chore {
            Chore::Write { number, answers, savepoint: Some(location) } => {
                let metadata = self.metadata(SnapshotKind::Savepoint, number, &answers);
                let folder = self.storage.folder(&location).map_err(Into::into);
                let written = folder.and_then(|folder| shelf::write(&Snapshot { folder, metadata }));
                tell(self.saved(location, written));
            }
            Chore::Write { number, answers, savepoint: None } => {
                let metadata = self.metadata(SnapshotKind::Checkpoint, number, &answers);
                let shelf = self.shelf.as_mut().expect("only a job with a folder takes checkpoints");
                let folder = checkpoint_folder(shelf.folder(), number);
                let added = shelf.add(Snapshot { folder: folder.clone(), metadata });
                tell(Done::Stored(added.map(|()| folder.location()).map_err(|error| error.to_string())));
                let tidied = shelf.tidy(&answers.into_values().filter_map(|it| it.reserved).collect::<Vec<_>>());
                self.warn("old checkpoints", tidied);
            }
            Chore::Export(location) => {
                let latest = self.shelf.as_ref().and_then(Shelf::latest).expect("an export follows a checkpoint");
                let exported = self.storage.folder(&location).map_err(Into::into).and_then(|to| latest.export(&to));
                tell(self.saved(location, exported.map(drop)));
            }
            Chore::Discard(location) => {
                self.discard(&location);
                tell(Done::Discarded);
            }
            Chore::Prepare { is_whole } => tell(Done::Prepared(self.prepare(is_whole).map_err(|it| it.to_string()))),
            Chore::Seal => tell(Done::Sealed(seal().map_err(|error| error.to_string()))),
            Chore::Close { finished } => {
                let closed = self.shelf.as_mut().map_or(Ok(()), Shelf::close);
                if finished {
                    self.sweep_sinks();
                    // Otherwise it would only echo why the job failed, and a resumed job clears up anyway.
                    self.warn("old checkpoints", closed);
                }
                tell(Done::Closed { has_checkpoint: self.shelf.as_ref().is_some_and(Shelf::may_have_checkpoint) });
            }
        }
    }

    fn metadata(&self, kind: SnapshotKind, number: u64, answers: &BTreeMap<Subtask, TaskSnapshot>) -> Metadata {
        let (graph, restored) = (&self.spec.graph, self.origin.restored.as_ref().map(|it| &it.assignment));
        Metadata {
            kind,
            number,
            job_id: self.job.to_string(),
            job_name: self.spec.name.clone(),
            taken_at: now_millis(),
            max_parallelism: graph.max_parallelism,
            operators: OperatorState::gather(graph, answers.iter().map(|(&task, answer)| (task, answer)), restored),
        }
    }

    fn saved(&self, location: String, written: tidemill_snapshot::Result<()>) -> Done {
        // A job without checkpoints publishes on the strength of a savepoint, which the next leader must then find.
        let written = written.map_err(Error::from).and_then(|()| self.latest.confirm());
        if written.is_err() {
            self.discard(&location);
        }
        Done::Stored(written.map(|()| location).map_err(|error| error.to_string()))
    }

    /// The folder has a random name, so all in it is the savepoint's.
    fn discard(&self, location: &str) {
        let cleared = self.storage.folder(location).map_or(Ok(()), |folder| shelf::clear(&folder));
        self.warn("a failed savepoint", cleared);
    }

    fn prepare(&mut self, is_whole: bool) -> Result<Origin, Error> {
        let Some(shelf) = &mut self.shelf else { return Ok(self.origin.clone()) };
        shelf.settle()?;
        let restored = self.origin.restored.as_ref().map(|it| it.number);
        if let Some(latest) = shelf.latest().filter(|it| Some(it.metadata.number) != restored) {
            latest.check_files()?;
            let assignment = Assignment::new(latest, &self.spec.graph, false)?;
            self.origin = planning::origin(
                &self.spec.graph,
                Some((latest, assignment)),
                true,
                &mut <_>::default(),
                &self.storage,
            )?;
        }
        if is_whole {
            self.sweep_sinks();
        }
        Ok(self.origin.clone())
    }

    /// For when no task runs: removes the job's unpublished output, but for what its latest checkpoint will publish.
    pub fn sweep_sinks(&self) {
        let operators = self.shelf.iter().filter_map(Shelf::latest).flat_map(|it| &it.metadata.operators);
        let keep: Vec<_> = operators.flat_map(|it| &it.subtasks).flat_map(|part| part.pending.clone()).collect();
        self.sweep_sinks_of(self.job, &keep);
    }

    /// For a job that has ended, and will not be resumed.
    pub fn delete_checkpoints(&mut self) {
        if let Some(deleted) = self.shelf.as_mut().map(Shelf::delete) {
            self.warn("its checkpoints", deleted);
            self.sweep_sinks();
        }
    }

    /// Removes what earlier runs left that were killed before their first checkpoint.
    pub fn sweep_abandoned(&self) {
        let Some(jobs) = self.shelf.as_ref().map(|shelf| shelf.folder().parent()) else { return };
        for (job, mut shelf) in shelf::abandoned(&jobs) {
            self.sweep_sinks_of(job, &[]);
            self.warn("the files of a run without a checkpoint", shelf.close());
        }
    }

    fn sweep_sinks_of(&self, job: JobId, keep: &[String]) {
        for operator in &self.spec.graph.job.operators {
            if let Kind::Sink(sink) = &operator.kind {
                let swept = tidemill_connectors::sweep_sink(sink, &self.storage, &job.to_string(), keep);
                self.warn("unpublished output", swept);
            }
        }
    }

    /// Litter is no reason to fail a job.
    fn warn(&self, what: &str, removed: Result<(), impl std::fmt::Display>) {
        if let Err(error) = removed {
            self.log.notice(&format!("warning: {} could not remove {what}: {error}", self.spec.name));
        }
    }
}
