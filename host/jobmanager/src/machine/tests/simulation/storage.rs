//! What outlives a JobManager: a job's record, its checkpoints and its output.

use super::worker::Position;
use super::*;

pub struct Stored {
    pub spec: Arc<JobSpec>,
    pub tenant: Tenant,
    pub has_folder: bool,
    pub is_submitted: bool,
    pub is_sealed: bool,
    /// With whether it was stopped on request.
    pub end: Option<(Outcome, bool)>,
    /// By number.
    pub checkpoints: BTreeMap<u64, BTreeMap<Subtask, Position>>,
    /// The highest that has left a trace in the folder.
    pub last_number: u64,
    pub published: BTreeMap<Subtask, BTreeSet<worker::Part>>,
    /// When its last chore is done.
    busy_until: u64,
}

impl Stored {
    pub fn new(spec: Arc<JobSpec>, tenant: Tenant, has_folder: bool) -> Self {
        let (checkpoints, published) = (BTreeMap::new(), BTreeMap::new());
        let (is_submitted, is_sealed) = (false, false);
        Self {
            spec,
            tenant,
            has_folder,
            is_submitted,
            is_sealed,
            end: None,
            checkpoints,
            last_number: 0,
            published,
            busy_until: 0,
        }
    }

    /// A task's state travels as its split.
    fn origin(&self) -> Origin {
        let split = |state| vec![Split { position: serde_json::to_string(state).unwrap(), size: None }];
        let latest = self.checkpoints.values().last().into_iter().flatten();
        Origin { splits: latest.map(|(&subtask, state)| (subtask, split(state))).collect(), restored: None }
    }
}

impl World {
    /// For the first time, or to a JobManager that has found it in its data folder.
    pub fn submit(&mut self, id: JobId) {
        let job = self.jobs.get_mut(&id).unwrap();
        job.is_submitted = true;
        if job.is_sealed {
            job.end.get_or_insert((failed("it was publishing"), false));
        }
        if job.end.is_none() {
            let second = Duration::from_secs(1);
            let submission = Submission {
                report: JobReport::submitted(id, job.spec.clone(), 0),
                tenant: job.tenant.clone(),
                follows: None,
                origin: job.origin(),
                shared: job.has_folder.then(|| "shared".into()),
                last_number: job.last_number,
                last_attempt: self.incarnation << 32,
                timing: CheckpointTiming { interval: Some(second), min_pause: Duration::ZERO, timeout: second * 6 },
                restarts: RestartStrategy::FixedDelay { attempts: u32::MAX, delay: second / 2 },
                is_recorded: true,
            };
            self.handle(Event::Submit(Box::new(submission)));
        }
    }

    pub fn assign(&mut self, id: JobId, chore: Chore) {
        let longest = if self.mishap(100) { 3000 } else { 100 };
        self.audit.chore(id, &chore, &self.jobs[&id]);
        let job = self.jobs.get_mut(&id).unwrap();
        job.busy_until = job.busy_until.max(self.millis) + self.random.u64(..longest);
        let delay = job.busy_until - self.millis;
        self.plan(delay, Step::Work(self.incarnation, id, chore));
    }

    pub fn work(&mut self, id: JobId, chore: Chore) {
        let result = if self.mishap(60) { Err("storage failed".to_owned()) } else { Ok(()) };
        let (lands, job) = (result.is_ok() || self.random.bool(), self.jobs.get_mut(&id).unwrap());
        let done = match chore {
            Chore::Write { number, answers, savepoint } => {
                if lands && savepoint.is_none() {
                    let states = answers.into_iter().map(|(subtask, answer)| (subtask, Position::of(&answer)));
                    job.checkpoints.insert(number, states.collect());
                    job.last_number = number;
                }
                Done::Stored(result.map(|()| "there".into()))
            }
            Chore::Export(_) => Done::Stored(result.map(|()| "there".into())),
            Chore::Discard(_) => Done::Discarded,
            Chore::Prepare { .. } => Done::Prepared(result.map(|()| job.origin())),
            Chore::Seal => {
                job.is_sealed |= lands;
                Done::Sealed(result)
            }
            Chore::Close { .. } => Done::Closed { has_checkpoint: !job.checkpoints.is_empty() },
        };
        self.handle(Event::Done(id, done));
    }
}
