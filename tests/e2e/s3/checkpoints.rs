//! Jobs whose input, output and checkpoints are all on S3.

use super::*;
use crate::files::partitioned;
use crate::recovery::{Process, Site};
use crate::support::tidemill;

const REFUSED: &str = "-p 1 -Drestart-strategy.type=fixed-delay -Drestart-strategy.fixed-delay.delay=1h -Drest.port=0";

fn has_checkpoint(bucket: &Bucket) -> bool {
    bucket.objects("chk/").keys().any(|key| key.ends_with("/_metadata"))
}

fn checkpointed(bucket: &Bucket, interval: &str) -> String {
    let folder = bucket.url("chk");
    let restore = if has_checkpoint(bucket) { format!("-s {folder}") } else { String::new() };
    format!("-Dexecution.checkpointing.interval={interval} -Dexecution.checkpointing.dir={folder} {restore}")
}

/// Copies `in/` to `out/`, from the latest checkpoint if there is one.
fn resume(bucket: &Bucket, options: &str, args: &str) -> Command {
    let options = format!("{options} {}", checkpointed(bucket, "300ms"));
    copy(bucket, &options, "in/", &format!("--output {} {args}", bucket.url("out")))
}

fn parts(bucket: &Bucket) -> usize {
    bucket.objects("out/").keys().filter(|key| !key.starts_with("out/_")).count()
}

#[track_caller]
fn await_that(process: &mut Process, mut event: impl FnMut(&Process) -> bool) {
    // Each look at the bucket starts a process.
    let happened = process.runs_until(|process| {
        std::thread::sleep(std::time::Duration::from_millis(100));
        event(process)
    });
    assert!(happened, "it ended first:\n{}", process.stderr());
}

/// Runs `tidemill ACTION -m ADDRESS ARGS JOB_ID` on the job of an embedded run.
fn order(process: &Process, action: &str, args: &[&str]) {
    let stderr = process.stderr();
    let address = stderr.split_once("REST: http://").unwrap().1.lines().next().unwrap();
    let jobs = tidemill().args(["list", "-m", address]).succeeds().stdout;
    let id = jobs.split_whitespace().find(|word| word.len() == 32).unwrap();
    tidemill().args([action, "-m", address]).args(args).arg(id).succeeds();
}

#[test]
fn partitioned_output_is_exact_after_kills() {
    let (Some(bucket), site) = (Bucket::new(), Site::new()) else { return };
    put_rows(&bucket, "in/a.csv", 0..10_000);
    bucket.put("in/b.csv.gz", gzip(&format!("{HEADER}{}", rows(10_000..20_000))));
    let args = "--partition-by name --partition-by-time %F";
    for options in ["-p 2", "-p 1", "-p 3"] {
        let before = parts(&bucket);
        let mut process = site.start(resume(&bucket, options, args).args(["--rate", "1000"]));
        await_that(&mut process, |_| parts(&bucket) > before + 6);
        assert!(process.kill());
    }
    assert!(bucket.part_lines("out/").len() < 20_000);
    resume(&bucket, "-p 2", args).succeeds();

    let mut lines = Vec::new();
    for key in bucket.objects("out/").into_keys() {
        let folder = key["out/".len()..].rsplit_once('/').unwrap().0;
        lines.extend(bucket.text(&key).lines().map(|line| format!("{folder}/{line}")));
    }
    assert_same(&partitioned(0..20_000), &lines, "output");
    assert_eq!(bucket.objects("out/_").len(), 0);
}

#[test]
fn cancel_aborts_the_uploads_that_no_checkpoint_holds() {
    let (Some(bucket), site) = (Bucket::new(), Site::new()) else { return };
    put_rows(&bucket, "in/a.csv", 0..200_000);
    let options = format!("-p 1 -Drest.port=0 {}", checkpointed(&bucket, "1h"));
    let mut process = site.start(copy(&bucket, &options, "in/", "--watch 100 --output").arg(bucket.url("out")));
    await_that(&mut process, |_| !bucket.uploads().is_empty());
    order(&process, "cancel", &[]);
    process.end();
    assert_eq!(parts(&bucket), 0);
    assert_no_litter(&bucket);
}

/// Leaves a checkpoint whose one file is not yet published, and returns the lines that the job should give.
fn cancel_before_a_commit(bucket: &Bucket) -> Vec<String> {
    let (expected, site) = (put_rows(bucket, "in/a.csv", 0..5_000), Site::new());
    let proxy = Proxy::new(bucket.address(), Fault::RefuseCommits);
    let mut process = site.start(resume(bucket, REFUSED, "--rate 500").envs(bucket.env_through(proxy.address)));
    await_that(&mut process, |_| proxy.faults() > 0);
    order(&process, "cancel", &[]);
    process.end();
    assert!(
        has_checkpoint(bucket) && parts(bucket) == 0 && !bucket.objects("out/_").is_empty(),
        "{}",
        process.stderr()
    );
    expected
}

#[test]
fn the_files_that_a_checkpoint_holds_survive_a_cancel() {
    let Some(bucket) = Bucket::new() else { return };
    let expected = cancel_before_a_commit(&bucket);
    resume(&bucket, "-p 2", "").succeeds();
    assert_same(&expected, &bucket.part_lines("out/"), "output");
    assert_no_litter(&bucket);
}

#[test]
fn a_vanished_file_is_named() {
    let Some(bucket) = Bucket::new() else { return };
    cancel_before_a_commit(&bucket);
    let hidden = bucket.objects("out/_").into_keys().min().unwrap();
    bucket.delete(&hidden);
    resume(&bucket, "-Drestart-strategy.type=none", "").fails_with(&[&bucket.url(&hidden), "has vanished"]);
}

#[test]
fn a_replaced_object_is_named_or_skipped() {
    let Some(bucket) = Bucket::new() else { return };
    let expected = cancel_before_a_commit(&bucket);
    put_rows(&bucket, "in/a.csv", 1..5_001);
    resume(&bucket, "-Drestart-strategy.type=none", "").fails_with(&[&bucket.url("in/a.csv"), "has changed"]);
    let skipped = resume(&bucket, "", "--skip-missing-files").succeeds();
    assert!(skipped.stderr.contains("skipping what is left of s3://"), "{}", skipped.stderr);
    let lines = bucket.part_lines("out/");
    assert!(lines.len() < expected.len() && lines == sorted_lines(&rows(0..lines.len() as u32)));
}

#[test]
fn a_watched_prefix_is_read_once_across_a_kill() {
    let (Some(bucket), site) = (Bucket::new(), Site::new()) else { return };
    let mut process = site.start(&mut resume(&bucket, "-p 2", "--watch 100"));
    await_that(&mut process, |_| has_checkpoint(&bucket));
    (0..3).for_each(|file| _ = put_rows(&bucket, &format!("in/m{file}.csv"), file * 10..file * 10 + 10));
    await_that(&mut process, |_| bucket.part_lines("out/").len() >= 30);
    assert!(process.kill());

    bucket.delete("in/m0.csv");
    put_rows(&bucket, "in/a.csv", 30..40);
    let mut process = site.start(&mut resume(&bucket, "-p 3", "--watch 100"));
    await_that(&mut process, |_| bucket.part_lines("out/").len() >= 40);
    assert!(process.kill());
    resume(&bucket, "-p 1", "").succeeds();
    assert_eq!(bucket.part_lines("out/"), sorted_lines(&rows(0..40)));
}

#[test]
fn large_state_goes_through_a_checkpoint_and_a_savepoint() {
    let (Some(bucket), site) = (Bucket::new(), Site::new()) else { return };
    // Each of 40 rounds checks the stored words of 50 keys, and gives those keys.
    let recall = |options: String| {
        let mut command = run(&options.split_whitespace().collect::<Vec<_>>(), "tests/jobs/strain");
        command.envs(bucket.env()).args(["--output", &bucket.url("out"), "recall", "2000", "1000", "40", "41"]);
        command
    };
    let has_large_file = |prefix| bucket.objects(prefix).into_values().any(|size| size > 10 << 20);
    let mut process = site.start(&mut recall(format!("-p 1 {}", checkpointed(&bucket, "2s"))));
    await_that(&mut process, |_| parts(&bucket) > 0);
    assert!(process.kill() && has_large_file("chk/"), "{:?}", bucket.objects("chk/"));

    let before = parts(&bucket);
    let mut process = site.start(&mut recall(format!("-p 1 -Drest.port=0 {}", checkpointed(&bucket, "1s"))));
    await_that(&mut process, |_| parts(&bucket) > before);
    order(&process, "stop", &["-p", &bucket.url("saved")]);
    assert!(process.end().success() && has_large_file("saved/"), "{}", process.stderr());

    bucket.objects("chk/").keys().for_each(|key| bucket.delete(key));
    let savepoint = bucket.objects("saved/").into_keys().find(|key| key.ends_with("/_metadata")).unwrap();
    recall(format!("-p 2 -s {} {}", bucket.url(&savepoint), checkpointed(&bucket, "20ms"))).succeeds();
    let keys: Vec<_> = (0..2000).map(|key| key.to_string()).collect();
    assert_same(&keys, &bucket.part_lines("out/"), "recalled keys");
}
