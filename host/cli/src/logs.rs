//! Shows a job's log, for `tidemill logs` and an attached run.

use anyhow::Result;
use tidemill_client::{Job, LogPage};
use tokio::task::spawn_blocking;

use crate::args::Format;
use crate::terminal::{self, note};

/// If `follows`, returns when the job has ended.
pub async fn show(job: &Job, follows: bool, format: Format) -> Result<()> {
    let mut log = job.log();
    // A job may print faster than it is read, so without following there must be an end: a log keeps less than this.
    for _ in 0..if follows { u64::MAX } else { 4 } {
        let Some(page) = (if follows { log.next().await } else { log.next_kept().await })? else { break };
        // A pipe that is full must not keep signals from being seen.
        spawn_blocking(move || print(&page, format)).await??;
    }
    Ok(())
}

fn print(page: &LogPage, format: Format) -> Result<()> {
    if page.gap {
        note("warning: lines are missing here. The JobManager keeps only the end of a job's log");
    }
    page.entries.iter().try_for_each(|entry| match format.json {
        true => terminal::print_json(entry),
        false => terminal::show(entry.stream, entry.text.as_bytes()),
    })
}
