//! Certificates and keys from PEM files.

use std::io;
use std::path::Path;

use rustls::pki_types::pem::{Error, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::Identity;

pub(super) fn identity(certificate: &Path, key: &Path) -> io::Result<Identity> {
    let chain = certificates(certificate)?;
    Ok(Identity(chain, PrivateKeyDer::from_pem_file(key).map_err(|it| unreadable(key, "unencrypted private key", it))?))
}

pub fn certificates(file: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let read = read.and_then(|all| if all.is_empty() { Err(Error::NoItemsFound) } else { Ok(all) });
    read.map_err(|error| unreadable(file, "certificate", error))
}

/// The parser's own words may quote the file.
fn unreadable(file: &Path, wanted: &str, error: Error) -> io::Error {
    io::Error::other(match error {
        Error::Io(error) => format!("cannot read {}: {error}", file.display()),
        _ => format!("{} holds no {wanted} in PEM form", file.display()),
    })
}
