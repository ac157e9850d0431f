//! Builds a TypeScript or JavaScript job: an engine that all jobs share, followed by the job's bundle.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::fingerprint::{self, Fingerprint};
use crate::interpreted::{append_files, only_output};
use crate::sdk::{self, Unpacked};
use crate::{Language, cache, step};

const SOURCE_EXTENSIONS: [&str; 7] = ["ts", "mts", "cts", "js", "mjs", "cjs", "json"];
const ENGINE_SOURCES: [&str; 5] =
    ["wit/", "sdk/js/src/", "sdk/js/package.json", "sdk/js/tools/engine.js", "sdk/js/tools/package-lock.json"];

/// The bundler read files that the fingerprint did not cover.
#[derive(Debug, thiserror::Error)]
#[error("the job's files keep changing while it is built")]
struct Uncovered;

pub fn build(job: &Path) -> Result<PathBuf> {
    // Only the bundler knows what a job imports from elsewhere, so what it read last time is remembered.
    let imports = cache::tool("js-imports", &job.to_string_lossy(), |_| Ok(()))?.join("imports.json");
    match build_covering(job, &imports) {
        Err(error) if error.is::<Uncovered>() => build_covering(job, &imports),
        built => built,
    }
}

fn build_covering(job: &Path, imports: &Path) -> Result<PathBuf> {
    let own = own_files(job)?;
    let imported: BTreeSet<PathBuf> =
        fs::read(imports).ok().and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default();
    let mut fingerprint = Fingerprint::new(Language::TypeScript);
    for file in own.union(&imported) {
        fingerprint.text(&file.to_string_lossy());
        fingerprint.file(file)?;
    }
    cache::component(job, &fingerprint, |scratch, output| {
        let unpacked = sdk::unpack(Language::TypeScript)?;
        let tools = install_tools(&unpacked)?;
        let bundle = scratch.join("bundle");
        let title = format!("Bundling {}", job.file_name().unwrap_or_default().display());
        let read = step::run(&title, script(&unpacked, "bundle.js", &tools).arg(job).arg(&bundle));
        let read = read.map_err(only_output)?;
        let read: BTreeSet<PathBuf> = serde_json::from_str(&read).context("the bundler did not list what it read")?;
        if !read.iter().all(|file| own.contains(file) || imported.contains(file)) {
            fs::write(imports, serde_json::to_vec(&(&read - &own))?)?;
            return Err(Uncovered.into());
        }
        append_files(&build_engine(&unpacked, &tools)?, &fs::read(bundle)?, output)
    })
}

fn own_files(job: &Path) -> Result<BTreeSet<PathBuf>> {
    if !job.is_dir() {
        return Ok([job.to_owned(), job.with_file_name("package.json"), job.with_file_name("tsconfig.json")].into());
    }
    let is_source =
        |file: &Path| SOURCE_EXTENSIONS.iter().any(|extension| file.extension() == Some(extension.as_ref()));
    Ok(fingerprint::files(job, is_source)?.iter().map(|file| job.join(file)).collect())
}

fn script(unpacked: &Unpacked, name: &str, tools: &Path) -> Command {
    let mut command = Command::new("node");
    command.arg(unpacked.sdk.join("tools").join(name)).arg(tools);
    command
}

fn install_tools(unpacked: &Unpacked) -> Result<PathBuf> {
    let pinned = unpacked.sdk.join("tools");
    cache::tool("componentize-js", &fs::read_to_string(pinned.join("package-lock.json"))?, |folder| {
        for name in ["package.json", "package-lock.json"] {
            fs::copy(pinned.join(name), folder.join(name))?;
        }
        let mut install = Command::new("npm");
        install.current_dir(folder).args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"]);
        step::run("Installing componentize-js and esbuild", &mut install).map(drop)
    })
}

fn build_engine(unpacked: &Unpacked, tools: &Path) -> Result<PathBuf> {
    const FILE: &str = "engine.wasm";
    // Not the whole SDK, since a new engine costs most of a minute.
    let mut sources = blake3::Hasher::new();
    for (name, contents) in sdk::files(Language::TypeScript) {
        if ENGINE_SOURCES.iter().any(|prefix| name.starts_with(prefix)) {
            sources.update(blake3::hash(contents).as_bytes());
        }
    }
    let folder = cache::tool("js-engine", &sources.finalize().to_hex(), |folder| {
        let mut command = script(unpacked, "engine.js", tools);
        command.arg(unpacked.wit.join("job.wit")).arg(folder.join(FILE));
        step::run("Building the JavaScript engine (once for this version of Tidemill)", &mut command).map(drop)
    })?;
    Ok(folder.join(FILE))
}
