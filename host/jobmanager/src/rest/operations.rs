//! Work that a client starts with one request, and asks after with others.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tidemill_protocol::JobId;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::{Answer, Api, Refusal, accepted, ok};

/// The most that are remembered. The oldest that has ended makes way for a new one.
const REMEMBERED: usize = 1000;
/// How long a server that is stopping holds on to a result that nobody has fetched.
const FETCH_TIME: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Operations(Mutex<VecDeque<Arc<Operation>>>);

struct Operation {
    job: JobId,
    id: String,
    /// With the time at which it ended.
    result: Mutex<Option<(Value, Instant)>>,
    fetched: watch::Sender<bool>,
}

impl Operations {
    /// A client that gives the id can repeat its request without starting the work again.
    pub fn start(
        &self,
        job: JobId,
        id: Option<String>,
        work: impl Future<Output = Result<Value, String>> + Send + 'static,
    ) -> Answer {
        let id = id.unwrap_or_else(|| format!("{:032x}", fastrand::u128(..)));
        if id.len() != 32 || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Refusal::bad_request("a triggerId has 32 hex digits"));
        }
        let mut operations = self.0.lock();
        if !operations.iter().any(|it| it.job == job && it.id == id) {
            if operations.len() >= REMEMBERED {
                let ended = operations.iter().position(|it| it.result.lock().is_some());
                let busy = || Refusal(StatusCode::TOO_MANY_REQUESTS, "too many requests are waiting their turn".into());
                operations.remove(ended.ok_or_else(busy)?);
            }
            let operation = Arc::new(Operation { job, id: id.clone(), result: None.into(), fetched: <_>::default() });
            operations.push_back(operation.clone());
            tokio::spawn(async move {
                let failure = |cause| json!({"failure-cause": {"class": "tidemill", "stack-trace": cause}});
                let result = work.await.unwrap_or_else(failure);
                *operation.result.lock() = Some((result, Instant::now()));
            });
        }
        accepted(json!({"request-id": id}))
    }

    /// Waits until each result has been fetched, or has had its time.
    pub async fn fetched(&self) {
        let (operations, now) = (self.0.lock().clone(), Instant::now());
        for operation in operations {
            let ended = operation.result.lock().as_ref().map_or(now, |&(_, ended)| ended);
            _ = timeout_at(ended + FETCH_TIME, operation.fetched.subscribe().wait_for(|&fetched| fetched)).await;
        }
    }
}

pub async fn status(State(api): State<Arc<Api>>, Path((job, id)): Path<(String, String)>) -> Answer {
    let (job, operations) = (api.job(&job)?.id(), api.operations.0.lock());
    let Some(operation) = operations.iter().find(|it| it.job == job && it.id == id) else {
        return Err(Refusal(StatusCode::NOT_FOUND, format!("job {job} has no request {id:?}")));
    };
    let result = operation.result.lock().clone().map(|(result, _)| result);
    operation.fetched.send_replace(result.is_some());
    ok(json!({"status": {"id": if result.is_some() { "COMPLETED" } else { "IN_PROGRESS" }}, "operation": result}))
}
