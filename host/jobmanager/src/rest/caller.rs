//! Who is asking. Handlers find jobs, packages, applications and operations only through this.
//!
//! What is another tenant's gets the very answer of what does not exist.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use tidemill_config::Settings;
use tidemill_protocol::JobId;
use tidemill_storage::Storage;
use tokio::sync::Semaphore;

use super::guard::Identity;
use super::operations::{Operation, Subject};
use super::{Api, Refusal};
use crate::machine::TaskManagerReport;
use crate::{Error, JobHandle, JobManager, Upload, access, blocking};

/// Of the server's turns at uploading and at work that blocks, so that no one tenant can take them all.
const TURNS_A_TENANT: usize = 2;

#[derive(Clone)]
pub struct Caller {
    /// For the server's own means, never to find what belongs to somebody.
    pub(super) api: Arc<Api>,
    identity: Identity,
}

impl FromRequestParts<Arc<Api>> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Refusal> {
        let unguarded = || Refusal(StatusCode::INTERNAL_SERVER_ERROR, "the request has not been authenticated".into());
        Ok(Self { api: api.clone(), identity: parts.extensions.get().cloned().ok_or_else(unguarded)? })
    }
}

impl Caller {
    /// The owner of what it uploads and runs.
    pub fn tenant(&self) -> Option<String> {
        self.identity.tenant.clone()
    }

    pub fn is_admin(&self) -> bool {
        self.identity.is_admin
    }

    pub fn sees(&self, owner: &Option<String>) -> bool {
        self.identity.is_admin || *owner == self.identity.tenant
    }

    /// In the order of submission.
    pub fn jobs(&self) -> Vec<JobHandle> {
        self.api.manager.jobs().into_iter().filter(|job| self.sees(&job.tenant())).collect()
    }

    pub fn job(&self, id: &str) -> Result<JobHandle, Refusal> {
        let id: JobId = id.parse().map_err(Refusal::bad_request)?;
        let job = self.api.manager.job(id).filter(|job| self.sees(&job.tenant()));
        job.ok_or_else(|| Refusal::not_found(format!("there is no job {id}")))
    }

    /// Its jobs, of which there is at least one.
    pub fn application(&self, id: &str) -> Result<Vec<JobHandle>, Refusal> {
        let id: JobId = id.parse().map_err(|_| Refusal::bad_request("an application's id has 32 hex digits"))?;
        let jobs: Vec<_> = self.jobs().into_iter().filter(|job| job.application().0 == id).collect();
        if jobs.is_empty() { Err(Refusal::not_found(format!("there is no application {id}"))) } else { Ok(jobs) }
    }

    pub fn uploads(&self) -> Vec<Upload> {
        self.api.manager.packages().list().into_iter().filter(|upload| self.sees(&upload.tenant)).collect()
    }

    pub fn upload(&self, id: &str) -> Result<Upload, Refusal> {
        let upload = self.api.manager.packages().get(id).filter(|upload| self.sees(&upload.tenant));
        upload.ok_or_else(|| Refusal::not_found(format!("there is no uploaded package {id:?}")))
    }

    /// Oldest first. A subject is made of a job that [`Self::job`] gave, or of [`Self::tenant`].
    pub fn operations(&self, subject: &Subject) -> Vec<Arc<Operation>> {
        self.api.operations.of(subject)
    }

    /// But for those that are reserved for others.
    pub async fn task_managers(&self) -> Result<Vec<TaskManagerReport>, Refusal> {
        let mut managers = self.api.manager.task_managers().await;
        managers.retain(|it| it.member.reserved_for.is_none() || self.sees(&it.member.reserved_for));
        Ok(managers)
    }

    /// What the JobManager was started with, without its secrets.
    pub fn cluster_settings(&self) -> Result<Settings, Refusal> {
        let refusal = || Refusal(StatusCode::FORBIDDEN, "only an admin may see the cluster's configuration".into());
        self.identity.is_admin.then(|| self.api.manager.config().shown()).ok_or_else(refusal)
    }

    /// Reaches what its jobs may reach, and an admin's also every tenant's checkpoints and savepoints.
    pub fn storage(&self) -> Result<Storage, Refusal> {
        let (manager, no_job) = (&self.api.manager, Settings::new());
        let mut grants = access::grants(manager, self.identity.tenant.as_deref(), &no_job);
        if let Some(paths) = grants.paths.as_mut().filter(|_| self.identity.is_admin) {
            paths.extend(access::state_folders(manager, None, &no_job));
        }
        Ok(manager.storage().restricted(Arc::new(grants)))
    }

    /// Waits for one of the server's `turns`, which it has until the result is dropped.
    pub async fn turn(&self, turns: &Arc<Semaphore>) -> Box<dyn Send> {
        let share = self.tenant().map(|tenant| {
            self.api.shares.lock().entry(tenant).or_insert_with(|| Arc::new(Semaphore::new(TURNS_A_TENANT))).clone()
        });
        let own = futures::future::OptionFuture::from(share.map(Semaphore::acquire_owned)).await;
        Box::new((own, turns.clone().acquire_owned().await))
    }

    /// Does work that blocks, when its turn comes. Once it has begun, it goes on if the client hangs up.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&JobManager) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (turn, manager) = (self.turn(&self.api.blocking).await, self.api.manager.clone());
        let work = move || {
            let _turn = turn;
            work(&manager)
        };
        Ok(blocking(work).await?)
    }
}
