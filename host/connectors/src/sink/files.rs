//! A folder of `part-*` files, each published whole.
//!
//! Lines gather in memory for each subfolder, which gets a file only when they are many or are due. So records that
//! alternate between more subfolders than there may be open files do not get a file each.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::sync::Arc;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use tidemill_budget::{Account, Reservation};

use super::{BUFFER_BYTES, Output};
use crate::store::{Draft, OutputFolder, Staged};
use crate::{Error, Result, parquet};

const VERSION: u32 = 1;
/// The compressor's window, tables and buffer.
const GZIP_BYTES: usize = 400 << 10;
/// For keeping track of a partition or of a draft, beside its name.
const ENTRY_BYTES: usize = 512;

pub struct Files {
    folder: OutputFolder,
    /// The start of its parts' names, which no other writer shares.
    stem: String,
    extension: &'static str,
    packing: Packing,
    max_open: usize,
    /// What the partitions may hold together.
    max_held: usize,
    partitions: HashMap<String, Partition>,
    held: usize,
    /// The subfolders that have a file open. The one that was written longest ago is first.
    open: Vec<String>,
    /// Every draft since the last `prepare`, open or sealed.
    drafts: Vec<Staged>,
    parts_begun: u64,
    memory: Reservation,
}

#[derive(Default)]
struct Partition {
    lines: Vec<u8>,
    /// With its place in `drafts`.
    part: Option<(usize, Part)>,
}

/// What is done to the lines on their way into a file.
pub enum Packing {
    Plain,
    Gzip,
    Parquet(Arc<parquet::Output>),
}

enum Part {
    Plain(Box<Draft>),
    Gzip(Box<GzEncoder<Draft>>),
    Parquet(Box<parquet::Writer>),
}

/// Checkpoints keep this, so a change to it needs a new version.
#[derive(Serialize, Deserialize)]
struct Prepared {
    version: u32,
    #[serde(flatten)]
    staged: Staged,
}

pub fn check(folder: &OutputFolder) -> Result<()> {
    make(folder)?;
    // An earlier check may have been killed half way. What it left is empty and hidden.
    _ = folder.sweep(&[]);
    let tried = folder.draft("", &unique_stem(0)).and_then(|draft| draft.seal()?.discard(folder.storage()));
    tried.map_err(|error| unwritable(folder.location(), &error))
}

pub fn sweep(folder: &OutputFolder, keep: &[String]) -> Result<()> {
    let keep = keep.iter().map(|prepared| parse(prepared)).collect::<Result<Vec<_>>>()?;
    let failed = |error| Error::Failed(format!("cannot remove the unfinished files in {}: {error}", folder.location()));
    folder.sweep(&keep).map_err(failed)
}

fn make(folder: &OutputFolder) -> Result<()> {
    let path = folder.location();
    folder.make().map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists | ErrorKind::NotADirectory => {
            Error::Failed(format!("cannot make the output folder {path}: a file is in the way. Name a folder"))
        }
        _ => Error::Failed(format!("cannot make the output folder {path}: {error}. Name another folder")),
    })
}

/// Sorts by when the writer started, then by subtask.
fn unique_stem(subtask: u32) -> String {
    let now = jiff::Timestamp::now();
    format!("part-{}-{subtask}-{:016x}", now.strftime("%Y%m%dT%H%M%S"), RandomState::new().hash_one(now))
}

fn unwritable(folder: &str, error: &io::Error) -> Error {
    Error::Failed(match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            format!("cannot write to {folder}: the disk is full ({error}). Free some space, or write elsewhere")
        }
        ErrorKind::InvalidData => format!("cannot write a record to {folder}: {error}"),
        _ => format!("cannot write to {folder}: {error}"),
    })
}

fn parse(json: &str) -> Result<Staged> {
    let prepared = serde_json::from_str::<Prepared>(json).ok().filter(|prepared| prepared.version == VERSION);
    prepared.map(|prepared| prepared.staged).ok_or_else(|| {
        Error::Failed(format!("the note of an unfinished output file is damaged or from a later release: {json}"))
    })
}

impl Files {
    pub fn new(
        folder: OutputFolder,
        extension: &'static str,
        packing: Packing,
        max_open: usize,
        subtask: u32,
        memory: &Account,
    ) -> Result<Self> {
        make(&folder)?;
        Ok(Self {
            folder,
            stem: unique_stem(subtask),
            extension,
            packing,
            max_open,
            max_held: (memory.budget().limit() / 8).clamp(1 << 20, 256 << 20),
            partitions: HashMap::new(),
            held: 0,
            open: Vec::new(),
            drafts: Vec::new(),
            parts_begun: 0,
            memory: memory.reservation(),
        })
    }

    fn append(&mut self, subfolder: &str, header: &[u8], lines: &[u8]) -> io::Result<()> {
        let partition = match self.partitions.get_mut(subfolder) {
            Some(partition) => partition,
            None => {
                self.held += Partition::default().footprint(subfolder);
                self.partitions.entry(subfolder.into()).or_default()
            }
        };
        self.held -= partition.lines.capacity();
        partition.lines.extend_from_slice(lines);
        self.held += partition.lines.capacity();
        if partition.lines.len() < BUFFER_BYTES {
            return Ok(());
        }

        let Some(mut partition) = self.take(subfolder) else { return Ok(()) };
        if self.open.len() >= self.max_open {
            self.close(&self.open[0].clone(), header)?;
        }
        let (place, part) = self.drain(subfolder, &mut partition, header)?;
        if part.draft().is_full() {
            self.drafts[place] = part.seal()?;
        } else {
            partition.part = Some((place, part));
            self.held += partition.footprint(subfolder);
            self.partitions.insert(subfolder.into(), partition);
            self.open.push(subfolder.into());
        }
        Ok(())
    }

    fn take(&mut self, subfolder: &str) -> Option<Partition> {
        let partition = self.partitions.remove(subfolder)?;
        self.held -= partition.footprint(subfolder);
        self.open.retain(|open| open != subfolder);
        Some(partition)
    }

    /// Moves the partition's lines into its file, which is begun if need be, and returns that.
    fn drain(&mut self, subfolder: &str, partition: &mut Partition, header: &[u8]) -> io::Result<(usize, Part)> {
        let (place, mut part) = match partition.part.take() {
            Some(open) => open,
            None => self.begin(subfolder, header)?,
        };
        part.write(&std::mem::take(&mut partition.lines))?;
        Ok((place, part))
    }

    fn begin(&mut self, subfolder: &str, header: &[u8]) -> io::Result<(usize, Part)> {
        let packed = if matches!(self.packing, Packing::Gzip) { ".gz" } else { "" };
        let name = format!("{}-{:06}.{}{packed}", self.stem, self.parts_begun, self.extension);
        self.parts_begun += 1;
        let draft = self.folder.draft(subfolder, &name)?;
        self.drafts.push(draft.staged().clone());
        let mut part = match &self.packing {
            Packing::Plain => Part::Plain(Box::new(draft)),
            Packing::Gzip => Part::Gzip(Box::new(GzEncoder::new(draft, Compression::default()))),
            Packing::Parquet(output) => {
                Part::Parquet(Box::new(parquet::Writer::new(output.clone(), draft, self.max_held / 4)?))
            }
        };
        part.write(header)?;
        Ok((self.drafts.len() - 1, part))
    }

    fn close(&mut self, subfolder: &str, header: &[u8]) -> io::Result<()> {
        let Some(mut partition) = self.take(subfolder) else { return Ok(()) };
        let (place, part) = self.drain(subfolder, &mut partition, header)?;
        self.drafts[place] = part.seal()?;
        Ok(())
    }

    /// Closes the partitions that hold most, until all hold no more than `bytes`.
    fn shrink_to(&mut self, bytes: usize, header: &[u8]) -> Result<()> {
        let by_size =
            self.partitions.iter().map(|(name, partition)| (Reverse(partition.footprint(name)), name.clone()));
        let mut by_size: Vec<_> = by_size.collect();
        by_size.sort_unstable();
        for (_, subfolder) in by_size {
            if self.held > bytes {
                self.close(&subfolder, header).map_err(|error| unwritable(self.folder.location(), &error))?;
            }
        }
        Ok(())
    }

    fn charge(&mut self) -> Result<()> {
        Ok(self.memory.resize(self.held + self.drafts.len() * (ENTRY_BYTES + 2 * self.folder.location().len()))?)
    }
}

impl Partition {
    fn footprint(&self, subfolder: &str) -> usize {
        let part = self.part.as_ref().map_or(0, |(_, part)| part.footprint());
        ENTRY_BYTES + subfolder.len() + self.lines.capacity() + part
    }
}

impl Part {
    fn draft(&self) -> &Draft {
        match self {
            Self::Plain(draft) => draft,
            Self::Gzip(encoder) => encoder.get_ref(),
            Self::Parquet(writer) => writer.draft(),
        }
    }

    fn footprint(&self) -> usize {
        let packing = match self {
            Self::Plain(_) => 0,
            Self::Gzip(_) => GZIP_BYTES,
            Self::Parquet(writer) => writer.footprint(),
        };
        self.draft().footprint() + packing
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Plain(draft) => draft.write_all(bytes),
            Self::Gzip(encoder) => encoder.write_all(bytes),
            Self::Parquet(writer) => writer.write(bytes),
        }
    }

    fn seal(self) -> io::Result<Staged> {
        match self {
            Self::Plain(draft) => draft.seal(),
            Self::Gzip(encoder) => encoder.finish()?.seal(),
            Self::Parquet(writer) => writer.finish()?.seal(),
        }
    }
}

impl Output for Files {
    fn write(&mut self, subfolder: &str, header: &[u8], lines: &[u8]) -> Result<()> {
        self.append(subfolder, header, lines).map_err(|error| unwritable(self.folder.location(), &error))?;
        if self.held > self.max_held || self.charge().is_err() {
            self.shrink_to(self.held.min(self.max_held) / 4 * 3, header)?;
            self.charge()?;
        }
        Ok(())
    }

    fn prepare(&mut self, header: &[u8]) -> Result<Vec<String>> {
        self.shrink_to(0, header)?;
        let describe = |staged| serde_json::to_string(&Prepared { version: VERSION, staged });
        let prepared = self.drafts.drain(..).map(|staged| describe(staged).expect("locations are UTF-8")).collect();
        self.charge().map(|()| prepared)
    }

    fn commit(&mut self, prepared: &str) -> Result<()> {
        let staged = parse(prepared)?;
        let failed = |error| Error::Failed(format!("cannot publish {}: {error}", staged.location));
        staged.publish(self.folder.storage()).map_err(failed)
    }

    fn abort(&mut self, prepared: &str) -> Result<()> {
        parse(prepared)?.discard(self.folder.storage()).map_err(|error| unwritable(self.folder.location(), &error))
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        self.partitions.clear();
        // After one failure the rest would only take time. They are hidden, and are left to a sweep.
        _ = self.drafts.iter().try_for_each(|staged| staged.discard(self.folder.storage()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_is_named() {
        let error = unwritable("/out", &ErrorKind::StorageFull.into()).to_string();
        assert!(error.starts_with("cannot write to /out: the disk is full"), "{error}");
    }
}
