//! The `sslmode` and `sslrootcert` of a URL, as libpq reads them.

use std::io::Read;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tidemill_storage::Disk;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

const MAX_ROOTS_BYTES: u64 = 4 << 20;

pub(super) fn connector(
    mode: Option<&str>,
    roots: Option<&str>,
    disk: &Disk,
) -> Result<(SslMode, MakeRustlsConnect), String> {
    let (mode, verifies) = match mode {
        Some("disable") => (SslMode::Disable, false),
        None | Some("prefer") if roots.is_none() => (SslMode::Prefer, false),
        None | Some("prefer" | "require") => (SslMode::Require, roots.is_some()),
        Some("verify-full") => (SslMode::Require, true),
        Some(_) => return Err("its sslmode must be disable, prefer, require or verify-full".into()),
    };
    let provider = Arc::new(aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?;
    let builder = match roots.filter(|&roots| roots != "system") {
        _ if !verifies => builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyServer(provider))),
        Some(path) => builder.with_root_certificates(read_roots(path, disk)?),
        None => {
            let none = |_| "this machine has no root certificates. Name a file of them with sslrootcert".to_owned();
            return Ok((mode, MakeRustlsConnect::with_native_certs().map_err(none)?.0));
        }
    };
    Ok((mode, MakeRustlsConnect::new(builder.with_no_client_auth())))
}

fn read_roots(path: &str, disk: &Disk) -> Result<RootCertStore, String> {
    let (mut pem, mut roots) = (Vec::new(), RootCertStore::empty());
    let read = disk.open(path.as_ref()).and_then(|file| file.take(MAX_ROOTS_BYTES).read_to_end(&mut pem));
    read.map_err(|error| format!("cannot read its sslrootcert, {path}: {error}"))?;
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&pem).map_while(Result::ok));
    if roots.is_empty() { Err(format!("its sslrootcert, {path}, holds no PEM certificate")) } else { Ok(roots) }
}

/// Encrypts without asking who the server is, which is all that `prefer` and `require` promise.
#[derive(Debug)]
struct AnyServer(Arc<CryptoProvider>);

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signed, &self.0.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signed, &self.0.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}
