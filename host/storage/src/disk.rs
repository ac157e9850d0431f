//! This machine's files, as far as a job's grants reach.
//!
//! Each call resolves its path afresh beneath the granted folder, through cap-std. So there is no moment between a
//! check and a use in which a folder could be swapped for a link.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;
use tidemill_grants::{Denied, Grants};

use crate::Fence;

/// What was not granted gives an error that holds a [`Denied`].
#[derive(Clone, Debug)]
pub struct Disk {
    grants: Arc<Grants>,
    fence: Fence,
}

#[derive(Clone, Copy, Debug)]
pub struct Facts {
    pub kind: FileKind,
    pub size: u64,
    pub modified: Option<SystemTime>,
    /// The same by whichever path the file is reached.
    pub identity: (u64, u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    File,
    Folder,
    /// A pipe, a device, or a link that was not followed.
    Other,
}

impl Disk {
    pub(crate) fn new(grants: Arc<Grants>, fence: Fence) -> Self {
        Self { grants, fence }
    }

    pub(crate) fn is_limited(&self) -> bool {
        self.grants.paths.is_some()
    }

    /// Refuses a pipe or a device, unless all is granted.
    pub fn check_pipe(&self, path: &Path) -> io::Result<()> {
        self.grants.check_pipe(&path.to_string_lossy()).map_err(denial)
    }

    /// Opens a file or a folder for reading.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        self.reach(path, File::open, |root, rest| {
            // Otherwise, opening a pipe would wait for its writer.
            let flags = (OFlags::NONBLOCK | OFlags::NOCTTY).bits() as i32;
            let file = root.open_with(rest, OpenOptions::new().read(true).custom_flags(flags))?;
            if Facts::from(file.metadata()?).kind == FileKind::Other {
                self.check_pipe(path)?;
            }
            Ok(file.into_std())
        })
    }

    pub fn create_new(&self, path: &Path) -> io::Result<File> {
        self.reach(path, File::create_new, |root, rest| {
            Ok(root.open_with(rest, OpenOptions::new().write(true).create_new(true))?.into_std())
        })
    }

    /// Follows links.
    pub fn facts(&self, path: &Path) -> io::Result<Facts> {
        let anywhere = |path| fs::metadata(path).map(Metadata::from_just_metadata);
        self.reach(path, anywhere, |root, rest| root.metadata(rest)).map(Facts::from)
    }

    /// Of a link, gives those of the link itself.
    pub fn own_facts(&self, path: &Path) -> io::Result<Facts> {
        let anywhere = |path| fs::symlink_metadata(path).map(Metadata::from_just_metadata);
        self.reach(path, anywhere, |root, rest| root.symlink_metadata(rest)).map(Facts::from)
    }

    pub fn is_folder(&self, path: &Path) -> bool {
        self.facts(path).is_ok_and(|facts| facts.kind == FileKind::Folder)
    }

    /// The paths of what is directly in a folder, in no order.
    pub fn children(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        self.reach(
            folder,
            |folder| fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect(),
            |root, rest| root.read_dir(rest)?.map(|entry| Ok(folder.join(entry?.file_name()))).collect(),
        )
    }

    pub fn create_dir_all(&self, folder: &Path) -> io::Result<()> {
        self.make_root(folder)?;
        self.reach(folder, fs::create_dir_all, |root, rest| match root.metadata(rest) {
            Ok(there) if there.is_dir() => Ok(()),
            Err(error) if is_escape(&error) => Err(error),
            _ => root.create_dir_all(rest),
        })
    }

    /// Makes the folder if need be, so that it outlasts a power cut.
    pub(crate) fn make_durably(&self, folder: &Path) -> io::Result<()> {
        self.make_root(folder)?;
        let is_missing = |it: &&Path| self.facts(it).is_err_and(|error| error.kind() == ErrorKind::NotFound);
        let missing = folder.ancestors().take_while(is_missing).count();
        self.create_dir_all(folder)?;
        folder.ancestors().skip(1).take(missing).try_for_each(|holder| self.sync(holder))
    }

    /// A folder may be granted before it exists.
    fn make_root(&self, path: &Path) -> io::Result<()> {
        match self.grants.root_of(path).map_err(denial)? {
            Some(root) if !root.exists() => Self::new(Arc::new(Grants::all()), self.fence.clone()).make_durably(root),
            _ => Ok(()),
        }
    }

    /// Makes the names in a folder durable.
    pub fn sync(&self, folder: &Path) -> io::Result<()> {
        self.open(folder)?.sync_all()
    }

    pub fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.reach(
            from,
            |from| fs::rename(from, to),
            |root, rest| {
                // Both ends are under the same grants, so neither is reached without a root.
                self.reach(to, |_| Err(ErrorKind::Unsupported.into()), |to_root, to| root.rename(rest, to_root, to))
            },
        )
    }

    pub fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.reach(path, fs::remove_file, |root, rest| root.remove_file(rest))
    }

    pub(crate) fn remove_dir(&self, folder: &Path) -> io::Result<()> {
        self.reach(folder, fs::remove_dir, |root, rest| root.remove_dir(rest))
    }

    /// Calls `anywhere` if all is granted, and otherwise `beneath` with the granted folder and the rest of the path.
    fn reach<'a, T>(
        &self,
        path: &'a Path,
        anywhere: impl FnOnce(&'a Path) -> io::Result<T>,
        beneath: impl FnOnce(&Dir, &Path) -> io::Result<T>,
    ) -> io::Result<T> {
        self.fence.check()?;
        let Some(root) = self.grants.root_of(path).map_err(denial)? else { return anywhere(path) };
        let rest = path.strip_prefix(root).map_err(io::Error::other)?;
        let rest = if rest.as_os_str().is_empty() { Path::new(".") } else { rest };
        beneath(&Dir::open_ambient_dir(root, cap_std::ambient_authority())?, rest).map_err(|error| {
            if !is_escape(&error) {
                return error;
            }
            denial(Denied(format!(
                "{} goes through a link that is absolute, or leads out of the granted folder {}. \
                 Name the link's target, and have that granted",
                path.display(),
                root.display()
            )))
        })
    }
}

fn denial(denied: Denied) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, denied)
}

/// cap-std's own refusal, which unlike the system's has no number.
fn is_escape(error: &io::Error) -> bool {
    error.kind() == ErrorKind::PermissionDenied && error.get_ref().is_some_and(|inner| !inner.is::<Denied>())
}

impl From<Metadata> for Facts {
    fn from(metadata: Metadata) -> Self {
        let kind = match (metadata.is_file(), metadata.is_dir()) {
            (true, _) => FileKind::File,
            (_, true) => FileKind::Folder,
            _ => FileKind::Other,
        };
        let modified = metadata.modified().ok().map(|time| time.into_std());
        Self { kind, size: metadata.len(), modified, identity: (metadata.dev(), metadata.ino()) }
    }
}
