//! TLS from PEM files: for the server, and for clients of it and of NATS.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore, ServerConfig};
use warpbox_runtime::{Code, Error, Result};

use crate::files;

/// PEM files.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `certificate` and `key`")]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// wasi:http builds ring already, and any other provider takes minutes more.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, as the manual says")]
fn crypto() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

pub fn acceptor(own: &Tls) -> Result<TlsAcceptor> {
    let chain = certificates(&own.certificate)?;
    let key = private_key(&own.key)?;
    let builder = ServerConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions();
    let config = builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    let mut config = config.map_err(|error| mismatch(own, &error))?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

/// With no `ca_file` it trusts the system's authorities, or the public ones on a system that has none.
pub fn tls_client(ca_file: Option<&Path>, own: Option<&Tls>) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    let authorities = match ca_file {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    roots.add_parsable_certificates(authorities);
    if roots.is_empty() {
        if let Some(path) = ca_file {
            return Err(no_section(path, "CERTIFICATE"));
        }
        roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    }
    let builder = ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions();
    let builder =
        builder.map_err(|error| Code::Other.because(error.to_string()))?.with_root_certificates(roots);
    let Some(own) = own else { return Ok(builder.with_no_client_auth()) };
    let config = builder.with_client_auth_cert(certificates(&own.certificate)?, private_key(&own.key)?);
    config.map_err(|error| mismatch(own, &error))
}

/// Joining files can leave a byte-order mark, or the end of another section, before a section. The
/// parser would pass over that section without a word.
fn read_pem(path: &Path) -> Result<Vec<u8>> {
    Ok(files::read_text(path)?.replace("-----BEGIN ", "\n-----BEGIN ").into())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found: Option<Vec<_>> =
        CertificateDer::pem_slice_iter(&read_pem(path)?).map(|one| one.ok()).collect();
    found.filter(|found| !found.is_empty()).ok_or_else(|| no_section(path, "CERTIFICATE"))
}

fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(&read_pem(path)?).map_err(|_| no_section(path, "PRIVATE KEY"))
}

fn no_section(path: &Path, section: &str) -> Error {
    Code::InvalidArgument.because(format!(
        "{path:?} has no whole `BEGIN {section}` section; give a PEM file that is not encrypted"
    ))
}

fn mismatch(Tls { certificate, key }: &Tls, error: &rustls::Error) -> Error {
    Code::InvalidArgument.because(format!(
        "cannot use the key {key:?} with the certificate {certificate:?}: {error}. \
         The first certificate in that file must be this key's"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_certificate_of_a_chain_is_lost_however_it_was_put_together() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let [a, b] = ["YQ==", "Yg=="]
            .map(|text| format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----"));
        for text in [
            format!("{a}{b}"),
            format!("\u{feff}{a}\n\u{feff}{b}\n\n").replace('\n', "\r\n"),
            format!("subject=a\n{a}\n{b}").replace('\n', " \n    "),
        ] {
            std::fs::write(&file, &text).unwrap();
            assert_eq!(
                certificates(file.path()).unwrap(),
                [&b"a"[..], b"b"].map(CertificateDer::from),
                "{text}"
            );
        }
    }
}
