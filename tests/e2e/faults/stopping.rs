//! A job dies in the last step of a stop, as it publishes what the savepoint holds.

use super::shim::{KEYS, Tally};
use crate::recovery::{Site, was_killed};
use crate::support::Running;

#[test]
fn a_kill_around_each_commit_of_a_stop_repeats_and_loses_nothing() {
    // The first job waits after one round, for a checkpoint that only the stop brings. The second ends there.
    let (waiting, ending) = (Tally { rounds: 2 }, Tally { rounds: 1 });
    for (fault, nth) in [("kill-before", "1"), ("kill-after", "1"), ("kill-before", "2"), ("kill-after", "2")] {
        let (mut site, what) = (Site::new(), format!("{fault} at commit {nth}"));
        let mut command = waiting.resume_under_shim(&site, "-p 2 -Drest.port=0 -Dexecution.checkpointing.interval=1h");
        command.envs([("FAULT", fault), ("FAULT_STEP", "@(link|rename)\toutput/*"), ("FAULT_NTH", nth)]);
        let mut process = site.start(&mut command);
        assert!(process.runs_until(|it| it.progress().is_some_and(|it| it["records-written"] == KEYS)), "{what}");
        assert_eq!(site.published_lines(), [""; 0], "{what}");

        let stop = process.order("stop").arg("-p").arg(site.path("savepoints")).fed(b"");
        assert!(was_killed(process.end()) && stop.code == Some(1), "{what}: {}", process.stderr());
        site.assert_published_within(&ending.expected(), &what);
        ending.resume(&site, "-p 3").succeeds();
        site.assert_finished(&ending.expected(), &what);
    }
}
