//! The files under one prefix of a store.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::runtime::Handle;

use crate::{Error, Result, Upload};

#[derive(Clone, Debug)]
pub struct Folder {
    pub(crate) store: Arc<dyn ObjectStore>,
    /// What comes before the path in a location. Empty for this machine's files.
    root: String,
    path: Path,
    pub(crate) runtime: Handle,
}

/// The names of what is directly in a folder.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listed {
    pub files: Vec<String>,
    pub folders: Vec<String>,
}

impl Folder {
    pub(crate) fn new(store: Arc<dyn ObjectStore>, root: String, path: Path, runtime: Handle) -> Self {
        Self { store, root, path, runtime }
    }

    /// An absolute path or a URL, from which [`crate::Storage::folder`] gives this folder again.
    pub fn location(&self) -> String {
        format!("{}/{}", self.root, self.path)
    }

    pub fn location_of(&self, name: &str) -> String {
        format!("{}/{}", self.root, self.path_of(name))
    }

    pub fn is_local(&self) -> bool {
        self.root.is_empty()
    }

    pub fn name(&self) -> &str {
        self.path.filename().unwrap_or_default()
    }

    /// `name` is one part of a path, so it cannot lead out of this folder.
    pub fn child(&self, name: &str) -> Self {
        Self { path: self.path_of(name), ..self.clone() }
    }

    pub fn parent(&self) -> Self {
        Self { path: self.path.parent().unwrap_or_default(), ..self.clone() }
    }

    pub fn read(&self, name: &str) -> Result<Bytes> {
        self.wait("read", name, async { self.store.get(&self.path_of(name)).await?.bytes().await })
    }

    pub fn read_range(&self, name: &str, range: Range<u64>) -> Result<Bytes> {
        self.wait("read", name, self.store.get_range(&self.path_of(name), range))
    }

    pub fn size(&self, name: &str) -> Result<u64> {
        Ok(self.wait("read", name, self.store.head(&self.path_of(name)))?.size)
    }

    /// The file appears whole or not at all, and is durable when this returns.
    pub fn write(&self, name: &str, contents: Vec<u8>) -> Result<()> {
        self.wait("write", name, self.store.put(&self.path_of(name), contents.into())).map(drop)
    }

    /// As [`Self::write`], for a file of any size.
    pub fn upload(&self, name: &str) -> Upload {
        Upload::new(self.clone(), name.into())
    }

    /// A file that is not there is no error.
    pub fn delete(&self, name: &str) -> Result<()> {
        match self.wait("delete", name, self.store.delete(&self.path_of(name))) {
            Err(Error::NotFound(_)) => Ok(()),
            other => other,
        }
    }

    /// A folder that is not there is empty.
    pub fn list(&self) -> Result<Listed> {
        let listing = self.runtime.block_on(self.store.list_with_delimiter(Some(&self.path)));
        let listing = listing.map_err(|error| Error::new("list", self.location(), error))?;
        let name = |path: &Path| path.filename().map(str::to_owned);
        Ok(Listed {
            files: listing.objects.iter().filter_map(|object| name(&object.location)).collect(),
            folders: listing.common_prefixes.iter().filter_map(name).collect(),
        })
    }

    /// Removes what a crash left of the unfinished writes of the files that are `dead`, which listing does not show.
    /// On S3 that is for a lifecycle rule to do.
    pub fn delete_unfinished(&self, dead: impl Fn(&str) -> bool) {
        let entries = self.is_local().then(|| std::fs::read_dir(self.location()).ok()).flatten();
        for entry in entries.into_iter().flatten().flatten() {
            let name = entry.file_name();
            if name.to_str().and_then(|name| name.rsplit_once('#')).is_some_and(|(name, _)| dead(name)) {
                // It is only litter, and the next sweep tries again.
                _ = std::fs::remove_file(entry.path());
            }
        }
    }

    /// Removes the folder itself if nothing is in it. On S3 an empty folder does not exist anyway.
    pub fn delete_if_empty(&self) {
        if self.is_local() {
            _ = std::fs::remove_dir(self.location());
        }
    }

    pub(crate) fn path_of(&self, name: &str) -> Path {
        self.path.clone().join(name)
    }

    pub(crate) fn wait<T>(
        &self,
        action: &'static str,
        name: &str,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T> {
        self.runtime.block_on(request).map_err(|error| Error::new(action, self.location_of(name), error))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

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
}
