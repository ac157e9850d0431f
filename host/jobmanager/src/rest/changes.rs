//! Rescales and upgrades jobs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::following::Wait;
use super::operations::{self, Operation, OperationResult, OperationStatus, Subject, Triggered};
use super::{Accepted, Answer, Body, Caller, Empty, Refusal, Routes, accepted, tasks};
use crate::{JobHandle, Rescale, Upgrade};

/// How long new resource requirements are watched for a refusal. Flink's clients do not wait for the rescale.
const REFUSAL_TIME: Duration = Duration::from_secs(5);

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(trigger_rescale))
        .routes(routes!(rescale_status))
        .routes(routes!(rescales_overview))
        .routes(routes!(resource_requirements, set_resource_requirements))
        .routes(routes!(trigger_upgrade))
        .routes(routes!(upgrade_status))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct RescaleRequest {
    /// Of the operators for which the job states none.
    parallelism: u32,
    trigger_id: Option<String>,
}

/// Start to give a job another parallelism. It keeps its id and its state
#[utoipa::path(
    post, path = "/jobs/{job}/rescales", tag = "changes", request_body = RescaleRequest,
    responses((status = ACCEPTED, body = Triggered)),
)]
async fn trigger_rescale(
    caller: Caller,
    Path(job): Path<String>,
    Body(body): Body<RescaleRequest>,
) -> Accepted<Triggered> {
    accepted(rescale(&caller, caller.job(&job)?, Rescale::Default(body.parallelism), body.trigger_id)?.triggered())
}

fn rescale(caller: &Caller, job: JobHandle, to: Rescale, id: Option<String>) -> Result<Arc<Operation>, Refusal> {
    caller.api.operations.start(caller.tenant(), Subject::Rescale(job.id()), id, async move {
        job.rescale(to).await.map(|()| OperationResult::default()).map_err(|error| error.to_string())
    })
}

/// What has come of a rescale
#[utoipa::path(
    get, path = "/jobs/{job}/rescales/{request}", tag = "changes", params(Wait),
    responses((status = OK, body = OperationStatus)),
)]
async fn rescale_status(
    caller: Caller,
    Path((job, request)): Path<(String, String)>,
    Query(wait): Query<Wait>,
) -> Answer<OperationStatus> {
    operations::status(&caller, Subject::Rescale(caller.job(&job)?.id()), &request, wait.patience()).await
}

#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Rescales {
    rescales_counts: RescaleCounts,
    latest: LatestRescales,
}

#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct RescaleCounts {
    ignored: u32,
    in_progress: u32,
    completed: u32,
    failed: u32,
}

#[derive(Default, Serialize, ToSchema)]
struct LatestRescales {
    completed: Option<EndedRescale>,
    failed: Option<EndedRescale>,
    ignored: Option<EndedRescale>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct EndedRescale {
    /// Its `request-id`.
    rescale_uuid: String,
    start_timestamp_in_millis: i64,
    end_timestamp_in_millis: i64,
    terminal_state: &'static str,
    trigger_cause: &'static str,
    terminated_reason: &'static str,
}

/// The rescales that this JobManager remembers
#[utoipa::path(get, path = "/jobs/{job}/rescales/overview", tag = "changes", responses((status = OK, body = Rescales)))]
async fn rescales_overview(caller: Caller, Path(job): Path<String>) -> Answer<Rescales> {
    let (mut counts, mut latest) = (RescaleCounts::default(), LatestRescales::default());
    for operation in caller.operations(&Subject::Rescale(caller.job(&job)?.id())) {
        let Some((result, ended)) = operation.result() else {
            counts.in_progress += 1;
            continue;
        };
        let (count, latest, terminal_state, terminated_reason) = match result.failure {
            None => (&mut counts.completed, &mut latest.completed, "COMPLETED", "SUCCEEDED"),
            Some(_) => (&mut counts.failed, &mut latest.failed, "FAILED", "EXCEPTION_OCCURRED"),
        };
        *count += 1;
        *latest = Some(EndedRescale {
            rescale_uuid: operation.id.clone(),
            start_timestamp_in_millis: operation.began,
            end_timestamp_in_millis: ended,
            terminal_state,
            trigger_cause: "UPDATE_REQUIREMENT",
            terminated_reason,
        });
    }
    Ok(Json(Rescales { rescales_counts: counts, latest }))
}

/// By the id of a vertex.
#[derive(Serialize, Deserialize, ToSchema)]
struct Requirements(BTreeMap<String, Requirement>);

#[derive(Serialize, Deserialize, ToSchema)]
struct Requirement {
    parallelism: Bounds,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Bounds {
    /// -1 is 1.
    lower_bound: i64,
    /// -1 is the job's max parallelism.
    upper_bound: i64,
}

/// The parallelism of each vertex, as its upper bound
#[utoipa::path(
    get, path = "/jobs/{job}/resource-requirements", tag = "changes", responses((status = OK, body = Requirements)),
)]
async fn resource_requirements(caller: Caller, Path(job): Path<String>) -> Answer<Requirements> {
    let graph = caller.job(&job)?.report().spec.graph.clone();
    let requirements = graph.vertices.iter().enumerate().map(|(index, vertex)| {
        let parallelism = Bounds { lower_bound: 1, upper_bound: vertex.parallelism.into() };
        (tasks::vertex_id(&graph, index), Requirement { parallelism })
    });
    Ok(Json(Requirements(requirements.collect())))
}

/// Rescale vertices, each as far up between its bounds as there are slots for now
#[utoipa::path(
    put, path = "/jobs/{job}/resource-requirements", tag = "changes", request_body = Requirements,
    responses((status = OK, body = Empty)),
)]
async fn set_resource_requirements(
    caller: Caller,
    Path(job): Path<String>,
    Body(Requirements(requirements)): Body<Requirements>,
) -> Answer<Empty> {
    let job = caller.job(&job)?;
    let (report, available) = (job.report(), job.slots_within_reach(0).await.1 as i64);
    let (most, mut parallelisms) = (i64::from(report.spec.graph.max_parallelism), BTreeMap::new());
    for (id, Requirement { parallelism: Bounds { lower_bound, upper_bound } }) in requirements {
        let vertex = tasks::find_vertex(&report, &id).map_err(|refusal| Refusal::bad_request(refusal.1))?;
        let lower = if lower_bound == -1 { 1 } else { lower_bound };
        let upper = if upper_bound == -1 { most } else { upper_bound };
        if !(1 <= lower && lower <= upper && upper <= most) {
            return Err(Refusal::bad_request(format!(
                "the bounds of vertex {id} must be from 1 to the job's max parallelism of {most}, the lower one first"
            )));
        }
        parallelisms.insert(vertex, available.clamp(lower, upper) as u32);
    }
    let operation = rescale(&caller, job, Rescale::Vertices(parallelisms), None)?;
    match operation.fetch(REFUSAL_TIME).await.and_then(|result| result.failure) {
        Some(failure) => Err(Refusal::conflict(failure.stack_trace)),
        None => Ok(Json(Empty {})),
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct UpgradeRequest {
    /// The uploaded package, which may be deleted once this request has been answered.
    jar_id: String,
    /// By default the running job's.
    program_args_list: Option<Vec<String>>,
    /// On top of the running job's.
    flink_configuration: Option<BTreeMap<String, String>>,
    /// For the savepoint. By default the job's `execution.checkpointing.savepoint-dir`.
    target_directory: Option<String>,
    trigger_id: Option<String>,
}

/// Start to replace a job with one of another package, which takes over its state
#[utoipa::path(
    post, path = "/jobs/{job}/upgrades", tag = "changes", request_body = UpgradeRequest,
    responses((status = ACCEPTED, body = Triggered)),
)]
async fn trigger_upgrade(
    caller: Caller,
    Path(job): Path<String>,
    Body(body): Body<UpgradeRequest>,
) -> Accepted<Triggered> {
    let (job, upload) = (caller.job(&job)?, caller.upload(&body.jar_id)?);
    let upgrade = Upgrade {
        savepoint_dir: Some(job.savepoint_dir(body.target_directory)?),
        code: caller.blocking(move |manager| manager.packages().code(&upload)).await?,
        args: body.program_args_list,
        settings: body.flink_configuration.unwrap_or_default(),
    };
    let operation =
        caller.api.operations.start(caller.tenant(), Subject::Upgrade(job.id()), body.trigger_id, async move {
            let upgraded = job.upgrade(upgrade).await.map_err(|error| error.to_string())?;
            let (location, jobid) = (Some(upgraded.savepoint), Some(upgraded.job.id().to_string()));
            Ok(OperationResult { location, jobid, ..<_>::default() })
        });
    accepted(operation?.triggered())
}

/// What has come of an upgrade
#[utoipa::path(
    get, path = "/jobs/{job}/upgrades/{request}", tag = "changes", params(Wait),
    responses((status = OK, body = OperationStatus)),
)]
async fn upgrade_status(
    caller: Caller,
    Path((job, request)): Path<(String, String)>,
    Query(wait): Query<Wait>,
) -> Answer<OperationStatus> {
    operations::status(&caller, Subject::Upgrade(caller.job(&job)?.id()), &request, wait.patience()).await
}
