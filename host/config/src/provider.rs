//! Who starts TaskManagers, how many, and with what settings.

use std::path::PathBuf;
use std::time::Duration;

use crate::{Config, Scope, Settings};

/// The beginnings of the keys that a TaskManager takes over from the JobManager that has it started.
const INHERITED: &[&str] = &[
    "env.log.",
    "heartbeat.",
    "high-availability.",
    "io.",
    "jobmanager.rpc.",
    "kubernetes.cluster-id",
    "kubernetes.config.file",
    "kubernetes.context",
    "kubernetes.namespace",
    "s3.",
    "sandbox.call-timeout",
    "sandbox.compile-timeout",
    "security.allow-unauthenticated",
    "security.internal.",
    "security.ssl.internal.",
    "task.",
    "taskmanager.",
];
/// Those among them that differ from one TaskManager to the next.
const OWN: &[&str] = &["taskmanager.resource-id", "taskmanager.host", "taskmanager.tenant"];
const MOST_LOCAL_SLOTS: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProviderKind {
    Process,
    Kubernetes,
    Yarn,
}

#[derive(Clone, Default)]
pub struct ProviderOptions {
    pub kind: Option<ProviderKind>,
    pub min_slots: u32,
    pub max_slots: Option<u32>,
    pub idle_timeout: Duration,
    pub registration_timeout: Duration,
    pub retry_interval: Duration,
    pub task_manager_memory: Option<usize>,
    pub job_manager_memory: usize,
}

impl ProviderOptions {
    /// The most slots that the provider is asked for.
    pub fn most_slots(&self) -> u32 {
        self.max_slots.unwrap_or(if self.kind == Some(ProviderKind::Process) { MOST_LOCAL_SLOTS } else { u32::MAX })
    }
}

#[derive(Clone, Default)]
pub struct KubernetesOptions {
    pub cluster_id: Option<String>,
    pub namespace: Option<String>,
    pub config_file: Option<PathBuf>,
    pub context: Option<String>,
    pub image: Option<String>,
    pub pull_policy: Option<&'static str>,
    pub entry_path: String,
    pub job_manager: PodOptions,
    pub task_manager: PodOptions,
    pub replicas: u32,
    pub service_type: &'static str,
    pub upload_target: Option<String>,
}

#[derive(Clone, Default)]
pub struct PodOptions {
    pub template: Option<PathBuf>,
    pub cpu: Option<f64>,
}

impl Config {
    /// What was given of the keys that a TaskManager takes over, secrets included.
    pub fn inherited(&self) -> Settings {
        let mut settings = self.settings(Scope::Process);
        settings.retain(|key, _| INHERITED.iter().any(|it| key.starts_with(it)) && !OWN.contains(&key.as_str()));
        settings
    }
}
