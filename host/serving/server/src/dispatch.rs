//! Where every request starts: it goes to the server's own routes, or to a function.

use std::net::SocketAddr;
use std::sync::Arc;

use bytesize::ByteSize;
use http::header::CONNECTION;
use http::{HeaderValue, Request, Response, StatusCode};
use hyper::body::Incoming;
use warpbox_cell::Body;

use crate::admin;
use crate::api::PREFIX;
use crate::error::{Failure, Outcome};
use crate::front::{Exchange, call};
use crate::shared::Shared;

pub async fn answer(server: Arc<Shared>, peer: SocketAddr, request: Request<Incoming>) -> Response<Body> {
    let mut exchange = Exchange::begin(server.ids.next(), peer, &request);
    let outcome = route(server.clone(), &mut exchange, request).await;
    let mut response = exchange.respond(outcome);
    if server.cluster.as_ref().is_some_and(|cluster| cluster.peers.is_leaving()) {
        // So that no client is sending on this connection at the moment when it is closed.
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

async fn route(
    server: Arc<Shared>,
    exchange: &mut Exchange,
    request: Request<Incoming>,
) -> Outcome<Response<Body>> {
    check_size(&request, server.limits.header_size)?;
    match request.uri().path().strip_prefix(PREFIX) {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => {
            admin::answer(server, exchange, request).await
        }
        _ => call::answer(&server, exchange, request).await,
    }
}

fn check_size(request: &Request<Incoming>, limit: u64) -> Outcome<()> {
    let lines =
        request.headers().iter().map(|(name, value)| name.as_str().len() + value.len() + ": \r\n".len());
    let size = request.uri().path_and_query().map_or(0, |path| path.as_str().len()) + lines.sum::<usize>();
    if size as u64 <= limit {
        return Ok(());
    }
    let message = format!(
        "the request's URL and headers take {size} bytes, and the limit is {} (`header-size`); send data in the body",
        ByteSize(limit)
    );
    Err(Failure::over_quota(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, message))
}
