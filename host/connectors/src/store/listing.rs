//! Finds this machine's files by folder or glob. The usual libraries for that would walk past a job's grants.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use glob::Pattern;
use tidemill_storage::{Disk, Facts, FileKind};

use super::local::absolute;
use super::{AskedFor, Entry, Home, IfNone, WILDCARDS, invalid_glob, is_hidden, unreadable};
use crate::{Error, Result};

pub fn list(disk: &Disk, path: &str, if_none: IfNone) -> Result<Vec<Entry>> {
    let mut known = None;
    let roots = match disk.facts(path.as_ref()) {
        Ok(facts) if facts.kind == FileKind::Other => {
            disk.check_pipe(path.as_ref()).map_err(|error| Error::Failed(error.to_string()))?;
            return Ok(vec![entry(disk, path.as_ref(), facts)?]);
        }
        Ok(facts) => {
            known = Some(facts);
            BTreeSet::from([path.into()])
        }
        Err(_) if path.contains(WILDCARDS) => expand(disk, path)?,
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return Err(Error::Failed(format!("{path} does not exist. Check the path{}", relative_to(path))));
        }
        Err(error) => return Err(unreadable(path, &error)),
    };
    if roots.is_empty() && if_none == IfNone::Fail {
        return Err(Error::Failed(format!("no file matches {path}. Check the pattern{}", relative_to(path))));
    }
    let mut entries = Vec::new();
    for root in roots {
        for (path, facts) in walk(disk, root, known, FileKind::File)? {
            entries.push(entry(disk, &path, facts)?);
        }
    }
    Ok(entries)
}

fn entry(disk: &Disk, path: &Path, facts: Facts) -> Result<Entry> {
    let size = (facts.kind == FileKind::File).then_some(facts.size);
    Ok(Entry { location: absolute(path)?, size, modified: facts.modified, home: Home::Disk(disk.clone()) })
}

/// The files and folders that a glob matches.
fn expand(disk: &Disk, glob: &str) -> Result<BTreeSet<PathBuf>> {
    Pattern::new(glob).map_err(|error| invalid_glob(glob, &error))?;
    let asked_for = AskedFor::new(glob);
    let mut matches = BTreeSet::from([PathBuf::from(if glob.starts_with('/') { "/" } else { "." })]);
    for part in glob.split('/').filter(|part| !matches!(*part, "" | ".")) {
        let pattern = Pattern::new(part).map_err(|error| invalid_glob(glob, &error))?;
        let fits = |name: &str| pattern.matches(name) && asked_for.allows(name);
        for folder in std::mem::take(&mut matches) {
            if !part.contains(WILDCARDS) {
                matches.insert(folder.join(part));
            } else if part != "**" {
                let children = children(disk, &folder)?.into_iter();
                matches.extend(children.filter(|it| it.file_name().is_some_and(|name| fits(&name.to_string_lossy()))));
            } else if !matches.contains(&folder) {
                matches.extend(walk(disk, folder, None, FileKind::Folder)?.into_iter().map(|(path, _)| path));
            }
        }
    }
    let mut existing = BTreeSet::new();
    for path in matches {
        if exists(disk, &path)? && (!glob.ends_with('/') || disk.is_folder(&path)) {
            existing.insert(path);
        }
    }
    Ok(existing)
}

/// The files or the folders among `root` and all below it that is not hidden. `known` is of the root.
fn walk(disk: &Disk, root: PathBuf, mut known: Option<Facts>, wanted: FileKind) -> Result<Vec<(PathBuf, Facts)>> {
    let (mut found, mut unseen, mut holders) = (Vec::new(), vec![(root, 0)], Vec::new());
    while let Some((path, depth)) = unseen.pop() {
        let facts = match known.take().map_or_else(|| disk.facts(&path), Ok) {
            Ok(facts) => facts,
            Err(error) if wanted == FileKind::Folder && is_absence(&error) => continue,
            // Others may tidy a folder while it is being listed.
            Err(_) if !exists(disk, &path)? => continue,
            Err(error) => return Err(unlistable(&path, &error)),
        };
        if facts.kind == FileKind::Folder {
            holders.truncate(depth);
            if holders.contains(&facts.identity) {
                return Err(unlistable(
                    &path,
                    &"it is a link to a folder that holds it, which makes a loop. Remove it",
                ));
            }
            holders.push(facts.identity);
            let shown = children(disk, &path)?.into_iter().filter(|it| !it.file_name().is_some_and(is_hidden));
            unseen.extend(shown.map(|child| (child, depth + 1)));
        }
        if facts.kind == wanted {
            found.push((path, facts));
        }
    }
    Ok(found)
}

fn children(disk: &Disk, folder: &Path) -> Result<Vec<PathBuf>> {
    match disk.children(folder) {
        Err(error) if is_absence(&error) => Ok(Vec::new()),
        other => other.map_err(|error| unlistable(folder, &error)),
    }
}

/// A link to nowhere does.
fn exists(disk: &Disk, path: &Path) -> Result<bool> {
    match disk.own_facts(path) {
        Err(error) if is_absence(&error) => Ok(false),
        other => other.map(|_| true).map_err(|error| unlistable(path, &error)),
    }
}

fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

fn unlistable(path: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::Failed(format!("cannot list {}: {cause}", path.display()))
}

fn relative_to(path: &str) -> String {
    match std::env::current_dir() {
        Ok(folder) if Path::new(path).is_relative() => format!(", which is relative to {}", folder.display()),
        _ => String::new(),
    }
}
