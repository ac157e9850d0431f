//! Durable files on this machine. One is written as `NAME#1`, and gets its name once it is whole and synced.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::{Disk, FileKind, Listed};

/// Also gives its size. A folder does not count.
pub fn open(disk: &Disk, path: &Path) -> io::Result<(File, u64)> {
    let file = disk.open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_dir() { Err(ErrorKind::NotFound.into()) } else { Ok((file, metadata.len())) }
}

/// `None` if it is larger than `most`.
pub fn read(disk: &Disk, path: &Path, most: u64) -> io::Result<Option<Bytes>> {
    let (file, size) = open(disk, path)?;
    if size > most {
        return Ok(None);
    }
    let mut contents = Vec::with_capacity(size as usize);
    file.take(size).read_to_end(&mut contents)?;
    Ok(Some(contents.into()))
}

pub fn read_range(disk: &Disk, path: &Path, range: Range<u64>) -> io::Result<Bytes> {
    let (file, size) = open(disk, path)?;
    if range.start > size {
        return Err(io::Error::other(format!("it has {size} bytes, and should have at least {}", range.end)));
    }
    let mut contents = vec![0; range.end.min(size).saturating_sub(range.start) as usize];
    file.read_exact_at(&mut contents, range.start)?;
    Ok(contents.into())
}

pub fn write(disk: &Disk, path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = Unfinished::begin(disk, path)?;
    file.append(contents)?;
    file.finish()
}

pub fn list(disk: &Disk, folder: &Path) -> io::Result<Listed> {
    let mut listed = Listed::default();
    for path in children(disk, folder)? {
        let Some(name) = name(&path) else { continue };
        match found(disk.facts(&path))?.map(|facts| facts.kind) {
            Some(FileKind::Folder) => listed.folders.push(name.into()),
            Some(_) if final_name(name).is_none() => listed.files.push(name.into()),
            _ => {}
        }
    }
    listed.files.sort_unstable();
    listed.folders.sort_unstable();
    Ok(listed)
}

pub fn total_size(disk: &Disk, folder: &Path) -> io::Result<u64> {
    let (mut total, mut unseen) = (0_u64, children(disk, folder)?);
    while let Some(path) = unseen.pop() {
        match found(disk.own_facts(&path))? {
            Some(facts) if facts.kind == FileKind::Folder => unseen.extend(children(disk, &path)?),
            Some(facts) => total = total.saturating_add(facts.size),
            None => {}
        }
    }
    Ok(total)
}

pub fn delete_unfinished(disk: &Disk, folder: &Path, dead: impl Fn(&str) -> bool) {
    for path in children(disk, folder).unwrap_or_default() {
        if name(&path).and_then(final_name).is_some_and(&dead) {
            // It is only litter, and the next sweep tries again.
            _ = disk.remove_file(&path);
        }
    }
}

fn children(disk: &Disk, folder: &Path) -> io::Result<Vec<PathBuf>> {
    Ok(found(disk.children(folder))?.unwrap_or_default())
}

fn name(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()
}

/// What an unfinished file will be called.
fn final_name(name: &str) -> Option<&str> {
    name.rsplit_once('#').filter(|(_, number)| number.parse::<u64>().is_ok()).map(|(name, _)| name)
}

fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Dropping it before [`Self::finish`] discards it.
pub struct Unfinished {
    disk: Disk,
    file: File,
    path: PathBuf,
    target: PathBuf,
    has_its_name: bool,
}

impl Unfinished {
    pub fn begin(disk: &Disk, target: &Path) -> io::Result<Self> {
        let (mut number, mut made_folder) = (1_u64, false);
        loop {
            let path = PathBuf::from(format!("{}#{number}", target.display()));
            match disk.create_new(&path) {
                Ok(file) => {
                    return Ok(Self { disk: disk.clone(), file, path, target: target.into(), has_its_name: false });
                }
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                Err(error) if error.kind() == ErrorKind::NotFound && !made_folder => {
                    disk.make_durably(holder(target))?;
                    made_folder = true;
                }
                Err(error) => return Err(error),
            }
        }
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.file.sync_all()?;
        self.disk.rename(&self.path, &self.target)?;
        self.has_its_name = true;
        self.disk.sync(holder(&self.target))
    }
}

fn holder(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if !self.has_its_name {
            // The error that led here is the one to report.
            _ = self.disk.remove_file(&self.path);
        }
    }
}
