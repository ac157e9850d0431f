use std::collections::BTreeSet;
use std::fs;

use serde_json::json;
use tidemill_snapshot::{Metadata, OperatorState, Part, SnapshotKind};
use tidemill_storage::Storage;

use super::*;
use crate::checkpoints::Restore;
use crate::data::tests::Shared;

fn with_folder(test: impl FnOnce(Folder)) {
    let (runtime, root) = (tokio::runtime::Runtime::new().unwrap(), tempfile::tempdir().unwrap());
    test(Storage::new(<_>::default(), runtime.handle().clone()).folder(root.path().to_str().unwrap()).unwrap());
}

fn open(folder: &Folder, retained: usize) -> (Shelf, u64) {
    Shelf::open(Claim::new(folder.clone()).unwrap(), retained).unwrap()
}

fn upload(folder: &Folder, number: u64) -> String {
    let (shared, name) = (folder.child(SHARED), Run::new_name(number));
    fs::create_dir_all(shared.location()).unwrap();
    fs::write(shared.location_of(&name), "").unwrap();
    name
}

fn checkpoint(folder: &Folder, number: u64, runs: &[String]) -> Snapshot {
    let runs = runs.iter().map(|name| Run { name: name.clone(), summary: <_>::default() }).collect();
    let (kind, subtasks) =
        (serde_json::from_value(json!({"process": {}})).unwrap(), vec![Part { runs, ..Part::default() }]);
    let metadata = Metadata {
        kind: SnapshotKind::Checkpoint,
        number,
        job_id: "id".into(),
        job_name: "job".into(),
        taken_at: 0,
        max_parallelism: 1,
        operators: vec![OperatorState { id: "a".into(), name: "a".into(), kind, earlier: Vec::new(), subtasks }],
    };
    Snapshot { folder: checkpoint_folder(folder, number), metadata }
}

fn shared(folder: &Folder) -> BTreeSet<String> {
    folder.child(SHARED).list().unwrap().files.into_iter().collect()
}

/// The runs that each checkpoint in storage names.
fn stored(folder: &Folder) -> Vec<Vec<String>> {
    let numbers = folder.list().unwrap().folders.into_iter().filter_map(|name| checkpoint_number(&name));
    let snapshots = numbers.map(|number| Snapshot::at(&checkpoint_folder(folder, number)).unwrap().unwrap());
    snapshots.map(|it| it.metadata.files().map(|run| run.name.clone()).collect()).collect()
}

#[test]
fn exactly_the_runs_that_are_or_will_be_needed_survive() {
    for seed in 0..6 {
        with_folder(|folder| {
            let (mut random, retained) = (fastrand::Rng::with_seed(seed), 1 + seed as usize % 3);
            let (mut shelf, mut stack, mut merging) = (open(&folder, retained).0, Vec::new(), Vec::new());
            let mut early = upload(&folder, 1);
            for number in 1..=20 {
                stack.push(std::mem::replace(&mut early, upload(&folder, number + 1)));
                match random.u8(..3) {
                    0 if merging.is_empty() => merging.push(upload(&folder, number)),
                    1 if !merging.is_empty() => stack = std::mem::take(&mut merging),
                    _ => {}
                }
                if random.u8(..4) > 0 {
                    shelf.add(checkpoint(&folder, number, &stack)).unwrap();
                    shelf.tidy(&merging).unwrap();
                    let needed = stored(&folder).concat().into_iter().chain(merging.clone()).chain([early.clone()]);
                    assert_eq!(shared(&folder), needed.collect(), "seed {seed}, checkpoint {number}");
                }
            }
            drop(shelf);
            let (mut shelf, highest) = open(&folder, retained);
            shelf.close().unwrap();
            assert_eq!((highest, stored(&folder).len()), (21, retained));
            assert_eq!(shared(&folder), stored(&folder).concat().into_iter().collect());
        });
    }
}

#[test]
fn a_write_that_failed_but_landed_is_the_latest_and_one_that_vanished_is_named() {
    with_folder(|folder| {
        let (mut shelf, runs) = (open(&folder, 1).0, [upload(&folder, 1), upload(&folder, 2)]);
        shelf.add(checkpoint(&folder, 1, &runs[..1])).unwrap();
        checkpoint(&folder, 2, &runs[1..]).write().unwrap();
        shelf.in_doubt = true;
        shelf.close().unwrap();
        assert_eq!((stored(&folder), shared(&folder)), (vec![runs[1..].to_vec()], [runs[1].clone()].into()));

        fs::remove_dir_all(checkpoint_folder(&folder, 2).location()).unwrap();
        assert!(matches!(shelf.settle(), Err(Error::CheckpointGone(at)) if at.ends_with("chk-2")));
    });
}

#[test]
fn a_folder_has_one_holder() {
    with_folder(|folder| {
        let claim = Claim::new(folder.clone()).unwrap();
        assert!(matches!(Claim::new(folder.clone()), Err(Error::StillRunning(_))));
        drop(claim);
        assert!(Claim::new(folder).is_ok());
    });
}

const JOB: JobId = JobId([7; 16]);

fn job_folder(shared: &Shared) -> Folder {
    shared.storage.folder(shared.dir.path().to_str().unwrap()).unwrap().child(&JOB.to_string())
}

#[test]
fn a_successor_completes_a_recorded_checkpoint_and_its_predecessor_adds_no_other() {
    let shared = Shared::new();
    let (folder, old) = (job_folder(&shared), Latest::new(Some(&shared.lead(1).0)));
    let (mut shelf, _) = Shelf::open(Claim::with(folder.clone(), &old).unwrap(), 1).unwrap();
    shelf.add(checkpoint(&folder, 1, &[])).unwrap();
    // It is frozen between its two writes, with its lock.
    old.record(&folder, &checkpoint(&folder, 2, &[]).metadata).unwrap();

    let new = Latest::new(Some(&shared.lead(2).0));
    assert_eq!(Restore::own(JOB, folder.clone(), &new).unwrap().unwrap().snapshot.metadata.number, 2);
    assert!(shelf.add(checkpoint(&folder, 3, &[])).is_err() && shelf.close().is_err());
    assert_eq!(folder.list().unwrap().folders, ["chk-1", "chk-2"]);
    assert!(matches!(Claim::new(folder), Err(Error::StillRunning(_))));
}

#[test]
fn no_restart_goes_behind_a_checkpoint_that_a_successor_would_complete() {
    let shared = Shared::new();
    let (folder, latest) = (job_folder(&shared), Latest::new(Some(&shared.lead(1).0)));
    let (mut shelf, _) = Shelf::open(Claim::with(folder.clone(), &latest).unwrap(), 1).unwrap();
    folder.write("chk-1", b"in the way".into()).unwrap();
    assert!(shelf.add(checkpoint(&folder, 1, &[])).is_err() && shelf.settle().is_err());
    folder.delete("chk-1").unwrap();
    shelf.settle().unwrap();
    assert_eq!(shelf.latest().unwrap().metadata.number, 1);
}
