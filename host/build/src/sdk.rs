//! The WIT, the SDKs and the project templates that this binary carries.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use crate::fingerprint::Fingerprint;
use crate::generated::is_generated;
use crate::{Language, cache};

/// A path with `/` between its parts, and the file's contents.
type Embedded = (&'static str, &'static [u8]);

static EMBEDDED: &[Embedded] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// Folders in the cache that all builds share, and so must not change.
pub struct Unpacked {
    pub wit: PathBuf,
    pub sdk: PathBuf,
}

/// Unpacks the WIT and one SDK into the cache, once for each version of their contents.
pub fn unpack(language: Language) -> Result<Unpacked> {
    let root = cache::tool("sdk", &Fingerprint::new(language).finish(), |root| mirror(language, root))?;
    Ok(Unpacked { wit: root.join("wit"), sdk: root.join(language.sdk_folder()) })
}

/// The WIT and one SDK without its template, named as in the checkout.
pub fn files(language: Language) -> impl Iterator<Item = Embedded> {
    EMBEDDED.iter().copied().filter(move |(name, _)| {
        within(name, "wit").is_some()
            || within(name, language.sdk_folder()).is_some_and(|name| within(name, "template").is_none())
    })
}

/// The files of a new project, named relative to it.
pub fn template(language: Language) -> impl Iterator<Item = Embedded> {
    EMBEDDED.iter().filter_map(move |(name, contents)| {
        Some((within(within(name, language.sdk_folder())?, "template")?, *contents))
    })
}

/// Makes `root` hold [`files`]. Those already right keep their times, so that Cargo does not compile them again.
pub fn mirror(language: Language, root: &Path) -> Result<()> {
    let mut current = HashSet::new();
    for (name, contents) in files(language) {
        write_if_different(&root.join(name), contents)?;
        current.insert(root.join(name));
    }
    for folder in [root.join("wit"), root.join(language.sdk_folder())].iter().filter(|folder| folder.is_dir()) {
        let walk = WalkDir::new(folder).follow_root_links(false).into_iter();
        for entry in walk.filter_entry(|entry| !is_generated(&entry.file_name().to_string_lossy())) {
            let entry = entry?;
            if entry.file_type().is_file() && !current.contains(entry.path()) {
                fs::remove_file(entry.path()).with_context(|| format!("cannot remove {}", entry.path().display()))?;
            }
        }
    }
    Ok(())
}

pub fn write_if_different(path: &Path, contents: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|present| present == contents) {
        return Ok(());
    }
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, contents))
        .with_context(|| format!("cannot write {}", path.display()))
}

fn within<'a>(name: &'a str, folder: &str) -> Option<&'a str> {
    name.strip_prefix(folder)?.strip_prefix('/')
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn mirroring_touches_only_what_differs() {
        let root = tempfile::tempdir().unwrap();
        let (wit, stale) = (root.path().join("wit/job.wit"), root.path().join("wit/old.wit"));
        mirror(Language::Rust, root.path()).unwrap();
        let original = fs::read(&wit).unwrap();

        File::open(&wit).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        fs::write(&stale, "").unwrap();
        mirror(Language::Rust, root.path()).unwrap();
        assert_eq!(wit.metadata().unwrap().modified().unwrap(), SystemTime::UNIX_EPOCH);
        assert!(!stale.exists());

        fs::write(&wit, "edited").unwrap();
        mirror(Language::Rust, root.path()).unwrap();
        assert_eq!(fs::read(&wit).unwrap(), original);
    }
}
