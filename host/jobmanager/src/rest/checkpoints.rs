//! Describes a job's checkpoints, and takes one on demand.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::routing::get;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Api, ok, operations, parse};
use crate::JobHandle;
use crate::machine::{CheckpointRecord, Progress};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Trigger {
    trigger_id: Option<String>,
}

pub fn routes() -> Router<Arc<Api>> {
    Router::new()
        .route("/jobs/{job}/checkpoints", get(statistics).post(trigger))
        .route("/jobs/{job}/checkpoints/{request}", get(operations::status))
}

async fn trigger(State(api): State<Arc<Api>>, Path(job): Path<String>, body: Bytes) -> Answer {
    let (job, Trigger { trigger_id }) = (api.job(&job)?, parse(&body)?);
    api.operations.start(job.id(), trigger_id, async move { Ok(json!({"checkpointId": job.checkpoint().await?.0})) })
}

async fn statistics(State(api): State<Arc<Api>>, Path(job): Path<String>) -> Answer {
    let job = &api.job(&job)?;
    let history = job.report().checkpoints.clone();
    let completed = || history.recent.iter().filter(|it| matches!(it.progress, Progress::Completed(_)));
    let in_progress = history.recent.iter().filter(|it| it.progress == Progress::Underway).count() as u64;
    let describe = |record: &CheckpointRecord| describe(job, record);
    let restored = history.restored.as_ref().map(|it| {
        json!({
            "id": it.number,
            "restore_timestamp": it.at,
            "is_savepoint": it.is_savepoint,
            "external_path": it.location,
        })
    });
    ok(json!({
        "counts": {
            "restored": history.restores,
            "total": history.completed + history.failed + in_progress,
            "in_progress": in_progress,
            "completed": history.completed,
            "failed": history.failed,
        },
        "summary": {
            "checkpointed_size": spread(completed().map(|it| it.uploaded_bytes)),
            "state_size": spread(completed().map(|it| it.bytes)),
            "end_to_end_duration": spread(completed().map(|it| it.duration.as_millis() as u64)),
        },
        "latest": {
            "completed": completed().find(|it| !it.is_savepoint).map(describe),
            "savepoint": completed().find(|it| it.is_savepoint).map(describe),
            "failed": history.recent.iter().find(|it| matches!(it.progress, Progress::Failed(_))).map(describe),
            "restored": restored,
        },
        "history": history.recent.iter().map(describe).collect::<Vec<_>>(),
    }))
}

fn describe(job: &JobHandle, record: &CheckpointRecord) -> Value {
    let ended = record.began + record.duration.as_millis() as i64;
    let (status, more) = match &record.progress {
        Progress::Underway => ("IN_PROGRESS", vec![]),
        Progress::Completed(at) => {
            ("COMPLETED", vec![("external_path", json!(at)), ("latest_ack_timestamp", json!(ended))])
        }
        Progress::Failed(cause) => {
            ("FAILED", vec![("failure_message", json!(cause)), ("failure_timestamp", json!(ended))])
        }
    };
    let mut described = json!({
        "className": status.to_lowercase(),
        "id": record.number,
        "status": status,
        "is_savepoint": record.is_savepoint,
        "checkpoint_type": if record.is_savepoint { "SAVEPOINT" } else { "CHECKPOINT" },
        "trigger_timestamp": record.began,
        "end_to_end_duration": record.duration.as_millis() as u64,
        "checkpointed_size": record.uploaded_bytes,
        "state_size": record.bytes,
        "num_subtasks": job.report().spec.graph.subtasks(),
        "num_acknowledged_subtasks": record.answers,
        "max_pause_micros": record.pause.as_micros() as u64,
        "max_alignment_micros": record.alignment.as_micros() as u64,
    });
    more.into_iter().for_each(|(name, value)| described[name] = value);
    described
}

fn spread(values: impl Iterator<Item = u64>) -> Value {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    let at =
        |per_mille: usize| values.get((values.len() * per_mille).div_ceil(1000).saturating_sub(1)).map_or(0, |it| *it);
    let average = values.iter().sum::<u64>() / values.len().max(1) as u64;
    json!({
        "min": at(0), "max": at(1000), "avg": average,
        "p50": at(500), "p90": at(900), "p95": at(950), "p99": at(990), "p999": at(999),
    })
}
