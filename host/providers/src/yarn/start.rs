//! Starts a cluster, by submitting its JobManager.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use tidemill_config::{Config, Settings};

use super::cluster::Cluster;
use super::http;
use super::launch::{Application, Launch, PACKAGE, Request, Role};
use super::rest::Rest;
use crate::{Blueprint, random_secret};

/// A cluster that has its id.
pub struct Starting {
    pub cluster: Cluster,
    config: Config,
    launch: Launch,
    package: Option<PathBuf>,
}

pub enum Progress {
    /// With why, if that is worth saying.
    Waiting(Option<String>),
    /// With the URL of its REST API.
    Up(String),
    /// It has succeeded already.
    Finished,
    /// With how.
    Failed(String),
}

impl Starting {
    /// Checks the settings, and leaves nothing on YARN. An application comes with its built package.
    pub async fn prepare(mut settings: Settings, application: Option<(Application, PathBuf)>) -> Result<Self> {
        let config = Config::new(settings.clone())?;
        Blueprint::new(&config, config.rpc_port)?;
        settings.retain(|key, _| !["rest.token", "rest.address"].contains(&key.as_str()));
        settings.insert("resourcemanager.provider".into(), "yarn".into());
        // A node may have several JobManagers.
        for key in ["rest.port", "jobmanager.rpc.port"] {
            settings.entry(key.into()).or_insert_with(|| "0".into());
        }
        let has_certificates = settings.get("security.ssl.internal.enabled");
        if !has_certificates.is_some_and(|it| it.trim().eq_ignore_ascii_case("true")) {
            settings.entry("security.internal.secret".into()).or_insert(random_secret()?);
        }
        let (application, package) = application.unzip();
        let (user, role) = (http::user()?, application.map_or(Role::Session, Role::Application));
        let mut launch = Launch { user: user.clone(), cluster: String::new(), role, settings, files: Vec::new() };
        ensure!(
            launch.attempts(config.yarn.attempts) == 1 || launch.can_be_repeated(),
            "with yarn.application-attempts, a second JobManager would run the application again from its start. Set \
             high-availability.type, or jobmanager.data-dir to a folder that all nodes have"
        );
        if let Some(folder) = config.data_dir.as_ref().filter(|it| it.is_relative()) {
            bail!(
                "jobmanager.data-dir cannot be {}, which would end with the container. Make it absolute",
                folder.display()
            );
        }

        launch.cluster = Rest::new(&config.yarn, &user)?.new_id().await?;
        if launch.is_highly_available() {
            launch.settings.entry("high-availability.cluster-id".into()).or_insert(launch.cluster.clone());
        }
        Ok(Self { cluster: Cluster::new(&config, user, launch.cluster.clone())?, config, launch, package })
    }

    /// If it fails, or is dropped, the cluster is to be stopped.
    pub async fn submit(&self) -> Result<()> {
        let (options, Cluster { id, rest, staging, .. }) = (&self.config.yarn, &self.cluster);
        let launch = Launch { files: staging.ship(&options.ship_files).await?, ..self.launch.clone() };
        let package = match &self.package {
            Some(path) => Some(staging.put(PACKAGE.into(), path.clone()).await?),
            None => None,
        };
        let name = match &launch.role {
            Role::Application(application) => application.name.as_str(),
            _ => "Tidemill session",
        };
        let request = Request {
            id,
            name: options.name.as_deref().unwrap_or(name),
            tag: self.cluster.job_manager_tag(),
            queue: &options.queue,
            memory: self.config.provider.job_manager_memory,
            cores: options.job_manager_cores,
            attempts: launch.attempts(options.attempts),
            failure_validity: options.failure_validity,
            package,
        };
        launch.submit(rest, &request).await
    }

    pub async fn progress(&self) -> Result<Progress> {
        let report = self.cluster.rest.report(&self.cluster.id).await?.context("YARN has forgotten the cluster")?;
        let url = report.address().map(|address| format!("{}://{address}", self.config.security.rest.scheme()));
        Ok(match url {
            Some(url) if report.is_live() => Progress::Up(url),
            _ if report.has_succeeded() => Progress::Finished,
            None if report.is_live() => Progress::Waiting(report.hindrance()),
            _ => Progress::Failed(report.ending()),
        })
    }
}
