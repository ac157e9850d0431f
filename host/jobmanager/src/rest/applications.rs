//! Applications: the jobs of one run of `main`.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, Query};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::cluster::{self, Setting};
use super::jobs::{self, JobOverview};
use super::outcomes::{Exceptions, Most};
use super::tasks::Span;
use super::{Accepted, Answer, Caller, Empty, Refusal, Routes};
use crate::{JobHandle, JobReport};

const STATES: [&str; 7] = ["CREATED", "RUNNING", "FAILING", "FAILED", "CANCELING", "CANCELED", "FINISHED"];

pub fn routes() -> Routes {
    Routes::default()
        .routes(routes!(applications_overview))
        .routes(routes!(application_details))
        .routes(routes!(application_exceptions))
        .routes(routes!(application_config))
        .routes(routes!(cancel_application))
}

#[derive(Serialize, ToSchema)]
struct Application {
    id: String,
    /// That of its package.
    name: String,
    /// `RUNNING` while any of its jobs has not ended, and then the worst of their ends.
    status: &'static str,
    #[serde(flatten)]
    span: Span,
}

impl Application {
    /// There is at least one job.
    fn of(jobs: &[JobHandle]) -> Self {
        let ((id, name), reports) = (jobs[0].application(), Vec::from_iter(jobs.iter().map(JobHandle::report)));
        let mut alive = reports.iter().filter(|report| !report.has_ended()).peekable();
        let end = reports.iter().map(JobReport::changed).max().filter(|_| alive.peek().is_none());
        let has = |name: &&str| reports.iter().any(|report| report.status.name() == *name);
        let status = match end {
            Some(_) => ["FAILED", "CANCELED"].into_iter().find(has).unwrap_or("FINISHED"),
            None if alive.all(|report| report.status.name() == "CANCELLING") => "CANCELING",
            None => "RUNNING",
        };
        Self { id: id.to_string(), name, status, span: Span::new(Some(jobs[0].submitted()), end) }
    }
}

#[derive(Serialize, ToSchema)]
struct ApplicationsOverview {
    applications: Vec<ApplicationOverview>,
}

#[derive(Serialize, ToSchema)]
struct ApplicationOverview {
    #[serde(flatten)]
    application: Application,
    /// How many are in each state.
    jobs: BTreeMap<String, usize>,
}

/// All applications, in the order of submission
#[utoipa::path(
    get, path = "/applications/overview", tag = "applications", responses((status = OK, body = ApplicationsOverview)),
)]
async fn applications_overview(caller: Caller) -> Json<ApplicationsOverview> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    caller.jobs().into_iter().for_each(|job| groups.entry(job.application().0).or_default().push(job));
    let describe = |members: Vec<JobHandle>| {
        let mut jobs = BTreeMap::new();
        members.iter().for_each(|job| *jobs.entry(job.report().status.name().into()).or_default() += 1);
        ApplicationOverview { application: Application::of(&members), jobs }
    };
    let mut applications: Vec<_> = groups.into_values().map(describe).collect();
    applications.sort_by_key(|it| it.application.span.start_time);
    Json(ApplicationsOverview { applications })
}

#[derive(Serialize, ToSchema)]
struct ApplicationDetails {
    #[serde(flatten)]
    application: Application,
    /// When it began and ended, by state, or 0.
    timestamps: BTreeMap<String, i64>,
    jobs: Vec<JobOverview>,
}

/// An application, and its jobs
#[utoipa::path(
    get, path = "/applications/{application}", tag = "applications", responses((status = OK, body = ApplicationDetails)),
)]
async fn application_details(caller: Caller, Path(id): Path<String>) -> Answer<ApplicationDetails> {
    let jobs = caller.application(&id)?;
    let application = Application::of(&jobs);
    let entered = |state: &str| match state {
        "CREATED" | "RUNNING" => application.span.start_time,
        _ if state == application.status => application.span.end_time.max(0),
        _ => 0,
    };
    let timestamps = STATES.into_iter().map(|state| (state.into(), entered(state))).collect();
    Ok(Json(ApplicationDetails { application, timestamps, jobs: jobs.iter().map(JobOverview::of).collect() }))
}

/// The failures of an application's jobs
#[utoipa::path(
    get, path = "/applications/{application}/exceptions", tag = "applications", params(Most),
    responses((status = OK, body = Exceptions)),
)]
async fn application_exceptions(
    caller: Caller,
    Path(id): Path<String>,
    Query(most): Query<Most>,
) -> Answer<Exceptions> {
    Ok(Json(Exceptions::of(&caller.application(&id)?, most)))
}

/// The keys that were set for an application's jobs
#[utoipa::path(
    get, path = "/applications/{application}/jobmanager/config", tag = "applications",
    responses((status = OK, body = Vec<Setting>)),
)]
async fn application_config(caller: Caller, Path(id): Path<String>) -> Answer<Vec<Setting>> {
    Ok(cluster::listed(caller.application(&id)?[0].settings()))
}

/// Cancel an application's jobs, without waiting for their ends
#[utoipa::path(
    post, path = "/applications/{application}/cancel", tag = "applications", responses((status = ACCEPTED, body = Empty)),
)]
async fn cancel_application(caller: Caller, Path(id): Path<String>) -> Accepted<Empty> {
    let jobs = caller.application(&id)?;
    if jobs.iter().all(|job| job.check_cancel().is_err()) {
        return Err(Refusal::conflict("it is too late to cancel the application, which has reached its end"));
    }
    jobs::cancel(jobs).await
}
