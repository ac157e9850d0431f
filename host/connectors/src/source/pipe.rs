//! Input that may keep its reader waiting, read on a thread of its own so that the task never does.

use std::io::{self, Cursor, ErrorKind, Read};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::task::Waker;
use std::thread;

use tidemill_budget::cpu;

use crate::store::Bytes;

const CHUNK_BYTES: usize = 64 << 10;
const QUEUED_CHUNKS: usize = 4;
/// The queue, the thread's buffer, and a chunk in hand at each end.
pub const FOOTPRINT: usize = (QUEUED_CHUNKS + 3) * CHUNK_BYTES;

/// Once this is dropped, the thread ends as soon as its current read returns.
pub struct Pipe {
    /// An empty chunk marks the end.
    chunks: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
}

impl Pipe {
    /// `open` runs on the thread, since opening a named pipe waits for its writer.
    pub fn spawn(open: impl FnOnce() -> io::Result<Bytes> + Send + 'static, waker: &Waker) -> io::Result<Self> {
        let (sender, chunks) = mpsc::sync_channel(QUEUED_CHUNKS);
        let waker = waker.clone();
        let send = move |chunk| cpu::away(|| sender.send(chunk)).inspect(|()| waker.wake_by_ref()).is_ok();
        thread::Builder::new().name("pipe-reader".into()).spawn(cpu::inherit(move || {
            let end = open().and_then(|input| pump(input, |chunk| send(Ok(chunk))));
            send(end.map(|()| Vec::new()));
        }))?;
        Ok(Self { chunks, current: Cursor::default() })
    }
}

fn pump(mut input: Bytes, send: impl Fn(Vec<u8>) -> bool) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        match input.read(&mut buffer) {
            Ok(count) if count > 0 && send(buffer[..count].to_vec()) => {}
            Ok(_) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            // Whoever shares the pipe may have made it non-blocking.
            Err(error) if error.kind() == ErrorKind::WouldBlock => thread::sleep(std::time::Duration::from_millis(5)),
            Err(error) => return Err(error),
        }
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 {
            self.current = Cursor::new(match self.chunks.try_recv() {
                Ok(chunk) => chunk?,
                Err(TryRecvError::Empty) => return Err(ErrorKind::WouldBlock.into()),
                Err(TryRecvError::Disconnected) => return Err(io::Error::other("its reader stopped early")),
            });
        }
        self.current.read(buffer)
    }
}
