//! What to run.

use std::path::Path;

use tidemill_config::Settings;

use crate::{Error, Result};

/// A WebAssembly component, as `tidemill build` makes it.
#[derive(Clone)]
pub struct Package {
    pub(crate) name: String,
    pub(crate) component: Vec<u8>,
}

impl Package {
    /// A job that has no name of its own takes `name`.
    pub fn new(name: impl Into<String>, component: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), component: component.into() }
    }

    /// Reads a `.wasm` file, and takes its name.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let unreadable = |error| Error::invalid(format!("cannot read {}: {error}", path.display()));
        Ok(Self::new(path.file_stem().unwrap_or_default().to_string_lossy(), std::fs::read(path).map_err(unreadable)?))
    }
}

/// A package, with its arguments and its configuration.
#[derive(Clone)]
#[must_use]
pub struct Run {
    pub(crate) package: Package,
    pub(crate) args: Option<Vec<String>>,
    pub(crate) settings: Settings,
    pub(crate) is_attached: bool,
}

impl Run {
    /// With no arguments, or in an upgrade with those of the running job.
    pub fn new(package: Package) -> Self {
        Self { package, args: None, settings: Settings::new(), is_attached: false }
    }

    /// Adds arguments for the package's `main`.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.get_or_insert_default().extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a configuration key that a job may set.
    pub fn set(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.insert(key.into(), value.into());
        self
    }

    /// Sets `parallelism.default`.
    pub fn parallelism(self, parallelism: u32) -> Self {
        self.set("parallelism.default", parallelism.to_string())
    }

    /// Starts from a savepoint, a checkpoint, or the latest checkpoint in a folder.
    pub fn resume_from(self, location: impl Into<String>) -> Self {
        self.set("execution.state-recovery.path", location)
    }

    /// Makes each job wait for the reader of its [`Job::log`](crate::Job::log), who then loses nothing. Ask for the
    /// first page within ten seconds.
    pub fn attached(self) -> Self {
        Self { is_attached: true, ..self }
    }
}
