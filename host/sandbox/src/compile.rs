//! Turns a component into machine code in a capped child process, once, and keeps the result on disk.

use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::channel;
use std::thread;
use std::time::{Duration, SystemTime};

use rustix::process::{Pid, Resource, Rlimit, getpriority_process, getrlimit, setpriority_process, setrlimit};
use tidemill_budget::cpu::Scheduler;
use tokio::sync::Semaphore;
use wasmtime::Engine;

use crate::verdict::shortened;
use crate::{Error, engine};

const CPU_SECONDS: u64 = 600;
const MEMORY_BYTES: u64 = 4 << 30;
const CODE_BYTES: usize = 512 << 20;
const AT_ONCE: usize = 2;
/// Added to the compiler's nice value while jobs run. Beside a busy task it then gets a quarter of a core.
const YIELDING: i32 = 5;
/// The code used longest ago is removed when the cache holds more.
const CACHE_BYTES: u64 = 4 << 30;
const CODE_EXTENSION: &str = "cwasm";

/// A command that calls [`compile_in_this_process`].
#[derive(Clone, Debug)]
pub struct Compiler {
    pub program: PathBuf,
    pub args: Vec<OsString>,
}

/// The child's side: reads a component from standard input and writes its code to standard output.
pub fn compile_in_this_process() -> anyhow::Result<()> {
    for (resource, cap) in [(Resource::Cpu, CPU_SECONDS), (Resource::Data, MEMORY_BYTES)] {
        let cap = Some(getrlimit(resource).current.map_or(cap, |current| current.min(cap)));
        setrlimit(resource, Rlimit { current: cap, maximum: cap })?;
    }
    let mut component = Vec::new();
    io::stdin().read_to_end(&mut component)?;
    let code = engine::new()?.precompile_component(&component).map_err(|error| anyhow::anyhow!("{error:#}"))?;
    anyhow::ensure!(code.len() <= CODE_BYTES, "its machine code is over {} MiB", CODE_BYTES >> 20);
    let mut output = io::stdout().lock();
    output.write_all(&code)?;
    Ok(output.flush()?)
}

pub(crate) struct CodeCache {
    folder: PathBuf,
    compiler: Compiler,
    /// Stands for the wasmtime version, its settings and the CPU.
    engine_id: u64,
    timeout: Duration,
    places: Semaphore,
    scheduler: Arc<Scheduler>,
}

impl CodeCache {
    pub(crate) fn new(
        folder: PathBuf,
        compiler: Compiler,
        engine: &Engine,
        timeout: Duration,
        scheduler: Arc<Scheduler>,
    ) -> Self {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Self { folder, compiler, engine_id: hasher.finish(), timeout, places: Semaphore::new(AT_ONCE), scheduler }
    }

    /// The file that holds the component's code. Calls `on_miss` if that will take a while.
    pub(crate) fn code(&self, component: &[u8], on_miss: &dyn Fn()) -> Result<PathBuf, Error> {
        let id = blake3::hash(component);
        let path = self.folder.join(format!("{id}-{:016x}.{CODE_EXTENSION}", self.engine_id));
        if let Ok(file) = File::open(&path) {
            // The time only orders removal, and a cache that is read-only is still of use.
            _ = file.set_modified(SystemTime::now());
            return Ok(path);
        }
        on_miss();
        let refusal = self.fill(&path, component).map_err(|error| {
            let folder = self.folder.display();
            Error::Package(format!("cannot compile into {folder}: {error}. Set TIDEMILL_CACHE_DIR to another folder"))
        })?;
        refusal.map_or(Ok(path), |reason| Err(Error::Package(format!("the job could not be compiled: {reason}"))))
    }

    /// Returns the compiler's complaint, if it had one.
    fn fill(&self, path: &Path, component: &[u8]) -> io::Result<Option<String>> {
        fs::create_dir_all(&self.folder)?;
        let lock_path = path.with_extension("lock");
        let lock = File::create(&lock_path)?;
        lock.lock()?;
        let refusal = if path.exists() { Ok(None) } else { self.compile(path, component) };
        // Whoever still waits for the lock finds the code, or compiles the same bytes.
        _ = fs::remove_file(lock_path);
        self.prune()?;
        refusal
    }

    fn compile(&self, path: &Path, component: &[u8]) -> io::Result<Option<String>> {
        let _place = futures::executor::block_on(self.places.acquire());
        let code = tempfile::NamedTempFile::new_in(&self.folder)?;
        let mut child = Command::new(&self.compiler.program)
            .args(&self.compiler.args)
            .env("RUST_BACKTRACE", "0")
            .stdin(Stdio::piped())
            .stdout(code.reopen()?)
            .stderr(Stdio::piped())
            .spawn()?;
        if self.scheduler.is_in_use() {
            // Its threads inherit this, since it starts them only once it has its input. Failure costs only fairness.
            let child = Some(Pid::from_child(&child));
            _ = getpriority_process(child).and_then(|nice| setpriority_process(child, nice + YIELDING));
        }
        let (input, errors, (done, has_ended)) = (child.stdin.take(), child.stderr.take(), channel());
        let complaint = thread::scope(|scope| {
            let converse = move || {
                // If the child has died, its status says why.
                _ = input.map(|mut input| input.write_all(component));
                _ = done.send(errors.and_then(|errors| io::read_to_string(errors).ok()).unwrap_or_default());
            };
            let started = thread::Builder::new().name("compile".into()).spawn_scoped(scope, converse);
            let complaint = started.map(|_| has_ended.recv_timeout(self.timeout).ok());
            if !matches!(complaint, Ok(Some(_))) {
                _ = child.kill();
            }
            complaint
        });
        let status = child.wait()?;
        let Some(complaint) = complaint? else {
            return Ok(Some(format!(
                "it took over {:?}. Make it smaller, or raise sandbox.compile-timeout",
                self.timeout
            )));
        };
        if status.code().is_none() {
            let gib = MEMORY_BYTES >> 30;
            let limits = format!("It may take {CPU_SECONDS} CPU-seconds and {gib} GiB; make the job smaller");
            return Ok(Some(format!("the compiler was stopped ({}). {limits}", status)));
        }
        if !status.success() {
            return Ok(Some(format!("{}. Build it again with `tidemill build`", shortened(complaint.trim()))));
        }
        code.as_file().sync_all()?;
        code.persist(path)?;
        Ok(None)
    }

    fn prune(&self) -> io::Result<()> {
        let mut files: Vec<_> = fs::read_dir(&self.folder)?
            .filter_map(|entry| {
                let path = entry.ok()?.path();
                let metadata = path.metadata().ok().filter(|_| path.extension() == Some(CODE_EXTENSION.as_ref()))?;
                Some((metadata.modified().ok()?, metadata.len(), path))
            })
            .collect();
        files.sort();
        let mut kept = 0;
        for (_, size, path) in files.iter().rev() {
            if kept > CACHE_BYTES {
                // Another process may be pruning too.
                _ = fs::remove_file(path);
            }
            kept += size;
        }
        Ok(())
    }
}
