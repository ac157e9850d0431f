//! Files across checkpoints.

use std::time::{Duration, Instant, SystemTime};

use super::*;
use crate::recovery::Site;

const COPY: &str = "tests/jobs/copy";

/// Copies the site's `in`, by a relative path, from the latest checkpoint if there is one.
fn resume(site: &Site, options: &str, args: &str) -> Command {
    let mut command = site.resume(&format!("-Dexecution.checkpointing.interval=100ms {options}"), COPY);
    command.current_dir(site.path("")).args(["--to", "csv", "--input", "in"]).args(args.split_whitespace());
    command
}

fn arrive(site: &Site, name: &str, ids: Range<u32>) {
    let hidden = write(&site.path("in"), ".arriving", format!("{HEADER}{}", rows(ids)));
    fs::File::open(&hidden).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    fs::rename(hidden, site.path("in").join(name)).unwrap();
}

#[track_caller]
fn kill_at(site: &mut Site, mut command: Command, lines: usize) {
    let mut process = site.start(&mut command);
    assert!(process.runs_until(|_| site.published_lines().len() >= lines) && process.kill(), "{}", process.stderr());
}

#[test]
fn partitioned_output_is_exact_after_kills_and_a_change_of_working_folder() {
    let mut site = Site::new();
    arrive(&site, "a.csv", 0..10_000);
    arrive(&site, "b.csv", 10_000..20_000);
    let args = "--partition-by name --partition-by-time %F --max-open-files 2";
    for options in ["-p 2", "-p 1", "-p 3"] {
        let (command, lines) = (resume(&site, options, &format!("{args} --rate 1000")), site.published_lines().len());
        kill_at(&mut site, command, lines + 100);
    }
    assert!(site.published_lines().len() < 20_000);
    resume(&site, "-p 2", args).current_dir(site.durable()).succeeds();
    site.assert_finished(&partitioned(0..20_000), "output");
}

#[test]
fn a_watched_folder_is_read_once_across_a_kill() {
    for (args, expected) in
        [("", sorted_lines(&rows(0..40))), ("--partition-by name --partition-by-time %F", partitioned(0..40))]
    {
        let mut site = Site::new();
        write(&site.path("in"), "unfinished.csv.tmp", "not,this\n");
        let watching = format!("--watch 50 {args}");
        let mut process = site.start(&mut resume(&site, "-p 2", &watching));
        assert!(process.runs_until(|_| site.latest_checkpoint() > 0), "{}", process.stderr());
        (0..3).for_each(|file| arrive(&site, &format!("m{file}.csv"), file * 10..file * 10 + 10));
        assert!(process.runs_until(|_| site.published_lines().len() >= 30) && process.kill(), "{}", process.stderr());

        fs::remove_file(site.path("in/m0.csv")).unwrap();
        arrive(&site, "a.csv", 30..40);
        let command = resume(&site, "-p 3", &watching);
        kill_at(&mut site, command, 40);
        resume(&site, "-p 1", args).succeeds();
        site.assert_finished(&expected, &watching);
    }
}

#[test]
fn a_checkpointed_file_that_is_malformed_or_gone_is_named_and_can_be_skipped() {
    let mut site = Site::new();
    arrive(&site, "a.csv", 0..5_000);
    let broken = write(&site.path("in"), "b.csv.gz", &gzip(&format!("{HEADER}{ANN}"))[..20]);
    arrive(&site, "c.csv", 5_000..6_000);
    let command = resume(&site, "-p 1", "--rate 200");
    kill_at(&mut site, command, 1);

    let once = "-p 1 -Drestart-strategy.type=none";
    resume(&site, once, "--skip-missing-files").fails_with(&["b.csv.gz", "truncated"]);
    fs::remove_file(broken).unwrap();
    resume(&site, once, "").fails_with(&["b.csv.gz", "has gone", "skip missing files"]);
    let ran = resume(&site, once, "--skip-missing-files").succeeds();
    assert!(ran.stderr.contains("skipping what is left of") && ran.stderr.contains("b.csv.gz"), "{}", ran.stderr);
    site.assert_finished(&sorted_lines(&rows(0..6_000)), "output");
}

#[test]
fn restored_standard_input_says_that_it_goes_on_with_new_input() {
    let mut site = Site::new();
    let piped = |site: &Site| {
        let mut command = site.resume("-p 1 -Dexecution.checkpointing.interval=100ms", COPY);
        command.args(["--to", "csv", "--input", "-"]);
        command
    };
    let mut child = piped(&site).stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.as_ref().unwrap().write_all([HEADER, ANN].concat().as_bytes()).unwrap();
    let deadline = Instant::now() + Duration::from_secs(180);
    while site.published_lines().is_empty() && child.try_wait().unwrap().is_none() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(20));
    }
    child.kill().unwrap();
    child.wait().unwrap();

    let ran = piped(&site).fed([HEADER, CY].concat().as_bytes());
    assert!(ran.code == Some(0) && ran.stderr.contains("standard input cannot go back"), "{}", ran.stderr);
    site.assert_finished(&sorted_lines(&[ANN, CY].concat()), "output");
}
