//! A request or a response in a tunnel: its head as JSON, the chunks of its body, and an empty chunk.
//!
//! The leader checks the token and keeps the audit log, so a standby needs to know neither.

use std::io;
use std::net::SocketAddr;

use axum::Router;
use axum::body::{Body, BodyDataStream, Bytes};
use axum::extract::{ConnectInfo, Request};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use futures::channel::mpsc::Sender;
use futures::stream::{self, BoxStream};
use futures::{SinkExt, StreamExt};
use serde::{Deserialize, Serialize};
use tidemill_protocol::rpc::Tunnel;
use tower::ServiceExt;

use super::jars;
use super::listener::Peer;

const CHUNK: usize = 256 << 10;

type Headers = Vec<(String, Vec<u8>)>;

#[derive(Serialize, Deserialize)]
struct RequestHead {
    method: String,
    uri: String,
    headers: Headers,
    client: SocketAddr,
}

#[derive(Serialize, Deserialize)]
struct ResponseHead {
    status: u16,
    headers: Headers,
}

/// The standby's side. `None` if the leader has gone without an answer.
pub async fn ask(Tunnel { mut outgoing, mut incoming }: Tunnel, request: Request) -> Option<Response> {
    let (parts, body) = request.into_parts();
    let ConnectInfo(Peer(client)) = parts.extensions.get::<ConnectInfo<Peer>>().cloned()?;
    let (method, uri) = (parts.method.to_string(), parts.uri.to_string());
    let head = serde_json::to_vec(&RequestHead { method, uri, headers: listed(&parts.headers), client }).ok()?;
    tokio::spawn(async move {
        let mut body = body.into_data_stream();
        if send(&mut outgoing, head, &mut body).await.is_none() {
            // The leader has refused it early, and a client that is still sending would not hear that.
            jars::discard(Body::from_stream(body));
        }
    });
    let ResponseHead { status, headers } = serde_json::from_slice(&incoming.next().await?).ok()?;
    let response = Response::builder().status(status);
    headers.into_iter().fold(response, |it, (name, value)| it.header(name, value)).body(received(incoming)).ok()
}

/// The leader's side.
pub async fn answer(Tunnel { mut outgoing, mut incoming }: Tunnel, router: Router) -> Option<()> {
    let RequestHead { method, uri, headers, client } = serde_json::from_slice(&incoming.next().await?).ok()?;
    let request = Request::builder().method(method.as_str()).uri(uri).extension(ConnectInfo(Peer(client)));
    let request = headers.into_iter().fold(request, |it, (name, value)| it.header(name, value));
    let (parts, body) = router.oneshot(request.body(received(incoming)).ok()?).await.into_response().into_parts();
    let head = serde_json::to_vec(&ResponseHead { status: parts.status.as_u16(), headers: listed(&parts.headers) });
    send(&mut outgoing, head.ok()?, &mut body.into_data_stream()).await
}

fn listed(headers: &HeaderMap) -> Headers {
    headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect()
}

async fn send(to: &mut Sender<Bytes>, head: Vec<u8>, body: &mut BodyDataStream) -> Option<()> {
    to.send(head.into()).await.ok()?;
    while let Some(data) = body.next().await {
        let mut data = data.ok()?;
        while !data.is_empty() {
            to.send(data.split_to(CHUNK.min(data.len()))).await.ok()?;
        }
    }
    to.send(Bytes::new()).await.ok()
}

/// One that ends without its empty chunk fails, so half an upload is never taken for a whole one.
fn received(chunks: BoxStream<'static, Bytes>) -> Body {
    Body::from_stream(stream::try_unfold(chunks, |mut chunks| async move {
        let chunk = chunks.next().await.ok_or_else(|| io::Error::other("the other JobManager broke off"))?;
        Ok::<_, io::Error>((!chunk.is_empty()).then_some((chunk, chunks)))
    }))
}
