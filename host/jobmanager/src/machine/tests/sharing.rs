//! Failover regions, TaskManagers that drain, and tenants.

use super::recovery::SECOND;
use super::*;

impl Cluster {
    /// Two regions, one on each TaskManager, with checkpoints on demand. A third TaskManager is spare.
    fn regional() -> Self {
        let mut cluster = Self::new(&[(A, 1), (B, 1)]);
        cluster.handle(Event::Submit(Box::new(Submission {
            report: JobReport::submitted(JOB, spec(2, "rescale"), 0),
            shared: Some("shared".into()),
            timing: CheckpointTiming { interval: None, min_pause: SECOND, timeout: SECOND * 10 },
            restarts: RestartStrategy::FixedDelay { attempts: 1, delay: SECOND },
            ..Self::submission(JOB, 2)
        })));
        cluster.all(&TaskState::Running);
        cluster.join(C, vec![None]);
        cluster
    }

    fn submit_for(&mut self, tenant: &str, number: u8, parallelism: u32) {
        let submission = Self::submission(JobId([number; 16]), parallelism);
        self.handle(Event::Submit(Box::new(Submission { tenant: Some(tenant.into()), ..submission })));
    }

    /// The first byte of the id of the job in each slot.
    fn holders(&self) -> Vec<u8> {
        self.slots.values().flatten().map(|slot| slot.map_or(0, |it| it.job.0[0])).collect()
    }

    fn shortage(&self, number: u8) -> String {
        self.reports[&JobId([number; 16])].shortage.unwrap().to_string()
    }
}

#[test]
fn a_lost_task_manager_restarts_only_its_region_and_at_once() {
    let mut cluster = Cluster::regional();
    cluster.handle(Event::Disconnected(B));
    assert_eq!(cluster.work(true), Chore::Prepare { is_whole: false });
    assert_eq!(cluster.orders(), []);
    let placed: Vec<_> = cluster.deployments.iter().map(|(to, it)| (*to, it.tasks[0].subtask.index)).collect();
    assert_eq!(placed, [(A, 0), (B, 1), (C, 1)]);
    assert!(cluster.reports[&JOB].tasks.iter().map(|task| task.attempt).eq([0, 1, 0, 1]));
}

#[test]
fn a_job_leaves_a_draining_task_manager_after_a_checkpoint_and_that_is_no_failure() {
    let mut cluster = Cluster::regional();
    cluster.handle(Event::Message(B, ToJobManager::Draining));
    cluster.answer_all(1);
    assert!(!cluster.orders().iter().any(|order| matches!(order, ToTaskManager::Cancel(_))));
    cluster.work(true);
    assert_eq!(cluster.orders().last(), Some(&ToTaskManager::Cancel(cluster.latest(0, 1).attempt)));
    (0..2).for_each(|vertex| cluster.state(cluster.latest(vertex, 1), TaskState::Ended(Outcome::Cancelled)));
    cluster.work(true);
    let report = &cluster.reports[&JOB];
    assert_eq!((cluster.slots_held(), &report.status, report.restarts), (vec![1, 0, 1], &JobStatus::Running, 0));
}

#[test]
fn a_free_slot_goes_to_the_tenant_that_holds_the_fewest() {
    let mut cluster = Cluster::new(&[(A, 2)]);
    (1..=4).for_each(|number| cluster.submit_for("greedy", number, 1));
    cluster.submit_for("modest", 5, 1);
    assert_eq!(cluster.shortage(5), "it needs 1 slot, and 0 are free");
    cluster.handle(Event::Cancel(JobId([1; 16])));
    assert_eq!(cluster.holders(), [5, 2]);
}

#[test]
fn jobs_over_a_quota_wait_with_the_reason_until_it_is_raised() {
    let mut cluster = Cluster::new(&[(A, 5)]);
    let quota = |slots, jobs| Event::Quotas([("team".into(), Quota { slots: Some(slots), jobs: Some(jobs) })].into());
    cluster.handle(quota(3, 2));
    [(1, 2), (2, 2), (3, 1), (4, 1)].into_iter().for_each(|(number, slots)| cluster.submit_for("team", number, slots));
    assert_eq!(cluster.shortage(4), "its tenant has reached its quota of 2 running jobs");
    cluster.handle(quota(4, 9));
    assert_eq!(cluster.holders(), [1, 1, 3, 4, 0]);
    assert_eq!(cluster.shortage(2), "it needs 2 slots, and its tenant holds 4 of a quota of 4 slots");
}

#[test]
fn a_reserved_task_manager_runs_only_its_tenant_which_uses_it_first() {
    let mut cluster = Cluster::new(&[(A, 2)]);
    cluster.join_for(B, vec![None; 2], Some("owner".into()));
    cluster.submit_for("owner", 1, 1);
    (2..=4).for_each(|number| cluster.submit_for("other", number, 1));
    assert_eq!(cluster.holders(), [2, 3, 1, 0]);
}

#[test]
fn slots_that_are_kept_go_to_the_job_that_follows_and_not_to_one_that_waits() {
    let mut cluster = Cluster::running();
    cluster.submit(OTHER_JOB, 1);
    cluster.handle(Event::Keep(JOB, None, 2));
    cluster.handle(Event::Cancel(JOB));
    assert_eq!(cluster.holders(), [0, 0]);
    let heir = Submission { follows: Some(JOB), ..Cluster::submission(JobId([3; 16]), 1) };
    cluster.handle(Event::Submit(Box::new(heir)));
    assert_eq!(cluster.holders(), [3, 0]);
    cluster.handle(Event::Keep(JOB, None, 0));
    assert_eq!(cluster.holders(), [3, 2]);
}

#[test]
fn of_two_jobs_that_have_each_lost_a_slot_the_later_gives_way() {
    let mut cluster = Cluster::new(&[(A, 2), (B, 2)]);
    let restarts = RestartStrategy::FixedDelay { attempts: 1, delay: SECOND };
    for job in [JOB, OTHER_JOB] {
        cluster.handle(Event::Submit(Box::new(Submission { restarts, ..Cluster::submission(job, 2) })));
    }
    cluster.handle(Event::Disconnected(B));
    assert_eq!(cluster.holders(), [1, 2]);
    for (_, Deployment { attempt, tasks, .. }) in cluster.deployments.clone() {
        let ended = tasks.iter().map(|task| TaskId { attempt, subtask: task.subtask });
        ended.for_each(|task| cluster.state(task, TaskState::Ended(Outcome::Cancelled)));
    }
    assert_eq!((cluster.holders(), cluster.shortage(2)), (vec![1, 1], "it needs 2 slots, and 0 are free".into()));
}
