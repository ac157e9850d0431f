//! Runs the binary, builds jobs and reads what they wrote.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

pub const BINARY: &str = env!("CARGO_BIN_EXE_tidemill");

/// The root of the repository.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// The binary, to be run in the root of the repository.
pub fn tidemill() -> Command {
    let mut command = Command::new(BINARY);
    command.current_dir(root()).env("RUST_BACKTRACE", "1");
    command
}

/// The component of a job such as `examples/wordcount` or `tests/jobs/topologies`. It is built once in a test process.
pub fn job(path: &str) -> PathBuf {
    static BUILT: LazyLock<Mutex<HashMap<String, Arc<OnceLock<PathBuf>>>>> = LazyLock::new(Mutex::default);
    let built = BUILT.lock().unwrap().entry(path.to_owned()).or_default().clone();
    built.get_or_init(|| root().join(tidemill().args(["build", path]).succeeds().stdout.trim_end())).clone()
}

/// `tidemill run OPTIONS JOB`, to which the job's arguments can be added.
pub fn run(options: &[&str], path: &str) -> Command {
    let mut command = tidemill();
    command.arg("run").args(options).arg(job(path));
    command
}

/// The lines of a folder's `part-*` files, sorted. A folder that was never made has none.
pub fn part_lines(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(Result::unwrap);
    let parts = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("part-"));
    sorted_lines(&parts.map(|part| fs::read_to_string(part.path()).unwrap()).collect::<String>())
}

pub fn sorted_lines(text: &str) -> Vec<String> {
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

pub trait Running {
    /// Runs it to its end with this standard input.
    fn fed(&mut self, input: &[u8]) -> Ran;

    /// Expects the exit code 0.
    #[track_caller]
    fn succeeds(&mut self) -> Ran {
        let ran = self.fed(b"");
        assert_eq!(ran.code, Some(0), "{}", ran.stderr);
        ran
    }

    /// Expects the exit code 1, and a plain error that holds each of the phrases.
    #[track_caller]
    fn fails_with(&mut self, phrases: &[&str]) -> Ran {
        let ran = self.fed(b"");
        assert_eq!(ran.code, Some(1), "{}", ran.stderr);
        assert!(phrases.iter().all(|phrase| ran.stderr.contains(phrase)), "wanted {phrases:?} in:\n{}", ran.stderr);
        assert!(!ran.stderr.to_lowercase().contains("stack backtrace"), "{}", ran.stderr);
        ran
    }
}

impl Running for Command {
    fn fed(&mut self, input: &[u8]) -> Ran {
        let mut child = self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        std::thread::scope(|scope| {
            // A job may end without reading it all.
            scope.spawn(move || _ = stdin.write_all(input));
            child.wait_with_output().unwrap().into()
        })
    }
}
