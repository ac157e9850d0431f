//! Builds a Python job.

use std::path::{Path, PathBuf};

pub fn build(job: &Path) -> anyhow::Result<PathBuf> {
    anyhow::bail!("cannot build {}: this binary has no Python toolchain", job.display())
}
