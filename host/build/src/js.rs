//! Builds a JavaScript job.

use std::path::{Path, PathBuf};

pub fn build(job: &Path) -> anyhow::Result<PathBuf> {
    anyhow::bail!("cannot build {}: this binary has no JavaScript toolchain", job.display())
}
