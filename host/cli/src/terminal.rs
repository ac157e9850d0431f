//! Standard output and standard error, and the progress line that gives way to whatever is written to them.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustix::fs::{FileType, fstat};
use serde::Serialize;
use tidemill_client::Stream;

use crate::args::Format;

const ERASE_LINE: &str = "\r\x1b[K";
/// A line that wrapped could not be erased.
const NO_WRAP: (&str, &str) = ("\x1b[?7l", "\x1b[?7h");

/// Whether the progress line is on the screen. Locked after standard output, never before it.
static LINE_SHOWN: Mutex<bool> = Mutex::new(false);

/// What goes into a pipe may well come out on the terminal.
static OUTPUT_MAY_SHOW: LazyLock<bool> =
    LazyLock::new(|| !fstat(io::stdout()).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file()));

/// Whatever read standard output has gone away, as `head` does. That is not worth a message.
#[derive(Debug)]
pub struct OutputClosed;

impl Display for OutputClosed {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("standard output was closed")
    }
}

impl std::error::Error for OutputClosed {}

pub fn print(text: &(impl AsRef<[u8]> + ?Sized)) -> Result<()> {
    let mut stdout = io::stdout().lock();
    make_way();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(OutputClosed.into()),
        written => written.context("cannot write to standard output"),
    }
}

/// On one line.
pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(&(serde_json::to_string(value)? + "\n"))
}

pub fn print_help(text: &str) -> Result<()> {
    print(&format!("{}\n", text.trim_end()))
}

impl Format {
    /// Prints one or the other.
    pub fn report(self, text: &str, json: &impl Serialize) -> Result<()> {
        if self.json { print_json(json) } else { print(text) }
    }
}

/// Shows whole lines of a job's.
pub fn show(stream: Stream, lines: &[u8]) -> Result<()> {
    if stream == Stream::Stdout {
        return print(lines);
    }
    log(lines);
    Ok(())
}

/// Writes a line to standard error.
pub fn note(line: impl Display) {
    log(format!("{line}\n").as_bytes());
}

/// Writes whole lines to standard error.
pub fn log(lines: &[u8]) {
    let mut shown = LINE_SHOWN.lock();
    erase(&mut shown);
    write_error(lines);
}

/// To be called with standard output locked, before writing to it.
pub fn make_way() {
    if *OUTPUT_MAY_SHOW {
        erase_progress();
    }
}

pub fn can_show_progress() -> bool {
    io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub fn show_progress(line: &str) {
    // Only a terminal's lock is waited for: a full pipe would hold it for as long as its reader likes.
    let _results = io::stdout().is_terminal().then(|| io::stdout().lock());
    let mut shown = LINE_SHOWN.lock();
    write_error(format!("\r{}{line}\x1b[K{}", NO_WRAP.0, NO_WRAP.1).as_bytes());
    *shown = true;
}

pub fn erase_progress() {
    erase(&mut LINE_SHOWN.lock());
}

fn erase(shown: &mut bool) {
    if std::mem::take(shown) {
        write_error(ERASE_LINE.as_bytes());
    }
}

fn write_error(bytes: &[u8]) {
    // There is nowhere left to say that this failed.
    _ = io::stderr().write_all(bytes);
}
