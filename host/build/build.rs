//! Embeds `wit/` and the SDKs, so that the binary can build jobs without a checkout.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

#[path = "src/generated.rs"]
mod generated;

const FOLDERS: [&str; 4] = ["wit", "sdk/rust", "sdk/python", "sdk/js"];

fn main() -> io::Result<()> {
    let variable = |name| PathBuf::from(env::var_os(name).expect("Cargo sets this for a build script"));
    let root = variable("CARGO_MANIFEST_DIR").join("../..").canonicalize()?;

    let mut files = Vec::new();
    for folder in FOLDERS {
        for path in collect(&root, folder, &mut files)? {
            println!("cargo::rerun-if-changed={}", path.display());
        }
    }
    files.sort();

    let mut table = String::from("&[\n");
    for file in files {
        writeln!(table, "    ({file:?}, include_bytes!({:?})),", root.join(&file)).expect("a String can grow");
    }
    table.push(']');
    fs::write(variable("OUT_DIR").join("embedded.rs"), table)
}

/// Adds the files under `folder` to `files`, and returns the paths that Cargo should watch.
///
/// Cargo watches a folder with all that is in it. So one that holds something left out, such as `target`, is watched
/// entry by entry, and a file added directly to it is noticed with the next change to any other.
fn collect(root: &Path, folder: &str, files: &mut Vec<String>) -> io::Result<Vec<PathBuf>> {
    let path = root.join(folder);
    if !path.is_dir() {
        return Ok(vec![path]);
    }
    let mut watched = Vec::new();
    let mut whole = true;
    for entry in fs::read_dir(&path)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let relative = format!("{folder}/{name}");
        if generated::is_generated(&name) || is_own_tests(folder, &name) {
            whole = false;
        } else if entry.path().is_dir() {
            let inner = collect(root, &relative, files)?;
            whole &= inner == [entry.path()];
            watched.extend(inner);
        } else {
            files.push(relative);
            watched.push(entry.path());
        }
    }
    Ok(if whole { vec![path] } else { watched })
}

/// A template's tests belong to the user's project, and those under `src` may be modules that the SDK declares.
fn is_own_tests(folder: &str, name: &str) -> bool {
    matches!(name, "test" | "tests") && !folder.split('/').any(|part| matches!(part, "template" | "src"))
}
