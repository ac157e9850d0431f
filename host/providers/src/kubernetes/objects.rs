//! A cluster's objects, and how they are marked as its own.

use anyhow::{Result, anyhow};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, PostParams};
use kube::{Api, Client};
use serde_json::{Value, json};

pub const JOB_MANAGER: &str = "jobmanager";
pub const TASK_MANAGER: &str = "taskmanager";

pub fn labels(id: &str, component: &str) -> Value {
    json!({
        "app.kubernetes.io/name": "tidemill",
        "app.kubernetes.io/instance": id,
        "app.kubernetes.io/component": component,
    })
}

pub fn selector(id: &str, component: Option<&str>) -> String {
    let component = component.map_or_else(String::new, |it| format!(",app.kubernetes.io/component={it}"));
    format!("app.kubernetes.io/name=tidemill,app.kubernetes.io/instance={id}{component}")
}

/// Those of the client's namespace.
#[derive(Clone)]
pub struct Objects(pub Client);

impl Objects {
    pub fn pods(&self) -> Api<DynamicObject> {
        self.of(&ApiResource::erase::<Pod>(&()))
    }

    pub fn deployments(&self) -> Api<DynamicObject> {
        self.of(&ApiResource::erase::<Deployment>(&()))
    }

    pub fn of(&self, resource: &ApiResource) -> Api<DynamicObject> {
        Api::default_namespaced_with(self.0.clone(), resource)
    }

    pub async fn create(&self, manifest: Value, owner: Option<&DynamicObject>) -> kube::Result<DynamicObject> {
        let text = |member: &str| manifest[member].as_str().unwrap_or_default();
        let (group, version) = text("apiVersion").split_once('/').unwrap_or(("", text("apiVersion")));
        let api = self.of(&ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, text("kind"))));
        let mut object: DynamicObject = serde_json::from_value(manifest).map_err(kube::Error::SerdeError)?;
        object.metadata.owner_references = owner.map(|owner| {
            let (name, uid) = (owner.metadata.name.clone(), owner.metadata.uid.clone());
            vec![OwnerReference {
                api_version: "apps/v1".into(),
                kind: "Deployment".into(),
                name: name.unwrap_or_default(),
                uid: uid.unwrap_or_default(),
                ..Default::default()
            }]
        });
        api.create(&PostParams::default(), &object).await
    }
}

/// One that is gone already is no error.
pub async fn delete(api: &Api<DynamicObject>, name: &str) -> Result<()> {
    api.delete_opt(name, &DeleteParams::background()).await.map(drop).map_err(plain)
}

/// With the server's own words, and without the structures that the library would print around them.
pub fn plain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("Kubernetes says: {}", status.message),
        kube::Error::SerdeError(error) => anyhow!("an object is malformed: {error}"),
        other => anyhow!("cannot reach Kubernetes: {}", anyhow::Error::from(other).root_cause()),
    }
}
