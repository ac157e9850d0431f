//! Takes regions down to start them again: after a failure, to leave a TaskManager, or to make room for another job.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use tidemill_protocol::{Metrics, Outcome, TaskId, TaskState};

use super::{BEFORE_LEAVING, JobMaster, Leaving};
use crate::machine::{Effects, Failure, JobStatus, Request, TaskManagerId};

impl JobMaster {
    pub(super) fn on_state(
        &mut self,
        id: TaskId,
        state: TaskState,
        metrics: Metrics,
        now: Instant,
        effects: &mut Effects,
    ) {
        let Some(task) = self.execution.on_state(id, &state, metrics, self.clock.millis(now)) else { return };
        let (manager, was_cancelled) = (task.manager.as_ref().map(|it| it.name.clone()), task.is_cancelling);
        let cause = match state {
            TaskState::Running | TaskState::Ended(Outcome::Finished) => return,
            TaskState::Drained => return self.execution.align(id.subtask, None, effects),
            TaskState::Ended(_) if was_cancelled => return,
            TaskState::Ended(Outcome::Cancelled) => {
                format!("a TaskManager cancelled '{}' unasked", self.report.spec.graph.vertices[id.subtask.vertex].name)
            }
            TaskState::Ended(Outcome::Failed(cause)) => cause,
        };
        let regions = self.execution.region_of(id.subtask).into_iter().collect();
        self.fail(Failure { cause, subtask: Some(id.subtask), manager, at: 0 }, Some(regions), now, effects);
    }

    pub(super) fn on_lost(
        &mut self,
        manager: TaskManagerId,
        name: String,
        reason: &str,
        now: Instant,
        effects: &mut Effects,
    ) {
        self.draining.remove(&manager);
        let lost = self.execution.lose(manager, self.clock.millis(now));
        let regions: BTreeSet<_> = lost.iter().filter_map(|&subtask| self.execution.region_of(subtask)).collect();
        if regions.is_empty() {
            return;
        }
        if self.report.status == JobStatus::Finishing || regions.iter().any(|&it| !self.execution.is_down(it)) {
            let cause = format!("TaskManager {name}, which ran {} of the job's tasks, was lost: {reason}", lost.len());
            self.fail(Failure { cause, manager: Some(name), ..Failure::default() }, Some(regions), now, effects);
        }
        // A neighbour's broken connection may have been heard of first.
        self.restart_at = self.restart_at.map(|_| now);
    }

    /// `regions` are those that the failure touches, and `None` is all.
    pub(super) fn fail(
        &mut self,
        failure: Failure,
        regions: Option<BTreeSet<usize>>,
        now: Instant,
        effects: &mut Effects,
    ) {
        let (cause, regions) = (failure.cause.clone(), regions.unwrap_or_else(|| self.execution.all_regions()));
        let reason = format!("the job failed: {cause}");
        let delay = match self.report.status {
            // The first cause stands, since later ones tend to be its echoes.
            JobStatus::Stopping(_) | JobStatus::Ended(_) => return,
            JobStatus::Restarting => {
                self.restart(regions, &reason, now, effects);
                self.restart_at.get_or_insert(now);
                return;
            }
            // Without a checkpoint of the end, another attempt would publish again what this one has.
            JobStatus::Finishing if !self.has_folder => None,
            _ if self.coordinator.is_stopping() => None,
            // A lost TaskManager is no fault of the job's, and waiting would not bring it back.
            _ if failure.manager.is_some() && failure.subtask.is_none() => {
                self.restarts.delay(now).map(|_| Duration::ZERO)
            }
            _ => self.restarts.delay(now),
        };
        self.report.note(Failure { at: self.clock.millis(now), ..failure });
        let Some(delay) = delay else { return self.stop(Outcome::Failed(cause), &reason, now, effects) };
        self.notify(&format!("failed, and restarts in {:.1} s: {cause}", delay.as_secs_f64()), effects);
        self.report.restarts += 1;
        self.restart(regions, &reason, now, effects);
        self.restart_at = Some(now + delay);
    }

    fn restart(&mut self, regions: BTreeSet<usize>, reason: &str, now: Instant, effects: &mut Effects) {
        // Sources that have been drained cannot go on.
        let regions = if self.coordinator.is_draining() { self.execution.all_regions() } else { regions };
        self.execution.cancel(&regions, effects);
        self.coordinator.end_attempt(reason, now);
        self.enter(JobStatus::Restarting, now);
    }

    /// Moves tasks off the TaskManagers that are shutting down. Without checkpoints they would start again from
    /// nothing, so they stay for as long as they can.
    pub(super) fn leave_draining(&mut self, now: Instant, effects: &mut Effects) {
        if self.draining.is_empty() {
            return;
        }
        let regions = self.execution.regions_on(&self.draining);
        let must_move = self.has_folder && !regions.is_empty() && !self.coordinator.is_stopping();
        match (&self.report.status, self.leaving) {
            _ if !must_move => self.leaving = Leaving::No,
            (JobStatus::Running, Leaving::No) => {
                self.leaving = Leaving::Saving;
                self.coordinator.ask(BEFORE_LEAVING, Request::Checkpoint);
            }
            (JobStatus::Running, Leaving::Saving) => {}
            (JobStatus::Running | JobStatus::Restarting | JobStatus::WaitingForSlots, _) => {
                self.notify("moves off a TaskManager that is shutting down", effects);
                self.restart(regions, "a TaskManager is shutting down", now, effects);
                self.restart_at.get_or_insert(now);
            }
            _ => {}
        }
        self.vacated.extend(self.execution.vacate(|manager| self.draining.contains(&manager)));
    }

    pub(super) fn give_way(&mut self, now: Instant, effects: &mut Effects) {
        if self.gives_way && matches!(self.report.status, JobStatus::WaitingForSlots | JobStatus::Restarting) {
            if !self.execution.is_all_down() {
                self.restart(self.execution.all_regions(), "the job is waiting for slots", now, effects);
                self.restart_at.get_or_insert(now);
            }
            self.vacated.extend(self.execution.vacate(|_| true));
        }
    }
}
