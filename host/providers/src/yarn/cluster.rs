//! What YARN holds of one cluster: its applications and its files.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use tidemill_config::{Config, Scope, Settings};
use tokio::time::{sleep, timeout};

use super::http;
use super::rest::Rest;
use super::staging::Staging;

const POLL: Duration = Duration::from_millis(200);
const KILLS_AT_ONCE: usize = 8;

pub struct Cluster {
    /// The id of the JobManager's application, or `yarn.cluster-id`.
    pub(super) id: String,
    pub(super) user: String,
    pub(super) rest: Rest,
    pub(super) staging: Staging,
}

impl Cluster {
    pub(super) fn new(config: &Config, user: String, id: String) -> Result<Self> {
        let (rest, staging) = (Rest::new(&config.yarn, &user)?, Staging::new(&config.yarn, &user, &id)?);
        Ok(Self { id, user, rest, staging })
    }

    /// One of this user's. It need not exist.
    pub fn named(config: &Config, id: &str) -> Result<Self> {
        ensure!(http::is_plain(id), "{id:?} is no cluster's id. One looks like application_1700000000000_0001");
        Self::new(config, http::user()?, id.to_owned())
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub(super) fn job_manager_tag(&self) -> String {
        self.tag("jobmanager")
    }

    pub(super) fn task_manager_tag(&self) -> String {
        self.tag("taskmanager")
    }

    fn tag(&self, role: &str) -> String {
        format!("tidemill-{role}:{}:{}", self.user, self.id).to_lowercase()
    }

    /// Ends all its processes and removes its files. Returns how many there were of the former.
    pub async fn stop(&self, patience: Duration) -> Result<usize> {
        let killed = timeout(patience, async {
            // First, so that it asks for no more.
            let job_managers = self.kill_all(&self.job_manager_tag()).await?;
            anyhow::Ok(job_managers + self.kill_all(&self.task_manager_tag()).await?)
        });
        let killed = killed.await.context("YARN has not ended the cluster within client.timeout. Try again")??;
        self.staging.remove().await?;
        Ok(killed)
    }

    /// Ends its TaskManagers and removes its files.
    pub(super) async fn clear(&self) -> Result<()> {
        self.kill_all(&self.task_manager_tag()).await?;
        self.staging.remove().await
    }

    /// Returns how many it found, once none is left.
    async fn kill_all(&self, tag: &str) -> Result<usize> {
        let mut most = 0;
        loop {
            let ids = Vec::from_iter(self.rest.live(tag).await?.into_iter().map(|it| it.id));
            if ids.is_empty() {
                return Ok(most);
            }
            most = most.max(ids.len());
            let kill = |id: String| async move { self.rest.kill(&id).await };
            stream::iter(ids).map(Ok).try_for_each_concurrent(KILLS_AT_ONCE, kill).await?;
            sleep(POLL).await;
        }
    }
}

/// What a container needs to find YARN.
pub(super) fn yarn_settings(config: &Config) -> Settings {
    let mut settings = config.settings(Scope::Process);
    settings.retain(|key, _| key.starts_with("yarn."));
    settings
}
