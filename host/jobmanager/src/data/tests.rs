//! Leaders whose leases never run out, so that only the layout in storage can stop one that has been replaced.

use std::time::Instant;

use tidemill_storage::S3Options;

use super::*;

pub struct Shared {
    pub storage: Storage,
    pub config: Config,
    pub dir: tempfile::TempDir,
    _runtime: tokio::runtime::Runtime,
}

impl Shared {
    pub fn new() -> Self {
        let (runtime, dir) = (tokio::runtime::Runtime::new().unwrap(), tempfile::tempdir().unwrap());
        let config = Config::new([("high-availability.storageDir".into(), dir.path().display().to_string())].into());
        let storage = Storage::new(S3Options::default(), runtime.handle().clone());
        Self { storage, config: config.unwrap(), dir, _runtime: runtime }
    }

    pub fn lead(&self, epoch: u64) -> (DataDir, Leadership) {
        let leadership = Leadership::new(epoch, Instant::now() + Duration::from_secs(3600));
        (DataDir::inherit(&self.storage, &self.config, leadership.clone()).unwrap(), leadership)
    }
}

fn jobs(data: &DataDir) -> Documents {
    Documents::new(Some(data), "jobs")
}

#[test]
fn a_replaced_leader_learns_of_it_by_writing_and_changes_nothing() {
    let shared = Shared::new();
    let (old, leadership) = shared.lead(1);
    (0..40).for_each(|number| jobs(&old).put(&format!("{number:02}"), &number).unwrap());
    let (new, _) = shared.lead(2);
    new.delete_earlier_epochs();
    assert_eq!(epoch::epochs(&new.folder).unwrap(), [2]);

    assert!(jobs(&old).put("00", &-1).is_err() && jobs(&old).delete("01").is_err() && !leadership.is_held());
    old.delete_earlier_epochs();
    assert_eq!(jobs(&shared.lead(3).0).all::<i32>().unwrap(), (Vec::from_iter(0..40), true));
}

#[test]
fn a_copy_that_was_not_completed_is_passed_over() {
    let shared = Shared::new();
    let (first, _) = shared.lead(9);
    jobs(&first).put("a", &1).unwrap();
    first.folder.child("epoch-10").child("jobs").write("a.json", b"2".into()).unwrap();
    assert_eq!(last_epoch(&shared.storage, &shared.config).unwrap(), 10);
    assert_eq!(jobs(&shared.lead(11).0).all::<i32>().unwrap().0, [1]);
}

#[test]
fn a_later_format_is_refused_before_the_election() {
    let shared = Shared::new();
    shared.lead(1).0.folder.write(FORMAT, format!("{SHARED_MAGIC} 2\n").into()).unwrap();
    let refusal = last_epoch(&shared.storage, &shared.config).unwrap_err().to_string();
    assert!(refusal.contains("high-availability.storageDir") && refusal.contains("format version 2"), "{refusal}");
}
