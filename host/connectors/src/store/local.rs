//! Listing and reading this machine's files.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use walkdir::WalkDir;

use super::{AskedFor, Bytes, Entry, IfNone, InputFile, WILDCARDS, invalid_glob, is_hidden, lost, shrunk, unreadable};
use crate::{Error, Result};

/// How much of each end of a file its fingerprint covers.
const END_BYTES: u64 = 4 << 10;

pub fn locate(path: &str) -> Result<String> {
    if path.contains(WILDCARDS) && Path::new(path).is_relative() && !Path::new(path).exists() {
        return absolute(&Path::new(&glob::Pattern::escape(&absolute(Path::new("."))?)).join(path));
    }
    absolute(Path::new(path))
}

pub fn absolute(path: &Path) -> Result<String> {
    let absolute = std::path::absolute(path);
    let absolute = absolute.map_err(|error| Error::Failed(format!("cannot use the path {path:?}: {error}")))?;
    let not_utf8 = |_| Error::Failed(format!("the name of {} is not UTF-8. Rename it", path.display()));
    absolute.into_os_string().into_string().map_err(not_utf8)
}

pub fn list(path: &str, if_none: IfNone) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    match fs::metadata(path) {
        Ok(metadata) if !metadata.is_dir() => {
            entries.push(entry(Path::new(path), metadata.is_file().then_some(metadata.len()), metadata.modified())?);
        }
        Ok(_) => walk(Path::new(path), &mut entries)?,
        Err(_) if path.contains(WILDCARDS) => {
            if !expand(path, &mut entries)? && if_none == IfNone::Fail {
                return Err(Error::Failed(format!("no file matches {path}. Check the pattern{}", relative_to(path))));
            }
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return Err(Error::Failed(format!("{path} does not exist. Check the path{}", relative_to(path))));
        }
        Err(error) => return Err(unreadable(path, &error)),
    }
    Ok(entries)
}

fn entry(path: &Path, size: Option<u64>, modified: io::Result<SystemTime>) -> Result<Entry> {
    Ok(Entry { location: absolute(path)?, size, modified: modified.ok(), etag: None })
}

/// Returns whether anything matched, if only an empty folder.
fn expand(pattern: &str, entries: &mut Vec<Entry>) -> Result<bool> {
    let (asked_for, mut matched) = (AskedFor::new(pattern), false);
    for path in glob::glob(pattern).map_err(|error| invalid_glob(pattern, &error))? {
        match path {
            Ok(path) if asked_for.allows(&path.to_string_lossy()) => {
                matched = true;
                walk(&path, entries)?;
            }
            Err(error) if !is_deleted(error.path()) => {
                return Err(unreadable(&error.path().to_string_lossy(), error.error()));
            }
            _ => {}
        }
    }
    Ok(matched)
}

fn walk(root: &Path, entries: &mut Vec<Entry>) -> Result<()> {
    let shown = WalkDir::new(root).follow_links(true).into_iter();
    for found in shown.filter_entry(|found| found.depth() == 0 || !is_hidden(found.file_name())) {
        match found.and_then(|found| Ok((found.metadata()?, found))) {
            Ok((metadata, found)) if metadata.is_file() => {
                entries.push(entry(found.path(), Some(metadata.len()), metadata.modified())?);
            }
            Ok(_) => {}
            // An editor's lock file is a hidden link to nowhere.
            Err(error) if error.depth() > 0 && error.path().and_then(Path::file_name).is_some_and(is_hidden) => {}
            Err(error) if error.path().is_some_and(is_deleted) => {}
            Err(error) => return Err(Error::Failed(format!("cannot list {}: {error}", root.display()))),
        }
    }
    Ok(())
}

/// Others may tidy a folder while it is being listed.
fn is_deleted(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

fn relative_to(path: &str) -> String {
    match std::env::current_dir() {
        Ok(folder) if Path::new(path).is_relative() => format!(", which is relative to {}", folder.display()),
        _ => String::new(),
    }
}

/// Covers both ends of the first `size` bytes, so it notices what would shift a position. Unlike a modification time,
/// it outlasts a copy to another disk.
pub fn fingerprint(file: &mut File, size: u64) -> io::Result<String> {
    let mut ends = Vec::with_capacity(2 * END_BYTES as usize);
    for start in [0, size.saturating_sub(END_BYTES)] {
        file.seek(SeekFrom::Start(start))?;
        Read::take(&mut *file, size.min(END_BYTES)).read_to_end(&mut ends)?;
    }
    Ok(format!("{:08x}", crc32fast::hash(&ends)))
}

pub fn read(listed: &InputFile, range: Range<u64>) -> io::Result<Bytes> {
    let gone = |error: io::Error| if error.kind() == ErrorKind::NotFound { lost("has gone") } else { error };
    let mut file = File::open(&listed.path).map_err(gone)?;
    if file.metadata()?.len() < listed.size.max(range.start) {
        return Err(shrunk());
    }
    if listed.fingerprint.is_some() && listed.fingerprint != Some(fingerprint(&mut file, listed.size)?) {
        return Err(lost("has changed"));
    }
    file.seek(SeekFrom::Start(range.start))?;
    Ok(Box::new(Whole { file, owed: listed.size.saturating_sub(range.start) }.take(range.end - range.start)))
}

/// Does not take a file that is cut short while it is open for one that has ended.
struct Whole {
    file: File,
    owed: u64,
}

impl Read for Whole {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.owed = self.owed.saturating_sub(count as u64);
        if count == 0 && self.owed > 0 && !buffer.is_empty() { Err(shrunk()) } else { Ok(count) }
    }
}

/// Waits for the pipe's writer.
pub fn open_pipe(path: &str) -> io::Result<Bytes> {
    Ok(Box::new(File::open(path)?))
}
