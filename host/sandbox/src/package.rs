//! Packages: components that are compiled, linked and ready to be instantiated.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tidemill_budget::cpu::Scheduler;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use wasmtime::component::{Component, Linker};
use wasmtime::{Engine, EngineWeak};

use crate::bindings::JobPre;
use crate::compile::{CodeCache, Compiler};
use crate::guest::HostState;
use crate::{Error, engine, files, main_function, profile, structures};

/// How often a running guest looks for an interrupt, and the length of a round on the CPU.
const EPOCH: Duration = Duration::from_millis(20);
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

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// How long a guest may compute or sleep without progress.
    pub call_timeout: Duration,
    pub compile_timeout: Duration,
}

/// One for each process. Clones share it.
#[derive(Clone)]
pub struct Sandbox(pub(crate) Arc<Shared>);

/// wasmtime, set up for jobs.
struct Machine {
    linker: Linker<HostState>,
    cache: CodeCache,
}

pub(crate) struct Shared {
    /// Until the first package comes, a process needs neither its megabytes nor its clock.
    machine: Mutex<Option<Arc<Machine>>>,
    cache_folder: PathBuf,
    compiler: Compiler,
    pub(crate) runtime: Handle,
    pub(crate) limits: Limits,
    pub(crate) scheduler: Arc<Scheduler>,
    /// How many there have been.
    pub(crate) epochs: Arc<AtomicU64>,
    pub(crate) mains: Semaphore,
    loaded: Mutex<HashMap<PackageId, Weak<Linked>>>,
}

/// Its code is unloaded when the last clone is dropped.
#[derive(Clone)]
pub struct Package(pub(crate) Arc<Linked>);

pub(crate) struct Linked {
    id: PackageId,
    pub(crate) files: Arc<[u8]>,
    pub(crate) job: JobPre<HostState>,
    /// What each instance takes beside its memories, tables and stack.
    pub(crate) structures: usize,
    pub(crate) sandbox: Sandbox,
}

impl Sandbox {
    /// `runtime` keeps time for the guests, so it needs a thread of its own with timers enabled.
    pub fn new(cache_folder: PathBuf, compiler: Compiler, limits: Limits, runtime: Handle) -> Self {
        let (scheduler, mains) = (Arc::new(Scheduler::new(engine::cores())), Semaphore::new(main_function::AT_ONCE));
        let (machine, epochs, loaded) = Default::default();
        Self(Arc::new(Shared { machine, cache_folder, compiler, runtime, limits, scheduler, epochs, mains, loaded }))
    }

    fn machine(&self) -> Result<Arc<Machine>, Error> {
        let Shared { machine, cache_folder, compiler, limits, scheduler, epochs, .. } = &*self.0;
        let mut machine = machine.lock();
        if let Some(machine) = &*machine {
            return Ok(machine.clone());
        }
        let engine = engine::new()?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)
            .and_then(|()| crate::imports::link(&mut linker))
            .map_err(|error| Error::Package(format!("cannot set up the sandbox: {error:#}")))?;
        let (weak, rounds, count) = (engine.weak(), scheduler.clone(), epochs.clone());
        let clock = thread::Builder::new().name("epochs".into()).spawn(move || keep_time(&weak, &rounds, &count));
        clock.map_err(|error| Error::Package(format!("cannot start the sandbox's clock: {error}")))?;
        let cache =
            CodeCache::new(cache_folder.clone(), compiler.clone(), &engine, limits.compile_timeout, scheduler.clone());
        Ok(machine.insert(Arc::new(Machine { linker, cache })).clone())
    }

    /// Its rounds keep step with the guests' epochs.
    pub fn scheduler(&self) -> &Arc<Scheduler> {
        &self.0.scheduler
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
        let machine = self.machine()?;
        let damaged =
            |error| Error::Package(format!("the component is damaged: {error}. Build it again with `tidemill build`"));
        let (code, files) = files::split_off(component).map_err(damaged)?;
        profile::check_names(code)?;
        let compiled = machine.compiled(code, on_compile)?;
        check_contract(machine.linker.engine(), &compiled)?;
        let job = machine.linker.instantiate_pre(&compiled).and_then(JobPre::new).map_err(|error| {
            Error::Package(format!("the job needs something that the sandbox does not provide: {error:#}"))
        })?;
        let structures = structures::bytes_an_instance(code).map_err(damaged)?;
        let linked = Arc::new(Linked { id, files: files.into(), job, structures, sandbox: self.clone() });
        let mut loaded = self.0.loaded.lock();
        loaded.retain(|_, package| package.strong_count() > 0);
        loaded.insert(id, Arc::downgrade(&linked));
        Ok(Package(linked))
    }

    /// The package, if something in this process still holds it.
    pub fn loaded(&self, id: PackageId) -> Option<Package> {
        self.0.loaded.lock().get(&id)?.upgrade().map(Package)
    }
}

impl Machine {
    #[expect(unsafe_code)]
    fn compiled(&self, component: &[u8], on_compile: &dyn Fn()) -> Result<Component, Error> {
        let path = self.cache.code(component, on_compile)?;
        // SAFETY: the cache holds only what our own compiler wrote, never code that a client sent, and its files are
        // renamed into place whole and not changed afterwards.
        unsafe { Component::deserialize_file(self.linker.engine(), &path) }.map_err(|error| {
            Error::Package(format!("cannot load the compiled job: {error:#}. Delete {} and try again", path.display()))
        })
    }
}

/// On a thread of its own, so that nothing else can delay an interrupt.
fn keep_time(engine: &EngineWeak, scheduler: &Scheduler, epochs: &AtomicU64) {
    let mut began = Instant::now();
    while let Some(engine) = engine.upgrade() {
        thread::sleep(EPOCH);
        let now = Instant::now();
        // In this order, so that a guest which looks up at the new epoch finds that its turn is over.
        scheduler.next_round(now - std::mem::replace(&mut began, now));
        epochs.fetch_add(1, Relaxed);
        engine.increment_epoch();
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
}
