//! Errors, each a status and one sentence.

use axum::Json;
use axum::body::{Bytes, to_bytes};
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;

use crate::Error;

const REJECTION_BYTES: usize = 4096;

pub struct Refusal(pub StatusCode, pub String);

#[derive(Serialize, ToSchema)]
pub struct Errors {
    /// One plain sentence.
    errors: Vec<String>,
}

impl Refusal {
    pub fn bad_request(sentence: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, sentence.into())
    }

    pub fn not_found(sentence: impl Into<String>) -> Self {
        Self(StatusCode::NOT_FOUND, sentence.into())
    }

    pub fn conflict(sentence: impl Into<String>) -> Self {
        Self(StatusCode::CONFLICT, sentence.into())
    }
}

/// The HTTP status that fits the error.
pub fn status_of(error: &Error) -> u16 {
    status(error).as_u16()
}

fn status(error: &Error) -> StatusCode {
    match error {
        Error::Denied(_) | Error::OverQuota(_) => StatusCode::FORBIDDEN,
        Error::Conflict(_) | Error::StillRunning(_) => StatusCode::CONFLICT,
        Error::Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::BAD_REQUEST,
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(status(&error), error.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(Errors { errors: vec![self.1] })).into_response()
    }
}

/// Gives axum's own rejections, which are plain text, the shape of ours.
pub async fn reword(response: Response) -> Response {
    let status = response.status();
    let is_json = response.headers().get(CONTENT_TYPE).is_some_and(|it| it == "application/json");
    if is_json || !(status.is_client_error() || status.is_server_error()) {
        return response;
    }
    let text = to_bytes(response.into_body(), REJECTION_BYTES).await;
    Refusal(status, text.map_or(status.to_string(), |text| String::from_utf8_lossy(&text).into())).into_response()
}

/// A JSON body. As in Flink, none is an empty object, and unknown members are ignored.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refusal> {
        let body = Bytes::from_request(request, state).await.map_err(|it| Refusal(it.status(), it.body_text()))?;
        serde_json::from_slice(if body.is_empty() { b"{}" } else { &body }).map(Self).map_err(|error| {
            Refusal::bad_request(format!("the request's body is not the JSON that it should be: {error}"))
        })
    }
}
