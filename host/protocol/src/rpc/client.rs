//! The side of a TaskManager, or of a standby.

use std::error::Error;
use std::sync::Arc;

use bytes::Bytes;
use futures::{FutureExt, TryFutureExt};
use hyper_util::rt::TokioIo;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};

use super::generated::job_manager_client::JobManagerClient;
use super::tunnel::{self, Tunnel};
use super::{EPOCH_HEADER, Fetch, LEADER_HEADER, MAX_MESSAGE, check_version, header, mismatch, receive, state_version};
use crate::security::Security;
use crate::{LinkToJobManager, VERSION, in_memory};

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    /// Another try may succeed.
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Refused(String),
}

/// A JobManager that leads, and waits for this TaskManager to register.
pub struct Joined {
    pub address: String,
    /// Of all messages on the link. It is 0 without high availability.
    pub epoch: u64,
    pub link: LinkToJobManager,
    pub packages: Fetch,
}

/// `address` is `HOST:PORT`. If a standby is there, the leader that it names is called. The caller sets the time limit.
pub async fn dial(address: &str, security: &Security) -> Result<Joined, DialError> {
    let refusal = match join(address, connect(address, security).await?).await {
        Ok(joined) => return Ok(joined),
        Err(refusal) => refusal,
    };
    let Some(leader) = header::<String>(refusal.metadata(), LEADER_HEADER) else { return Err(refused(refusal)) };
    let joined = async { join(&leader, connect(&leader, security).await?).await.map_err(refused) };
    joined.await.map_err(|error| match error {
        DialError::Unreachable(cause) => DialError::Unreachable(format!("it stands by for {leader}: {cause}")),
        refusal => refusal,
    })
}

/// Returns once the JobManager there has said that it leads, and has been sent nothing yet.
pub async fn tunnel(address: &str, security: &Security) -> Result<Tunnel, DialError> {
    let (mut client, (outgoing, sent)) = (connect(address, security).await?, tunnel::channel());
    let mut request = Request::new(sent);
    state_version(request.metadata_mut());
    let response = client.forward(request).await.map_err(refused)?;
    Ok(Tunnel { outgoing, incoming: tunnel::chunks(response.into_inner(), client) })
}

async fn connect(address: &str, security: &Security) -> Result<JobManagerClient<Channel>, DialError> {
    let endpoint = Endpoint::from_shared(format!("http://{address}"))
        .map_err(|_| DialError::Refused(format!("jobmanager.rpc.address has {address:?}, which is not HOST:PORT")))?;
    let target = (security.clone(), address.to_owned());
    let connector = tower::service_fn(move |_| {
        let (security, address) = target.clone();
        async move { security.connect(&address).await.map(TokioIo::new) }
    });
    let channel = endpoint.connect_with_connector(connector).await.map_err(|error| unreachable(&error))?;
    Ok(JobManagerClient::new(channel).max_decoding_message_size(MAX_MESSAGE))
}

async fn join(address: &str, mut client: JobManagerClient<Channel>) -> Result<Joined, Status> {
    let (link, theirs) = in_memory();
    let mut request = Request::new(UnboundedReceiverStream::new(theirs.incoming));
    state_version(request.metadata_mut());
    let response = client.join(request).await?;
    check_version(response.metadata())
        .map_err(|theirs| Status::failed_precondition(mismatch(&theirs, &VERSION.to_string())))?;
    let epoch = header(response.metadata(), EPOCH_HEADER).unwrap_or(0);
    tokio::spawn(receive(response.into_inner(), theirs.outgoing));
    let packages: Fetch =
        Arc::new(move |hash| fetch(client.clone(), hash).map_err(|it| it.message().to_owned()).boxed());
    Ok(Joined { address: address.into(), epoch, link, packages })
}

fn refused(status: Status) -> DialError {
    match status.code() {
        Code::FailedPrecondition => DialError::Refused(status.message().into()),
        _ if status.source().is_none() => DialError::Unreachable(status.message().into()),
        _ => unreachable(&status),
    }
}

async fn fetch(mut client: JobManagerClient<Channel>, hash: [u8; 32]) -> Result<Vec<u8>, Status> {
    let (mut chunks, mut package) = (client.fetch(Bytes::copy_from_slice(&hash)).await?.into_inner(), Vec::new());
    while let Some(chunk) = chunks.message().await? {
        package.extend_from_slice(&chunk);
    }
    Ok(package)
}

fn unreachable(error: &(dyn Error + 'static)) -> DialError {
    let root = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    DialError::Unreachable(root.to_string())
}
