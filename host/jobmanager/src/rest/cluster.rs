//! Describes the cluster and its TaskManagers.

use axum::Json;
use axum::extract::Path;
use serde::Serialize;
use tidemill_config::Settings;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Answer, Caller, Refusal, Routes};
use crate::machine::{Phase, TaskManagerReport};
use crate::{JobHandle, Mode};

/// The release whose API this one follows. Flink's tools choose their routes by it.
const FLINK_VERSION: &str = "2.3.0";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const REVISION: &str = concat!("tidemill-", env!("CARGO_PKG_VERSION"));

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(server_config))
        .routes(routes!(cluster_overview))
        .routes(routes!(jobmanager_config))
        .routes(routes!(list_taskmanagers))
        .routes(routes!(taskmanager_details))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
struct ServerConfig {
    refresh_interval: u32,
    timezone_name: &'static str,
    timezone_offset: i32,
    /// The release of Flink whose API this one follows.
    flink_version: &'static str,
    flink_revision: &'static str,
    tidemill_version: &'static str,
    features: Features,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
struct Features {
    web_submit: bool,
    web_cancel: bool,
    web_rescale: bool,
    web_history: bool,
}

/// The server's version, and what it can do
#[utoipa::path(get, path = "/config", tag = "cluster", responses((status = OK, body = ServerConfig)))]
async fn server_config(caller: Caller) -> Json<ServerConfig> {
    let web_submit = caller.api.manager.mode() == Mode::Session;
    Json(ServerConfig {
        refresh_interval: 3000,
        timezone_name: "Coordinated Universal Time",
        timezone_offset: 0,
        flink_version: FLINK_VERSION,
        flink_revision: REVISION,
        tidemill_version: VERSION,
        features: Features { web_submit, web_cancel: true, web_rescale: true, web_history: false },
    })
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct ClusterOverview {
    pub taskmanagers: usize,
    pub slots_total: usize,
    pub slots_available: usize,
    /// All that have not ended.
    pub jobs_running: usize,
    jobs_finished: usize,
    jobs_cancelled: usize,
    jobs_failed: usize,
    flink_version: &'static str,
    flink_commit: &'static str,
}

/// Counts of TaskManagers, slots and jobs
#[utoipa::path(get, path = "/overview", tag = "cluster", responses((status = OK, body = ClusterOverview)))]
pub async fn cluster_overview(caller: Caller) -> Answer<ClusterOverview> {
    let managers = caller.task_managers().await?;
    let states: Vec<_> = caller.jobs().iter().map(|job| job.report().status.name()).collect();
    let [jobs_finished, jobs_cancelled, jobs_failed] =
        ["FINISHED", "CANCELED", "FAILED"].map(|name| states.iter().filter(|&&state| state == name).count());
    Ok(Json(ClusterOverview {
        taskmanagers: managers.len(),
        slots_total: managers.iter().map(|it| it.slots.len()).sum(),
        slots_available: managers.iter().map(|it| it.free_slots).sum(),
        jobs_running: states.len() - jobs_finished - jobs_cancelled - jobs_failed,
        jobs_finished,
        jobs_cancelled,
        jobs_failed,
        flink_version: FLINK_VERSION,
        flink_commit: REVISION,
    }))
}

#[derive(Serialize, ToSchema)]
pub struct Setting {
    key: String,
    value: String,
}

pub fn listed(settings: Settings) -> Json<Vec<Setting>> {
    Json(settings.into_iter().map(|(key, value)| Setting { key, value }).collect())
}

/// The keys that the JobManager was started with, without their secrets
#[utoipa::path(get, path = "/jobmanager/config", tag = "cluster", responses((status = OK, body = Vec<Setting>)))]
async fn jobmanager_config(caller: Caller) -> Answer<Vec<Setting>> {
    caller.cluster_settings().map(listed)
}

#[derive(Serialize, ToSchema)]
struct TaskManagers {
    taskmanagers: Vec<TaskManager>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct TaskManager {
    id: String,
    /// The `HOST:PORT` at which it takes records.
    path: String,
    data_port: i32,
    /// As in Flink, the time at which it last answered.
    time_since_last_heartbeat: i64,
    slots_number: usize,
    free_slots: usize,
    assigned_tasks: usize,
    /// Whether its jobs are leaving it, so that it can end.
    draining: bool,
    total_resource: Resource,
    free_resource: Resource,
    hardware: Hardware,
    /// Those of the jobs that the caller may see.
    allocated_slots: Vec<AllocatedSlot>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Resource {
    cpu_cores: f64,
    /// In MiB.
    managed_memory: usize,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Hardware {
    cpu_cores: u32,
    /// In bytes.
    managed_memory: usize,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct AllocatedSlot {
    job_id: String,
    resource: Resource,
}

fn describe(manager: &TaskManagerReport, jobs: &[JobHandle]) -> TaskManager {
    let (member, slots) = (&manager.member, manager.slots.len());
    let resource = |share: usize| Resource {
        cpu_cores: f64::from(member.cores) * share as f64 / slots.max(1) as f64,
        managed_memory: member.slot_memory.saturating_mul(share) >> 20,
    };
    let holders: Vec<_> = jobs.iter().filter(|job| manager.slots.contains(&Some(job.id()))).collect();
    let assigned = holders.iter().map(|job| {
        let tasks = job.report().tasks;
        let alive = tasks.iter().filter(|task| !matches!(task.phase, Phase::Waiting | Phase::Ended));
        alive.filter(|task| task.manager.as_ref().is_some_and(|it| it.peer.id == member.peer.id)).count()
    });
    let allocated = manager.slots.iter().flatten().filter(|&&id| holders.iter().any(|job| job.id() == id));
    TaskManager {
        id: member.name.clone(),
        path: member.peer.address.clone(),
        data_port: member.peer.address.rsplit_once(':').and_then(|(_, port)| port.parse().ok()).unwrap_or(-1),
        time_since_last_heartbeat: manager.heard,
        slots_number: slots,
        free_slots: manager.free_slots,
        assigned_tasks: assigned.sum(),
        draining: manager.is_draining,
        total_resource: resource(slots),
        free_resource: resource(manager.free_slots),
        hardware: Hardware { cpu_cores: member.cores, managed_memory: member.slot_memory.saturating_mul(slots) },
        allocated_slots: allocated.map(|id| AllocatedSlot { job_id: id.to_string(), resource: resource(1) }).collect(),
    }
}

/// The TaskManagers that have registered
#[utoipa::path(get, path = "/taskmanagers", tag = "cluster", responses((status = OK, body = TaskManagers)))]
async fn list_taskmanagers(caller: Caller) -> Answer<TaskManagers> {
    let (managers, jobs) = (caller.task_managers().await?, caller.jobs());
    Ok(Json(TaskManagers { taskmanagers: managers.iter().map(|manager| describe(manager, &jobs)).collect() }))
}

/// One TaskManager
#[utoipa::path(get, path = "/taskmanagers/{taskmanager}", tag = "cluster", responses((status = OK, body = TaskManager)))]
async fn taskmanager_details(caller: Caller, Path(id): Path<String>) -> Answer<TaskManager> {
    let found = caller.task_managers().await?.into_iter().rfind(|manager| manager.member.name == id);
    let manager = found.ok_or_else(|| Refusal::not_found(format!("there is no TaskManager {id:?}")))?;
    Ok(Json(describe(&manager, &caller.jobs())))
}
