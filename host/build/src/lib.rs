//! Builds jobs in every language, and starts new ones.

mod cache;
mod fingerprint;
mod generated;
mod interpreted;
mod js;
mod language;
mod project;
mod python;
mod rust;
mod sdk;
mod step;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use cache::cache_dir;
pub use language::Language;
pub use project::new_project;

/// Returns the component of the job at `path`: a `.wasm` file, a project's folder, or one source file.
///
/// A job is built only if it has changed. Progress goes to standard error. Any number of processes may build at once.
pub fn build(path: &Path) -> Result<PathBuf> {
    let job = path.canonicalize().with_context(|| format!("cannot open the job {}", path.display()))?;
    if job.is_file() && path.extension().is_some_and(|extension| extension == "wasm") {
        return Ok(path.to_owned());
    }
    let language = Language::of_job(&job)?;
    if project::refers_to_sdk(&job) {
        project::refresh_sdk(&job, language)?;
    }
    match language {
        Language::Rust => rust::build(&job),
        Language::Python => python::build(&job),
        Language::TypeScript => js::build(&job),
    }
}
