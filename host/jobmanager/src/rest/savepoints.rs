//! Takes savepoints, and stops jobs with one.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::routing::{get, post};
use serde::Deserialize;
use serde_json::json;

use super::{Answer, Api, Refusal, operations, parse};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Savepoint {
    target_directory: Option<String>,
    cancel_job: Option<bool>,
    #[serde(rename = "triggerId")]
    trigger_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stop {
    target_directory: Option<String>,
    drain: Option<bool>,
    trigger_id: Option<String>,
}

enum Then {
    GoOn,
    Stop { drain: bool },
}

pub fn routes() -> Router<Arc<Api>> {
    Router::new()
        .route("/jobs/{job}/savepoints", post(savepoint))
        .route("/jobs/{job}/savepoints/{request}", get(operations::status))
        .route("/jobs/{job}/stop", post(stop))
}

async fn savepoint(State(api): State<Arc<Api>>, Path(job): Path<String>, body: Bytes) -> Answer {
    let Savepoint { target_directory, cancel_job, trigger_id } = parse(&body)?;
    let then = if cancel_job == Some(true) { Then::Stop { drain: false } } else { Then::GoOn };
    start(&api, &job, target_directory, trigger_id, then)
}

async fn stop(State(api): State<Arc<Api>>, Path(job): Path<String>, body: Bytes) -> Answer {
    let Stop { target_directory, drain, trigger_id } = parse(&body)?;
    start(&api, &job, target_directory, trigger_id, Then::Stop { drain: drain == Some(true) })
}

fn start(api: &Api, job: &str, dir: Option<String>, id: Option<String>, then: Then) -> Answer {
    let job = api.job(job)?;
    let Some(dir) = dir.or_else(|| job.config().savepoint_dir) else {
        return Err(Refusal::bad_request(
            "name a folder for the savepoint, since the job has no execution.checkpointing.savepoint-dir",
        ));
    };
    api.operations.start(job.id(), id, async move {
        let (_, location) = match then {
            Then::GoOn => job.savepoint(dir).await?,
            Then::Stop { drain } => job.stop(dir, drain).await?,
        };
        Ok(json!({"location": location}))
    })
}
