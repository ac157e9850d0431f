//! Every touch of the file system. Another kind of store would offer the same few operations.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::{Error, Result};

pub struct Entry {
    pub path: String,
    /// `None` for a pipe or a device, which can be read only once and may keep its reader waiting.
    pub size: Option<u64>,
}

/// The files that a file's name, a folder's name or a glob stands for, in the order of their paths.
pub fn list(path: &str) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    match fs::metadata(path) {
        Ok(metadata) if !metadata.is_dir() => {
            entries.push(Entry { path: path.into(), size: metadata.is_file().then_some(metadata.len()) });
        }
        Ok(_) => walk(Path::new(path), &mut entries)?,
        Err(_) if path.contains(['*', '?', '[']) => expand(path, &mut entries)?,
        Err(error) => return Err(unreadable(path, &error)),
    }
    entries.sort_by(|a, b| a.path.cmp(&b.path));
    entries.dedup_by(|a, b| a.path == b.path);
    Ok(entries)
}

fn expand(pattern: &str, entries: &mut Vec<Entry>) -> Result<()> {
    let matches = glob::glob(pattern)
        .map_err(|error| Error::Failed(format!("{pattern} is neither a file nor a valid glob: {}", error.msg)))?;
    // A hidden name counts only where a part of the pattern that itself looks hidden asks for it.
    let hidden_parts = Path::new(pattern).iter().filter(|part| is_hidden(part));
    let asked: Vec<_> = hidden_parts.filter_map(|part| glob::Pattern::new(part.to_str()?).ok()).collect();
    let mut matched = false;
    for path in matches {
        let path = path.map_err(|error| unreadable(&error.path().to_string_lossy(), error.error()))?;
        if path.iter().all(|part| !is_hidden(part) || asked.iter().any(|it| it.matches(&part.to_string_lossy()))) {
            matched = true;
            walk(&path, entries)?;
        }
    }
    if !matched {
        return Err(Error::Failed(format!("no file matches {pattern}. Check the pattern{}", relative_to(pattern))));
    }
    Ok(())
}

fn walk(root: &Path, entries: &mut Vec<Entry>) -> Result<()> {
    let failed = |error: walkdir::Error| Error::Failed(format!("cannot list {}: {error}", root.display()));
    let mut walk = WalkDir::new(root).follow_links(true).into_iter();
    while let Some(entry) = walk.next() {
        let entry = match entry {
            // An editor's lock file is a hidden link to nowhere.
            Err(error) if error.depth() > 0 && error.path().and_then(Path::file_name).is_some_and(is_hidden) => {
                continue;
            }
            entry => entry.map_err(failed)?,
        };
        if entry.depth() > 0 && is_hidden(entry.file_name()) {
            if entry.file_type().is_dir() {
                walk.skip_current_dir();
            }
        } else if entry.file_type().is_file() {
            let path = entry.path().to_str().ok_or_else(|| {
                Error::Failed(format!("the name of {} is not UTF-8. Rename the file", entry.path().display()))
            })?;
            entries.push(Entry { path: path.into(), size: Some(entry.metadata().map_err(failed)?.len()) });
        }
    }
    Ok(())
}

fn is_hidden(name: &std::ffi::OsStr) -> bool {
    matches!(name.as_encoded_bytes().first(), Some(b'.' | b'_'))
}

fn relative_to(path: &str) -> String {
    match std::env::current_dir() {
        Ok(folder) if Path::new(path).is_relative() => format!(", which is relative to {}", folder.display()),
        _ => String::new(),
    }
}

pub fn unreadable(path: &str, error: &io::Error) -> Error {
    Error::Failed(match error.kind() {
        ErrorKind::NotFound => format!("{path} does not exist. Check the path{}", relative_to(path)),
        _ => format!("cannot read {path}: {error}"),
    })
}

/// The bytes of a file from `offset` on.
pub fn read_from(path: &str, offset: u64) -> io::Result<Box<dyn Read + Send>> {
    let mut file = File::open(path)?;
    if offset > 0 {
        if file.metadata()?.len() < offset {
            return Err(shrunk());
        }
        file.seek(SeekFrom::Start(offset))?;
    }
    Ok(Box::new(file))
}

pub fn shrunk() -> io::Error {
    io::Error::other("it has become shorter since the job began to read it. Put the earlier file back")
}

/// Makes the folder if it is missing, and returns a path to it that holds from any working folder.
pub fn make_folder(path: &str) -> io::Result<PathBuf> {
    let folder = std::path::absolute(path)?;
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

/// A file that readers do not see until it is [published](publish). It is removed unless it is sealed.
pub struct Draft {
    file: File,
    folder: PathBuf,
    name: String,
    sealed: bool,
}

fn draft_path(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!(".{name}.inprogress"))
}

impl Draft {
    pub fn create(folder: &Path, name: &str) -> io::Result<Self> {
        let file = File::create_new(draft_path(folder, name))?;
        Ok(Self { file, folder: folder.into(), name: name.into(), sealed: false })
    }

    /// Makes the draft outlast a crash, and returns its name.
    pub fn seal(mut self) -> io::Result<String> {
        self.file.sync_all()?;
        File::open(&self.folder)?.sync_all()?;
        self.sealed = true;
        Ok(std::mem::take(&mut self.name))
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.sealed {
            let _ = discard(&self.folder, &self.name);
        }
    }
}

/// Gives a sealed draft its name, unless that has been done. `NotFound` means that it has vanished.
pub fn publish(folder: &Path, name: &str) -> io::Result<()> {
    let published = folder.join(name);
    match fs::rename(draft_path(folder, name), &published) {
        Err(error) if error.kind() == ErrorKind::NotFound && published.try_exists()? => {}
        renamed => renamed?,
    }
    File::open(folder)?.sync_all()
}

pub fn discard(folder: &Path, name: &str) -> io::Result<()> {
    match fs::remove_file(draft_path(folder, name)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}
