//! From a path to a package, and what it takes to load one.

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, anyhow};
use tidemill_client::{COMPILE_ARGUMENT, Package, Run};
use tidemill_config::Config;
use tidemill_sandbox::{Compiler, Sandbox};
use tidemill_storage::Storage;
use tokio::runtime::{Builder, Handle, Runtime};

/// Tasks have threads of their own. This one carries only control messages, timers and requests to storage.
pub fn runtime() -> Result<Runtime> {
    Ok(Builder::new_multi_thread().worker_threads(1).thread_name("control").enable_all().build()?)
}

pub fn sandbox(config: &Config, runtime: &Handle) -> Result<Sandbox> {
    let compiler = Compiler { program: env::current_exe()?, args: vec![COMPILE_ARGUMENT.into()] };
    Ok(Sandbox::new(tidemill_build::cache_dir()?.join("compiled"), compiler, config.sandbox, runtime.clone()))
}

/// Builds the job if need be.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let built = tidemill_build::build(path)?;
    fs::read(&built).with_context(|| format!("cannot read {}", built.display()))
}

/// As [`read`], but the package may be on S3. Blocks.
pub fn fetch(config: &Config, location: &str) -> Result<Vec<u8>> {
    let Some((folder, name)) = location.rsplit_once('/').filter(|_| location.starts_with("s3://")) else {
        return read(location.as_ref());
    };
    let runtime = runtime()?;
    Ok(config.storage(runtime.handle()).folder(folder)?.read(name)?.into())
}

/// Blocks.
pub fn store(storage: &Storage, location: &str, component: Vec<u8>) -> Result<()> {
    let (folder, name) = location.rsplit_once('/').with_context(|| format!("{location} is in no folder"))?;
    Ok(storage.folder(folder)?.write(name, component)?)
}

/// Builds the job if need be.
pub fn to_run(path: &Path) -> Result<Run> {
    Ok(Run::new(Package::new(package_name(path), read(path)?)))
}

/// Adds a hint if the job has refused an argument that was likely meant for `tidemill`.
pub fn refused(error: tidemill_client::Error, job_args: &[String]) -> anyhow::Error {
    const OURS: [&str; 7] = ["-p", "--parallelism", "-m", "-d", "-s", "-D", "--config"];
    let sentence = error.to_string();
    let is_named = |flag: &str| sentence.split([' ', '\'', '"', '\n']).any(|word| word == flag);
    match OURS.into_iter().find(|flag| is_named(flag) && job_args.iter().any(|arg| arg.starts_with(flag))) {
        Some(flag) => anyhow!("{}\nIf {flag} is meant for tidemill, put it before the job", sentence.trim_end()),
        None => error.into(),
    }
}

pub fn package_name(path: &Path) -> String {
    // `.` has no name of its own.
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let name = if path.is_dir() { path.file_name() } else { path.file_stem() };
    name.map_or_else(|| "job".to_owned(), |name| name.to_string_lossy().into_owned())
}
