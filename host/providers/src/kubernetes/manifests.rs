//! The objects of a cluster that `tidemill kubernetes` starts. The Helm chart makes the like.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tidemill_config::{Config, DEFAULT_REST_PORT, Listener, SECRETS, Settings, variable};

use super::objects::{JOB_MANAGER, labels};
use super::pod::{self, DATA, Recipe, literal, merge, pod_address, with_container};
use super::{cluster_id, provider};
use crate::{Blueprint, random_secret};

pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "tidemill");
const CONFIG: &str = "/etc/tidemill/config";
const FILES: &str = "/etc/tidemill/files";
const TEMPLATE_KEY: &str = "kubernetes.pod-template-file.taskmanager";
/// They are about the machine on which the command runs.
const LOCAL_KEYS: [&str; 6] = [
    "kubernetes.config.file",
    "kubernetes.context",
    "kubernetes.pod-template-file.jobmanager",
    "rest.address",
    "rest.token",
    "security.ssl.rest.ca",
];
const RPC_PORT: u16 = 6123;

pub struct Manifests {
    /// It has no replicas yet, so that what its pods need can be made first.
    pub(super) deployment: Value,
    pub(super) dependents: Vec<Value>,
    pub(super) replicas: u32,
    pub(super) rest_port: u16,
    pub(super) scheme: &'static str,
}

impl Manifests {
    /// `application` is the location of a package as the JobManager sees it, and then its arguments.
    pub fn new(given: Settings, application: Option<&[String]>) -> Result<Self> {
        let mut settings = complete(given)?;
        let config = Config::new(settings.clone())?;
        let id = cluster_id(&config.kubernetes)?;
        let election = settings.get("high-availability.type").map(|it| it.trim().to_lowercase());
        let election = election.filter(|it| it != "none");
        ensure!(
            config.kubernetes.replicas == 1 || election.is_some(),
            "several JobManagers must elect a leader. Set high-availability.type, or kubernetes.jobmanager.replicas=1"
        );
        ensure!(config.rest_port != Some(0) && config.rpc_port != 0, "a Service needs ports other than 0");
        config.check_listener(Listener::Rest)?;
        // What the JobManager would find wrong is better said here.
        provider::manifest(&config, Blueprint::new(&config, config.rpc_port)?)?;

        let files = take_files(&mut settings)?;
        let secrets = SECRETS.iter().filter_map(|&key| Some((variable(key), STANDARD.encode(settings.remove(key)?))));
        let secrets: BTreeMap<_, _> = secrets.collect();
        let mut template = pod::template(&config.kubernetes.task_manager)?;
        merge(&mut template, mount_files(id, files.keys().filter(|key| key.starts_with("security.ssl.internal."))));
        settings.insert(TEMPLATE_KEY.into(), format!("{CONFIG}/taskmanager.yaml"));
        let documents = json!({
            "config.yaml": yaml_serde::to_string(&settings)?,
            "taskmanager.yaml": yaml_serde::to_string(&template)?,
        });

        let (rest_port, selector) = (config.rest_port.unwrap_or(DEFAULT_REST_PORT), labels(id, JOB_MANAGER));
        let object = |api_version: &str, kind: &str, suffix: &str, mut members: Value| {
            let metadata = json!({"name": format!("{id}{suffix}"), "labels": selector});
            merge(&mut members, json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}));
            merge(&mut members, json!({"metadata": {"labels": {MANAGED_BY.0: MANAGED_BY.1}}}));
            members
        };
        let pod = job_manager(&config, application, mount_files(id, files.keys()))?;
        let binding = json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": id},
            "subjects": [{"kind": "ServiceAccount", "name": pod["spec"]["serviceAccountName"]}],
        });
        let rules = rules(id, election.as_deref() == Some("kubernetes"), application.is_some());
        let rpc = json!([{"name": "rpc", "port": config.rpc_port}]);
        let (rest, kind) = (json!([{"name": "rest", "port": rest_port}]), config.kubernetes.service_type);
        let dependents = vec![
            object("v1", "ConfigMap", "", json!({"data": documents})),
            object("v1", "Secret", "", json!({"data": secrets})),
            object("v1", "Secret", "-files", json!({"data": files})),
            object("v1", "ServiceAccount", "", json!({})),
            object("rbac.authorization.k8s.io/v1", "Role", "", json!({"rules": rules})),
            object("rbac.authorization.k8s.io/v1", "RoleBinding", "", binding),
            object(
                "v1",
                "Service",
                "",
                json!({"spec": {"selector": selector, "ports": rpc, "publishNotReadyAddresses": true}}),
            ),
            object("v1", "Service", "-rest", json!({"spec": {"selector": selector, "ports": rest, "type": kind}})),
        ];
        // Without an election, two JobManagers must never run at once.
        let strategy = json!({"type": if election.is_some() { "RollingUpdate" } else { "Recreate" }});
        let spec = json!({"replicas": 0, "strategy": strategy, "selector": {"matchLabels": selector}, "template": pod});
        let deployment = object("apps/v1", "Deployment", "", json!({"spec": spec}));
        let (replicas, scheme) = (config.kubernetes.replicas, config.security.rest.scheme());
        Ok(Self { deployment, dependents, replicas, rest_port, scheme })
    }
}

/// The settings as the JobManager is to have them.
fn complete(mut settings: Settings) -> Result<Settings> {
    let has_certificates = settings.contains_key("security.ssl.internal.certificate");
    let defaults = [
        ("resourcemanager.provider", Some("kubernetes".to_owned())),
        ("rest.bind-address", Some("0.0.0.0".into())),
        ("jobmanager.rpc.port", Some(RPC_PORT.to_string())),
        ("jobmanager.data-dir", Some(format!("{DATA}/jobmanager"))),
        ("security.internal.secret", if has_certificates { None } else { Some(random_secret()?) }),
    ];
    for (key, value) in defaults.into_iter().filter_map(|(key, value)| Some((key, value?))) {
        settings.entry(key.into()).or_insert(value);
    }
    Ok(settings)
}

/// Reads the keys, certificates and tenants that are files of this machine, and leaves the settings that hold in a pod.
fn take_files(settings: &mut Settings) -> Result<BTreeMap<String, String>> {
    settings.retain(|key, _| !LOCAL_KEYS.contains(&key.as_str()));
    let names_file = |key: &str| {
        let is_pem = [".certificate", ".key", ".ca"].iter().any(|end| key.ends_with(end));
        key == "security.tenants-file" || is_pem && !key.starts_with("pipeline.")
    };
    let mut files = BTreeMap::new();
    // An absolute path that is not here may be in the image, or on a volume of the template.
    let is_local = |path: &Path| path.is_relative() || path.exists();
    for (key, path) in settings.iter_mut().filter(|(key, path)| names_file(key) && is_local(Path::new(path.as_str()))) {
        files.insert(
            key.clone(),
            STANDARD.encode(fs::read(&path).with_context(|| format!("cannot read {path} ({key})"))?),
        );
        *path = format!("{FILES}/{key}");
    }
    Ok(files)
}

fn mount_files<'a>(id: &str, keys: impl Iterator<Item = &'a String>) -> Value {
    let items = Vec::from_iter(keys.map(|key| json!({"key": key, "path": key})));
    if items.is_empty() {
        return json!({"spec": {}});
    }
    let mut layer = with_container(json!({"volumeMounts": [{"name": "files", "mountPath": FILES, "readOnly": true}]}));
    let secret = json!({"secretName": format!("{id}-files"), "items": items});
    merge(&mut layer, json!({"spec": {"volumes": [{"name": "files", "secret": secret}]}}));
    layer
}

fn job_manager(config: &Config, application: Option<&[String]>, files: Value) -> Result<Value> {
    let (options, id) = (&config.kubernetes, cluster_id(&config.kubernetes)?);
    let scheme = config.security.rest.scheme().to_uppercase();
    let probe = |path: &str, period: u32, failures: u32| {
        let request = json!({"path": path, "port": "rest", "scheme": scheme});
        json!({"httpGet": request, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures})
    };
    let mut defaults = with_container(json!({
        "startupProbe": probe("/healthz", 2, 300),
        "livenessProbe": probe("/healthz", 10, 6),
        "readinessProbe": probe("/readyz", 2, 3),
        "volumeMounts": [{"name": "data", "mountPath": DATA}],
    }));
    merge(&mut defaults, json!({"spec": {"serviceAccountName": id, "volumes": [{"name": "data", "emptyDir": {}}]}}));

    let file = format!("{CONFIG}/config.yaml");
    let verb = if application.is_some() { "application" } else { "jobmanager" };
    let args = [verb, "--config", &file].into_iter().chain(application.into_iter().flatten().map(String::as_str));
    let mut fixed = with_container(json!({
        "args": Vec::from_iter(args.map(literal)),
        "env": [pod_address("jobmanager.bind-host"), pod_address("jobmanager.host")],
        "ports": [
            {"name": "rest", "containerPort": config.rest_port.unwrap_or(DEFAULT_REST_PORT)},
            {"name": "rpc", "containerPort": config.rpc_port},
        ],
        "volumeMounts": [{"name": "config", "mountPath": CONFIG, "readOnly": true}],
    }));
    merge(&mut fixed, json!({"spec": {"volumes": [{"name": "config", "configMap": {"name": id}}]}}));
    merge(&mut fixed, files);
    let (own, memory) = (&options.job_manager, config.provider.job_manager_memory);
    Recipe { id, component: JOB_MANAGER, options, own, cores: 1, memory }.pod(defaults, fixed)
}

/// All that a JobManager asks of the API.
fn rules(id: &str, has_lease: bool, is_application: bool) -> Vec<Value> {
    let verbs: &[&str] = if is_application { &["get", "delete"] } else { &["get"] };
    let mut rules = vec![
        json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["create", "delete", "list", "watch"]}),
        json!({"apiGroups": ["apps"], "resources": ["deployments"], "resourceNames": [id], "verbs": verbs}),
    ];
    if is_application {
        rules.push(json!({"apiGroups": [""], "resources": ["events"], "verbs": ["create"]}));
    }
    if has_lease {
        let (groups, names) = (["coordination.k8s.io"], [format!("{id}-leader")]);
        rules.push(json!({"apiGroups": groups, "resources": ["leases"], "verbs": ["create"]}));
        rules.push(
            json!({"apiGroups": groups, "resources": ["leases"], "resourceNames": names, "verbs": ["get", "update"]}),
        );
    }
    rules
}
