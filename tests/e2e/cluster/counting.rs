//! A job without an end, so that every fault falls mid-run, and whose output shows any record that is lost or repeated.

use std::path::{Path, PathBuf};

use super::harness::{Cluster, Job};
use crate::support::{Running, part_lines};

pub const SPREAD: &str = "tests/jobs/spread";
pub const CHECKPOINTS: &str = "-Dexecution.checkpointing.dir={dir}/checkpoints -Dexecution.checkpointing.interval=100ms \
                               -Drestart-strategy.exponential-delay.initial-backoff=100ms";
const KEYS: u64 = 101;

/// How many numbers of each split have been published. They must be those from 0 on, once each, and counted right.
#[track_caller]
pub fn counted(output: &Path) -> Vec<u64> {
    let parse = |line: &String| Vec::from_iter(line.split(',').map(|field| field.parse::<u64>().unwrap()));
    let (mut rows, mut counts) = (Vec::from_iter(part_lines(output).iter().map(parse)), Vec::new());
    rows.sort();
    for row in rows {
        counts.resize(row[0] as usize + 1, 0);
        let next = &mut counts[row[0] as usize];
        assert_eq!(row[1..], [*next, *next / KEYS], "in split {}", row[0]);
        *next += 1;
    }
    counts
}

pub struct Counting<'a> {
    pub job: Job<'a>,
    output: PathBuf,
}

impl<'a> Counting<'a> {
    /// Returns once it has published something. `mode` is `count` or `apart`.
    #[track_caller]
    pub fn start(cluster: &'a Cluster, options: &str, mode: &str) -> Self {
        let args = format!("--output {{dir}}/counted --rate 2000 {mode}");
        let counting = Self::of(cluster.submit(&format!("{CHECKPOINTS} {options}"), SPREAD, &args));
        counting.goes_on();
        counting
    }

    pub fn of(job: Job<'a>) -> Self {
        Self { output: job.cluster.path("counted"), job }
    }

    /// Waits until it runs, and has published more of each split.
    #[track_caller]
    pub fn goes_on(&self) {
        let published = || {
            let lines = part_lines(&self.output);
            ["0,", "1,"].map(|split| lines.iter().filter(|line| line.starts_with(split)).count())
        };
        self.job.checkpoints();
        let before = published();
        self.job.runs_until("more output", || published().iter().zip(before).all(|(&now, before)| now > before));
    }

    /// Waits until its tasks are on just these TaskManagers, and it goes on.
    #[track_caller]
    pub fn moves_to(&self, names: &[&str]) {
        self.job.runs_until(&format!("the job to run on {names:?}"), || self.job.task_managers() == names);
        self.goes_on();
    }

    #[track_caller]
    pub fn stop_and_check(self) {
        self.goes_on();
        let (cluster, id) = (self.job.cluster, &self.job.id);
        cluster.command("stop").arg("-p").arg(cluster.path("savepoints")).arg(id).succeeds();
        self.job.reaches("FINISHED");
        assert_eq!(counted(&self.output).len(), 2);
    }
}
