//! Parquet and Avro, against other implementations. `tests/setup/formats.sh` installs those.

mod parquet;

use std::io::Write;
use std::process::Command;

pub use self::parquet::parquet_lines;
use crate::examples::Language;
use crate::support::root;

/// A script in `tests/e2e/formats`.
struct Peers(&'static str);

impl Peers {
    /// `None` if they are not installed, and the test should then return. In CI that is a failure.
    fn new(script: &'static str) -> Option<Self> {
        if std::env::var_os("TIDEMILL_FORMATS_PYTHON").is_none() {
            assert!(
                std::env::var_os("CI").is_none(),
                "TIDEMILL_FORMATS_PYTHON is not set. Source tests/setup/formats.sh"
            );
            // The harness would swallow eprintln.
            std::io::stderr().write_all(b"skipping a test of formats: source tests/setup/formats.sh\n").unwrap();
            return None;
        }
        Some(Self(script))
    }

    fn call(&self, function: &str) -> Command {
        let mut python = Command::new(std::env::var_os("TIDEMILL_FORMATS_PYTHON").unwrap());
        python.env("PYTHONUTF8", "1").env("PYTHONPYCACHEPREFIX", env!("CARGO_TARGET_TMPDIR"));
        python.arg(root().join("tests/e2e/formats").join(self.0)).arg(function);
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
