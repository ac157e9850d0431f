//! Parquet and Avro, against other implementations. `tests/setup/formats.sh` installs those.

mod avro;
mod parquet;
mod registry;

use std::ffi::OsString;
use std::io::Write;
use std::process::Command;

use serde_json::Value;

pub use self::parquet::parquet_lines;
use crate::examples::Language;
use crate::support::root;

/// `None` if the setup script has not set it, and the test should then return. In CI that is a failure.
fn installed(variable: &str) -> Option<OsString> {
    let value = std::env::var_os(variable);
    if value.is_none() {
        assert!(std::env::var_os("CI").is_none(), "{variable} is not set. Source tests/setup/formats.sh");
        // The harness would swallow eprintln.
        std::io::stderr().write_all(b"skipping a test of formats: source tests/setup/formats.sh\n").unwrap();
    }
    value
}

/// A script in `tests/e2e/formats`.
struct Peers {
    python: OsString,
    script: &'static str,
}

impl Peers {
    fn new(script: &'static str) -> Option<Self> {
        installed("TIDEMILL_FORMATS_PYTHON").map(|python| Self { python, script })
    }

    fn call(&self, function: &str) -> Command {
        let mut python = Command::new(&self.python);
        python.env("PYTHONUTF8", "1").env("PYTHONPYCACHEPREFIX", env!("CARGO_TARGET_TMPDIR"));
        python.arg(root().join("tests/e2e/formats").join(self.script)).arg(function);
        python
    }
}

fn orders_job(language: Language) -> &'static str {
    match language {
        Language::Rust => "tests/jobs/formats",
        Language::Python => "tests/jobs/formats/python",
        Language::TypeScript => "tests/jobs/formats/ts",
    }
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
