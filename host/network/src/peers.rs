//! Makes and accepts the connections. Of two TaskManagers, the one with the lesser id dials, when it first needs to.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tidemill_protocol::security::{Security, Wire};
use tidemill_protocol::{Heartbeats, Peer, VERSION};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle as Runtime;
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;

use crate::channel::Handle;
use crate::connection::{Silence, serve};
use crate::link::{End, Link};
use crate::wire::{Credit, Hello, invalid};
use crate::{ChannelId, Inlet, Outlet, Owner, Receiver, Wanted};

/// More callers wait until one of these has gone.
const MAX_CALLERS: usize = 4096;
/// After a failure to accept, such as for want of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

type Stream = Box<dyn Wire>;

/// A TaskManager's way to the others. Clones share it, and the port closes with the last of them.
#[derive(Clone)]
pub struct Network {
    peers: Arc<Peers>,
    _listening: Arc<Listening>,
}

struct Peers {
    id: String,
    security: Security,
    heartbeats: Heartbeats,
    runtime: Runtime,
    /// A link lives for as long as it has a connection or a channel.
    links: Mutex<HashMap<String, Weak<Link>>>,
}

struct Listening(AbortHandle);

impl Drop for Listening {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Network {
    /// Runs on the current tokio runtime. `id` is what a [`Peer`] calls this TaskManager.
    pub fn start(id: String, listener: TcpListener, security: Security, heartbeats: Heartbeats) -> Self {
        let peers = Arc::new(Peers { id, security, heartbeats, runtime: Runtime::current(), links: Mutex::default() });
        let listening = Listening(tokio::spawn(peers.clone().listen(listener)).abort_handle());
        Self { peers, _listening: Arc::new(listening) }
    }

    pub fn id(&self) -> &str {
        &self.peers.id
    }

    pub fn outlet(&self, peer: &Peer, id: ChannelId, owner: Arc<dyn Owner>) -> Outlet {
        Outlet(self.open(peer, id, End::sending(owner)))
    }

    /// The outlet may send so many `batches` before it is granted more.
    pub fn inlet(&self, peer: &Peer, id: ChannelId, to: Arc<dyn Receiver>, batches: usize, wanted: Wanted) -> Inlet {
        Inlet(self.open(peer, id, End::receiving(to, Credit { batches: batches as u64, wanted })))
    }

    fn open(&self, peer: &Peer, id: ChannelId, end: End) -> Handle {
        let link = self.peers.link(&peer.id);
        link.address.get_or_init(|| peer.address.clone());
        if link.open(id, end, self.peers.id < peer.id) {
            self.peers.runtime.spawn(self.peers.clone().call(peer.clone(), link.clone()));
        }
        Handle { link, id }
    }
}

impl Peers {
    fn link(&self, peer: &str) -> Arc<Link> {
        let mut links = self.links.lock();
        links.get(peer).and_then(Weak::upgrade).unwrap_or_else(|| {
            let link = Arc::<Link>::default();
            links.retain(|_, link| link.strong_count() > 0);
            links.insert(peer.to_owned(), Arc::downgrade(&link));
            link
        })
    }

    async fn call(self: Arc<Self>, peer: Peer, link: Arc<Link>) {
        loop {
            let error = match self.in_time(self.dial(&peer)).await {
                Ok(stream) => serve(&link, stream, self.heartbeats).await,
                Err(error) => error,
            };
            if !part(&link, &error) {
                return;
            }
        }
    }

    async fn dial(&self, peer: &Peer) -> io::Result<Stream> {
        let mut stream = self.security.connect(&peer.address).await?;
        let Hello { from, .. } = self.greet(&mut stream, &peer.id).await?;
        if from != peer.id {
            return Err(invalid("the address now belongs to another TaskManager"));
        }
        Ok(stream)
    }

    async fn listen(self: Arc<Self>, listener: TcpListener) {
        let places = Arc::new(Semaphore::new(MAX_CALLERS));
        while let Ok(place) = places.clone().acquire_owned().await {
            let (socket, address) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!("cannot accept a connection on the data port: {error}");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                    continue;
                }
            };
            let peers = self.clone();
            tokio::spawn(async move {
                match peers.in_time(peers.answer(socket)).await {
                    Ok((link, stream)) => peers.attend(&link, stream).await,
                    Err(error) => tracing::warn!("refused {address} on the data port: {}", plainly(&error)),
                }
                drop(place);
            });
        }
    }

    async fn answer(&self, socket: TcpStream) -> io::Result<(Arc<Link>, Stream)> {
        let mut stream = self.security.accept(socket).await?;
        let Hello { from, to, .. } = self.greet(&mut stream, "").await?;
        if to != self.id || from >= self.id {
            return Err(invalid("its call was meant for another TaskManager"));
        }
        Ok((self.link(&from), stream))
    }

    /// A peer calls again only when it has given up the connection before, which this side may not have noticed yet.
    async fn attend(&self, link: &Link, stream: Stream) {
        let (mut calls, mut this_call) = (link.calls.subscribe(), 0);
        link.calls.send_modify(|calls| {
            *calls += 1;
            this_call = *calls;
        });
        let _turn = link.turn.lock().await;
        let superseded = async { drop(calls.wait_for(|&latest| latest != this_call).await) };
        let error = tokio::select! {
            error = serve(link, stream, self.heartbeats) => error,
            () = superseded => io::Error::other("it has given the connection up"),
        };
        part(link, &error);
    }

    async fn greet(&self, stream: &mut Stream, to: &str) -> io::Result<Hello> {
        Hello { version: VERSION, from: self.id.clone(), to: to.to_owned() }.write(stream).await?;
        Hello::read(stream, VERSION).await
    }

    async fn in_time<T>(&self, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        let silence = Silence::new(self.heartbeats);
        tokio::select! {
            result = work => result,
            error = silence.lasts() => Err(error),
        }
    }
}

/// Returns whether any channel is left for another connection.
fn part(link: &Link, error: &io::Error) -> bool {
    let cause = plainly(error);
    tracing::info!("no longer connected to {}: {cause}", link.name());
    link.disconnect(&cause)
}

fn plainly(error: &io::Error) -> String {
    if error.kind() == ErrorKind::UnexpectedEof { "it closed the connection".to_owned() } else { error.to_string() }
}
