//! TaskManagers as YARN applications.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use futures::future::BoxFuture;
use tidemill_config::{Config, YarnOptions};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

use super::cluster::{Cluster, yarn_settings};
use super::launch::{Container, Launch, Owner, Request, Role};
use super::staging::Staged;
use crate::{Blueprint, Provider, Supply, Worker, WorkerState};

pub fn supply(config: &Config, blueprint: Blueprint) -> Result<Supply> {
    let Blueprint { slots, memory, mut settings, secrets } = blueprint;
    settings.extend(secrets.into_iter().chain(yarn_settings(config)));
    // Nothing else would give its container back if the JobManager were gone for good.
    settings.entry("taskmanager.registration.timeout".into()).or_insert_with(|| "5 min".into());
    let (cluster, owner, files) = match Container::current() {
        Ok(Container { launch, attempt, .. }) => {
            let owner =
                Owner { id: launch.cluster.clone(), attempt: (!launch.is_highly_available()).then_some(attempt) };
            (Cluster::new(config, launch.user, launch.cluster)?, Some(owner), launch.files)
        }
        Err(_) => {
            let id = config.yarn.cluster_id.as_ref();
            let id = id.context("a JobManager outside YARN needs a name for its TaskManagers. Set yarn.cluster-id")?;
            let is_anywhere = matches!(config.rpc_bind_host.as_str(), "0.0.0.0" | "::");
            if !settings.contains_key("jobmanager.rpc.address") {
                ensure!(!is_anywhere, "set jobmanager.rpc.address to the host by which YARN's nodes reach this one");
                settings.insert("jobmanager.rpc.address".into(), config.rpc_bind_host.clone());
            }
            (Cluster::named(config, id)?, None, Vec::new())
        }
    };
    let prefix = format!("{}-taskmanager", cluster.id);
    let (user, id) = (cluster.user.clone(), cluster.id.clone());
    let launch = Launch { user, cluster: id, role: Role::TaskManager(owner), settings, files: Vec::new() };
    let (options, state) = (config.yarn.clone(), Mutex::new(State { files, ..State::default() }));
    let cores = options.task_manager_cores.unwrap_or(slots);
    Ok(Supply { provider: Arc::new(Applications { cluster, options, launch, memory, cores, state }), prefix, slots })
}

struct Applications {
    cluster: Cluster,
    options: YarnOptions,
    /// Each TaskManager's, but for its name and the files.
    launch: Launch,
    memory: usize,
    cores: u32,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Empty until they have been staged.
    files: Vec<Staged>,
    /// It goes on when a call has timed out.
    upload: Option<JoinHandle<Result<Vec<Staged>>>>,
    /// The application of each TaskManager that has not been released.
    ids: BTreeMap<String, String>,
    /// Applications that have been killed, and that YARN may still show as running.
    released: BTreeSet<String>,
}

impl Applications {
    async fn files(&self, state: &mut State) -> Result<Vec<Staged>> {
        if state.files.is_empty() {
            let (staging, files) = (self.cluster.staging.clone(), self.options.ship_files.clone());
            let upload = state.upload.get_or_insert_with(|| tokio::spawn(async move { staging.ship(&files).await }));
            let uploaded = upload.await;
            state.upload = None;
            state.files = uploaded??;
        }
        Ok(state.files.clone())
    }

    async fn submit(&self, name: &str) -> Result<()> {
        let (mut state, rest) = (self.state.lock().await, &self.cluster.rest);
        let mut launch = Launch { files: self.files(&mut state).await?, ..self.launch.clone() };
        launch.settings.insert("taskmanager.resource-id".into(), name.into());
        let id = rest.new_id().await?;
        let request = Request {
            id: &id,
            name,
            tag: self.cluster.task_manager_tag(),
            queue: &self.options.queue,
            memory: self.memory,
            cores: self.cores,
            attempts: 1,
            failure_validity: self.options.failure_validity,
            package: None,
        };
        launch.submit(rest, &request).await?;
        state.ids.insert(name.into(), id);
        Ok(())
    }

    async fn workers(&self) -> Result<Vec<Worker>> {
        let (mut state, rest) = (self.state.lock().await, &self.cluster.rest);
        let mut live = BTreeMap::new();
        for report in rest.live(&self.cluster.task_manager_tag()).await? {
            if !state.released.contains(&report.id) {
                state.ids.insert(report.name.clone(), report.id.clone());
            }
            live.insert(report.id.clone(), report);
        }
        state.released.retain(|id| live.contains_key(id));
        let mut workers = Vec::new();
        for (name, id) in &state.ids {
            let report = match live.remove(id) {
                Some(report) => Some(report),
                None => rest.report(id).await?,
            };
            let state = match report {
                Some(report) if report.is_live() => report.hindrance().map_or(WorkerState::Alive, WorkerState::Held),
                Some(report) => WorkerState::Ended(report.ending()),
                None => WorkerState::Ended(format!("YARN has forgotten {id}")),
            };
            workers.push(Worker { name: name.clone(), state });
        }
        Ok(workers)
    }

    async fn kill(&self, name: &str) -> Result<()> {
        let (mut state, rest) = (self.state.lock().await, &self.cluster.rest);
        let id = match state.ids.get(name) {
            Some(id) => Some(id.clone()),
            // Its submission may have arrived though the answer did not.
            None => rest
                .live(&self.cluster.task_manager_tag())
                .await?
                .into_iter()
                .find(|it| it.name == name)
                .map(|it| it.id),
        };
        if let Some(id) = id {
            rest.kill(&id).await?;
            state.ids.remove(name);
            state.released.insert(id);
        }
        Ok(())
    }
}

impl Provider for Applications {
    fn start<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<()>> {
        self.submit(name).boxed()
    }

    fn list(&self) -> BoxFuture<'_, Result<Vec<Worker>>> {
        self.workers().boxed()
    }

    fn release<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<()>> {
        self.kill(name).boxed()
    }

    fn finish(&self, _has_succeeded: bool) -> BoxFuture<'_, Result<()>> {
        // On YARN, the container does that however its JobManager ends.
        let is_outside = matches!(self.launch.role, Role::TaskManager(None));
        async move { if is_outside { self.cluster.clear().await } else { Ok(()) } }.boxed()
    }
}
