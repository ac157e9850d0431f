//! Drives the real machines through seeded schedules of faults. `SEED=N` replays one.
//!
//! A link keeps its order, as a TCP connection does, so once it has lost a message it loses all that follow, with or
//! without telling its ends. Messages are also late and repeated, TaskManagers die, freeze and drain, storage fails
//! with and without having written, and the JobManager dies.

mod audit;
mod storage;
mod worker;

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;
use audit::Audit;
use storage::Stored;
use worker::Worker;

const SCHEDULES: u64 = 3000;
const STORMY_MILLIS: u64 = 25_000;
const LATEST_END_MILLIS: u64 = 400_000;
const TICK_MILLIS: u64 = 250;
const QUOTA: Quota = Quota { slots: Some(4), jobs: Some(2) };

enum Step {
    Submit(JobId),
    ToMachine(TaskManagerId, ToJobManager),
    ToWorker(TaskManagerId, ToTaskManager),
    MachineNoticesBreak(TaskManagerId),
    WorkerNoticesBreak(TaskManagerId),
    /// For the JobManager of this incarnation.
    Work(u64, JobId, Chore),
    Tick,
}

#[derive(Default)]
struct Wire {
    is_cut: bool,
    /// When the last message arrives, in each direction.
    arrivals: [u64; 2],
}

struct World {
    random: Rng,
    clock: Clock,
    millis: u64,
    agenda: BTreeMap<(u64, u64), Step>,
    serial: u64,
    machine: Machine,
    incarnation: u64,
    wires: BTreeMap<TaskManagerId, Wire>,
    workers: Vec<Worker>,
    jobs: BTreeMap<JobId, Stored>,
    audit: Audit,
}

impl World {
    fn new(seed: u64, specs: &[Arc<JobSpec>]) -> Self {
        let clock = Clock { started: Instant::now(), started_millis: 0 };
        let mut world = Self {
            random: Rng::with_seed(seed),
            clock,
            millis: 0,
            agenda: BTreeMap::new(),
            serial: 0,
            machine: Machine::new(HEARTBEATS, clock),
            incarnation: 0,
            wires: BTreeMap::new(),
            workers: Vec::new(),
            jobs: BTreeMap::new(),
            audit: Audit::default(),
        };
        world.start_machine();
        for number in 0..world.random.u8(1..=4) {
            let (id, spec) = (JobId([number; 16]), specs[world.random.usize(..specs.len())].clone());
            let tenant = world.random.bool().then(|| "limited".to_owned());
            world.jobs.insert(id, Stored::new(spec, tenant, world.random.u8(..4) > 0));
            let delay = world.random.u64(..5000);
            world.plan(delay, Step::Submit(id));
        }
        world.plan(0, Step::Tick);
        world
    }

    fn run(&mut self) {
        while !self.is_at_rest() {
            assert!(self.millis < LATEST_END_MILLIS, "a job has not ended, or a slot has leaked: {}", self.describe());
            let deadline = (self.machine.deadline() - self.clock.started).as_nanos().div_ceil(1_000_000) as u64;
            let next = self.agenda.first_entry().unwrap();
            if deadline < next.key().0 {
                self.millis = self.millis.max(deadline);
                self.handle(Event::Deadline);
                assert!(self.machine.deadline() > self.now(), "the shell would spin");
            } else {
                let ((millis, _), step) = next.remove_entry();
                self.millis = self.millis.max(millis);
                self.take(step);
            }
        }
        self.audit.conclude(&self.jobs);
    }

    fn is_at_rest(&self) -> bool {
        self.jobs.values().all(|job| job.end.is_some())
            && self.workers.iter().all(Worker::is_idle)
            && self.machine.task_managers().iter().all(|it| it.free_slots == it.slots.len() || it.is_draining)
    }

    fn describe(&self) -> String {
        let workers: Vec<_> = self.workers.iter().map(Worker::describe).collect();
        format!("{:#?}\n{workers:#?}", self.audit.latest)
    }

    fn is_stormy(&self) -> bool {
        self.millis < STORMY_MILLIS
    }

    /// Whether a fault that has this chance in a thousand happens.
    fn mishap(&mut self, chance: u32) -> bool {
        self.is_stormy() && self.random.u32(..1000) < chance
    }

    fn now(&self) -> Instant {
        self.clock.started + Duration::from_millis(self.millis)
    }

    fn plan(&mut self, delay: u64, step: Step) {
        self.serial += 1;
        self.agenda.insert((self.millis + delay, self.serial), step);
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Submit(job) => self.submit(job),
            Step::ToMachine(link, message) if self.wires.contains_key(&link) => {
                self.handle(Event::Message(link, message))
            }
            // The shell still passes on what a link that it has dropped had delivered, but never its first message.
            Step::ToMachine(_, ToJobManager::Register(..)) => {}
            Step::ToMachine(link, message) if link.0 >> 32 == self.incarnation => {
                self.handle(Event::Message(link, message))
            }
            Step::ToMachine(..) => {}
            Step::MachineNoticesBreak(link) => self.handle(Event::Disconnected(link)),
            Step::ToWorker(link, order) => self.on_worker(link, |worker| worker.inbox.push_back(Some(order))),
            Step::WorkerNoticesBreak(link) => self.on_worker(link, |worker| worker.inbox.push_back(None)),
            Step::Work(incarnation, job, chore) if incarnation == self.incarnation => self.work(job, chore),
            Step::Work(..) => {}
            Step::Tick => self.tick(),
        }
    }

    fn handle(&mut self, event: Event) {
        self.machine.handle(event, self.now());
        while let Some(effect) = self.machine.next_effect() {
            match effect {
                Effect::Send(link, order) => {
                    self.audit.order(link, &order, &self.jobs);
                    let copies = if self.mishap(30) { 2 } else { 1 };
                    (0..copies).for_each(|_| self.send(link, 1, Step::ToWorker(link, order.clone())));
                }
                Effect::Disconnect(link, _) => {
                    self.send(link, 1, Step::WorkerNoticesBreak(link));
                    self.wires.remove(&link);
                    self.audit.disconnect(link);
                }
                Effect::Chore(job, chore) => self.assign(job, chore),
                Effect::Reply(ticket, _) => assert!(self.audit.tickets.remove(&ticket.0), "a second reply"),
                Effect::Report(report) => self.audit.report(&report, self.jobs.get_mut(&report.job).unwrap()),
                Effect::Notice(..) | Effect::Provide(_) | Effect::Log(_) => {}
            }
        }
    }

    /// `direction` is 0 towards the JobManager.
    fn send(&mut self, link: TaskManagerId, direction: usize, step: Step) {
        let (longest, is_lost) = (if self.mishap(10) { 5000 } else { 20 }, self.mishap(2));
        let Some(wire) = self.wires.get_mut(&link) else { return };
        wire.is_cut |= is_lost;
        if !wire.is_cut {
            wire.arrivals[direction] = wire.arrivals[direction].max(self.millis + self.random.u64(..longest));
            let delay = wire.arrivals[direction] - self.millis;
            self.plan(delay, step);
        }
    }

    fn tick(&mut self) {
        self.plan(TICK_MILLIS, Step::Tick);
        if self.workers.iter().filter(|worker| !worker.is_draining).count() < 3 && self.random.u8(..4) == 0 {
            self.serial += 1;
            self.workers.push(Worker::new(self.serial, self.random.usize(2..=3)));
        }
        for index in (0..self.workers.len()).rev() {
            self.harm(index);
            self.run_worker(index, true);
        }
        if self.mishap(80) {
            self.ask();
        }
        if self.mishap(10) {
            self.kill_machine();
        }
    }

    fn ask(&mut self) {
        let (&job, stored) = self.random.choice(&self.jobs).unwrap();
        let stop = Request::Stop { folder: "sp".into(), drain: self.random.bool() };
        let request = match self.random.u8(..12) {
            0 => return self.handle(Event::Cancel(job)),
            1 if stored.has_folder => stop,
            1..6 => Request::Checkpoint,
            _ => Request::Savepoint("sp".into()),
        };
        self.serial += 1;
        self.audit.tickets.insert(self.serial);
        self.handle(Event::Ask(job, Ticket(self.serial), request));
    }

    fn kill_machine(&mut self) {
        for link in self.wires.keys().copied().collect::<Vec<_>>() {
            self.send(link, 1, Step::WorkerNoticesBreak(link));
            self.audit.disconnect(link);
        }
        self.wires.clear();
        self.audit.tickets.clear();
        self.incarnation += 1;
        self.start_machine();
        let known: BTreeSet<_> = self.jobs.iter().filter(|(_, job)| job.is_submitted).map(|(&id, _)| id).collect();
        known.into_iter().for_each(|job| self.submit(job));
    }

    fn start_machine(&mut self) {
        self.machine = Machine::new(HEARTBEATS, Clock { started: self.now(), started_millis: self.millis as i64 });
        self.handle(Event::Quotas([("limited".into(), QUOTA)].into()));
    }
}

/// Connected as a whole, or in as many regions as it has slots.
fn specs() -> Vec<Arc<JobSpec>> {
    let shapes =
        [1, 2, 3, 4].into_iter().flat_map(|parallelism| [(parallelism, "rebalance"), (parallelism, "rescale")]);
    shapes.map(|(parallelism, partitioning)| spec(parallelism, partitioning)).collect()
}

#[test]
fn whatever_goes_wrong_slots_have_one_owner_checkpoints_are_whole_and_output_is_exact() {
    let only = std::env::var("SEED").ok().map(|seed| seed.parse().unwrap());
    let (specs, mut seen) = (specs(), BTreeMap::new());
    for seed in only.map_or(0..SCHEDULES, |seed| seed..seed + 1) {
        let mut world = World::new(seed, &specs);
        let ran = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| world.run()));
        assert!(ran.is_ok(), "SEED={seed}, at {} ms", world.millis);
        world.audit.seen.into_iter().for_each(|(what, count)| *seen.entry(what).or_insert(0) += count);
    }
    println!("{seen:?}");
    for what in ["finished", "stopped", "cancelled", "checkpoint", "partial restart", "over quota", "late commit"] {
        assert!(only.is_some() || seen.get(what).is_some_and(|&count| count >= 20), "too few of {what}: {seen:?}");
    }
}
