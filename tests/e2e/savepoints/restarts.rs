//! What follows a failure in an embedded run.

use std::collections::BTreeSet;
use std::fs;

use super::live::Live;
use super::{MISBEHAVE, OFTEN, Place, REST, advised, names};
use crate::support::{Running, part_lines, run};

const COPY: &str = "tests/jobs/copy";

/// Rows for `copy`, of which one near the end is bad if `mended` is false.
fn rows(mended: bool) -> String {
    let row = |id| {
        format!("{},a,2020-01-01T00:00:00Z,1\n", if id == 798 && !mended { "7x8".into() } else { format!("{id}") })
    };
    (0..1000).map(row).fold("id,name,at,score\n".to_owned(), |text, row| text + &row)
}

#[test]
fn a_job_restarts_from_its_checkpoint_until_the_cause_is_gone_or_its_attempts_are() {
    for attempts in [2, 1000] {
        let place = Place::new();
        let (input, attempts) = (place.path("in.csv"), format!("-Drestart-strategy.fixed-delay.attempts={attempts}"));
        fs::write(&input, rows(false)).unwrap();
        let strategy = ["-Drestart-strategy.type=fixed-delay", "-Drestart-strategy.fixed-delay.delay=100ms", &attempts];
        let mut command = run(&[&[REST, "-p1", &place.dir(), OFTEN], &strategy[..]].concat(), COPY);
        let mut live = Live::start(command.args(["--input", &input, "--output", &place.path("out"), "--rate", "1000"]));
        // A file whose size and ends are the same is still the one that the source listed.
        let mend = || fs::write(&input, rows(true)).unwrap();
        assert!(live.says("failed, and restarts in 0.1 s: ").contains("7x8"));
        if attempts.ends_with("=2") {
            let stderr = live.ends(Some(1));
            assert!(stderr.matches("7x8").count() >= 3 && stderr.contains("2 restarts\nerror: "), "{stderr}");
            mend();
            advised(&stderr).succeeds();
        } else {
            mend();
            let stderr = live.ends(Some(0));
            assert!(stderr.contains(" restart") && !stderr.contains("1,000 records read"), "{stderr}");
        }
        let lines = part_lines(place.path("out"));
        assert_eq!((lines.len(), BTreeSet::from_iter(&lines).len()), (1000, 1000));
    }
}

#[test]
fn by_default_only_a_job_with_checkpoints_and_input_that_can_be_read_again_restarts() {
    let (place, quickly) = (Place::new(), "-Drestart-strategy.exponential-delay.initial-backoff=1ms");
    let restarts = |options: &[&str]| {
        let ran = run(options, MISBEHAVE).args(["--mode", "panic"]).fails_with(&["13 is unlucky"]);
        ran.stderr.matches("and restarts in").count()
    };
    assert_eq!((restarts(&[quickly]), restarts(&[quickly, &place.dir()])), (0, 3));
    assert_eq!(names(place.path("checkpoints")), [].into());

    let ran = run(&[quickly, &place.dir()], COPY).args(["--input", "-"]).fed(rows(false).as_bytes());
    assert!(
        ran.code == Some(1) && ran.stderr.contains("will not restart") && !ran.stderr.contains("restarts in"),
        "{ran:?}"
    );
}

#[test]
fn a_checkpoint_that_takes_too_long_names_the_task() {
    let place = Place::new();
    let options =
        [&place.dir(), OFTEN, "-Dexecution.checkpointing.timeout=200ms", "-Drestart-strategy.type=none", "-p1"];
    run(&options, MISBEHAVE)
        .args(["--mode", "sleep"])
        .fails_with(&["execution.checkpointing.timeout", "sleep' (subtask 1 of 1)"]);
}
