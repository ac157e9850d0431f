//! Describes a job's checkpoints, and takes one on demand.

mod shapes;

use axum::Json;
use axum::extract::{Path, Query};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::following::Wait;
use super::operations::{self, OperationResult, OperationStatus, Subject, Triggered};
use super::{Accepted, Answer, Body, Caller, Refusal, Routes, accepted, tasks};
use crate::JobReport;
use crate::machine::CheckpointRecord;
use shapes::{Checkpoint, CheckpointConfig, CheckpointOfSubtasks, Checkpoints};

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(checkpoints, trigger_checkpoint))
        .routes(routes!(checkpoint_status))
        .routes(routes!(checkpoint_config))
        .routes(routes!(checkpoint_details))
        .routes(routes!(checkpoint_subtasks))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct CheckpointRequest {
    trigger_id: Option<String>,
}

/// Start a checkpoint
#[utoipa::path(
    post, path = "/jobs/{job}/checkpoints", tag = "snapshots", request_body = CheckpointRequest,
    responses((status = ACCEPTED, body = Triggered)),
)]
async fn trigger_checkpoint(
    caller: Caller,
    Path(job): Path<String>,
    Body(body): Body<CheckpointRequest>,
) -> Accepted<Triggered> {
    let job = caller.job(&job)?;
    let operation =
        caller.api.operations.start(caller.tenant(), Subject::Checkpoint(job.id()), body.trigger_id, async move {
            Ok(OperationResult { checkpoint: Some(job.checkpoint().await?.0), ..<_>::default() })
        });
    accepted(operation?.triggered())
}

/// What has come of a checkpoint that was asked for
#[utoipa::path(
    get, path = "/jobs/{job}/checkpoints/{request}", tag = "snapshots", params(Wait),
    responses((status = OK, body = OperationStatus)),
)]
async fn checkpoint_status(
    caller: Caller,
    Path((job, request)): Path<(String, String)>,
    Query(wait): Query<Wait>,
) -> Answer<OperationStatus> {
    operations::status(&caller, Subject::Checkpoint(caller.job(&job)?.id()), &request, wait.patience()).await
}

/// Counts, and the last 100 checkpoints and savepoints with a summary of them
#[utoipa::path(get, path = "/jobs/{job}/checkpoints", tag = "snapshots", responses((status = OK, body = Checkpoints)))]
async fn checkpoints(caller: Caller, Path(job): Path<String>) -> Answer<Checkpoints> {
    let job = caller.job(&job)?;
    Ok(Json(Checkpoints::new(&job.report(), job.config().retained)))
}

/// How a job takes checkpoints
#[utoipa::path(
    get, path = "/jobs/{job}/checkpoints/config", tag = "snapshots", responses((status = OK, body = CheckpointConfig)),
)]
async fn checkpoint_config(caller: Caller, Path(job): Path<String>) -> Answer<CheckpointConfig> {
    let config = caller.job(&job)?.config();
    // Flink's Kubernetes operator looks for the first words.
    let disabled = "Checkpointing has not been enabled, since the job has no execution.checkpointing.dir";
    config.checkpoint_dir.as_ref().ok_or_else(|| Refusal::not_found(disabled))?;
    Ok(Json(CheckpointConfig::new(&config)))
}

/// One checkpoint. The last 10 have the part of each vertex
#[utoipa::path(
    get, path = "/jobs/{job}/checkpoints/details/{checkpoint}", tag = "snapshots",
    responses((status = OK, body = Checkpoint)),
)]
async fn checkpoint_details(caller: Caller, Path((job, number)): Path<(String, u64)>) -> Answer<Checkpoint> {
    let job = caller.job(&job)?;
    let report = job.report();
    let record = find(&report, number)?;
    Ok(Json(Checkpoint::new(&report, job.config().retained, record).with_vertices(&report, record)))
}

/// The part of each of a vertex's subtasks in one of the last 10 checkpoints
#[utoipa::path(
    get, path = "/jobs/{job}/checkpoints/details/{checkpoint}/subtasks/{vertex}", tag = "snapshots",
    responses((status = OK, body = CheckpointOfSubtasks)),
)]
async fn checkpoint_subtasks(
    caller: Caller,
    Path((job, number, vertex)): Path<(String, u64, String)>,
) -> Answer<CheckpointOfSubtasks> {
    let report = caller.job(&job)?.report();
    let found = CheckpointOfSubtasks::new(find(&report, number)?, tasks::find_vertex(&report, &vertex)?);
    let missing = || Refusal::not_found("subtasks are known only for the last 10 checkpoints, once all have answered");
    found.map(Json).ok_or_else(missing)
}

fn find(report: &JobReport, number: u64) -> Result<&CheckpointRecord, Refusal> {
    let found = report.checkpoints.recent.iter().find(|record| record.number == number);
    found.ok_or_else(|| Refusal::not_found(format!("checkpoint {number} is not among the job's last 100")))
}
