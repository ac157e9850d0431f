//! A kill loses nothing that the kernel has, but a power cut does. So the order of the job's syncs is checked itself.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::shim::{self, Call, Tally};
use crate::recovery::{METADATA, Site, parts, runs};
use crate::support::Running;

/// What a power cut could undo.
#[derive(Default)]
struct Unsynced {
    contents: BTreeSet<PathBuf>,
    /// Of files and folders.
    names: BTreeSet<PathBuf>,
}

impl Unsynced {
    fn apply(&mut self, Call { kind, path, new_path }: &Call) {
        match (&**kind, new_path) {
            ("mkdir" | "create", _) => _ = self.names.insert(path.clone()),
            ("write", _) => _ = self.contents.insert(path.clone()),
            ("sync", _) => {
                self.contents.remove(path);
                self.names.retain(|name| name.parent() != Some(path));
            }
            (_, Some(new_path)) => {
                assert!(!self.contents.contains(path), "{new_path:?} got its name before its contents were synced");
                self.names.insert(new_path.clone());
            }
            _ => {}
        }
    }

    fn could_lose(&self, file: &Path) -> bool {
        self.contents.contains(file) || file.ancestors().any(|name| self.names.contains(name))
    }
}

#[test]
fn all_that_a_checkpoint_needs_is_synced_before_it_counts() {
    let (site, job) = (Site::new(), Tally { rounds: 6 });
    job.resume_under_shim(&site, "-p 2 -Dexecution.checkpointing.num-retained=1000").succeeds();
    let calls = shim::log(&site).calls;
    let name = |path: &Path| path.file_name().unwrap().to_str().unwrap().to_owned();
    let publications = calls.iter().filter(|call| call.path.starts_with("output") && call.new_path.is_some());
    let publications: Vec<(&Path, &Path)> =
        publications.map(|it| (&*it.path, it.new_path.as_deref().unwrap())).collect();

    let (mut unsynced, mut saved, mut published) = (Unsynced::default(), Vec::<(&Path, &Path)>::new(), BTreeSet::new());
    let mut runs_checked = 0;
    for call in &calls {
        unsynced.apply(call);
        let Some(new_path) = call.new_path.as_deref() else { continue };
        if new_path.ends_with(METADATA) {
            let metadata = site.durable().join(new_path);
            for run in runs(&metadata) {
                assert!(!unsynced.could_lose(run.strip_prefix(site.durable()).unwrap()), "{run:?} at {new_path:?}");
                runs_checked += 1;
            }
            let pending: String = parts(&metadata).iter().map(|part| part["pending"].to_string()).collect();
            for &(hidden, visible) in &publications {
                if pending.contains(&name(visible)) {
                    assert!(!unsynced.could_lose(hidden), "{hidden:?} at {new_path:?}");
                    saved.push((hidden, new_path));
                } else if published.contains(visible) {
                    assert!(!unsynced.could_lose(visible), "{new_path:?} forgets {visible:?} too soon");
                }
            }
        } else if new_path.starts_with("output") {
            let is_safe = |&(hidden, metadata): &(&Path, &Path)| hidden == call.path && !unsynced.could_lose(metadata);
            assert!(saved.iter().any(is_safe), "{new_path:?} was published before its checkpoint was durable");
            published.insert(new_path);
        }
    }
    assert!(published.iter().all(|file| !unsynced.could_lose(file)), "the job finished before its output was synced");
    assert!(runs_checked >= job.rounds && published.len() as u64 >= job.rounds, "{calls:?}");
}

#[test]
fn a_checkpoint_is_removed_only_once_the_next_is_durable() {
    let site = Site::new();
    Tally { rounds: 6 }.resume_under_shim(&site, "-p 2").succeeds();
    let (mut unsynced, mut kept, mut removed) = (Unsynced::default(), BTreeSet::new(), 0);
    for call in shim::log(&site).calls {
        unsynced.apply(&call);
        kept.extend(call.new_path.filter(|path| path.ends_with(METADATA)));
        if call.kind == "unlink" && kept.remove(&call.path) {
            assert!(kept.iter().any(|metadata| !unsynced.could_lose(metadata)), "{:?} was the only one", call.path);
            removed += 1;
        }
    }
    assert!(removed >= 5 && kept.len() == 1, "{removed} removed, and {kept:?} kept");
}
