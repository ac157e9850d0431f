//! The TaskManager's side.

use std::error::Error;
use std::sync::Arc;

use bytes::Bytes;
use futures::{FutureExt, TryFutureExt};
use hyper_util::rt::TokioIo;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};

use super::generated::job_manager_client::JobManagerClient;
use super::{Fetch, MAX_MESSAGE, check_version, mismatch, receive, state_version};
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

/// `address` is `HOST:PORT`. The caller sets the time limit.
pub async fn dial(address: &str, security: &Security) -> Result<(LinkToJobManager, Fetch), DialError> {
    let endpoint = Endpoint::from_shared(format!("http://{address}"))
        .map_err(|_| DialError::Refused(format!("jobmanager.rpc.address has {address:?}, which is not HOST:PORT")))?;
    let target = (security.clone(), address.to_owned());
    let connector = tower::service_fn(move |_| {
        let (security, address) = target.clone();
        async move { security.connect(&address).await.map(TokioIo::new) }
    });
    let channel = endpoint.connect_with_connector(connector).await.map_err(|error| unreachable(&error))?;
    let mut client = JobManagerClient::new(channel).max_decoding_message_size(MAX_MESSAGE);

    let (ours, theirs) = in_memory();
    let mut request = Request::new(UnboundedReceiverStream::new(theirs.incoming));
    state_version(request.metadata_mut());
    let response = client.join(request).await.map_err(|status| match status.code() {
        Code::FailedPrecondition => DialError::Refused(status.message().into()),
        _ => unreachable(&status),
    })?;
    check_version(response.metadata()).map_err(|theirs| DialError::Refused(mismatch(&theirs, &VERSION.to_string())))?;
    tokio::spawn(receive(response.into_inner(), theirs.outgoing));
    Ok((ours, Arc::new(move |hash| fetch(client.clone(), hash).map_err(|it| it.message().to_owned()).boxed())))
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
