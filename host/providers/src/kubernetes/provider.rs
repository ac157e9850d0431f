//! TaskManagers as pods.

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use futures::future::BoxFuture;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use md5::{Digest, Md5};
use serde_json::{Value, json};
use tidemill_config::Config;
use tokio::sync::{Mutex, OnceCell};

use super::objects::{self, Objects, TASK_MANAGER, plain};
use super::pod::{Recipe, literal, merge, pod_address, with_container};
use super::watch::Watch;
use super::{client, cluster_id, status};
use crate::{Blueprint, Provider, Worker, WorkerState};

/// The annotation with a digest of what a pod was made from.
const REVISION: &str = "tidemill/revision";
/// To exit in, after `taskmanager.drain-timeout`.
const EXIT_SECONDS: u64 = 5;

pub struct Pods {
    id: String,
    objects: Objects,
    /// Without a name.
    pod: Value,
    revision: String,
    owner: OnceCell<DynamicObject>,
    watch: Mutex<Option<Watch>>,
}

impl Pods {
    pub async fn open(config: &Config, blueprint: Blueprint) -> Result<Self> {
        let (id, pod) = (cluster_id(&config.kubernetes)?.to_owned(), manifest(config, blueprint)?);
        let revision = Md5::digest(pod.to_string()).iter().map(|byte| format!("{byte:02x}")).collect();
        let objects = Objects(client(&config.kubernetes).await?);
        // This also keeps an application that has removed its cluster from running again in the meantime. While the API
        // is merely down, jobs can resume on the TaskManagers that there are.
        let owner = match objects.deployments().get(&id).await {
            Ok(owner) => {
                ensure!(owner.metadata.deletion_timestamp.is_none(), "the cluster {id} is being deleted");
                Some(owner)
            }
            Err(kube::Error::Api(status)) if matches!(status.code, 401 | 403 | 404) => {
                return Err(plain(kube::Error::Api(status)).context(no_owner(&id)));
            }
            Err(_) => None,
        };
        Ok(Self { id, objects, pod, revision, owner: OnceCell::new_with(owner), watch: Mutex::default() })
    }

    pub fn prefix(&self) -> String {
        format!("{}-{TASK_MANAGER}", self.id)
    }

    async fn owner(&self) -> Result<&DynamicObject> {
        let find = || async { self.objects.deployments().get(&self.id).await.map_err(plain) };
        self.owner.get_or_try_init(find).await.with_context(|| no_owner(&self.id))
    }

    fn worker(&self, pod: &DynamicObject) -> Worker {
        let state = if pod.annotations().get(REVISION) == Some(&self.revision) {
            status::state(pod)
        } else {
            WorkerState::Ended("it has the image or the settings of an earlier JobManager".into())
        };
        Worker { name: pod.name_any(), state }
    }

    /// The pods' logs go with the cluster, and this stays for a while.
    async fn record_outcome(&self, has_succeeded: bool) -> Result<()> {
        let (kind, reason, message) = match has_succeeded {
            true => ("Normal", "ApplicationFinished", "The application's jobs have finished"),
            false => ("Warning", "ApplicationFailed", "A job of the application has failed, or was cancelled"),
        };
        let (owner, now) = (&self.owner().await?.metadata, Timestamp::now().to_string());
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"generateName": format!("{}-", self.id)},
            "involvedObject": {
                "apiVersion": "apps/v1", "kind": "Deployment", "namespace": owner.namespace, "name": self.id, "uid": owner.uid,
            },
            "type": kind,
            "reason": reason,
            "message": message,
            "source": {"component": "tidemill"},
            "firstTimestamp": now,
            "lastTimestamp": now,
        });
        self.objects.create(event, None).await.map(drop).map_err(plain)
    }
}

impl Provider for Pods {
    fn start<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<()>> {
        async move {
            let mut pod = self.pod.clone();
            merge(&mut pod, json!({"metadata": {"name": name, "annotations": {REVISION: self.revision}}}));
            let made = self.objects.create(pod, Some(self.owner().await?)).await.map_err(plain)?;
            if let Some(watch) = self.watch.lock().await.as_mut() {
                watch.insert(made);
            }
            Ok(())
        }
        .boxed()
    }

    fn list(&self) -> BoxFuture<'_, Result<Vec<Worker>>> {
        async move {
            let mut kept = self.watch.lock().await;
            let current = match kept.take() {
                Some(watch) => watch.catch_up().await,
                None => None,
            };
            let watch = match current {
                Some(watch) => watch,
                None => Watch::begin(&self.objects.pods(), &objects::selector(&self.id, Some(TASK_MANAGER))).await?,
            };
            Ok(kept.insert(watch).pods().map(|pod| self.worker(pod)).collect())
        }
        .boxed()
    }

    fn release<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<()>> {
        async move {
            objects::delete(&self.objects.pods(), name).await?;
            if let Some(watch) = self.watch.lock().await.as_mut() {
                watch.remove(name);
            }
            Ok(())
        }
        .boxed()
    }

    fn finish(&self, has_succeeded: bool) -> BoxFuture<'_, Result<()>> {
        async move {
            if let Err(error) = self.record_outcome(has_succeeded).await {
                tracing::warn!("cannot record the application's outcome as an event: {error:#}");
            }
            objects::delete(&self.objects.deployments(), &self.id).await
        }
        .boxed()
    }
}

fn no_owner(id: &str) -> String {
    format!("cannot find the Deployment {id} (kubernetes.cluster-id), which is to own the TaskManagers' pods")
}

/// Its secrets are not in it. They come from the Secret that has the cluster's name.
pub fn manifest(config: &Config, blueprint: Blueprint) -> Result<Value> {
    let (options, mut blueprint) = (&config.kubernetes, blueprint.without_election());
    let id = cluster_id(options)?;
    blueprint.settings.entry("jobmanager.rpc.address".into()).or_insert_with(|| id.into());
    blueprint.settings.remove("taskmanager.bind-host");
    let variable =
        |(key, value): (&String, &String)| json!({"name": tidemill_config::variable(key), "value": literal(value)});
    let name =
        json!({"name": "TIDEMILL_TASKMANAGER_RESOURCE_ID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    let env =
        Vec::from_iter(blueprint.settings.iter().map(variable).chain([name, pod_address("taskmanager.bind-host")]));
    let mut fixed = with_container(json!({"args": ["taskmanager"], "env": env}));
    // One that fails is replaced, with a pause that the ResourceManager chooses.
    merge(&mut fixed, json!({"apiVersion": "v1", "kind": "Pod", "spec": {"restartPolicy": "Never"}}));
    let defaults = json!({"spec": {
        "automountServiceAccountToken": false,
        "terminationGracePeriodSeconds": config.drain_timeout.as_secs() + EXIT_SECONDS,
    }});
    let (own, cores, memory) = (&options.task_manager, blueprint.slots, blueprint.memory);
    Recipe { id, component: TASK_MANAGER, options, own, cores, memory }.pod(defaults, fixed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(template: &str, settings: &str) -> Result<Value> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, template)?;
        let own = format!("kubernetes.cluster-id=c kubernetes.pod-template-file.taskmanager={}", file.path().display());
        let config =
            Config::load(None, &Vec::from_iter(format!("{own} {settings}").split_whitespace().map(Into::into)))?;
        manifest(&config, Blueprint::new(&config, 6123)?)
    }

    #[test]
    fn a_template_changes_defaults_but_not_what_the_cluster_depends_on() {
        let template = "
            metadata: {name: mine, labels: {team: a, app.kubernetes.io/instance: other}}
            spec:
              restartPolicy: Always
              fieldOfNextYear: 1
              volumes: [{name: tmp, hostPath: {path: /fast}}]
              containers:
                - {name: sidecar, image: logs}
                - name: tidemill
                  image: mine
                  resources: {limits: {cpu: 500m, memory: 1Mi}}
                  envFrom: [{secretRef: {name: keys}}]
                  env: [{name: TIDEMILL_TASKMANAGER_BIND_HOST, value: here}]";
        let pod = pod(template, "s3.secret-key=hunter2 s3.region=$(HOME) taskmanager.memory.process.size=1gb").unwrap();
        let (spec, own) = (&pod["spec"], &pod["spec"]["containers"][0]);
        let labels = &pod["metadata"]["labels"];
        assert_eq!((&labels["team"], &labels["app.kubernetes.io/instance"]), (&json!("a"), &json!("c")));
        assert!(spec["restartPolicy"] == "Never" && spec["fieldOfNextYear"] == 1 && pod["metadata"]["name"].is_null());
        assert_eq!(spec["volumes"], json!([{"name": "tmp", "hostPath": {"path": "/fast"}}]));
        assert!(own["image"] == "mine" && spec["containers"][1] == json!({"name": "sidecar", "image": "logs"}));
        let memory = (1 << 30).to_string();
        assert_eq!(
            own["resources"],
            json!({"limits": {"cpu": "500m", "memory": memory}, "requests": {"memory": memory}})
        );
        assert_eq!(status::items(&own["envFrom"]).count(), 2);
        let env = Vec::from_iter(status::items(&own["env"]).cloned());
        assert!(env.contains(&pod_address("taskmanager.bind-host")));
        assert!(env.contains(&json!({"name": "TIDEMILL_S3_REGION", "value": "$$(HOME)"})));
        assert!(!pod.to_string().contains("hunter2") && !pod.to_string().contains("here"));
    }

    #[test]
    fn a_template_that_is_no_pod_is_refused() {
        for (template, expected) in [
            ("[1]", "must be the YAML of a Pod"),
            ("{kind: Deployment, spec: {}}", "must be the YAML of a Pod"),
            ("a: b: c", "cannot use the pod template"),
            ("spec: {containers: 3}", "must be a list"),
            ("spec: {containers: [{name: other, image: mine}]}", "Set kubernetes.container.image.ref"),
        ] {
            let error = format!("{:#}", pod(template, "").unwrap_err());
            assert!(error.contains(expected), "{error}");
        }
    }
}
