//! One connection, from its handshake to its close.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use warpbox_cell::Body;
use warpbox_runtime::Code;

use super::idle::{BusyGuard, Connection};
use super::socket::{Socket, SocketHandle};
use crate::config::Limits;
use crate::error::Failure;
use crate::reply;

/// How long a closing connection goes on reading. A socket that is closed with bytes unread is reset,
/// and its client may then never see why it was refused.
const LINGER: Duration = Duration::from_secs(2);
/// How often a connection that must close looks whether its request has ended.
const CLOSE_POLL: Duration = Duration::from_millis(50);
/// How often to look for a client that has left with some of its bytes unread.
const HANG_UP_POLL: Duration = Duration::from_millis(500);

pub struct ConnectionOptions {
    pub tls: Option<TlsAcceptor>,
    http: http1::Builder,
    header_timeout: Duration,
    stall_timeout: Duration,
}

impl ConnectionOptions {
    pub fn new(tls: Option<TlsAcceptor>, limits: &Limits) -> Self {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(limits.header_timeout);
        // hyper's own 431 has no body. With room to spare, most requests get ours, which names the limit.
        http.max_buf_size((2 * limits.header_size as usize).max(128 << 10));
        Self { tls, http, header_timeout: limits.header_timeout, stall_timeout: limits.stall_timeout }
    }
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub async fn serve<F: Future<Output = Response<Body>> + Send + 'static>(
    stream: TcpStream,
    options: &ConnectionOptions,
    connection: &Arc<Connection>,
    mut stopping: watch::Receiver<bool>,
    answer: impl Fn(Request<Incoming>) -> F,
) {
    let _ = stream.set_nodelay(true);
    let socket = Socket::new(stream, options.stall_timeout);
    let handle = socket.handle.clone();
    let write_stall = socket.write_stall.clone();
    // True if the server is stopping, and false if this connection is evicted to make room.
    let mut must_close = pin!(async {
        tokio::select! {
            () = connection.evicted() => false,
            _ = stopping.changed() => true,
        }
    });
    let stream: Box<dyn Stream> = match &options.tls {
        None => Box::new(socket),
        Some(tls) => tokio::select! {
            shaken = timeout(options.header_timeout, tls.accept(socket)) => match shaken {
                Ok(Ok(stream)) => Box::new(stream),
                Ok(Err(error)) => return tracing::debug!(%error, "a TLS handshake failed"),
                Err(_) => return,
            },
            _ = &mut must_close => return,
        },
    };

    let service = hyper::service::service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(write_stall.clone());
        let connection = connection.clone();
        let response = answer(request);
        Box::pin(async move {
            // Not sooner: hyper leaves this unpolled while the client has an earlier response to read.
            let busy = connection.begin_request();
            Ok::<_, Infallible>(response.await.map(|body| keeping_busy(body, busy)))
        })
    });
    let mut serving = options.http.serve_connection(TokioIo::new(stream), service);
    let ended = tokio::select! {
        biased;
        ended = &mut serving => ended,
        () = abandoned(connection, &handle) => return,
        is_stopping = &mut must_close => {
            std::pin::Pin::new(&mut serving).graceful_shutdown();
            let is_needed = || connection.is_busy() || (is_stopping && handle.is_blocked());
            while is_needed() && timeout(CLOSE_POLL, &mut serving).await.is_err() {}
            return;
        }
    };

    let parts = serving.into_parts();
    // A connection that is merely idle is closed without a word.
    let is_late = ended.is_err_and(|error| error.is_timeout()) && !parts.read_buf.is_empty();
    let mut stream = parts.io.into_inner();
    let close = async {
        if is_late {
            stream.write_all(header_timeout_response(options.header_timeout).as_bytes()).await?;
        }
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    tokio::select! {
        _ = timeout(LINGER, close) => {}
        _ = &mut must_close => {}
    }
}

async fn abandoned(connection: &Connection, handle: &SocketHandle) {
    while !(connection.is_busy() && handle.has_ended()) {
        tokio::time::sleep(HANG_UP_POLL).await;
    }
}

/// Only a body that is still being made keeps its connection busy, and admission bounds those. The
/// server's own are whole, and anyone could ask for them and never read.
fn keeping_busy(body: Body, busy: BusyGuard) -> Body {
    if http_body::Body::size_hint(&body).exact().is_some() {
        return body;
    }
    warpbox_body::holding(body, busy)
}

/// A whole response, since hyper answers nothing to headers that never end.
fn header_timeout_response(limit: Duration) -> String {
    let limit = humantime::format_duration(limit);
    let message =
        format!("the request's headers did not come within {limit} (`header-timeout`); send them at once");
    let failure = Failure::new(StatusCode::REQUEST_TIMEOUT, Code::TimedOut, message);
    let body = serde_json::to_string(&failure.refusal()).unwrap_or_default();
    let status = failure.status;
    let kind = reply::JSON;
    let length = body.len();
    format!(
        "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-type: {kind}\r\ncontent-length: {length}\r\n\r\n{body}"
    )
}
