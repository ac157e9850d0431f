//! Lists jobs, and cancels them.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, RawQuery, State};
use axum::http::StatusCode;
use axum::routing::{get, patch};
use serde_json::{Value, json};
use tidemill_protocol::Outcome;

use super::{Answer, Api, Refusal, accepted, ok};
use crate::handle::epoch_millis;
use crate::machine::TaskCounts;
use crate::{JobHandle, JobStatus};

pub fn routes() -> Router<Arc<Api>> {
    Router::new().route("/jobs/overview", get(overview)).route("/jobs/{job}", patch(cancel))
}

async fn overview(State(api): State<Arc<Api>>) -> Answer {
    ok(json!({"jobs": api.jobs.iter().map(describe).collect::<Vec<_>>()}))
}

fn describe(job: &JobHandle) -> Value {
    let report = job.reports.borrow();
    let (start, reported) = (epoch_millis(job.submitted), epoch_millis(job.submitted + report.elapsed));
    let TaskCounts { deploying, running, finished, cancelled, failed } = report.tasks;
    let total = job.spec.graph.subtasks();
    let is_cancelling = matches!(report.status, JobStatus::Stopping(_) | JobStatus::Restarting);
    let (deploying, running, cancelling) =
        if is_cancelling { (0, 0, deploying + running) } else { (deploying, running, 0) };
    json!({
        "jid": job.id.to_string(),
        "name": job.spec.name,
        "jobType": "STREAMING",
        "state": state(&report.status),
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

fn state(status: &JobStatus) -> &'static str {
    match status {
        JobStatus::WaitingForSlots => "CREATED",
        JobStatus::Running | JobStatus::Finishing => "RUNNING",
        JobStatus::Restarting => "RESTARTING",
        JobStatus::Stopping(Outcome::Failed(_)) => "FAILING",
        JobStatus::Stopping(_) => "CANCELLING",
        JobStatus::Ended(Outcome::Finished) => "FINISHED",
        JobStatus::Ended(Outcome::Failed(_)) => "FAILED",
        JobStatus::Ended(Outcome::Cancelled) => "CANCELED",
    }
}

async fn cancel(State(api): State<Arc<Api>>, Path(job): Path<String>, RawQuery(query): RawQuery) -> Answer {
    let job = api.job(&job)?;
    if query.is_some_and(|query| !query.eq_ignore_ascii_case("mode=cancel")) {
        return Err(Refusal::bad_request("the only mode is cancel. To stop with a savepoint, POST to /jobs/ID/stop"));
    }
    let status = job.reports.borrow().status.clone();
    if let JobStatus::Finishing | JobStatus::Ended(Outcome::Finished | Outcome::Failed(_)) = status {
        return Err(Refusal(
            StatusCode::CONFLICT,
            "it is too late to cancel the job, which has reached its end".into(),
        ));
    }
    job.cancel();
    accepted(json!({}))
}
