//! Work that a client starts with one request, and asks after with others.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use parking_lot::Mutex;
use serde::Serialize;
use tidemill_protocol::JobId;
use tokio::sync::watch;
use tokio::time::timeout;
use utoipa::ToSchema;

use super::outcomes::{Completion, FailureCause};
use super::{Answer, Caller, Refusal};
use crate::now_millis;

/// The most that are remembered for one tenant. The oldest that has ended makes way for a new one.
const REMEMBERED: usize = 1000;
/// How long a server that is stopping holds on to a result that nobody has fetched, in milliseconds.
const FETCH_TIME: i64 = 3000;

#[derive(Default)]
pub struct Operations(Mutex<VecDeque<Arc<Operation>>>);

#[derive(Clone, PartialEq, Eq)]
pub enum Subject {
    Checkpoint(JobId),
    Savepoint(JobId),
    Rescale(JobId),
    Upgrade(JobId),
    /// By a tenant.
    Disposal(Option<String>),
}

pub struct Operation {
    subject: Subject,
    asker: Option<String>,
    pub id: String,
    pub began: i64,
    /// With the time at which it ended.
    result: watch::Sender<Option<(OperationResult, i64)>>,
    fetched: watch::Sender<bool>,
}

#[derive(Serialize, ToSchema)]
pub struct Triggered {
    #[serde(rename = "request-id")]
    request_id: String,
}

#[derive(Serialize, ToSchema)]
pub struct OperationStatus {
    status: Completion,
    /// Null while it is in progress.
    operation: Option<OperationResult>,
}

#[derive(Clone, Default, Serialize, ToSchema)]
pub struct OperationResult {
    /// Of the savepoint that was taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    #[serde(rename = "checkpointId", skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<u64>,
    /// The job that an upgrade has started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jobid: Option<String>,
    #[serde(rename = "failure-cause", skip_serializing_if = "Option::is_none")]
    pub failure: Option<FailureCause>,
}

impl Operations {
    /// The work goes on if the client hangs up. One that gives the id can repeat its request without starting it again.
    pub fn start(
        &self,
        asker: Option<String>,
        subject: Subject,
        id: Option<String>,
        work: impl Future<Output = Result<OperationResult, String>> + Send + 'static,
    ) -> Result<Arc<Operation>, Refusal> {
        let id = id.map_or_else(|| format!("{:032x}", fastrand::u128(..)), |id| id.to_ascii_lowercase());
        if id.len() != 32 || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Refusal::bad_request("a triggerId has 32 hex digits"));
        }
        let mut operations = self.0.lock();
        if let Some(known) = operations.iter().find(|it| it.subject == subject && it.id == id) {
            return Ok(known.clone());
        }
        if operations.iter().filter(|it| it.asker == asker).count() >= REMEMBERED {
            let ended = operations.iter().position(|it| it.asker == asker && it.result.borrow().is_some());
            let busy = || Refusal(StatusCode::TOO_MANY_REQUESTS, "too many requests are waiting their turn".into());
            operations.remove(ended.ok_or_else(busy)?);
        }
        let (result, fetched) = (watch::Sender::new(None), watch::Sender::new(false));
        let operation =
            Arc::new(Operation { subject, asker, id, began: now_millis(), result: result.clone(), fetched });
        operations.push_back(operation.clone());
        tokio::spawn(async move {
            let failure = |cause| OperationResult { failure: Some(FailureCause::new(cause)), ..<_>::default() };
            let ended = work.await.unwrap_or_else(failure);
            result.send_replace(Some((ended, now_millis())));
        });
        Ok(operation)
    }

    pub fn of(&self, subject: &Subject) -> Vec<Arc<Operation>> {
        self.0.lock().iter().filter(|it| it.subject == *subject).cloned().collect()
    }

    /// Waits until each result has been fetched, or has had its time.
    pub async fn fetched(&self) {
        let (operations, now) = (self.0.lock().clone(), now_millis());
        for operation in operations {
            let left = operation.result().map_or(now, |(_, ended)| ended) + FETCH_TIME - now_millis();
            let left = Duration::from_millis(left.clamp(0, FETCH_TIME) as u64);
            _ = timeout(left, operation.fetched.subscribe().wait_for(|&fetched| fetched)).await;
        }
    }
}

impl Operation {
    pub fn triggered(&self) -> Triggered {
        Triggered { request_id: self.id.clone() }
    }

    /// With the time at which it ended.
    pub fn result(&self) -> Option<(OperationResult, i64)> {
        self.result.borrow().clone()
    }

    pub async fn fetch(&self, patience: Duration) -> Option<OperationResult> {
        _ = timeout(patience, self.result.subscribe().wait_for(Option::is_some)).await;
        let (result, _) = self.result()?;
        self.fetched.send_replace(true);
        Some(result)
    }
}

pub async fn status(caller: &Caller, subject: Subject, id: &str, patience: Duration) -> Answer<OperationStatus> {
    let operation = caller.operations(&subject).into_iter().find(|it| it.id.eq_ignore_ascii_case(id));
    let missing = || Refusal::not_found(format!("the JobManager has no request {id:?} here. A restart forgets them"));
    let operation = operation.ok_or_else(missing)?.fetch(patience).await;
    Ok(Json(OperationStatus { status: Completion::new(operation.is_some()), operation }))
}
