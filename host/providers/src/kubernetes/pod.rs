//! Makes a pod from three layers: defaults, the user's template, and what Tidemill must decide.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tidemill_config::{KubernetesOptions, PodOptions};

use super::objects::labels;

/// The container that runs Tidemill. A template may add others.
pub const CONTAINER: &str = "tidemill";
pub const DATA: &str = "/var/lib/tidemill";

pub struct Recipe<'a> {
    pub id: &'a str,
    pub component: &'a str,
    pub options: &'a KubernetesOptions,
    pub own: &'a PodOptions,
    /// Unless a key or the template says.
    pub cores: u32,
    /// In bytes.
    pub memory: usize,
}

impl Recipe<'_> {
    /// `defaults` go under the template, and `fixed` over it.
    pub fn pod(&self, defaults: Value, fixed: Value) -> Result<Value> {
        let mut pod = common_defaults();
        for layer in [defaults, template(self.own)?, fixed] {
            merge(&mut pod, layer);
        }
        let (options, so_far) = (self.options, &pod["spec"]["containers"][0]);
        ensure!(
            options.image.is_some() || so_far["image"].is_string(),
            "the pods need an image. Set kubernetes.container.image.ref"
        );
        let has_cpu = ["requests", "limits"].iter().any(|it| !so_far["resources"][*it]["cpu"].is_null());
        let cores = self.own.cpu.or((!has_cpu).then_some(f64::from(self.cores)));
        let memory = self.memory.to_string();
        let container = json!({
            "image": options.image,
            "imagePullPolicy": options.pull_policy,
            "command": [literal(&options.entry_path)],
            "envFrom": [{"secretRef": {"name": self.id, "optional": true}}],
            "resources": {
                "requests": {"memory": memory, "cpu": cores.map(|it| format!("{}m", (it * 1000.0).round()))},
                "limits": {"memory": memory},
            },
            "terminationMessagePolicy": "FallbackToLogsOnError",
        });
        merge(&mut pod, with_container(container));
        // A Service called tidemill-rest would set TIDEMILL_REST_PORT.
        let spec = json!({"enableServiceLinks": false});
        merge(&mut pod, json!({"metadata": {"labels": labels(self.id, self.component)}, "spec": spec}));
        Ok(pod)
    }
}

/// They meet the `restricted` Pod Security Standard.
fn common_defaults() -> Value {
    json!({"spec": {
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{
            "name": CONTAINER,
            "env": [{"name": "TIDEMILL_CACHE_DIR", "value": "/tmp/cache"}],
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]},
            },
            "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
        }],
        "volumes": [{"name": "tmp", "emptyDir": {}}],
    }})
}

/// Its metadata and its spec.
pub fn template(options: &PodOptions) -> Result<Value> {
    let Some(file) = &options.template else { return Ok(json!({})) };
    let read = || {
        let pod: Value = yaml_serde::from_str(&fs::read_to_string(file)?)?;
        let is_pod = pod["kind"].is_null() || pod["kind"] == "Pod";
        ensure!(is_pod && (pod["spec"].is_object() || pod["metadata"].is_object()), "it must be the YAML of a Pod");
        let containers = &pod["spec"]["containers"];
        ensure!(containers.is_null() || containers.is_array(), "spec.containers must be a list");
        let metadata = json!({"labels": pod["metadata"]["labels"], "annotations": pod["metadata"]["annotations"]});
        Ok(json!({"metadata": metadata, "spec": pod["spec"]}))
    };
    read().with_context(|| format!("cannot use the pod template {}", file.display()))
}

/// A layer with members of Tidemill's container.
pub fn with_container(mut members: Value) -> Value {
    merge(&mut members, json!({"name": CONTAINER}));
    json!({"spec": {"containers": [members]}})
}

/// The variable that makes a process listen on its pod's address.
pub fn pod_address(key: &str) -> Value {
    json!({"name": tidemill_config::variable(key), "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}})
}

/// Kubernetes would expand `$(NAME)` in arguments and variables.
pub fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

/// A null changes nothing. Lists of named things are merged by name, and other lists are replaced.
pub fn merge(base: &mut Value, layer: Value) {
    merge_member("", base, layer);
}

fn merge_member(member: &str, base: &mut Value, layer: Value) {
    let key = match member {
        "containers" | "volumes" | "env" | "ports" => Some("name"),
        "volumeMounts" => Some("mountPath"),
        "envFrom" => Some("secretRef"),
        _ => None,
    };
    match (base, layer, key) {
        (_, Value::Null, _) => {}
        // A probe may be of one kind only.
        (Value::Object(base), Value::Object(layer), _) if !member.ends_with("Probe") => {
            for (member, value) in layer.into_iter().filter(|(_, value)| !value.is_null()) {
                let empty = if value.is_object() { json!({}) } else { Value::Null };
                merge_member(&member, base.entry(member.clone()).or_insert(empty), value);
            }
        }
        (Value::Array(base), Value::Array(layer), Some(key)) => {
            for item in layer {
                match base.iter().position(|it| !item[key].is_null() && it[key] == item[key]) {
                    Some(at) if member == "containers" => merge(&mut base[at], item),
                    Some(at) => base[at] = item,
                    None => base.push(item),
                }
            }
        }
        (base, layer, _) => *base = layer,
    }
}
