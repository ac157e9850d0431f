//! Reads a pod's status.

use kube::api::DynamicObject;
use serde_json::Value;

use super::pod::CONTAINER;
use crate::WorkerState;

/// The reasons for which every container waits a while.
const ROUTINE: [&str; 2] = ["ContainerCreating", "PodInitializing"];

/// A container that has ended counts even if it is restarted, or if others keep the pod running.
pub fn state(pod: &DynamicObject) -> WorkerState {
    let status = &pod.data["status"];
    let own = items(&status["containerStatuses"]).find(|container| container["name"] == CONTAINER);
    let end = own.and_then(|it| it["state"].get("terminated").or_else(|| it["lastState"].get("terminated")));
    let mut containers = items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"]));
    let waiting = containers.find_map(|container| {
        let waiting = &container["state"]["waiting"];
        waiting["reason"].as_str().filter(|reason| !ROUTINE.contains(reason)).map(|_| waiting)
    });
    let unscheduled = items(&status["conditions"]).find(|it| it["type"] == "PodScheduled" && it["status"] == "False");
    match (status["phase"].as_str(), end) {
        (Some("Failed"), _) if status["reason"].is_string() => {
            WorkerState::Ended(format!("its pod failed{}", why(status)))
        }
        (_, Some(end)) => WorkerState::Ended(format!("it exited with {}{}", end["exitCode"], why(end))),
        (Some("Failed" | "Succeeded"), None) => WorkerState::Ended("its pod has ended".into()),
        _ => waiting
            .or(unscheduled)
            .map_or(WorkerState::Alive, |it| WorkerState::Held(format!("its pod waits{}", why(it)))),
    }
}

pub fn is_ready(pod: &DynamicObject) -> bool {
    items(&pod.data["status"]["conditions"]).any(|it| it["type"] == "Ready" && it["status"] == "True")
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A container's message is the end of its log, which may name other tenants' jobs. Only Tidemill's last word is taken.
fn why(state: &Value) -> String {
    let reason = state["reason"].as_str().filter(|&it| it != "Error" && it != "Completed");
    let last_line = state["message"].as_str().and_then(|message| message.trim_end().lines().last());
    let is_log = state.get("exitCode").is_some() && reason.is_none_or(|it| it == "OOMKilled");
    let message = if is_log { last_line.and_then(|line| line.strip_prefix("error: ")) } else { last_line };
    let reason = reason.map_or_else(String::new, |reason| format!(" ({reason})"));
    message.map_or_else(|| reason.clone(), |message| format!("{reason}: {message}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_status_is_put_in_words() {
        let container = |name: &str, state: Value| json!({"containerStatuses": [{"name": name, "state": state}]});
        let (ended, held) = (|it: &str| WorkerState::Ended(it.into()), |it: &str| WorkerState::Held(it.into()));
        let exit = |reason: &str, log: &str| json!({"terminated": {"exitCode": 1, "reason": reason, "message": log}});
        for (status, expected) in [
            (json!(null), WorkerState::Alive),
            (container(CONTAINER, json!({"waiting": {"reason": "ContainerCreating"}})), WorkerState::Alive),
            (container("sidecar", exit("Error", "")), WorkerState::Alive),
            (
                container("sidecar", json!({"waiting": {"reason": "ErrImagePull", "message": "not found"}})),
                held("its pod waits (ErrImagePull): not found"),
            ),
            (container(CONTAINER, exit("Error", "INFO a\nerror: no disk\n")), ended("it exited with 1: no disk")),
            (container(CONTAINER, exit("OOMKilled", "INFO job payroll")), ended("it exited with 1 (OOMKilled)")),
            (
                container(CONTAINER, exit("StartError", "no such file")),
                ended("it exited with 1 (StartError): no such file"),
            ),
            (
                json!({"phase": "Failed", "reason": "Evicted", "message": "full"}),
                ended("its pod failed (Evicted): full"),
            ),
            (json!({"phase": "Failed"}), ended("its pod has ended")),
        ] {
            assert_eq!(state(&serde_json::from_value(json!({"metadata": {}, "status": status})).unwrap()), expected);
        }
    }
}
