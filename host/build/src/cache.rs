//! The cache folder: installed tools and built components, shared safely between processes.
//!
//! ```text
//! tools/NAME-HASH/     a tool or an unpacked SDK, complete once it holds `.installed`
//! jobs/HASH/           the last few components of the job whose path is in `source`
//! locks/               never removed, since a lock on a removed file excludes nobody
//! ```

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, io};

use anyhow::{Context, Result};

use crate::fingerprint::{Fingerprint, short_hash};
use crate::step;

/// More than one, so that undoing an edit costs no build and a component just handed out is not removed.
const COMPONENTS_KEPT: usize = 3;

/// `$TIDEMILL_CACHE_DIR`, or `tidemill` in the user's cache folder. It may not exist yet, and is safe to delete.
pub fn cache_dir() -> Result<PathBuf> {
    match env::var_os("TIDEMILL_CACHE_DIR").filter(|folder| !folder.is_empty()) {
        Some(folder) => Ok(std::path::absolute(folder)?),
        None => {
            Ok(dirs::cache_dir().context("this user has no cache folder: set TIDEMILL_CACHE_DIR")?.join("tidemill"))
        }
    }
}

/// Returns the folder of the tool `name` at the versions `pins`, calling `install` on an empty one the first time.
///
/// Tools are installed in place, because some record their own path.
pub fn tool(name: &str, pins: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    Cache::open()?.tool(name, pins, install)
}

/// Returns the component of `job` that has this fingerprint. If there is none, `build` is given an empty scratch
/// folder and the file to write.
pub fn component(
    job: &Path,
    fingerprint: &Fingerprint,
    build: impl FnOnce(&Path, &Path) -> Result<()>,
) -> Result<PathBuf> {
    Cache::open()?.component(job, fingerprint, build)
}

/// Excludes other processes that lock `path`, until the result is dropped.
pub fn lock(path: &Path) -> Result<File> {
    let lock = Cache::open()?.lock_file(&path_hash(path))?;
    lock.lock()?;
    Ok(lock)
}

struct Cache(PathBuf);

impl Cache {
    fn open() -> Result<Self> {
        cache_dir().map(Self)
    }

    fn tool(&self, name: &str, pins: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let id = format!("{name}-{}", short_hash(blake3::hash(pins.as_bytes())));
        let folder = self.0.join("tools").join(&id);
        let marker = folder.join(".installed");
        if !marker.exists() {
            let _lock = self.lock(&id, &format!("install {name}"))?;
            if !marker.exists() {
                make_empty(&folder)?;
                install(&folder)?;
                fs::write(&marker, pins)?;
            }
        }
        Ok(folder)
    }

    fn component(
        &self,
        job: &Path,
        fingerprint: &Fingerprint,
        build: impl FnOnce(&Path, &Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let id = format!("job-{}", path_hash(job));
        let folder = self.0.join("jobs").join(&id);
        let component = folder.join(format!("{}.wasm", fingerprint.finish()));
        if !component.exists() {
            let _lock = self.lock(&id, "build this job")?;
            if !component.exists() {
                let work = folder.join("work");
                let (scratch, output) = (work.join("scratch"), work.join("job.wasm"));
                make_empty(&work)?;
                fs::create_dir(&scratch)?;
                fs::write(folder.join("source"), job.as_os_str().as_encoded_bytes())?;
                let built = build(&scratch, &output).and_then(|()| publish(&output, &component));
                // Tidying is best effort: the next build tries again.
                fs::remove_dir_all(&work).ok();
                built?;
                prune_components(&folder).ok();
                self.prune_deleted_jobs().ok();
            }
        }
        // The time only orders pruning, and a read-only cache is never pruned.
        File::open(&component)?.set_modified(SystemTime::now()).ok();
        Ok(component)
    }

    fn prune_deleted_jobs(&self) -> Result<()> {
        for entry in fs::read_dir(self.0.join("jobs"))? {
            let entry = entry?;
            let lock = self.lock_file(&entry.file_name().to_string_lossy())?;
            if lock.try_lock().is_ok()
                && fs::read_to_string(entry.path().join("source")).is_ok_and(|source| !Path::new(&source).exists())
            {
                fs::remove_dir_all(entry.path())?;
            }
        }
        Ok(())
    }

    fn lock(&self, id: &str, purpose: &str) -> Result<File> {
        let lock = self.lock_file(id)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                step::during(&format!("Waiting for another process to {purpose}"), || Ok(lock.lock()?))?;
            }
            Err(TryLockError::Error(error)) => return Err(error).with_context(|| self.unusable()),
        }
        Ok(lock)
    }

    fn lock_file(&self, id: &str) -> Result<File> {
        let locks = self.0.join("locks");
        fs::create_dir_all(&locks).and_then(|()| File::create(locks.join(id))).with_context(|| self.unusable())
    }

    fn unusable(&self) -> String {
        format!("cannot write to the cache in {} (TIDEMILL_CACHE_DIR names another place)", self.0.display())
    }
}

fn path_hash(path: &Path) -> String {
    short_hash(blake3::hash(path.as_os_str().as_encoded_bytes()))
}

/// Also clears what an interrupted process left.
fn make_empty(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder).with_context(|| format!("cannot clear {}", folder.display()))?;
    }
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))
}

fn publish(output: &Path, component: &Path) -> Result<()> {
    File::open(output).context("the build wrote no component")?.sync_all()?;
    Ok(fs::rename(output, component)?)
}

fn prune_components(folder: &Path) -> io::Result<()> {
    let mut components = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.path().extension().is_some_and(|extension| extension == "wasm") {
            components.push((entry.metadata()?.modified()?, entry.path()));
        }
    }
    components.sort();
    components.iter().rev().skip(COMPONENTS_KEPT).try_for_each(|(_, component)| fs::remove_file(component))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::thread;
    use std::time::Duration;

    use anyhow::bail;

    use super::*;
    use crate::Language;

    fn version(text: &str) -> Fingerprint {
        let mut fingerprint = Fingerprint::new(Language::Python);
        fingerprint.text(text);
        fingerprint
    }

    fn build(cache: &Cache, job: &Path, text: &str) -> PathBuf {
        cache.component(job, &version(text), |_, output| Ok(fs::write(output, text)?)).unwrap()
    }

    #[test]
    fn concurrent_callers_install_and_build_once() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache(root.path().to_owned());
        let calls = AtomicUsize::new(0);
        let write_slowly = |file: &Path| {
            calls.fetch_add(1, Ordering::Relaxed);
            fs::write(file, "half")?;
            thread::sleep(Duration::from_millis(20));
            Ok(fs::write(file, "whole")?)
        };
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    let tool = cache.tool("tool", "1.0", |folder| write_slowly(&folder.join("bin"))).unwrap();
                    assert_eq!(fs::read_to_string(tool.join("bin")).unwrap(), "whole");
                    let component = cache.component(root.path(), &version("a"), |_, file| write_slowly(file)).unwrap();
                    assert_eq!(fs::read_to_string(component).unwrap(), "whole");
                });
            }
        });
        assert_eq!(calls.into_inner(), 2);
    }

    #[test]
    fn a_failure_leaves_nothing_for_the_next_attempt() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache(root.path().to_owned());
        let fail = |file: &Path| {
            fs::write(file, "half")?;
            bail!("no network")
        };
        assert!(cache.tool("tool", "1.0", |folder| fail(&folder.join("bin"))).is_err());
        assert!(!cache.tool("tool", "1.0", |_| Ok(())).unwrap().join("bin").exists());
        assert!(cache.component(root.path(), &version("a"), |_, file| fail(file)).is_err());
        assert_eq!(fs::read_to_string(build(&cache, root.path(), "a")).unwrap(), "a");
    }

    #[test]
    fn the_least_recently_used_components_and_those_of_deleted_jobs_are_pruned() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache(root.path().to_owned());
        let job = tempfile::tempdir().unwrap();
        let components = ["a", "b", "c", "a", "d"].map(|text| build(&cache, job.path(), text));
        assert_eq!(components.each_ref().map(|component| component.exists()), [true, false, true, true, true]);

        drop(job);
        build(&cache, root.path(), "other");
        assert!(!components[0].exists());
    }
}
