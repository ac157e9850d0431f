//! Makes and accepts the connections between processes.
//!
//! They are plain, or else mutual TLS. A shared secret is only another way to come by the certificates.

mod members;
mod pem;
mod secret;

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::version::TLS13;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use self::members::Members;

pub trait Wire: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Wire for T {}

/// How processes prove to each other that they belong to the cluster. Clones share it.
#[derive(Clone, Default)]
pub struct Security {
    acceptor: Option<TlsAcceptor>,
    connector: Option<TlsConnector>,
}

/// A certificate, those between it and its authority, and its key.
struct Identity(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

impl Security {
    /// Trusts whoever has the same secret.
    pub fn from_secret(secret: &str) -> io::Result<Self> {
        let (identity, authority) = secret::derive(secret).map_err(io::Error::other)?;
        Self::mutual(identity, vec![authority])
    }

    /// Trusts whoever has a certificate from an authority in `ca`.
    pub fn from_pem(certificate: &Path, key: &Path, ca: &Path) -> io::Result<Self> {
        Self::mutual(pem::identity(certificate, key)?, pem::certificates(ca)?)
    }

    /// For a server whose clients prove who they are in some other way. It only accepts.
    pub fn for_server(certificate: &Path, key: &Path) -> io::Result<Self> {
        let Identity(chain, key) = pem::identity(certificate, key)?;
        let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let server = builder.and_then(|it| it.with_no_client_auth().with_single_cert(chain, key)).map_err(unfit)?;
        Ok(Self { acceptor: Some(Arc::new(server).into()), connector: None })
    }

    fn mutual(Identity(chain, key): Identity, authorities: Vec<CertificateDer<'static>>) -> io::Result<Self> {
        let mut roots = RootCertStore::empty();
        authorities.into_iter().try_for_each(|authority| roots.add(authority)).map_err(unfit)?;
        let roots = Arc::new(roots);
        let clients = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider()).build();
        let server =
            ServerConfig::builder_with_provider(provider()).with_protocol_versions(&[&TLS13]).map_err(unfit)?;
        let server = server.with_client_cert_verifier(clients.map_err(io::Error::other)?);
        let mut server = server.with_single_cert(chain.clone(), key.clone_key()).map_err(unfit)?;
        // A peer that never reads them would reset the connection as it closed it, and lose what it sent last.
        server.send_tls13_tickets = 0;
        let client =
            ClientConfig::builder_with_provider(provider()).with_protocol_versions(&[&TLS13]).map_err(unfit)?;
        let servers = Members { roots, algorithms: provider().signature_verification_algorithms };
        let client = client.dangerous().with_custom_certificate_verifier(Arc::new(servers));
        let client = client.with_client_auth_cert(chain, key).map_err(unfit)?;
        Ok(Self { acceptor: Some(Arc::new(server).into()), connector: Some(Arc::new(client).into()) })
    }

    /// `address` is `HOST:PORT`. The caller sets the time limit.
    pub async fn connect(&self, address: &str) -> io::Result<Box<dyn Wire>> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let Some(connector) = &self.connector else { return Ok(Box::new(stream)) };
        let unchecked_name = ServerName::from(IpAddr::from(Ipv4Addr::UNSPECIFIED));
        Ok(Box::new(connector.connect(unchecked_name, stream).await.map_err(stranger)?))
    }

    /// May wait for the peer, so the caller sets a time limit and goes on accepting meanwhile.
    pub async fn accept(&self, stream: TcpStream) -> io::Result<Box<dyn Wire>> {
        stream.set_nodelay(true)?;
        let Some(acceptor) = &self.acceptor else { return Ok(Box::new(stream)) };
        Ok(Box::new(acceptor.accept(stream).await.map_err(stranger)?))
    }
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

fn unfit(error: rustls::Error) -> io::Error {
    io::Error::other(match error {
        rustls::Error::InconsistentKeys(_) => "the key is not that of the first certificate in the file".into(),
        other => other.to_string(),
    })
}

fn stranger(error: io::Error) -> io::Error {
    let remedy = "Give all processes the same security.internal.secret, or certificates from the same authority";
    io::Error::new(error.kind(), format!("the TLS handshake failed ({error}). {remedy}"))
}
