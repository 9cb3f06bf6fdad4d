//! Where a server is, and connecting to it.

use std::fmt;
use std::io;
use std::str::FromStr;

use http::Uri;
use http::uri::Authority;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;

use super::Outgoing;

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
