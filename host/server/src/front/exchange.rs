//! The record of one request. However the request ends, it is logged and counted once.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use http::{HeaderName, HeaderValue, Method, Request, Response};
use http_body_util::BodyExt;
use warpbox_cell::{Body, BoxError};
use warpbox_runtime::{Code, Error};

use crate::api::Stream;
use crate::error::{Failure, Outcome};
use crate::tenant::Tenant;

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
/// What logs and metrics show when a client left before it had a status, as nginx does.
const ABANDONED: u16 = 499;
const LOGGED_PATH: usize = 200;

/// Ids that tell nothing of how many requests there have been.
pub struct RequestIds {
    secret: [u8; 32],
    count: AtomicU64,
}

impl RequestIds {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self { secret: crate::random()?, count: AtomicU64::new(0) })
    }

    pub fn next(&self) -> String {
        blake3::keyed_hash(&self.secret, &self.count.fetch_add(1, Relaxed).to_le_bytes()).to_hex()[..20]
            .into()
    }
}

pub struct Exchange {
    pub id: String,
    pub peer: SocketAddr,
    /// The id of the key that an admin request showed.
    pub key: Option<String>,
    /// Whether it only reads the server's state. Such requests come every second, and are not worth a line.
    pub is_routine: bool,
    /// In a cluster, the node that had the call.
    pub node: Option<Arc<str>>,
    began: Instant,
    method: Method,
    /// Without the query, which may hold secrets.
    path: String,
    callee: Option<(Arc<Tenant>, String)>,
    status: u16,
    error: Option<Error>,
}

impl Exchange {
    pub fn begin<B>(id: String, peer: SocketAddr, request: &Request<B>) -> Self {
        Self {
            id,
            peer,
            key: None,
            is_routine: false,
            node: None,
            began: Instant::now(),
            method: request.method().clone(),
            path: request.uri().path().chars().take(LOGGED_PATH).collect(),
            callee: None,
            status: ABANDONED,
            error: None,
        }
    }

    /// From here on it counts as the tenant's.
    pub fn calls(&mut self, tenant: Arc<Tenant>, function: &str) {
        self.callee = Some((tenant, function.into()));
    }

    /// The exchange lasts as long as the response's body.
    pub fn respond(mut self, outcome: Outcome<Response<Body>>) -> Response<Body> {
        let mut response = outcome.unwrap_or_else(|failure| {
            self.error = Some(failure.error.clone());
            failure.response()
        });
        self.status = response.status().as_u16();
        if let Ok(id) = HeaderValue::from_str(&self.id) {
            response.headers_mut().insert(REQUEST_ID, id);
        }
        response.map(|body| body.map_err(move |error| self.broke_off(error)).boxed_unsync())
    }

    fn broke_off(&mut self, error: BoxError) -> BoxError {
        self.error = Some(Failure::of_body(&error).error);
        error
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let (time, code) = (self.began.elapsed(), self.error.as_ref().map(|error| error.code().name()));
        // What a client got wrong is its own affair, and the message may quote what it sent.
        let trouble = self.error.as_ref().filter(|_| self.status / 100 != 4);
        if let Some((tenant, function)) = &self.callee {
            tenant.tally.lock().count(self.status, code, time);
            // Of the other failures, its cell has told the tenant.
            let is_news = |error: &&Error| {
                matches!(error.code(), Code::DeviceLost | Code::Unsupported)
                    || error.detail("cause").is_some()
            };
            if let Some(error) = trouble.filter(is_news) {
                tenant.note(function, &self.id, Stream::Host, error.to_string());
            }
        }
        if self.is_routine
            && trouble.is_none()
            && !tracing::enabled!(target: "warpbox_request", tracing::Level::DEBUG)
        {
            return;
        }
        tracing::info!(
            target: "warpbox_request",
            request = self.id,
            method = &self.method.as_str()[..self.method.as_str().len().min(16)],
            path = self.path,
            status = self.status,
            milliseconds = time.as_micros() as f64 / 1000.0,
            peer = %self.peer,
            tenant = self.callee.as_ref().map(|(tenant, _)| tenant.name.as_str()),
            node = self.node.as_deref(),
            key = self.key,
            error = code,
            cause = trouble.map(|error| error.detail("cause").unwrap_or(error.message())),
            "request"
        );
    }
}
