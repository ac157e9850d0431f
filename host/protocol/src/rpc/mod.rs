//! The transport between processes: a [`crate::Link`] is one gRPC call, and packages are fetched beside it.

mod client;
mod codec;
mod server;
mod tunnel;

mod generated {
    include!(concat!(env!("OUT_DIR"), "/tidemill.JobManager.rs"));
}

use std::str::FromStr;
use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::sync::mpsc::UnboundedSender;
use tonic::Streaming;
use tonic::metadata::MetadataMap;

pub use client::{DialError, Joined, dial, tunnel};
pub use server::{Leading, Role, serve};
pub use tunnel::Tunnel;

use crate::VERSION;

const VERSION_HEADER: &str = "tidemill-protocol";
const EPOCH_HEADER: &str = "tidemill-epoch";
/// With a standby's refusal, the `HOST:PORT` of the leader.
const LEADER_HEADER: &str = "tidemill-leader";
/// A deployment lists a job's splits and the files of its state.
const MAX_MESSAGE: usize = 256 << 20;

/// Gets the bytes of the package with this hash, or says why it cannot.
pub type Fetch = Arc<dyn Fn([u8; 32]) -> BoxFuture<'static, Result<Vec<u8>, String>> + Send + Sync>;

fn state_version(metadata: &mut MetadataMap) {
    metadata.insert(VERSION_HEADER, VERSION.into());
}

fn header<T: FromStr>(metadata: &MetadataMap, name: &str) -> Option<T> {
    metadata.get(name)?.to_str().ok()?.parse().ok()
}

/// The error is the other side's version.
fn check_version(metadata: &MetadataMap) -> Result<(), String> {
    let theirs = header::<u32>(metadata, VERSION_HEADER);
    if theirs == Some(VERSION) { Ok(()) } else { Err(theirs.map_or("none".into(), |it| it.to_string())) }
}

fn mismatch(job_manager: &str, task_manager: &str) -> String {
    format!(
        "the JobManager speaks protocol version {job_manager} and the TaskManager {task_manager}. Run the same release \
         of Tidemill on both"
    )
}

/// Ends when either side does, which breaks the link.
async fn receive<T>(mut stream: Streaming<T>, to: UnboundedSender<T>) {
    let forward = async { while stream.message().await.ok().flatten().is_some_and(|it| to.send(it).is_ok()) {} };
    tokio::select! {
        () = forward => {}
        () = to.closed() => {}
    }
}
