//! The files under one prefix of a store.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;

use bytes::Bytes;
use object_store::path::Path;
use tidemill_grants::Denied;

use crate::bucket::Bucket;
use crate::{Disk, Error, Result, Upload, local};

/// The most that is read in one piece for a job with limited grants, whose files anybody may have made.
const MOST_READ_WHOLE: u64 = 256 << 20;

/// Each call is checked against the grants of the storage that it came from, since [`Self::parent`] may lead out.
#[derive(Clone, Debug)]
pub struct Folder {
    pub(crate) store: Store,
    path: Path,
}

#[derive(Clone, Debug)]
pub(crate) enum Store {
    Local(Disk),
    Bucket(Bucket),
}

/// The names of what is directly in a folder.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listed {
    pub files: Vec<String>,
    pub folders: Vec<String>,
}

impl Folder {
    pub(crate) fn new(store: Store, path: Path) -> Self {
        Self { store, path }
    }

    /// An absolute path or a URL, from which [`crate::Storage::folder`] gives this folder again.
    pub fn location(&self) -> String {
        self.locate(&self.path)
    }

    pub fn location_of(&self, name: &str) -> String {
        self.locate(&self.path_of(name))
    }

    fn locate(&self, path: &Path) -> String {
        match &self.store {
            Store::Local(_) => format!("/{path}"),
            Store::Bucket(bucket) => bucket.location(path),
        }
    }

    pub fn is_local(&self) -> bool {
        matches!(self.store, Store::Local(_))
    }

    pub fn name(&self) -> &str {
        self.path.filename().unwrap_or_default()
    }

    /// `name` is one part of a path, so it cannot lead out of this folder.
    pub fn child(&self, name: &str) -> Self {
        Self { path: self.path_of(name), store: self.store.clone() }
    }

    pub fn parent(&self) -> Self {
        Self { path: self.path.parent().unwrap_or_default(), store: self.store.clone() }
    }

    pub fn read(&self, name: &str) -> Result<Bytes> {
        let is_limited = match &self.store {
            Store::Local(disk) => disk.is_limited(),
            Store::Bucket(bucket) => bucket.grants.paths.is_some(),
        };
        let most = if is_limited { MOST_READ_WHOLE } else { u64::MAX };
        let read = match &self.store {
            Store::Local(disk) => local::read(disk, self.location_of(name).as_ref(), most),
            Store::Bucket(bucket) => bucket.read(&self.path_of(name), most),
        };
        let too_large = || io::Error::other(format!("it is larger than the limit of {} MiB", most >> 20));
        self.named("read", name, read.and_then(|whole| whole.ok_or_else(too_large)))
    }

    /// Gives less if the file ends within the range.
    pub fn read_range(&self, name: &str, range: Range<u64>) -> Result<Bytes> {
        let read = match &self.store {
            Store::Local(disk) => local::read_range(disk, self.location_of(name).as_ref(), range),
            Store::Bucket(bucket) => bucket.read_range(&self.path_of(name), range),
        };
        self.named("read", name, read)
    }

    pub fn size(&self, name: &str) -> Result<u64> {
        let size = match &self.store {
            Store::Local(disk) => local::open(disk, self.location_of(name).as_ref()).map(|(_, size)| size),
            Store::Bucket(bucket) => bucket.size(&self.path_of(name)),
        };
        self.named("read", name, size)
    }

    /// The file appears whole or not at all, and is durable when this returns.
    pub fn write(&self, name: &str, contents: Vec<u8>) -> Result<()> {
        let written = match &self.store {
            Store::Local(disk) => local::write(disk, self.location_of(name).as_ref(), &contents),
            Store::Bucket(bucket) => bucket.write(&self.path_of(name), contents),
        };
        self.named("write", name, written)
    }

    /// As [`Self::write`], for a file of any size.
    pub fn upload(&self, name: &str) -> Upload {
        Upload::new(self.clone(), name.into())
    }

    /// A file that is not there is no error.
    pub fn delete(&self, name: &str) -> Result<()> {
        let deleted = match &self.store {
            Store::Local(disk) => disk.remove_file(self.location_of(name).as_ref()),
            Store::Bucket(bucket) => bucket.delete(&self.path_of(name)),
        };
        match self.named("delete", name, deleted) {
            Err(Error::NotFound(_)) => Ok(()),
            other => other,
        }
    }

    /// A folder that is not there is empty.
    pub fn list(&self) -> Result<Listed> {
        let listed = match &self.store {
            Store::Local(disk) => local::list(disk, self.location().as_ref()),
            Store::Bucket(bucket) => bucket.list(&self.path),
        };
        listed.map_err(|error| failure("list", self.location(), error))
    }

    /// Of all the files in it, at any depth.
    pub fn total_size(&self) -> Result<u64> {
        let size = match &self.store {
            Store::Local(disk) => local::total_size(disk, self.location().as_ref()),
            Store::Bucket(bucket) => bucket.total_size(&self.path),
        };
        size.map_err(|error| failure("list", self.location(), error))
    }

    /// Removes what a crash left of the unfinished writes of the files that are `dead`, which listing does not show.
    /// On S3 that is for a lifecycle rule to do.
    pub fn delete_unfinished(&self, dead: impl Fn(&str) -> bool) {
        if let Store::Local(disk) = &self.store {
            local::delete_unfinished(disk, self.location().as_ref(), dead);
        }
    }

    /// Removes the folder itself if nothing is in it. On S3 an empty folder does not exist anyway.
    pub fn delete_if_empty(&self) {
        if let Store::Local(disk) = &self.store {
            _ = disk.remove_dir(self.location().as_ref());
        }
    }

    /// Opens a local folder, to lock it. Makes it if need be, so that it outlasts a power cut.
    pub fn open_durably(&self) -> io::Result<File> {
        let Store::Local(disk) = &self.store else { return Err(ErrorKind::Unsupported.into()) };
        disk.make_durably(self.location().as_ref())?;
        disk.open(self.location().as_ref())
    }

    pub(crate) fn path_of(&self, name: &str) -> Path {
        self.path.clone().join(name)
    }

    pub(crate) fn named<T>(&self, action: &'static str, name: &str, result: io::Result<T>) -> Result<T> {
        result.map_err(|error| failure(action, self.location_of(name), error))
    }
}

fn failure(action: &'static str, location: String, error: io::Error) -> Error {
    match error.downcast::<Denied>() {
        Ok(denied) => Error::Denied(denied),
        Err(error) if error.kind() == ErrorKind::NotFound => Error::NotFound(location),
        Err(error) => Error::failed(action, location, error),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use tidemill_grants::Grants;

    use crate::{Error, S3Options, Storage};

    #[test]
    fn an_upload_appears_whole_when_finished_and_never_otherwise() {
        let (runtime, root) = (tokio::runtime::Runtime::new().unwrap(), tempfile::tempdir().unwrap());
        let storage = Storage::new(S3Options::default(), runtime.handle().clone());
        let folder = storage.folder(&format!("file://{}/./a b/ü", root.path().display())).unwrap();
        assert_eq!(storage.folder(&folder.location()).unwrap().location(), folder.location());
        let contents: Vec<u8> = (0..3_000_000u32).map(|number| (number % 251) as u8).collect();

        let (mut dropped, mut finished) = (folder.upload("dropped"), folder.upload("finished"));
        dropped.write_all(&contents).unwrap();
        finished.write_all(&contents).unwrap();
        assert!(matches!(folder.size("finished"), Err(Error::NotFound(_))));
        drop(dropped);
        finished.finish().unwrap();

        assert_eq!(std::fs::read_dir(root.path().join("a b/ü")).unwrap().count(), 1);
        assert_eq!(folder.list().unwrap().files, ["finished"]);
        assert_eq!(folder.read("finished").unwrap(), contents);
        assert_eq!(folder.read_range("finished", 251..253).unwrap(), [0, 1][..]);
        assert!(storage.folder("hdfs://x/y").unwrap_err().to_string().contains("'hdfs' is not a known kind"));
    }

    #[test]
    fn a_folder_reaches_only_what_is_granted_even_after_a_swap() {
        let (runtime, root) = (tokio::runtime::Runtime::new().unwrap(), tempfile::tempdir().unwrap());
        let at = |name: &str| root.path().join(name).to_str().unwrap().to_owned();
        let grants = Grants { paths: Some(vec![at("granted")]), ..Grants::all() };
        let storage = Storage::new(S3Options::default(), runtime.handle().clone()).restricted(grants.into());
        std::fs::create_dir(at("other")).unwrap();
        std::fs::write(at("other/file"), "theirs").unwrap();

        let folder = storage.folder(&at("granted/a/b")).unwrap();
        folder.write("file", b"mine".into()).unwrap();
        assert_eq!(folder.read("file").unwrap(), "mine");
        assert_eq!(folder.parent().parent().total_size().unwrap(), 4);
        assert!(std::process::Command::new("mkfifo").arg(at("granted/a/b/pipe")).status().unwrap().success());
        assert!(folder.read("pipe").unwrap_err().to_string().contains("not a regular file"));

        std::fs::remove_dir_all(at("granted/a/b")).unwrap();
        std::os::unix::fs::symlink("../../other", at("granted/a/b")).unwrap();
        for folder in [folder.clone(), folder.parent().parent().parent().child("other")] {
            let tries = [
                folder.read("file").map(drop),
                folder.read_range("file", 0..1).map(drop),
                folder.size("file").map(drop),
                folder.list().map(drop),
                folder.write("file", Vec::new()),
                folder.child("new").write("file", Vec::new()),
                folder.delete("file"),
            ];
            assert!(tries.iter().all(|it| matches!(it, Err(Error::Denied(_)))), "{tries:?}");
            assert!(folder.open_durably().is_err());
        }
        assert!(matches!(storage.folder(&at("granted/../other")), Err(Error::Denied(_))));
        assert_eq!(std::fs::read_to_string(at("other/file")).unwrap(), "theirs");
        assert_eq!(std::fs::read_dir(at("other")).unwrap().count(), 1);
    }
}
