//! What a snapshot says is as little to be trusted as what a plan says.

use std::fs;
use std::os::unix::fs::symlink;

use tidemill_grants::Grants;

use super::*;

struct Site {
    root: tempfile::TempDir,
    storage: Storage,
}

impl Site {
    /// Grants `mine`, and not `theirs`. Each has a file `in/a.txt`.
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        for owner in ["mine", "theirs"] {
            fs::create_dir_all(root.path().join(owner).join("in")).unwrap();
            fs::write(root.path().join(owner).join("in/a.txt"), "same\n").unwrap();
        }
        let paths = Some(vec![root.path().join("mine").to_str().unwrap().into()]);
        Self { root, storage: storage().restricted(Grants { paths, ..Grants::all() }.into()) }
    }

    fn at(&self, name: &str) -> std::path::PathBuf {
        self.root.path().join(name)
    }

    fn source(&self, name: &str) -> Box<dyn crate::Source> {
        crate::source(&spec(&self.at(name), json!({"text": {}}), &json!("string")), &self.storage).unwrap()
    }

    fn refusal(&self, position: &str) -> String {
        self.source("mine").open(position, &memory(), Waker::noop()).err().expect("it was opened").to_string()
    }
}

#[test]
fn listing_stays_within_the_grant() {
    let site = Site::new();
    symlink("in", site.at("mine/alias")).unwrap();
    for granted in ["mine/in", "mine/alias/a.txt", "mine/i*/*.txt", "mine/in/**/a.txt"] {
        assert_eq!(site.source(granted).splits(1).unwrap().len(), 1, "{granted}");
    }
    for other in ["theirs/in", "*/in", "theirs/nothing"] {
        assert_says(site.source(other).splits(1).unwrap_err(), "has not been granted");
    }
    assert_says(site.source("mine/../theirs/in").splits(1).unwrap_err(), "has .. in it");
    symlink("../theirs", site.at("mine/out")).unwrap();
    for linked in ["mine", "mine/out/in", "mine/*/in/a.txt", "mine/**/a.txt", "mine/out/*"] {
        assert_says(site.source(linked).splits(1).unwrap_err(), "leads out of the granted folder");
    }
}

#[test]
fn a_link_that_makes_a_loop_is_named() {
    let site = Site::new();
    symlink("..", site.at("mine/in/up")).unwrap();
    assert_says(site.source("mine").splits(1).unwrap_err(), "mine/in/up: it is a link to a folder that holds it");
}

#[test]
fn a_position_is_checked_when_it_is_opened() {
    let site = Site::new();
    let position = site.source("mine/in").splits(1).unwrap().remove(0).position;
    assert_says(site.refusal(&position.replace("/mine/", "/theirs/")), "has not been granted");
    for origin in [json!("stdin"), json!({"pipe": {"path": site.at("theirs/in/a.txt")}})] {
        let mut forged: Value = serde_json::from_str(&position).unwrap();
        forged["origin"] = origin;
        assert_says(site.refusal(&forged.to_string()), "cannot read standard input, a pipe or a device");
    }
    let watch = json!({"version": 1, "watch": {"location": site.at("theirs"), "share": 0, "shares": 1, "seen": []}});
    let mut watcher = site.source("mine").open(&watch.to_string(), &memory(), Waker::noop()).unwrap();
    assert_says(watcher.read(1, &mut SourceBatch::default()).unwrap_err(), "has not been granted");

    fs::remove_dir_all(site.at("mine/in")).unwrap();
    symlink(site.at("theirs/in"), site.at("mine/in")).unwrap();
    assert_says(site.refusal(&position), "leads out of the granted folder");
}

#[test]
fn a_pending_part_moves_and_deletes_nothing_of_others() {
    let site = Site::new();
    let sink = json!({"connector": {"files": {"path": site.at("mine/out")}}, "format": {"text": {}}, "codec": "text"});
    let (spec, memory) = (serde_json::from_value(sink).unwrap(), memory());
    let mut writer = super::writer_on(&site.storage, &spec, "job", 0, &memory).unwrap();
    symlink("../theirs", site.at("mine/link")).unwrap();
    let part = |from, to| json!({"version": 1, "location": site.at(to), "size": 5, "draft": {"file": site.at(from)}});
    for theirs in ["theirs/in/a.txt", "mine/link/in/a.txt", "mine/../theirs/in/a.txt"] {
        let (taking, planting) = (part(theirs, "mine/out/part").to_string(), part("mine/in/a.txt", theirs).to_string());
        assert!(writer.commit(&taking).is_err() && writer.abort(&taking).is_err() && writer.commit(&planting).is_err());
    }
    assert!(site.at("theirs/in/a.txt").exists() && site.at("mine/in/a.txt").exists());
    writer.commit(&part("mine/in/a.txt", "mine/out/day=1/part").to_string()).unwrap();
    assert!(site.at("mine/out/day=1/part").exists());
}
