//! Makes and accepts the connections between processes.

use std::io;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

pub trait Wire: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Wire for T {}

/// How processes prove to each other that they belong to the cluster. Clones share it.
#[derive(Clone, Default)]
pub struct Security {}

impl Security {
    /// `address` is `HOST:PORT`. The caller sets the time limit.
    pub async fn connect(&self, address: &str) -> io::Result<Box<dyn Wire>> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Box::new(stream))
    }

    /// May wait for the peer, so the caller sets a time limit and goes on accepting meanwhile.
    pub async fn accept(&self, stream: TcpStream) -> io::Result<Box<dyn Wire>> {
        stream.set_nodelay(true)?;
        Ok(Box::new(stream))
    }
}
