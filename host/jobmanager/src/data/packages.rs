//! The packages that clients have uploaded. A file stays for as long as an upload or a job needs it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tidemill_sandbox::{Package, PackageId, Sandbox};
use tidemill_storage::{Folder, Storage};

use super::{DataDir, Documents, internal};
use crate::{Error, now_millis};

const EXTENSION: &str = ".wasm";

/// This is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Upload {
    /// Safe as a part of a path or a URL.
    pub id: String,
    /// The file's name, as the client gave it.
    pub name: String,
    pub tenant: Option<String>,
    /// The hash of its bytes, in hex.
    pub package: String,
    pub bytes: u64,
    /// In milliseconds since 1970.
    pub uploaded: i64,
}

/// A package that is ready to be planned and run.
#[derive(Clone)]
pub struct Code {
    pub(crate) package: Package,
    /// The name of a job that has none.
    pub(crate) name: String,
    pub(crate) hold: Hold,
}

/// Keeps a package where TaskManagers will find it.
pub type Hold = Arc<dyn Send + Sync>;

impl Code {
    /// For a JobManager whose TaskManager shares its sandbox, and finds the package there.
    pub fn loaded(package: Package, name: String) -> Self {
        Self { hold: Arc::new(package.clone()), package, name }
    }
}

pub struct Packages {
    sandbox: Sandbox,
    storage: Storage,
    documents: Documents,
    /// Held while files are written or removed.
    files: Mutex<Files>,
    holds: Mutex<HashMap<String, Weak<()>>>,
    uploads: Mutex<BTreeMap<String, (Upload, Hold)>>,
}

struct Files {
    /// Without a data folder, a temporary one is made for the first upload.
    folder: Option<Folder>,
    temporary: Option<TempDir>,
    scratch: std::path::PathBuf,
    /// What ends the names of the files that this JobManager writes. A leader has its epoch there, so that an earlier
    /// one, which was about to delete a package that nothing needed, cannot hit the same package's next upload.
    suffix: String,
    /// By package, the name of its latest file.
    names: HashMap<String, String>,
    /// False while something may need a file without holding it.
    may_collect: bool,
}

impl Packages {
    pub(crate) fn open(data: Option<&DataDir>, options: &crate::Options) -> Result<Self, Error> {
        let scratch = options.config.scratch.first().cloned().unwrap_or_else(std::env::temp_dir);
        let folder = data.map(|data| data.folder.child("packages"));
        let epoch = data.and_then(|data| data.epoch.as_ref()).map(|epoch| format!(".{}", epoch.number()));
        let suffix = epoch.unwrap_or_default() + EXTENSION;
        let mut found = folder.as_ref().map(Folder::list).transpose()?.unwrap_or_default().files;
        found.sort_by_key(|name| (name.len(), name.clone()));
        let names = found.into_iter().filter_map(|name| Some((package_of(&name)?.to_owned(), name))).collect();
        let packages = Self {
            sandbox: options.sandbox.clone(),
            storage: options.storage.clone(),
            documents: Documents::new(data, "uploads"),
            files: Mutex::new(Files { folder, temporary: None, scratch, suffix, names, may_collect: false }),
            holds: Mutex::default(),
            uploads: Mutex::default(),
        };
        let (uploads, _) = packages.documents.all::<Upload>()?;
        let held = uploads.into_iter().map(|it| (it.id.clone(), (it.clone(), packages.hold(&it.package))));
        *packages.uploads.lock() = held.collect();
        Ok(packages)
    }

    /// Checks and compiles the package first. Blocks.
    pub fn upload(&self, name: &str, component: Vec<u8>, tenant: Option<String>) -> Result<Upload, Error> {
        let package = self.sandbox.load(&component, &|| {})?.id().to_string();
        let plain =
            name.chars().take(64).map(|it| if it.is_ascii_alphanumeric() || "._-".contains(it) { it } else { '_' });
        let id = format!("{:032x}_{}", fastrand::u128(..), plain.collect::<String>());
        let (hold, bytes) = (self.hold(&package), component.len() as u64);
        let upload = Upload { id, name: name.into(), tenant, package, bytes, uploaded: now_millis() };

        let mut files = self.files.lock();
        let (folder, file) = (files.folder(&self.storage)?, format!("{}{}", upload.package, files.suffix));
        if folder.size(&file).ok() != Some(bytes) {
            folder.write(&file, component).map_err(internal)?;
        }
        files.names.insert(upload.package.clone(), file);
        drop(files);
        self.documents.put(&upload.id, &upload)?;
        self.uploads.lock().insert(upload.id.clone(), (upload.clone(), hold));
        Ok(upload)
    }

    pub fn list(&self) -> Vec<Upload> {
        self.uploads.lock().values().map(|(upload, _)| upload.clone()).collect()
    }

    pub fn get(&self, id: &str) -> Option<Upload> {
        self.uploads.lock().get(id).map(|(upload, _)| upload.clone())
    }

    /// Jobs that run it are not disturbed. Blocks.
    pub fn delete(&self, upload: &Upload) -> Result<(), Error> {
        self.documents.delete(&upload.id)?;
        self.uploads.lock().remove(&upload.id);
        self.collect();
        Ok(())
    }

    /// Blocks.
    pub fn code(&self, upload: &Upload) -> Result<Code, Error> {
        let hold = self.hold(&upload.package);
        let package = self.sandbox.load(&self.read(&upload.package)?, &|| {})?;
        Ok(Code { package, name: upload.name.strip_suffix(EXTENSION).unwrap_or(&upload.name).into(), hold })
    }

    /// `package` is the hash of its bytes, in hex. Blocks.
    pub(crate) fn read(&self, package: &str) -> Result<Vec<u8>, Error> {
        let mut files = self.files.lock();
        let (folder, name) = (files.folder(&self.storage)?, files.name(package));
        drop(files);
        Ok(folder.read(&name).map_err(internal)?.into())
    }

    /// Blocks.
    pub(crate) fn size(&self, package: &str) -> Option<u64> {
        let files = self.files.lock();
        files.folder.as_ref()?.size(&files.name(package)).ok()
    }

    pub(crate) fn hold(&self, package: &str) -> Hold {
        let mut holds = self.holds.lock();
        let hold = holds.get(package).and_then(Weak::upgrade).unwrap_or_default();
        holds.insert(package.into(), Arc::downgrade(&hold));
        hold
    }

    /// For when every job has been found, and holds its package.
    pub(crate) fn begin_collecting(&self) {
        self.files.lock().may_collect = true;
        self.collect();
    }

    /// Removes the files that nothing holds. Blocks.
    pub(crate) fn collect(&self) {
        let mut files = self.files.lock();
        self.holds.lock().retain(|_, hold| hold.strong_count() > 0);
        let Some(folder) = files.folder.clone().filter(|_| files.may_collect) else { return };
        files.names.retain(|package, _| self.holds.lock().contains_key(package));
        folder.delete_unfinished(|_| true);
        let is_litter =
            |name: &&String| package_of(name).is_some_and(|package| !self.holds.lock().contains_key(package));
        let removed =
            folder.list().and_then(|it| it.files.iter().filter(is_litter).try_for_each(|name| folder.delete(name)));
        removed.unwrap_or_else(|error| tracing::warn!("could not remove a package that is no longer needed: {error}"));
    }

    pub(crate) fn close(&self) {
        self.files.lock().temporary = None;
    }
}

impl Files {
    fn name(&self, package: &str) -> String {
        self.names.get(package).cloned().unwrap_or_else(|| format!("{package}{}", self.suffix))
    }

    fn folder(&mut self, storage: &Storage) -> Result<Folder, Error> {
        if let Some(folder) = &self.folder {
            return Ok(folder.clone());
        }
        std::fs::create_dir_all(&self.scratch).map_err(internal)?;
        let temporary = TempDir::with_prefix_in("tidemill-packages-", &self.scratch).map_err(internal)?;
        let folder = storage.folder(&self.temporary.insert(temporary).path().to_string_lossy())?;
        Ok(self.folder.insert(folder).clone())
    }
}

fn package_of(file: &str) -> Option<&str> {
    file.strip_suffix(EXTENSION)?.split('.').next().filter(|package| hash(package).is_some())
}

pub fn hash(hex: &str) -> Option<PackageId> {
    blake3::Hash::from_hex(hex).ok().map(|hash| PackageId(hash.into()))
}
