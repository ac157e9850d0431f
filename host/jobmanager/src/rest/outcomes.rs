//! A job's failures, and how it ended.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, Query};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use tidemill_protocol::Outcome;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{Answer, Caller, Empty, Routes};
use crate::machine::Failure;
use crate::{JobHandle, JobReport, JobStatus};

/// Stands where Flink names a Java class.
const CLASS: &str = "tidemill.Failure";
/// A `SerializedThrowable` in Java's serialization, up to its message. Flink's client cannot do without one.
const THROWABLE: &[u8] = b"\xac\xed\x00\x05\
    sr\x00\x29org.apache.flink.util.SerializedThrowable\x65\x16\x9d\xf5\x1f\xa7\x13\xf3\x02\x00\x00\
    xr\x00\x13java.lang.Exception\xd0\xfd\x1f\x3e\x1a\x3b\x1c\xc4\x02\x00\x00\
    xr\x00\x13java.lang.Throwable\xd5\xc6\x35\x27\x39\x77\xb8\xcb\x03\x00\x01\
    L\x00\x0ddetailMessaget\x00\x12Ljava/lang/String;xpt";

pub fn routes() -> Routes {
    Routes::default().routes(routes!(job_exceptions)).routes(routes!(job_result))
}

#[derive(Serialize, ToSchema)]
pub struct Completion {
    /// `IN_PROGRESS` or `COMPLETED`, which it is after a failure too.
    id: &'static str,
}

#[derive(Clone, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct FailureCause {
    class: &'static str,
    /// The cause, in plain words.
    pub stack_trace: String,
    /// The same for Flink's client: a Java object, in base64.
    serialized_throwable: String,
}

impl Completion {
    pub fn new(has_ended: bool) -> Self {
        Self { id: if has_ended { "COMPLETED" } else { "IN_PROGRESS" } }
    }
}

impl FailureCause {
    pub fn new(cause: String) -> Self {
        // Java's modified UTF-8 takes up to three bytes for each UTF-16 unit, and its length must fit in two.
        let mut text = Vec::new();
        for unit in cause.encode_utf16().take(usize::from(u16::MAX) / 3) {
            let six_bits = |shift: u16| 0x80 | ((unit >> shift) & 0x3f) as u8;
            match unit {
                1..0x80 => text.push(unit as u8),
                0 | 0x80..0x800 => text.extend([0xc0 | (unit >> 6) as u8, six_bits(0)]),
                _ => text.extend([0xe0 | (unit >> 12) as u8, six_bits(6), six_bits(0)]),
            }
        }
        let object = [THROWABLE, &(text.len() as u16).to_be_bytes(), &text, b"x"].concat();
        Self { class: CLASS, stack_trace: cause, serialized_throwable: BASE64_STANDARD.encode(object) }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Most {
    /// The most entries to give.
    #[serde(rename = "maxExceptions")]
    most: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct Exceptions {
    #[serde(rename = "exceptionHistory")]
    history: ExceptionHistory,
}

#[derive(Serialize, ToSchema)]
struct ExceptionHistory {
    /// Latest first.
    entries: Vec<Exception>,
    truncated: bool,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Exception {
    exception_name: &'static str,
    /// The cause, in plain words.
    stacktrace: String,
    timestamp: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_manager_id: Option<String>,
    failure_labels: BTreeMap<String, String>,
    concurrent_exceptions: Vec<Empty>,
}

impl Exceptions {
    pub fn of(jobs: &[JobHandle], Most { most }: Most) -> Self {
        let mut entries = Vec::new();
        for report in jobs.iter().map(JobHandle::report) {
            entries.extend(report.failures.iter().rev().map(|failure| exception(&report, failure)));
        }
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.timestamp));
        let truncated = most.is_some_and(|most| most < entries.len());
        entries.truncate(most.unwrap_or(usize::MAX));
        Self { history: ExceptionHistory { entries, truncated } }
    }
}

fn exception(report: &JobReport, failure: &Failure) -> Exception {
    let task_name = failure.subtask.and_then(|subtask| {
        let vertex = report.spec.graph.vertices.get(subtask.vertex)?;
        Some(format!("{} ({}/{})", vertex.name, subtask.index + 1, vertex.parallelism))
    });
    Exception {
        exception_name: CLASS,
        stacktrace: failure.cause.clone(),
        timestamp: failure.at,
        task_name,
        task_manager_id: failure.manager.clone(),
        failure_labels: BTreeMap::new(),
        concurrent_exceptions: Vec::new(),
    }
}

/// A job's first failure, and its latest ones
#[utoipa::path(get, path = "/jobs/{job}/exceptions", tag = "jobs", params(Most), responses((status = OK, body = Exceptions)))]
async fn job_exceptions(caller: Caller, Path(job): Path<String>, Query(most): Query<Most>) -> Answer<Exceptions> {
    Ok(Json(Exceptions::of(&[caller.job(&job)?], most)))
}

#[derive(Serialize, ToSchema)]
struct ExecutionStatus {
    status: Completion,
    #[serde(rename = "job-execution-result", skip_serializing_if = "Option::is_none")]
    result: Option<ExecutionResult>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
struct ExecutionResult {
    id: String,
    name: String,
    application_id: String,
    /// `SUCCEEDED`, `FAILED` or `CANCELED`.
    application_status: &'static str,
    accumulator_results: Empty,
    start_time: i64,
    end_time: i64,
    net_runtime: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure_cause: Option<FailureCause>,
}

/// How a job ended
#[utoipa::path(get, path = "/jobs/{job}/execution-result", tag = "jobs", responses((status = OK, body = ExecutionStatus)))]
async fn job_result(caller: Caller, Path(job): Path<String>) -> Answer<ExecutionStatus> {
    let job = caller.job(&job)?;
    let report = job.report();
    let (application_status, failure_cause) = match &report.status {
        JobStatus::Ended(Outcome::Finished) => ("SUCCEEDED", None),
        JobStatus::Ended(Outcome::Cancelled) => ("CANCELED", None),
        JobStatus::Ended(Outcome::Failed(cause)) => ("FAILED", Some(FailureCause::new(cause.clone()))),
        _ => return Ok(Json(ExecutionStatus { status: Completion::new(false), result: None })),
    };
    let result = ExecutionResult {
        id: job.id().to_string(),
        name: report.spec.name.clone(),
        application_id: job.application().0.to_string(),
        application_status,
        accumulator_results: Empty {},
        start_time: job.submitted(),
        end_time: report.changed(),
        net_runtime: (report.changed() - job.submitted()).max(0),
        failure_cause,
    };
    Ok(Json(ExecutionStatus { status: Completion::new(true), result: Some(result) }))
}
