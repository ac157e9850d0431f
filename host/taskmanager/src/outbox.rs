//! Sends what a job prints to the JobManager, no faster than that takes it.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use tidemill_protocol::{JobId, LogStream, ToJobManager};
use tidemill_sandbox::{Console, Stream};
use tokio::sync::mpsc::WeakUnboundedSender;
use tokio_util::sync::CancellationToken;

/// A task that prints waits while so much is unsent.
const CAPACITY: usize = 256 << 10;
/// What a change of stream costs besides its text.
const ENTRY_BYTES: usize = 64;

/// One for each job on a TaskManager.
pub struct Outbox {
    job: JobId,
    /// Weak, so that a task that is stuck does not keep the link open.
    link: WeakUnboundedSender<ToJobManager>,
    unsent: Mutex<Unsent>,
    room: Condvar,
}

#[derive(Default)]
struct Unsent {
    entries: Vec<(LogStream, String)>,
    bytes: usize,
    awaits_answer: bool,
}

impl Outbox {
    pub fn new(job: JobId, link: WeakUnboundedSender<ToJobManager>) -> Arc<Self> {
        Arc::new(Self { job, link, unsent: Mutex::default(), room: Condvar::new() })
    }

    /// Whoever raises `cancelled` must then call [`Self::wake`].
    pub fn console(self: Arc<Self>, cancelled: CancellationToken) -> Console {
        Arc::new(move |stream, lines| {
            let stream = if stream == Stream::Stdout { LogStream::Stdout } else { LogStream::Stderr };
            let (text, mut unsent) = (String::from_utf8_lossy(lines), self.unsent.lock());
            self.room.wait_while(&mut unsent, |unsent| unsent.bytes >= CAPACITY && !cancelled.is_cancelled());
            if unsent.bytes >= CAPACITY {
                return;
            }
            unsent.bytes += text.len();
            match unsent.entries.last_mut() {
                Some((last, earlier)) if *last == stream => earlier.push_str(&text),
                _ => {
                    unsent.entries.push((stream, text.into_owned()));
                    unsent.bytes += ENTRY_BYTES;
                }
            }
            if !unsent.awaits_answer {
                self.send(&mut unsent);
            }
        })
    }

    /// Sends what there is: when the JobManager has taken the last lot, and before it hears that a task has ended.
    pub fn flush(&self) {
        self.send(&mut self.unsent.lock());
    }

    pub fn wake(&self) {
        let _unsent = self.unsent.lock();
        self.room.notify_all();
    }

    fn send(&self, unsent: &mut Unsent) {
        let entries = std::mem::take(unsent).entries;
        if let Some(link) = self.link.upgrade().filter(|_| !entries.is_empty()) {
            unsent.awaits_answer = link.send(ToJobManager::Log(self.job, entries)).is_ok();
        }
        self.room.notify_all();
    }
}
