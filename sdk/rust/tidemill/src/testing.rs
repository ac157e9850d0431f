//! Runs a job from its own `cargo test`, on the real engine.
//!
//! ```no_run
//! use tidemill::testing::TestJob;
//!
//! let outputs = TestJob::new().input("names", ["ada", "ada"]).capture("report").run()?;
//! assert_eq!(outputs.records::<String>("report")?, ["ada came 2 times"]);
//! # Ok::<(), tidemill::testing::Error>(())
//! ```
//!
//! The engine is the program that `TIDEMILL` names or, without that, `tidemill` on the `PATH`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt, fs, io};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

/// One run of a job, with some of its sources and sinks replaced.
#[must_use]
pub struct TestJob {
    job: PathBuf,
    args: Vec<OsString>,
    parallelism: u32,
    settings: Vec<String>,
    inputs: BTreeMap<String, serde_json::Result<String>>,
    sinks: Vec<String>,
}

impl Default for TestJob {
    fn default() -> Self {
        Self::new()
    }
}

impl TestJob {
    /// The job of the package being tested, at parallelism 1.
    pub fn new() -> Self {
        Self::at(env::var_os("CARGO_MANIFEST_DIR").unwrap_or_else(|| ".".into()))
    }

    /// The job in this folder or `.wasm` file, at parallelism 1.
    pub fn at(job: impl Into<PathBuf>) -> Self {
        let (args, settings, inputs, sinks) = Default::default();
        Self { job: job.into(), args, parallelism: 1, settings, inputs, sinks }
    }

    /// Adds arguments for the job's `main`.
    pub fn args(mut self, args: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// The parallelism of the operators that state none.
    pub fn parallelism(self, parallelism: u32) -> Self {
        Self { parallelism, ..self }
    }

    /// Sets a configuration key, as `-D` does.
    pub fn config(mut self, key: &str, value: impl fmt::Display) -> Self {
        self.settings.push(format!("{key}={value}"));
        self
    }

    /// Makes the source with this id read these records, in order.
    pub fn input(mut self, source: &str, records: impl IntoIterator<Item: Serialize>) -> Self {
        let lines = records.into_iter().map(|record| Ok(serde_json::to_string(&record)? + "\n")).collect();
        self.inputs.insert(source.into(), lines);
        self
    }

    /// Keeps what the sink with this id is given, for [`Outputs::records`], in place of writing it.
    pub fn capture(mut self, sink: &str) -> Self {
        self.sinks.push(sink.into());
        self
    }

    /// Builds the job and runs it to its end. If it fails, the error holds what the engine said.
    pub fn run(mut self) -> Result<Outputs, Error> {
        let folder = TempDir::new()?;
        for (place, (source, lines)) in self.inputs.into_iter().enumerate() {
            let file = folder.path().join(format!("source-{place}.jsonl"));
            fs::write(&file, lines.map_err(|error| Error(format!("cannot encode the input of '{source}': {error}")))?)?;
            self.settings.push(format!("pipeline.replace-source.{source}={}", file.display()));
        }
        let mut sinks = BTreeMap::new();
        for (place, sink) in self.sinks.into_iter().enumerate() {
            let parts = folder.path().join(format!("sink-{place}"));
            fs::create_dir(&parts)?;
            self.settings.push(format!("pipeline.replace-sink.{sink}={}", parts.display()));
            sinks.insert(sink, parts);
        }
        let engine = env::var_os("TIDEMILL").unwrap_or_else(|| "tidemill".into());
        let run = Command::new(&engine)
            .args(["run", "-p", &self.parallelism.to_string()])
            .args(self.settings.iter().flat_map(|setting| ["-D", setting]))
            .arg(&self.job)
            .args(&self.args)
            .output()
            .map_err(|error| Error(format!("cannot start {engine:?}: {error}; put it on the PATH or set TIDEMILL")))?;
        if !run.status.success() {
            return Err(Error(format!("the job failed:\n{}", String::from_utf8_lossy(&run.stderr))));
        }
        Ok(Outputs { sinks, _folder: folder })
    }
}

/// What a finished job gave to the captured sinks.
#[derive(Debug)]
pub struct Outputs {
    sinks: BTreeMap<String, PathBuf>,
    _folder: TempDir,
}

impl Outputs {
    /// The records of the sink with this id: each subtask's in order, one subtask after another.
    pub fn records<T: DeserializeOwned>(&self, sink: &str) -> Result<Vec<T>, Error> {
        let folder = self.sinks.get(sink).ok_or_else(|| Error(format!("call `capture({sink:?})` before `run`")))?;
        let mut records = Vec::new();
        for part in parts_in(folder)? {
            for record in serde_json::Deserializer::from_slice(&fs::read(part)?).into_iter() {
                records.push(record.map_err(|error| Error(format!("cannot decode a record of '{sink}': {error}")))?);
            }
        }
        Ok(records)
    }
}

fn parts_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| name.as_encoded_bytes().starts_with(b"part-"));
    names.sort();
    Ok(names.into_iter().map(|name| folder.join(name)).collect())
}

/// Why a test could not run its job, or the job failed.
pub struct Error(String);

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self(format!("cannot use the test's temporary files: {error}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

// A failed test prints this form, so it keeps the engine's lines as they are.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
