//! Reading this machine's files.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use tidemill_storage::Disk;

use super::{Bytes, InputFile, WILDCARDS, lost, shrunk};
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

pub fn read(disk: &Disk, listed: &InputFile, range: Range<u64>) -> io::Result<Bytes> {
    let gone = |error: io::Error| if error.kind() == ErrorKind::NotFound { lost("has gone") } else { error };
    let mut file = disk.open(listed.path.as_ref()).map_err(gone)?;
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

/// Waits for the pipe's writer. Only for a job that has been granted pipes, and so every path.
pub fn open_pipe(path: &str) -> io::Result<Bytes> {
    Ok(Box::new(File::open(path)?))
}
