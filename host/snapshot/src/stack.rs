//! One subtask's keyed state in checkpoint storage: a run for each checkpoint's changes, merged in the background.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};

use tidemill_budget::cpu;
use tidemill_state::Delta;
use tidemill_state::run::{Cursor, Entry};
use tidemill_storage::Folder;

use crate::{Result, Run, read_runs, write_run};

/// Fewer runs are not worth merging for their number alone. With more, a checkpoint waits for the merge.
const MIN_MERGED: usize = 4;
/// A small stack is quick to read however much of it is outdated, so it is merged less often.
const MIN_MERGED_IF_SMALL: usize = 8;
const SMALL_BYTES: u64 = 64 << 20;
const MAX_RUNS: usize = 24;
const MAX_WAITING_RUNS: usize = 64;

pub struct RunStack {
    folder: Folder,
    /// Oldest first.
    runs: Vec<Run>,
    merge: Option<Merging>,
}

struct Merging {
    name: String,
    replaces: Range<usize>,
    thread: JoinHandle<Result<Option<Run>>>,
    abandoned: Arc<AtomicBool>,
}

impl RunStack {
    pub fn new(folder: Folder, runs: Vec<Run>) -> Self {
        Self { folder, runs, merge: None }
    }

    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// The name of the run that a merge is writing.
    pub fn reserved(&self) -> Option<String> {
        self.merge.as_ref().map(|merge| merge.name.clone())
    }

    /// Uploads a checkpoint's changes, and returns their size. After an error the stack is of no further use.
    pub fn push(&mut self, checkpoint: u64, changes: &Delta) -> Result<u64> {
        if changes.starts_over() {
            // Dropping the old stack abandons its merge.
            *self = Self::new(self.folder.clone(), Vec::new());
        }
        let run = write_run(&self.folder, Run::new_name(checkpoint), &mut changes.entries()?, !self.runs.is_empty())?;
        let bytes = run.as_ref().map_or(0, |run| run.summary.bytes);
        self.runs.extend(run);
        let must_wait = self.runs.len() > MAX_WAITING_RUNS;
        if let Some(merge) = self.merge.take_if(|merge| must_wait || merge.thread.is_finished()) {
            let merged = merge.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            self.runs.splice(merge.replaces, merged);
        }
        Ok(bytes)
    }

    /// Starts a merge if one is due. A later [`Self::push`] takes up its result.
    pub fn tidy(&mut self, checkpoint: u64) -> Result<()> {
        let Some(first) = first_to_merge(&self.runs).filter(|_| self.merge.is_none()) else { return Ok(()) };
        let (name, abandoned) = (Run::new_name(checkpoint), Arc::new(AtomicBool::new(false)));
        let work = {
            let (folder, runs) = (self.folder.clone(), self.runs[first..].to_vec());
            let (name, abandoned) = (name.clone(), abandoned.clone());
            move || {
                let entries = read_runs(&folder, &runs, 0..u32::MAX)?;
                write_run(&folder, name, &mut Abandonable { entries, abandoned }, first > 0)
            }
        };
        let thread = thread::Builder::new()
            .name("merge runs".into())
            .spawn(cpu::inherit(work))
            .map_err(tidemill_state::Error::Io)?;
        self.merge = Some(Merging { name, replaces: first..self.runs.len(), thread, abandoned });
        Ok(())
    }
}

impl Drop for RunStack {
    fn drop(&mut self) {
        if let Some(merge) = &self.merge {
            merge.abandoned.store(true, Relaxed);
        }
    }
}

/// A run is merged with the newer ones once they outweigh it, so each byte is rewritten a logarithmic number of times.
fn first_to_merge(runs: &[Run]) -> Option<usize> {
    let sum = |runs: &[Run], of: fn(&Run) -> u64| runs.iter().map(of).sum::<u64>();
    // Deletions are small, but each frees an entry that is not.
    let deletions = sum(runs, |run| run.summary.deletions);
    if deletions > 0 && deletions * 3 >= sum(runs, |run| run.summary.values) {
        return Some(0);
    }
    let outweighed = |&first: &usize| runs[first].summary.bytes <= sum(&runs[first + 1..], |run| run.summary.bytes);
    let fewest = if sum(runs, |run| run.summary.bytes) < SMALL_BYTES { MIN_MERGED_IF_SMALL } else { MIN_MERGED };
    let first = (0..=runs.len().checked_sub(fewest)?).find(outweighed);
    first.or((runs.len() > MAX_RUNS).then_some(MAX_RUNS / 2))
}

struct Abandonable<C> {
    entries: C,
    abandoned: Arc<AtomicBool>,
}

impl<C: Cursor> Cursor for Abandonable<C> {
    fn advance(&mut self) -> tidemill_state::Result<bool> {
        if self.abandoned.load(Relaxed) {
            return Err(std::io::Error::other("the task has ended").into());
        }
        self.entries.advance()
    }

    fn entry(&self) -> Entry<'_> {
        self.entries.entry()
    }
}

#[cfg(test)]
mod tests {
    use tidemill_budget::Budget;
    use tidemill_state::{BackendKind, BackendOptions, Journal, Space, Store, Timers};
    use tidemill_storage::{S3Options, Storage};

    use super::*;

    #[test]
    fn the_stack_stays_short_and_exact_and_empties_with_the_state() {
        let (runtime, root) = (tokio::runtime::Runtime::new().unwrap(), tempfile::tempdir().unwrap());
        let folder = Storage::new(S3Options::default(), runtime.handle().clone()).folder(root.path().to_str().unwrap());
        let (folder, mut store) = (folder.unwrap(), Store::in_memory());
        let options = BackendOptions { kind: BackendKind::HashMap, scratch: root.path().into(), memory: 1 << 20 };
        store.journal = Some(Journal::new(&options, 16, Budget::new(1 << 20).account("the journal")));
        let (mut stack, mut timers) = (RunStack::new(folder.clone(), Vec::new()), Timers::new(Space::EventTimer));

        let mut expected = 0;
        for checkpoint in 0..100i64 {
            for key in (0..50u8).filter(|_| checkpoint < 60) {
                timers.set(&mut store, checkpoint, &[key], ()).unwrap();
                expected += 1;
            }
            while timers.take_due(&mut store, checkpoint - 30).unwrap().is_some() {
                expected -= 1;
            }
            while stack.merge.as_ref().is_some_and(|merge| !merge.thread.is_finished()) {
                thread::yield_now();
            }
            stack.push(checkpoint as u64, &store.journal.as_mut().unwrap().seal()).unwrap();
            stack.tidy(checkpoint as u64).unwrap();

            let (mut entries, mut live) = (read_runs(&folder, stack.runs(), 0..16).unwrap(), 0);
            while entries.advance().unwrap() {
                live += i32::from(entries.entry().value.is_some());
            }
            assert_eq!(live, expected, "at checkpoint {checkpoint}");
            assert!(stack.runs().len() <= 10, "{} runs", stack.runs().len());
        }
        assert_eq!(stack.runs(), []);

        for checkpoint in 100..120 {
            timers.set(&mut store, checkpoint, b"key", ()).unwrap();
            stack.push(checkpoint as u64, &store.journal.as_mut().unwrap().seal()).unwrap();
            stack.tidy(checkpoint as u64).unwrap();
        }
        while timers.take_due(&mut store, i64::MAX).unwrap().is_some() {}
        let journal = store.journal.as_mut().unwrap();
        journal.start_over();
        assert_eq!(stack.push(120, &journal.seal()).unwrap(), 0);
        assert_eq!((stack.runs(), stack.reserved()), (&[][..], None));
    }
}
