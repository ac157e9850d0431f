//! What must hold in every schedule.

use tidemill_protocol::CheckpointStep;

use super::worker::{Part, Position, RECORDS};
use super::*;

#[derive(Default)]
pub struct Audit {
    /// The requests that have had no reply.
    pub tickets: BTreeSet<u64>,
    /// How often the schedule came to each situation that is worth testing.
    pub seen: BTreeMap<&'static str, u32>,
    /// What each job last reported, for a failure's message.
    pub latest: BTreeMap<JobId, String>,
    /// Who holds each slot, by the JobManager's own orders.
    lent: BTreeMap<(TaskManagerId, usize), Allocation>,
    /// The tasks that were deployed, and have neither ended nor been given up for lost.
    alive: BTreeMap<(JobId, Subtask), (Attempt, TaskManagerId)>,
    /// The attempts that were told to take each job's latest checkpoint, and its number.
    asked: BTreeMap<JobId, (u64, BTreeSet<u64>)>,
}

impl Audit {
    fn count(&mut self, what: &'static str) {
        *self.seen.entry(what).or_default() += 1;
    }

    pub fn order(&mut self, link: TaskManagerId, order: &ToTaskManager, jobs: &BTreeMap<JobId, Stored>) {
        match order {
            &ToTaskManager::RequestSlot { slot, allocation } => {
                assert_eq!(*self.lent.entry((link, slot)).or_insert(allocation), allocation, "a slot has two owners");
                assert_eq!(self.lent.values().filter(|&&it| it == allocation).count(), 1, "one loan of two slots");
            }
            ToTaskManager::FreeSlot(allocation) => self.lent.retain(|&(on, _), it| it != allocation || on != link),
            ToTaskManager::Deploy(Deployment { attempt, tasks, .. }) => {
                let runs_on = self
                    .alive
                    .iter()
                    .any(|(&(job, _), (other, _))| job == attempt.job && other.number + 4 < attempt.number);
                runs_on.then(|| self.count("partial restart"));
                for task in tasks {
                    assert!(
                        self.lent.iter().any(|(&(on, _), &it)| on == link && it == task.slot),
                        "a slot that was not lent"
                    );
                    let before = self.alive.insert((attempt.job, task.subtask), (*attempt, link));
                    assert_eq!(before, None, "a subtask runs twice");
                }
            }
            ToTaskManager::Checkpoint(attempt, CheckpointStep::Take { number, .. }) => {
                let asked = self.asked.entry(attempt.job).or_default();
                if asked.0 != *number {
                    *asked = (*number, BTreeSet::new());
                }
                asked.1.insert(attempt.number);
            }
            ToTaskManager::Checkpoint(attempt, CheckpointStep::Complete(number)) => {
                assert!(jobs[&attempt.job].checkpoints.contains_key(number), "completed before it was written");
            }
            _ => {}
        }
    }

    pub fn news(&mut self, message: &ToJobManager) {
        if let ToJobManager::Task { task, state: TaskState::Ended(_), .. } = message {
            self.alive.retain(|&(_, subtask), &mut (attempt, _)| TaskId { attempt, subtask } != *task);
        }
    }

    pub fn disconnect(&mut self, link: TaskManagerId) {
        self.lent.retain(|&(on, _), _| on != link);
        self.alive.retain(|_, &mut (_, on)| on != link);
    }

    pub fn chore(&mut self, id: JobId, chore: &Chore, job: &Stored) {
        match chore {
            Chore::Write { number, answers, .. } => {
                assert_eq!(answers.len(), job.spec.graph.subtasks() as usize, "a checkpoint lacks a task");
                let is_fresh = |(attempt, taken)| taken == *number && self.asked[&id].1.contains(&attempt);
                assert!(answers.values().all(|it| is_fresh(Position::of(it).taken)), "a stale answer was used");
                assert!(job.checkpoints.keys().all(|earlier| earlier < number), "a number was used again");
                self.count("checkpoint");
            }
            Chore::Prepare { is_whole: true } | Chore::Close { .. } => {
                assert!(self.alive.keys().all(|&(job, _)| job != id), "output is swept from under a task");
            }
            _ => {}
        }
    }

    pub fn report(&mut self, report: &JobReport, job: &mut Stored) {
        let phases: Vec<_> = report.tasks.iter().map(|task| task.phase).collect();
        self.latest.insert(report.job, format!("{:?} {:?} {phases:?}", report.status, report.shortage));
        if matches!(report.shortage, Some(Shortage::SlotQuota { .. } | Shortage::JobQuota { .. })) {
            assert!(job.tenant.is_some());
            self.count("over quota");
        }
        if let JobStatus::Ended(outcome) = &report.status {
            assert_eq!(job.end.replace((outcome.clone(), report.stopped_at.is_some())), None, "it ended twice");
        }
    }

    /// `is_fenced` is whether the JobManager has given the task's TaskManager up, or is itself gone.
    pub fn publish(&mut self, task: TaskId, part: Part, is_fenced: bool, job: &mut Stored) {
        is_fenced.then(|| self.count("late commit"));
        let parts = job.published.entry(task.subtask).or_default();
        parts.insert(part);
        assert!(parts.iter().zip(parts.iter().skip(1)).all(|(a, b)| a.1 <= b.0), "records were published twice");
    }

    pub fn conclude(&mut self, jobs: &BTreeMap<JobId, Stored>) {
        assert!(self.tickets.is_empty(), "a request had no reply");
        for job in jobs.values() {
            let (outcome, was_stopped) = job.end.as_ref().unwrap();
            self.count(match outcome {
                Outcome::Finished if *was_stopped => "stopped",
                Outcome::Finished => "finished",
                Outcome::Cancelled => "cancelled",
                Outcome::Failed(_) => "failed",
            });
            for subtask in tidemill_graph::ExecutionGraph::new(&job.spec.graph)
                .subtasks()
                .filter(|_| *outcome == Outcome::Finished)
            {
                let read =
                    job.checkpoints.values().last().filter(|_| *was_stopped).map_or(RECORDS, |it| it[&subtask].read);
                let published: u32 =
                    job.published.get(&subtask).into_iter().flatten().map(|(from, to, _)| to - from).sum();
                assert_eq!(published, read, "records were lost");
            }
        }
    }
}
