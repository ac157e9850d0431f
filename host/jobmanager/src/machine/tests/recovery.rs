//! Checkpoints, savepoints and restarts. The test plays the tasks and the storage.

use tidemill_protocol::CheckpointStep::{self, Abort, Complete, Take};
use tidemill_snapshot::TaskSnapshot;

use super::*;

pub const SECOND: Duration = Duration::from_secs(1);
const TASKS: [(usize, u32); 4] = [(0, 0), (0, 1), (1, 0), (1, 1)];
const TICKET: Ticket = Ticket(1);

impl Cluster {
    /// All tasks run. With a folder, a checkpoint is due each 2 s. It goes on from checkpoint 6, and restarts after 1 s.
    fn recovering(has_folder: bool, attempts: u32) -> Self {
        let mut cluster = Self::new(&[(A, 2)]);
        cluster.handle(Event::Submit(Box::new(Submission {
            shared: has_folder.then(|| "shared".into()),
            last_number: 6,
            timing: CheckpointTiming { interval: Some(SECOND * 2), min_pause: SECOND, timeout: SECOND * 10 },
            restarts: RestartStrategy::FixedDelay { attempts, delay: SECOND },
            ..Self::submission(JOB, 2)
        })));
        cluster.all(&TaskState::Running);
        cluster
    }

    fn answer(&mut self, task: TaskId, number: u64, answer: Result<TaskSnapshot, String>) {
        self.handle(Event::Message(A, ToJobManager::Checkpointed { task, number, answer }));
    }

    pub fn answer_all(&mut self, number: u64) {
        TASKS.into_iter().for_each(|(v, i)| self.answer(self.latest(v, i), number, Ok(TaskSnapshot::default())));
    }

    fn ask(&mut self, request: Request) {
        self.handle(Event::Ask(JOB, TICKET, request));
    }

    /// Does the next chore, and returns it.
    pub fn work(&mut self, succeeds: bool) -> Chore {
        let chore = self.chores.pop_front().expect("a chore");
        let result = if succeeds { Ok(()) } else { Err("disk full".to_owned()) };
        let done = match &chore {
            Chore::Write { .. } | Chore::Export(_) => Done::Stored(result.map(|()| "there".into())),
            Chore::Discard(_) => Done::Discarded,
            Chore::Seal => Done::Sealed(result),
            Chore::Prepare { .. } => Done::Prepared(result.map(|()| Origin::default())),
            Chore::Close { .. } => Done::Closed { has_checkpoint: true },
        };
        self.handle(Event::Done(JOB, done));
        chore
    }

    fn steps(&mut self) -> Vec<CheckpointStep> {
        let step = |order| if let ToTaskManager::Checkpoint(_, step) = order { Some(step) } else { None };
        self.orders().into_iter().filter_map(step).collect()
    }

    fn fail(&mut self, cause: &str) {
        self.state(self.latest(1, 0), TaskState::Ended(failed(cause)));
        self.all(&TaskState::Ended(Outcome::Cancelled));
    }
}

fn take(number: u64, stop: bool) -> CheckpointStep {
    Take { number, savepoint: None, stop }
}

fn stop(drain: bool) -> Request {
    Request::Stop { folder: "sp".into(), drain }
}

#[test]
fn checkpoints_keep_to_the_interval_and_the_pause_one_at_a_time() {
    let mut cluster = Cluster::recovering(true, 0);
    cluster.wait(SECOND);
    assert_eq!(cluster.steps(), []);
    cluster.wait(SECOND);
    cluster.wait(SECOND * 5);
    cluster.answer_all(7);
    assert_eq!(cluster.steps(), [take(7, false)]);
    cluster.work(true);
    assert_eq!(cluster.steps(), [Complete(7)]);
    cluster.wait(SECOND);
    assert_eq!(cluster.steps(), [take(8, false)]);
}

#[test]
fn a_timeout_names_the_silent_tasks_and_fails_the_attempt() {
    let mut cluster = Cluster::recovering(true, 0);
    cluster.wait(SECOND * 2);
    TASKS[..3].iter().for_each(|&(v, i)| cluster.answer(task(v, i), 7, Ok(TaskSnapshot::default())));
    cluster.wait(SECOND * 10);
    assert_eq!(cluster.steps(), [take(7, false), Abort(7)]);
    let JobStatus::Stopping(Outcome::Failed(cause)) = cluster.status() else { panic!("{:?}", cluster.status()) };
    assert!(cause.ends_with("no answer from 'map' (subtask 2 of 2)"), "{cause}");
}

#[test]
fn the_last_checkpoint_begins_after_all_have_drained_and_a_failed_commit_is_tried_again() {
    let mut cluster = Cluster::recovering(true, 1);
    cluster.wait(SECOND * 2);
    cluster.all(&TaskState::Drained);
    cluster.answer_all(7);
    cluster.work(true);
    cluster.answer_all(8);
    assert_eq!(cluster.status(), &JobStatus::Running);
    cluster.work(true);
    assert_eq!(cluster.status(), &JobStatus::Finishing);
    assert_eq!(cluster.steps(), [take(7, false), Complete(7), take(8, false), Complete(8)]);

    cluster.fail("cannot rename");
    cluster.wait(SECOND);
    assert_eq!(cluster.work(true), Chore::Prepare { is_whole: true });
    assert_eq!(cluster.notices, ["test failed, and restarts in 1.0 s: cannot rename"]);
    assert_eq!((cluster.status(), cluster.reports[&JOB].restarts), (&JobStatus::Running, 1));
}

#[test]
fn without_checkpoints_a_failed_commit_is_final() {
    let mut cluster = Cluster::recovering(false, 9);
    cluster.all(&TaskState::Drained);
    cluster.fail("cannot rename");
    assert_eq!(cluster.status(), &JobStatus::Ended(failed("cannot rename")));
}

#[test]
fn a_stop_waits_for_the_checkpoint_and_a_failed_export_lets_the_job_go_on() {
    let mut cluster = Cluster::recovering(true, 0);
    cluster.wait(SECOND * 2);
    cluster.ask(stop(false));
    cluster.answer_all(7);
    cluster.work(true);
    cluster.answer_all(8);
    cluster.work(true);
    assert_eq!(cluster.work(false), Chore::Export("sp".into()));
    assert_eq!(cluster.steps(), [take(7, false), Complete(7), take(8, true), Complete(8), Abort(8)]);
    assert_eq!(
        (cluster.status(), &cluster.replies[..]),
        (&JobStatus::Running, &[(TICKET, Err("disk full".into()))][..])
    );
}

#[test]
fn a_stopped_job_never_restarts_and_the_stop_is_answered_at_its_end() {
    for commits in [true, false] {
        let mut cluster = Cluster::recovering(true, 9);
        cluster.ask(stop(true));
        cluster.wait(SECOND * 60);
        assert_eq!(cluster.orders(), [ToTaskManager::Drain(ATTEMPT)]);
        cluster.all(&TaskState::Drained);
        cluster.answer_all(7);
        (0..2).for_each(|_| _ = cluster.work(true));
        let outcome = if commits { Outcome::Finished } else { failed("cannot rename") };
        cluster.all(&TaskState::Ended(outcome.clone()));
        assert_eq!(cluster.replies, []);
        assert_eq!(cluster.work(true), Chore::Close { finished: commits });
        assert_eq!((cluster.status(), cluster.replies[0].1.is_ok()), (&JobStatus::Ended(outcome), commits));
    }
}

#[test]
fn a_savepoint_that_stands_alone_publishes_nothing_and_a_declined_one_is_removed() {
    let mut cluster = Cluster::recovering(false, 0);
    let take = |number| Take { number, savepoint: Some("sp".into()), stop: false };
    cluster.ask(Request::Savepoint("sp".into()));
    cluster.answer_all(7);
    cluster.work(true);
    assert_eq!((cluster.steps(), cluster.replies.pop()), (vec![take(7)], Some((TICKET, Ok((7, "there".into()))))));

    cluster.ask(Request::Savepoint("sp".into()));
    cluster.answer(task(0, 0), 8, Err("no room".into()));
    assert_eq!(cluster.work(true), Chore::Discard("sp".into()));
    cluster.answer(task(1, 0), 8, Ok(TaskSnapshot::default()));
    assert_eq!(cluster.work(true), Chore::Discard("sp".into()));
    assert_eq!((cluster.steps(), cluster.status()), (vec![take(8), Abort(8)], &JobStatus::Running));
    assert!(cluster.replies[0].1.as_ref().unwrap_err().ends_with("declined: no room"));
}
