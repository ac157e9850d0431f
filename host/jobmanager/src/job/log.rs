//! The end of what a job has printed, and of what Tidemill has said about it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tidemill_protocol::{JobId, LogStream};
use tokio::sync::Notify;

const CAPACITY: usize = 1 << 20;
/// What stays once the job has ended, and nobody reads it any more.
const ARCHIVED: usize = 32 << 10;
const PAGE_BYTES: usize = 512 << 10;
/// What an entry costs besides its text.
const ENTRY_BYTES: usize = 64;
/// An attached client that has not asked for so long has gone, and the job no longer waits for it.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Log {
    job: JobId,
    tenant: Option<String>,
    kept: Mutex<Kept>,
    changed: Notify,
}

#[derive(Default)]
struct Kept {
    entries: VecDeque<(LogStream, String)>,
    /// The number of the first.
    first: u64,
    bytes: usize,
    /// The first entry that the attached client lacks, and when it last asked.
    attached: Option<(u64, Instant)>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct LogPage {
    /// Each is whole lines, with their newlines.
    pub entries: Vec<(LogStream, String)>,
    /// Where the next page starts.
    pub next: u64,
    /// Whether entries before these were dropped unread, for lack of room.
    pub has_gap: bool,
}

impl Log {
    /// If `is_attached`, the job waits rather than lose what its client has not read.
    pub fn new(job: JobId, tenant: Option<String>, is_attached: bool) -> Self {
        let kept = Kept { attached: is_attached.then(|| (0, Instant::now())), ..Kept::default() };
        Self { job, tenant, kept: Mutex::new(kept), changed: Notify::new() }
    }

    pub fn notice(&self, line: &str) {
        self.trace(line);
        self.append(LogStream::Notice, format!("{line}\n"));
    }

    /// For the JobManager's own log, in which a job's text must not pass for another line.
    pub fn trace(&self, line: &str) {
        tracing::info!(job = %self.job, tenant = self.tenant.as_deref(), "{}", line.replace(char::is_control, " "));
    }

    pub fn append(&self, stream: LogStream, text: String) {
        let mut kept = self.kept.lock();
        kept.bytes += text.len() + ENTRY_BYTES;
        kept.entries.push_back((stream, text));
        kept.trim(CAPACITY);
        self.changed.notify_waiters();
    }

    /// `is_attached` is whether the client that submitted the job asks, and has dealt with all before `from`.
    pub fn read(&self, from: u64, is_attached: bool) -> LogPage {
        let mut kept = self.kept.lock();
        if is_attached {
            kept.attached = Some((from, Instant::now()));
            kept.trim(CAPACITY);
            self.changed.notify_waiters();
        }
        // A number from before the JobManager restarted may be beyond the end.
        let skipped = usize::try_from(from.saturating_sub(kept.first)).ok().filter(|&it| it <= kept.entries.len());
        let (skipped, mut bytes) = (skipped.unwrap_or(0), 0);
        let fits = |(_, text): &&(LogStream, String)| {
            bytes += text.len() + ENTRY_BYTES;
            bytes - text.len() <= PAGE_BYTES
        };
        let entries: Vec<_> = kept.entries.iter().skip(skipped).take_while(fits).cloned().collect();
        LogPage { next: kept.first + (skipped + entries.len()) as u64, entries, has_gap: from < kept.first }
    }

    /// Returns once a page from there would not be empty.
    pub async fn has_more(&self, from: u64) {
        self.until(|kept| kept.first + kept.entries.len() as u64 != from).await;
    }

    pub async fn room(&self) {
        self.until(|kept| {
            kept.trim(CAPACITY);
            kept.bytes <= CAPACITY || kept.entries.len() == 1
        })
        .await;
    }

    pub fn archive(&self) {
        self.kept.lock().trim(ARCHIVED);
    }

    async fn until(&self, holds: impl Fn(&mut Kept) -> bool) {
        loop {
            let changed = self.changed.notified();
            if holds(&mut self.kept.lock()) {
                return;
            }
            _ = tokio::time::timeout(PATIENCE, changed).await;
        }
    }
}

impl Kept {
    fn trim(&mut self, capacity: usize) {
        self.attached = self.attached.filter(|(_, asked)| asked.elapsed() < PATIENCE);
        while self.bytes > capacity && self.entries.len() > 1 && self.attached.is_none_or(|(from, _)| self.first < from)
        {
            self.bytes -= self.entries.pop_front().map_or(0, |(_, text)| text.len() + ENTRY_BYTES);
            self.first += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn filled(is_attached: bool) -> Log {
        let log = Log::new(JobId([0; 16]), None, is_attached);
        (0..30).for_each(|number| log.append(LogStream::Stdout, format!("{number:02}").repeat(50_000)));
        log
    }

    #[test]
    fn only_the_end_is_kept_and_a_reader_is_told_so() {
        let page = filled(false).read(0, false);
        assert!(page.has_gap && page.entries[0].1.starts_with("20"));
        assert_eq!(filled(false).read(30, false), LogPage { next: 30, ..LogPage::default() });
    }

    #[tokio::test]
    async fn the_job_waits_for_an_attached_client_which_loses_nothing() {
        let (log, mut read) = (filled(true), 0);
        assert!(log.room().now_or_never().is_none());
        while read < 30 {
            let page = log.read(read, true);
            assert!(!page.has_gap && page.entries[0].1.starts_with(&format!("{read:02}")));
            read = page.next;
        }
        assert!(log.room().now_or_never().is_some());
    }
}
