//! A job's folder of checkpoints: which are kept, and what is litter. Everything here blocks.

use std::collections::{HashSet, VecDeque};
use std::fs::{File, TryLockError};

use tidemill_protocol::JobId;
use tidemill_snapshot::{METADATA, Run, SHARED, Snapshot, checkpoint_folder, checkpoint_number};
use tidemill_storage::Folder;

use super::Latest;
use crate::Error;
use crate::data::with_retries;

/// The right to write to a job's folder. On a local disk it is a lock, which ends with the process.
pub struct Claim {
    pub folder: Folder,
    latest: Latest,
    _lock: Option<File>,
}

impl Claim {
    pub fn new(folder: Folder) -> Result<Self, Error> {
        Self::with(folder, &Latest::default())
    }

    /// The leaders of a cluster share the lock, since a frozen one keeps its own. It still keeps all others out.
    pub fn with(folder: Folder, latest: &Latest) -> Result<Self, Error> {
        let (location, is_shared) = (folder.location(), latest.is_kept());
        let lock = || {
            // Held so that a folder that is being made is never taken for abandoned.
            let _jobs = folder
                .parent()
                .open_durably()
                .and_then(|jobs| if is_shared { jobs.lock_shared() } else { jobs.lock() }.map(|()| jobs))
                .map_err(TryLockError::Error)?;
            let file = folder.open_durably().map_err(TryLockError::Error)?;
            let locked = if is_shared { file.try_lock_shared() } else { file.try_lock() };
            locked.map(|()| file)
        };
        match folder.is_local().then(lock).transpose() {
            Ok(lock) => Ok(Self { folder, latest: latest.clone(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(Error::StillRunning(location)),
            Err(TryLockError::Error(cause)) => Err(Error::CheckpointFolder { folder: location, cause }),
        }
    }
}

/// The jobs in a checkpoint folder that died before their first checkpoint, which nobody can resume to clear up.
/// On S3 they cannot be told from jobs that are starting.
pub fn abandoned(jobs: &Folder) -> impl Iterator<Item = (JobId, Shelf)> {
    let names = jobs.is_local().then(|| jobs.list().ok()).flatten().unwrap_or_default().folders;
    names.into_iter().filter_map(|name| {
        let (id, folder) = (name.parse().ok()?, jobs.child(&name));
        // Asked before the claim too, which would stand in the way of a job that is being resumed.
        Snapshot::latest(&folder).ok().filter(Option::is_none)?;
        let (shelf, _) = Shelf::open(Claim::new(folder).ok()?, 1).ok()?;
        shelf.latest().is_none().then_some((id, shelf))
    })
}

pub struct Shelf {
    claim: Claim,
    retained: usize,
    /// Oldest first.
    kept: VecDeque<Snapshot>,
    /// Whether a write has failed, so that storage may have a checkpoint that is not in `kept`.
    in_doubt: bool,
    /// One that may be in [`Latest`] and not in the folder. A later leader would complete it, so this one must too.
    unfinished: Option<Snapshot>,
}

impl Shelf {
    /// Also returns the highest checkpoint number of which the folder has a trace. `retained` is at least 1.
    pub fn open(claim: Claim, retained: usize) -> Result<(Self, u64), Error> {
        let mut numbers: Vec<_> = claim.folder.list()?.folders.iter().filter_map(|it| checkpoint_number(it)).collect();
        numbers.sort_unstable();
        let mut kept = VecDeque::new();
        for &number in numbers.iter().rev() {
            if kept.len() == retained {
                break;
            }
            match Snapshot::at(&checkpoint_folder(&claim.folder, number)) {
                Ok(snapshot) => snapshot.into_iter().for_each(|it| kept.push_front(it)),
                // An earlier one that is damaged is of no use to anybody.
                Err(tidemill_snapshot::Error::State(_)) if !kept.is_empty() => {}
                Err(error) => return Err(error.into()),
            }
        }
        let runs = claim.folder.child(SHARED).list()?.files;
        let highest = runs.iter().filter_map(|name| Run::checkpoint_of(name)).chain(numbers).max();
        Ok((Self { claim, retained, kept, in_doubt: false, unfinished: None }, highest.unwrap_or(0)))
    }

    pub fn folder(&self) -> &Folder {
        &self.claim.folder
    }

    pub fn latest(&self) -> Option<&Snapshot> {
        self.kept.back()
    }

    /// Makes a checkpoint count. It is later than all before it.
    pub fn add(&mut self, snapshot: Snapshot) -> Result<(), Error> {
        self.in_doubt = true;
        if let Err(error) =
            self.claim.latest.record(self.folder(), &snapshot.metadata).and_then(|()| Ok(write(&snapshot)?))
        {
            self.unfinished = self.claim.latest.is_kept().then_some(snapshot);
            return Err(error);
        }
        (self.in_doubt, self.unfinished) = (false, None);
        self.kept.push_back(snapshot);
        self.kept.drain(..self.kept.len().saturating_sub(self.retained));
        Ok(())
    }

    /// Learns from storage which checkpoint is the latest.
    pub fn settle(&mut self) -> Result<(), Error> {
        self.unfinished.take().into_iter().try_for_each(|snapshot| self.add(snapshot))?;
        let number = |snapshot: Option<&Snapshot>| snapshot.map(|it| it.metadata.number);
        match (Snapshot::latest(self.folder())?, self.latest()) {
            // Written again, since what can be read is not always durable.
            (Some(stored), known) if number(Some(&stored)) > number(known) => self.add(stored)?,
            (stored, Some(known)) if number(stored.as_ref()) < number(Some(known)) => {
                return Err(Error::CheckpointGone(known.location()));
            }
            _ => self.in_doubt = false,
        }
        Ok(())
    }

    /// Removes what is not needed of the checkpoints up to the latest. Tasks are still writing the `reserved` runs.
    pub fn tidy(&self, reserved: &[String]) -> Result<(), Error> {
        self.latest().map_or(Ok(()), |latest| self.sweep(latest.metadata.number, reserved))
    }

    /// For when no task runs: removes all that no kept checkpoint needs.
    pub fn close(&mut self) -> Result<(), Error> {
        self.settle()?;
        self.sweep(u64::MAX, &[])?;
        if self.kept.is_empty() {
            self.folder().child(SHARED).delete_if_empty();
            self.folder().delete_if_empty();
        }
        Ok(())
    }

    /// For when no task runs: removes all the job's checkpoints.
    pub fn delete(&mut self) -> Result<(), Error> {
        self.settle()?;
        self.kept.clear();
        self.sweep(u64::MAX, &[])?;
        self.close()
    }

    pub fn may_have_checkpoint(&self) -> bool {
        self.in_doubt || !self.kept.is_empty()
    }

    fn sweep(&self, up_to: u64, reserved: &[String]) -> Result<(), Error> {
        if self.in_doubt {
            return Ok(());
        }
        // Metadata goes first, so that no checkpoint is ever seen without its runs.
        for number in self.folder().list()?.folders.iter().filter_map(|name| checkpoint_number(name)) {
            if number <= up_to && self.kept.iter().all(|it| it.metadata.number != number) {
                clear(&checkpoint_folder(self.folder(), number))?;
            }
        }
        let named = self.kept.iter().flat_map(|it| it.metadata.files()).map(|run| &run.name);
        let needed: HashSet<&str> = named.chain(reserved).map(String::as_str).collect();
        let is_litter = |name: &str| !needed.contains(name) && Run::checkpoint_of(name).is_some_and(|it| it <= up_to);
        let shared = self.folder().child(SHARED);
        shared.delete_unfinished(is_litter);
        Ok(shared.list()?.files.iter().filter(|name| is_litter(name)).try_for_each(|name| shared.delete(name))?)
    }
}

/// Removes a snapshot's own folder, whether the snapshot is whole, damaged or unfinished.
pub fn clear(folder: &Folder) -> tidemill_storage::Result<()> {
    let mut names = folder.list()?.files;
    // In the order of `Snapshot::dispose`: the mark of completion, the metadata, the runs.
    names.sort_by_key(|name| (!name.starts_with('_'), name == METADATA));
    names.iter().try_for_each(|name| folder.delete(name))?;
    folder.delete_unfinished(|_| true);
    folder.delete_if_empty();
    Ok(())
}

pub fn write(snapshot: &Snapshot) -> tidemill_snapshot::Result<()> {
    with_retries(|| snapshot.write())
}

#[cfg(test)]
mod tests;
