//! A million timers come due at once in front of a sink that would need over a quarter of an hour for them.

use super::{STRAIN, numbers_below};
use crate::recovery::{Process, Site};
use crate::support::Running;

const OPTIONS: &str = "-p 2 -Dexecution.checkpointing.interval=50ms -Drestart-strategy.type=none -Drest.port=0";

fn avalanche(site: &Site, options: &str, args: &[&str]) -> Process {
    let mut process = site.start(site.resume(&format!("{OPTIONS} {options}"), STRAIN).arg("avalanche").args(args));
    assert!(process.runs_until(|process| process.stderr().contains("has begun")), "{}", process.stderr());
    process
}

#[test]
fn checkpoints_go_on_between_processing_time_timers() {
    let mut site = Site::new();
    let mut process = avalanche(&site, "-Dexecution.batch-size=64", &[]);
    let before = site.latest_checkpoint();
    assert!(process.runs_until(|_| site.latest_checkpoint() >= before + 3), "{}", process.stderr());
    cancel(process);
    let fired = site.published_lines().len();
    assert!((1..1_000_000).contains(&fired), "{fired} were published");
    site.assert_published_within(&numbers_below(1_000_000), "the timers");
}

/// A barrier cannot pass the watermark that fires them.
#[test]
fn among_event_time_timers_a_job_can_be_cancelled_and_a_timeout_names_the_task() {
    let site = Site::new();
    cancel(avalanche(&site, "", &["--event-time"]));

    // The timers come from the checkpoint now, so setting them cannot be what takes too long.
    let mut process = avalanche(&site, "-Dexecution.checkpointing.timeout=5s", &["--event-time"]);
    let (status, stderr) = (process.end(), process.stderr());
    assert!(status.code() == Some(1) && stderr.contains("no answer from 'avalanche"), "{stderr}");
}

/// Waiting for the timers would count as a hang.
fn cancel(mut process: Process) {
    process.order("cancel").succeeds();
    process.end();
    assert!(process.stderr().contains("cancelled"), "{}", process.stderr());
}
