//! What the interpreted languages share: a script packs the job's files, which follow one component for all jobs.

use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow};

use crate::step;

/// Writes the component with `files` as its last section, which the sandbox hands to the guest without compiling it.
pub fn append_files(component: &Path, files: &[u8], output: &Path) -> Result<()> {
    const NAME: &[u8] = b"tidemill:files";
    let mut package = fs::read(component)?;
    package.push(0);
    let mut size = 1 + NAME.len() + files.len();
    while size >= 0x80 {
        package.push(size as u8 | 0x80);
        size >>= 7;
    }
    package.extend([&[size as u8, NAME.len() as u8], NAME, files].concat());
    Ok(fs::write(output, package)?)
}

/// The script's own message says all that there is to say.
pub fn only_output(error: anyhow::Error) -> anyhow::Error {
    error.downcast::<step::Failed>().map_or_else(|error| error, |failed| anyhow!(failed.output))
}
