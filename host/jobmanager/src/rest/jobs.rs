//! Lists jobs, and cancels them.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, RawQuery, State};
use axum::http::StatusCode;
use axum::routing::{get, patch};
use serde_json::{Value, json};
use tidemill_protocol::Outcome;

use super::{Answer, Api, Refusal, accepted, ok};
use crate::machine::{Phase, TaskReport};
use crate::{JobHandle, JobStatus};

pub fn routes() -> Router<Arc<Api>> {
    Router::new().route("/jobs/overview", get(overview)).route("/jobs/{job}", patch(cancel))
}

async fn overview(State(api): State<Arc<Api>>) -> Answer {
    ok(json!({"jobs": api.manager.jobs().iter().map(describe).collect::<Vec<_>>()}))
}

fn describe(job: &JobHandle) -> Value {
    let (report, start) = (job.report(), job.submitted());
    let reported = if report.has_ended() { report.changed() } else { crate::now_millis() };
    let count = |holds: &dyn Fn(&TaskReport) -> bool| report.tasks.iter().filter(|task| holds(task)).count();
    let (total, cancelling) = (report.tasks.len(), count(&|it| it.is_cancelling && it.phase != Phase::Ended));
    let deploying = count(&|it| it.phase == Phase::Deploying && !it.is_cancelling);
    let running = count(&|it| matches!(it.phase, Phase::Running | Phase::Drained) && !it.is_cancelling);
    let finished = count(&|it| it.outcome == Some(Outcome::Finished));
    let cancelled = count(&|it| it.outcome == Some(Outcome::Cancelled));
    let failed = count(&|it| it.phase == Phase::Ended) - finished - cancelled;
    json!({
        "jid": job.id().to_string(),
        "name": report.spec.name,
        "jobType": "STREAMING",
        "state": report.status.name(),
        "start-time": start,
        "end-time": if matches!(report.status, JobStatus::Ended(_)) { reported } else { -1 },
        "duration": reported - start,
        "last-modification": reported,
        "tasks": {
            "total": total,
            "created": total - deploying - running - cancelling - finished - cancelled - failed,
            "scheduled": 0,
            "deploying": 0,
            "initializing": deploying,
            "running": running,
            "finished": finished,
            "canceling": cancelling,
            "canceled": cancelled,
            "failed": failed,
            "reconciling": 0,
        },
    })
}

async fn cancel(State(api): State<Arc<Api>>, Path(job): Path<String>, RawQuery(query): RawQuery) -> Answer {
    let job = api.job(&job)?;
    if query.is_some_and(|query| !query.eq_ignore_ascii_case("mode=cancel")) {
        return Err(Refusal::bad_request("the only mode is cancel. To stop with a savepoint, POST to /jobs/ID/stop"));
    }
    let status = job.report().status;
    if let JobStatus::Finishing | JobStatus::Ended(Outcome::Finished | Outcome::Failed(_)) = status {
        return Err(Refusal(
            StatusCode::CONFLICT,
            "it is too late to cancel the job, which has reached its end".into(),
        ));
    }
    job.cancel().await.map_err(|error| Refusal(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    accepted(json!({}))
}
