//! Slow steps of a build, shown on standard error.

use std::io::{self, ErrorKind, IsTerminal};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use indicatif::{ProgressBar, ProgressStyle};

/// A tool ran and did not succeed.
#[derive(Debug, thiserror::Error)]
#[error("{title} failed ({status}):\n{output}")]
pub struct Failed {
    pub title: String,
    pub status: ExitStatus,
    /// Its standard output, then its standard error.
    pub output: String,
}

/// Runs `command` as a step and returns its standard output. What it prints is shown only in a [`Failed`].
pub fn run(title: &str, command: &mut Command) -> Result<String> {
    during(title, || {
        let output = command.stdin(Stdio::null()).output().map_err(|error| cannot_start(command, error))?;
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        if output.status.success() {
            return Ok(stdout);
        }
        let printed = format!("{stdout}{}", String::from_utf8_lossy(&output.stderr));
        Err(Failed { title: title.to_owned(), status: output.status, output: printed.trim_end().to_owned() }.into())
    })
}

/// Does `work` under a spinner with the elapsed time, or after a plain line if there is no terminal.
pub fn during<T>(title: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    if !io::stderr().is_terminal() {
        eprintln!("{title}");
        return work();
    }
    let style = ProgressStyle::with_template("{spinner:.cyan} {msg} {elapsed:.dim}")?;
    let spinner = ProgressBar::new_spinner().with_style(style).with_message(title.to_owned());
    spinner.enable_steady_tick(Duration::from_millis(100));
    let started = Instant::now();
    let result = work();
    spinner.finish_and_clear();
    if result.is_ok() {
        eprintln!("✓ {title} ({:.1} s)", started.elapsed().as_secs_f64());
    }
    result
}

pub fn cannot_start(command: &Command, error: io::Error) -> anyhow::Error {
    let program = command.get_program().display();
    match error.kind() {
        ErrorKind::NotFound => anyhow!("building this job needs `{program}`: install it, or add it to PATH"),
        _ => anyhow!(error).context(format!("cannot start `{program}`")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_shows_what_the_tool_printed() {
        let error = run("Bundling", Command::new("sh").args(["-c", "echo out; echo err >&2; exit 3"])).unwrap_err();
        assert_eq!(error.to_string(), "Bundling failed (exit status: 3):\nout\nerr");
    }

    #[test]
    fn a_missing_tool_is_named() {
        let error = run("Bundling", &mut Command::new("no-such-bundler")).unwrap_err();
        assert!(error.to_string().contains("needs `no-such-bundler`"), "{error}");
    }
}
