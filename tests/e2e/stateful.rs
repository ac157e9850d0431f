//! Runs tests/jobs/stateful, and other jobs that a test stops or inspects on their way.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use crate::cluster::harness::PATIENCE;
use crate::examples::Language;
use crate::support::{Running, job, sorted_lines, tidemill};

pub const HASHMAP: &str = "-D state.backend.type=hashmap";
pub const ROCKSDB: &str = "-D state.backend.type=rocksdb";

/// A command line for a job. Options are Tidemill's and arguments the job's, both parted by spaces.
#[derive(Clone)]
pub struct Job {
    path: String,
    options: Vec<String>,
    args: Vec<String>,
}

pub fn scenario(language: Language, name: &str) -> Job {
    let path = match language {
        Language::Rust => "tests/jobs/stateful",
        Language::Python => "tests/jobs/stateful/python",
        Language::TypeScript => "tests/jobs/stateful/ts",
    };
    Job::at(path).args(&format!("--scenario {name}"))
}

impl Job {
    pub fn at(path: &str) -> Self {
        Self { path: path.to_owned(), options: Vec::new(), args: Vec::new() }
    }

    pub fn options(&self, words: &str) -> Self {
        let mut job = self.clone();
        job.options.extend(words.split_whitespace().map(str::to_owned));
        job
    }

    pub fn args(&self, words: &str) -> Self {
        let mut job = self.clone();
        job.args.extend(words.split_whitespace().map(str::to_owned));
        job
    }

    pub fn from(&self, savepoint: &Path) -> Self {
        let mut job = self.clone();
        job.options.extend(["-s".to_owned(), savepoint.display().to_string()]);
        job
    }

    /// `verb` is `run` or `plan`.
    pub fn command(&self, verb: &str) -> Command {
        let mut command = tidemill();
        command.arg(verb).args(&self.options).arg(job(&self.path)).args(&self.args);
        command
    }

    /// Runs it to its end, and returns the lines that it printed.
    #[track_caller]
    pub fn finish(&self) -> Vec<String> {
        sorted_lines(&self.command("run").succeeds().stdout)
    }

    /// It takes a checkpoint only when it is asked to.
    pub fn start(&self) -> Live {
        let folder = tempfile::tempdir().unwrap();
        let mut job = self.options("-D rest.port=0 -D restart-strategy.type=none");
        job = job.options("-D execution.checkpointing.interval=1h -D");
        job.options.push(format!("execution.checkpointing.dir={}", folder.path().join("checkpoints").display()));
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| File::create(folder.path().join(name)).unwrap());
        let child = job.command("run").stdin(Stdio::piped()).stdout(stdout).stderr(stderr).spawn().unwrap();
        Live { child, folder }
    }

    /// Starts it, and waits until each of its splits stands before `number`.
    #[track_caller]
    pub fn pause_at(&self, number: i64, splits: usize) -> Live {
        let mut live = self.args(&format!("--pause-at {number}")).start();
        live.until("it has paused", |live| (live.stderr().matches("paused\n").count() == splits).then_some(()));
        live
    }

    #[track_caller]
    pub fn stop_at(&self, number: i64) -> Stopped {
        self.pause_at(number, 1).stop("")
    }
}

pub struct Live {
    child: Child,
    folder: TempDir,
}

pub struct Stopped {
    pub savepoint: PathBuf,
    pub printed: Vec<String>,
    pub stderr: String,
    _folder: TempDir,
}

impl Live {
    pub fn printed(&self) -> Vec<String> {
        sorted_lines(&fs::read_to_string(self.folder.path().join("stdout")).unwrap())
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.folder.path().join("stderr")).unwrap()
    }

    pub fn feed(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn until<T>(&mut self, what: &str, mut look: impl FnMut(&mut Self) -> Option<T>) -> T {
        let began = Instant::now();
        loop {
            let ended = self.child.try_wait().unwrap();
            if let Some(found) = look(self) {
                return found;
            }
            assert!(ended.is_none() && began.elapsed() < PATIENCE, "waited in vain until {what}:\n{}", self.stderr());
            std::thread::sleep(Duration::from_millis(25));
        }
    }

    /// `tidemill VERB -m ADDRESS JOB_ID`, once the job is running.
    #[track_caller]
    pub fn order(&mut self, verb: &str) -> Command {
        let address = self.until("it serves REST", |live| {
            Some(live.stderr().split_once("REST: http://")?.1.split_once('\n')?.0.to_owned())
        });
        let id = self.until("it is running", |_| {
            let jobs = tidemill().args(["list", "-m", &address]).fed(b"").stdout;
            let line = jobs.lines().find(|line| line.to_uppercase().contains("RUNNING"))?;
            line.split_whitespace().find(|word| word.len() == 32).map(str::to_owned)
        });
        let mut command = tidemill();
        command.args([verb, "-m", &address, &id]);
        command
    }

    /// Takes a checkpoint, and returns what `inspect --json` says of it.
    #[track_caller]
    pub fn checkpoint(&mut self) -> Value {
        self.order("checkpoint").succeeds();
        listing(&self.folder.path().join("checkpoints"))
    }

    #[track_caller]
    pub fn stop(mut self, flags: &str) -> Stopped {
        let folder = tempfile::tempdir().unwrap();
        let ran = self.order("stop").arg("-p").arg(folder.path()).args(flags.split_whitespace()).fed(b"");
        assert_eq!(ran.code, Some(0), "{}\n{}", ran.stderr, self.stderr());
        self.wait();
        let savepoint = fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
        Stopped { savepoint, printed: self.printed(), stderr: self.stderr(), _folder: folder }
    }

    /// Closes its standard input, and returns the lines that it has printed by its end.
    #[track_caller]
    pub fn finish(mut self) -> Vec<String> {
        self.child.stdin.take();
        self.wait();
        self.printed()
    }

    /// Waits for its end, whatever its exit code, and returns its standard error.
    #[track_caller]
    pub fn ended(mut self) -> String {
        self.until("it has ended", |live| live.child.try_wait().unwrap());
        self.stderr()
    }

    #[track_caller]
    fn wait(&mut self) {
        let status = self.until("it has ended", |live| live.child.try_wait().unwrap());
        assert!(status.success(), "{status}: {}", self.stderr());
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub fn inspect(snapshot: &Path, flags: &str) -> Command {
    let mut command = tidemill();
    command.arg("inspect").arg(snapshot).args(flags.split_whitespace());
    command
}

#[track_caller]
pub fn listing(snapshot: &Path) -> Value {
    serde_json::from_str(&inspect(snapshot, "--json").succeeds().stdout).unwrap()
}

/// How many entries of a kind a listing has, in all operators.
pub fn entries(listing: &Value, kind: &str) -> u64 {
    let states = listing["operators"].as_array().unwrap().iter().flat_map(|it| it["states"].as_array().unwrap());
    states.filter(|state| state["kind"] == kind).map(|state| state["entries"].as_u64().unwrap()).sum()
}

pub fn joined(items: impl IntoIterator<Item: ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}
