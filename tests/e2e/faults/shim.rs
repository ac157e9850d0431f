//! Runs a small job under tests/faults/shim.c, which logs its changes to files and can make one go wrong.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{STRAIN, numbers_below};
use crate::recovery::Site;
use crate::support::{Running, root};

pub const KEYS: u64 = 8;

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    // Another test process may have the library loaded.
    let built = tempfile::NamedTempFile::new_in(folder).unwrap().into_temp_path();
    let flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-U_FORTIFY_SOURCE", "-pthread", "-o"];
    Command::new("cc").args(flags).arg(&built).arg(root().join("tests/faults/shim.c")).succeeds();
    built.persist(folder.join("shim.so")).unwrap();
    folder.join("shim.so")
});

/// Takes a checkpoint for each round, the last of them at the end of the input.
pub struct Tally {
    pub rounds: u64,
}

impl Tally {
    pub fn resume(&self, site: &Site, options: &str) -> Command {
        let mut command = site.resume(
            &format!("-Dexecution.checkpointing.interval=1ms -Dexecution.checkpointing.min-pause=10ms {options}"),
            STRAIN,
        );
        command.args(["tally", &KEYS.to_string(), &self.rounds.to_string()]);
        command
    }

    pub fn resume_under_shim(&self, site: &Site, options: &str) -> Command {
        let mut command = self.resume(site, options);
        command.env("LD_PRELOAD", &*LIBRARY).env("FAULT_FOLDER", site.durable()).env("FAULT_LOG", site.path("calls"));
        command
    }

    pub fn expected(&self) -> Vec<String> {
        numbers_below(KEYS * self.rounds)
    }
}

/// Its paths are relative to [`Site::durable`].
#[derive(Clone, Debug)]
pub struct Call {
    pub kind: String,
    pub path: PathBuf,
    /// Of a rename or a link.
    pub new_path: Option<PathBuf>,
}

pub struct Log {
    pub calls: Vec<Call>,
    /// How many calls had succeeded when the fault struck.
    pub fired_at: Option<usize>,
}

pub fn log(site: &Site) -> Log {
    let text = fs::read_to_string(site.path("calls")).unwrap();
    let calls = text.lines().filter_map(|line| {
        let mut fields = line.split('\t');
        let (kind, path) = (fields.next()?.into(), fields.next()?.into());
        Some(Call { kind, path, new_path: fields.next().map(PathBuf::from) })
    });
    Log { calls: calls.collect(), fired_at: text.lines().position(|line| line == "fired") }
}
