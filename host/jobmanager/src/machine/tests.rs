mod fleet;
mod recovery;
mod sharing;
mod simulation;

use std::time::Duration;

use serde_json::json;
use tidemill_graph::plan::Job;
use tidemill_graph::{JobGraph, PlanOptions, Subtask};
use tidemill_protocol::{Allocation, Attempt, Deployment, JobSpec, Metrics, Outcome, Peer, Split, TaskId, TaskState};

use super::*;

const HEARTBEATS: Heartbeats = Heartbeats { interval: Duration::from_secs(1), timeout: Duration::from_secs(3) };
const A: TaskManagerId = TaskManagerId(1);
const B: TaskManagerId = TaskManagerId(2);
const C: TaskManagerId = TaskManagerId(3);
const JOB: JobId = JobId([1; 16]);
const OTHER_JOB: JobId = JobId([2; 16]);
const ATTEMPT: Attempt = Attempt { job: JOB, number: 1 };

/// The machine, and TaskManagers that answer for their slots but leave their tasks to the test.
struct Cluster {
    machine: Machine,
    now: Instant,
    slots: BTreeMap<TaskManagerId, Vec<Option<Allocation>>>,
    /// A TaskManager that answers nothing.
    frozen: Option<TaskManagerId>,
    deployments: Vec<(TaskManagerId, Deployment)>,
    /// The orders to tasks that have not been looked at.
    orders: Vec<ToTaskManager>,
    reports: BTreeMap<JobId, JobReport>,
    /// Those that are not done.
    chores: VecDeque<Chore>,
    replies: Vec<(Ticket, Reply)>,
    notices: Vec<String>,
    /// What the provider has yet to answer.
    ordered: Option<Order>,
}

impl Cluster {
    fn new(managers: &[(TaskManagerId, usize)]) -> Self {
        let now = Instant::now();
        let mut cluster = Self {
            machine: Machine::new(HEARTBEATS, Clock { started: now, started_millis: 0 }),
            now,
            slots: BTreeMap::new(),
            frozen: None,
            deployments: Vec::new(),
            orders: Vec::new(),
            reports: BTreeMap::new(),
            chores: VecDeque::new(),
            replies: Vec::new(),
            notices: Vec::new(),
            ordered: None,
        };
        managers.iter().for_each(|&(manager, slots)| cluster.join(manager, vec![None; slots]));
        cluster
    }

    /// With [`JOB`] deployed at parallelism 2.
    fn running() -> Self {
        let mut cluster = Self::new(&[(A, 2)]);
        cluster.submit(JOB, 2);
        cluster
    }

    fn join(&mut self, manager: TaskManagerId, slots: Vec<Option<Allocation>>) {
        self.join_for(manager, slots, None);
    }

    fn join_for(&mut self, manager: TaskManagerId, slots: Vec<Option<Allocation>>, reserved_for: Tenant) {
        let peer = Peer { id: manager.0.to_string(), address: String::new() };
        self.slots.insert(manager, slots.clone());
        let member = Arc::new(Member { peer, reserved_for, ..Member::default() });
        self.handle(Event::Message(manager, ToJobManager::Register(member, slots)));
    }

    fn submit(&mut self, id: JobId, parallelism: u32) {
        self.handle(Event::Submit(Box::new(Self::submission(id, parallelism))));
    }

    /// Its source has one split.
    fn submission(id: JobId, parallelism: u32) -> Submission {
        let splits = [(Subtask { vertex: 0, index: 0 }, vec![Split { position: "0".into(), size: None }])].into();
        Submission {
            report: JobReport::submitted(id, spec(parallelism, "rebalance"), 0),
            tenant: None,
            follows: None,
            last_attempt: 0,
            is_recorded: false,
            origin: Origin { splits, restored: None },
            shared: None,
            last_number: 0,
            timing: CheckpointTiming::default(),
            restarts: RestartStrategy::None,
        }
    }

    fn handle(&mut self, event: Event) {
        self.machine.handle(event, self.now);
        while let Some(effect) = self.machine.next_effect() {
            match effect {
                Effect::Send(to, _) if self.frozen == Some(to) => {}
                Effect::Send(to, order) => {
                    if let Some(answer) = self.obey(to, through_the_wire(&order)) {
                        self.machine.handle(Event::Message(to, answer), self.now);
                    }
                }
                Effect::Disconnect(manager, _) => _ = self.slots.remove(&manager),
                Effect::Chore(_, chore) => self.chores.push_back(chore),
                Effect::Reply(ticket, reply) => self.replies.push((ticket, reply)),
                Effect::Provide(order) => assert_eq!(self.ordered.replace(order), None, "two orders at once"),
                Effect::Log(_) => {}
                Effect::Notice(_, line) => self.notices.push(line),
                Effect::Report(report) => _ = self.reports.insert(report.job, *report),
            }
        }
    }

    fn obey(&mut self, manager: TaskManagerId, order: ToTaskManager) -> Option<ToJobManager> {
        let slots = self.slots.get_mut(&manager).unwrap();
        match order {
            ToTaskManager::Heartbeat => return Some(ToJobManager::Heartbeat { slots: slots.clone(), tasks: vec![] }),
            ToTaskManager::RequestSlot { slot, allocation } => {
                assert_eq!(*slots[slot].get_or_insert(allocation), allocation, "a slot was lent twice");
                return Some(ToJobManager::OfferSlot(allocation));
            }
            ToTaskManager::FreeSlot(allocation) => {
                slots.iter_mut().find(|slot| **slot == Some(allocation))?.take();
                return Some(ToJobManager::Slots(slots.clone()));
            }
            ToTaskManager::Deploy(deployment) => self.deployments.push((manager, deployment)),
            order => self.orders.push(order),
        }
        None
    }

    fn state(&mut self, task: TaskId, state: TaskState) {
        self.handle(Event::Message(A, ToJobManager::Task { task, state, metrics: read(10) }));
    }

    fn all(&mut self, state: &TaskState) {
        [(0, 0), (0, 1), (1, 0), (1, 1)].into_iter().for_each(|(v, i)| self.state(self.latest(v, i), state.clone()));
    }

    /// A task of [`JOB`]'s latest attempt.
    fn latest(&self, vertex: usize, index: u32) -> TaskId {
        let subtask = Subtask { vertex, index };
        let has_it = |it: &&Deployment| it.attempt.job == JOB && it.tasks.iter().any(|task| task.subtask == subtask);
        TaskId { attempt: self.deployments.iter().map(|(_, it)| it).rfind(has_it).unwrap().attempt, subtask }
    }

    fn wait(&mut self, time: Duration) {
        self.now += time;
        self.handle(Event::Deadline);
    }

    fn orders(&mut self) -> Vec<ToTaskManager> {
        std::mem::take(&mut self.orders)
    }

    fn status(&self) -> &JobStatus {
        &self.reports[&JOB].status
    }

    fn slots_held(&self) -> Vec<usize> {
        self.slots.values().map(|slots| slots.iter().flatten().count()).collect()
    }
}

/// Vertex 0 is a source with event time, and vertex 1 a function.
fn spec(parallelism: u32, partitioning: &str) -> Arc<JobSpec> {
    let job = json!({"parallelism": parallelism, "max-parallelism": 1000, "operators": [
            {"name": "source", "kind": {"job-source": {"splits": []}}},
            {"name": "time", "inputs": [{"from": 0}], "kind": {"event-time": {"lag": 0}}},
            {"name": "map", "inputs": [{"from": 1, "partitioning": partitioning}], "kind": {"function": {}}}]});
    let graph = JobGraph::new(serde_json::from_value::<Job>(job).unwrap(), &PlanOptions::default()).unwrap();
    Arc::new(JobSpec {
        tenant: None,
        name: "test".into(),
        package: [0; 32],
        args: Vec::new(),
        plan: "".into(),
        place: 0,
        graph: graph.into(),
        batch_records: 1,
        buffer_timeout: Duration::ZERO,
        backend: <_>::default(),
        grants: Arc::new(tidemill_grants::Grants::all()),
    })
}

fn through_the_wire(order: &ToTaskManager) -> ToTaskManager {
    serde_json::from_str(&serde_json::to_string(order).unwrap()).unwrap()
}

fn task(vertex: usize, index: u32) -> TaskId {
    TaskId { attempt: ATTEMPT, subtask: Subtask { vertex, index } }
}

fn read(records_read: u64) -> Metrics {
    Metrics { records_read, ..Metrics::default() }
}

fn failed(cause: &str) -> Outcome {
    Outcome::Failed(cause.into())
}

#[test]
fn output_is_published_only_when_every_task_has_drained() {
    let mut cluster = Cluster::running();
    let tasks = &cluster.deployments[0].1.tasks;
    assert_eq!(
        tasks.iter().map(|it| (it.splits.len(), it.readers)).collect::<Vec<_>>(),
        [(1, 1), (0, 1), (0, 0), (0, 0)]
    );
    assert!(tasks[0].slot == tasks[2].slot && tasks[0].slot != tasks[1].slot);

    cluster.all(&TaskState::Running);
    [task(0, 0), task(0, 1), task(1, 0), task(1, 0)].into_iter().for_each(|it| cluster.state(it, TaskState::Drained));
    assert!(!cluster.orders().contains(&ToTaskManager::Finish(ATTEMPT)));
    cluster.state(task(1, 1), TaskState::Drained);
    cluster.handle(Event::Cancel(JOB));
    assert_eq!(cluster.orders(), [ToTaskManager::Finish(ATTEMPT)]);
    assert_eq!((cluster.status(), cluster.slots_held()), (&JobStatus::Finishing, vec![2]));

    cluster.all(&TaskState::Ended(Outcome::Finished));
    assert_eq!((cluster.status(), cluster.slots_held()), (&JobStatus::Ended(Outcome::Finished), vec![0]));
    assert_eq!(cluster.reports[&JOB].metrics.records_read, 40);
}

#[test]
fn the_first_failure_cancels_the_rest_and_is_the_one_reported() {
    let mut cluster = Cluster::running();
    cluster.state(task(1, 0), TaskState::Ended(failed("first")));
    cluster.state(task(1, 1), TaskState::Ended(failed("second")));
    cluster.handle(Event::Cancel(JOB));
    assert_eq!(cluster.orders(), [ToTaskManager::Cancel(ATTEMPT)]);
    cluster.all(&TaskState::Drained);
    assert!(!cluster.orders().contains(&ToTaskManager::Finish(ATTEMPT)));
    assert_eq!((cluster.status(), cluster.slots_held()), (&JobStatus::Stopping(failed("first")), vec![2]));

    cluster.all(&TaskState::Ended(Outcome::Cancelled));
    assert_eq!((cluster.status(), cluster.slots_held()), (&JobStatus::Ended(failed("first")), vec![0]));
}

#[test]
fn a_failure_to_publish_fails_the_job_but_interrupts_nobody() {
    let mut cluster = Cluster::running();
    cluster.all(&TaskState::Drained);
    cluster.orders();
    cluster.state(task(1, 0), TaskState::Ended(failed("disk full")));
    cluster.all(&TaskState::Ended(Outcome::Finished));
    assert_eq!(cluster.orders(), []);
    assert_eq!(cluster.status(), &JobStatus::Ended(failed("disk full")));
}

#[test]
fn stale_and_foreign_messages_change_nothing() {
    let mut cluster = Cluster::running();
    let failure = TaskState::Ended(failed("stale"));
    cluster.state(TaskId { attempt: Attempt { job: JOB, number: 0 }, ..task(0, 0) }, failure.clone());
    cluster.state(TaskId { attempt: Attempt { job: OTHER_JOB, number: 1 }, ..task(0, 0) }, failure.clone());
    cluster.state(task(0, 2), failure.clone());
    cluster.state(task(2, 0), failure.clone());
    cluster.handle(Event::Message(B, ToJobManager::Task { task: task(0, 0), state: failure, metrics: read(0) }));
    cluster.submit(JOB, 2);
    assert_eq!((cluster.status(), cluster.deployments.len()), (&JobStatus::Running, 1));
}

#[test]
fn heartbeats_bring_metrics_but_do_not_replace_final_ones() {
    let mut cluster = Cluster::running();
    cluster.state(task(0, 0), TaskState::Ended(failed("early")));
    let (slots, tasks) = (cluster.slots[&A].clone(), vec![(task(0, 0), read(1)), (task(0, 1), read(5))]);
    cluster.handle(Event::Message(A, ToJobManager::Heartbeat { slots, tasks }));
    cluster.wait(HEARTBEATS.interval);
    assert_eq!(cluster.reports[&JOB].metrics.records_read, 15);
}

#[test]
fn sources_hear_of_each_change_in_the_slowest_watermark() {
    let mut cluster = Cluster::running();
    let pace = |cluster: &mut Cluster, index, watermark| {
        cluster.handle(Event::Message(A, ToJobManager::Pace { task: task(0, index), watermark }));
        cluster.orders()
    };
    let slowest = |watermark| [ToTaskManager::Slowest { attempt: ATTEMPT, vertices: [0].into(), watermark }];
    assert_eq!(pace(&mut cluster, 0, Some(50)), []);
    assert_eq!(pace(&mut cluster, 1, Some(20)), slowest(20));
    assert_eq!(pace(&mut cluster, 0, Some(60)), []);
    assert_eq!(pace(&mut cluster, 1, None), slowest(60));
    assert_eq!(pace(&mut cluster, 1, Some(30)), slowest(30));
    cluster.state(task(0, 1), TaskState::Drained);
    assert_eq!(cluster.orders(), slowest(60));
    assert_eq!(pace(&mut cluster, 1, Some(0)), []);
    assert_eq!(pace(&mut cluster, 0, None), slowest(i64::MAX));
}

#[test]
fn a_job_takes_no_slot_until_it_can_have_them_all() {
    let mut cluster = Cluster::new(&[(A, 3)]);
    cluster.submit(OTHER_JOB, 4);
    assert_eq!(cluster.slots_held(), [0]);
    cluster.join(B, vec![None; 3]);
    assert_eq!((cluster.slots_held(), cluster.deployments.len()), (vec![2, 2], 2));
}

#[test]
fn a_waiting_job_gets_the_slots_of_one_that_ends_unless_it_was_cancelled() {
    let (mut cluster, cancelled) = (Cluster::running(), JobId([3; 16]));
    cluster.submit(cancelled, 2);
    cluster.submit(OTHER_JOB, 2);
    cluster.handle(Event::Cancel(cancelled));
    assert_eq!(cluster.reports[&cancelled].status, JobStatus::Ended(Outcome::Cancelled));

    cluster.handle(Event::Cancel(JOB));
    assert_eq!(cluster.status(), &JobStatus::Stopping(Outcome::Cancelled));
    assert_eq!(cluster.deployments.iter().map(|(_, it)| it.attempt.job).collect::<Vec<_>>(), [JOB, OTHER_JOB]);
    cluster.all(&TaskState::Ended(Outcome::Cancelled));
    assert_eq!(cluster.status(), &JobStatus::Ended(Outcome::Cancelled));
}

#[test]
fn slots_that_nobody_here_lent_are_taken_back() {
    let mut cluster = Cluster::new(&[]);
    cluster.join(A, vec![Some(Allocation { job: OTHER_JOB, number: 9 }), None]);
    cluster.submit(JOB, 2);
    assert_eq!(cluster.status(), &JobStatus::Running);
}

#[test]
fn a_request_that_went_unanswered_is_made_again_or_elsewhere() {
    for recovers in [true, false] {
        let mut cluster = Cluster::new(&[(A, 2)]);
        cluster.frozen = Some(A);
        cluster.submit(JOB, 2);
        cluster.join(B, vec![None; 2]);
        cluster.frozen = (!recovers).then_some(A);
        (0..4).for_each(|_| cluster.wait(HEARTBEATS.interval));
        assert_eq!(cluster.deployments.iter().map(|(to, _)| *to).collect::<Vec<_>>(), [if recovers { A } else { B }]);
    }
}

#[test]
fn a_silent_task_manager_fails_its_jobs_but_a_suspended_job_manager_does_not() {
    let mut cluster = Cluster::running();
    cluster.wait(Duration::from_secs(3600));
    cluster.frozen = Some(A);
    (0..3).for_each(|_| cluster.wait(HEARTBEATS.interval));
    assert_eq!(cluster.status(), &JobStatus::Running);

    cluster.wait(HEARTBEATS.interval);
    assert!(matches!(cluster.status(), JobStatus::Ended(Outcome::Failed(it)) if it.contains("heartbeat.timeout")));
    assert!(cluster.slots.is_empty());
}

#[test]
fn a_wide_job_is_spread_evenly() {
    let mut cluster = Cluster::new(&(0..50).map(|id| (TaskManagerId(id), 30)).collect::<Vec<_>>());
    cluster.submit(JOB, 1000);
    assert_eq!(cluster.slots_held(), [20; 50]);
    assert!(cluster.deployments.iter().map(|(_, it)| it.tasks.len()).eq([40; 50]));
}
