//! What a client needs to follow a job: its progress and its log.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query};
use serde::{Deserialize, Serialize};
use tidemill_protocol::{LogStream, Outcome};
use tokio::time::timeout;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::tasks::Span;
use super::{Answer, Caller, Refusal, Routes};
use crate::{JobHandle, JobStatus, can_replay};

const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub fn routes() -> Routes {
    Routes::default().routes(routes!(job_progress)).routes(routes!(job_log))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wait {
    /// How long the answer may wait for the end, in milliseconds, up to 60,000.
    wait: Option<u64>,
}

impl Wait {
    pub fn patience(&self) -> Duration {
        Duration::from_millis(self.wait.unwrap_or(0)).min(LONGEST_WAIT)
    }
}

/// The counts are those of the job's latest tasks, which a restart or a rescale replaces.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct JobProgress {
    jid: String,
    name: String,
    state: &'static str,
    /// Why it has no slots, while it waits for them.
    waiting: Option<String>,
    #[serde(flatten)]
    span: Span,
    /// Whether it is publishing its last output, and can no longer be cancelled.
    finishing: bool,
    /// The cause, if it is `FAILING` or `FAILED`.
    failure: Option<String>,
    /// The snapshot at which it was stopped on request.
    stopped_at: Option<String>,
    /// What to start a job from, for it to go on where this one has ended before the end of its input.
    resume_from: Option<String>,
    records_read: u64,
    records_written: u64,
    late: u64,
    skipped: u64,
    dead_letters: u64,
    far_future: u64,
    /// The least in the job.
    watermark: Option<i64>,
    /// The size of the input, if all of it is known.
    input_bytes: Option<u64>,
    input_bytes_read: u64,
    restarts: u32,
    /// Completed checkpoints and savepoints.
    checkpoints: u64,
    longest_checkpoint_millis: u64,
    longest_pause_micros: u64,
}

impl JobProgress {
    pub fn of(job: &JobHandle) -> Self {
        let report = job.report();
        let (metrics, history) = (report.metrics, &report.checkpoints);
        let outcome = match &report.status {
            JobStatus::Stopping(outcome) | JobStatus::Ended(outcome) => Some(outcome),
            _ => None,
        };
        let has_more = outcome.is_some_and(|it| *it != Outcome::Finished) || report.stopped_at.is_some();
        let snapshot = || history.resumable.then(|| job.checkpoint_folder()).flatten().or(report.stopped_at.clone());
        Self {
            jid: job.id().to_string(),
            name: report.spec.name.clone(),
            state: report.status.name(),
            waiting: report.waiting(),
            span: Span::of_job(job, &report),
            finishing: report.status == JobStatus::Finishing,
            failure: if let Some(Outcome::Failed(cause)) = outcome { Some(cause.clone()) } else { None },
            stopped_at: report.stopped_at.clone(),
            resume_from: (has_more && can_replay(&report.spec.graph)).then(snapshot).flatten(),
            records_read: metrics.records_read,
            records_written: metrics.records_written,
            late: metrics.late,
            skipped: metrics.skipped,
            dead_letters: metrics.dead_letters,
            far_future: metrics.far_future,
            watermark: metrics.watermark,
            input_bytes: metrics.input_bytes,
            input_bytes_read: metrics.input_bytes_read,
            restarts: report.restarts,
            checkpoints: history.completed,
            longest_checkpoint_millis: history.longest_duration.as_millis() as u64,
            longest_pause_micros: history.longest_pause.as_micros() as u64,
        }
    }
}

/// How far a job has come
#[utoipa::path(get, path = "/jobs/{job}/progress", tag = "jobs", params(Wait), responses((status = OK, body = JobProgress)))]
async fn job_progress(caller: Caller, Path(job): Path<String>, Query(wait): Query<Wait>) -> Answer<JobProgress> {
    let job = caller.job(&job)?;
    _ = timeout(wait.patience(), job.ended()).await;
    Ok(Json(JobProgress::of(&job)))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct LogQuery {
    /// The `next` of an earlier page. Without it, the page starts with the oldest entry that is kept.
    from: Option<String>,
    /// How long the answer may wait for an entry, in milliseconds, up to 60,000.
    wait: Option<u64>,
    /// Whether the job should wait for this reader rather than drop what it lacks. It waits 10 s for each request.
    attached: Option<bool>,
}

#[derive(Serialize, ToSchema)]
struct LogPage {
    entries: Vec<LogEntry>,
    /// The `from` of the next page.
    next: String,
    /// Whether entries before these were dropped for lack of room.
    gap: bool,
    /// Whether the job has ended, and this is the last page.
    ended: bool,
}

#[derive(Serialize, ToSchema)]
struct LogEntry {
    /// `stdout`, `stderr`, or `notice` for what Tidemill says about the job.
    #[schema(value_type = String)]
    stream: LogStream,
    /// Whole lines, with their newlines.
    text: String,
}

/// A page of what a job has printed
#[utoipa::path(get, path = "/jobs/{job}/log", tag = "jobs", params(LogQuery), responses((status = OK, body = LogPage)))]
async fn job_log(caller: Caller, Path(job): Path<String>, Query(query): Query<LogQuery>) -> Answer<LogPage> {
    let job = caller.job(&job)?;
    // Entries are numbered anew by each JobManager, and by a job that takes over another's id.
    let series = caller.api.started.max(job.submitted()).to_string();
    let from = query.from.as_deref().map_or(Some(0), |from| {
        let (given, number) = from.split_once('-')?;
        number.parse().ok().map(|number| if given == series { number } else { 0 })
    });
    let from = from.ok_or_else(|| Refusal::bad_request("`from` must be the `next` of an earlier page"))?;
    let (page, ended) = job.follow_log(from, query.attached == Some(true), Wait { wait: query.wait }.patience()).await;
    let entries = page.entries.into_iter().map(|(stream, text)| LogEntry { stream, text }).collect();
    Ok(Json(LogPage { entries, next: format!("{series}-{}", page.next), gap: page.has_gap, ended }))
}
