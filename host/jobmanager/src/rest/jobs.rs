//! Lists and describes jobs, and ends them.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, Query};
use serde::{Deserialize, Serialize};
use tidemill_config::{RestartStrategy, Settings};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::plans::FlinkPlan;
use super::tasks::{self, IoMetrics, Span};
use super::{Accepted, Answer, Caller, Empty, Refusal, Routes, accepted};
use crate::{JobHandle, JobReport, Mode, now_millis};

const STATES: &str = "INITIALIZING CREATED RUNNING RESTARTING FAILING FAILED CANCELLING CANCELED FINISHED SUSPENDED \
                      RECONCILING";
const JOB_TYPE: &str = "STREAMING";
/// The one of Flink's schedulers that can rescale a job.
const SCHEDULER: &str = "Adaptive";

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_jobs, submit_java_plan))
        .routes(routes!(jobs_overview))
        .routes(routes!(job_details, cancel_job))
        .routes(routes!(suspend_job))
        .routes(routes!(job_status))
        .routes(routes!(job_plan))
        .routes(routes!(job_config))
        .routes(routes!(job_accumulators))
}

#[derive(Serialize, ToSchema)]
struct JobIds {
    jobs: Vec<JobIdAndStatus>,
}

#[derive(Serialize, ToSchema)]
struct JobIdAndStatus {
    id: String,
    status: &'static str,
}

/// The ids and states of all jobs
#[utoipa::path(get, path = "/jobs", tag = "jobs", responses((status = OK, body = JobIds)))]
async fn list_jobs(caller: Caller) -> Json<JobIds> {
    let describe = |job: &JobHandle| JobIdAndStatus { id: job.id().to_string(), status: job.report().status.name() };
    Json(JobIds { jobs: caller.jobs().iter().map(describe).collect() })
}

/// Always refused: this is how `flink run` submits a Java plan
#[utoipa::path(post, path = "/jobs", tag = "jobs")]
async fn submit_java_plan(_: Caller, body: axum::body::Body) -> Refusal {
    super::jars::discard(body);
    Refusal::bad_request(
        "a Java plan cannot run here, since Tidemill's jobs are WebAssembly components. Use `tidemill run -m \
         HOST:PORT JOB`, or POST a .wasm to /jars/upload",
    )
}

#[derive(Serialize, ToSchema)]
struct JobsOverview {
    jobs: Vec<JobOverview>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct JobOverview {
    jid: String,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    tenant: Option<String>,
    #[serde(rename = "jobType")]
    job_type: &'static str,
    #[serde(rename = "schedulerType")]
    scheduler_type: &'static str,
    state: &'static str,
    /// Why it has no slots, while it waits for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting: Option<String>,
    #[serde(flatten)]
    span: Span,
    last_modification: i64,
    /// By their states in lower case, and `total`.
    tasks: BTreeMap<String, usize>,
    pending_operators: u32,
}

impl JobOverview {
    pub fn of(job: &JobHandle) -> Self {
        let report = job.report();
        let counts = tasks::count(report.tasks.iter().map(|task| tasks::state(&report, task)));
        let counts = counts.into_iter().map(|(state, count)| (state.to_lowercase(), count));
        Self {
            jid: job.id().to_string(),
            name: report.spec.name.clone(),
            tenant: job.tenant(),
            job_type: JOB_TYPE,
            scheduler_type: SCHEDULER,
            state: report.status.name(),
            waiting: report.waiting(),
            span: Span::of_job(job, &report),
            last_modification: report.changed(),
            tasks: counts.chain([("total".into(), report.tasks.len())]).collect(),
            pending_operators: 0,
        }
    }
}

/// All jobs, in the order of submission
#[utoipa::path(get, path = "/jobs/overview", tag = "jobs", responses((status = OK, body = JobsOverview)))]
async fn jobs_overview(caller: Caller) -> Json<JobsOverview> {
    Json(JobsOverview { jobs: caller.jobs().iter().map(JobOverview::of).collect() })
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
struct JobDetails {
    jid: String,
    application_id: String,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    tenant: Option<String>,
    #[serde(rename = "isStoppable")]
    is_stoppable: bool,
    job_type: &'static str,
    #[serde(rename = "schedulerType")]
    scheduler_type: &'static str,
    state: &'static str,
    /// Why it has no slots, while it waits for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting: Option<String>,
    #[serde(flatten)]
    span: Span,
    #[serde(rename = "maxParallelism")]
    max_parallelism: u32,
    now: i64,
    /// When it last entered each state, or 0.
    timestamps: BTreeMap<String, i64>,
    vertices: Vec<VertexOverview>,
    /// Of its vertices.
    status_counts: BTreeMap<String, usize>,
    plan: FlinkPlan,
    pending_operators: u32,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct VertexOverview {
    id: String,
    slot_sharing_group_id: String,
    name: String,
    max_parallelism: u32,
    parallelism: u32,
    status: &'static str,
    #[serde(flatten)]
    span: Span,
    tasks: BTreeMap<String, usize>,
    metrics: IoMetrics,
}

fn vertex_overview(report: &JobReport, index: usize) -> VertexOverview {
    let (graph, subtasks) = (&report.spec.graph, tasks::of_vertex(&report.tasks, index));
    let vertex = &graph.vertices[index];
    VertexOverview {
        id: tasks::vertex_id(graph, index),
        slot_sharing_group_id: tasks::hashed(&vertex.slot_sharing_group),
        name: vertex.name.clone(),
        max_parallelism: graph.max_parallelism,
        parallelism: vertex.parallelism,
        status: tasks::joint_state(report, subtasks),
        span: Span::of_tasks(subtasks),
        tasks: tasks::count(subtasks.iter().map(|task| tasks::state(report, task))),
        metrics: IoMetrics::of(subtasks),
    }
}

/// A job, with its vertices and its plan
#[utoipa::path(get, path = "/jobs/{job}", tag = "jobs", responses((status = OK, body = JobDetails)))]
async fn job_details(caller: Caller, Path(job): Path<String>) -> Answer<JobDetails> {
    let job = caller.job(&job)?;
    let report = job.report();
    let vertices: Vec<_> = (0..report.spec.graph.vertices.len()).map(|it| vertex_overview(&report, it)).collect();
    let entered = |state: &str| match state {
        "INITIALIZING" => job.submitted(),
        _ => report.entered.get(state).copied().unwrap_or(0),
    };
    Ok(Json(JobDetails {
        jid: job.id().to_string(),
        application_id: job.application().0.to_string(),
        name: report.spec.name.clone(),
        tenant: job.tenant(),
        is_stoppable: false,
        job_type: JOB_TYPE,
        scheduler_type: SCHEDULER,
        state: report.status.name(),
        waiting: report.waiting(),
        span: Span::of_job(&job, &report),
        max_parallelism: report.spec.graph.max_parallelism,
        now: now_millis(),
        timestamps: STATES.split(' ').map(|state| (state.into(), entered(state))).collect(),
        status_counts: tasks::count(vertices.iter().map(|vertex| vertex.status)),
        vertices,
        plan: FlinkPlan::new(job.id(), &report.spec),
        pending_operators: 0,
    }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Termination {
    /// Only `cancel`.
    mode: Option<String>,
}

/// Cancel a job, without waiting for its end
#[utoipa::path(patch, path = "/jobs/{job}", tag = "jobs", params(Termination), responses((status = ACCEPTED, body = Empty)))]
async fn cancel_job(caller: Caller, Path(job): Path<String>, Query(how): Query<Termination>) -> Accepted<Empty> {
    let job = caller.job(&job)?;
    if how.mode.is_some_and(|mode| !mode.eq_ignore_ascii_case("cancel")) {
        return Err(Refusal::bad_request("the only mode is cancel. To stop with a savepoint, POST to /jobs/ID/stop"));
    }
    job.check_cancel()?;
    cancel(vec![job]).await
}

pub async fn cancel(jobs: Vec<JobHandle>) -> Accepted<Empty> {
    // Spawned, so that a client that hangs up leaves no job recorded as cancelled, and running.
    let cancels: Vec<_> = jobs.into_iter().map(|job| tokio::spawn(async move { job.cancel().await })).collect();
    for cancel in cancels {
        cancel.await.map_err(|error| crate::Error::Internal(error.to_string()))??;
    }
    accepted(Empty {})
}

/// End a job with a checkpoint, without waiting for its end
#[utoipa::path(post, path = "/jobs/{job}/suspend", tag = "jobs", responses((status = ACCEPTED, body = Empty)))]
async fn suspend_job(caller: Caller, Path(job): Path<String>) -> Accepted<Empty> {
    let job = caller.job(&job)?;
    job.check_suspend()?;
    job.suspend();
    accepted(Empty {})
}

#[derive(Serialize, ToSchema)]
struct Status {
    status: &'static str,
}

/// A job's state
#[utoipa::path(get, path = "/jobs/{job}/status", tag = "jobs", responses((status = OK, body = Status)))]
async fn job_status(caller: Caller, Path(job): Path<String>) -> Answer<Status> {
    Ok(Json(Status { status: caller.job(&job)?.report().status.name() }))
}

#[derive(Serialize, ToSchema)]
struct PlanOfJob {
    plan: FlinkPlan,
}

/// A job's vertices and edges
#[utoipa::path(get, path = "/jobs/{job}/plan", tag = "jobs", responses((status = OK, body = PlanOfJob)))]
async fn job_plan(caller: Caller, Path(job): Path<String>) -> Answer<PlanOfJob> {
    let report = caller.job(&job)?.report();
    Ok(Json(PlanOfJob { plan: FlinkPlan::new(report.job, &report.spec) }))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
struct JobConfig {
    jid: String,
    name: String,
    execution_config: ExecutionConfig,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
struct ExecutionConfig {
    restart_strategy: &'static str,
    /// The highest of any vertex.
    job_parallelism: u32,
    object_reuse_mode: bool,
    /// The keys that were set for the job, by its submitter or as the cluster's defaults.
    #[schema(value_type = BTreeMap<String, String>)]
    user_config: Settings,
}

/// A job's configuration
#[utoipa::path(get, path = "/jobs/{job}/config", tag = "jobs", responses((status = OK, body = JobConfig)))]
async fn job_config(caller: Caller, Path(job): Path<String>) -> Answer<JobConfig> {
    let job = caller.job(&job)?;
    let spec = job.report().spec;
    let execution_config = ExecutionConfig {
        restart_strategy: match job.config().restarts(caller.api.manager.mode() == Mode::Embedded) {
            RestartStrategy::None => "none",
            RestartStrategy::FixedDelay { .. } => "fixed-delay",
            RestartStrategy::ExponentialDelay(_) => "exponential-delay",
        },
        job_parallelism: spec.graph.vertices.iter().map(|vertex| vertex.parallelism).max().unwrap_or(0),
        object_reuse_mode: false,
        user_config: job.settings(),
    };
    Ok(Json(JobConfig { jid: job.id().to_string(), name: spec.name.clone(), execution_config }))
}

#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
struct Accumulators {
    job_accumulators: Vec<Empty>,
    user_task_accumulators: Vec<Empty>,
    serialized_user_task_accumulators: BTreeMap<String, String>,
}

/// Always empty: jobs have no accumulators
#[utoipa::path(get, path = "/jobs/{job}/accumulators", tag = "jobs", responses((status = OK, body = Accumulators)))]
async fn job_accumulators(caller: Caller, Path(job): Path<String>) -> Answer<Accumulators> {
    caller.job(&job).map(|_| Json(Accumulators::default()))
}
