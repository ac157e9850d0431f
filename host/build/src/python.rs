//! Builds a Python job: an interpreter that all jobs share, followed by an archive of the job's files.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::json;

use crate::fingerprint::{self, Fingerprint};
use crate::interpreted::{append_files, only_output};
use crate::sdk::{self, Unpacked};
use crate::{Language, cache, step};

/// The version that componentize-py carries.
const GUEST_PYTHON: &str = "3.14";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    project: ProjectTable,
    tool: ToolTable,
    /// Where a single file's `# /// script` block lists them.
    dependencies: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ProjectTable {
    dependencies: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolTable {
    tidemill: Settings,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    /// The module that defines `main`.
    entry: Option<String>,
    /// Data files and folders to bundle, besides those inside packages.
    include: Vec<PathBuf>,
}

struct Project {
    folder: PathBuf,
    entry: Option<String>,
    /// Relative to `folder`.
    files: Vec<PathBuf>,
    /// Arguments for pip.
    requirements: Vec<String>,
    /// The requirements files and wheels that those may name.
    requirement_files: Vec<PathBuf>,
}

pub fn build(job: &Path) -> Result<PathBuf> {
    let project = if job.is_dir() { Project::of_folder(job)? } else { Project::of_file(job)? };
    let mut fingerprint = Fingerprint::new(Language::Python);
    fingerprint.text(project.entry.as_deref().unwrap_or_default());
    fingerprint.text(&project.dependencies_id()?);
    project.add_files(&project.files, &mut fingerprint)?;
    cache::component(job, &fingerprint, |scratch, output| {
        let unpacked = sdk::unpack(Language::Python)?;
        let tools = install_tools(&unpacked)?;
        let packages = project.install_dependencies(&tools)?;
        let interpreter = build_interpreter(&unpacked, &tools)?;
        let (request, archive) = (scratch.join("request.json"), scratch.join("job.zip"));
        let name = job.file_name().unwrap_or_default().to_string_lossy();
        let document = json!({
            "name": name, "folder": project.folder, "entry": project.entry, "files": project.files,
            "single": !job.is_dir(), "packages": packages, "modules": interpreter.join("modules.txt"),
            "archive": archive,
        });
        fs::write(&request, document.to_string())?;
        let script = unpacked.sdk.join("build_tools/package.py");
        step::run(&format!("Packing {name}"), python(&tools).arg(script).arg(request)).map_err(only_output)?;
        append_files(&interpreter.join("interpreter.wasm"), &fs::read(archive)?, output)
    })
}

impl Project {
    fn of_folder(folder: &Path) -> Result<Self> {
        let path = folder.join("pyproject.toml");
        let manifest = if path.exists() { parse(&fs::read_to_string(&path)?, &path)? } else { Manifest::default() };
        let Settings { entry, include } = manifest.tool.tidemill;
        let in_package = |file: &Path| {
            let mut parents = file.ancestors().skip(1).filter(|parent| parent.file_name().is_some());
            parents.any(|parent| folder.join(parent).join("__init__.py").exists())
        };
        let within = |file: &Path, included: &Path| file.starts_with(included.strip_prefix(".").unwrap_or(included));
        let files = fingerprint::files(folder, |file| {
            include.iter().any(|included| within(file, included))
                || (!is_test(file) && (has_extension(file, "py") || in_package(file)))
        })?;
        for included in &include {
            let found = files.iter().any(|file| within(file, included));
            ensure!(
                found,
                "{}: `include` names {}, but the project has no such file",
                path.display(),
                included.display()
            );
        }
        let mut requirements = without_sdk(manifest.project.dependencies);
        if folder.join("requirements.txt").exists() {
            requirements.push("--requirement=requirements.txt".to_owned());
        }
        let requirement_files = fingerprint::files(folder, |file| {
            has_extension(file, "whl")
                || (has_extension(file, "txt") && file.to_string_lossy().starts_with("requirements"))
        })?;
        Ok(Self { folder: folder.to_owned(), entry, files, requirements, requirement_files })
    }

    /// The modules beside the file are offered too, and those that it imports are kept.
    fn of_file(file: &Path) -> Result<Self> {
        let folder = file.parent().context("the job has no folder")?.to_owned();
        let entry = file.file_stem().and_then(OsStr::to_str).filter(|stem| !stem.contains('.'));
        let entry = entry.with_context(|| format!("Python cannot import {}: rename it", file.display()))?;
        let source = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        let manifest = parse(&script_block(&String::from_utf8_lossy(&source)), file)?;
        let mut files = Vec::new();
        for sibling in fs::read_dir(&folder)? {
            let name = PathBuf::from(sibling?.file_name());
            let path = folder.join(&name);
            if has_extension(&name, "py") && name.to_str().is_some() && path.is_file() && fs::File::open(path).is_ok() {
                files.push(name);
            }
        }
        files.sort();
        let requirements = without_sdk(manifest.dependencies);
        Ok(Self { folder, entry: Some(entry.to_owned()), files, requirements, requirement_files: Vec::new() })
    }

    fn add_files(&self, files: &[PathBuf], fingerprint: &mut Fingerprint) -> Result<()> {
        files.iter().try_for_each(|file| {
            fingerprint.text(file.to_str().with_context(|| format!("rename {}: it is not UTF-8", file.display()))?);
            fingerprint.file(&self.folder.join(file))
        })
    }

    fn dependencies_id(&self) -> Result<String> {
        let mut fingerprint = Fingerprint::new(Language::Python);
        fingerprint.text(&self.requirements.join("\n"));
        self.add_files(&self.requirement_files, &mut fingerprint)?;
        Ok(fingerprint.finish())
    }

    fn install_dependencies(&self, tools: &Path) -> Result<Option<PathBuf>> {
        if self.requirements.is_empty() {
            return Ok(None);
        }
        let installed = cache::tool("python-packages", &self.dependencies_id()?, |folder| {
            let mut install = pip_install(tools);
            install.current_dir(&self.folder).args(["--no-compile", "--only-binary=:all:", "--platform=any"]);
            install.args(["--implementation=py", "--abi=none", "--python-version", GUEST_PYTHON]);
            install.arg("--target").arg(folder).args(&self.requirements);
            step::run("Installing the job's dependencies", &mut install).map(drop).map_err(explain_missing_wheel)
        })?;
        Ok(Some(installed))
    }
}

fn parse(text: &str, path: &Path) -> Result<Manifest> {
    toml::from_str(text).with_context(|| format!("cannot read the settings in {}", path.display()))
}

/// The TOML of a script's inline metadata (PEP 723).
fn script_block(source: &str) -> String {
    let block = source.lines().skip_while(|line| line.trim_end() != "# /// script").skip(1);
    let lines = block.take_while(|line| line.trim_end() != "# ///").map_while(|line| line.strip_prefix('#'));
    lines.collect::<Vec<_>>().join("\n")
}

/// The SDK is a part of the interpreter, and is never fetched.
fn without_sdk(mut requirements: Vec<String>) -> Vec<String> {
    let ends_name = |letter: char| !(letter.is_alphanumeric() || "-_.".contains(letter));
    requirements
        .retain(|each| !each.trim().split(ends_name).next().is_some_and(|name| name.eq_ignore_ascii_case("tidemill")));
    requirements
}

fn has_extension(file: &Path, extension: &str) -> bool {
    file.extension().is_some_and(|found| found == extension)
}

fn is_test(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    file.starts_with("tests") || name == "conftest.py" || (name.starts_with("test_") && name.ends_with(".py"))
}

fn python(tools: &Path) -> Command {
    let mut command = Command::new(tools.join("bin/python"));
    command.arg("-I");
    command
}

fn pip_install(tools: &Path) -> Command {
    let mut command = python(tools);
    command.args(["-m", "pip", "install", "--quiet", "--no-input", "--disable-pip-version-check"]);
    command
}

fn install_tools(unpacked: &Unpacked) -> Result<PathBuf> {
    let pins = unpacked.sdk.join("build_tools/requirements.txt");
    cache::tool("componentize-py", &fs::read_to_string(&pins)?, |folder| {
        let create = "import sys, venv\n\
            if sys.version_info < (3, 11): sys.exit('python3 must be 3.11 or later, and is ' + sys.version)\n\
            venv.main(sys.argv[1:])";
        step::run("Setting up Python tools", Command::new("python3").args(["-I", "-c", create]).arg(folder))?;
        step::run("Installing componentize-py", pip_install(folder).arg("--requirement").arg(&pins)).map(drop)
    })
}

/// Returns a folder with `interpreter.wasm`, and `modules.txt`, which lists what it can import.
fn build_interpreter(unpacked: &Unpacked, tools: &Path) -> Result<PathBuf> {
    cache::tool("python-interpreter", &Fingerprint::new(Language::Python).finish(), |folder| {
        // A copy, because the interpreter writes bytecode beside what it imports.
        sdk::mirror(Language::Python, folder)?;
        fs::copy(unpacked.sdk.join("build_tools/interpreter.py"), folder.join("interpreter.py"))?;
        let mut command = Command::new(tools.join("bin/componentize-py"));
        command.current_dir(folder).env("VIRTUAL_ENV", tools).env_remove("PYTHONPATH").env("RUST_BACKTRACE", "0");
        command.args(["--wit-path=wit", "--world=job", "componentize", "--python-path=.", "--python-path=sdk/python"]);
        command.args(["--output=interpreter.wasm", "interpreter"]);
        step::run("Building the Python interpreter (once for this version of Tidemill)", &mut command).map(drop)
    })
}

fn explain_missing_wheel(error: anyhow::Error) -> anyhow::Error {
    let output = error.downcast_ref::<step::Failed>().map_or("", |failed| &failed.output);
    match output.lines().find_map(|line| line.split_once("No matching distribution found for ")) {
        Some((_, name)) => anyhow!(
            "found no pure-Python wheel of `{name}`. Native code cannot run in WebAssembly: use a pure-Python \
             package, or copy its Python sources into the project. pip said:\n{output}"
        ),
        None => error,
    }
}
