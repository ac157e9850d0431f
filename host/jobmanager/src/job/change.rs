//! Gives a running job another parallelism, or another package.

use std::collections::BTreeMap;
use std::sync::Arc;

use tidemill_config::Settings;
use tidemill_protocol::JobId;
use tidemill_snapshot::{Assignment, Snapshot};

use super::{JobHandle, Log};
use crate::data::{Next, Record};
use crate::machine::Request;
use crate::planning::{self, Launch, Main};
use crate::{Code, Error, JobManager, JobReport, JobStatus, Submit, blocking, now_millis};

pub enum Rescale {
    /// Of the operators for which the job states none.
    Default(u32),
    /// By the index of a vertex of the running job.
    Vertices(BTreeMap<usize, u32>),
}

pub struct Upgrade {
    pub code: Code,
    /// By default the running job's.
    pub args: Option<Vec<String>>,
    /// On top of the running job's.
    pub settings: Settings,
    /// By default the running job's `execution.checkpointing.savepoint-dir`.
    pub savepoint_dir: Option<String>,
}

pub struct Upgraded {
    pub job: JobHandle,
    pub savepoint: String,
}

impl JobHandle {
    /// The job keeps its id. Returns when it has been started anew. The future must be driven to its end.
    pub async fn rescale(&self, rescale: Rescale) -> Result<(), Error> {
        let (_changing, old) = (self.begin_change()?, self.launch());
        let new = Launch::new(&self.0.manager, rescaled(&old, rescale)?)?;
        if self.report().has_ended() {
            return Err(Error::Conflict("the job has ended".into()));
        }
        if new.spec.graph == old.spec.graph && new.spec.grants == old.spec.grants {
            return Ok(());
        }
        if !self.0.manager.is_active(self.0.id).await {
            return Err(Error::Conflict("the job is being resumed, or is ending. Try again when it runs".into()));
        }
        let _kept = self.keep_slots_for(&new).await?;
        // A job that is not running has published nothing that its checkpoints or its origin do not have.
        let is_running = self.report().status == JobStatus::Running;
        let folder = match old.config.checkpoint_dir {
            None if is_running => Some(self.savepoint_folder(self.savepoint_dir(None)?, true).await?),
            _ => None,
        };

        *self.0.successor.lock() = Some(new.clone());
        let stopped = match folder {
            Some(folder) => self.stop_for(Some(new.record.starting_at(&folder)), folder, false).await,
            None => self.ask(Request::Suspend).await.map_err(Error::Conflict),
        };
        // A refusal or a failure may have stopped the job all the same, and then it goes on as the successor.
        if stopped.is_err() && self.0.manager.is_active(self.0.id).await && self.0.successor.lock().take().is_some() {
            return stopped.map(drop);
        }
        let is_new = |report: &JobReport| Arc::ptr_eq(&report.spec, &new.spec);
        let report = self.wait_for(|it| it.has_ended() || is_new(it)).await;
        if !is_new(&report) {
            return Err(Error::Conflict(format!(
                "the job became {} before it could be rescaled",
                report.status.name()
            )));
        }
        let failures = report.failures;
        let report = self.wait_for(|it| !is_running || it.has_ended() || it.is_up() || it.failures != failures).await;
        match report.failures.last().filter(|_| report.failures != failures) {
            Some(failure) => Err(Error::Conflict(format!("the job was rescaled, and has failed: {}", failure.cause))),
            None => Ok(()),
        }
    }

    /// Stops this job with a savepoint and starts a new one from it. If that fails to start, starts the old package
    /// again, as a third job. The future must be driven to its end.
    pub async fn upgrade(&self, upgrade: Upgrade) -> Result<Upgraded, Error> {
        let (_changing, old, _package) = (self.begin_change()?, self.launch(), self.0.package.lock().clone());
        let dir = self.savepoint_dir(upgrade.savepoint_dir)?;
        let submit = Submit {
            code: upgrade.code,
            args: upgrade.args.unwrap_or_else(|| old.record.args.clone()),
            settings: old.record.lasting_settings().into_iter().chain(upgrade.settings).collect(),
            tenant: old.record.tenant.clone(),
            job_id: None,
            is_attached: false,
        };
        let new = self.plan_upgrade(submit.clone()).await?;
        self.check_takeover(&new, &dir).await?;
        let _kept = self.keep_slots_for(&new).await?;

        let folder = self.savepoint_folder(dir, true).await?;
        let again = Record { id: planning::random_id(), ..old.record.starting_at(&folder) };
        let new = Record { fallback: Some(Box::new(again.clone())), ..new.record.starting_at(&folder) };
        let savepoint = match self.stop_for(Some(new.clone()), folder, false).await {
            Ok((_, savepoint)) => savepoint,
            Err(error) if self.0.manager.is_active(self.0.id).await => return Err(error),
            // It may have failed once its savepoint was complete, and then the new job publishes the rest.
            Err(error) => match self.ended().await.stopped_at.filter(|_| !self.0.cancelled.is_cancelled()) {
                Some(savepoint) => savepoint,
                None => return self.save(|record| record.next = None).await.and(Err(error)),
            },
        };
        self.ended().await;
        let (cause, went_back) = match self.hand_over(new, &savepoint).await {
            Ok(job) => match job.fails_probation().await? {
                None => return Ok(Upgraded { job, savepoint }),
                Some(cause) => (cause, job.go_back(again, self.0.id).await),
            },
            Err(error) => {
                (error.to_string(), self.hand_over(Record { submitted: now_millis(), ..again }, &savepoint).await)
            }
        };
        let outcome = match went_back {
            Ok(job) => {
                job.wait_for(|it| it.has_ended() || it.is_up() || !it.failures.is_empty()).await;
                format!("The old package goes on from {savepoint} as job {}", job.id())
            }
            Err(error) => {
                // The user is told to start one, so no later JobManager may.
                _ = self.save(|record| record.next = None).await;
                format!("Nor can the old one be started again from {savepoint}: {error}")
            }
        };
        Err(Error::Conflict(format!("the new package failed to start: {}. {outcome}", cause.trim_end_matches('.'))))
    }

    async fn plan_upgrade(&self, submit: Submit) -> Result<Launch, Error> {
        let (manager, groups) = (self.0.manager.clone(), self.launch().spec.graph.max_parallelism);
        blocking(move || match Main::run(&manager, &submit, false, Arc::new(|_, _| {}))? {
            Main::Help(_) => Err(Error::Invalid("with these arguments the package only prints its help".into())),
            Main::Jobs(jobs, _) => match <[Launch; 1]>::try_from(jobs) {
                Ok([job]) => Launch::new(&manager, Record { restored_groups: Some(groups), ..job.record }),
                Err(jobs) => Err(Error::SeveralJobs(jobs.len())),
            },
        })
        .await
    }

    /// Tries the new job against a snapshot that the running one takes for the purpose.
    async fn check_takeover(&self, new: &Launch, dir: &str) -> Result<(), Error> {
        let (old, new) = (self.launch(), new.clone());
        let own = self.checkpoint_folder();
        let taken = if own.is_some() { self.checkpoint().await } else { self.savepoint(dir.into()).await };
        let (_, location) = taken.map_err(Error::Conflict)?;
        blocking(move || {
            // The checkpoint may have made way for a later one already, and so may that.
            let find = || Snapshot::find(&old.storage, own.as_ref().unwrap_or(&location));
            let snapshot = find().or_else(|_| find())?;
            let assignment = Assignment::new(&snapshot, &new.spec.graph, new.config.drops_unclaimed_state);
            own.is_none().then(|| snapshot.dispose()).transpose()?;
            planning::origin(
                &new.spec.graph,
                Some((&snapshot, assignment?)),
                false,
                &mut <_>::default(),
                &new.storage,
            )?;
            planning::check_connectors(&new)
        })
        .await
    }

    /// Starts the job that takes this one's place. Whenever the JobManager dies, the next runs it exactly once.
    async fn hand_over(&self, record: Record, savepoint: &str) -> Result<JobHandle, Error> {
        let (job, next) = (self.clone(), Next { savepoint: savepoint.into(), record: record.clone() });
        blocking(move || {
            job.save_now(|launch| launch.record.next = Some(Box::new(next)))?;
            let started = start(&job.0.manager, record, job.0.id)?;
            // If this fails, a later JobManager finds that the successor has a record already.
            _ = job.save_now(|launch| launch.record.next = None);
            Ok(started)
        })
        .await
    }
}

/// Gives the job the slots that are kept after `follows`. Blocks.
pub(super) fn start(manager: &JobManager, record: Record, follows: JobId) -> Result<JobHandle, Error> {
    let mut launch = Launch::new(manager, record)?;
    let log = Arc::new(Log::new(launch.record.id, launch.record.tenant.clone(), false));
    let package = manager.hold(&launch.record);
    let restore = launch.resume()?;
    let prepared = planning::prepare(&mut launch, restore, manager.mode(), &log)?;
    let job = JobHandle::new(manager, launch, log, Some(package));
    manager.admit(std::slice::from_ref(&job), false)?;
    job.supervise(Some(prepared), Some(follows));
    Ok(job)
}

fn rescaled(old: &Launch, rescale: Rescale) -> Result<Record, Error> {
    let (mut record, graph) = (Record { end: None, next: None, fallback: None, ..old.record.clone() }, &old.spec.graph);
    record.restored_groups = Some(graph.max_parallelism);
    match rescale {
        Rescale::Default(parallelism) => {
            if graph.job.parallelism.is_some() {
                return Err(Error::Invalid(
                    "the job's code states its parallelism. Change that, and upgrade the job".into(),
                ));
            }
            record.parallelisms.clear();
            record.settings.insert("parallelism.default".into(), parallelism.to_string());
        }
        Rescale::Vertices(parallelisms) => {
            for (index, parallelism) in parallelisms {
                let vertex =
                    graph.vertices.get(index).ok_or_else(|| Error::Invalid("the job has no such vertex".into()))?;
                if vertex.parallelism != parallelism {
                    record.parallelisms.extend(vertex.operators.iter().map(|&operator| (operator, parallelism)));
                }
            }
        }
    }
    Ok(record)
}
