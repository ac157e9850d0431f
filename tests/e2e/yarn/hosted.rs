//! Clusters whose JobManager is on YARN too.

use std::path::PathBuf;
use std::process::Command;
use std::{fs, thread};

use serde_json::Value;
use tempfile::TempDir;

use super::daemons::{USER, Yarn};
use crate::cluster::counting::{CHECKPOINTS, SPREAD};
use crate::cluster::harness::wait_until;
use crate::support::{Running, job, part_lines, tidemill};

/// With a temporary folder, which `{dir}` stands for. It is stopped when it is dropped.
pub struct Hosted {
    yarn: &'static Yarn,
    settings: String,
    folder: TempDir,
    pub id: String,
    pub rest: String,
}

impl Hosted {
    /// It is not started yet.
    pub fn new(yarn: &'static Yarn, settings: &str) -> Self {
        let folder = tempfile::tempdir_in(std::env::temp_dir().canonicalize().unwrap()).unwrap();
        let usual = "yarn.staging-directory={dir}/staging sandbox.paths={dir} resourcemanager.start-worker.retry-interval=200ms";
        let settings = format!("{} {usual} {} {settings}", yarn.settings(), CHECKPOINTS.replace("-D", ""));
        let settings = settings.replace("{dir}", folder.path().to_str().unwrap());
        Self { yarn, settings, folder, id: String::new(), rest: String::new() }
    }

    pub fn session(yarn: &'static Yarn, settings: &str) -> Self {
        let cluster = Self::new(yarn, settings);
        let mut command = cluster.yarn("session");
        cluster.started(&mut command)
    }

    /// Runs the spread job, with its output in this folder of the cluster's.
    pub fn application(yarn: &'static Yarn, settings: &str, output: &str, args: &str) -> Self {
        let cluster = Self::new(yarn, settings);
        let mut command = cluster.yarn("application");
        command.arg(job(SPREAD)).arg("--output").arg(cluster.path(output)).args(args.split(' '));
        cluster.started(&mut command)
    }

    fn started(mut self, command: &mut Command) -> Self {
        let printed = command.succeeds().stdout;
        let after = |word| printed.lines().find_map(|line| line.strip_prefix(word)).unwrap_or_default().to_owned();
        (self.id, self.rest) = (after("Cluster: "), after("REST: "));
        self
    }

    /// `tidemill yarn VERB`, with the settings.
    pub fn yarn(&self, verb: &str) -> Command {
        let mut command = tidemill();
        command.args(["yarn", verb]).args(self.settings.split_whitespace().map(|it| format!("-D{it}")));
        command.env("HADOOP_USER_NAME", USER);
        command
    }

    /// `tidemill VERB -m URL`
    pub fn command(&self, verb: &str) -> Command {
        let mut command = tidemill();
        command.args([verb, "-m", &self.rest]);
        command
    }

    /// `tidemill run`, for the spread job with its output in `counted`.
    pub fn run(&self, options: &str, args: &str) -> Command {
        let mut command = self.command("run");
        command.args(options.split_whitespace()).arg(job(SPREAD));
        command.arg("--output").arg(self.path("counted")).args(args.split(' '));
        command
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn report(&self) -> Value {
        self.yarn.application(&self.id)
    }

    /// Waits for output in `counted` that is not there yet.
    #[track_caller]
    pub fn publishes(&self) {
        let before = part_lines(self.path("counted")).len();
        wait_until("more output", || part_lines(self.path("counted")).len() > before);
    }

    /// Waits until none of its applications and processes is left. Returns the JobManager's report.
    #[track_caller]
    pub fn ended(&self) -> Value {
        let report = self.yarn.ended(&self.id);
        self.yarn.task_managers(&self.id).iter().for_each(|it| _ = self.yarn.ended(it["id"].as_str().unwrap()));
        report
    }

    pub fn has_staged_files(&self) -> bool {
        fs::read_dir(self.path("staging")).is_ok_and(|mut it| it.next().is_some())
    }
}

impl Drop for Hosted {
    fn drop(&mut self) {
        if self.id.is_empty() {
            return;
        }
        _ = self.yarn("stop").arg(&self.id).output();
        if thread::panicking() {
            eprintln!("---- the logs of {} ----\n{}", self.id, self.yarn.logs(&self.id));
        }
    }
}
