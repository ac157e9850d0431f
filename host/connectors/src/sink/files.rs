//! A folder of `part-*` files, each published whole.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use tidemill_budget::{Account, Reservation};

use super::Output;
use crate::store::{self, Draft};
use crate::{Error, Result};

const VERSION: u32 = 1;
/// The compressor's window, tables and buffer.
const GZIP_BYTES: usize = 400 << 10;

pub struct Files {
    folder: PathBuf,
    /// The start of its parts' names, which no other writer shares.
    stem: String,
    extension: &'static str,
    gzip: bool,
    parts: u64,
    open: Option<Part>,
    _memory: Reservation,
}

enum Part {
    Plain(Draft),
    Gzip(Box<GzEncoder<Draft>>),
}

/// Checkpoints keep this, so a change to it needs a new version.
#[derive(Serialize, Deserialize)]
struct Prepared {
    version: u32,
    folder: PathBuf,
    name: String,
}

pub fn check(path: &str) -> Result<()> {
    let folder = make_folder(path)?;
    Draft::create(&folder, &unique_stem(0)).map(drop).map_err(|error| unwritable(&folder, &error))
}

fn make_folder(path: &str) -> Result<PathBuf> {
    store::make_folder(path).map_err(|error| match error.kind() {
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

fn unwritable(folder: &Path, error: &io::Error) -> Error {
    let folder = folder.display();
    Error::Failed(match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            format!("cannot write to {folder}: the disk is full ({error}). Free some space, or write elsewhere")
        }
        _ => format!("cannot write to {folder}: {error}"),
    })
}

impl Files {
    pub fn new(path: &str, extension: &'static str, gzip: bool, subtask: u32, memory: &Account) -> Result<Self> {
        let _memory = memory.reserve(if gzip { GZIP_BYTES } else { 0 })?;
        Ok(Self {
            folder: make_folder(path)?,
            stem: unique_stem(subtask),
            extension,
            gzip,
            parts: 0,
            open: None,
            _memory,
        })
    }

    fn append(&mut self, header: &[u8], lines: &[u8]) -> io::Result<()> {
        let part = match &mut self.open {
            Some(part) => part,
            None => {
                let packed = if self.gzip { ".gz" } else { "" };
                let name = format!("{}-{:06}.{}{packed}", self.stem, self.parts, self.extension);
                self.parts += 1;
                let mut part = match Draft::create(&self.folder, &name)? {
                    draft if self.gzip => Part::Gzip(Box::new(GzEncoder::new(draft, Compression::default()))),
                    draft => Part::Plain(draft),
                };
                part.write(header)?;
                self.open.insert(part)
            }
        };
        part.write(lines)
    }
}

impl Part {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Plain(draft) => draft.write_all(bytes),
            Self::Gzip(encoder) => encoder.write_all(bytes),
        }
    }

    fn seal(self) -> io::Result<String> {
        match self {
            Self::Plain(draft) => draft.seal(),
            Self::Gzip(encoder) => encoder.finish()?.seal(),
        }
    }
}

impl Output for Files {
    fn write(&mut self, header: &[u8], lines: &[u8]) -> Result<()> {
        self.append(header, lines).map_err(|error| unwritable(&self.folder, &error))
    }

    fn prepare(&mut self) -> Result<Option<String>> {
        let Some(part) = self.open.take() else { return Ok(None) };
        let described = part.seal().and_then(|name| {
            Ok(serde_json::to_string(&Prepared { version: VERSION, folder: self.folder.clone(), name })?)
        });
        described.map(Some).map_err(|error| unwritable(&self.folder, &error))
    }

    fn commit(&mut self, prepared: &str) -> Result<()> {
        let Prepared { folder, name, .. } = Prepared::parse(prepared)?;
        store::publish(&folder, &name).map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::Failed(format!(
                "cannot publish {}: the unfinished file has vanished, and its records with it. \
                 Run the job again, and leave the folder's hidden files alone while it runs",
                folder.join(&name).display()
            )),
            _ => unwritable(&folder, &error),
        })
    }

    fn abort(&mut self, prepared: &str) -> Result<()> {
        let Prepared { folder, name, .. } = Prepared::parse(prepared)?;
        store::discard(&folder, &name).map_err(|error| unwritable(&folder, &error))
    }
}

impl Prepared {
    fn parse(json: &str) -> Result<Self> {
        let is_sound = |it: &Self| it.version == VERSION && it.name.starts_with("part-") && !it.name.contains('/');
        serde_json::from_str(json).ok().filter(is_sound).ok_or_else(|| {
            Error::Failed(format!("the note of an unfinished output file is damaged or from a later release: {json}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_is_named() {
        let error = unwritable(Path::new("/out"), &ErrorKind::StorageFull.into()).to_string();
        assert!(error.starts_with("cannot write to /out: the disk is full"), "{error}");
    }
}
