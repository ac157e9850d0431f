//! Runs an uploaded package, or shows what it would run.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, Query};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{Accepted, Answer, Body, Caller, Plans, Refusal, Routes, accepted};
use crate::{Error, JobManager, Mode, Submit, Submitted};

pub fn routes() -> Routes {
    Routes::default().routes(routes!(run_jar)).routes(routes!(run_application)).routes(routes!(plan_jar))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Run {
    program_args_list: Option<Vec<String>>,
    /// Sets `parallelism.default`, unless it is -1.
    parallelism: Option<i64>,
    /// The id for the first job.
    job_id: Option<String>,
    savepoint_path: Option<String>,
    allow_non_restored_state: Option<bool>,
    /// Configuration keys that a job may set.
    flink_configuration: Option<BTreeMap<String, String>>,
    /// Whether the client will read each job's log with `attached=true`, and must lose none of it.
    attached: Option<bool>,
}

/// The body wins over these.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(rename_all = "camelCase")]
struct RunQuery {
    /// The arguments, separated by commas.
    program_arg: Option<String>,
    parallelism: Option<i64>,
    savepoint_path: Option<String>,
    allow_non_restored_state: Option<bool>,
}

#[derive(Default, Serialize, ToSchema)]
struct Started {
    /// The first job.
    #[serde(skip_serializing_if = "Option::is_none")]
    jobid: Option<String>,
    #[serde(rename = "applicationId", skip_serializing_if = "Option::is_none")]
    application: Option<String>,
    /// All the jobs that `main` has defined.
    jobids: Vec<String>,
    /// The text that the arguments asked for. Then there are no jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    help: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct StartedApplication {
    applicationid: String,
}

/// Start all of a package's jobs, or none
#[utoipa::path(
    post, path = "/jars/{jar}/run", tag = "packages", params(RunQuery), request_body = Run,
    responses((status = OK, body = Started)),
)]
async fn run_jar(
    caller: Caller,
    Path(jar): Path<String>,
    Query(query): Query<RunQuery>,
    Body(run): Body<Run>,
) -> Answer<Started> {
    if caller.api.manager.mode() != Mode::Session {
        return Err(Refusal::conflict("this JobManager runs only its own package. Submit to a session cluster"));
    }
    Ok(Json(match with_package(&caller, &jar, query, run, JobManager::submit).await? {
        Submitted::Help(text) => Started { help: Some(text), ..Started::default() },
        Submitted::Jobs(jobs) => Started {
            jobid: jobs.first().map(|job| job.id().to_string()),
            application: jobs.first().map(|job| job.application().0.to_string()),
            jobids: jobs.iter().map(|job| job.id().to_string()).collect(),
            help: None,
        },
    }))
}

/// The same as `run`, with Flink's other answer
#[utoipa::path(
    post, path = "/jars/{jar}/run-application", tag = "packages", params(RunQuery), request_body = Run,
    responses((status = ACCEPTED, body = StartedApplication)),
)]
async fn run_application(
    caller: Caller,
    jar: Path<String>,
    query: Query<RunQuery>,
    run: Body<Run>,
) -> Accepted<StartedApplication> {
    let started = run_jar(caller, jar, query, run).await?.0.application;
    let helped = || Refusal::bad_request("with these arguments the package only prints its help");
    accepted(StartedApplication { applicationid: started.ok_or_else(helped)? })
}

/// Plan a package's jobs, and check that they could take over a snapshot
#[utoipa::path(
    post, path = "/jars/{jar}/plan", tag = "packages", params(RunQuery), request_body = Run,
    responses((status = OK, body = Plans)),
)]
async fn plan_jar(
    caller: Caller,
    Path(jar): Path<String>,
    Query(query): Query<RunQuery>,
    Body(run): Body<Run>,
) -> Answer<Plans> {
    Ok(Json(with_package(&caller, &jar, query, run, JobManager::preview).await?.into()))
}

async fn with_package<T: Send + 'static>(
    caller: &Caller,
    jar: &str,
    query: RunQuery,
    run: Run,
    work: fn(&JobManager, &Submit) -> Result<T, Error>,
) -> Result<T, Refusal> {
    let (upload, tenant) = (caller.upload(jar)?, caller.tenant());
    let job_id =
        run.job_id.map(|id| id.parse()).transpose().map_err(|sentence: String| Refusal::bad_request(sentence))?;
    let listed = || query.program_arg.map(|args| args.split(',').map(Into::into).collect());
    let args = run.program_args_list.or_else(listed).unwrap_or_default();
    let drops_state = run.allow_non_restored_state.or(query.allow_non_restored_state);
    let members = [
        ("parallelism.default", run.parallelism.or(query.parallelism).filter(|&it| it != -1).map(|it| it.to_string())),
        ("execution.state-recovery.path", run.savepoint_path.or(query.savepoint_path).filter(|it| !it.is_empty())),
        ("execution.state-recovery.ignore-unclaimed-state", drops_state.map(|it| it.to_string())),
    ];
    let mut settings = run.flink_configuration.unwrap_or_default();
    settings.extend(members.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
    let is_attached = run.attached == Some(true);
    let work = move |manager: &JobManager| {
        let code = manager.packages().code(&upload)?;
        work(manager, &Submit { code, args, settings, tenant, job_id, is_attached })
    };
    caller.blocking(work).await
}
