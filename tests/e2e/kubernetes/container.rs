//! Turns a pod's container into a local command.
//!
//! In place of namespaces, each pod has a loopback address and a folder of its own, and what names `0.0.0.0` or a mounted
//! path is rewritten to those. `/tmp` stays this machine's, and so stands for shared storage.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::control_plane::Namespace;
use crate::support::tidemill;

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

/// `job_managers` is what the Service in front of them stands for. Volumes are in `claims` or in `folder`.
pub fn command(
    namespace: &Namespace,
    pod: &Value,
    ip: &str,
    job_managers: &str,
    folder: &Path,
    claims: &Path,
) -> Command {
    let (spec, container) = (&pod["spec"], &pod["spec"]["containers"][0]);
    assert!(container["command"][0] == "tidemill" && spec["enableServiceLinks"] == false, "{spec}");
    let mounts = items(&container["volumeMounts"]).iter().filter(|mount| mount["mountPath"] != "/tmp").map(|mount| {
        let volume = items(&spec["volumes"]).iter().find(|volume| volume["name"] == mount["name"]).unwrap();
        let claim = volume["persistentVolumeClaim"]["claimName"].as_str();
        (
            text(&mount["mountPath"]),
            volume,
            claim.map_or_else(|| folder.join(text(&mount["name"])), |it| claims.join(it)),
        )
    });
    let mounts = Vec::from_iter(mounts);
    let localize = |text: &str| {
        mounts
            .iter()
            .fold(text.replace("0.0.0.0", ip), |text, (path, _, local)| text.replace(path, local.to_str().unwrap()))
    };
    for (_, volume, local) in &mounts {
        fs::create_dir_all(local).unwrap();
        let mut files = match (volume["configMap"]["name"].as_str(), volume["secret"]["secretName"].as_str()) {
            (Some(name), _) => contents(namespace, "configmap", name),
            (_, Some(name)) => contents(namespace, "secret", name),
            _ => BTreeMap::new(),
        };
        let chosen = items(&volume["secret"]["items"]);
        files.retain(|key, _| chosen.is_empty() || chosen.iter().any(|item| item["key"] == *key));
        for (name, contents) in files {
            fs::write(local.join(&name), if name == "config.yaml" { localize(&contents) } else { contents }).unwrap();
        }
    }

    let mut command = tidemill();
    command.args(items(&container["args"]).iter().map(|arg| localize(&text(arg).replace("$$", "$"))));
    for source in items(&container["envFrom"]) {
        command.envs(contents(namespace, "secret", text(&source["secretRef"]["name"])));
    }
    for variable in items(&container["env"]) {
        let value = match (text(&variable["name"]), variable["valueFrom"]["fieldRef"]["fieldPath"].as_str()) {
            // All tests share one, to compile each job once.
            ("TIDEMILL_CACHE_DIR", _) => continue,
            ("TIDEMILL_JOBMANAGER_RPC_ADDRESS", _) => {
                let service = namespace.get(&format!("service {}", text(&variable["value"])));
                assert_eq!(service["spec"]["selector"]["app.kubernetes.io/component"], "jobmanager");
                job_managers.to_owned()
            }
            (_, Some("status.podIP")) => ip.to_owned(),
            (_, Some("metadata.name")) => text(&pod["metadata"]["name"]).to_owned(),
            _ => localize(&text(&variable["value"]).replace("$$", "$")),
        };
        command.env(text(&variable["name"]), value);
    }
    let has_token = spec["automountServiceAccountToken"] != false;
    let kubeconfig =
        if has_token { namespace.kubeconfig_of(text(&spec["serviceAccountName"])) } else { "/dev/null".into() };
    // Another pod of this account would write the file anew while this one reads it.
    fs::write(folder.join("kubeconfig"), fs::read(kubeconfig).unwrap()).unwrap();
    command.env("KUBECONFIG", folder.join("kubeconfig")).env_remove("KUBERNETES_SERVICE_HOST");
    command
}

fn contents(namespace: &Namespace, kind: &str, name: &str) -> BTreeMap<String, String> {
    let object = namespace.get(&format!("{kind} {name}"));
    let decode = |value: &Value| match kind {
        "secret" => String::from_utf8(STANDARD.decode(text(value)).unwrap()).unwrap(),
        _ => text(value).to_owned(),
    };
    object["data"].as_object().into_iter().flatten().map(|(key, value)| (key.clone(), decode(value))).collect()
}
