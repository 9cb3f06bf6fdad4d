//! Where a server is, and connecting to it.

use std::fmt;
use std::io;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use http::Uri;
use http::uri::Authority;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};
use warpbox_runtime::{Code, Result, check_size};

use super::Outgoing;
use crate::files;

#[derive(Clone)]
pub struct Endpoint {
    pub is_tls: bool,
    pub authority: Authority,
    /// Where a proxy has put the server's root, with no slash at its end.
    pub base: String,
}

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        const FORM: &str = "expected a URL such as http://127.0.0.1:8080 or https://gpu.example.com";
        let uri: Uri = text.trim().parse().map_err(|_| FORM)?;
        let is_tls = match uri.scheme_str() {
            Some("https") => true,
            Some("http") => false,
            _ => return Err(FORM),
        };
        let authority = uri.authority().filter(|authority| {
            let is_bare = authority.as_str() == authority.host();
            !authority.as_str().contains('@') && (is_bare || authority.port().is_some())
        });
        Ok(Self {
            is_tls,
            authority: authority.ok_or(FORM)?.clone(),
            base: uri.path().trim_end_matches('/').into(),
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", if self.is_tls { "https" } else { "http" }, self.authority, self.base)
    }
}

impl Endpoint {
    fn host(&self) -> &str {
        self.authority.host().trim_matches(['[', ']'])
    }

    pub fn is_loopback(&self) -> bool {
        self.host() == "localhost" || self.host().parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback())
    }

    pub async fn connect(&self, tls: Option<&TlsConnector>) -> io::Result<SendRequest<Outgoing>> {
        let port = self.authority.port_u16().unwrap_or(if self.is_tls { 443 } else { 80 });
        let stream = TcpStream::connect((self.host(), port)).await?;
        stream.set_nodelay(true)?;
        match tls {
            None => speak(stream).await,
            Some(tls) => {
                let name = ServerName::try_from(self.host().to_owned()).map_err(io::Error::other)?;
                speak(tls.connect(name, stream).await?).await
            }
        }
    }
}

async fn speak(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> io::Result<SendRequest<Outgoing>> {
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    tokio::spawn(connection);
    Ok(sender)
}

pub fn connector(ca_file: Option<&Path>) -> Result<TlsConnector> {
    let mut roots = RootCertStore::empty();
    match ca_file {
        None => roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned()),
        Some(path) => {
            let text = files::read_text(path, |size| check_size("file", size, 16 << 20, "ca-file"))?;
            if roots.add_parsable_certificates(CertificateDer::pem_slice_iter(text.as_bytes()).flatten()).0
                == 0
            {
                return Err(
                    Code::InvalidArgument.because(format!("{path:?} holds no certificate; give a PEM file"))
                );
            }
        }
    }
    let builder = ClientConfig::builder_with_provider(warpbox_server::crypto());
    let builder = builder
        .with_safe_default_protocol_versions()
        .map_err(|error| Code::Other.because(error.to_string()))?;
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()).into())
}
