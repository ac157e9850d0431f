//! A guest's standard output and standard error, cut into whole lines.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

/// A longer line is handed over in pieces.
const MAX_LINE: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// Is given what a guest prints, on the guest's thread: one or more whole lines, each with its newline.
pub type Console = Arc<dyn Fn(Stream, &[u8]) + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Lines(Arc<Mutex<Buffer>>);

struct Buffer {
    stream: Stream,
    console: Console,
    muted: bool,
    unfinished: Vec<u8>,
}

impl Lines {
    pub(crate) fn new(stream: Stream, console: Console) -> Self {
        Self(Arc::new(Mutex::new(Buffer { stream, console, muted: false, unfinished: Vec::new() })))
    }

    pub(crate) fn mute(&self, muted: bool) {
        self.0.lock().muted = muted;
    }

    fn append(&self, bytes: &[u8]) {
        let mut buffer = self.0.lock();
        if buffer.muted {
            return;
        }
        let (lines, rest) = bytes.split_at(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1));
        if !lines.is_empty() {
            buffer.unfinished.extend_from_slice(lines);
            buffer.hand_over();
        }
        buffer.unfinished.extend_from_slice(rest);
        if buffer.unfinished.len() >= MAX_LINE {
            buffer.hand_over();
        }
    }
}

impl Buffer {
    fn hand_over(&mut self) {
        let Some(&last) = self.unfinished.last() else { return };
        if last != b'\n' {
            self.unfinished.push(b'\n');
        }
        (self.console)(self.stream, &self.unfinished);
        self.unfinished.clear();
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.hand_over();
    }
}

impl IsTerminal for Lines {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Lines {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

impl OutputStream for Lines {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        bytes.chunks(MAX_LINE).for_each(|chunk| self.append(chunk));
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_LINE)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Lines {
    async fn ready(&mut self) {}
}

impl AsyncWrite for Lines {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let accepted = bytes.len().min(MAX_LINE);
        self.append(&bytes[..accepted]);
        Poll::Ready(Ok(accepted))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_and_bounded_lines_are_handed_over() {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let lines = Lines::new(Stream::Stdout, Arc::new(move |_, text| log.lock().push(text.to_vec())));
        lines.append(b"a");
        lines.append(b"b\nc");
        assert_eq!(*seen.lock(), [b"ab\n"]);
        lines.append(&[b'c'; MAX_LINE]);
        assert_eq!(seen.lock()[1].len(), MAX_LINE + 2);
        lines.append(b"last");
        drop(lines);
        assert_eq!(seen.lock()[2], b"last\n");
    }
}
