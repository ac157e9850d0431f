//! Carries one REST request from a standby to the leader, and its response back.

use bytes::Bytes;
use futures::StreamExt;
use futures::channel::mpsc::{self, Receiver, Sender};
use futures::stream::BoxStream;
use tonic::Streaming;

/// Chunks on their way, in each direction.
const WINDOW: usize = 4;

/// One end. Chunks arrive as they were sent, and a sender waits for a slow reader.
pub struct Tunnel {
    pub outgoing: Sender<Bytes>,
    /// Ends when the other end is dropped or the connection breaks, and does not tell which.
    pub incoming: BoxStream<'static, Bytes>,
}

pub(super) fn channel() -> (Sender<Bytes>, Receiver<Bytes>) {
    mpsc::channel(WINDOW)
}

/// `connection` is kept for as long as they are read.
pub(super) fn chunks(stream: Streaming<Bytes>, connection: impl Send + 'static) -> BoxStream<'static, Bytes> {
    stream.scan(connection, |_, chunk| std::future::ready(chunk.ok())).boxed()
}
