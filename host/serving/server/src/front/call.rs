//! A call of a function, from its head to the end of its response.
//!
//! The call is matched to its [`Target`], and its headers are rewritten to what the function should see. It is
//! admitted and run, here or on another node, and its response is confined to its origin. All that admission gave
//! it is held by the response's body, so it is given back however the call ends.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{CONNECTION, EXPECT, PROXY_AUTHORIZATION, TE, TRANSFER_ENCODING, UPGRADE};
use http::request::Parts;
use http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::sync::SetOnce;
use warpbox_body::holding;
use warpbox_cell::{Body, BoxError};
use warpbox_runtime::Code;

use super::exchange::{Exchange, REQUEST_ID};
use super::forwarded::{self, Source};
use super::preflight;
use super::target::Target;
use crate::error::{Failure, Outcome};
use crate::http::Inbound;
use crate::shared::Shared;
use crate::state;

/// These describe the client's connection, so the function does not get them.
const HOP_BY_HOP: [HeaderName; 7] = [
    CONNECTION,
    EXPECT,
    PROXY_AUTHORIZATION,
    TE,
    TRANSFER_ENCODING,
    UPGRADE,
    HeaderName::from_static("keep-alive"),
];
const TOO_LARGE: &str = "send less, or ask the operator to raise `body-size`";
const HOST_COOKIE: &str = "a `__Host-` cookie was dropped, since other tenants share this host name; \
    name it `__Secure-`, or ask the operator for a host name of the tenant's own (`tenant-domain`)";

pub async fn answer(
    server: &Shared,
    exchange: &mut Exchange,
    request: Request<Incoming>,
) -> Outcome<Response<Body>> {
    let (mut head, body) = request.into_parts();
    if head.method == Method::CONNECT || !head.uri.path().starts_with('/') {
        return Err(Failure::invalid("this server is no proxy; ask for a path that starts with `/`"));
    }
    let host = match forwarded::named_host(&head)? {
        Some(host) => host,
        None => server.address.to_string().parse().map_err(Failure::internal)?,
    };
    // A proxy may pass on a page's own `x-forwarded-host`, so that has no say in which origin this is.
    let host_owner = server.door.tenant_at(host.host());
    let source = Source::direct(exchange.peer.ip(), server.scheme.clone(), host)
        .believing(&server.door.trusted_proxies, &head.headers);
    exchange.client = Some(source.client);

    let target = match find(server, host_owner.as_deref(), &mut head).await {
        Ok(target) => target,
        Err(failure) if failure.status == StatusCode::UNAUTHORIZED => {
            return preflight::answer(&head).ok_or(failure);
        }
        Err(failure) => return Err(failure),
    };
    exchange.calls(&target);
    exchange.connection = Some(server.admission.charge_connection(&target.tenant)?);

    let origin = target.origin;
    let prefix = format!("{}{}", source.base, target.prefix);
    rewrite(&mut head, exchange, &source, &target)?;
    source.write(&prefix, &mut head.headers)?;
    let mut response = invoke(server, exchange, target, head, body).await?;
    if origin.confine(&prefix, response.headers_mut()) {
        exchange.note(HOST_COOKIE.into());
    }
    Ok(response)
}

async fn find(server: &Shared, host_owner: Option<&str>, head: &mut Parts) -> Outcome<Target> {
    let target = Target::find(&server.site, host_owner, head);
    // The function, or the key, may have just been made through another node.
    if let Some(cluster) = &server.cluster
        && may_be_stale(&target, head)
    {
        cluster.refresh().await;
        return Target::find(&server.site, host_owner, head);
    }
    target
}

/// Whether a newer mirror might find the function, or know the key.
fn may_be_stale(found: &Outcome<Target>, head: &Parts) -> bool {
    match found {
        Ok(target) => !target.has_key() && state::seems_keyed(&head.headers),
        Err(_) => true,
    }
}

/// Runs the function, here or on another node.
async fn invoke(
    server: &Shared,
    exchange: &mut Exchange,
    target: Target,
    head: Parts,
    body: Incoming,
) -> Outcome<Response<Body>> {
    let terms = target.tenant.terms();
    let body = Inbound::new(body, server.limits.stall_timeout, terms.quota.body_size, TOO_LARGE)?;

    // Whatever the function makes of a body that breaks a limit, the client is told of the limit.
    let broken = Arc::new(SetOnce::new());
    let tell = broken.clone();
    let body = body.map_err(move |failure: Failure| {
        let _ = tell.set(failure.clone().cut_off());
        BoxError::from(failure)
    });
    let mut request = Request::from_parts(head, body.boxed_unsync());
    request.extensions_mut().insert(exchange.meter());
    let run = async {
        if let Some(cluster) = &server.cluster {
            return cluster.route(exchange, target, request).await;
        }
        let ticket = server.admission.admit(&target.tenant, &terms).await?;
        let response =
            server.cells.invoke(target.latest()?, terms.for_cells.clone(), &exchange.id, request).await?;
        Ok(response.map(|body| holding(body, ticket)))
    };
    let response = tokio::select! {
        biased;
        failure = broken.wait() => return Err(failure.clone()),
        response = run => response.map_err(|failure| broken.get().cloned().unwrap_or(failure))?,
    };
    if response.status().is_informational() {
        let message = format!(
            "the function answered with the status {}, which cannot end a request",
            response.status().as_u16()
        );
        return Err(Failure::new(StatusCode::BAD_GATEWAY, Code::Unsupported, message));
    }
    let began = Instant::now();
    let patience = terms.quota.in_cell.request_timeout;
    Ok(response.map(|body| Answer { body, broken, began, patience }.boxed_unsync()))
}

/// Gives the request the URL that the function should see, and its id.
fn rewrite(head: &mut Parts, exchange: &Exchange, source: &Source, target: &Target) -> Outcome<()> {
    let whole = head.uri.path_and_query().map_or("/", |path| path.as_str());
    let rest = whole.strip_prefix(&target.prefix).unwrap_or(whole);
    let path = if rest.starts_with('/') { rest.into() } else { format!("/{rest}") };
    let uri = Uri::builder().scheme(source.scheme.clone()).authority(source.host.clone());
    head.uri = uri.path_and_query(path).build().map_err(Failure::internal)?;

    for name in HOP_BY_HOP {
        head.headers.remove(name);
    }
    head.headers.insert(REQUEST_ID, HeaderValue::from_str(&exchange.id).map_err(Failure::internal)?);
    Ok(())
}

/// A function's response on its way out.
struct Answer {
    body: Body,
    /// Why the request's body failed, if it did.
    broken: Arc<SetOnce<Failure>>,
    /// The cell times the function. This times a client that reads slowly.
    began: Instant,
    patience: Duration,
}

impl http_body::Body for Answer {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        Poll::Ready(match self.broken.get() {
            Some(failure) => Some(Err(failure.clone().into())),
            None if matches!(frame, Some(Ok(_))) && self.began.elapsed() > self.patience => {
                let message = "the client did not read the response within `request-timeout`";
                let failure = Failure::new(StatusCode::BAD_GATEWAY, Code::TimedOut, message);
                Some(Err(failure.cut_off().into()))
            }
            None => frame,
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
