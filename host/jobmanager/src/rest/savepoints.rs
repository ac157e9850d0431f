//! Takes savepoints, stops jobs with one, and deletes them.

use axum::Json;
use axum::extract::{Path, Query};
use serde::Deserialize;
use tidemill_snapshot::{METADATA, Snapshot, SnapshotKind};
use tidemill_storage::Storage;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::following::Wait;
use super::operations::{self, OperationResult, OperationStatus, Subject, Triggered};
use super::{Accepted, Answer, Body, Caller, Routes, accepted};
use crate::{Error, access, blocking};

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(trigger_savepoint))
        .routes(routes!(stop_job))
        .routes(routes!(savepoint_status))
        .routes(routes!(trigger_disposal))
        .routes(routes!(disposal_status))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
struct Savepoint {
    /// By default the job's `execution.checkpointing.savepoint-dir`.
    target_directory: Option<String>,
    /// Whether to stop the job with it.
    cancel_job: Option<bool>,
    #[serde(rename = "triggerId")]
    trigger_id: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Stop {
    /// By default the job's `execution.checkpointing.savepoint-dir`.
    target_directory: Option<String>,
    /// Whether first to fire all windows and event-time timers.
    drain: Option<bool>,
    trigger_id: Option<String>,
}

enum Then {
    GoOn,
    Stop { drain: bool },
}

/// Start a savepoint
#[utoipa::path(
    post, path = "/jobs/{job}/savepoints", tag = "snapshots", request_body = Savepoint,
    responses((status = ACCEPTED, body = Triggered)),
)]
async fn trigger_savepoint(
    caller: Caller,
    Path(job): Path<String>,
    Body(body): Body<Savepoint>,
) -> Accepted<Triggered> {
    let then = if body.cancel_job == Some(true) { Then::Stop { drain: false } } else { Then::GoOn };
    start(&caller, &job, body.target_directory, body.trigger_id, then).await
}

/// Start to end a job with a savepoint
#[utoipa::path(
    post, path = "/jobs/{job}/stop", tag = "snapshots", request_body = Stop,
    responses((status = ACCEPTED, body = Triggered)),
)]
async fn stop_job(caller: Caller, Path(job): Path<String>, Body(body): Body<Stop>) -> Accepted<Triggered> {
    start(&caller, &job, body.target_directory, body.trigger_id, Then::Stop { drain: body.drain == Some(true) }).await
}

async fn start(caller: &Caller, job: &str, dir: Option<String>, id: Option<String>, then: Then) -> Accepted<Triggered> {
    let job = caller.job(job)?;
    let dir = job.savepoint_dir(dir)?;
    // The savepoint checks this too, but then the refusal would be missing from the audit log.
    let (manager, launch, checked) = (caller.api.manager.clone(), job.launch(), dir.clone());
    blocking(move || access::check_savepoint_dir(&manager, &launch.record, &checked)).await?;
    let operation = caller.api.operations.start(caller.tenant(), Subject::Savepoint(job.id()), id, async move {
        let (_, location) = match then {
            Then::GoOn => job.savepoint(dir).await?,
            Then::Stop { drain } => job.stop(dir, drain).await?,
        };
        Ok(OperationResult { location: Some(location), ..<_>::default() })
    });
    accepted(operation?.triggered())
}

/// What has come of a savepoint or a stop
#[utoipa::path(
    get, path = "/jobs/{job}/savepoints/{request}", tag = "snapshots", params(Wait),
    responses((status = OK, body = OperationStatus)),
)]
async fn savepoint_status(
    caller: Caller,
    Path((job, request)): Path<(String, String)>,
    Query(wait): Query<Wait>,
) -> Answer<OperationStatus> {
    operations::status(&caller, Subject::Savepoint(caller.job(&job)?.id()), &request, wait.patience()).await
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
struct Disposal {
    savepoint_path: String,
}

/// Start to delete a savepoint, or the checkpoint folder of a job that has ended
#[utoipa::path(
    post, path = "/savepoint-disposal", tag = "snapshots", request_body = Disposal,
    responses((status = OK, body = Triggered)),
)]
async fn trigger_disposal(caller: Caller, Body(body): Body<Disposal>) -> Answer<Triggered> {
    let (storage, asker) = (caller.storage()?, caller.clone());
    storage.grants().check_location(&body.savepoint_path).map_err(Error::from)?;
    let operation =
        caller.api.operations.start(caller.tenant(), Subject::Disposal(caller.tenant()), None, async move {
            let disposed = asker.blocking(move |manager| {
                match manager.dispose_checkpoints(storage.folder(&body.savepoint_path)?)? {
                    true => Ok(()),
                    false => dispose_savepoint(&storage, &body.savepoint_path),
                }
            });
            let disposed = disposed.await;
            disposed.map(|()| OperationResult::default()).map_err(|refusal| refusal.1)
        });
    Ok(Json(operation?.triggered()))
}

/// What has come of deleting a savepoint
#[utoipa::path(
    get, path = "/savepoint-disposal/{request}", tag = "snapshots", params(Wait),
    responses((status = OK, body = OperationStatus)),
)]
async fn disposal_status(
    caller: Caller,
    Path(request): Path<String>,
    Query(wait): Query<Wait>,
) -> Answer<OperationStatus> {
    operations::status(&caller, Subject::Disposal(caller.tenant()), &request, wait.patience()).await
}

/// Blocks.
pub fn dispose_savepoint(storage: &Storage, location: &str) -> Result<(), Error> {
    let folder = storage.folder(location)?;
    let folder = if folder.name() == METADATA { folder.parent() } else { folder };
    let location = folder.location();
    let Some(snapshot) = Snapshot::at(&folder)? else {
        return Err(Error::Invalid(format!("there is no savepoint at {location}")));
    };
    if snapshot.metadata.kind != SnapshotKind::Savepoint {
        return Err(Error::Invalid(format!(
            "{location} is a checkpoint, which shares its files with others. To be rid of them all, delete {}",
            folder.parent().location()
        )));
    }
    Ok(snapshot.dispose()?)
}
