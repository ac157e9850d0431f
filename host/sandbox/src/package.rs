//! Packages: components that are compiled, linked and ready to be instantiated.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tidemill_budget::Budget;
use tokio::runtime::Handle;
use wasmtime::Engine;
use wasmtime::component::{Component, HasSelf, Linker};

use crate::bindings::{Job, JobPre};
use crate::compile::{self, CodeCache, Compiler};
use crate::guest::HostState;
use crate::{Console, Error, Guest, Interrupt, Planned, files};

/// How often a running guest looks for an interrupt.
const EPOCH: Duration = Duration::from_millis(20);
const MAIN_TIME: Duration = Duration::from_secs(30);
const MAIN_MEMORY: usize = 256 << 20;
const COMPONENT_MAGIC: &[u8] = b"\0asm\x0d\0\x01\0";
const CONTRACT: &str = "tidemill:job/guest@";
const CONTRACT_VERSION: &str = "1.0.0";

/// The hash of a package's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PackageId(pub [u8; 32]);

impl PackageId {
    pub fn of(component: &[u8]) -> Self {
        Self(blake3::hash(component).into())
    }
}

impl fmt::Display for PackageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        blake3::Hash::from(self.0).fmt(f)
    }
}

/// One for each process. Clones share it.
#[derive(Clone)]
pub struct Sandbox(Arc<Shared>);

struct Shared {
    linker: Linker<HostState>,
    cache: CodeCache,
    runtime: Handle,
    loaded: Mutex<HashMap<PackageId, Weak<Linked>>>,
}

/// Its code is unloaded when the last clone is dropped.
#[derive(Clone)]
pub struct Package(pub(crate) Arc<Linked>);

pub(crate) struct Linked {
    id: PackageId,
    pub(crate) files: Arc<[u8]>,
    pub(crate) job: JobPre<HostState>,
    pub(crate) runtime: Handle,
}

impl Sandbox {
    /// `runtime` keeps time for the guests, so it needs a thread of its own with timers enabled.
    pub fn new(cache_folder: PathBuf, compiler: Compiler, runtime: Handle) -> Result<Self, Error> {
        let engine = compile::engine()?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)
            .and_then(|()| Job::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state))
            .map_err(|error| Error::Package(format!("cannot set up the sandbox: {error:#}")))?;
        let weak = engine.weak();
        runtime.spawn(async move {
            while weak.upgrade().map(|engine| engine.increment_epoch()).is_some() {
                tokio::time::sleep(EPOCH).await;
            }
        });
        let cache = CodeCache::new(cache_folder, compiler, &engine);
        Ok(Self(Arc::new(Shared { linker, cache, runtime, loaded: Mutex::default() })))
    }

    /// Blocks. Calls `on_compile` first if the code is not in the cache, since compiling takes seconds.
    pub fn load(&self, component: &[u8], on_compile: &dyn Fn()) -> Result<Package, Error> {
        if !component.starts_with(COMPONENT_MAGIC) {
            let what = if component.starts_with(b"\0asm") { "a core WebAssembly module" } else { "not WebAssembly" };
            return Err(Error::Package(format!(
                "the file is {what}, and a job is a WebAssembly component. Build one with `tidemill build`"
            )));
        }
        let id = PackageId::of(component);
        if let Some(package) = self.loaded(id) {
            return Ok(package);
        }
        let engine = self.0.linker.engine();
        let (code, files) = files::split_off(component).map_err(|error| {
            Error::Package(format!("the component is damaged: {error}. Build it again with `tidemill build`"))
        })?;
        let compiled = self.compiled(code, on_compile)?;
        check_contract(engine, &compiled)?;
        let job = self.0.linker.instantiate_pre(&compiled).and_then(JobPre::new).map_err(|error| {
            Error::Package(format!("the job needs something that the sandbox does not provide: {error:#}"))
        })?;
        let linked = Arc::new(Linked { id, files: files.into(), job, runtime: self.0.runtime.clone() });
        let mut loaded = self.0.loaded.lock();
        loaded.retain(|_, package| package.strong_count() > 0);
        loaded.insert(id, Arc::downgrade(&linked));
        Ok(Package(linked))
    }

    /// The package, if something in this process still holds it.
    pub fn loaded(&self, id: PackageId) -> Option<Package> {
        self.0.loaded.lock().get(&id)?.upgrade().map(Package)
    }

    #[expect(unsafe_code)]
    fn compiled(&self, component: &[u8], on_compile: &dyn Fn()) -> Result<Component, Error> {
        let path = self.0.cache.code(component, on_compile)?;
        // SAFETY: the cache holds only what our own compiler wrote, never code that a client sent, and its files are
        // renamed into place whole and not changed afterwards.
        unsafe { Component::deserialize_file(self.0.linker.engine(), &path) }.map_err(|error| {
            Error::Package(format!("cannot load the compiled job: {error:#}. Delete {} and try again", path.display()))
        })
    }
}

fn check_contract(engine: &Engine, component: &Component) -> Result<(), Error> {
    let signature = component.component_type();
    match signature.exports(engine).find_map(|(name, _)| name.strip_prefix(CONTRACT)) {
        Some(version) if version.split('.').next() == CONTRACT_VERSION.split('.').next() => Ok(()),
        Some(version) => Err(Error::Package(format!(
            "the job was built for version {version} of the job interface, and this Tidemill has {CONTRACT_VERSION}. \
             Build it again with this Tidemill"
        ))),
        None => Err(Error::Package(
            "the component is not a Tidemill job: it does not export tidemill:job/guest. Start one with `tidemill new`"
                .into(),
        )),
    }
}

impl Package {
    pub fn id(&self) -> PackageId {
        self.0.id
    }

    /// Runs the job's `main` in an instance of its own, within limits on time and memory. Blocks.
    pub fn plan(&self, args: &[String], console: Console) -> Result<Planned, Error> {
        let interrupt = Interrupt::default();
        let deadline = self.0.runtime.spawn({
            let interrupt = interrupt.clone();
            async move {
                tokio::time::sleep(MAIN_TIME).await;
                interrupt.raise();
            }
        });
        let memory = Budget::new(MAIN_MEMORY).account("the job's main");
        let planned = Guest::new(self, &memory, console, interrupt).and_then(|mut guest| guest.plan(args));
        deadline.abort();
        planned.map_err(|error| match error {
            Error::Interrupted => Error::MainTooSlow(MAIN_TIME),
            Error::OverBudget { operator, .. } => {
                let mib = MAIN_MEMORY >> 20;
                let message = format!("the job's main needs over {mib} MiB. Read large data through a source instead");
                Error::Failed { operator, message }
            }
            other => other,
        })
    }
}
