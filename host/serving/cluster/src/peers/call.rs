//! One call, offered to one node: both ends of that.
//!
//! A request or a response says whose body it carries by a [`Share`] among its extensions.

use std::sync::Arc;

use bytes::Bytes;
use http::request::Parts;
use http::{Response, StatusCode};
use http_body::Body as _;
use http_body_util::{BodyExt, Full};
use parking_lot::Mutex;
use tokio::task::JoinSet;
use warpbox_body::{Headers, PIECE_BYTES, holding};
use warpbox_routing::Key;

use super::body::{Body, receive_request_body, receive_response_body, send_body};
use super::lines::{End, Ending};
use super::wire::{Frame, Miss, Problem, Request};
use crate::Share;

pub type Outcome = Result<Response<Body>, Miss>;

/// A request that can be offered to one node after another, until its body has been begun.
#[derive(Clone)]
pub struct Call {
    head: Arc<Parts>,
    payload: Payload,
}

#[derive(Clone)]
enum Payload {
    Whole(Bytes),
    Stream(Arc<Mutex<Option<Body>>>),
}

impl Call {
    /// A short body is read first, so that it can travel with the head.
    pub async fn new(request: http::Request<Body>) -> Result<Self, Problem> {
        let (head, body) = request.into_parts();
        let payload = match body.size_hint().exact() {
            Some(size) if size <= PIECE_BYTES as u64 => Payload::Whole(body.collect().await?.to_bytes()),
            _ => Payload::Stream(Arc::new(Mutex::new(Some(body)))),
        };
        Ok(Self { head: Arc::new(head), payload })
    }

    pub(super) fn empty() -> Self {
        Self { head: Arc::new(http::Request::new(()).into_parts().0), payload: Payload::Whole(Bytes::new()) }
    }

    /// Whether another node could still be given all of it.
    pub(super) fn is_intact(&self) -> bool {
        match &self.payload {
            Payload::Whole(_) => true,
            Payload::Stream(body) => body.lock().is_some(),
        }
    }

    fn take_body(&self) -> Option<Body> {
        match &self.payload {
            Payload::Whole(bytes) => {
                Some(Full::new(bytes.clone()).map_err(|never| match never {}).boxed_unsync())
            }
            Payload::Stream(body) => body.lock().take(),
        }
    }

    pub fn begin(&self) -> Result<http::Request<Body>, Problem> {
        Ok(http::Request::from_parts((*self.head).clone(), self.take_body().ok_or_else(Problem::lost)?))
    }
}

/// What a node is asked to do.
#[derive(Clone)]
pub struct Job {
    pub(super) function: Option<Key>,
    /// The node may not say that it is busy.
    pub insists: bool,
    /// Whatever else the two nodes' servers have to say about it.
    pub errand: Bytes,
    pub call: Call,
}

/// Offers a job on a new line.
pub async fn offer(End { line, mut frames }: End, Job { function, insists, errand, call }: Job) -> Outcome {
    let body = if let Payload::Whole(bytes) = &call.payload { Some(bytes.clone()) } else { None };
    let streams = body.is_none();
    let head = &call.head;
    let request = Request {
        function,
        insists,
        errand,
        method: head.method.to_string(),
        uri: head.uri.to_string(),
        headers: Headers::of(&head.headers),
        body,
    };
    line.send(Frame::Request(Box::new(request)));
    let share: Share = head.extensions.get().copied().unwrap_or_default();
    // Dropping the set stops the upload.
    let mut upload = JoinSet::new();
    let mut begin_upload = || {
        if streams && let Some(body) = call.take_body() {
            let line = line.clone();
            upload.spawn(async move { send_body(&line, body, share).await });
        }
    };
    let frame = tokio::select! {
        biased;
        frame = frames.recv() => frame,
        true = line.signals.window.wait(), if streams => {
            begin_upload();
            frames.recv().await
        }
    };
    match (frame, line.signals.ending.get()) {
        (Some(Frame::Response { status, headers }), _) => {
            begin_upload();
            let mut response = Response::new(holding(receive_response_body(End { line, frames }), upload));
            *response.status_mut() =
                StatusCode::from_u16(status).map_err(|_| Miss::Failed(Problem::lost()))?;
            *response.headers_mut() = headers.into_map().map_err(|_| Miss::Failed(Problem::lost()))?;
            Ok(response)
        }
        (Some(Frame::Missed(miss)), _) => Err(miss),
        (None, Some(Ending::Undelivered)) => Err(Miss::Unable(Problem::no_node())),
        (None, Some(Ending::Oversized)) => {
            let message = "the request's URL and headers do not fit in a NATS message; send data in the body";
            Err(Miss::Failed(Problem::new(431, "quota-exceeded", message)))
        }
        _ => Err(Miss::Failed(Problem::lost())),
    }
}

/// Answers on a line that another node has opened. `work` is dropped if that node leaves.
pub async fn answer<F: Future<Output = Outcome>>(end: End, request: Request, work: impl FnOnce(Job) -> F) {
    let line = end.line.clone();
    let outcome = async { work(job(end, request).ok_or_else(|| Miss::Failed(Problem::lost()))?).await };
    let outcome = tokio::select! {
        biased;
        _ = line.signals.ending.wait() => return,
        outcome = outcome => outcome,
    };
    match outcome {
        Ok(response) => {
            let (head, body) = response.into_parts();
            line.send(Frame::Response { status: head.status.as_u16(), headers: Headers::of(&head.headers) });
            // A response is always wanted, so its first two credits are not sent.
            line.signals.window.credit();
            line.signals.window.credit();
            send_body(&line, body, head.extensions.get().copied().unwrap_or_default()).await;
        }
        Err(miss) => line.send(Frame::Missed(miss)),
    }
    line.close();
}

fn job(end: End, Request { function, insists, errand, method, uri, headers, body }: Request) -> Option<Job> {
    let (mut head, ()) = http::Request::builder().method(&*method).uri(uri).body(()).ok()?.into_parts();
    head.headers = headers.into_map().ok()?;
    let payload = match body {
        Some(bytes) => Payload::Whole(bytes),
        None => Payload::Stream(Arc::new(Mutex::new(Some(receive_request_body(end))))),
    };
    let call = Call { head: Arc::new(head), payload };
    Some(Job { function, insists, errand, call })
}
