//! A call of a function.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{CONNECTION, EXPECT, HOST, PROXY_AUTHORIZATION, TE, TRANSFER_ENCODING, UPGRADE};
use http::request::Parts;
use http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::sync::SetOnce;
use warpbox_cell::{Body, BoxError};
use warpbox_cluster::holding;
use warpbox_runtime::Code;

use super::exchange::{Exchange, REQUEST_ID};
use super::target::Target;
use crate::error::{Failure, Outcome};
use crate::http::Inbound;
use crate::server::Shared;
use crate::state;

/// These are about the client's connection, which is not the function's.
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

pub async fn answer(
    server: &Shared,
    exchange: &mut Exchange,
    request: Request<Incoming>,
) -> Outcome<Response<Body>> {
    let (mut head, body) = request.into_parts();
    if head.method == Method::CONNECT || !head.uri.path().starts_with('/') {
        return Err(Failure::invalid("this server is no proxy; ask for a path that starts with `/`"));
    }
    let mut target = Target::find(&server.site, &mut head);
    // The function, or the key, may have just been made through another node.
    if let Some(cluster) = &server.cluster
        && target.as_ref().map_or(true, |target| !target.has_key() && state::seems_keyed(&head.headers))
    {
        cluster.refresh().await;
        target = Target::find(&server.site, &mut head);
    }
    let target = target?;
    exchange.calls(target.tenant.clone(), &target.function.name);
    let terms = target.tenant.terms();
    let body = Inbound::new(body, server.limits.stall_timeout, terms.quota.body_size, TOO_LARGE)?;
    rewrite(server, exchange, &target, &mut head)?;

    // Whatever the function makes of a body that breaks a limit, the client is told of the limit.
    let broken = Arc::new(SetOnce::new());
    let tell = broken.clone();
    let body = body.map_err(move |failure: Failure| {
        let _ = tell.set(failure.clone());
        BoxError::from(failure.error)
    });
    let request = Request::from_parts(head, body.boxed_unsync());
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
    let (began, patience) = (Instant::now(), terms.quota.request_timeout);
    Ok(response.map(|body| Answer { body, broken, began, patience }.boxed_unsync()))
}

/// Makes the request what the function should see.
fn rewrite(server: &Shared, exchange: &Exchange, target: &Target, head: &mut Parts) -> Outcome<()> {
    let whole = head.uri.path_and_query().map_or("/", |path| path.as_str());
    let rest = whole.strip_prefix(&target.prefix).unwrap_or(whole);
    let path = if rest.starts_with('/') { rest.into() } else { format!("/{rest}") };
    let named = head.uri.authority().map(|authority| authority.as_str().as_bytes());
    let authority = named.or(head.headers.get(HOST).map(HeaderValue::as_bytes));
    let authority = authority.map_or_else(|| server.address.to_string().into_bytes(), Vec::from);
    let uri = Uri::builder().scheme(server.scheme.clone()).authority(authority).path_and_query(path).build();
    head.uri = uri.map_err(|_| Failure::invalid("the `Host` header is not a host and port"))?;

    for name in HOP_BY_HOP {
        head.headers.remove(name);
    }
    let value = |text: &str| HeaderValue::from_str(text).map_err(Failure::internal);
    head.headers.insert(REQUEST_ID, value(&exchange.id)?);
    head.headers.insert("x-forwarded-prefix", value(&target.prefix)?);
    head.headers.append("x-forwarded-for", value(&exchange.peer.ip().to_canonical().to_string())?);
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
            Some(failure) => Some(Err(failure.error.clone().into())),
            None if matches!(frame, Some(Ok(_))) && self.began.elapsed() > self.patience => {
                Some(Err(Code::TimedOut
                    .because("the client did not read the response within `request-timeout`")
                    .into()))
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
