//! Standard output.

use std::io::{self, ErrorKind, Write};

use super::Output;
use crate::{Error, Result};

#[derive(Default)]
pub struct Print {
    has_started: bool,
}

impl Output for Print {
    fn write(&mut self, header: &[u8], lines: &[u8]) -> Result<()> {
        let header = if std::mem::replace(&mut self.has_started, true) { &[] } else { header };
        // The lock keeps other subtasks' lines out of these.
        let mut stdout = io::stdout().lock();
        let written = stdout.write_all(header).and_then(|()| stdout.write_all(lines)).and_then(|()| stdout.flush());
        written.map_err(|error| match error.kind() {
            ErrorKind::BrokenPipe => Error::OutputClosed,
            _ => Error::Failed(format!("cannot write to standard output: {error}")),
        })
    }
}
