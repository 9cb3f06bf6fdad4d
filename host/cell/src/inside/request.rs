//! One request, from its start until its GPU work has stopped.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;

use bytesize::ByteSize;
use http::{Request, Response};
use http_body_util::BodyExt;
use tokio::sync::{mpsc, oneshot};
use warpbox_runtime::Code;
use warpbox_wasm::function::{self, Body, BodyError, Call, Failure, Log, Shelf};

use super::Cell;
use super::version::Version;
use crate::wire::{FromCell, Piece, Received, ResponseHead, Start, Window};
use crate::{Error, ErrorKind, Result, Stream, Tenant};

/// Dropping it cancels the request.
pub(super) struct Handle {
    pub pieces: mpsc::UnboundedSender<Piece>,
    pub window: Window,
    _alive: oneshot::Sender<Infallible>,
}

/// However it is dropped, in a panic too, the supervisor hears that the request is over.
struct Running {
    cell: Arc<Cell>,
    id: u64,
    policy: Arc<Tenant>,
    scope: u64,
    version: Arc<Version>,
    invocation: Arc<warpbox_runtime::Tenant>,
    shelf: Arc<Shelf>,
    window: Window,
    outcome: Option<Result<()>>,
}

pub(super) fn start(cell: &Arc<Cell>, id: u64, Start { function, tenant, quota, head, has_body }: Start) {
    let ((pieces, received), (alive, cancelled), window) =
        (mpsc::unbounded_channel(), oneshot::channel(), Window::new());
    if !has_body {
        let _ = pieces.send(Piece::End(Ok(())));
    }
    cell.requests.lock().insert(id, Handle { pieces, window: window.clone(), _alive: alive });
    let link = cell.link.clone();
    let body = Received::new(received, move || link.send(&FromCell::Credit(id)));
    let request = head.with_body(body.map_err(|_| BodyError::ConnectionTerminated).boxed_unsync());

    let (invocation, shelf) = cell.residents.lock().begin_request(&tenant, quota);
    let version = cell.versions.lock().get(&function, &shelf);
    let (cell, link, invocation, scope) =
        (cell.clone(), cell.link.clone(), Arc::new(invocation), function.version);
    let running =
        Running { cell, id, policy: tenant, scope, version, invocation, shelf, window, outcome: None };
    tokio::spawn(async move {
        let mut whole = pin!(running.finish(request, cancelled));
        // What it has to say goes out together, whenever it is about to wait.
        std::future::poll_fn(|cx| (whole.as_mut().poll(cx), link.flush()).0).await;
    });
}

impl Running {
    async fn finish(
        mut self,
        request: http::Result<Request<Body>>,
        cancelled: oneshot::Receiver<Infallible>,
    ) {
        let (limit, mut log) = (self.policy.request_timeout, None);
        let outcome = tokio::select! {
            biased;
            _ = cancelled => Err(ErrorKind::Cancelled.because("the request was cancelled")),
            outcome = tokio::time::timeout(limit, self.call(request, &mut log)) => outcome.unwrap_or_else(|_| {
                Err(ErrorKind::TimedOut.because(format!(
                    "the function ran past its time limit of {limit:?} (`request-timeout`) and was stopped"
                )))
            }),
        };
        // The guest is gone, and its work has been cancelled.
        while let Err(unseen) = self.invocation.synchronize().await {
            if let Some(log) = log.as_ref().filter(|_| unseen.code() != Code::Cancelled) {
                log.write(
                    function::Stream::Host,
                    format!("the function never looked at: {unseen}\n").as_bytes(),
                );
            }
        }
        log.iter().for_each(Log::finish);
        if let Err(error @ Error { kind: ErrorKind::TimedOut | ErrorKind::OutOfMemory, .. }) = &outcome {
            self.cell.link.send(&FromCell::Log(self.id, Stream::Host, error.message.clone()));
        }
        self.outcome = Some(outcome);
    }

    async fn call(&self, request: http::Result<Request<Body>>, log: &mut Option<Log>) -> Result<()> {
        let request = request
            .map_err(|error| ErrorKind::Invalid.because(format!("the request is malformed: {error}")))?;
        let (program, environment) = self.version.load(&self.cell).await?;
        let (limits, link, id) = (&self.cell.setup.limits, self.cell.link.clone(), self.id);
        let sink = move |stream: function::Stream, text| link.send(&FromCell::Log(id, stream.into(), text));
        let call = Call {
            environment,
            tenant: self.invocation.clone(),
            shelf: self.shelf.clone(),
            scope: self.scope,
            log: log.insert(Log::new(environment, limits.request_output, sink)).clone(),
            guest_memory: self.policy.guest_memory,
            handles: limits.handles,
            outbound: self.policy.outbound.iter().filter_map(|entry| entry.parse().ok()).collect(),
        };
        program.call(call, request, |response| self.deliver(response)).await.map_err(
            |failure| match failure {
                Failure::Trapped => ErrorKind::Failed.because("the function stopped; its log says why"),
                Failure::NoResponse => {
                    ErrorKind::Failed.because("the function gave no whole response; see its log")
                }
                Failure::OutOfMemory => ErrorKind::OutOfMemory.because(format!(
                    "the function reached its memory limit of {} (`guest-memory`), and then stopped",
                    ByteSize(self.policy.guest_memory)
                )),
            },
        )
    }

    async fn deliver(&self, response: Response<Body>) -> bool {
        let ((head, body), link) = (response.into_parts(), &self.cell.link);
        link.send(&FromCell::Head(self.id, ResponseHead::of(&head)));
        self.window.send(body, |piece| link.send(&FromCell::Piece(self.id, piece))).await.is_ok()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let Self { cell, id, policy, outcome, .. } = self;
        cell.requests.lock().remove(id);
        cell.residents.lock().end_request(&policy.name);
        cell.end_if_lost();
        let outcome =
            outcome.take().unwrap_or_else(|| Err(Error::internal("the host failed; its log may say why")));
        cell.link.send(&FromCell::Done(*id, outcome));
    }
}

impl From<function::Stream> for Stream {
    fn from(stream: function::Stream) -> Self {
        match stream {
            function::Stream::Stdout => Self::Stdout,
            function::Stream::Stderr => Self::Stderr,
            function::Stream::Kernel => Self::Kernel,
            function::Stream::Host => Self::Host,
        }
    }
}
