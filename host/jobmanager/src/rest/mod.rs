//! The REST API, with Flink's routes and shapes. Each module has the routes and the shapes of one subject.

mod applications;
mod caller;
mod changes;
mod checkpoints;
mod cluster;
mod dashboard;
mod diagnosis;
mod document;
mod following;
mod forward;
mod front;
mod guard;
mod history;
mod jars;
mod jobs;
mod listener;
mod metrics;
mod operations;
mod outcomes;
mod plans;
mod refusal;
mod runs;
mod savepoints;
mod tasks;
mod usage;
mod vertices;
mod whoami;

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::{Method, StatusCode};
use axum::{Json, Router, middleware};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::Semaphore;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;

pub use following::JobProgress;
pub use front::{Port, Server, Standby};
pub use metrics::{Exposition, Labels, Sees, serve_metrics};
pub use plans::Plans;
pub use refusal::status_of;
pub use savepoints::dispose_savepoint;

use crate::{JobManager, now_millis};
use caller::Caller;
use refusal::{Body, Refusal};

/// Each is held in memory, and may start a compiler.
const UPLOADS_AT_ONCE: usize = 4;
/// Each takes a thread, and may run a guest.
const BLOCKING_AT_ONCE: usize = 8;

struct Api {
    manager: JobManager,
    /// In milliseconds since 1970.
    started: i64,
    operations: operations::Operations,
    samples: metrics::Samples,
    histories: history::Histories,
    uploading: Arc<Semaphore>,
    blocking: Arc<Semaphore>,
    /// By tenant, its share of those turns.
    shares: Mutex<HashMap<String, Arc<Semaphore>>>,
}

type Routes = OpenApiRouter<Arc<Api>>;
type Answer<T> = Result<Json<T>, Refusal>;
type Accepted<T> = Result<(StatusCode, Json<T>), Refusal>;

#[derive(Serialize, ToSchema)]
struct Empty {}

impl Api {
    fn new(manager: JobManager) -> Arc<Self> {
        Arc::new(Api {
            manager,
            started: now_millis(),
            operations: <_>::default(),
            samples: <_>::default(),
            histories: <_>::default(),
            uploading: Arc::new(Semaphore::new(UPLOADS_AT_ONCE)),
            blocking: Arc::new(Semaphore::new(BLOCKING_AT_ONCE)),
            shares: Mutex::default(),
        })
    }
}

fn routes() -> Routes {
    let subjects = [
        applications::routes(),
        changes::routes(),
        checkpoints::routes(),
        cluster::routes(),
        diagnosis::routes(),
        document::routes(),
        following::routes(),
        history::routes(),
        jars::routes(),
        jobs::routes(),
        metrics::routes(),
        outcomes::routes(),
        runs::routes(),
        savepoints::routes(),
        usage::routes(),
        vertices::routes(),
        whoami::routes(),
    ];
    subjects.into_iter().fold(Routes::default(), Routes::merge)
}

fn router(api: Arc<Api>) -> Router {
    api.manager.storage().runtime().spawn(history::record(Arc::downgrade(&api), api.manager.clone()));
    let (routes, _) = routes().split_for_parts();
    Router::new()
        .nest("/v1", routes.clone())
        .merge(routes)
        .fallback(|| async { Refusal::not_found("there is no such route. /openapi.json lists them") })
        .method_not_allowed_fallback(|method: Method| async move {
            Refusal(StatusCode::METHOD_NOT_ALLOWED, format!("this route does not take {method}"))
        })
        .layer(middleware::map_response(refusal::reword))
        .layer(middleware::from_fn_with_state(api.clone(), guard::guard))
        .merge(dashboard::files())
        .with_state(api)
}

fn accepted<T>(body: T) -> Accepted<T> {
    Ok((StatusCode::ACCEPTED, Json(body)))
}
