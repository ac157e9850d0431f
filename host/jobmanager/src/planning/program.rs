//! Runs `main`, and plans the jobs that it defines.

use std::sync::Arc;

use tidemill_config::{Config, Scope};
use tidemill_graph::{DEFAULT_MAX_PARALLELISM, JobGraph, PlanOptions};
use tidemill_protocol::{JobId, JobSpec};
use tidemill_sandbox::{Console, Planned};
use tidemill_snapshot::Snapshot;
use tidemill_storage::Storage;

use super::{document, replace};
use crate::checkpoints::{Latest, Restore};
use crate::data::{self, Record};
use crate::{Error, JobManager, Mode, Submit, access, now_millis};

/// A job's record, and what follows from it.
#[derive(Clone)]
pub struct Launch {
    pub record: Record,
    pub config: Config,
    pub spec: Arc<JobSpec>,
    /// As the job's grants restrict it.
    pub storage: Storage,
    pub latest: Latest,
}

/// What came of running `main`.
pub enum Main {
    /// The text that the arguments asked for.
    Help(String),
    /// There is a snapshot only for a single job.
    Jobs(Vec<Launch>, Option<Box<Restore>>),
}

/// What a package would run.
pub enum Preview {
    /// The text that the arguments asked for.
    Help(String),
    Jobs(Vec<Arc<JobSpec>>, Option<Verdict>),
}

/// A snapshot whose state the job can take over.
pub struct Verdict {
    pub location: String,
    pub notes: Vec<String>,
}

impl Main {
    /// Has no look at the jobs' input or output. Only if `claims` may a job take over a checkpoint folder.
    pub fn run(manager: &JobManager, submit: &Submit, claims: bool, console: Console) -> Result<Self, Error> {
        let mut record = Record {
            id: submit.job_id.unwrap_or_else(random_id),
            application: random_id(),
            tenant: submit.tenant.clone(),
            submitted: now_millis(),
            package: submit.code.package.id().to_string(),
            package_name: submit.code.name.clone(),
            args: submit.args.clone(),
            defaults: manager.config().settings(Scope::Job),
            settings: submit.settings.clone(),
            plan: "".into(),
            place: 0,
            restored_groups: None,
            parallelisms: <_>::default(),
            splits: <_>::default(),
            end: None,
            next: None,
            fallback: None,
            withdrawn: false,
        };
        let (config, grants) = access::settle(manager, &record)?;
        config.backend.check_available()?;
        let storage = manager.storage().restricted(grants);
        let own_dir = config.checkpoint_dir.as_deref().filter(|_| claims && submit.job_id.is_none());
        let find = |location| {
            Restore::find(&storage, location, config.drops_unclaimed_state, own_dir, manager.latest()).map(Box::new)
        };
        let restore = config.restore_from.as_deref().map(find).transpose()?;
        if let Some(restore) = &restore {
            // A folder's latest checkpoint may be another by the time that the job is started again.
            record = record.starting_at(&restore.snapshot.location());
            record.restored_groups = Some(restore.snapshot.metadata.max_parallelism);
            record.id = restore.takeover.as_ref().map_or(record.id, |&(id, _)| id);
        }

        record.plan = match submit.code.package.plan(&submit.args, console)? {
            Planned::Help(text) => return Ok(Self::Help(text)),
            Planned::Plan(text) => text.into(),
        };
        let jobs = document::parse(&record.plan)?.jobs.len();
        if restore.is_some() && jobs != 1 {
            return Err(Error::SeveralJobs(jobs));
        }
        let launch = |place| {
            let id = if place == 0 { record.id } else { random_id() };
            let launch = Launch::new(manager, Record { id, place, ..record.clone() })?;
            access::admit(manager, &launch).map(|()| launch)
        };
        Ok(Self::Jobs((0..jobs).map(launch).collect::<Result<_, _>>()?, restore))
    }

    /// Reads every byte of the snapshot.
    pub fn preview(self) -> Result<Preview, Error> {
        let (jobs, restore) = match self {
            Self::Help(text) => return Ok(Preview::Help(text)),
            Self::Jobs(jobs, restore) => (jobs, restore),
        };
        let mut verdict = None;
        if let Some((restore, job)) = restore.zip(jobs.first()) {
            let notes = restore.assign(&job.spec.graph)?.notes;
            restore.snapshot.verify()?;
            verdict = Some(Verdict { location: restore.snapshot.location(), notes });
        }
        Ok(Preview::Jobs(jobs.into_iter().map(|job| job.spec).collect(), verdict))
    }
}

impl Launch {
    /// Runs no guest and touches no storage.
    pub fn new(manager: &JobManager, record: Record) -> Result<Self, Error> {
        let damaged = || Error::Internal(format!("the record of job {} is damaged", record.id));
        let (config, grants) = access::settle(manager, &record)?;
        let mut plan = document::parse(&record.plan)?;
        replace::sources(&mut plan, &config.replaced_sources)?;
        replace::sinks(&mut plan, &config.replaced_sinks)?;
        let several = plan.jobs.len() > 1;
        let mut job = plan.jobs.into_iter().nth(record.place).ok_or_else(damaged)?;
        for (&operator, &parallelism) in &record.parallelisms {
            job.operators.get_mut(operator).ok_or_else(damaged)?.parallelism = Some(parallelism);
        }

        let cores = std::thread::available_parallelism().ok().filter(|_| manager.mode() == Mode::Embedded);
        let options = PlanOptions {
            parallelism: config.parallelism,
            cores: cores.map_or(1, |cores| cores.get() as u32),
            max_parallelism: config.max_parallelism.or(record.restored_groups).unwrap_or(DEFAULT_MAX_PARALLELISM),
            chaining: config.chaining,
            combiner: config.combiner,
        };
        let shared_name = |name: &str| if several { format!("{name}-{}", record.place + 1) } else { name.to_owned() };
        let name = config.name.as_deref().map(shared_name).or_else(|| job.name.clone());
        let spec = JobSpec {
            name: name.unwrap_or_else(|| shared_name(&record.package_name)),
            tenant: record.tenant.clone(),
            package: data::hash(&record.package).ok_or_else(damaged)?.0,
            args: record.args.clone(),
            plan: record.plan.clone(),
            place: record.place,
            graph: Arc::new(JobGraph::new(job, &options)?),
            batch_records: config.batch_size,
            buffer_timeout: config.buffer_timeout,
            backend: config.backend,
            grants: grants.clone(),
        };
        let (storage, latest) = (manager.storage().restricted(grants), manager.latest().clone());
        Ok(Self { record, config, spec: Arc::new(spec), storage, latest })
    }

    /// Where a job that has been started before goes on from: its latest checkpoint, or else where it first began.
    pub fn resume(&self) -> Result<Option<Restore>, Error> {
        let own = self
            .checkpoint_folder()?
            .map(|folder| Restore::own(self.record.id, folder, &self.latest))
            .transpose()?
            .flatten();
        let first =
            |location| Restore::find(&self.storage, location, self.config.drops_unclaimed_state, None, &self.latest);
        own.map(Ok).or_else(|| self.config.restore_from.as_deref().map(first)).transpose()
    }

    pub fn has_checkpoint(&self) -> Result<bool, Error> {
        let Some(folder) = self.checkpoint_folder()? else { return Ok(false) };
        Ok(self.latest.has(self.record.id)? || Snapshot::latest(&folder)?.is_some())
    }

    pub fn checkpoint_folder(&self) -> Result<Option<tidemill_storage::Folder>, Error> {
        let dir = self.config.checkpoint_dir.as_deref().map(|dir| self.storage.folder(dir)).transpose()?;
        Ok(dir.map(|dir| dir.child(&self.record.id.to_string())))
    }
}

pub fn random_id() -> JobId {
    JobId(fastrand::u128(..).to_be_bytes())
}
