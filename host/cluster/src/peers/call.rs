//! One call, offered to one node: both ends of that.

use std::sync::Arc;

use bytes::Bytes;
use http::request::Parts;
use http::{Response, StatusCode};
use http_body::Body as _;
use http_body_util::{BodyExt, Full};
use parking_lot::Mutex;
use tokio::task::JoinSet;
use warpbox_routing::Key;

use super::body::{Body, PIECE, Received, holding};
use super::lines::{CREDIT, End, Ending};
use super::wire::{Frame, Headers, Miss, Problem, Request};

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
            Some(size) if size <= PIECE as u64 => Payload::Whole(body.collect().await?.to_bytes()),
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
pub async fn offer((line, mut frames): End, Job { function, insists, errand, call }: Job) -> Outcome {
    let body = if let Payload::Whole(bytes) = &call.payload { Some(bytes.clone()) } else { None };
    let (streams, head) = (body.is_none(), &call.head);
    let (method, uri, headers) = (head.method.to_string(), head.uri.to_string(), Headers::of(&head.headers));
    line.send(Frame::Request(Box::new(Request { function, insists, errand, method, uri, headers, body })));

    // Dropping the set stops the upload.
    let mut upload = JoinSet::new();
    let mut begin_upload = || {
        if streams && let (line, Some(body)) = (line.clone(), call.take_body()) {
            upload.spawn(async move { line.send_body(body).await });
        }
    };
    let is_invited = async { line.signals.credit.acquire().await.is_ok() };
    let frame = tokio::select! {
        biased;
        frame = frames.recv() => frame,
        true = is_invited, if streams => {
            begin_upload();
            frames.recv().await
        }
    };
    match (frame, line.signals.ending.get()) {
        (Some(Frame::Response { status, headers }), _) => {
            begin_upload();
            let mut response = Response::new(holding(Received::body((line, frames), true), upload));
            let head = StatusCode::from_u16(status).ok().zip(headers.into_map());
            (*response.status_mut(), *response.headers_mut()) =
                head.ok_or_else(|| Miss::Failed(Problem::lost()))?;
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
    let line = end.0.clone();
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
            // A response is always wanted, so its first credit goes without saying.
            line.signals.credit.add_permits(2 * CREDIT);
            line.send_body(body).await;
        }
        Err(miss) => line.send(Frame::Missed(miss)),
    }
    line.close();
}

fn job(end: End, Request { function, insists, errand, method, uri, headers, body }: Request) -> Option<Job> {
    let (mut head, ()) = http::Request::builder().method(&*method).uri(uri).body(()).ok()?.into_parts();
    head.headers = headers.into_map()?;
    let stream = || Payload::Stream(Arc::new(Mutex::new(Some(Received::body(end, false)))));
    let call = Call { head: Arc::new(head), payload: body.map_or_else(stream, Payload::Whole) };
    Some(Job { function, insists, errand, call })
}
