//! Turns a shared secret into the key of a certificate authority, with which each process certifies itself.
//!
//! So the secret never leaves the process, and a link is as private and as hard to tamper with as under any other TLS.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PKCS_ED25519};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};

use super::Identity;

/// Processes that differ in either of these do not know each other.
const CONTEXT: &str = "tidemill security.internal.secret authority key v1";
const AUTHORITY: &str = "Tidemill cluster";
/// What comes before the 32 bytes of an Ed25519 key in PKCS #8 (RFC 8410).
const PKCS8_START: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

/// Also returns the authority's certificate.
pub(super) fn derive(secret: &str) -> Result<(Identity, CertificateDer<'static>), rcgen::Error> {
    let key = PrivatePkcs8KeyDer::from([PKCS8_START, &blake3::derive_key(CONTEXT, secret.as_bytes())].concat());
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, AUTHORITY);
    let authority = CertifiedIssuer::self_signed(params, KeyPair::from_pkcs8_der_and_sign_algo(&key, &PKCS_ED25519)?)?;

    let key = KeyPair::generate_for(&PKCS_ED25519)?;
    let certificate = CertificateParams::default().signed_by(&key, &authority)?;
    let identity = Identity(vec![certificate.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into());
    Ok((identity, authority.der().clone()))
}
