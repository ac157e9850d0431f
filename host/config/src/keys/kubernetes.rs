//! Kubernetes.

use super::{Key, Unset};
use crate::values::{Parsed, choice, number, text, within};

/// It leaves room for what follows it in the names of pods and services, which have 63 characters at most.
const LONGEST_ID: usize = 40;

pub const KEYS: &[Key] = &[
    Key {
        name: "kubernetes.cluster-id",
        default: Unset::Means("None"),
        meaning: "The cluster's name, with which those of its objects begin.",
        set: |config, _, value| {
            let id = label(value, LONGEST_ID).ok().filter(|id| id.starts_with(|it: char| it.is_ascii_lowercase()));
            let wanted = || format!("up to {LONGEST_ID} lower-case letters, digits and dashes, with a letter first");
            id.ok_or_else(wanted).map(|it| config.kubernetes.cluster_id = Some(it))
        },
    },
    Key {
        name: "kubernetes.namespace",
        default: Unset::Means("That of the context, or of the pod"),
        meaning: "The namespace of those objects.",
        set: |config, _, value| label(value, 63).map(|it| config.kubernetes.namespace = Some(it)),
    },
    Key {
        name: "kubernetes.config.file",
        default: Unset::Means("`KUBECONFIG`, `~/.kube/config`, or the pod's service account"),
        meaning: "The kubeconfig file that says how to reach Kubernetes.",
        set: |config, _, value| text(value).map(|it| config.kubernetes.config_file = Some(it.into())),
    },
    Key {
        name: "kubernetes.context",
        default: Unset::Means("The file's current one"),
        meaning: "The context to use in that file.",
        set: |config, _, value| text(value).map(|it| config.kubernetes.context = Some(it)),
    },
    Key {
        name: "kubernetes.container.image.ref",
        default: Unset::Means("That of the pod template"),
        meaning: "The image of the pods.",
        set: |config, _, value| text(value).map(|it| config.kubernetes.image = Some(it)),
    },
    Key {
        name: "kubernetes.container.image.pull-policy",
        default: Unset::Means("That of the pod template, or Kubernetes's"),
        meaning: "`IfNotPresent`, `Always` or `Never`.",
        set: |config, _, value| {
            let policies = ["IfNotPresent", "Always", "Never"].map(|it| (it, it));
            choice(value, &policies).map(|it| config.kubernetes.pull_policy = Some(it))
        },
    },
    Key {
        name: "kubernetes.entry.path",
        default: Unset::Value("tidemill"),
        meaning: "The `tidemill` command in the image.",
        set: |config, _, value| text(value).map(|it| config.kubernetes.entry_path = it),
    },
    Key {
        name: "kubernetes.pod-template-file.jobmanager",
        default: Unset::Means("None"),
        meaning: "A YAML file with the [pod](kubernetes.md#pod-templates) from which the JobManager's is made.",
        set: |config, _, value| text(value).map(|it| config.kubernetes.job_manager.template = Some(it.into())),
    },
    Key {
        name: "kubernetes.pod-template-file.taskmanager",
        default: Unset::Means("None"),
        meaning: "The same for TaskManagers.",
        set: |config, _, value| text(value).map(|it| config.kubernetes.task_manager.template = Some(it.into())),
    },
    Key {
        name: "kubernetes.jobmanager.cpu.amount",
        default: Unset::Means("That of the pod template, or 1"),
        meaning: "The cores that the JobManager's pod requests.",
        set: |config, _, value| within(value, 0.001, 1024.0).map(|it| config.kubernetes.job_manager.cpu = Some(it)),
    },
    Key {
        name: "kubernetes.taskmanager.cpu.amount",
        default: Unset::Means("That of the pod template, or one for each slot"),
        meaning: "The cores that a TaskManager's pod requests.",
        set: |config, _, value| within(value, 0.001, 1024.0).map(|it| config.kubernetes.task_manager.cpu = Some(it)),
    },
    Key {
        name: "kubernetes.jobmanager.replicas",
        default: Unset::Value("1"),
        meaning: "How many JobManagers `tidemill kubernetes` starts. More than one need `high-availability.type`.",
        set: |config, _, value| number(value, 16).map(|it| config.kubernetes.replicas = it),
    },
    Key {
        name: "kubernetes.rest-service.exposed.type",
        default: Unset::Value("ClusterIP"),
        meaning: "The type of the Service that it makes for the REST API: `ClusterIP`, `NodePort` or `LoadBalancer`.",
        set: |config, _, value| {
            let types = ["ClusterIP", "NodePort", "LoadBalancer"].map(|it| (it, it));
            choice(value, &types).map(|it| config.kubernetes.service_type = it)
        },
    },
    Key {
        name: "kubernetes.artifacts.local-upload-target",
        default: Unset::Means("`execution.checkpointing.dir`"),
        meaning: "The `s3://` location or shared folder in which it leaves an application's package for the JobManager.",
        set: |config, _, value| text(value).map(|it| config.kubernetes.upload_target = Some(it)),
    },
];

pub fn label(value: &str, longest: usize) -> Parsed<String> {
    let is_plain = value.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'-');
    let fits = is_plain && (1..=longest).contains(&value.len()) && !value.starts_with('-') && !value.ends_with('-');
    fits.then(|| value.into())
        .ok_or_else(|| format!("up to {longest} lower-case letters and digits, with dashes between"))
}
