//! Small files, each written whole.

use serde::Serialize;
use serde::de::DeserializeOwned;
use tidemill_storage::Folder;

use super::epoch::Epoch;
use super::{DataDir, in_parallel, internal, with_retries};
use crate::Error;

/// A folder of JSON documents. With no folder it keeps nothing.
#[derive(Clone, Default)]
pub struct Documents {
    folder: Option<Folder>,
    epoch: Option<Epoch>,
}

impl Documents {
    pub fn new(data: Option<&DataDir>, name: &str) -> Self {
        let epoch = data.and_then(|data| data.epoch.clone());
        let home = epoch.as_ref().map(Epoch::folder).or_else(|| Some(data?.folder.clone()));
        Self { folder: home.map(|home| home.child(name)), epoch }
    }

    pub fn are_kept(&self) -> bool {
        self.folder.is_some()
    }

    pub fn put(&self, name: &str, document: &impl Serialize) -> Result<(), Error> {
        if !self.are_kept() {
            return Ok(());
        }
        self.write(&format!("{name}.json"), &serde_json::to_vec_pretty(document).map_err(internal)?)
    }

    pub fn delete(&self, name: &str) -> Result<(), Error> {
        self.remove(&format!("{name}.json"))
    }

    /// Once it has succeeded, every later JobManager finds the file.
    pub fn write(&self, file: &str, contents: &[u8]) -> Result<(), Error> {
        self.change(|folder| folder.write(file, contents.to_vec()))
    }

    pub fn remove(&self, file: &str) -> Result<(), Error> {
        self.change(|folder| folder.delete(file))
    }

    fn change(&self, change: impl Fn(&Folder) -> tidemill_storage::Result<()>) -> Result<(), Error> {
        let Some(folder) = &self.folder else { return Ok(()) };
        with_retries(|| change(folder).map_err(internal).and_then(|()| self.confirm()))
    }

    /// Succeeds only if every later leader will see what has been written so far, here or anywhere else.
    pub fn confirm(&self) -> Result<(), Error> {
        self.epoch.iter().try_for_each(Epoch::confirm)
    }

    /// The file's contents and its location.
    pub fn read(&self, file: &str) -> Result<Option<(Vec<u8>, String)>, Error> {
        let Some(folder) = &self.folder else { return Ok(None) };
        match folder.read(file) {
            Err(tidemill_storage::Error::NotFound(_)) => Ok(None),
            read => Ok(Some((read?.into(), folder.location_of(file)))),
        }
    }

    /// One that cannot be read is reported and left in place. Also returns whether there was none such.
    pub fn all<T: DeserializeOwned>(&self) -> Result<(Vec<T>, bool), Error> {
        let Some(folder) = &self.folder else { return Ok((Vec::new(), true)) };
        folder.delete_unfinished(|_| true);
        let names: Vec<_> = folder.list()?.files.into_iter().filter(|name| name.ends_with(".json")).collect();
        let (mut documents, mut are_whole) = (Vec::new(), true);
        for (name, json) in names.iter().zip(in_parallel(&names, |name| folder.read(name))?) {
            match serde_json::from_slice(&json) {
                Ok(document) => documents.push(document),
                Err(error) => {
                    let location = folder.location_of(name);
                    tracing::error!("{location} is damaged, and is left out: {error}. Mend or delete it");
                    are_whole = false;
                }
            }
        }
        Ok((documents, are_whole))
    }
}
