//! Starts and stops a whole cluster, for the command line.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams};
use serde_json::json;
use tidemill_config::Config;

use super::manifests::MANAGED_BY;
use super::objects::{self, JOB_MANAGER, Objects, plain};
use super::{Manifests, client, cluster_id, status};
use crate::WorkerState;

const PAUSE: Duration = Duration::from_millis(250);

pub struct Cluster {
    pub id: String,
    objects: Objects,
    patience: Duration,
}

pub enum Started {
    /// With the URL of its REST API.
    Ready(String),
    /// Its application was that quick.
    Ended,
}

enum Progress {
    Done(Started),
    /// With the reason.
    Waiting(String),
    Failed(String),
}

impl Cluster {
    pub async fn find(config: &Config) -> Result<Self> {
        let (id, objects) = (cluster_id(&config.kubernetes)?.to_owned(), Objects(client(&config.kubernetes).await?));
        Ok(Self { id, objects, patience: config.client_timeout })
    }

    pub fn namespace(&self) -> &str {
        self.objects.0.default_namespace()
    }

    /// `prepare` runs once the name is known to be free. A cluster that cannot start is removed again, and one that is
    /// only slow is left.
    pub async fn start(&self, manifests: &Manifests, prepare: impl Future<Output = Result<()>>) -> Result<Started> {
        let id = &self.id;
        let owner = match self.objects.create(manifests.deployment.clone(), None).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => {
                bail!("there is a Deployment {id} already. Choose another kubernetes.cluster-id, or stop that cluster")
            }
            made => made.map_err(plain).with_context(|| format!("cannot make the Deployment {id}"))?,
        };
        let launch = async {
            prepare.await?;
            self.launch(manifests, &owner).await
        };
        if let Err(error) = launch.await {
            return Err(self.undo(error).await);
        }
        let deadline = Instant::now() + self.patience;
        loop {
            match self.progress(manifests).await.unwrap_or_else(|error| Progress::Waiting(format!("{error:#}"))) {
                Progress::Done(started) => return Ok(started),
                Progress::Failed(how) => return Err(self.undo(anyhow!("the JobManager did not start: {how}")).await),
                Progress::Waiting(reason) if Instant::now() >= deadline => bail!(
                    "the JobManager is not ready after client.timeout: {reason}. It may yet start. To remove it: \
                     tidemill kubernetes stop {id}"
                ),
                Progress::Waiting(_) => tokio::time::sleep(PAUSE).await,
            }
        }
    }

    /// Returns when its pods have gone.
    pub async fn stop(&self) -> Result<()> {
        let (id, deployments) = (&self.id, self.objects.deployments());
        let found = deployments.get_opt(id).await.map_err(plain)?;
        let found = found.with_context(|| format!("there is no cluster {id} in the namespace {}", self.namespace()))?;
        ensure!(
            found.labels().get(MANAGED_BY.0).is_some_and(|it| it == MANAGED_BY.1),
            "the Deployment {id} was not made by `tidemill kubernetes`. Remove it as it was made, say with helm uninstall"
        );
        objects::delete(&deployments, id).await?;
        let deadline = Instant::now() + self.patience;
        while !self.pods(None).await?.is_empty() {
            ensure!(
                Instant::now() < deadline,
                "{id} is deleted, but some of its pods are still there after client.timeout"
            );
            tokio::time::sleep(PAUSE).await;
        }
        Ok(())
    }

    async fn launch(&self, manifests: &Manifests, owner: &DynamicObject) -> Result<()> {
        let deadline = Instant::now() + self.patience.min(Duration::from_secs(10));
        for manifest in &manifests.dependents {
            while let Err(error) = self.objects.create(manifest.clone(), Some(owner)).await {
                // That of an earlier cluster of this name may be about to go.
                let is_taken = matches!(&error, kube::Error::Api(status) if status.is_already_exists());
                if !is_taken || Instant::now() >= deadline {
                    let kind = manifest["kind"].as_str().unwrap_or_default();
                    return Err(plain(error).context(format!("cannot make the cluster's {kind}")));
                }
                tokio::time::sleep(PAUSE).await;
            }
        }
        let replicas = Patch::Merge(json!({"spec": {"replicas": manifests.replicas}}));
        self.objects.deployments().patch(&self.id, &PatchParams::default(), &replicas).await.map(drop).map_err(plain)
    }

    async fn undo(&self, error: anyhow::Error) -> anyhow::Error {
        match objects::delete(&self.objects.deployments(), &self.id).await {
            Ok(()) => error,
            Err(_) => anyhow!("{error:#}. To remove what was made: tidemill kubernetes stop {}", self.id),
        }
    }

    async fn progress(&self, manifests: &Manifests) -> Result<Progress> {
        // In this order, since an application deletes its Deployment before it exits.
        let mut pods = self.pods(Some(JOB_MANAGER)).await?;
        let Some(deployment) = self.objects.deployments().get_opt(&self.id).await.map_err(plain)? else {
            return Ok(Progress::Done(Started::Ended));
        };
        let since = &deployment.metadata.creation_timestamp;
        pods.retain(|pod| pod.metadata.deletion_timestamp.is_none() && pod.metadata.creation_timestamp >= *since);
        if pods.iter().any(status::is_ready) {
            return Ok(Progress::Done(Started::Ready(self.url(manifests).await?)));
        }
        let refusal = status::items(&deployment.data["status"]["conditions"]).find(|it| it["type"] == "ReplicaFailure");
        Ok(match pods.iter().map(status::state).max_by_key(|it| matches!(it, WorkerState::Ended(_))) {
            Some(WorkerState::Ended(how)) => Progress::Failed(how),
            Some(WorkerState::Held(reason)) => Progress::Waiting(reason),
            Some(WorkerState::Alive) => Progress::Waiting("its pod is starting".into()),
            None => Progress::Waiting(refusal.and_then(|it| it["message"].as_str()).unwrap_or("it has no pod").into()),
        })
    }

    /// That of its load balancer if it has one by now, and else the one that holds inside Kubernetes.
    async fn url(&self, manifests: &Manifests) -> Result<String> {
        let name = format!("{}-rest", self.id);
        let service = self.objects.of(&ApiResource::erase::<Service>(&())).get(&name).await.map_err(plain)?;
        let ingress = &service.data["status"]["loadBalancer"]["ingress"][0];
        let host = match ingress["hostname"].as_str().or(ingress["ip"].as_str()) {
            Some(address) if address.contains(':') => format!("[{address}]"),
            Some(host) => host.to_owned(),
            None => format!("{name}.{}", self.namespace()),
        };
        Ok(format!("{}://{host}:{}", manifests.scheme, manifests.rest_port))
    }

    async fn pods(&self, component: Option<&str>) -> Result<Vec<DynamicObject>> {
        let selection = ListParams::default().labels(&objects::selector(&self.id, component));
        Ok(self.objects.pods().list(&selection).await.map_err(plain)?.items)
    }
}
