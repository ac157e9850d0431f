//! The thread that writes a task's snapshots to storage, in order.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use tidemill_budget::cpu;
use tidemill_snapshot::{Run, RunStack, TaskSnapshot, write_run};
use tidemill_state::{Delta, Partials};
use tidemill_storage::{Folder, Storage};

use super::lists::{Elements, Lists};
use crate::error::{Error, Result};
use crate::{CheckpointOrder, Task, TaskEvent};

pub(super) struct Upload {
    pub(super) order: Arc<CheckpointOrder>,
    /// Without its files.
    pub(super) snapshot: TaskSnapshot,
    /// To the keyed state of the chain's head.
    pub(super) changes: Option<Delta>,
    /// By the window that they are meant for.
    pub(super) partials: BTreeMap<usize, Partials>,
    pub(super) lists: Arc<Lists>,
}

/// Is never waited for, so that storage that hangs cannot hold up a cancellation.
pub(super) struct Uploader(Sender<Upload>);

struct Writer {
    storage: Storage,
    head: usize,
    /// With periodic checkpoints, each builds on the one before.
    shared: Option<(Folder, RunStack)>,
    /// Each operator's last lists in the shared folder, to be used again if they have not changed.
    lists: HashMap<usize, (Arc<Lists>, Option<Run>)>,
}

impl Uploader {
    pub(super) fn start(task: &Task) -> Result<Self> {
        let shared = task.state.shared.as_ref().map(|location| task.storage.folder(location)).transpose()?;
        let shared = shared.map(|folder| (folder.clone(), RunStack::new(folder, task.kept_runs().unwrap_or_default())));
        let mut writer =
            Writer { storage: task.storage.clone(), head: task.vertex().operators[0], shared, lists: HashMap::new() };
        let (events, mailbox, (sender, uploads)) = (task.events.clone(), task.control.0.clone(), channel::<Upload>());
        let work = move || {
            let uploads = std::iter::from_fn(|| cpu::away(|| uploads.recv().ok()));
            for upload in uploads.take_while(|_| mailbox.check_cancelled().is_ok()) {
                let number = upload.order.number;
                match crate::error::catch_panic(|| writer.write(upload)) {
                    Ok(snapshot) => events(TaskEvent::Checkpointed { number, snapshot }),
                    // No later checkpoint would be whole without these changes.
                    Err(error) if writer.shared.is_some() => {
                        return mailbox.fail(format!("checkpoint {number} could not be written: {error}"));
                    }
                    Err(error) => events(TaskEvent::Declined { number, reason: error.to_string() }),
                }
            }
        };
        std::thread::Builder::new().name("upload".into()).spawn(cpu::inherit(work)).map_err(Error::failed)?;
        Ok(Self(sender))
    }

    pub(super) fn send(&self, upload: Upload) {
        // If the thread has ended, it has told the task why.
        _ = self.0.send(upload);
    }
}

impl Writer {
    fn write(&mut self, Upload { order, mut snapshot, changes, partials, lists }: Upload) -> Result<TaskSnapshot> {
        let mut alone;
        let (folder, stack) = match (&mut self.shared, &order.savepoint) {
            (Some((folder, stack)), _) => (folder.clone(), stack),
            (None, Some(location)) => {
                let folder = self.storage.folder(location)?;
                alone = RunStack::new(folder.clone(), Vec::new());
                self.lists.clear();
                (folder, &mut alone)
            }
            (None, None) => return Err(Error::failed("the job has no folder for checkpoints")),
        };
        if let Some(changes) = changes {
            snapshot.uploaded_bytes += stack.push(order.number, &changes)?;
            stack.tidy(order.number)?;
            snapshot.parts.entry(self.head).or_default().runs = stack.runs().to_vec();
            snapshot.reserved = stack.reserved();
        }
        for (window, partials) in partials {
            let run = write_run(&folder, Run::new_name(order.number), &mut partials.entries(), false)?;
            snapshot.uploaded_bytes += run.as_ref().map_or(0, |run| run.summary.bytes);
            snapshot.parts.entry(window).or_default().partials.extend(run);
        }

        let mut written = HashMap::new();
        for (&operator, states) in &lists.operators {
            let run = match self.lists.remove(&operator) {
                Some((before, run)) if before.operators.get(&operator) == Some(states) => run,
                _ => write_run(&folder, Run::new_name(order.number), &mut Elements::new(states), false)?
                    .inspect(|run| snapshot.uploaded_bytes += run.summary.bytes),
            };
            snapshot.parts.entry(operator).or_default().lists = run.clone();
            written.insert(operator, (lists.clone(), run));
        }
        self.lists = written;
        Ok(snapshot)
    }
}
