//! A damaged checkpoint is named. It is never read as empty, and an older one never takes its place.

use std::fs;

use super::STRAIN;
use super::shim::{KEYS, Tally};
use crate::recovery::{Site, runs};
use crate::support::{Running, job, tidemill};

const KEEPING: &str = "-p 2 -Dexecution.checkpointing.num-retained=3";

#[test]
fn each_damage_to_each_file_is_named_by_run_and_plan() {
    let (mut site, endless) = (Site::new(), Tally { rounds: u64::from(u32::MAX) });
    let mut process = site.start(&mut endless.resume(&site, KEEPING));
    assert!(process.runs_until(|process| process.stderr().contains("round 4 ends")) && process.kill());
    let (published, mut checkpoints) = (site.published_lines(), site.metadata_files());
    let (_, metadata) = checkpoints.pop_last().unwrap();
    // The kill may have come just before the mark.
    fs::write(metadata.with_file_name("_completed"), "").unwrap();
    let runs = runs(&metadata);
    assert!(!checkpoints.is_empty() && runs.len() >= 2);

    let longer = Tally { rounds: published.len() as u64 / KEYS + 5 };
    for file in [&metadata, &runs[0], runs.last().unwrap()] {
        let whole = fs::read(file).unwrap();
        let flipped = |place: usize| {
            let mut bytes = whole.clone();
            bytes[place] ^= 4;
            Some(bytes)
        };
        let cut = |length: usize| Some(whole[..length].to_vec());
        let last = whole.len() - 1;
        for damaged in [None, cut(0), cut(last / 2), cut(last), flipped(0), flipped(last / 2), flipped(last)] {
            damaged.map_or_else(|| fs::remove_file(file), |bytes| fs::write(file, bytes)).unwrap();
            let named = [file.to_str().unwrap()];
            let mut plan = tidemill();
            plan.args(["plan", "-s"]).arg(site.checkpoints()).arg(job(STRAIN)).arg("--output").arg(site.output());
            plan.args(["tally", "1", "1"]).fails_with(&named);
            longer.resume(&site, &format!("{KEEPING} -Drestart-strategy.type=none")).fails_with(&named);
            assert_eq!(site.metadata_files().last_key_value().map(|it| it.1 == &metadata), Some(metadata.exists()));
        }
        fs::write(file, whole).unwrap();
    }

    // The refusals have harmed nothing.
    longer.resume(&site, KEEPING).succeeds();
    site.assert_finished(&longer.expected(), "once mended");
}
