//! Where a server is, and connecting to it.

use std::fmt;
use std::io;
use std::net::IpAddr;
use std::str::FromStr;

use bytes::Bytes;
use http::Uri;
use http::uri::Authority;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;

/// A request's body.
pub type Outgoing = UnsyncBoxBody<Bytes, io::Error>;

#[derive(Clone)]
pub struct Endpoint {
    pub is_tls: bool,
    pub authority: Authority,
    /// Where a proxy has put the server's root, with no slash at its end.
    pub base: String,
}

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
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

    /// Whether it is surely this machine. `serve` prints 0.0.0.0 if it listens on every address.
    pub fn is_local(&self) -> bool {
        match self.host().parse::<IpAddr>().map(|address| address.to_canonical()) {
            Ok(address) => address.is_loopback() || address.is_unspecified(),
            Err(_) => self.host().eq_ignore_ascii_case("localhost"),
        }
    }

    pub async fn connect(&self, tls: Option<&TlsConnector>) -> io::Result<SendRequest<Outgoing>> {
        let port = self.authority.port_u16().unwrap_or(if self.is_tls { 443 } else { 80 });
        let stream = TcpStream::connect((self.host(), port)).await?;
        stream.set_nodelay(true)?;
        match tls {
            None => start_http(stream).await,
            Some(tls) => {
                let name = ServerName::try_from(self.host().to_owned()).map_err(io::Error::other)?;
                start_http(tls.connect(name, stream).await?).await
            }
        }
    }
}

async fn start_http(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> io::Result<SendRequest<Outgoing>> {
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    tokio::spawn(connection);
    Ok(sender)
}
