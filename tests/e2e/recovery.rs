//! A job's folders, through the several processes that it may take to finish.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use crate::cluster::harness::PATIENCE;
use crate::examples::assert_same;
use crate::support::{Running, job, tidemill};

pub const METADATA: &str = "_metadata";
const SIGKILL: i32 = 9;

pub struct Site {
    folder: TempDir,
    /// Every published file that has been seen, as it was then.
    published: BTreeMap<PathBuf, String>,
}

impl Site {
    pub fn new() -> Self {
        let folder = tempfile::tempdir_in(std::env::temp_dir().canonicalize().unwrap()).unwrap();
        fs::create_dir(folder.path().join("durable")).unwrap();
        Self { folder, published: BTreeMap::new() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Holds `checkpoints` and `output`.
    pub fn durable(&self) -> PathBuf {
        self.path("durable")
    }

    pub fn checkpoints(&self) -> PathBuf {
        self.durable().join("checkpoints")
    }

    pub fn output(&self) -> PathBuf {
        self.durable().join("output")
    }

    /// Runs the job from its latest checkpoint, or from the start if none has completed. Its arguments can be added.
    pub fn resume(&self, options: &str, path: &str) -> Command {
        let mut command = tidemill();
        command.arg("run").arg(format!("-Dexecution.checkpointing.dir={}", self.checkpoints().display()));
        command.arg(format!("-Dio.tmp.dirs={}", self.path("tmp").display())).args(options.split_whitespace());
        if !self.metadata_files().is_empty() {
            command.arg("-s").arg(self.checkpoints());
        }
        command.arg(job(path)).arg("--output").arg(self.output());
        command
    }

    pub fn start(&self, command: &mut Command) -> Process {
        let log = self.path("stderr");
        let child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log).unwrap()).spawn();
        Process { child: child.unwrap(), log }
    }

    /// Of the completed checkpoints, by number.
    pub fn metadata_files(&self) -> BTreeMap<u64, PathBuf> {
        let number = |path: &Path| path.parent()?.file_name()?.to_str()?.strip_prefix("chk-")?.parse().ok();
        let files = files_under(&self.checkpoints()).into_iter().filter(|path| path.ends_with(METADATA));
        files.map(|path| (number(&path).unwrap(), path)).collect()
    }

    /// 0 if there is none.
    pub fn latest_checkpoint(&self) -> u64 {
        self.metadata_files().pop_last().map_or(0, |(number, _)| number)
    }

    /// Reads the newly published files, as a consumer would while the job runs.
    pub fn consume(&mut self) {
        for path in files_under(&self.output()).into_iter().filter(|path| is_published(path)) {
            self.published.entry(path).or_insert_with_key(|path| contents(path).unwrap());
        }
    }

    /// Each after its folder under the output, if it is in one. Asserts that no file has changed or gone.
    pub fn published_lines(&mut self) -> Vec<String> {
        self.consume();
        let mut lines = Vec::new();
        for (path, text) in &self.published {
            assert!(contents(path).as_ref() == Some(text), "{path:?} changed after it was published");
            let folder = path.parent().unwrap().strip_prefix(self.output()).unwrap();
            let prefix = folder.iter().map(|name| format!("{}/", name.display())).collect::<String>();
            lines.extend(text.lines().map(|line| format!("{prefix}{line}")));
        }
        lines
    }

    /// Published files never change, so what holds of them now has held all along.
    #[track_caller]
    pub fn assert_published_within(&mut self, expected: &[String], what: &str) {
        let mut allowed: BTreeMap<&str, i64> = BTreeMap::new();
        expected.iter().for_each(|line| *allowed.entry(line).or_default() += 1);
        for line in self.published_lines() {
            let left = allowed.get_mut(&*line).map(|count| std::mem::replace(count, *count - 1));
            assert!(left > Some(0), "{what}: {line:?} is published wrongly or too often");
        }
    }

    /// The output is exact, and nothing is left but it and whole checkpoints.
    #[track_caller]
    pub fn assert_finished(&mut self, expected: &[String], what: &str) {
        assert_same(expected, &self.published_lines(), what);
        assert_eq!(self.litter(), Vec::<PathBuf>::new(), "{what}: litter");
    }

    pub fn litter(&self) -> Vec<PathBuf> {
        let mut litter = BTreeSet::from_iter(files_under(&self.durable()));
        litter.retain(|path| !is_published(path));
        for metadata in files_under(&self.checkpoints()).into_iter().filter(|path| path.ends_with(METADATA)) {
            for kept in runs(&metadata).into_iter().chain([metadata.with_file_name("_completed"), metadata]) {
                litter.remove(&kept);
            }
        }
        litter.into_iter().chain(files_under(&self.path("tmp"))).collect()
    }
}

fn contents(path: &Path) -> Option<String> {
    if path.extension().is_some_and(|it| it == "parquet") {
        crate::formats::parquet_lines(path)
    } else {
        fs::read_to_string(path).ok()
    }
}

fn is_published(path: &Path) -> bool {
    path.file_name().unwrap().to_string_lossy().starts_with("part-")
}

/// The folder may be changing.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let is_folder = |entry: &fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
    entries.flat_map(|entry| if is_folder(&entry) { files_under(&entry.path()) } else { vec![entry.path()] }).collect()
}

/// What a checkpoint holds for each subtask of each operator.
pub fn parts(metadata: &Path) -> Vec<Value> {
    let text = fs::read_to_string(metadata).unwrap();
    let json: Value = serde_json::from_str(text.split_once('\n').unwrap().1).unwrap();
    let operators = json["operators"].as_array().unwrap();
    operators.iter().flat_map(|operator| operator["subtasks"].as_array().unwrap().clone()).collect()
}

/// The files that a checkpoint needs besides its metadata.
pub fn runs(metadata: &Path) -> Vec<PathBuf> {
    let (shared, parts) = (metadata.parent().unwrap().with_file_name("shared"), parts(metadata));
    let runs = parts.iter().flat_map(|part| part["runs"].as_array().into_iter().flatten().chain(part.get("lists")));
    runs.map(|run| shared.join(run["name"].as_str().unwrap())).collect()
}

/// Is killed when dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    /// The address of its REST API and the id of its job, once it has both.
    fn served_job(&self) -> Option<(String, String)> {
        let address = self.stderr().split_once("REST: http://")?.1.split_once('\n')?.0.to_owned();
        let jobs = tidemill().args(["list", "-m", &address]).fed(b"").stdout;
        Some((address, jobs.split_whitespace().find(|word| word.len() == 32)?.to_owned()))
    }

    /// `tidemill VERB -m ADDRESS JOB_ID`
    #[track_caller]
    pub fn order(&self, verb: &str) -> Command {
        let ((address, id), mut command) = (self.served_job().unwrap(), tidemill());
        command.args([verb, "-m", &address, &id]);
        command
    }

    pub fn progress(&self) -> Option<Value> {
        let (address, id) = self.served_job()?;
        let url = format!("http://{address}/jobs/{id}/progress");
        Command::new("curl").args(["-fs", "--noproxy", "*", &url]).fed(b"").stdout.parse().ok()
    }

    /// Returns false if the process ended first.
    #[track_caller]
    pub fn runs_until(&mut self, mut event: impl FnMut(&Self) -> bool) -> bool {
        let began = Instant::now();
        while self.child.try_wait().unwrap().is_none() {
            if event(self) {
                return true;
            }
            assert!(began.elapsed() < PATIENCE, "it hangs:\n{}", self.stderr());
            std::thread::sleep(Duration::from_millis(3));
        }
        false
    }

    #[track_caller]
    pub fn end(&mut self) -> ExitStatus {
        self.runs_until(|_| false);
        self.child.wait().unwrap()
    }

    /// Returns whether that is what ended it.
    pub fn kill(&mut self) -> bool {
        self.child.kill().unwrap();
        was_killed(self.child.wait().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

pub fn was_killed(status: ExitStatus) -> bool {
    status.signal() == Some(SIGKILL)
}
