//! A request's line in the server's log.
//!
//! What a call cost is known only once its guest is gone, which may be before or after its client has the
//! response. So the exchange and the cell's [`Meter`] share the line, and it is written when both are done.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::Method;
use warpbox_cell::{Cost, Meter};

use crate::api::{Name, Stream, word};

const LOGGED_METHOD: usize = 16;

#[derive(Default)]
pub struct RequestLine {
    /// A request that never gets them is not logged.
    pub facts: OnceLock<Facts>,
    cost: OnceLock<Cost>,
}

/// What the front door saw of a request.
pub struct Facts {
    pub id: String,
    pub method: Method,
    pub path: String,
    pub status: u16,
    pub time: Duration,
    pub peer: SocketAddr,
    /// Only if it is not the peer.
    pub client: Option<IpAddr>,
    pub tenant: Option<Name>,
    pub node: Option<Arc<str>>,
    pub key: Option<String>,
    pub error: Option<&'static str>,
    pub cause: Option<String>,
}

impl RequestLine {
    pub fn meter(self: Arc<Self>) -> Meter {
        Meter::new(move |cost| {
            let _ = self.cost.set(cost);
        })
    }
}

impl Drop for RequestLine {
    fn drop(&mut self) {
        let Some(facts) = self.facts.get() else { return };
        let method = facts.method.as_str();
        tracing::info!(
            target: "warpbox_request",
            request = facts.id,
            method = &method[..method.len().min(LOGGED_METHOD)],
            path = facts.path,
            status = facts.status,
            milliseconds = milliseconds(facts.time),
            gpu_milliseconds = self.cost.get().map(|cost| milliseconds(cost.gpu_time)),
            cpu_milliseconds = self.cost.get().map(|cost| milliseconds(cost.cpu_time)),
            peer = %facts.peer,
            client = facts.client.map(tracing::field::display),
            tenant = facts.tenant.as_ref().map(Name::as_str),
            node = facts.node.as_deref(),
            key = facts.key,
            error = facts.error,
            cause = facts.cause,
            "request"
        );
    }
}

/// For a call that came in at another node, whose own line lacks the cost.
pub fn forwarded_call_meter(id: String, tenant: Name) -> Meter {
    Meter::new(move |cost| {
        tracing::info!(
            target: "warpbox_request",
            request = id,
            gpu_milliseconds = milliseconds(cost.gpu_time),
            cpu_milliseconds = milliseconds(cost.cpu_time),
            tenant = tenant.as_str(),
            "forwarded call"
        );
    })
}

/// Logs a line of a lone app's.
///
/// It has a target of its own, so that a flood of it costs the server none of its other lines.
pub fn log_for_app(request: &str, stream: Stream, text: &str) {
    tracing::info!(target: "warpbox_function", request, stream = word(stream), "{text}");
}

fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}
