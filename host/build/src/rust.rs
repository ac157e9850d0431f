//! Builds a Rust job with Cargo, which also decides whether anything has changed.

use std::env;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::{cache, step};

const TARGET: &str = "wasm32-wasip2";

/// Beginnings of the names of variables that describe the host's build when `cargo run` or `cargo test` started us.
const OUTER_BUILD: [&str; 13] = [
    "CARGO_BIN_",
    "CARGO_BUILD_RUSTFLAGS",
    "CARGO_CRATE_NAME",
    "CARGO_ENCODED_RUSTFLAGS",
    "CARGO_INCREMENTAL",
    "CARGO_MAKEFLAGS",
    "CARGO_MANIFEST_",
    "CARGO_PKG_",
    "CARGO_PROFILE_",
    "OUT_DIR",
    "RUSTC_WORKSPACE_WRAPPER",
    "RUSTFLAGS",
    "RUSTUP_TOOLCHAIN",
];

/// What Cargo says when it has work to do, or waits for another Cargo's.
const SIGNS_OF_WORK: [&str; 5] = ["Compiling", "Downloading", "Updating", "build directory", "artifact directory"];

/// The part of a `compiler-artifact` message that says what was built.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

pub fn build(job: &Path) -> Result<PathBuf> {
    // Asking rustc takes as long as a build with nothing to do, so ask only at first and after a failure.
    cache::tool("rust-target", TARGET, |_| add_target_if_missing(job).map(drop))?;
    let messages = match compile(job) {
        Err(_) if add_target_if_missing(job)? => compile(job)?,
        result => result?,
    };
    component(job, &messages)
}

/// Returns whether it was missing.
fn add_target_if_missing(job: &Path) -> Result<bool> {
    let mut rustc = tool("rustc", job);
    rustc.args(["--print", "target-libdir", "--target", TARGET]).stderr(Stdio::inherit());
    let answer = rustc.output().map_err(|error| step::cannot_start(&rustc, error))?;
    ensure!(answer.status.success(), "rustc does not work in {}, or is too old to know {TARGET}", job.display());
    if Path::new(String::from_utf8_lossy(&answer.stdout).trim()).is_dir() {
        return Ok(false);
    }
    let _lock = cache::lock(Path::new(TARGET))?;
    step::run(&format!("Adding Rust's {TARGET} target"), tool("rustup", job).args(["target", "add", TARGET]))
        .with_context(|| format!("a Rust job needs the standard library for {TARGET}"))?;
    Ok(true)
}

/// Returns Cargo's JSON messages.
fn compile(job: &Path) -> Result<String> {
    let mut cargo = tool("cargo", job);
    cargo.args(["build", "--release", "--target", TARGET, "--message-format", "json-render-diagnostics"]);
    if io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none() {
        cargo.args(["--color", "always"]);
    }
    cargo.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = cargo.spawn().map_err(|error| step::cannot_start(&cargo, error))?;
    let stderr = child.stderr.take().context("Cargo's standard error is not a pipe")?;
    let relay = thread::spawn(|| relay_once_working(stderr, io::stderr()));
    let output = child.wait_with_output()?;
    let withheld = relay.join().unwrap_or_default();
    if !output.status.success() {
        eprint!("{}", String::from_utf8_lossy(&withheld));
        bail!("Cargo could not build {}", job.display());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Passes Cargo's progress on once it shows work, so that an unchanged job is silent. Returns what it did not pass on.
fn relay_once_working(from: impl Read, mut to: impl Write) -> Vec<u8> {
    let mut withheld = Vec::new();
    let mut working = false;
    for line in BufReader::new(from).split(b'\n').map_while(Result::ok) {
        working = working || SIGNS_OF_WORK.iter().any(|sign| String::from_utf8_lossy(&line).contains(sign));
        withheld.extend(line);
        withheld.push(b'\n');
        if working {
            // The build goes on even if nobody reads its progress.
            to.write_all(&withheld).ok();
            withheld.clear();
        }
    }
    withheld
}

fn component(job: &Path, messages: &str) -> Result<PathBuf> {
    let manifest = job.join("Cargo.toml");
    let mut components: Vec<PathBuf> = messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Artifact>(line).ok())
        .filter(|artifact| artifact.manifest_path == manifest)
        .flat_map(|artifact| artifact.filenames)
        .filter(|file| file.extension().is_some_and(|extension| extension == "wasm"))
        .collect();
    match components.len() {
        1 => Ok(components.remove(0)),
        0 => bail!(
            "{} builds no program: a job is a package with src/main.rs or a cdylib. In a workspace, name the member's \
             folder",
            manifest.display()
        ),
        _ => {
            let files: Vec<String> = components.iter().map(|file| file.display().to_string()).collect();
            bail!("{} builds several programs: name one of {}", manifest.display(), files.join(", "))
        }
    }
}

/// Runs in the job's folder, so that its own `rust-toolchain.toml` and `.cargo/config.toml` apply.
fn tool(program: &str, job: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(job).stdin(Stdio::null());
    if env::var_os("CARGO").is_some() {
        for (name, _) in env::vars_os() {
            if OUTER_BUILD.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes())) {
                command.env_remove(name);
            }
        }
    }
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cargo_is_heard_only_when_it_has_work() {
        let idle = "warning: unused variable\n    Finished `release` profile\n";
        let mut shown = Vec::new();
        assert_eq!(relay_once_working(idle.as_bytes(), &mut shown), idle.as_bytes());
        assert_eq!(shown, b"");

        let busy = "warning: unused key\n   Compiling job\n    Finished `release` profile\n";
        assert_eq!(relay_once_working(busy.as_bytes(), &mut shown), b"");
        assert_eq!(shown, busy.as_bytes());
    }

    #[test]
    fn the_component_is_the_one_wasm_file_of_the_jobs_own_package() {
        let artifact = |package: &str, file: &str| {
            format!(r#"{{"manifest_path":"/{package}/Cargo.toml","filenames":["/t/lib.rlib","/t/{file}"]}}"#) + "\n"
        };
        let find = |messages: &str| component(Path::new("/job"), messages).map_err(|error| error.to_string());
        let others = artifact("dependency", "dependency.wasm") + "{\"reason\":\"build-finished\"}\n";
        let one = others.clone() + &artifact("job", "a.wasm");

        assert_eq!(find(&one), Ok("/t/a.wasm".into()));
        assert!(find(&others).unwrap_err().contains("builds no program"));
        assert!(find(&(one + &artifact("job", "b.wasm"))).unwrap_err().contains("/t/a.wasm, /t/b.wasm"));
    }
}
