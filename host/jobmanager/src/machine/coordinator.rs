//! Takes a job's checkpoints and savepoints, one at a time, and says when its tasks may finish.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tidemill_config::CheckpointTiming;
use tidemill_graph::{ExecutionGraph, JobGraph, Subtask};
use tidemill_protocol::{CheckpointStep, Outcome};
use tidemill_snapshot::{SnapshotKind, TaskSnapshot};

use super::history::{AnswerRecord, RestoreRecord};
use super::{CheckpointRecord, Chore, Clock, History, JobReport, Progress, Restored};

/// The most tasks that a message names.
const NAMED: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(pub u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    Checkpoint,
    /// With a folder that is not in use.
    Savepoint(String),
    /// A savepoint, after which the job ends.
    Stop {
        folder: String,
        drain: bool,
    },
    /// A checkpoint, after which the job ends. It ends even if that fails.
    Suspend,
}

/// The snapshot's number and location, or why there is none.
pub type Reply = Result<(u64, String), String>;

pub enum Action {
    Step(CheckpointStep),
    Drain,
    Finish,
    Chore(Chore),
    Reply(Ticket, Reply),
    /// Fails the attempt.
    Fail(String),
}

pub struct Coordinator {
    graph: Arc<JobGraph>,
    has_folder: bool,
    timing: CheckpointTiming,
    clock: Clock,
    last_number: u64,
    requests: VecDeque<(Ticket, Request)>,
    current: Option<Checkpoint>,
    /// When the next periodic one is.
    due: Option<Instant>,
    draining: bool,
    /// Whether a completed checkpoint holds the end of every task of this attempt.
    has_last: bool,
    suspending: bool,
    /// A stop whose snapshot is complete. It is answered when the job has ended.
    stopped: Option<(Ticket, u64, String)>,
    /// The folders of failed savepoints, which slow tasks may still write to.
    abandoned: BTreeMap<u64, String>,
    history: Arc<History>,
    actions: VecDeque<Action>,
}

struct Checkpoint {
    record: CheckpointRecord,
    began: Instant,
    ticket: Option<Ticket>,
    savepoint: Option<String>,
    stop: bool,
    /// Whether all tasks had drained when it began.
    is_last: bool,
    stage: Stage,
}

enum Stage {
    Collecting(BTreeMap<Subtask, (TaskSnapshot, Duration)>),
    Writing,
    Exporting,
}

impl Coordinator {
    pub fn new(job: &JobReport, has_folder: bool, timing: CheckpointTiming, last_number: u64, clock: Clock) -> Self {
        Self {
            graph: job.spec.graph.clone(),
            has_folder,
            timing: CheckpointTiming { interval: timing.interval.filter(|_| has_folder), ..timing },
            clock,
            last_number,
            requests: VecDeque::new(),
            current: None,
            due: None,
            draining: false,
            has_last: false,
            suspending: false,
            stopped: None,
            abandoned: BTreeMap::new(),
            history: job.checkpoints.clone(),
            actions: VecDeque::new(),
        }
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// When it next wants [`Self::advance`].
    pub fn deadline(&self) -> Option<Instant> {
        match &self.current {
            Some(Checkpoint { stage: Stage::Collecting(_), began, .. }) => Some(*began + self.timing.timeout),
            Some(_) => None,
            None => self.due.filter(|_| !self.draining),
        }
    }

    pub fn history(&self) -> &Arc<History> {
        &self.history
    }

    pub fn stopped_at(&self) -> Option<String> {
        self.stopped.as_ref().map(|(_, _, location)| location.clone())
    }

    /// Whether the job must not restart: it would run on past the snapshot from which someone will resume it.
    pub fn is_stopping(&self) -> bool {
        let is_storing = |it: &Checkpoint| it.stop && !matches!(it.stage, Stage::Collecting(_));
        self.suspending || self.stopped.is_some() || self.current.as_ref().is_some_and(is_storing)
    }

    pub fn is_draining(&self) -> bool {
        self.draining
    }

    pub fn ask(&mut self, ticket: Ticket, request: Request) {
        if !self.has_folder && matches!(request, Request::Checkpoint | Request::Suspend) {
            let refusal = "the job has no execution.checkpointing.dir, so it can only take savepoints";
            return self.actions.push_back(Action::Reply(ticket, Err(refusal.into())));
        }
        self.suspending |= request == Request::Suspend;
        self.requests.push_back((ticket, request));
    }

    pub fn begin_attempt(&mut self, restored: Option<&Restored>, now: Instant) {
        (self.due, self.draining, self.has_last) = (None, false, false);
        if let Some(Restored { number, kind, location, is_own, .. }) = restored {
            let (history, is_savepoint) = (Arc::make_mut(&mut self.history), *kind == SnapshotKind::Savepoint);
            let (number, location, at) = (*number, location.clone(), self.clock.millis(now));
            history.restored = Some(RestoreRecord { number, is_savepoint, location, at });
            history.restores += 1;
            history.resumable |= is_own;
        }
    }

    /// Is called whenever something has happened while all tasks run. `drained` is whether all have drained.
    pub fn advance(&mut self, drained: bool, now: Instant) {
        self.due = self.due.or(self.timing.interval.map(|interval| now + interval));
        if self.current.is_some() && self.deadline().is_some_and(|deadline| deadline <= now) && self.time_out(now) {
            return;
        }
        match self.requests.front() {
            _ if self.current.is_some() => {}
            _ if self.stopped.is_some() => self.actions.push_back(Action::Finish),
            Some((_, Request::Stop { drain: true, .. })) if !drained => {
                if !std::mem::replace(&mut self.draining, true) {
                    self.actions.push_back(Action::Drain);
                }
            }
            None if drained && (self.has_last || !self.has_folder) => self.actions.push_back(Action::Finish),
            None if !drained && self.due.is_none_or(|due| now < due) => {}
            _ => self.begin(drained, now),
        }
    }

    fn begin(&mut self, is_last: bool, now: Instant) {
        let (ticket, request) = self.requests.pop_front().unzip();
        let (savepoint, stop) = match request {
            None | Some(Request::Checkpoint) => (None, false),
            Some(Request::Savepoint(folder)) => (Some(folder), false),
            Some(Request::Stop { folder, .. }) => (Some(folder), true),
            // A job that has drained is about to end anyway, and has nothing to resume.
            Some(Request::Suspend) => (None, !is_last),
        };
        self.last_number += 1;
        let (number, is_savepoint, began) = (self.last_number, savepoint.is_some(), self.clock.millis(now));
        let record = CheckpointRecord { number, is_savepoint, began, ..CheckpointRecord::default() };
        Arc::make_mut(&mut self.history).note(record.clone());
        let step = CheckpointStep::Take { number, savepoint: savepoint.clone().filter(|_| !self.has_folder), stop };
        self.actions.push_back(Action::Step(step));
        let stage = Stage::Collecting(BTreeMap::new());
        self.current = Some(Checkpoint { record, began: now, ticket, savepoint, stop, is_last, stage });
    }

    /// `subtask` is one of this attempt's.
    pub fn on_answer(&mut self, subtask: Subtask, number: u64, answer: Result<TaskSnapshot, String>, now: Instant) {
        let current = self.current.as_mut().filter(|it| it.record.number == number);
        let Some(Checkpoint { stage: Stage::Collecting(answers), record, began, .. }) = current else {
            return self
                .actions
                .extend(self.abandoned.get(&number).map(|it| Action::Chore(Chore::Discard(it.clone()))));
        };
        match answer {
            Ok(snapshot) => _ = answers.insert(subtask, (snapshot, now - *began)),
            Err(reason) => return self.give_up(format!("{} declined: {reason}", self.name(subtask)), now),
        }
        record.answers = answers.len();
        if answers.len() < self.graph.subtasks() as usize {
            return;
        }
        record.sum_up(answers.iter().map(|(&task, (answer, took))| AnswerRecord::new(task, answer, *took)).collect());
        let answers = std::mem::take(answers).into_iter().map(|(subtask, (answer, _))| (subtask, answer)).collect();
        let Some(current) = &mut self.current else { return };
        current.stage = Stage::Writing;
        let savepoint = current.savepoint.clone().filter(|_| !self.has_folder);
        Arc::make_mut(&mut self.history).resumable |= self.has_folder;
        self.actions.push_back(Action::Chore(Chore::Write { number, answers, savepoint }));
    }

    pub fn on_stored(&mut self, stored: Result<String, String>, now: Instant) {
        let Some(current) = &mut self.current else { return };
        let (number, was_writing) = (current.record.number, matches!(current.stage, Stage::Writing));
        let location = match stored {
            Ok(location) => location,
            // It may exist, so the tasks can neither publish it nor go on as if it did not.
            Err(cause) if was_writing && self.has_folder => {
                let cause = format!("checkpoint {number} could not be written: {cause}");
                self.actions.push_back(Action::Fail(cause.clone()));
                return self.conclude(Err(cause), now);
            }
            Err(cause) => return self.give_up(cause, now),
        };
        if was_writing {
            // A restart does not know of a savepoint that stands alone, and would publish the same again.
            if self.has_folder || current.stop {
                self.actions.push_back(Action::Step(CheckpointStep::Complete(number)));
            }
            self.has_last |= current.is_last;
            if let Some(folder) = current.savepoint.clone().filter(|_| self.has_folder) {
                current.stage = Stage::Exporting;
                return self.actions.push_back(Action::Chore(Chore::Export(folder)));
            }
        }
        self.conclude(Ok(location), now);
    }

    /// Refuses what was asked for. A snapshot that is being stored is left to succeed or fail.
    pub fn end_attempt(&mut self, reason: &str, now: Instant) {
        if let Some(Checkpoint { stage: Stage::Collecting(_), record, .. }) = &self.current {
            self.actions.push_back(Action::Step(CheckpointStep::Abort(record.number)));
            self.abandon();
            self.conclude(Err(reason.into()), now);
        }
        self.actions.extend(self.requests.drain(..).map(|(ticket, _)| Action::Reply(ticket, Err(reason.into()))));
    }

    /// For when all tasks have ended. Returns whether there was anything to discard.
    pub fn discard_abandoned(&mut self) -> bool {
        let abandoned = std::mem::take(&mut self.abandoned);
        self.actions.extend(abandoned.values().map(|folder| Action::Chore(Chore::Discard(folder.clone()))));
        !abandoned.is_empty()
    }

    pub fn settle(&mut self, has_checkpoint: bool) {
        Arc::make_mut(&mut self.history).resumable = has_checkpoint;
    }

    pub fn end_job(&mut self, outcome: &Outcome) {
        let Some((ticket, number, location)) = self.stopped.clone() else { return };
        let unpublished = |what: &str| {
            Err(format!("{location} is complete, and resuming from it publishes the last output, but the job {what}"))
        };
        let reply = match outcome {
            Outcome::Finished => Ok((number, location.clone())),
            Outcome::Failed(cause) => unpublished(&format!("failed: {cause}")),
            Outcome::Cancelled => unpublished("was cancelled"),
        };
        self.actions.push_back(Action::Reply(ticket, reply));
    }

    /// Returns whether that fails the attempt, which a savepoint never does.
    fn time_out(&mut self, now: Instant) -> bool {
        let Some(Checkpoint { stage: Stage::Collecting(answers), record, .. }) = &self.current else { return false };
        let tasks = ExecutionGraph::new(&self.graph);
        let silent: Vec<_> = tasks.subtasks().filter(|subtask| !answers.contains_key(subtask)).collect();
        let mut names: Vec<_> = silent.iter().take(NAMED).map(|&subtask| self.name(subtask)).collect();
        names.extend((silent.len() > NAMED).then(|| format!("{} more", silent.len() - NAMED)));
        let (kind, is_fatal) = if record.is_savepoint { ("savepoint", false) } else { ("checkpoint", true) };
        let cause = format!(
            "{kind} {} took longer than execution.checkpointing.timeout ({:?}), with no answer from {}",
            record.number,
            self.timing.timeout,
            names.join(", ")
        );
        self.give_up(cause.clone(), now);
        self.actions.extend(is_fatal.then_some(Action::Fail(cause)));
        is_fatal
    }

    /// Lets the tasks go on without the current one.
    fn give_up(&mut self, cause: String, now: Instant) {
        let Some(current) = &self.current else { return };
        self.actions.push_back(Action::Step(CheckpointStep::Abort(current.record.number)));
        let is_suspension = current.stop && current.savepoint.is_none();
        // Sources that have been drained cannot go on, and the job would finish with its input unread.
        self.actions.extend((is_suspension || self.draining).then(|| Action::Fail(cause.clone())));
        self.abandon();
        self.conclude(Err(cause), now);
    }

    fn abandon(&mut self) {
        if let Some(Checkpoint { savepoint: Some(folder), stage: Stage::Collecting(_), record, .. }) = &self.current
            && !self.has_folder
        {
            self.abandoned.insert(record.number, folder.clone());
            self.actions.push_back(Action::Chore(Chore::Discard(folder.clone())));
        }
    }

    fn conclude(&mut self, result: Result<String, String>, now: Instant) {
        let Some(Checkpoint { record, began, ticket, stop, .. }) = self.current.take() else { return };
        let (number, progress) = (record.number, result.clone().map_or_else(Progress::Failed, Progress::Completed));
        Arc::make_mut(&mut self.history).note(CheckpointRecord { duration: now - began, progress, ..record });
        self.due = self.timing.interval.map(|interval| (began + interval).max(now + self.timing.min_pause));
        match (ticket, result) {
            (Some(ticket), Ok(location)) if stop => self.stopped = Some((ticket, number, location)),
            (Some(ticket), result) => self.actions.push_back(Action::Reply(ticket, result.map(|it| (number, it)))),
            (None, _) => {}
        }
    }

    fn name(&self, Subtask { vertex, index }: Subtask) -> String {
        let vertex = &self.graph.vertices[vertex];
        format!("'{}' (subtask {} of {})", vertex.name, index + 1, vertex.parallelism)
    }
}
