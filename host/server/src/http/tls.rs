//! The server's certificate.

use std::path::Path;
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use warpbox_runtime::{Code, Error, Result};

use crate::config::Tls;
use crate::error::cannot;

/// For servers and clients alike. wasi:http builds ring already, and any other provider takes minutes more.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, as the manual says")]
pub fn crypto() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

pub fn acceptor(Tls { certificate, key }: &Tls) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain
        .and_then(|chain: Vec<_>| if chain.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(chain) });
    let chain = chain.map_err(|error| unreadable(certificate, "CERTIFICATE", error))?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, "PRIVATE KEY", error))?;
    let builder = ServerConfig::builder_with_provider(crypto());
    let config = builder.with_safe_default_protocol_versions();
    let mut config = config
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
        .map_err(|error| {
            Code::InvalidArgument.because(format!(
                "cannot use the key {key:?} with the certificate {certificate:?}: {error}. \
             The first certificate in that file must be this key's"
            ))
        })?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

fn unreadable(path: &Path, section: &str, error: pem::Error) -> Error {
    match error {
        pem::Error::Io(error) => cannot("read", path, &error),
        _ => Code::InvalidArgument.because(format!(
            "{path:?} has no whole `BEGIN {section}` section; give a PEM file that is not encrypted"
        )),
    }
}
