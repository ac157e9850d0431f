//! Takes packages in, lists them and deletes them. Flink calls them jars.

use std::time::Duration;

use axum::Json;
use axum::extract::multipart::MultipartError;
use axum::extract::{DefaultBodyLimit, FromRequest, Multipart, Path, Request};
use axum::http::header::{CONTENT_LENGTH, HOST};
use axum::http::{HeaderMap, StatusCode};
use futures::StreamExt;
use serde::Serialize;
use tokio::time::timeout;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Answer, Caller, Empty, Refusal, Routes};
use crate::{Mode, Upload, blocking};

/// An upload that brings nothing for so long gives up its turn.
const SILENCE: Duration = Duration::from_secs(30);
/// How long the rest of a refused upload is read and dropped.
const DISCARD_TIME: Duration = Duration::from_secs(10);
const NAME_BYTES: usize = 255;

pub fn routes() -> Routes {
    Routes::default().routes(routes!(list_jars)).routes(routes!(upload_jar)).routes(routes!(delete_jar))
}

#[derive(Serialize, ToSchema)]
struct Jars {
    address: String,
    /// Latest first.
    files: Vec<Jar>,
}

#[derive(Serialize, ToSchema)]
struct Jar {
    id: String,
    name: String,
    uploaded: i64,
    /// In bytes.
    size: u64,
    /// Always empty: a package has one entry.
    entry: Vec<Empty>,
}

/// The uploaded packages
#[utoipa::path(get, path = "/jars", tag = "packages", responses((status = OK, body = Jars)))]
async fn list_jars(caller: Caller, headers: HeaderMap) -> Json<Jars> {
    let jar = |it: Upload| Jar { id: it.id, name: it.name, uploaded: it.uploaded, size: it.bytes, entry: Vec::new() };
    let mut files: Vec<_> = caller.uploads().into_iter().map(jar).collect();
    files.sort_by_key(|file| std::cmp::Reverse(file.uploaded));
    let host = headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    Json(Jars { address: format!("{}://{host}", caller.api.manager.config().security.rest.scheme()), files })
}

#[derive(ToSchema)]
struct JarFile {
    /// A `.wasm` file.
    #[schema(value_type = String, format = Binary)]
    jarfile: Vec<u8>,
}

#[derive(Serialize, ToSchema)]
struct Uploaded {
    /// Its last segment is the package's id.
    filename: String,
    status: &'static str,
}

/// Upload a package, which is checked and compiled
#[utoipa::path(
    post, path = "/jars/upload", tag = "packages",
    request_body(content = JarFile, content_type = "multipart/form-data"), responses((status = OK, body = Uploaded)),
)]
async fn upload_jar(caller: Caller, mut request: Request) -> Answer<Uploaded> {
    let (manager, tenant) = (caller.api.manager.clone(), caller.tenant());
    let limit = manager.config().max_upload;
    let length = request.headers().get(CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse::<usize>().ok());
    if manager.mode() == Mode::Embedded {
        discard(request.into_body());
        return Err(Refusal::conflict("an embedded run takes no packages. Start a cluster: tidemill cluster"));
    }
    if length.is_some_and(|length| length > limit) {
        discard(request.into_body());
        return Err(too_large(limit));
    }

    let turn = caller.turn(&caller.api.uploading).await;
    DefaultBodyLimit::max(limit).apply(&mut request);
    let form = Multipart::from_request(request, &()).await.map_err(|_| no_file())?;
    let (name, JarFile { jarfile }) = receive(form, limit).await?;
    let upload = blocking(move || {
        let _turn = turn;
        manager.upload(&name, jarfile, tenant)
    });
    Ok(Json(Uploaded { filename: format!("/jars/{}", upload.await?.id), status: "success" }))
}

async fn receive(mut form: Multipart, limit: usize) -> Result<(String, JarFile), Refusal> {
    while let Some(mut field) = promptly(form.next_field(), limit).await? {
        let Some(name) = field.file_name().and_then(|path| path.rsplit(['/', '\\']).next()) else { continue };
        let (name, mut jarfile) = (name[..name.floor_char_boundary(NAME_BYTES)].to_owned(), Vec::new());
        while let Some(chunk) = promptly(field.chunk(), limit).await? {
            jarfile.extend_from_slice(&chunk);
        }
        return Ok((name, JarFile { jarfile }));
    }
    Err(no_file())
}

async fn promptly<T>(read: impl Future<Output = Result<T, MultipartError>>, limit: usize) -> Result<T, Refusal> {
    let stalled = |_| Refusal(StatusCode::REQUEST_TIMEOUT, format!("the upload stood still for {SILENCE:?}"));
    timeout(SILENCE, read).await.map_err(stalled)?.map_err(|error| match error.status() {
        StatusCode::PAYLOAD_TOO_LARGE => too_large(limit),
        _ => Refusal::bad_request(format!("the upload is damaged: {}", error.body_text())),
    })
}

fn no_file() -> Refusal {
    Refusal::bad_request("send the package as a file in a multipart form, as in curl -F jarfile=@job.wasm")
}

fn too_large(limit: usize) -> Refusal {
    let sentence = format!("the upload is over {limit} bytes. Raise rest.server.max-content-length on the JobManager");
    Refusal(StatusCode::PAYLOAD_TOO_LARGE, sentence)
}

/// A client that is still sending when its connection is closed never sees the refusal.
pub fn discard(body: axum::body::Body) {
    let chunks = body.into_data_stream().take_while(|chunk| std::future::ready(chunk.is_ok()));
    tokio::spawn(timeout(DISCARD_TIME, chunks.count()));
}

/// Delete a package. Jobs that run it are not disturbed
#[utoipa::path(delete, path = "/jars/{jar}", tag = "packages", responses((status = OK, body = Empty)))]
async fn delete_jar(caller: Caller, Path(jar): Path<String>) -> Answer<Empty> {
    let upload = caller.upload(&jar)?;
    caller.blocking(move |manager| manager.packages().delete(&upload)).await?;
    Ok(Json(Empty {}))
}
