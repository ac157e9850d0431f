//! Runs in checkpoint storage.

use std::io;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use tidemill_state::run::{self, Cursor, Merge, RunFile, RunReader, Summary};
use tidemill_storage::Folder;

use crate::Result;

/// A request to S3 takes long enough to be worth several blocks.
const LOCAL_READ_AHEAD: u64 = 128 << 10;
const REMOTE_READ_AHEAD: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub name: String,
    #[serde(flatten)]
    pub summary: Summary,
}

impl Run {
    /// A name that no other file has had, for a run that is begun at this checkpoint.
    pub fn new_name(checkpoint: u64) -> String {
        format!("{checkpoint}-{}.run", uuid::Uuid::new_v4().simple())
    }

    /// The checkpoint at which the run of this name was begun.
    pub fn checkpoint_of(name: &str) -> Option<u64> {
        name.strip_suffix(".run")?.split_once('-')?.0.parse().ok()
    }
}

/// Returns `None`, and writes no file, if there is nothing to put in it.
pub fn write_run(folder: &Folder, name: String, entries: &mut dyn Cursor, keep_deletions: bool) -> Result<Option<Run>> {
    let mut upload = folder.upload(&name);
    let summary = run::write(entries, &mut upload, keep_deletions)?;
    if summary.blocks == 0 {
        return Ok(None);
    }
    upload.finish()?;
    Ok(Some(Run { name, summary }))
}

/// The entries of `groups` in a stack of runs, oldest first. Deletions are among them.
pub fn read_runs(folder: &Folder, runs: &[Run], groups: Range<u32>) -> Result<impl Cursor + use<>> {
    let open = |run: &Run| {
        let file = Stored { folder: folder.clone(), name: run.name.clone() };
        RunReader::open(file, &run.summary, groups.clone())
    };
    Ok(Merge::new(runs.iter().map(open).collect::<tidemill_state::Result<_>>()?))
}

struct Stored {
    folder: Folder,
    name: String,
}

impl RunFile for Stored {
    fn name(&self) -> String {
        self.folder.location_of(&self.name)
    }

    fn size(&self) -> io::Result<u64> {
        self.folder.size(&self.name).map_err(io::Error::other)
    }

    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        self.folder.read_range(&self.name, range).map(Vec::from).map_err(io::Error::other)
    }

    fn read_ahead(&self) -> u64 {
        if self.folder.is_local() { LOCAL_READ_AHEAD } else { REMOTE_READ_AHEAD }
    }
}
