//! A hash of all that goes into a build, so that an unchanged job is not built again.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::{DirEntry, WalkDir};

use crate::generated::is_generated;
use crate::{Language, sdk};

/// Depends on contents and relative names, never on modification times.
pub struct Fingerprint(blake3::Hasher);

impl Fingerprint {
    /// Starts with this version of Tidemill, the WIT and the language's SDK.
    pub fn new(language: Language) -> Self {
        let mut fingerprint = Self(blake3::Hasher::new());
        fingerprint.text(env!("CARGO_PKG_VERSION"));
        for (name, contents) in sdk::files(language) {
            fingerprint.text(name);
            fingerprint.bytes(contents);
        }
        fingerprint
    }

    pub fn text(&mut self, text: &str) {
        self.bytes(text.as_bytes());
    }

    /// Adds a file's contents, or the fact that it does not exist.
    pub fn file(&mut self, path: &Path) -> Result<()> {
        let mut contents = blake3::Hasher::new();
        match File::open(path).and_then(|file| contents.update_reader(file)) {
            Ok(contents) => self.bytes(contents.finalize().as_bytes()),
            Err(error) if error.kind() == ErrorKind::NotFound => self.bytes(&[]),
            Err(error) => return Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
        Ok(())
    }

    pub fn finish(&self) -> String {
        short_hash(self.0.finalize())
    }

    /// The length keeps neighbouring parts apart.
    fn bytes(&mut self, bytes: &[u8]) {
        self.0.update(&(bytes.len() as u64).to_le_bytes()).update(bytes);
    }
}

/// Lists in order the files under `folder` that `keep` accepts, as paths relative to it (`keep` sees the same).
///
/// Hidden entries, tools' output and Python virtual environments are left out. Links are followed.
pub fn files(folder: &Path, keep: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || is_source(entry)) {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) if error.depth() > 0 && leads_nowhere(&error) => continue,
            Err(error) => return Err(error).with_context(|| format!("cannot list {}", folder.display())),
        };
        let name = entry.path().strip_prefix(folder)?;
        if entry.file_type().is_file() && keep(name) {
            files.push(name.to_owned());
        }
    }
    Ok(files)
}

fn is_source(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let is_virtual_environment = entry.file_type().is_dir() && entry.path().join("pyvenv.cfg").exists();
    !(name.starts_with('.') || is_generated(&name) || is_virtual_environment)
}

/// A dangling or circular link, such as an editor's lock file.
fn leads_nowhere(error: &walkdir::Error) -> bool {
    error.io_error().is_none_or(|error| error.kind() == ErrorKind::NotFound)
}

/// 128 bits, for use in a file name.
pub fn short_hash(hash: blake3::Hash) -> String {
    hash.to_hex()[..32].to_owned()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn of(files: &[(&str, &str)]) -> String {
        let folder = tempfile::tempdir().unwrap();
        for (name, contents) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, contents).unwrap();
        }
        let mut fingerprint = Fingerprint::new(Language::Python);
        let is_python = |file: &Path| file.extension().is_some_and(|extension| extension == "py");
        for name in super::files(folder.path(), is_python).unwrap() {
            fingerprint.text(name.to_str().unwrap());
            fingerprint.file(&folder.path().join(name)).unwrap();
        }
        fingerprint.finish()
    }

    #[test]
    fn only_the_names_and_contents_of_sources_count() {
        let job = ("job.py", "a");
        assert_ne!(of(&[job]), of(&[("job.py", "b")]));
        assert_ne!(of(&[job]), of(&[("main.py", "a")]));
        assert_ne!(of(&[job]), of(&[job, ("lib/__init__.py", "")]));
        let litter = [job, ("out.csv", ""), (".x.py", ""), ("target/x.py", ""), ("e/pyvenv.cfg", ""), ("e/x.py", "")];
        assert_eq!(of(&[job]), of(&litter));
    }
}
