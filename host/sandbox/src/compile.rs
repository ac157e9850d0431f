//! Turns a component into machine code in a capped child process, once, and keeps the result on disk.

use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use wasmtime::{Config, Engine};

use crate::Error;

const CPU_SECONDS: u64 = 600;
const MEMORY_BYTES: u64 = 4 << 30;
/// The code used longest ago is removed when the cache holds more.
const CACHE_BYTES: u64 = 4 << 30;
const CODE_EXTENSION: &str = "cwasm";

/// A command that calls [`compile_in_this_process`].
#[derive(Clone, Debug)]
pub struct Compiler {
    pub program: PathBuf,
    pub args: Vec<OsString>,
}

pub(crate) fn engine() -> Result<Engine, Error> {
    let mut config = Config::new();
    // Nothing unwinds through a guest, and registering its tables slows each load.
    config.epoch_interruption(true).native_unwind_info(cfg!(windows));
    Engine::new(&config).map_err(|error| Error::Package(format!("this machine cannot run WebAssembly: {error:#}")))
}

/// The child's side: reads a component from standard input and writes its code to standard output.
pub fn compile_in_this_process() -> anyhow::Result<()> {
    for (resource, cap) in [(Resource::Cpu, CPU_SECONDS), (Resource::Data, MEMORY_BYTES)] {
        let cap = Some(getrlimit(resource).current.map_or(cap, |current| current.min(cap)));
        setrlimit(resource, Rlimit { current: cap, maximum: cap })?;
    }
    let mut component = Vec::new();
    io::stdin().read_to_end(&mut component)?;
    let code = engine()?.precompile_component(&component).map_err(|error| anyhow::anyhow!("{error:#}"))?;
    let mut output = io::stdout().lock();
    output.write_all(&code)?;
    Ok(output.flush()?)
}

pub(crate) struct CodeCache {
    folder: PathBuf,
    compiler: Compiler,
    /// Stands for the wasmtime version, its settings and the CPU.
    engine_id: u64,
}

impl CodeCache {
    pub(crate) fn new(folder: PathBuf, compiler: Compiler, engine: &Engine) -> Self {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Self { folder, compiler, engine_id: hasher.finish() }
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
        let code = tempfile::NamedTempFile::new_in(&self.folder)?;
        let mut child = Command::new(&self.compiler.program)
            .args(&self.compiler.args)
            .env("RUST_BACKTRACE", "0")
            .stdin(Stdio::piped())
            .stdout(code.reopen()?)
            .stderr(Stdio::piped())
            .spawn()?;
        if let Some(mut input) = child.stdin.take() {
            // If the child has died, its status says why.
            _ = input.write_all(component);
        }
        let output = child.wait_with_output()?;
        if output.status.code().is_none() {
            let gib = MEMORY_BYTES >> 30;
            let limits = format!("It may take {CPU_SECONDS} CPU-seconds and {gib} GiB; make the job smaller");
            return Ok(Some(format!("the compiler was stopped ({}). {limits}", output.status)));
        }
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            return Ok(Some(format!("{}. Build it again with `tidemill build`", complaint.trim())));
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
