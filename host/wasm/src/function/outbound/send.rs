//! One HTTP exchange with an address that has been checked. wasmtime's own client would resolve the
//! name again, and might then get another answer.

use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::uri::Scheme;
use http::{Request, Response, Uri};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{Sleep, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, client::Resumption};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody};

use crate::executor::Lane;

/// For each wait that the guest sets no limit on, as in wasmtime.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

#[allow(deprecated, reason = "ring has no post-quantum key exchange, as the manual says")]
static TLS: LazyLock<TlsConnector> = LazyLock::new(|| {
    let roots = RootCertStore::from_iter(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    let builder = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().expect("ring supports them");
    let mut config = builder.with_root_certificates(roots).with_no_client_auth();
    // All tenants use this, and must not share sessions.
    config.resumption = Resumption::disabled();
    Arc::new(config).into()
});

pub(super) struct Timeouts {
    pub connect: Duration,
    first_byte: Duration,
    between_bytes: Duration,
}

impl Timeouts {
    pub fn of(options: Option<RequestOptions>) -> Self {
        let options = options.unwrap_or_default();
        Self {
            connect: options.connect_timeout.unwrap_or(DEFAULT_TIMEOUT),
            first_byte: options.first_byte_timeout.unwrap_or(DEFAULT_TIMEOUT),
            between_bytes: options.between_bytes_timeout.unwrap_or(DEFAULT_TIMEOUT),
        }
    }
}

pub(super) trait Transport: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Transport for T {}

/// To the first of `addresses` that answers. With TLS, it must have a certificate for the URI's host.
pub(super) async fn connect(uri: &Uri, addresses: &[SocketAddr]) -> Result<Box<dyn Transport>, Error> {
    let stream = TcpStream::connect(addresses).await.map_err(Error::Connect)?;
    if uri.scheme() != Some(&Scheme::HTTPS) {
        return Ok(Box::new(stream));
    }
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    let name = ServerName::try_from(host.to_owned()).map_err(Error::InvalidDnsNameError)?;
    Ok(Box::new(TLS.connect(name, stream).await.map_err(Error::Tls)?))
}

/// Sends the request. The connection lasts until it ends by itself, or the task is dropped.
pub(super) async fn exchange(
    lane: &Lane,
    transport: Box<dyn Transport>,
    mut request: Request<WasiBody>,
    timeouts: &Timeouts,
) -> Result<(Response<WasiBody>, async_task::Task<hyper::Result<()>>), Error> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(transport)).await.map_err(Error::Hyper)?;
    let connection = lane.spawn(connection);
    // The `Host` header has the rest.
    *request.uri_mut() = request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
    let answered = timeout(timeouts.first_byte, sender.send_request(request)).await;
    let response = answered.map_err(|_| Error::ConnectionReadTimeout)?.map_err(Error::Hyper)?;
    let timed = |body| TimedBody { body, limit: timeouts.between_bytes, silence: None }.boxed_unsync();
    Ok((response.map(timed), connection))
}

/// Fails when a piece is waited for longer than its limit.
struct TimedBody {
    body: Incoming,
    limit: Duration,
    silence: Option<Pin<Box<Sleep>>>,
}

impl Body for TimedBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) {
            self.silence = None;
            return Poll::Ready(frame.map(|frame| frame.map_err(Error::Hyper)));
        }
        let limit = self.limit;
        let silence = self.silence.get_or_insert_with(|| Box::pin(tokio::time::sleep(limit)));
        ready!(silence.as_mut().poll(context));
        Poll::Ready(Some(Err(Error::ConnectionReadTimeout)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
