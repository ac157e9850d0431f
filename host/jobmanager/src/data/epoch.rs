//! Fences what several JobManagers keep in one place, with no help from storage.
//!
//! Each leader writes only to a folder of its own, which it begins as a copy of its predecessor's. So a write that
//! lands late lands where nobody reads. A leader marks its folder before it reads, and looks for later marks after it
//! has written: either the successor sees the write, or the writer sees the successor and does not act on it.

use tidemill_election::Leadership;
use tidemill_storage::Folder;

use super::{in_parallel, with_retries};
use crate::Error;

const PREFIX: &str = "epoch-";
const BEGUN: &str = "_begun";
/// Follows the copy.
const COMPLETED: &str = "_completed";

#[derive(Clone)]
pub struct Epoch {
    root: Folder,
    leadership: Leadership,
}

impl Epoch {
    pub fn begin(root: Folder, leadership: Leadership) -> Result<Self, Error> {
        let epoch = Self { root, leadership };
        let (own, number) = (epoch.folder(), epoch.number());
        with_retries(|| own.write(BEGUN, Vec::new()))?;
        let earlier: Vec<_> = epochs(&epoch.root)?.into_iter().filter(|&it| it < number).collect();
        for folder in earlier.iter().rev().map(|&it| folder_of(&epoch.root, it)) {
            if folder.list()?.files.iter().any(|name| name == COMPLETED) {
                in_parallel(&documents(&folder)?, |(kind, name)| {
                    // One that has gone meanwhile was being deleted as its leader fell.
                    with_retries(|| match folder.child(kind).read(name) {
                        Err(tidemill_storage::Error::NotFound(_)) => Ok(()),
                        read => own.child(kind).write(name, read?.into()),
                    })
                })?;
                break;
            }
        }
        // A successor deletes what this one was copying only after it has left its own mark.
        epoch.confirm()?;
        with_retries(|| own.write(COMPLETED, Vec::new()))?;
        epoch.confirm().map(|()| epoch)
    }

    pub fn number(&self) -> u64 {
        self.leadership.epoch()
    }

    pub fn folder(&self) -> Folder {
        folder_of(&self.root, self.number())
    }

    /// Fails if a later leader may have missed what has been written so far. This rests on no clock.
    pub fn confirm(&self) -> Result<(), Error> {
        if epochs(&self.root)?.last() > Some(&self.number()) {
            self.leadership.end();
            return Err(Error::Internal("this JobManager no longer leads".into()));
        }
        Ok(())
    }

    pub fn delete_earlier(&self) -> tidemill_storage::Result<()> {
        for folder in epochs(&self.root)?.into_iter().filter(|&it| it < self.number()) {
            let folder = folder_of(&self.root, folder);
            [COMPLETED, BEGUN].into_iter().try_for_each(|mark| folder.delete(mark))?;
            in_parallel(&documents(&folder)?, |(kind, name)| folder.child(kind).delete(name))?;
            for emptied in folder.list()?.folders.iter().map(|kind| folder.child(kind)).chain([folder.clone()]) {
                emptied.delete_unfinished(|_| true);
                emptied.delete_if_empty();
            }
        }
        Ok(())
    }
}

/// Those that have left a trace, in rising order.
pub fn epochs(root: &Folder) -> tidemill_storage::Result<Vec<u64>> {
    let names = root.list()?.folders;
    let mut numbers: Vec<u64> = names.iter().filter_map(|name| name.strip_prefix(PREFIX)?.parse().ok()).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

fn folder_of(root: &Folder, number: u64) -> Folder {
    root.child(&format!("{PREFIX}{number}"))
}

/// Each with the name of its folder.
fn documents(epoch: &Folder) -> tidemill_storage::Result<Vec<(String, String)>> {
    let mut all = Vec::new();
    for kind in epoch.list()?.folders {
        all.extend(epoch.child(&kind).list()?.files.into_iter().map(|name| (kind.clone(), name)));
    }
    Ok(all)
}
