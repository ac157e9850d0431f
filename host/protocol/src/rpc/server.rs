//! The JobManager's side.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::net::TcpListener;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::Server;
use tonic::transport::server::Connected;
use tonic::{Request, Response, Status, Streaming};

use super::generated::job_manager_server::{JobManager, JobManagerServer};
use super::tunnel::{self, Tunnel};
use super::{EPOCH_HEADER, Fetch, LEADER_HEADER, MAX_MESSAGE, check_version, mismatch, receive, state_version};
use crate::security::{Security, Wire};
use crate::{LinkToTaskManager, ToJobManager, ToTaskManager, VERSION, in_memory};

const CHUNK: usize = 256 << 10;
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// Only frees the connection of a peer that has vanished. Heartbeats notice that much sooner.
const KEEP_ALIVE: Duration = Duration::from_secs(60);
/// After a failure to accept, such as a lack of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

impl Connected for Box<dyn Wire> {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

pub enum Role {
    Leader(Arc<Leading>),
    /// With the leader's `HOST:PORT`, if there is one.
    Standby(Option<String>),
}

pub struct Leading {
    /// 0 without high availability.
    pub epoch: u64,
    /// Takes each TaskManager that joins.
    pub on_link: Arc<dyn Fn(LinkToTaskManager) + Send + Sync>,
    /// Takes each request that a standby forwards, if there can be any.
    pub on_tunnel: Option<Arc<dyn Fn(Tunnel) + Send + Sync>>,
    pub packages: Fetch,
}

/// Asks for its role at each call, until it is dropped.
pub async fn serve(
    listener: TcpListener,
    security: Security,
    role: Arc<dyn Fn() -> Role + Send + Sync>,
) -> io::Result<()> {
    let (accepted, wires) = unbounded_channel();
    let service = JobManagerServer::new(Service { role }).max_decoding_message_size(MAX_MESSAGE);
    let server = Server::builder().http2_keepalive_interval(Some(KEEP_ALIVE)).http2_keepalive_timeout(Some(KEEP_ALIVE));
    tokio::select! {
        () = accept(listener, security, accepted) => Ok(()),
        served = server.serve_with_incoming(service, UnboundedReceiverStream::new(wires)) => served.map_err(io::Error::other),
    }
}

async fn accept(listener: TcpListener, security: Security, accepted: UnboundedSender<io::Result<Box<dyn Wire>>>) {
    loop {
        let Ok((stream, from)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let (security, accepted) = (security.clone(), accepted.clone());
        tokio::spawn(async move {
            match tokio::time::timeout(HANDSHAKE_TIME, security.accept(stream))
                .await
                .unwrap_or_else(|it| Err(it.into()))
            {
                Ok(wire) => _ = accepted.send(Ok(wire)),
                Err(error) => tracing::warn!("refused a connection from {from}: {error}"),
            }
        });
    }
}

struct Service {
    role: Arc<dyn Fn() -> Role + Send + Sync>,
}

impl Service {
    fn leading(&self) -> Result<Arc<Leading>, Status> {
        let leader = match (self.role)() {
            Role::Leader(leading) => return Ok(leading),
            Role::Standby(leader) => leader,
        };
        let mut refusal = Status::unavailable("it does not lead");
        if let Some(leader) = leader.and_then(|address| address.parse().ok()) {
            refusal.metadata_mut().insert(LEADER_HEADER, leader);
        }
        Err(refusal)
    }
}

#[tonic::async_trait]
impl JobManager for Service {
    type JoinStream = BoxStream<'static, Result<ToTaskManager, Status>>;
    type FetchStream = BoxStream<'static, Result<Bytes, Status>>;
    type ForwardStream = BoxStream<'static, Result<Bytes, Status>>;

    async fn join(&self, request: Request<Streaming<ToJobManager>>) -> Result<Response<Self::JoinStream>, Status> {
        if let Err(theirs) = check_version(request.metadata()) {
            let refusal = mismatch(&VERSION.to_string(), &theirs);
            tracing::warn!("refused a TaskManager: {refusal}");
            return Err(Status::failed_precondition(refusal));
        }
        let (leading, (theirs, ours)) = (self.leading()?, in_memory());
        tokio::spawn(receive(request.into_inner(), theirs.outgoing));
        (leading.on_link)(ours);
        let mut response = Response::new(UnboundedReceiverStream::new(theirs.incoming).map(Ok).boxed());
        state_version(response.metadata_mut());
        response.metadata_mut().insert(EPOCH_HEADER, leading.epoch.into());
        Ok(response)
    }

    async fn forward(&self, request: Request<Streaming<Bytes>>) -> Result<Response<Self::ForwardStream>, Status> {
        let differs = |theirs| format!("it speaks protocol version {VERSION}, and this standby {theirs}");
        check_version(request.metadata()).map_err(|theirs| Status::failed_precondition(differs(theirs)))?;
        let on_tunnel = self.leading()?.on_tunnel.clone();
        let on_tunnel = on_tunnel.ok_or_else(|| Status::unavailable("it runs without high-availability.type"))?;
        let (outgoing, sent) = tunnel::channel();
        on_tunnel(Tunnel { outgoing, incoming: tunnel::chunks(request.into_inner(), ()) });
        Ok(Response::new(sent.map(Ok).boxed()))
    }

    async fn fetch(&self, request: Request<Bytes>) -> Result<Response<Self::FetchStream>, Status> {
        let hash = request.get_ref()[..].try_into().map_err(|_| Status::invalid_argument("a hash has 32 bytes"))?;
        let package = Bytes::from((self.leading()?.packages)(hash).await.map_err(Status::not_found)?);
        let chunks: Vec<_> = package.chunks(CHUNK).map(|chunk| package.slice_ref(chunk)).collect();
        Ok(Response::new(futures::stream::iter(chunks).map(Ok).boxed()))
    }
}
