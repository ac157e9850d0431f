//! A split without records, which looks for new files and hands each out once as a split of its own.
//!
//! It knows files by name, not by time, so a new file may be as old as it likes.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::time::{Duration, SystemTime};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use tidemill_budget::{Account, Reservation};
use tidemill_storage::Storage;

use super::position::{self, Origin, Position, VERSION};
use crate::store::{self, Entry, IfNone, InputFile};
use crate::{BadRecord, Error, Read, Result, SourceBatch, Split, SplitReader};

/// What common tools call a file until it is whole.
const UNFINISHED: [&str; 6] = [".inprogress", ".tmp", ".part", ".partial", ".crdownload", "._COPYING_"];
/// Beside a name's own bytes: its place in the set, and the allocator's share.
const BYTES_A_NAME: usize = 64;

/// Checkpoints keep this, so a change to it needs a new version.
#[derive(Serialize, Deserialize)]
struct Saved<W> {
    version: u32,
    watch: W,
}

#[derive(Serialize, Deserialize)]
struct Watch {
    location: String,
    /// It has the names whose CRC-32 leaves `share` when divided by `shares`.
    share: u32,
    shares: NonZeroU32,
    /// The files that were handed out and are still there, without `location` if they start with it.
    seen: BTreeSet<String>,
}

struct Watcher {
    storage: Storage,
    watch: Watch,
    /// `None` if the job was restored as one that no longer watches. It then takes one last look.
    interval: Option<Duration>,
    discovered: Vec<Split>,
    memory: Reservation,
}

pub fn splits(storage: &Storage, path: &str, shares: NonZeroU32) -> Result<Vec<Split>> {
    // A wrong path or key is found before the job starts.
    if store::list(storage, path, IfNone::Wait)?.iter().any(|entry| entry.size.is_none()) {
        return Err(Error::Failed(format!("{path} is a pipe or a device, which cannot be watched. Just read it")));
    }
    let location = store::locate(path)?;
    let watch = |share| Watch { location: location.clone(), share, shares, seen: BTreeSet::new() };
    Ok((0..shares.get()).map(|share| watch(share).split()).collect())
}

pub fn is_watcher(position: &str) -> bool {
    serde_json::from_str::<Saved<IgnoredAny>>(position).is_ok()
}

pub fn open(
    storage: &Storage,
    position: &str,
    interval: Option<Duration>,
    memory: &Account,
) -> Result<Box<dyn SplitReader>> {
    let Saved::<Watch> { watch, .. } = position::parse(position)?;
    let memory = memory.reserve(watch.footprint())?;
    Ok(Box::new(Watcher { storage: storage.clone(), watch, interval, discovered: Vec::new(), memory }))
}

impl Watch {
    fn split(&self) -> Split {
        let position = serde_json::to_string(&Saved { version: VERSION, watch: self });
        Split { position: position.expect("a position is plain data"), size: None }
    }

    fn footprint(&self) -> usize {
        self.seen.iter().map(|name| name.len() + BYTES_A_NAME).sum()
    }
}

impl Watcher {
    fn look(&mut self) -> Result<()> {
        let (watch, mut seen) = (&self.watch, BTreeSet::new());
        // Taken first, so that a slow listing does not make a file seem quiet.
        let now = SystemTime::now();
        for entry in store::list(&self.storage, &watch.location, IfNone::Wait)? {
            let name = entry.location.strip_prefix(&watch.location).unwrap_or(&entry.location);
            if crc32fast::hash(name.as_bytes()) % watch.shares != watch.share {
                continue;
            }
            if watch.seen.contains(name) {
                seen.insert(name.to_owned());
            } else if is_whole(&entry, now, self.interval.unwrap_or_default())
                && let Some(file) = InputFile::new(&entry)?
            {
                self.discovered.push(Position::start(Origin::File(file)).unread());
                seen.insert(name.to_owned());
            }
        }
        self.watch.seen = seen;
        Ok(self.memory.resize(self.watch.footprint())?)
    }
}

/// A file that is written under its own name, as by `cp`, is left until it has been `quiet` for so long.
fn is_whole(entry: &Entry, now: SystemTime, quiet: Duration) -> bool {
    let is_quiet = |modified| match now.duration_since(modified) {
        Ok(age) => age >= quiet,
        // It was written during the listing, or else its time is wrong and says nothing.
        Err(_) => modified > SystemTime::now() + quiet,
    };
    entry.size.is_some_and(|size| size > 0)
        && !UNFINISHED.iter().any(|suffix| entry.location.ends_with(suffix))
        && entry.modified.is_none_or(is_quiet)
}

impl SplitReader for Watcher {
    fn read(&mut self, _max_records: usize, batch: &mut SourceBatch) -> Result<Read> {
        batch.records = 0;
        batch.bad.clear();
        self.look()?;
        Ok(if self.interval.is_some() { Read::Pending } else { Read::End })
    }

    fn reject(&mut self, _index: usize, _field: Option<String>, _error: String) -> Result<Option<BadRecord>> {
        Ok(None)
    }

    fn discovered(&mut self) -> Vec<Split> {
        std::mem::take(&mut self.discovered)
    }

    fn remaining(&self) -> Split {
        self.watch.split()
    }

    fn seeks(&self) -> bool {
        true
    }
}
