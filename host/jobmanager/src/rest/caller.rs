//! Who is asking. Handlers find jobs, packages, applications and operations only through this.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use tidemill_config::Settings;
use tidemill_protocol::JobId;
use tidemill_storage::Storage;

use super::operations::{Operation, Subject};
use super::{Api, Refusal};
use crate::machine::TaskManagerReport;
use crate::{Error, JobHandle, JobManager, Upload, access, blocking};

#[derive(Clone)]
pub struct Caller {
    /// For the server's own means, never to find what belongs to somebody.
    pub(super) api: Arc<Api>,
}

impl FromRequestParts<Arc<Api>> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(_: &mut Parts, api: &Arc<Api>) -> Result<Self, Refusal> {
        Ok(Self { api: api.clone() })
    }
}

impl Caller {
    /// The owner of what it uploads and runs.
    pub fn tenant(&self) -> Option<String> {
        None
    }

    /// In the order of submission.
    pub fn jobs(&self) -> Vec<JobHandle> {
        self.api.manager.jobs()
    }

    pub fn job(&self, id: &str) -> Result<JobHandle, Refusal> {
        let id: JobId = id.parse().map_err(Refusal::bad_request)?;
        self.api.manager.job(id).ok_or_else(|| Refusal::not_found(format!("there is no job {id}")))
    }

    /// Its jobs, of which there is at least one.
    pub fn application(&self, id: &str) -> Result<Vec<JobHandle>, Refusal> {
        let id: JobId = id.parse().map_err(|_| Refusal::bad_request("an application's id has 32 hex digits"))?;
        let jobs: Vec<_> = self.jobs().into_iter().filter(|job| job.application().0 == id).collect();
        if jobs.is_empty() { Err(Refusal::not_found(format!("there is no application {id}"))) } else { Ok(jobs) }
    }

    pub fn uploads(&self) -> Vec<Upload> {
        self.api.manager.packages().list()
    }

    pub fn upload(&self, id: &str) -> Result<Upload, Refusal> {
        let upload = self.api.manager.packages().get(id);
        upload.ok_or_else(|| Refusal::not_found(format!("there is no uploaded package {id:?}")))
    }

    /// Oldest first. A subject is made of a job that [`Self::job`] gave, or of [`Self::tenant`].
    pub fn operations(&self, subject: &Subject) -> Vec<Arc<Operation>> {
        self.api.operations.of(subject)
    }

    pub async fn task_managers(&self) -> Result<Vec<TaskManagerReport>, Refusal> {
        Ok(self.api.manager.task_managers().await)
    }

    /// What the JobManager was started with, without its secrets.
    pub fn cluster_settings(&self) -> Result<Settings, Refusal> {
        Ok(self.api.manager.config().shown())
    }

    /// Reaches what its jobs may reach.
    pub fn storage(&self) -> Result<Storage, Refusal> {
        let grants = access::grants(&self.api.manager, self.tenant().as_deref(), &Settings::new());
        Ok(self.api.manager.storage().restricted(Arc::new(grants)))
    }

    /// Does work that blocks, when its turn comes. Once it has begun, it goes on if the client hangs up.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&JobManager) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (turn, manager) = (self.api.blocking.clone().acquire_owned().await, self.api.manager.clone());
        let work = move || {
            let _turn = turn;
            work(&manager)
        };
        Ok(blocking(work).await?)
    }
}
