//! A user's first minutes: `new`, `run`, an edit and the project's own test, outside the checkout.

use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use crate::examples::{Language, in_every_language};
use crate::support::{BINARY, Running, root, sorted_lines, tidemill};

in_every_language!(a_new_project_runs_is_rebuilt_only_when_changed_and_passes_its_test);

struct Template {
    lang: &'static str,
    source: &'static str,
    /// Text in the source that the job prints.
    word: &'static str,
}

fn template(language: Language) -> Template {
    match language {
        Language::Rust => Template { lang: "rust", source: "src/main.rs", word: "ada" },
        Language::Python => Template { lang: "python", source: "job.py", word: "ada" },
        Language::TypeScript => Template { lang: "ts", source: "src/job.ts", word: "roof" },
    }
}

/// The command that the project's README gives.
fn own_test(language: Language, project: &Path) -> Command {
    let (program, args) = match language {
        Language::Rust => ("cargo".to_owned(), &["test"][..]),
        Language::Python => {
            let with_pytest = Command::new(root().join("sdk/python/check")).arg("python").succeeds().stdout;
            (with_pytest.trim_end().to_owned(), &["-m", "pytest"][..])
        }
        Language::TypeScript => {
            Command::new("npm").arg("install").current_dir(project).succeeds();
            ("npm".to_owned(), &["test"][..])
        }
    };
    let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), env::var("PATH").unwrap());
    let mut command = Command::new(program);
    command.args(args).current_dir(project).env("PATH", path).env_remove("TIDEMILL");
    command
}

fn a_new_project_runs_is_rebuilt_only_when_changed_and_passes_its_test(language: Language) {
    let Template { lang, source, word } = template(language);
    let home = tempfile::tempdir().unwrap();
    let project = home.path().join("My first job");
    let here = |args: &[&str]| {
        let mut command = tidemill();
        command.current_dir(&project).args(args);
        command
    };
    tidemill().arg("new").arg(&project).args(["--lang", lang]).succeeds();
    let printed = here(&["run", "."]).succeeds().stdout;
    assert!(printed.contains(word), "{printed}");
    own_test(language, &project).succeeds();

    let build = || {
        let built = here(&["build", "."]).succeeds();
        (fs::read(project.join(built.stdout.trim_end())).unwrap(), built.stderr)
    };
    let (component, _) = build();
    fs::write(project.join("results.csv"), "not a source").unwrap();
    let (unchanged, progress) = build();
    assert_eq!(progress, "", "an unchanged job was built again");
    assert!(unchanged == component);

    // A fresh clone has no copy of the SDK, and two builds may start at once.
    let text = fs::read_to_string(project.join(source)).unwrap();
    fs::write(project.join(source), text.replace(&format!("\"{word}\""), "\"edited\"")).unwrap();
    fs::remove_dir_all(project.join(".tidemill")).unwrap();
    thread::scope(|scope| {
        for run in [(); 2].map(|()| scope.spawn(|| here(&["run", "."]).succeeds().stdout)) {
            assert_eq!(sorted_lines(&run.join().unwrap()), sorted_lines(&printed.replace(word, "edited")));
        }
    });
    assert!(project.join(".tidemill/wit/job.wit").exists());

    fs::write(project.join(source), text + "\nthis is not ( a program\n").unwrap();
    here(&["run", "."]).fails_with(&[source]);
}

#[test]
fn new_leaves_a_folder_that_is_not_empty_alone() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("job.py"), "mine").unwrap();
    tidemill().arg("new").arg(folder.path()).args(["--lang", "python"]).fails_with(&["is not empty"]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(folder.path().join("job.py")).unwrap(), "mine");
}

#[test]
fn what_is_not_a_job_is_refused() {
    tidemill().args(["build", "no/such/job"]).fails_with(&["no/such/job"]);
    tidemill().args(["build", "wit/job.wit"]).fails_with(&["is not a job", ".wasm"]);
    tidemill().args(["build", "wit"]).fails_with(&["holds no job", "tidemill new"]);
}
