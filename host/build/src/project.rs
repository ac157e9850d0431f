//! A user's project: made from a template, with its own copy of the SDK for editors, test runners and Cargo.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::{Language, cache, sdk};

const SDK_COPY: &str = ".tidemill";

/// Where a project may name [`SDK_COPY`], which a fresh clone of it lacks.
const SETTINGS: [&str; 4] = ["Cargo.toml", "pyproject.toml", "package.json", "tsconfig.json"];

/// Writes a working job with a test into `folder`, which must be new or empty. The job is named after it.
pub fn new_project(folder: &Path, language: Language) -> Result<()> {
    let mut template = sdk::template(language).peekable();
    ensure!(template.peek().is_some(), "this binary was built without {}/template", language.sdk_folder());
    fs::create_dir_all(folder).with_context(|| format!("cannot create the folder {}", folder.display()))?;
    ensure!(fs::read_dir(folder)?.next().is_none(), "{} is not empty: name a new or empty folder", folder.display());

    let folder = folder.canonicalize()?;
    let name = package_name(&folder.file_name().unwrap_or_default().to_string_lossy());
    for (file, contents) in template {
        let path = folder.join(file.strip_suffix(".in").unwrap_or(file));
        sdk::write_if_different(&path, str::from_utf8(contents)?.replace("{{name}}", &name).as_bytes())?;
    }
    refresh_sdk(&folder, language)
}

pub fn refers_to_sdk(job: &Path) -> bool {
    job.join(SDK_COPY).is_dir()
        || SETTINGS.iter().any(|file| fs::read_to_string(job.join(file)).is_ok_and(|text| names_sdk_copy(&text)))
}

pub fn refresh_sdk(project: &Path, language: Language) -> Result<()> {
    let copy = project.join(SDK_COPY);
    let _lock = cache::lock(&copy)?;
    sdk::write_if_different(&copy.join(".gitignore"), b"*\n")?;
    sdk::mirror(language, &copy)
}

fn names_sdk_copy(settings: &str) -> bool {
    settings.contains(&format!("{SDK_COPY}/"))
}

/// The nearest name that Cargo, pip and npm all accept, and that is not the SDK's own or one that Cargo reserves.
fn package_name(folder: &str) -> String {
    let folder = folder.to_ascii_lowercase();
    let words: Vec<&str> = folder.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name = words.join("-");
    match name.as_str() {
        "" => "job".to_owned(),
        "tidemill" | "build" | "deps" | "examples" | "incremental" | "test" => format!("{name}-job"),
        _ if name.starts_with(|c: char| c.is_ascii_digit()) => format!("job-{name}"),
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_folder_gives_a_valid_package_name() {
        let folders = ["delays", "My \"Job\" (2)", "2024_q1", "Tidemill", "流"];
        assert_eq!(folders.map(package_name), ["delays", "my-job-2", "job-2024-q1", "tidemill-job", "job"]);
    }
}
