//! Tells which language a job is written in.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};

/// A language that has an SDK.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Rust,
    Python,
    /// Also plain JavaScript.
    TypeScript,
}

/// Files that settle a folder's language. The first one found wins.
const MANIFESTS: [(&str, Language); 4] = [
    ("Cargo.toml", Language::Rust),
    ("package.json", Language::TypeScript),
    ("pyproject.toml", Language::Python),
    ("requirements.txt", Language::Python),
];

impl Language {
    /// The SDK's folder, relative to the root of the checkout or of an unpacked copy.
    pub(crate) fn sdk_folder(self) -> &'static str {
        match self {
            Self::Rust => "sdk/rust",
            Self::Python => "sdk/python",
            Self::TypeScript => "sdk/js",
        }
    }

    pub(crate) fn of_job(job: &Path) -> Result<Self> {
        if job.is_dir() {
            return Self::of_folder(job);
        }
        match Self::of_script(job) {
            Some(language) => Ok(language),
            None if job.extension().is_some_and(|extension| extension == "rs") || job.ends_with("Cargo.toml") => {
                bail!("{} is only part of a Rust job: name the folder that holds its Cargo.toml", job.display())
            }
            None => bail!(
                "{} is not a job: name a .wasm file, a project's folder, or one .py, .ts, .js or .mjs file",
                job.display()
            ),
        }
    }

    fn of_script(file: &Path) -> Option<Self> {
        match file.extension()?.to_str()? {
            "py" => Some(Self::Python),
            "ts" | "js" | "mjs" => Some(Self::TypeScript),
            _ => None,
        }
    }

    fn of_folder(folder: &Path) -> Result<Self> {
        if let Some((_, language)) = MANIFESTS.iter().find(|(manifest, _)| folder.join(manifest).is_file()) {
            return Ok(*language);
        }
        let (mut entry_points, mut others) = (Vec::new(), Vec::new());
        for place in [folder.to_owned(), folder.join("src")].iter().filter(|place| place.is_dir()) {
            for entry in fs::read_dir(place).with_context(|| format!("cannot read {}", place.display()))? {
                let file = entry?.path();
                let is_entry_point = file.file_stem().is_some_and(|s| s == "job" || s == "main" || s == "index");
                if is_entry_point { &mut entry_points } else { &mut others }.extend(Self::of_script(&file));
            }
        }
        let languages = if entry_points.is_empty() { others } else { entry_points };
        match languages.split_first() {
            Some((first, rest)) if rest.iter().all(|language| language == first) => Ok(*first),
            Some(_) => bail!("{} holds both Python and JavaScript: name the job's own file", folder.display()),
            None => bail!(
                "{} holds no job: it has no Cargo.toml, pyproject.toml or package.json, and no .py, .ts, .js or .mjs \
                 file. `tidemill new` starts one",
                folder.display()
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recognise(files: &[&str], job: &str) -> Result<Language, String> {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("src")).unwrap();
        for file in files {
            fs::write(folder.path().join(file), "").unwrap();
        }
        Language::of_job(&folder.path().join(job)).map_err(|error| error.to_string())
    }

    #[test]
    fn a_manifest_outranks_an_entry_point_which_outranks_other_files() {
        assert_eq!(recognise(&["Cargo.toml", "main.py"], ""), Ok(Language::Rust));
        assert_eq!(recognise(&["src/job.ts", "plot.py"], ""), Ok(Language::TypeScript));
        assert_eq!(recognise(&["delays.py"], ""), Ok(Language::Python));
        assert_eq!(recognise(&["Cargo.toml", "delays.mjs"], "delays.mjs"), Ok(Language::TypeScript));
    }

    #[test]
    fn anything_else_is_refused_with_a_remedy() {
        assert!(recognise(&[], "").unwrap_err().contains("tidemill new"));
        assert!(recognise(&["a.py", "b.js"], "").unwrap_err().contains("name the job's own file"));
        assert!(recognise(&["main.rs"], "main.rs").unwrap_err().contains("holds its Cargo.toml"));
        assert!(recognise(&["rows.csv"], "rows.csv").unwrap_err().contains("name a .wasm file"));
    }
}
