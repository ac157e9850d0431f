//! The REST API, with Flink's routes and shapes. Each module adds the routes of one subject.

mod checkpoints;
mod jobs;
mod operations;
mod savepoints;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tidemill_protocol::JobId;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::{JobHandle, JobManager};
use operations::Operations;

/// How long the responses that are on their way get when the server stops.
const CLOSING_TIME: Duration = Duration::from_millis(500);

/// A port, taken before any job starts in case it is in use.
pub struct Port(TcpListener);

pub struct Server {
    api: Arc<Api>,
    stop: oneshot::Sender<()>,
    serving: JoinHandle<io::Result<()>>,
}

struct Api {
    manager: JobManager,
    operations: Operations,
}

/// A status, and one sentence.
struct Refusal(StatusCode, String);

type Answer = Result<(StatusCode, Json<Value>), Refusal>;

impl Port {
    /// 0 is any that is free.
    pub async fn bind(host: &str, port: u16) -> io::Result<Self> {
        TcpListener::bind((host, port)).await.map(Self)
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    pub fn serve(self, manager: JobManager) -> Server {
        let runtime = manager.storage().runtime().clone();
        let api = Arc::new(Api { manager, operations: Operations::default() });
        let routes = jobs::routes().merge(checkpoints::routes()).merge(savepoints::routes());
        let router = Router::new()
            .nest("/v1", routes.clone())
            .merge(routes)
            .fallback(|| async { Refusal(StatusCode::NOT_FOUND, "there is no such route".into()) })
            .method_not_allowed_fallback(|method: Method| async move {
                Refusal(StatusCode::METHOD_NOT_ALLOWED, format!("this route does not take {method}"))
            });
        let (stop, stopped) = oneshot::channel();
        let server =
            axum::serve(self.0, router.with_state(api.clone())).with_graceful_shutdown(async { _ = stopped.await });
        Server { api, stop, serving: runtime.spawn(server.into_future()) }
    }
}

impl Server {
    /// First gives clients a moment to fetch what they are waiting for, such as the savepoint that ended the job.
    pub async fn close(self) {
        self.api.operations.fetched().await;
        drop(self.stop);
        _ = tokio::time::timeout(CLOSING_TIME, self.serving).await;
    }
}

impl Api {
    fn job(&self, id: &str) -> Result<JobHandle, Refusal> {
        let id: JobId = id.parse().map_err(Refusal::bad_request)?;
        let job = self.manager.job(id);
        job.ok_or_else(|| Refusal(StatusCode::NOT_FOUND, format!("there is no job {id}")))
    }
}

impl Refusal {
    fn bad_request(sentence: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, sentence.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"errors": [self.1]}))).into_response()
    }
}

/// As in Flink, no body is an empty object, and unknown members are ignored.
fn parse<T: DeserializeOwned>(body: &Bytes) -> Result<T, Refusal> {
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body })
        .map_err(|error| Refusal::bad_request(format!("the request's body is not the JSON that it should be: {error}")))
}

fn ok(body: Value) -> Answer {
    Ok((StatusCode::OK, Json(body)))
}

fn accepted(body: Value) -> Answer {
    Ok((StatusCode::ACCEPTED, Json(body)))
}
