//! Takes the REST server's connections, with TLS or without.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use axum::extract::connect_info::Connected;
use axum::serve::{IncomingStream, Listener};
use tidemill_protocol::security::{Security, Wire};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::timeout;

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

pub struct Door {
    listener: TcpListener,
    security: Security,
    /// Each goes at its own pace, so that a silent client holds up no other.
    handshakes: JoinSet<Option<(Box<dyn Wire>, SocketAddr)>>,
}

/// Where a request comes from.
#[derive(Clone)]
pub struct Peer(pub SocketAddr);

impl Door {
    pub fn new(listener: TcpListener, security: Security) -> Self {
        Self { listener, security, handshakes: JoinSet::new() }
    }
}

impl Listener for Door {
    type Io = Box<dyn Wire>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, from) = Listener::accept(&mut self.listener) => {
                    let security = self.security.clone();
                    // The client is told what was wrong, and a log of it would be any stranger's to fill.
                    let handshake = async move { Some((timeout(HANDSHAKE_TIME, security.accept(stream)).await.ok()?.ok()?, from)) };
                    self.handshakes.spawn(handshake);
                }
                Some(shaken) = self.handshakes.join_next() => {
                    if let Ok(Some(connection)) = shaken {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}

impl Connected<IncomingStream<'_, Door>> for Peer {
    fn connect_info(stream: IncomingStream<'_, Door>) -> Self {
        Self(*stream.remote_addr())
    }
}
