//! TaskManagers from a provider, which the test plays.

mod seeded;

use tidemill_providers::{Worker, WorkerState};

use super::recovery::SECOND;
use super::*;

const STEP: Duration = Duration::from_millis(250);

fn rules() -> Rules {
    Rules {
        prefix: "tm".into(),
        seed: 0,
        slots: 2,
        min_slots: 0,
        max_slots: 8,
        idle_timeout: SECOND * 10,
        registration_timeout: SECOND * 60,
        retry_interval: SECOND * 2,
    }
}

struct Supplied {
    cluster: Cluster,
    rules: Rules,
    /// What the provider has.
    workers: BTreeMap<String, WorkerState>,
    links: BTreeMap<String, TaskManagerId>,
    connections: u64,
    /// The kind of call that fails.
    failing: Option<&'static str>,
    starts: Vec<Instant>,
}

impl Supplied {
    fn new(rules: Rules) -> Self {
        Self::after(rules, BTreeMap::new())
    }

    /// With the workers of an earlier JobManager. The first listing is yet to be answered.
    fn after(rules: Rules, workers: BTreeMap<String, WorkerState>) -> Self {
        let mut cluster = Cluster::new(&[]);
        cluster.handle(Event::Supply(rules.clone()));
        Self { cluster, rules, workers, links: BTreeMap::new(), connections: 100, failing: None, starts: Vec::new() }
    }

    /// Does what was ordered, if anything. A call that fails may have had its effect.
    fn answer(&mut self, has_effect: bool, succeeds: bool) {
        let Some(order) = self.cluster.ordered.take() else { return };
        let mut listed = Vec::new();
        match order {
            Order::List => listed.extend(self.workers.clone().into_iter().map(|(name, state)| Worker { name, state })),
            Order::Start(name) => {
                self.starts.push(self.cluster.now);
                self.workers.extend(has_effect.then_some((name, WorkerState::Alive)));
            }
            Order::Release(name) if has_effect => {
                self.workers.remove(&name);
                self.disconnect(&name);
            }
            Order::Release(_) => {}
        }
        self.cluster.handle(Event::Provided(if succeeds { Ok(listed) } else { Err("no way".into()) }));
    }

    fn settle(&mut self) {
        while let Some(order) = &self.cluster.ordered {
            let succeeds = self.failing.is_none_or(|kind| !format!("{order:?}").starts_with(kind));
            self.answer(succeeds, succeeds);
        }
    }

    fn pass(&mut self, seconds: u32) {
        self.settle();
        for _ in 0..seconds * 4 {
            self.cluster.now += STEP;
            if self.cluster.machine.deadline() <= self.cluster.now {
                self.cluster.handle(Event::Deadline);
            }
            self.settle();
        }
    }

    fn names(&self) -> Vec<String> {
        self.workers.keys().cloned().collect()
    }

    fn connect(&mut self, name: &str) {
        if self.workers.get(name) == Some(&WorkerState::Alive) && !self.links.contains_key(name) {
            self.connections += 1;
            let (link, slots) = (TaskManagerId(self.connections), vec![None; self.rules.slots]);
            let peer = Peer { id: name.into(), address: String::new() };
            let member = Arc::new(Member { peer, name: name.into(), ..Member::default() });
            self.links.insert(name.into(), link);
            self.cluster.slots.insert(link, slots.clone());
            self.cluster.handle(Event::Message(link, ToJobManager::Register(member, slots)));
        }
    }

    fn connect_all(&mut self) {
        self.settle();
        self.names().iter().for_each(|name| self.connect(name));
    }

    fn disconnect(&mut self, name: &str) {
        if let Some(link) = self.links.remove(name) {
            self.cluster.handle(Event::Disconnected(link));
        }
    }

    fn kill(&mut self, name: &str) {
        self.workers.insert(name.into(), WorkerState::Ended("it exited with 9".into()));
        self.disconnect(name);
    }

    /// It may restart without end. Its chores are left undone, so it holds slots but stays down after a loss.
    fn submit(&mut self, number: u8, tenant: Option<&str>, slots: u32) {
        let restarts = RestartStrategy::FixedDelay { attempts: u32::MAX, delay: SECOND };
        let (tenant, submission) = (tenant.map(Into::into), Cluster::submission(JobId([number; 16]), slots));
        self.cluster.handle(Event::Submit(Box::new(Submission { tenant, restarts, ..submission })));
    }

    fn waiting(&self, number: u8) -> String {
        self.cluster.reports[&JobId([number; 16])].waiting().unwrap_or_default()
    }

    fn held(&self) -> usize {
        self.cluster.slots_held().iter().sum()
    }
}

#[test]
fn just_the_missing_slots_are_asked_for_once_and_are_given_back_when_idle() {
    let mut it = Supplied::new(rules());
    it.cluster.join(A, vec![None; 2]);
    it.submit(1, None, 5);
    it.pass(30);
    assert_eq!(it.waiting(1), "it needs 5 slots, and 2 are free; 2 TaskManagers are being started");
    it.connect_all();
    it.pass(100);
    assert_eq!((it.cluster.status(), it.starts.len(), it.workers.len()), (&JobStatus::Running, 2, 2));

    it.cluster.handle(Event::Cancel(JOB));
    it.pass(9);
    assert_eq!(it.workers.len(), 2);
    it.pass(4);
    assert_eq!((it.workers.len(), it.cluster.slots.keys().collect()), (0, vec![&A]));
}

#[test]
fn nothing_is_asked_for_beyond_a_quota_or_for_a_job_that_the_maximum_rules_out() {
    let mut it = Supplied::new(rules());
    it.cluster.handle(Event::Quotas([("team".into(), Quota { slots: Some(4), jobs: None })].into()));
    it.submit(1, Some("other"), 9);
    (2..=5).for_each(|number| it.submit(number, Some("team"), 2));
    it.pass(5);
    assert_eq!(it.starts.len(), 2);
    assert!(it.waiting(1).ends_with("slotmanager.number-of-slots.max allows the provider only 8"), "{}", it.waiting(1));
    it.connect_all();
    assert_eq!(it.waiting(5), "it needs 2 slots, and its tenant holds 4 of a quota of 4 slots");

    it.cluster.handle(Event::Quotas(BTreeMap::new()));
    it.submit(6, Some("team"), 1);
    it.connect_all();
    it.pass(5);
    assert_eq!((it.starts.len(), it.held()), (4, 8));
}

#[test]
fn a_reserved_task_manager_spares_the_provider_only_for_its_tenant() {
    for (tenant, starts) in [("owner", 1), ("other", 2)] {
        let mut it = Supplied::new(rules());
        it.cluster.join_for(A, vec![None; 2], Some("owner".into()));
        it.submit(1, Some(tenant), 4);
        it.pass(5);
        assert_eq!(it.starts.len(), starts);
    }
}

#[test]
fn failures_are_tried_again_one_at_a_time_at_doubling_intervals() {
    let mut it = Supplied::new(rules());
    it.failing = Some("Start");
    it.submit(1, None, 4);
    it.pass(200);
    let pauses = Vec::from_iter(it.starts.windows(2).map(|pair| (pair[1] - pair[0]).as_secs()));
    assert_eq!(pauses, [2, 4, 8, 16, 32, 64, 64]);
    assert!(it.waiting(1).ends_with("2 TaskManagers are being started, and the last try failed: no way"));

    it.failing = None;
    it.pass(60);
    assert_eq!(it.workers.len(), 1);
    it.connect_all();
    it.pass(1);
    assert_eq!(it.waiting(1), "it needs 4 slots, and 2 are free; 1 TaskManager is being started");
}

#[test]
fn one_that_never_joins_is_replaced_and_gets_no_slot_if_it_comes_late() {
    let mut it = Supplied::new(rules());
    it.submit(1, None, 1);
    it.settle();
    let late = it.names().remove(0);
    it.workers.insert(late.clone(), WorkerState::Held("no node fits".into()));
    it.failing = Some("Release");
    it.pass(59);
    assert!(it.waiting(1).ends_with("1 TaskManager is being started, and one is held up: no node fits"));
    it.pass(4);
    assert!(it.waiting(1).ends_with("the last try failed: it did not join in time: no node fits"));
    it.workers.insert(late.clone(), WorkerState::Alive);
    it.connect(&late);
    assert_eq!((it.held(), it.starts.len()), (0, 2));

    it.failing = None;
    it.pass(3);
    it.connect_all();
    assert!(it.held() == 1 && !it.workers.contains_key(&late));
}

#[test]
fn a_dead_one_is_replaced_at_once_and_a_silent_one_soon_but_not_one_that_comes_back() {
    let mut it = Supplied::new(rules());
    it.submit(1, None, 2);
    it.connect_all();
    it.pass(5);
    let first = it.names().remove(0);
    it.disconnect(&first);
    it.pass(1);
    it.connect(&first);
    it.pass(30);
    assert_eq!((it.starts.len(), it.held()), (1, 2));

    it.kill(&first);
    it.pass(1);
    it.connect_all();
    assert_eq!((it.starts.len(), it.workers.len(), it.held()), (2, 1, 2));
    it.disconnect(&it.names()[0]);
    it.pass(3);
    assert_eq!((it.starts.len(), it.workers.len()), (3, 1));
}

#[test]
fn those_of_an_earlier_job_manager_are_adopted_before_any_is_started() {
    let workers = ["early", "late", "never"].map(|name| (name.to_owned(), WorkerState::Alive));
    let mut it = Supplied::after(rules(), workers.into());
    it.failing = Some("List");
    it.connect("early");
    it.submit(1, None, 6);
    it.pass(20);
    assert!(it.waiting(1).ends_with("the provider does not answer: no way"));
    it.failing = None;
    it.pass(20);
    it.connect("late");
    assert!(it.starts.is_empty());
    it.pass(15);
    it.connect_all();
    assert_eq!((it.starts.len(), it.workers.len(), it.held()), (1, 3, 6));
    it.cluster.handle(Event::Cancel(JOB));
    it.pass(15);
    assert!(it.workers.is_empty());
}

#[test]
fn the_minimum_and_kept_slots_are_supplied_and_needless_requests_are_withdrawn() {
    let mut it = Supplied::new(Rules { min_slots: 1, ..rules() });
    it.connect_all();
    it.cluster.handle(Event::Keep(JOB, None, 6));
    it.pass(30);
    assert_eq!((it.workers.len(), it.cluster.machine.headroom()), (3, 6));
    it.cluster.handle(Event::Keep(JOB, None, 0));
    it.pass(100);
    assert_eq!((it.starts.len(), it.workers.len(), it.links.len()), (3, 1, 1));
}

#[test]
fn slots_that_are_being_replaced_still_count_against_the_quota() {
    let mut it = Supplied::new(rules());
    it.cluster.handle(Event::Quotas([("team".into(), Quota { slots: Some(4), jobs: None })].into()));
    it.submit(1, Some("team"), 4);
    it.connect_all();
    it.kill(&it.names()[0]);
    it.cluster.join(A, vec![None]);
    it.submit(2, Some("team"), 1);
    it.pass(5);
    it.connect_all();
    assert_eq!(it.held(), 4);
}
