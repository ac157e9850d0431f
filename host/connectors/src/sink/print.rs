//! Standard output.

use std::io::{self, ErrorKind, Write};
use std::sync::OnceLock;

use super::Output;
use crate::{Error, Result};

static BEFORE_PRINT: OnceLock<fn()> = OnceLock::new();

/// Has `hook` called before lines are printed, with standard output locked, so that a progress line can make way.
/// A process has one hook: the first.
pub fn before_print(hook: fn()) {
    let _ = BEFORE_PRINT.set(hook);
}

#[derive(Default)]
pub struct Print {
    has_started: bool,
}

impl Output for Print {
    fn write(&mut self, _subfolder: &str, header: &[u8], lines: &[u8]) -> Result<()> {
        let header = if std::mem::replace(&mut self.has_started, true) { &[] } else { header };
        // The lock keeps other subtasks' lines out of these.
        let mut stdout = io::stdout().lock();
        if let Some(hook) = BEFORE_PRINT.get() {
            hook();
        }
        let written = stdout.write_all(header).and_then(|()| stdout.write_all(lines)).and_then(|()| stdout.flush());
        written.map_err(|error| match error.kind() {
            ErrorKind::BrokenPipe => Error::OutputClosed,
            _ => Error::Failed(format!("cannot write to standard output: {error}")),
        })
    }
}
