//! Plays the kubelet for one namespace: runs its pods as local processes, probes them and reports their status.
//!
//! It works only while a test waits through it, so nothing happens behind the test's back.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::panic::{self, AssertUnwindSafe};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::{fs, thread};

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::container::{self, text};
use crate::cluster::harness::{Server, wait_for};
use crate::control_plane::Namespace;
use crate::support::Running;

/// The addresses up to this one are for JobManagers, and are used again, as a Service's would stay the same.
const JOB_MANAGERS: u8 = 3;

pub struct Pod {
    pub server: Server,
    pub manifest: Value,
    pub ip: String,
    pub is_deleted: bool,
    is_ready: bool,
    has_ended: bool,
}

pub struct Kubelet<'a> {
    /// All that it has started, by name.
    pub pods: BTreeMap<String, Pod>,
    /// While this is set, new pods are left waiting for that reason.
    pub refusal: Option<&'static str>,
    namespace: &'a Namespace,
    network: String,
    watch: Child,
    events: Receiver<Value>,
    folder: TempDir,
}

impl<'a> Kubelet<'a> {
    pub fn new(namespace: &'a Namespace) -> Self {
        let mut command = namespace.kubectl();
        command.args(["get", "pods", "--watch", "--output-watch-events", "-o", "json"]);
        let (mut watch, (sender, events)) = (command.stdout(Stdio::piped()).spawn().unwrap(), channel());
        let stream = serde_json::Deserializer::from_reader(BufReader::new(watch.stdout.take().unwrap()));
        thread::spawn(move || stream.into_iter::<Value>().map_while(Result::ok).try_for_each(|it| sender.send(it)));
        let (network, folder) =
            (format!("127.{}.{}", fastrand::u8(1..255), fastrand::u8(..)), tempfile::tempdir().unwrap());
        Self { pods: BTreeMap::new(), refusal: None, namespace, network, watch, events, folder }
    }

    #[track_caller]
    pub fn until(&mut self, what: &str, mut holds: impl FnMut(&mut Self) -> bool) {
        wait_for(what, || {
            self.work();
            holds(self).then_some(())
        });
    }

    /// The names of a component's pods whose processes run.
    pub fn running(&self, component: &str) -> Vec<String> {
        let is_meant = |pod: &Pod| {
            !pod.has_ended && pod.manifest["metadata"]["labels"]["app.kubernetes.io/component"] == component
        };
        self.pods.iter().filter(|(_, pod)| is_meant(pod)).map(|(name, _)| name.clone()).collect()
    }

    /// Waits for a JobManager that is ready, and returns its `HOST:PORT`.
    #[track_caller]
    pub fn rest(&mut self) -> String {
        let ready = |it: &Self| {
            it.pods.values().find(|pod| pod.is_ready && !pod.has_ended && !pod.is_deleted).map(|pod| pod.ip.clone())
        };
        self.until("a JobManager to be ready", |it| ready(it).is_some());
        format!("{}:8081", ready(self).unwrap())
    }

    fn work(&mut self) {
        while let Ok(event) = self.events.try_recv() {
            let (pod, name) = (&event["object"], text(&event["object"]["metadata"]["name"]));
            match (text(&event["type"]), self.refusal, self.pods.get_mut(name)) {
                ("ADDED", None, _) => self.start(name, pod),
                ("ADDED", Some(reason), _) => {
                    self.report(name, "Pending", json!({"waiting": {"reason": reason}}), false)
                }
                ("DELETED", _, Some(pod)) => {
                    pod.is_deleted = true;
                    if pod.server.is_alive() {
                        pod.server.signal(Signal::TERM);
                    }
                }
                _ => {}
            }
        }
        let mut reports = Vec::new();
        for (name, pod) in self.pods.iter_mut().filter(|(_, pod)| !pod.has_ended) {
            if !pod.server.is_alive() {
                pod.has_ended = true;
                let (code, log) = (pod.server.ends().code().unwrap_or(137), pod.server.log());
                let end = json!({"exitCode": code, "reason": "Error", "message": log.lines().last()});
                // A Deployment then makes another pod, where a real kubelet would restart the container.
                reports.push((name.clone(), "Failed", json!({"terminated": end}), false));
            } else if !pod.is_ready
                && ["startupProbe", "livenessProbe", "readinessProbe"].iter().all(|it| pod.passes(it))
            {
                pod.is_ready = true;
                reports.push((name.clone(), "Running", json!({"running": {}}), true));
            }
        }
        reports.into_iter().for_each(|(name, phase, state, is_ready)| self.report(&name, phase, state, is_ready));
    }

    fn start(&mut self, name: &str, manifest: &Value) {
        let address = |host: u8| format!("{}.{host}", self.network);
        let is_free = |ip: &String| self.pods.values().all(|pod| pod.has_ended || pod.ip != *ip);
        let first = if name.contains("-taskmanager-") { JOB_MANAGERS + 1 } else { 1 };
        let ip = (first..=254).map(address).find(is_free).unwrap();
        let (job_managers, folder) =
            (Vec::from_iter((1..=JOB_MANAGERS).map(address)).join(","), self.folder.path().join(name));
        fs::create_dir(&folder).unwrap();
        let claims = self.folder.path();
        let prepare = || container::command(self.namespace, manifest, &ip, &job_managers, &folder, claims);
        let mut command = match panic::catch_unwind(AssertUnwindSafe(prepare)) {
            Ok(command) => command,
            // The last pods of a cluster that is being removed may find what they need gone.
            Err(_) if super::names(self.namespace, "deployments").is_empty() => return,
            Err(cause) => panic::resume_unwind(cause),
        };
        let (server, manifest) = (Server::start(name, &mut command), manifest.clone());
        self.pods
            .insert(name.into(), Pod { server, manifest, ip, is_deleted: false, is_ready: false, has_ended: false });
    }

    /// The pod may be gone by now.
    fn report(&self, name: &str, phase: &str, state: Value, is_ready: bool) {
        let container = json!({"name": "tidemill", "state": state, "ready": is_ready, "restartCount": 0, "image": "", "imageID": ""});
        let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
        let patch = json!({"status": {"phase": phase, "containerStatuses": [container], "conditions": [ready]}});
        let mut command = self.namespace.kubectl();
        let ran = command
            .args(["patch", "pod", name, "--subresource=status", "--type=merge", "-p", &patch.to_string()])
            .fed(b"");
        assert!(ran.code == Some(0) || ran.stderr.contains("NotFound"), "{}", ran.stderr);
    }
}

impl Pod {
    fn passes(&self, probe: &str) -> bool {
        let container = &self.manifest["spec"]["containers"][0];
        let request = &container[probe]["httpGet"];
        let Some(port) = container::items(&container["ports"]).iter().find(|port| port["name"] == request["port"])
        else {
            return false;
        };
        let url =
            format!("{}://{}:{}{}", text(&request["scheme"]), self.ip, port["containerPort"], text(&request["path"]));
        Command::new("curl").args(["-fs", "--max-time", "30", "--noproxy", "*", &url]).fed(b"").code == Some(0)
    }
}

impl Drop for Kubelet<'_> {
    fn drop(&mut self) {
        _ = self.watch.kill();
        _ = self.watch.wait();
    }
}
